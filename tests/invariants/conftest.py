from pathlib import Path

import pytest

import sim
from sim.traffic import bundled
from tests.support.billed_logs import GroundTruth

SCENARIO_DIRECTORY = Path(__file__).with_name("scenarios")
OTHER_SOURCES = "multi-tenant", "multi-tenant-20-per-hour", "several-scenarios", "billed-log"


@pytest.fixture(scope="module", params=[*bundled(), *OTHER_SOURCES])
def source(request, tmp_path_factory):
    """Each kind of source, as the first argument of a study."""
    multi_tenant = SCENARIO_DIRECTORY / "product-rag.toml"
    match request.param:
        case "multi-tenant":
            return multi_tenant
        case "multi-tenant-20-per-hour":
            return sim.Scenario.load(multi_tenant).with_value("rate", 20)
        case "several-scenarios":
            return sorted(SCENARIO_DIRECTORY.glob("product-*.toml"))
        case "billed-log":
            path = tmp_path_factory.mktemp("logs") / "billed.csv"
            GroundTruth("support-bot", duration="4d").make_billed_log("5m").write_csv(path)
            return path
    return request.param
