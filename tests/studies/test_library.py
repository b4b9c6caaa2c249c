"""The library as it is used from a notebook."""

import inspect
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import sim
from sim.results.loading import RESULT_TYPES
from sim.traffic import Layer, Poisson, Scenario, Traffic
from tests.support.billed_logs import make_billed_table

SMALL = {"policies": "none,5m", "runs": 2}


@pytest.fixture(scope="module")
def result():
    return sim.compare("low-traffic", **SMALL)


def test_every_public_name_is_reachable_after_a_bare_import():
    script = "import sim; [getattr(sim, name) for name in dir(sim)]; sim.policy.Request"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
    assert {*RESULT_TYPES, "charts", "traffic"} <= set(dir(sim)) == set(sim.__all__)


@pytest.mark.parametrize("name", RESULT_TYPES)
def test_help_explains_every_keyword(name):
    study = getattr(sim, name)
    keywords = inspect.signature(study).parameters.keys() - {"source"}
    assert "format" in keywords and "keywords" not in keywords
    assert [
        k for k in keywords if f"`{k}`" not in study.__doc__ and f"\n  {k} " not in study.__doc__
    ] == []


BILLED_LOG = make_billed_table(
    ("2026-06-01T09:00Z", "a", 0, 5000), ("2026-06-03T09:00Z", "b", 0, 5000)
)


@pytest.mark.parametrize("name", RESULT_TYPES)
def test_every_keyword_rejects_a_wrong_type_by_name(name):
    study = getattr(sim, name)
    for keyword in inspect.signature(study).parameters.keys() - {"source"}:
        with pytest.raises(sim.InputError, match=f"`{keyword}=`: |is not a policy"):
            if name == "verify":
                study(BILLED_LOG, **{"changed_at": "2026-06-02", keyword: object()})
            else:
                study("low-traffic", **{keyword: object()})


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"polices": "5m"}, "Did you mean policies"),
        ({"ttl": "5m"}, "Did you mean policies"),
        ({"duration": timedelta(days=-7)}, "'-7d' is not a duration"),
        ({"modle": "opus-5.5"}, "Did you mean model"),
        ({"model": 5}, "`model=`: 5 is not a valid string or a list"),
        ({"seed": "x"}, "`seed=`: 'x' is not a valid integer"),
        ({"seed": 1.5}, "not a valid integer"),
        ({"runs": True}, "not a valid integer"),
        ({"batch": "false"}, "not a valid boolean"),
        ({"budget": "100"}, "not a valid number"),
        ({"policies": ["5m", 60]}, "60 is not a policy"),
        ({"columns": {"time": 3}}, "3 is not a valid string.*like time="),
        ({"rate": "6/h"}, "`rate=` describes traffic without a source.*use `scale=`"),
    ],
)
def test_invalid_keyword_error_gives_the_fix(keywords, message):
    with pytest.raises(sim.InputError, match=message):
        sim.compare("low-traffic", **keywords)


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ([{"time": [0, 1]}], "polars.DataFrame"),
        ([5], "int cannot be a source"),
        ([np.arange(3.0)], "float cannot be in a list"),
        ([[]], "empty"),
        ([""], "empty"),
        ([[pl.DataFrame({"time": [0]})] * 2], "Join the frames"),
        ([Traffic(arrivals="6/h")], r"sim.Scenario\(\["),
        (["chat", "5m"], "the rest by keyword"),
    ],
)
def test_invalid_source_error_gives_the_fix(sources, message):
    with pytest.raises(sim.InputError, match=message):
        sim.compare(*sources)


def test_numpy_and_datetime_values_equal_plain_ones():
    plain = sim.compare(rate=2, duration="7d", seed=3, scale=2, **SMALL)
    assert plain == sim.compare(
        rate=np.float32(2),
        duration=timedelta(weeks=1),
        seed=np.int64(3),
        scale=np.int64(2),
        runs=2.0,
        policies=pd.Series(["none", "5m"]),
    )


def test_frames_and_a_glob_give_the_same_result(tmp_path):
    columns = {"time": [0, 100, 500], "prefix_tokens": [10_000] * 3}
    frame = pl.DataFrame(columns)
    frame.write_csv(tmp_path / "log.csv")
    for source in frame, frame.lazy(), pd.DataFrame(columns), tmp_path.glob("*.csv"):
        tokens = sim.compare(source=source, policies="5m").policy("5m").tokens
        assert (tokens.read, tokens.write) == (10_000, 20_000)


