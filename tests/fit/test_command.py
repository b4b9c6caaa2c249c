"""The file, the page and the errors of `fit`."""

import re

import polars as pl
import pytest

import sim
from sim.results.fit import Fit
from sim.traffic import Scenario
from tests.support.command import run_ttlsim
from tests.support.request_tables import generate_request_table


@pytest.fixture(scope="module")
def table():
    return generate_request_table(Scenario.load("support-bot"), days=3)


@pytest.fixture
def log(table, tmp_path):
    path = tmp_path / "acme-project.csv"
    table.with_columns(pl.lit("acme-refunds").alias("class")).write_csv(path)
    return path


def test_written_file_equals_the_result_and_runs_in_compare(log, tmp_path):
    output, plot = tmp_path / "mine.toml", tmp_path / "fit.svg"
    result = Fit.from_dict(
        run_ttlsim("fit", log, "-o", output, "--plot", plot, "--json").parse_json()
    )
    assert output.read_text() == result.text == sim.fit(log).text
    assert Scenario.load(output).traffic == result.scenario.traffic
    assert "<svg" in plot.read_text()
    (compared,) = run_ttlsim("compare", output, "--policy", "5m", "--json").parse_json()["policies"]
    assert compared["cost_usd"] == pytest.approx(
        result.get_match("cost_usd", "5m").scenario, rel=0.03
    )


def test_log_costs_equal_those_of_compare(log):
    fitted = sim.fit(log)
    for row in sim.compare(log, policies="none,5m,1h").policies:
        assert fitted.get_match("cost_usd", row.policy).log == pytest.approx(row.cost_usd)


def test_file_is_short_and_has_no_names_or_dates_from_the_log(log):
    text = sim.fit(log).text
    assert not re.search(r"acme|chat-|text-|2026|\.csv", text)
    assert len(text.splitlines()) < 80
    assert max(map(len, text.splitlines())) <= 100
    assert not re.search(r"\d{7}|\.\d{5}", text)


def test_page_fits_80_columns_and_shows_the_cautions(log, tmp_path):
    run = run_ttlsim("fit", log, "-o", tmp_path / "mine.toml")
    assert "too short to show a weekly cycle" in run.out
    assert "cost, 1h to 5m" in run.out
    assert max(map(len, run.out.splitlines())) <= 80


def test_poor_fit_is_stated_in_the_file():
    fitted = sim.fit(pl.DataFrame({"time": [0, 10]}), prefix_tokens="5k")
    assert not fitted.close
    assert "# The fit is poor" in fitted.text
    assert "# The log is too short to rely on" in fitted.text


def test_unpriced_requests_are_dropped_and_counted(table):
    model = pl.when(pl.int_range(pl.len()) < 10).then(pl.lit("acme-tuned")).otherwise("model")
    fitted = sim.fit(table.with_columns(model.alias("model")))
    assert fitted.get_match("requests").log == len(table) - 10
    assert fitted.cautions[0].startswith(f"10 of {len(table):,} requests are left out")
    assert "acme" not in fitted.text


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("acme-project.csv", "among the inputs"),
        ("mine.txt", "End the name in .toml"),
        ("nowhere/mine.toml", "no directory"),
    ],
)
def test_invalid_output_is_rejected_and_nothing_is_written(log, name, message):
    before = log.read_bytes()
    run = run_ttlsim("fit", log, "-o", log.parent / name)
    assert run.code == 2
    assert message in " ".join(run.err.split())
    assert (list(log.parent.iterdir()), log.read_bytes()) == ([log], before)


@pytest.mark.parametrize(
    ("source", "keymessage", "message"),
    [
        ("support-bot", {}, "from a log"),
        (None, {}, "from a log"),
        (pl.DataFrame({"time": [0], "prompt_tokens": [9]}), {}, "too short to fit"),
        (pl.DataFrame({"time": [0, 9], "prompt_tokens": [9, 9]}), {"scale": 3}, "scale"),
    ],
)
def test_unfittable_input_raises_input_error(source, keymessage, message):
    with pytest.raises(sim.InputError, match=message):
        sim.fit(source, **keymessage)
