"""Each month is `compare` at that month's scale."""

from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import pytest
from pytest import approx

import sim
from sim.studies.forecast import series

SHORT = {"duration": "3d", "runs": 1}


def assert_month_equals_comparison(month, comparison):
    row = comparison.policy(comparison.best)
    assert (month.policy, month.resolved) == (comparison.best, row.resolved)
    assert month.monthly_usd == row.monthly_usd
    assert month.interval_usd == (row.forecast.p5_usd, row.forecast.p95_usd)
    assert month.chance_over_budget == row.forecast.chance_over_budget
    assert month.best_single_ttl == comparison.best_single_ttl
    assert month.single_ttl_usd == comparison.policy(comparison.best_single_ttl).monthly_usd


@pytest.mark.parametrize(
    ("source", "options", "scales"),
    [
        ("support-bot", {"growth": "15%"}, [1, 1.15, 1.3225]),
        ("multi-tenant-rag", {"growth": "-10%", "scale": 3}, [3, 2.7, 2.43]),
        ("chat", {"growth": "200%", "scale": 0.1, "overrides": "rate=x3"}, [0.1, 0.3, 0.9]),
    ],
)
def test_scenario_month_equals_compare_at_the_typed_scale(source, options, scales):
    result = sim.forecast(source, months=3, budget=750, **options, **SHORT)
    assert [month.scale for month in result.months] == scales
    for month in result.months:
        comparison = sim.compare(
            source, scale=month.scale, overrides=options.get("overrides"), budget=750, **SHORT
        )
        assert_month_equals_comparison(month, comparison)
    assert result.total_usd == sum(month.monthly_usd for month in result.months)
    assert result.complete


def test_log_month_equals_compare_and_has_the_tier_of_capacity(billed_log):
    result = sim.forecast(billed_log, growth="70%", months=2)
    for month in result.months:
        comparison = sim.compare(billed_log, scale=month.scale)
        assert_month_equals_comparison(month, comparison)
        assert month.current_usd == comparison.policy("billed").monthly_usd
    load = sim.capacity(billed_log, scale=1.7).featured
    assert (month.tier, month.need.get_peak("itpm")) == (load.tier_needed, load.peak_itpm)
    assert "copying or dropping" in " ".join(result.assumptions.notes)


def test_total_of_scenarios_equals_compare_on_them_together():
    sources, options = ["chat", "low-traffic"], {"overrides": "think-time=x2", **SHORT}
    result = sim.forecast(sources, growth="50%", months=2, **options)
    for index, month in enumerate(result.months):
        comparison = sim.compare(sources, scale=month.scale, **options)
        row = comparison.policy(comparison.best)
        assert month.monthly_usd == approx(row.monthly_usd, rel=1e-12)
        assert month.interval_usd == approx((row.forecast.p5_usd, row.forecast.p95_usd), rel=1e-12)
        parts = [workload.months[index] for workload in result.workloads]
        expected = [(part.best, part.monthly_usd) for part in comparison.workloads]
        assert [(part.policy, part.monthly_usd) for part in parts] == expected
    assert sum(workload.total_usd for workload in result.workloads) == approx(result.total_usd)


def test_equal_scales_are_evaluated_once():
    with patch.object(series, "recommend_policy", wraps=series.recommend_policy) as recommend:
        result = sim.forecast("chat", scale=1 / 3, **SHORT)
    assert recommend.call_count == 1
    assert [month.scale for month in result.months] == [1 / 3] * 12


def test_result_does_not_depend_on_the_executor():
    options = {"growth": "30%", "months": 3, "policies": "5m,1h", **SHORT}
    with ThreadPoolExecutor(1) as executor:
        assert sim.forecast("chat", executor=executor, **options) == sim.forecast("chat", **options)
