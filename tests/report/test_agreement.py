"""A report states the winners and bills of `compare`, and the peaks of `capacity`."""

import threading

import pytest
from pytest import approx

import sim

SCENARIOS = ["support-bot", "coding-agent"]
OPTIONS = {"duration": "2d", "runs": 3}


@pytest.fixture(scope="module")
def scenario_report():
    return sim.report(SCENARIOS, **OPTIONS)


def assert_bill_is_that_of_compare(bill, comparison):
    row = comparison.featured
    assert bill.usd == approx(row.monthly_usd or row.cost_usd, rel=1e-9)
    month = row.forecast
    assert bill.range_usd == (month and approx((month.p5_usd, month.p95_usd), rel=1e-9))


def assert_what_ifs_agree(workload, source, **options):
    assert {"rate", "prefix-tokens", "model"} <= {row.parameter for row in workload.what_ifs}
    for what_if in workload.what_ifs:
        comparison = sim.compare(source, overrides={what_if.parameter: what_if.value}, **options)
        assert what_if.best == comparison.best
        assert_bill_is_that_of_compare(what_if.bill, comparison)
        assert what_if.change_usd == approx(what_if.bill.usd - workload.own.bill.usd)


def assert_workload_agrees(workload, source, **options):
    assert workload.comparison == sim.compare(source, **options)
    assert workload.capacity == sim.capacity(source, **options)
    for level in workload.stops:
        comparison = sim.compare(source, scale=level.factor, **options)
        assert (level.best, level.runner_up) == (comparison.best, comparison.runner_up)
        assert level.tie == comparison.tie
        assert_bill_is_that_of_compare(level.bill, comparison)
        load = sim.capacity(source, scale=level.factor, **options).featured
        assert [pool.peak for pool in level.need.pools] == [pool.peak for pool in load.pools]
        assert level.need.tier == load.tier_needed
        rate = comparison.assumptions.rate_per_hour
        intervals = [i for i in workload.sweep.best if i.low <= rate <= i.high]
        assert [interval.policy for interval in intervals] == [level.best]
    assert {row.best for row in workload.sweep.sensitivity} == {workload.own.best}
    assert_what_ifs_agree(workload, source, **options)


@pytest.mark.parametrize("index", range(len(SCENARIOS)))
def test_scenario_agrees_at_every_level(scenario_report, index):
    assert_workload_agrees(scenario_report.workloads[index], SCENARIOS[index], **OPTIONS)


def test_billed_log_agrees_at_every_level(data):
    source = data / "billed" / "entire-cli"
    result = sim.report(source)
    assert result.forecast == sim.forecast(source)
    (workload,) = result.workloads
    assert_workload_agrees(workload, source)
    assert workload.audit == sim.audit(source)
    assert {"think-time", "compact-at"} <= {row.parameter for row in workload.what_ifs}
    assert workload.comparison.current_saving.over == "billed"


def test_only_the_given_policies_can_win():
    options = {"rate": "0.05/h", "runs": 3, "duration": "90d", "policies": "5m,1h"}
    assert sim.compare(**options | {"policies": "none,5m,1h"}).best == "none"
    (workload,) = sim.report(**options).workloads
    assert_workload_agrees(workload, None, **options)
    assert {interval.policy for interval in workload.sweep.best} <= {"5m", "1h"}


def test_total_equals_compare_on_all_scenarios(scenario_report):
    for level in scenario_report.total:
        comparison = sim.compare(SCENARIOS, scale=level.factor, **OPTIONS)
        assert_bill_is_that_of_compare(level.bill, comparison)


def test_what_if_total_equals_compare_on_all_scenarios(scenario_report):
    for what_if in scenario_report.what_ifs:
        overrides = {what_if.parameter: what_if.value}
        comparison = sim.compare(SCENARIOS, overrides=overrides, **OPTIONS)
        assert what_if.bill.usd == approx(comparison.featured.monthly_usd, rel=1e-9)
    assert len(scenario_report.what_ifs) == 11


def test_compaction_applies_only_where_conversations_pass_the_threshold(scenario_report):
    assert [
        [row.value for row in workload.what_ifs if row.parameter == "compact-at"]
        for workload in scenario_report.workloads
    ] == [[], ["100000"]]


def test_forecast_without_growth_equals_the_forecast_command(scenario_report):
    assert scenario_report.forecast == sim.forecast(SCENARIOS, **OPTIONS)


def test_forecast_with_growth_equals_the_forecast_command():
    # Months 1 and 2 are levels of the slider, and month 3 is not.
    options = {"scale": 3, "growth": "100%", "months": 3, "budget": 200, "tier": "start"}
    options |= {"overrides": "prefix-tokens=x2", "no_pings": True, **OPTIONS}
    result = sim.report("low-traffic", **options)
    assert result.forecast == sim.forecast("low-traffic", **options)
    assert [month.scale for month in result.forecast.months] == [3, 6, 12]
    assert result.forecast.verdict in " ".join(str(result).split())
    assert "--growth 100% --months 3" in result.command


def test_budget_sentence_names_the_month_in_which_growth_passes_it():
    options = {"rate": "1/h", "cv": 0, "prefix_tokens": "100k", "policies": "none", "runs": 3}
    # 720 requests of 100k tokens at $4 a million cost $288, and then $576.
    result = sim.report(**options, growth="100%", months=2, budget=400, prices_on="2027-01-01")
    text = "$112.00 under the budget of $400.00 a month today. With traffic growing 100% a month"
    assert f"{text}, month 2 is over it." in result.to_html()


def test_decision_gives_the_cheapest_single_ttl_before_a_mixed_policy(scenario_report):
    workload = scenario_report.workloads[0]
    assert workload.own.best != workload.comparison.best_single_ttl
    assert workload.decision[0].startswith("Of no caching, 5m and 1h, 1h is the cheapest, at $")
    assert scenario_report.decision[0].startswith("With the cheapest single TTL for each")


def test_custom_policy_runs_only_in_the_calling_thread():
    thread_ids = set()

    def record_thread(request):
        thread_ids.add(threading.get_ident())
        return "5m"

    result = sim.report(rate="1/h", duration="2d", runs=2, policies=["none", record_thread], rpm=5)
    assert thread_ids == {threading.get_ident()}
    assert result.command is None and not result.workloads[0].missing
