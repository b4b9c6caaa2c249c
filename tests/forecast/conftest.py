from unittest.mock import patch

import pytest

from plots.gallery import write_billed_log
from sim.analysis.sampling import RequestBudget
from tests.support.report_inputs import format_periodic_scenario


@pytest.fixture(autouse=True)
def small_samples():
    with patch.multiple(RequestBudget, SCENARIO_TUNING=2000, LAYOUT_ADVICE=2000, WARM_UP=2000):
        yield


@pytest.fixture(scope="session")
def billed_log(tmp_path_factory):
    return write_billed_log(tmp_path_factory.mktemp("forecast") / "log.csv", day_count=5)


@pytest.fixture
def write_hourly_scenario(tmp_path):
    """Return a function that writes a scenario of one request an hour, under a given name."""

    def write_scenario(name="hourly", model="claude-opus-5-5"):
        path = tmp_path / f"scenario-{len(list(tmp_path.iterdir()))}.toml"
        text = format_periodic_scenario(name, "1/h", "system")
        path.write_text(text.replace("claude-opus-5-5", model))
        return path

    return write_scenario
