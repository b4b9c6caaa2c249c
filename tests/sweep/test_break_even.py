"""Crossings and cells against closed forms."""

import math

import numpy as np
import pytest

import sim

POISSON = {"model": "sonnet-4.5", "first_token": 0}
CROSSINGS = {("5m", "1h"): 0.5477, ("none", "1h"): 0.7472, ("none", "5m"): 2.9415}


def get_crossing_rates(result):
    rates = {crossing.between: crossing.rate_per_hour for crossing in result.break_even}
    assert len(rates) == len(result.break_even)
    return rates


def list_policies(intervals):
    return [interval.policy for interval in intervals]


def make_daily_prefix_scenario():
    layer = {"name": "system", "tokens": 10_000, "changes_every": "1d"}
    return sim.Scenario.read({"traffic": {"arrivals": "6/h", "prefix": [layer]}})


DAILY_PREFIX = make_daily_prefix_scenario()
DRAW_IDS = ["one draw", "one draw per point"]


@pytest.mark.parametrize("points", [2, 7])
def test_closed_form_roots_do_not_depend_on_the_grid(points):
    result = sim.sweep(rates="0.1/h..1000/h", points=points, engine="exact", **POISSON)
    rates = get_crossing_rates(result)
    assert rates == pytest.approx(CROSSINGS, abs=5e-5)
    assert rates["none", "5m"] == pytest.approx(-12 * math.log(0.9 / 1.15), rel=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_simulated_poisson_has_exactly_three_crossings(seed):
    result = sim.sweep(seed=seed, **POISSON)
    assert result.axis.values[-1] == 1000
    assert get_crossing_rates(result) == pytest.approx(CROSSINGS, rel=0.02)
    assert list_policies(result.best_single_ttl) == ["none", "1h"]
    assert result.best_single_ttl[0].high == get_crossing_rates(result)["none", "1h"]


@pytest.mark.parametrize(
    ("model", "rates"), [("opus-5.5", [0.53, 0.72, 2.80]), ("fable-5.1", [0.52, 0.71, 2.74])]
)
def test_cheaper_reads_break_even_at_lower_rates(model, rates):
    result = sim.sweep(model=model, first_token=0, engine="exact", rates="0.1..10", points=2)
    expected = dict(zip(CROSSINGS, rates, strict=True))
    assert get_crossing_rates(result) == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize(("engine", "error"), [("exact", 5e-4), ("auto", 8e-3)])
def test_heavy_traffic_does_not_favor_5m(engine, error):
    result = sim.sweep(rates=[0.5, 2, 12, 60], engine=engine, **POISSON)
    expected = {"none": [1] * 4, "5m": [1.203, 1.073, 0.523, 0.108], "1h": [1.252, 0.357, 0.1, 0.1]}
    for policy, costs in expected.items():
        actual = [cell.relative_cost for cell in result.get_curve(policy)]
        assert actual == pytest.approx(costs, abs=error)
    assert result.get_curve("none")[2].monthly_usd == pytest.approx(12 * 720 * 0.03, rel=0.01)


@pytest.mark.parametrize(("delay", "hit_rate"), [("0s", 0.7437), ("2s", 0.67)])
def test_gamma_gaps_with_the_ttl_as_mean_match_the_closed_form(delay, hit_rate):
    (cell,) = sim.sweep(cv=2, rates=12, ttls="5m", first_token=delay).get_curve("5m")
    assert cell.hit_rate == pytest.approx(hit_rate, abs=0.005)
    assert cell.relative_cost == pytest.approx(cell.exact_relative_cost, abs=0.005)


@pytest.mark.parametrize("source", [None, DAILY_PREFIX], ids=DRAW_IDS)
def test_simulated_crossings_do_not_depend_on_the_grid(source):
    coarse, fine = (sim.sweep(source, rates="0.2..20", points=n, samples=5000) for n in (2, 9))
    assert len(coarse.break_even) == 3
    assert coarse.break_even == fine.break_even


def test_pair_can_cross_twice_between_two_grid_points():
    result = sim.sweep(DAILY_PREFIX, rates="0.1..1000", points=2, ttls="5m,1h", engine="exact")
    assert {("5m", "1h"), ("1h", "5m")} < get_crossing_rates(result).keys()
    assert list_policies(result.best) == ["none", "1h", "5m"]


def test_high_curvature_does_not_bias_a_crossing():
    options = {"rates": "30..300", "points": 2, "ttls": "5m,1h", "model": "sonnet-4.5"}
    (expected,) = sim.sweep(DAILY_PREFIX, engine="exact", **options).break_even
    results = [sim.sweep(DAILY_PREFIX, seed=seed, **options) for seed in range(4)]
    estimates = [result.break_even[0].value for result in results]
    assert np.mean(estimates) == pytest.approx(expected.value, rel=0.015)


def test_periodic_arrivals_cross_where_the_gap_equals_the_ttl():
    result = sim.sweep(cv=0, rates="5..50", ttls="5m", points=2, samples=200)
    assert get_crossing_rates(result) == pytest.approx({("none", "5m"): 12}, rel=2e-4)


def test_hypothetical_ttl_crosses_only_none_and_is_never_best():
    result = sim.sweep(rates="0.1..100", ttls="5m,15m@1.25", engine="exact", points=2, **POISSON)
    expected = {("none", "5m"): 2.9415, ("none", "15m@1.25"): 2.9415 / 3}
    assert get_crossing_rates(result) == pytest.approx(expected, rel=1e-4)
    assert list_policies(result.best) == ["none", "1h"]


@pytest.mark.parametrize(("source", "seed_count"), [(None, 40), (DAILY_PREFIX, 12)], ids=DRAW_IDS)
def test_intervals_cover_the_true_value_and_are_no_wider_than_needed(source, seed_count):
    options = {"rates": "0.3..5.6", "points": 3, "ttls": "5m,1h", **POISSON}
    expected = get_crossing_rates(sim.sweep(source, engine="exact", **options))
    results = [sim.sweep(source, seed=seed, samples=5000, **options) for seed in range(seed_count)]
    crossings = [crossing for result in results for crossing in result.break_even]
    assert len(crossings) == 3 * seed_count
    roots = [(crossing.interval, expected[crossing.between]) for crossing in crossings]
    costs = [
        (cell.relative_cost_interval, cell.exact_relative_cost)
        for result in results
        for cell in result.cells
        if cell.exact_relative_cost != 1
    ]
    for estimates in (roots, costs):
        assert np.mean([low <= true <= high for (low, high), true in estimates]) > 0.87
    errors = [(c.value - expected[c.between]) / np.ptp(c.interval) for c in crossings]
    assert np.std(errors) == pytest.approx(1 / 4.09, rel=0.35)


def test_best_policy_changes_at_the_crossing_of_the_two_curves():
    result = sim.sweep("support-bot", rates="0.5..12", points=2, policies="5m,1h,1h/5m")
    assert list_policies(result.best) == ["5m", "1h/5m"]
    assert result.best[0].high == result.best[1].low == get_crossing_rates(result)["5m", "1h/5m"]
