"""The spend cap as a limit on growth."""

import pytest

import sim
from sim.traffic import generate
from sim.units import DAY
from tests.support.capacity import build_log

CAPS_USD = {"start": 500, "build": 1000}


@pytest.mark.parametrize(
    ("source", "policy", "tier"),
    [("support-bot", "5m", "start"), ("low-traffic", "1h", "build")],
)
def test_bill_of_compare_at_max_scale_is_near_the_cap(source, policy, tier):
    row = sim.capacity(source, policies=policy, tier=tier).featured
    assert row.max_scale_reason == "spend"
    assert row.max_scale == row.max_scale_by_limit["spend"] < row.max_scale_by_limit["throttling"]
    bill_usd = sim.compare(source, policies=policy, scale=row.max_scale).featured.monthly_usd
    assert 0.92 < bill_usd / CAPS_USD[tier] < 1.02
    assert row.max_scale != pytest.approx(CAPS_USD[tier] / row.monthly_usd, rel=0.2)


def test_log_over_the_cap_has_max_scale_below_one():
    log = generate(sim.Scenario.load("support-bot"), 1, 0, 7 * DAY, 0)
    result = sim.capacity(log, policies="none", tier="build")
    row = result.featured
    assert row.max_scale == pytest.approx(1000 / row.monthly_usd, rel=0.1)
    assert "over the Build tier's cap of $1,000. It stays within that cap only" in result.verdict
    assert f"{row.max_scale}x (spend)" in str(result)
    assert row.headroom["spend"] == pytest.approx(1 - row.monthly_usd / 1000)
    assert "over (spend)" in str(result)


def test_load_chart_shows_a_rate_where_spend_has_the_least_headroom():
    result = sim.capacity("support-bot", policies="5m", tier="build", duration="1d", runs=1)
    assert min(result.featured.headroom, key=result.featured.headroom.get) == "spend"
    assert "input" in sim.charts.load(result).get_title("left")


def test_max_scale_does_not_depend_on_the_simulated_scale():
    options = {"policies": "5m", "tier": "build", "duration": "7d"}
    low, high = (sim.capacity("support-bot", scale=s, **options).featured for s in (0.1, 5))
    assert low.max_scale == pytest.approx(high.max_scale, rel=0.1)


def test_rate_limit_sets_max_scale_where_it_is_reached_before_the_cap():
    result = sim.capacity("support-bot", policies="5m", tier="scale", rpm=20, duration="2d", runs=1)
    row = result.featured
    assert row.max_scale_reason == "throttling"
    assert row.max_scale < row.max_scale_by_limit["spend"]
    assert "Throttling stays within 1%" in result.verdict and "x (rate)" in str(result)


def test_limits_without_a_tier_have_no_spend_cap():
    row = sim.capacity("support-bot", policies="5m", rpm=20, duration="2d", runs=1).featured
    assert list(row.max_scale_by_limit) == ["throttling"]
    assert list(row.headroom) == ["rpm"]


def test_log_without_a_month_holds_its_own_cost_to_the_cap():
    result = sim.capacity(build_log(range(0, 36_000, 360)), policies="none", tier="start")
    assert result.featured.max_scale == pytest.approx(500 / result.featured.cost_usd, rel=0.1)
    assert "This log alone reaches the Start tier's cap" in result.verdict
