"""What a sweep holds for each kind of source, and which input it rejects."""

import numpy as np
import polars as pl
import pytest

import sim
from sim.analysis.loading import load_source
from sim.config import SimulationConfig
from sim.results.sweep import Sweep
from sim.traffic import generate
from sim.units import DAY
from tests.support.command import run_ttlsim
from tests.support.slices import limit_slice_size

SMALL_SWEEP = {"samples": 2000, "points": 3}
CONVERSATIONS = {
    "arrivals": "4/h",
    "prefix": [{"name": "system", "tokens": 20_000}],
    "turns": {"kind": "geometric", "mean": 3},
    "gap": {"kind": "lognormal", "median": "45s", "sigma": 0.9},
    "input_tokens": 2000,
}


def make_scenario(**traffic):
    return sim.Scenario.read({"model": "claude-sonnet-4-5", "traffic": traffic})


def list_relative_costs(result):
    return [cell.relative_cost for cell in result.cells]


def get_unwrapped_text(result):
    return " ".join(str(result).split())


@pytest.fixture(scope="module")
def log():
    return generate(make_scenario(**CONVERSATIONS), 1, 0, 10 * DAY, 0)


@pytest.mark.parametrize("source", [None, "support-bot"])
def test_simpy_gives_the_same_cells_as_numpy(source):
    options = {"rates": [1, 12], "samples": 500, "runs": 1, "cv": None if source else 2}
    by_simpy, by_numpy = (sim.sweep(source, engine=e, **options) for e in ("simpy", "numpy"))
    assert by_simpy.cells == by_numpy.cells
    assert "simpy" in by_simpy.assumptions.engine


def test_rescaled_draw_matches_the_closed_form_on_many_prefixes_at_high_rates():
    layer = {"name": "tenant", "tokens": 5000, "variants": 2000, "zipf": 1}
    scenario = make_scenario(arrivals="1/h", prefix=[layer])
    result = sim.sweep(scenario, rates=[10, 20_000], samples="50k")
    expected = [cell.exact_relative_cost for cell in result.cells]
    assert list_relative_costs(result) == pytest.approx(expected, abs=0.015)


def test_rescaled_draw_in_several_slices_matches_the_closed_form():
    with limit_slice_size(10_000):
        result = sim.sweep(rates=[2, 12], samples="40k")
    expected = [cell.exact_relative_cost for cell in result.cells]
    assert list_relative_costs(result) == pytest.approx(expected, abs=0.015)
    assert result.cells[0].monthly_usd == pytest.approx(2 * 720 * 0.04, rel=0.02)


def test_cell_covers_whole_days_of_a_daily_profile():
    hours = [1] * 12 + [99] * 12
    scenario = make_scenario(
        arrivals={"kind": "poisson", "rate": "1/h", "profile": {"hours": hours}},
        prefix=[{"name": "system", "tokens": 10_000}],
    )
    uncached = sim.sweep(scenario, rates=1000, samples=100).cells[0]
    assert uncached.monthly_usd == pytest.approx(1000 * 720 * 0.03, rel=0.02)


def test_extreme_rates_give_the_limiting_costs():
    result = sim.sweep(rates=[1e-6, 1e6], ttls="1h", samples=1000, model="sonnet-4.5")
    assert [cell.relative_cost for cell in result.get_curve("1h")] == pytest.approx([2, 0.1])
    result = sim.sweep(make_scenario(**CONVERSATIONS), rates=1e-6, samples=1000)
    assert result.get_curve("5m")[0].hit_rate > 0.5


def test_listed_rate_without_a_request_in_its_period_uses_a_sample():
    result = sim.sweep(rates=[1e-6, 6], runs=1)
    assert [level.cells[0].value for level in result.levels] == [6]
    assert result.get_curve("1h")[0].relative_cost == pytest.approx(2, abs=1e-4)


