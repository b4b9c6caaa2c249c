"""A 30-day log's forecast for three times the traffic, against traffic generated at that rate."""

from functools import cache

import numpy as np
import pytest

import sim
from sim.traffic import Geometric, Layer, Lognormal, Poisson, Scenario, Traffic
from tests.support.request_tables import generate_request_table

SUPPORT = Traffic(
    arrivals=Poisson("4/h"),
    prefix=[Layer("system", "20k")],
    turns=Geometric(3),
    gap=Lognormal("45s", 0.9),
    input_tokens=150,
    output_tokens=200,
)
SCENARIOS = {
    "support": Scenario([SUPPORT], model="claude-opus-5-5"),
    "agent": Scenario.load("coding-agent"),
}


def compute_growth(source):
    current, tripled = (
        [row.cost_usd for row in sim.compare(source, policies="none,5m,1h", scale=scale).policies]
        for scale in (1, 3)
    )
    return np.divide(tripled, current)


@cache
def compute_true_growth(name):
    """The cost without caching triples exactly, so dividing by it removes the draws' noise."""
    growth = compute_growth(SCENARIOS[name])
    return growth * 3 / growth[0]


def test_support_cost_grows_less_than_linearly():
    assert compute_true_growth("support")[1] < 2


@pytest.mark.parametrize("is_billed", [False, True])
@pytest.mark.parametrize("name", SCENARIOS)
def test_scaled_log_and_scaled_fit_match_the_true_growth(name, is_billed, tmp_path):
    log = tmp_path / "log.csv"
    generate_request_table(SCENARIOS[name], is_billed=is_billed).write_csv(log)
    assert compute_growth(log) == pytest.approx(compute_true_growth(name), rel=0.05)
    fitted = sim.fit(log)
    assert compute_growth(fitted.scenario) == pytest.approx(compute_true_growth(name), rel=0.05)
    assert fitted.close
