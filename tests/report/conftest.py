"""One report serves most tests: two scenarios that share a pool, and a short billed log."""

from contextlib import chdir

import pytest

import sim
from tests.support.report_inputs import (
    MARKUP_NAME,
    PRICES_ON,
    format_billed_table,
    format_periodic_scenario,
)


@pytest.fixture(scope="session")
def input_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    files = {
        "quiet.toml": format_periodic_scenario("quiet", "1/h", "system"),
        "my 'app'.toml": format_periodic_scenario(MARKUP_NAME, "1/h", MARKUP_NAME),
        "short.csv": format_billed_table(),
    }
    for name, text in files.items():
        (directory / name).write_text(text)
    return directory


@pytest.fixture(scope="session")
def report(input_directory):
    sources = ["quiet.toml", input_directory / "my 'app'.toml", "short.csv"]
    with chdir(input_directory):
        return sim.report(sources, scale=3, runs=3, budget=900, prices_on=PRICES_ON)


@pytest.fixture(scope="session")
def page_file(report, input_directory):
    report.write(input_directory / "report.html")
    return input_directory / "report.html"
