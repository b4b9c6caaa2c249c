"""The winner and its bill at half and at double a value are those of `compare`."""

from unittest.mock import patch

import pytest

import sim
from sim import limits
from sim.analysis.sampling import RequestBudget
from sim.units import format_usd

SHORT = {"duration": "2d", "runs": 1}


@pytest.fixture(autouse=True)
def small_samples():
    with patch.multiple(RequestBudget, SCENARIO_TUNING=2000, LAYOUT_ADVICE=2000, WARM_UP=2000):
        yield


def assert_bills_equal_compare(row, source, **options):
    bills = {"x0.5": row.bills.half, "x1": row.bills.own, "x2": row.bills.double}
    for multiple, bill in bills.items():
        comparison = sim.compare(source, overrides={row.name: multiple}, **options)
        expected = comparison.best, comparison.policy(comparison.best).monthly_usd
        assert (bill.best, bill.monthly_usd) == expected


@pytest.mark.parametrize("vary", ["think-time=20s..5m", "think-time=10m,20m"])
def test_varied_axis_has_bills_inside_and_outside_its_range(vary):
    result = sim.sweep("support-bot", vary=vary, samples=1000, points=2, **SHORT)
    assert_bills_equal_compare(result.axis, "support-bot", **SHORT)
    assert format_usd(result.axis.bills.double.monthly_usd) in str(result)
    low, high = result.axis.values[0], result.axis.values[-1]
    assert all(low <= level.cells[0].value <= high for level in result.levels)


def test_level_of_seasonal_traffic_has_the_same_bill_in_both_tables():
    options = {"duration": "5h", "policies": "none,5m,1h"}
    with patch.object(RequestBudget, "ALL_RUNS", 2000):
        result = sim.sweep("multi-tenant-rag", vary="rate=5..100", samples=1000, **options)
        assert_bills_equal_compare(result.axis, "multi-tenant-rag", **options)
    bill = result.axis.bills.double
    (cell,) = (cell for cell in result.levels[-1].cells if cell.policy == bill.best)
    assert cell.monthly_usd == pytest.approx(bill.monthly_usd)


def test_both_axes_of_a_map_have_bills():
    options = {"rate": "1/h", "prefix_tokens": 2001, "engine": "exact"}
    result = sim.sweep(vary=["prefix-tokens", "rate"], points=2, **options)
    for axis in result.axis, result.second_axis:
        assert_bills_equal_compare(axis, None, **options)


def test_sensitivity_rows_have_bills_and_name_another_winner():
    options = {"rate": 1, "engine": "exact", "model": "sonnet-4.5"}
    result = sim.sweep(rates=1, sensitivity=True, **options)
    for row in result.sensitivity:
        assert_bills_equal_compare(row, None, **options)
    assert "0.5/h: $10.80 with none" in str(result)


def test_value_too_large_is_not_run():
    with patch.object(limits, "MAX_LEVEL_REQUESTS", 1000):
        result = sim.sweep(rate="10/h", vary="rate=5..20", samples=1000, **SHORT)
    assert result.axis.bills.half.value == 5
    assert result.axis.bills.double is None
    assert "not run" in str(result)