def test_heat_map_has_ttls_that_the_cells_do_not():
    result = sim.sweep(**SMALL_SWEEP)
    ttls, is_hypothetical = result.heat_map.ttls, result.heat_map.hypothetical
    assert result.policies == ["none", "5m", "1h"]
    assert {name for crossing in result.break_even for name in crossing.between} <= {
        *result.policies
    }
    assert np.compress(np.logical_not(is_hypothetical), ttls).tolist() == ["5m", "1h"]
    assert len(ttls) > 8
    expected = [cell.relative_cost for cell in result.get_curve("1h")]
    assert result.heat_map.relative_cost[ttls.index("1h")] == expected


def test_ranges_have_the_requested_number_of_points():
    result = sim.sweep(rates="1/h..100/h", ttls="1m..4m", **SMALL_SWEEP)
    assert result.policies == ["none", "1m", "2m", "4m"]
    assert [cell.rate_per_hour for cell in result.get_curve("2m")] == [1, 10, 100]


def test_log_at_its_own_rate_has_the_costs_of_compare(log):
    level = sim.sweep(log, **SMALL_SWEEP).own
    comparison = sim.compare(log)
    expected = {row.policy: row.monthly_usd for row in comparison.policies}
    assert {"none", "5m", "1h"} < {cell.policy for cell in level.cells}
    for cell in level.cells:
        assert cell.monthly_usd == pytest.approx(expected[cell.policy])
    assert level.best == comparison.best


def test_scaled_log_has_the_costs_of_its_scenario(log):
    options = {"rates": [0.2, 1.5, 16], "samples": "20k"}
    scaled = sim.sweep(log, **options)
    expected = sim.sweep(make_scenario(**CONVERSATIONS), **options)
    assert list_relative_costs(scaled) == pytest.approx(list_relative_costs(expected), abs=0.025)
    assert [cell.monthly_usd for cell in scaled.cells] == pytest.approx(
        [cell.monthly_usd for cell in expected.cells], rel=0.1
    )


def test_billed_log_has_the_relative_costs_of_compare(data):
    source = data / "billed" / "claude-code-log"
    result = sim.sweep(source, **SMALL_SWEEP)
    rows = sim.compare(source, policies="none,5m,1h").policies
    expected = [row.input_cost_usd / rows[0].input_cost_usd for row in rows]
    assert [cell.relative_cost for cell in result.own.cells[:3]] == pytest.approx(expected)
    assert result.axis.values[0] < result.axis.own < result.axis.values[-1]


def test_log_of_one_request_has_no_rate(log):
    with pytest.raises(sim.InputError, match="spans no time"):
        sim.sweep(log.take_rows(np.arange(1), start=log.time[0], end=log.time[0]))


def test_pings_are_tuned_for_each_rate():
    low, high = sim.sweep(rates=[0.05, 6], policies="5m+ping", samples=2000).get_curve("5m+ping")
    assert low.resolved == "5m"
    assert high.resolved.startswith("5m+ping:4m:")
    assert high.hit_rate > 0.99


def test_read_price_crossing_matches_the_closed_form():
    # At 3 an hour, 5m has this hit rate, and costs the same as none at the expected read price.
    hit_rate = -np.expm1(-0.25)
    result = sim.sweep(rate=3, ttls="5m", vary="read-price=0..1", first_token=0, engine="exact")
    (crossing,) = result.break_even
    assert crossing.between == ("5m", "none")
    assert (crossing.axis, crossing.rate_per_hour) == ("read-price", 3)
    assert crossing.value == pytest.approx(1.25 - 0.25 / hit_rate)
    assert result.to_frame().columns[:3] == ["rate_per_hour", "read-price", "policy"]


def test_think_time_changes_the_best_ttl_where_it_equals_the_ttl():
    scenario = make_scenario(arrivals="1/h", turns=10, gap="1m", input_tokens=5000)
    result = sim.sweep(scenario, vary="think-time=1m..20m", samples=300, points=2)
    assert [interval.policy for interval in result.best_single_ttl] == ["5m", "1h"]
    assert result.best_single_ttl[0].high == pytest.approx(300, rel=2e-4)
    assert "5m below 5m and 1h above 5m" in get_unwrapped_text(result)


