import pytest

import sim
from plots.gallery import write_billed_log


@pytest.fixture(scope="session")
def billed_log(tmp_path_factory):
    return write_billed_log(tmp_path_factory.mktemp("charts") / "log.csv", day_count=3)


@pytest.fixture(scope="session")
def results(billed_log):
    """One small result of each kind."""
    prefix = {"rate": "6/h", "prefix_tokens": "10k", "model": "sonnet-4.5", "first_token": "0s"}
    two_days = {"policies": "none,5m,1h", "duration": "2d", "runs": 1}
    return {
        "sweep": sim.sweep(**prefix, rates="0.1/h..100/h", samples=2000),
        "map": sim.sweep(
            **prefix, cv=2, vary=["rate=0.03..30", "cv=0.5..8"], points=5, engine="exact"
        ),
        "compare": sim.compare("support-bot", **two_days),
        "capacity": sim.capacity("support-bot", **two_days, itpm="300k"),
        "forecast": sim.forecast(
            "support-bot", **two_days, growth="100%", months=4, budget=2000, itpm="300k"
        ),
        "timeline": sim.timeline("chat", policies="5m,5m+ping:4m:3,1h", duration="1d", runs=1),
        "audit": sim.audit(billed_log),
        "fit": sim.fit(billed_log),
    }
