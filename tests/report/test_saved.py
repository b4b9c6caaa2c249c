"""Saving and loading every type of result."""

import pytest

import sim
from sim.results.base import Result
from sim.results.loading import RESULT_TYPES
from tests.support.billed_logs import make_billed_table


@pytest.fixture(scope="module")
def results(report, input_directory, tmp_path_factory):
    log = report.workloads[2]
    others = sim.fit(input_directory / "short.csv"), sim.timeline(input_directory / "short.csv")
    output = tmp_path_factory.mktemp("extract") / "log.parquet"
    extraction = sim.extract(input_directory / "short.csv", output=output)
    results = [report, log.comparison, log.sweep, log.capacity, log.audit, *others, extraction]
    quiet = input_directory / "quiet.toml"
    results += [sim.forecast(quiet, growth="10%", months=2, runs=3), sim.diff([quiet] * 2, runs=3)]
    calls = make_billed_table(
        ("2026-06-01T09:00Z", "a", 0, 5000), ("2026-06-03T09:00Z", "b", 0, 5000)
    )
    results.append(sim.verify(calls, changed_at="2026-06-02"))
    return {result.__struct_config__.tag: result for result in results}


def test_every_result_type_is_registered(results):
    assert set(Result.__subclasses__()) == set(RESULT_TYPES.values())
    assert results.keys() == RESULT_TYPES.keys()


@pytest.mark.parametrize("study", RESULT_TYPES)
def test_saved_result_loads_unchanged(results, study, tmp_path):
    results[study].save(tmp_path / "saved.json")
    loaded = sim.load(tmp_path / "saved.json")
    assert loaded == results[study]
    assert loaded._repr_html_() == results[study]._repr_html_()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read"),
        (b"\xff\xfe", "not a saved result"),
        (b"[]", "not a saved result"),
        (b'{"study": ["compare"]}', "not a saved result"),
        (b'{"study": "compare", "format": 2}', "format 1"),
        (b'{"study": "compare", "format": 1}', "malformed"),
    ],
)
def test_invalid_file_raises_input_error_with_its_name(content, message, tmp_path):
    if content:
        (tmp_path / "other.json").write_bytes(content)
    with pytest.raises(sim.InputError, match=message) as error:
        sim.load(tmp_path / "other.json")
    assert "other.json" in str(error.value)