def test_result_has_a_short_repr_and_converts_to_html_frames_and_json(result, tmp_path):
    assert repr(result) == "<Comparison of 'low-traffic' on claude-opus-5-5>"
    html = result._repr_html_()
    assert "<table" in html and html.count("$") == html.count("<span>$</span>") > 2
    assert result.to_pandas().to_dict("records") == result.to_frame().to_dicts()
    result.save(tmp_path / "saved.json")
    assert sim.load(tmp_path / "saved.json") == result


def test_result_text_has_no_color_codes_in_jupyter(result, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm-color")
    assert "hit rate" in str(result) and "\x1b" not in str(result)


def test_unknown_names_get_the_closest_match(result):
    with pytest.raises(sim.InputError, match="Did you mean 5m"):
        result.policy("5min")
    with pytest.raises(sim.InputError, match="Did you mean duration"):
        Scenario.load("chat").replace(duraton="7d")
    with pytest.raises(sim.InputError, match="path of a file"):
        sim.load(result.to_dict())


def test_scenario_repr_omits_defaults():
    traffic = Traffic(arrivals=Poisson("4/h"), prefix=[Layer("system", "2k")])
    assert "Layer(name='system', tokens=2000)" in repr(traffic)


def test_function_can_be_a_policy():
    def always(request):
        return "5m"

    result = sim.compare("low-traffic", policies=["5m", always], runs=2)
    assert result.policy("always").tokens == result.policy("5m").tokens


def test_report_takes_a_function_as_a_policy():
    report = sim.report(
        pl.DataFrame({"time": np.arange(20) * 9000}),
        prefix_tokens="5k",
        policies=["5m", lambda _: "none"],
    )
    assert report.workloads[0].comparison.best == "lambda"


def test_custom_arrivals_scale_like_the_equivalent_profile():
    evenings = Poisson("6/h", profile={"hours": [0] * 18 + [1] * 6})

    class Evenings:
        def times(self, rng, start, end):
            return evenings.times(rng, start, end)

    def compute_figures(arrivals):
        scenario = Scenario([Traffic(arrivals=arrivals, prefix=[Layer("a", "5k")])], duration="7d")
        load = sim.capacity(scenario, policies="none", rpm=200, runs=1)
        cells = sim.sweep(scenario, rates=[600], ttls="5m", samples=2000).get_curve("none")
        return load.policies[0].max_scale, cells[0].monthly_usd

    (custom_scale, custom_usd), (scale, usd) = (
        compute_figures(Evenings()),
        compute_figures(evenings),
    )
    assert custom_scale == pytest.approx(scale, rel=0.2) and custom_usd == pytest.approx(
        usd, rel=0.05
    )


class FixedArrivals:
    def __init__(self, times):
        self.times = lambda rng, start, end: times


@pytest.mark.parametrize(
    "arrivals", [FixedArrivals(None), FixedArrivals([1, np.nan]), FixedArrivals, lambda *_: [1]]
)
def test_invalid_custom_arrivals_are_rejected(arrivals):
    with pytest.raises(sim.InputError, match="times"):
        Traffic(arrivals=arrivals)


class CustomPolicy:
    name = "5m"

    def decide(self, request):
        return "1h"


@pytest.mark.parametrize(
    ("policies", "message"),
    [
        (["5m", CustomPolicy()], "Two policies are called"),
        (CustomPolicy, r"Give CustomPolicy\(\)"),
        (lambda _: None, "None"),
    ],
)
def test_invalid_custom_policy_is_rejected(policies, message):
    with pytest.raises(sim.InputError, match=message):
        sim.compare("low-traffic", policies=policies, runs=2)


def test_singular_flag_names_are_keywords_too():
    frame = pl.DataFrame({"ts": [0, 30]})
    result = sim.compare(frame, column={"time": "ts"}, policy="5m", prefix_tokens="10k")
    assert [(row.policy, row.hit_rate) for row in result.policies] == [("5m", 0.5)]


@pytest.mark.parametrize(
    "times",
    [
        pl.Series([0.1, 300.1, 600.1, 900.1], dtype=pl.Float32),
        [float(f"{300 * n}.0000005") for n in range(50)],
        [float(f"{300 * n}.1234565") for n in range(50)],
    ],
)
def test_float_error_does_not_decide_a_gap_equal_to_the_ttl(times):
    result = sim.compare(pl.DataFrame({"time": times}), policies="5m", prefix_tokens="10k")
    assert result.policies[0].tokens.write == 10_000
