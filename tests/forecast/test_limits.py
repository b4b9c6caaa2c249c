"""Uncached, an hourly request of 100k tokens in and 10k out costs $0.60, or $432 a month."""

from unittest.mock import patch

import pytest
from pytest import approx

import sim
from sim import limits
from tests.support.report_inputs import PRICES_ON

DOUBLING = {"growth": "100%", "months": 4, "policies": "none", "runs": 2, "prices_on": PRICES_ON}


def list_exceeded_months(result):
    return (
        result.budget_exceeded_month,
        result.spend_cap_exceeded_month,
        result.rate_limit_exceeded_month,
    )


def test_limits_default_to_the_tier_of_month_one(write_hourly_scenario):
    result = sim.forecast(write_hourly_scenario(), budget=2000, **DOUBLING)
    assert [month.monthly_usd for month in result.months] == approx([432, 864, 1728, 3456])
    assert [month.tier for month in result.months] == ["start", "build", "scale", "scale"]
    assert (result.limit_tier, result.spend_cap_usd) == ("start", 500)
    assert list_exceeded_months(result) == (4, 2, None)
    assert "$6,480 over 4 months" in result.verdict
    assert "Start tier. Its spend cap of $500 a month is passed in month 2" in result.verdict


def test_rate_limit_is_that_of_month_one_and_not_of_each_months_tier():
    options = {"growth": "100%", "months": 3, "duration": "1d", "runs": 1, "discount": "99.9%"}
    result = sim.forecast(
        rate="7/min", cv=0, prefix_tokens="100k", policies="none", model="opus-5.5", **options
    )
    assert [month.tier for month in result.months] == ["start", "start", "build"]
    assert list_exceeded_months(result) == (None, None, 3)
    assert "limit on input tokens a minute is passed in month 3" in result.verdict


@pytest.mark.parametrize(
    ("options", "expected", "phrase"),
    [
        ({"tier": "build"}, (None, 3, None), "The Build tier's spend cap of $1,000"),
        ({"tier": "build", "engine": "exact"}, (None, 3, None), "passed in month 3."),
        ({"otpm": "9k"}, (None, None, 1), "Your limit on output tokens a minute is passed"),
        ({"rpm": 5, "budget": 4000}, (None, None, None), "is not passed in any month"),
    ],
)
def test_given_limits_replace_the_tier_of_month_one(
    write_hourly_scenario, options, expected, phrase
):
    result = sim.forecast(write_hourly_scenario(), **DOUBLING, **options)
    assert list_exceeded_months(result) == expected
    assert phrase in result.verdict


def test_spend_cap_applies_to_the_total_of_one_providers_workloads(write_hourly_scenario):
    first, second = write_hourly_scenario("a"), write_hourly_scenario("b")
    together = sim.forecast([first, second], tier="start", **DOUBLING)
    assert together.workloads[0].months[0].tier == "start"
    assert (together.months[0].tier, together.spend_cap_exceeded_month) == ("build", 1)

    other = write_hourly_scenario("c", "gpt-5.2")
    mixed = sim.forecast([first, other], tier="start", budget=500, **DOUBLING)
    assert list_exceeded_months(mixed) == (1, 2, None)


def test_earlier_month_that_may_pass_the_budget_is_named():
    options = {"rate": "1/h", "policies": "none", "growth": "100%", "months": 2, "runs": 20}
    first = sim.forecast(**options).months[0]
    result = sim.forecast(**options, budget=first.monthly_usd * 1.01)
    assert "first passed in month 2, though month 1 has a chance of" in result.verdict


def test_month_too_large_is_named_and_makes_the_total_incomplete(write_hourly_scenario):
    with patch.object(limits, "MAX_LEVEL_REQUESTS", 4000):
        result = sim.forecast(write_hourly_scenario(), budget=1000, **DOUBLING)
    assert [month.monthly_usd for month in result.months] == approx([432, 864, None, None])
    assert (result.total_usd, result.complete) == (approx(1296), False)
    assert "$1,296 in months 1 to 2 alone" in result.verdict
    assert "incomplete, as months 3 to 4 could not be simulated" in result.verdict
    assert "is not passed in months 1 to 2" in result.verdict
    assert "--duration" in result.months[2].note
    assert "$0" not in str(result)


def test_size_limit_does_not_apply_up_to_the_size_of_month_one(write_hourly_scenario):
    with patch.object(limits, "MAX_LEVEL_REQUESTS", 10):
        result = sim.forecast(write_hourly_scenario(), **DOUBLING | {"growth": "-50%"})
    assert [month.monthly_usd for month in result.months] == approx([432, 216, 108, 54])
    assert result.complete
