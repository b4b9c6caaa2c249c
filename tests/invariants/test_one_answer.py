"""For the same source, options and seed, every study states the bill and winner of `compare`."""

from unittest.mock import patch

import pytest
from pytest import approx

import sim
from sim.analysis.sampling import RequestBudget
from sim.results.report import FACTORS
from tests.invariants.conftest import SCENARIO_DIRECTORY

SCALES = 0.2, 1, 5
SMALL_BUDGETS = {
    **dict.fromkeys(["SCENARIO_TUNING", "LAYOUT_ADVICE", "WARM_UP"], 2000),
    **dict.fromkeys(["CURVE_POINT", "RESCALED_CURVE_POINT", "MAP_POINT"], 1000),
    "LARGEST_DEFAULT_POINT": 5000,
}


@pytest.fixture
def options(source):
    """Options for less traffic than the default. Small samples make disagreement more likely."""
    with patch.multiple(RequestBudget, **SMALL_BUDGETS):
        duration = "14d" if source == "batch-fan-out" else "3d"  # it has few bursts
        yield {} if str(source).endswith(".csv") else {"duration": duration, "runs": 1}


@pytest.fixture
def comparisons(source, options):
    return {scale: sim.compare(source, scale=scale, **options) for scale in SCALES}


def assert_same_answer(comparison, best, rows):
    """Assert that `best` and each of the `rows` that `comparison` also has agree with it."""
    expected = {row.policy: row.monthly_usd for row in comparison.policies}
    actual = {row.policy: row.monthly_usd for row in rows if row.policy in expected}
    assert best == comparison.best
    assert actual.keys() >= {"none", "5m", "1h", best}
    assert actual == approx({policy: expected[policy] for policy in actual}, rel=1e-9)


def get_policy_at(intervals, value):
    (policy,) = {part.policy for part in intervals if part.low <= value <= part.high}
    return policy


@pytest.mark.parametrize("scale", SCALES)
def test_sweep_and_its_sensitivity_table_agree(source, options, scale):
    sweep = sim.sweep(source, scale=scale, sensitivity=True, **options)
    comparison, rate = sim.compare(source, scale=scale, **options), sweep.axis.own
    assert_same_answer(comparison, sweep.own.best, sweep.own.cells)
    assert get_policy_at(sweep.best, rate) == comparison.best
    assert get_policy_at(sweep.best_single_ttl, rate) == comparison.best_single_ttl

    assert {row.best for row in sweep.sensitivity} == {comparison.best}
    (row,) = (row for row in sweep.sensitivity if row.name == "rate")
    for end, best in (row.low, row.best_at_low), (row.high, row.best_at_high):
        assert best == sim.compare(source, scale=scale * end / rate, **options).best


def test_sweep_agrees_at_listed_rates(source, options, comparisons):
    rate = sim.sweep(source, rates=1, samples=100, **options).axis.own
    sweep = sim.sweep(source, rates=[rate * scale for scale in SCALES], **options)
    for level, comparison in zip(sweep.levels, comparisons.values(), strict=True):
        assert_same_answer(comparison, level.best, level.cells)
        assert get_policy_at(sweep.best, level.cells[0].value) == comparison.best


def test_capacity_agrees(source, options, comparisons):
    for scale, comparison in comparisons.items():
        capacity = sim.capacity(source, scale=scale, **options)
        assert_same_answer(comparison, capacity.best, capacity.policies)
        assert capacity.best_single_ttl == comparison.best_single_ttl


def test_report_agrees_in_its_total_slider_and_chart(source, options, comparisons):
    report = sim.report(source, **options)
    for scale, comparison in comparisons.items():
        level_index, best_row = FACTORS.index(scale), comparison.featured
        bill, forecast = report.total[level_index].bill, best_row.forecast
        assert bill.usd == approx(best_row.monthly_usd, rel=1e-9)
        assert bill.range_usd == approx((forecast.p5_usd, forecast.p95_usd))
        winners = [workload.best for workload in comparison.workloads] or [comparison.best]
        for workload, best in zip(report.workloads, winners, strict=True):
            assert workload.stops[level_index].best == best
            assert get_policy_at(workload.sweep.best, workload.sweep.axis.own * scale) == best


def test_sensitivity_table_agrees_on_longer_think_time():
    sweep = sim.sweep("chat", scale=3, sensitivity=True, rates=40, samples=1000, runs=1)
    (row,) = (row for row in sweep.sensitivity if row.name == "think-time")
    slower = sim.Scenario.load("chat").with_value("think-time", row.high)
    assert row.high == approx(4 * row.own)
    assert row.best_at_high == sim.compare(slower, scale=3, runs=1).best


@pytest.mark.parametrize(("name", "scale"), [("support-bot", 1), ("coding-agent", 3)])
def test_sweep_agrees_under_default_options(name, scale):
    level = sim.sweep(name, scale=scale).own
    assert_same_answer(sim.compare(name, scale=scale), level.best, level.cells)


def test_several_scenarios_have_the_answers_that_each_has_alone():
    paths = sorted(SCENARIO_DIRECTORY.glob("product-*.toml"))
    combined, separate = sim.compare(paths), [sim.compare(path) for path in paths]
    bills = [comparison.featured.monthly_usd for comparison in separate]
    assert [bill.best for bill in combined.workloads] == [result.best for result in separate]
    assert [bill.monthly_usd for bill in combined.workloads] == approx(bills)
    assert combined.featured.monthly_usd == approx(sum(bills))
