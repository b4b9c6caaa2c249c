import os
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.browser import find_chromium, launch_chromium

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The directory of public traces and billed logs, which is outside the repository."""
    default = Path(__file__).parents[2] / "shared" / "data"
    directory = Path(os.environ.get("TTLSIM_DATA", default))
    if not directory.is_dir():
        pytest.skip("needs the public data sets: set TTLSIM_DATA")
    return directory


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    if not find_chromium():
        pytest.skip("needs chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield launch_chromium(driver)


@pytest.fixture(scope="session", autouse=True)
def enable_sigint():
    """A shell's background job ignores SIGINT, which would hang the tests that send it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def close_figures():
    """Examples open pyplot figures, and the chart tests count those."""
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
