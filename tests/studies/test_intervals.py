"""Intervals cover the true value at their stated rate."""

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import sim
from sim.stats import estimate_interval
from sim.traffic import Scenario, generate
from sim.units import DAY

TRAFFIC = {"rate": "3/h", "prefix_tokens": "10k", "cv": 2}
OPTIONS = {"policies": "5m,1h", "first_token": 0}
TRIAL_COUNT = 300


@pytest.fixture(scope="module")
def true_saving():
    short, long = sim.compare(**TRAFFIC, **OPTIONS, engine="exact").policies
    return short.cost_usd - long.cost_usd


def compute_coverage(results, true_saving):
    def is_covered(result):
        low, high = result.saving_interval_usd
        return low <= (true_saving if result.best == "1h" else -true_saving) <= high

    return np.mean([is_covered(result) for result in results])


@pytest.mark.parametrize("runs", [1, 3, 12])
def test_saving_interval_on_a_scenario_has_95_percent_coverage(true_saving, runs):
    results = (
        sim.compare(**TRAFFIC, **OPTIONS, runs=runs, seed=seed) for seed in range(TRIAL_COUNT)
    )
    assert compute_coverage(results, true_saving) == approx(0.95, abs=0.035)


def test_saving_interval_on_a_log_has_95_percent_coverage(true_saving):
    scenario = Scenario.from_single_prefix(**TRAFFIC)
    logs = (generate(scenario, seed, 0, 30 * DAY, DAY) for seed in range(TRIAL_COUNT))
    results = (sim.compare(log, **OPTIONS) for log in logs)
    assert compute_coverage(results, true_saving) == approx(0.95, abs=0.035)


def test_uncached_forecast_matches_the_poisson_count():
    # Uncached, a request costs $0.04, and a month has 720 of them on average.
    row = sim.compare(rate="1/h", duration="10d", policies="none", budget=30).policies[0]
    months = stats.poisson(720)
    quantiles = [row.forecast.p5_usd, row.forecast.p50_usd, row.forecast.p95_usd]
    assert quantiles == approx(0.04 * months.ppf([0.05, 0.5, 0.95]), rel=0.015)
    assert row.forecast.chance_over_budget == approx(months.sf(750), abs=0.05)


@pytest.mark.parametrize("count", [2, 3, 6, 30, 401, 5001])
def test_symmetric_amounts_give_the_student_t_interval(count):
    amounts = np.linspace(-1, 3, count)
    expected = np.array(stats.ttest_1samp(amounts, 0).confidence_interval()) * count
    assert estimate_interval(amounts) == approx(expected)


@pytest.mark.filterwarnings("error")
def test_equal_amounts_give_an_interval_of_zero_width():
    for size in range(10, 40):
        assert estimate_interval(np.full(size, 0.1)) == approx((0.1 * size, 0.1 * size))


def test_interval_of_skewed_positive_amounts_excludes_zero():
    low, high = estimate_interval(np.array([0] * 12 + [3, 9, 40, 200.0]))
    assert 0 < low < 252 < high


def test_scaling_a_log_up_does_not_narrow_its_interval():
    log = generate(Scenario.from_single_prefix(**TRAFFIC), 0, 0, 30 * DAY, 0)
    rows = (sim.compare(log, policies="none", scale=scale).policies[0] for scale in (1, 4))
    once, four_times = (np.array(row.cost_interval_usd) for row in rows)
    assert four_times == approx(4 * once, rel=0.01)
