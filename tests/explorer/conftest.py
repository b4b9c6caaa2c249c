import pytest

from sim.config import ExploreConfig
from sim.explorer.catalog import Catalog
from tests.support.report_inputs import PRICES_ON


@pytest.fixture(scope="session")
def catalog():
    return Catalog(ExploreConfig(prices_on=PRICES_ON))


@pytest.fixture(scope="module")
def server_url():
    pytest.importorskip("shiny", reason="needs the explore extra")
    from sim.explorer.server import start_server

    with start_server(ExploreConfig(port=0, prices_on=PRICES_ON)) as url:
        yield url