def test_two_axes_give_a_grid_of_winners():
    options = {"rates": [0.1, 10], "samples": 2000, "policies": "5m,1h"}
    result = sim.sweep(vary={"prefix-tokens": "100,10k"}, **options)
    assert result.winners == [["none", "none"], ["none", "1h"]]
    rows = {(crossing.second_axis, crossing.second_value) for crossing in result.break_even}
    assert rows == {("prefix-tokens", 10_000)}
    assert "each win somewhere" in get_unwrapped_text(result)


def test_sensitivity_finds_where_the_winner_changes():
    result = sim.sweep(
        rate=1, rates=1, sensitivity=True, engine="exact", model="sonnet-4.5", first_token=0
    )
    rows = {row.name: row for row in result.sensitivity}
    assert list(rows) == ["rate", "prefix-tokens", "cv", "read-price"]
    rate = rows["rate"]
    assert (rate.best_at_low, rate.best, rate.best_at_high) == ("none", "1h", "1h")
    assert (rate.flips_below, rate.flips_above) == (pytest.approx(0.7472, abs=1e-4), None)
    assert "none below 0.747/h" in str(result)


def test_command_writes_json_and_csv(tmp_path):
    path = tmp_path / "grid.csv"
    run = run_ttlsim("sweep", "--rates", "1,12", "--samples", "1k", "--json", "--csv", path)
    result = Sweep.from_dict(run.parse_json())
    assert result == sim.sweep(rates=[1, 12], samples=1000)
    assert pl.read_csv(path)["relative_cost"].to_list() == list_relative_costs(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rates": "10..1"}, "`rates=`: '10..1' runs backwards"),
        ({"rates": "0..1"}, "not a rate above zero"),
        ({"rates": []}, "The list is empty"),
        ({"ttls": "5m+ping"}, "`ttls=`: '5m\\+ping' is not a TTL"),
        ({"points": 0}, "`points=`"),
        ({"samples": "lots"}, "`samples=`"),
        ({"points": 300, "ttls": "1m..4h"}, "cells, past the limit"),
        ({"source": "chat", "points": 1000, "samples": "100M"}, "requests, past the limit"),
        ({"source": "chat", "vary": "thinktime"}, "Did you mean think-time"),
        ({"source": "chat", "vary": "turns=0.1..3"}, "starts from 1"),
        ({"source": "chat", "vary": ["cv", "turns"], "rates": 1}, "two axes at most"),
        ({"vary": ["cv", "CV"]}, "given twice"),
        ({"vary": "input-tokens"}, "Give its range"),
        ({"source": "chat", "engine": "exact"}, "no closed form"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(sim.InputError, match=message):
        sim.sweep(**options)


@pytest.mark.parametrize(
    ("options", "message"), [({"vary": "turns"}, "ttlsim fit"), ({"rates": "1M"}, "past the limit")]
)
def test_axis_that_a_log_cannot_have_is_rejected(log, options, message):
    with pytest.raises(sim.InputError, match=message):
        sim.sweep(log, **options)


@pytest.mark.parametrize(("rates", "expected"), [("1..9/min", [60, 540]), ("1/h..9/min", [1, 540])])
def test_range_with_one_unit_applies_it_to_both_ends(rates, expected):
    assert sim.sweep(rates=rates, points=2, engine="exact").axis.values == expected


def test_pings_stay_best_where_a_sample_is_too_short_to_tune_them():
    result = sim.sweep("coding-agent")
    top = result.best[-1]
    assert top.policy == "1h+ping"
    assert sim.compare("coding-agent", scale=top.high / result.axis.own).best == "1h+ping"


def test_tuning_sample_of_a_log_grows_with_the_requests_at_that_point(log):
    source = load_source(SimulationConfig(log)).scaled(20).with_request_budget(100)
    assert len(source.draw_tuning_sample().workload) == round(len(log) * 20 / 5)


def test_heading_counts_the_models_of_a_source_with_several():
    result = sim.sweep(["support-bot", "chat"], policies="none,5m", runs=2, **SMALL_SWEEP)
    assert str(result).splitlines()[0].endswith(", 2 models")
