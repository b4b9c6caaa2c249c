"""A scenario's month has the right range, whatever the seed, the scale and the duration."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import sim
from sim.analysis.recommend import recommend_policy
from sim.traffic import Layer, Periodic, Poisson, Traffic
from tests.support.billed_logs import load_traffic
from tests.support.period_logs import OFFICE, REQUEST_USD, compute_true_month

SCENARIOS = Path(__file__).parents[1] / "invariants" / "scenarios"
Z_95 = 1.645


def predict_month(source, policy="none", **options):
    return recommend_policy(load_traffic(source, **options), policy).predict_month(policy)


def make_scenario(arrivals, **fields):
    traffic = Traffic(name="all", arrivals=arrivals, prefix=[Layer("system", "10k")], **fields)
    return sim.Scenario([traffic], model="claude-sonnet-4-5")


@pytest.mark.parametrize("name", ["agents", "rag", "support"])
def test_width_is_stable_over_ten_seeds(name):
    months = (predict_month(SCENARIOS / f"product-{name}.toml", "1h", seed=s) for s in range(10))
    widths = [np.ptp(month.compute_range()) for month in months]
    assert max(widths) < 1.5 * min(widths)


@pytest.mark.parametrize("runs", [1, 3])
def test_width_with_long_conversations_is_that_of_a_compound_poisson_sum(runs):
    # Each of a month's 7,200 conversations lasts 5 hours, and costs 10 requests.
    scenario = make_scenario(Poisson(10), turns=10, gap="30m", input_tokens=0, output_tokens=0)
    deviation = 10 * REQUEST_USD * np.sqrt(7200)
    months = (predict_month(scenario, runs=runs, seed=seed) for seed in range(5))
    width = np.median([np.ptp(month.compute_range()) for month in months])
    assert width == approx(2 * Z_95 * deviation, rel=0.1)


def test_chance_of_passing_a_budget_is_stable_over_ten_seeds():
    scenario = make_scenario(Poisson(70), input_tokens=0, output_tokens=0)
    budget_usd = REQUEST_USD * (50_400 + 1.28 * np.sqrt(50_400))
    months = (predict_month(scenario, seed=seed) for seed in range(10))
    chances = [month.compute_probability_above(budget_usd) for month in months]
    assert chances == approx([0.1] * 10, abs=0.03)


def test_office_month_ranges_from_20_to_22_weekdays():
    scenario = make_scenario(Poisson(1000, profile=OFFICE), input_tokens=0, output_tokens=0)
    row = sim.compare(scenario, policies="none", runs=1).policies[0]
    weekday_usd = compute_true_month(1000) / 30 * 7 / 5
    assert row.monthly_usd == approx(compute_true_month(1000), rel=0.004)
    expected = 20 * weekday_usd, 22 * weekday_usd
    assert (row.forecast.p5_usd, row.forecast.p95_usd) == approx(expected, rel=0.005)


def test_daily_job_has_no_spread():
    scenario = make_scenario(Periodic("1/day"), input_tokens=0, output_tokens=0)
    assert predict_month(scenario, runs=4).compute_range() == approx([30 * REQUEST_USD] * 2)


@pytest.mark.parametrize("duration", ["1s", "1m", "1d"])
@pytest.mark.parametrize("source", ["support-bot", SCENARIOS / "product-support.toml"])
def test_short_duration_keeps_the_winner_and_the_month(source, duration):
    expected, result = (
        sim.compare(source, policies="none,5m,1h", duration=d) for d in (None, duration)
    )
    assert result.best == expected.best
    assert result.featured.monthly_usd == approx(expected.featured.monthly_usd, rel=0.03)
