"""What a log cannot identify: its range, the choice by minimax regret, and the verdict."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text
from msgspec.structs import replace

import sim
from benchmarks.validation.estimates.billed_logs import build_log
from benchmarks.validation.estimates.cache import compute_input_usd
from benchmarks.validation.estimates.traffic import generate_requests
from sim.analysis.selection import compute_max_regrets
from sim.views.text.compare import add_text
from tests.support.billed_logs import (
    estimate_input_cost,
    list_reads,
    load_workload,
    make_billed_table,
)

PINGS = "1h+ping:58m:8/5m"


@cache
def get_requests(workload_name):
    return generate_requests(workload_name, seed=1, day_count=7)


@cache
def compare_log(workload_name, policy, column_set):
    return sim.compare(build_log(get_requests(workload_name), policy, column_set))


def test_max_regret_is_the_largest_excess_over_the_cheapest_in_any_case():
    costs = np.array([[10, 7, 12], [10, 16, 9], [10, 4, 11]])
    assert compute_max_regrets(costs).tolist() == [6, 7, 7]


def test_wide_range_is_in_the_verdict_with_the_column_that_would_close_it():
    result = compare_log("tenants_equal", "5m", "conv")
    low, high = (usd * result.periods_per_month for usd in result.featured.cost_range_usd)
    assert f"${low:.2f} to ${high:.2f} a month" in result.verdict
    assert result.missing_column.name == "prefix_id" and "prefix_id column" in result.verdict
    with_ids = compare_log("tenants_equal", "5m", "conv_id")
    assert with_ids.missing_column is None and not with_ids.featured.wide_range
    blind_usd, informed_usd = (
        compute_input_usd(get_requests("tenants_equal"), answer.featured.resolved)
        for answer in (result, with_ids)
    )
    assert 0 < blind_usd - informed_usd <= result.missing_column.saving_usd


def test_chart_draws_and_labels_each_wide_range():
    result = compare_log("rag_equal", "5m", "conv")
    expected = [
        [usd * result.periods_per_month for usd in row.cost_range_usd]
        for row in result.policies
        if row.wide_range
    ]
    ax = sim.charts.cost_by_class(result, Figure().subplots())
    drawn = [segment[:, 0] for segment in ax.collections[0].get_segments()]
    assert expected and np.allclose(drawn, expected)
    labels = {text.get_text() for text in ax.texts}
    assert labels >= {f"${low:.2f} to ${high:.2f}" for low, high in expected}


def test_verdict_gives_the_possible_loss_of_a_policy_with_a_lower_central_estimate():
    result = sim.compare(build_log(generate_requests("rag_equal", seed=0), "5m", "conv"))
    result = replace(result, passed_over="1h/none/none")
    lows = [result.policy(name).cost_range_usd[0] for name in (result.passed_over, result.best)]
    loss_usd = (lows[0] - lows[1]) * result.periods_per_month
    assert f"but could also cost ${loss_usd:.2f} more" in add_text(result).verdict


def test_sweep_chart_and_verdict_both_call_a_choice_by_regret_the_safest():
    result = sim.sweep(build_log(get_requests("rag_equal"), "5m", "conv"), rates="3/h,25/h")
    assert "the safest" in str(result)
    texts = result.plot(ax=Figure().subplots()).figure.findobj(Text)
    assert not any("cheapest" in text.get_text() for text in texts)


def test_pings_are_tuned_to_fewer_where_prefixes_may_be_unique():
    counts = [
        int(compare_log("tenants_equal", "5m", columns).featured.resolved.split(":")[2][:-3])
        for columns in ("conv", "conv_id")
    ]
    assert 0 < 2 * counts[0] < counts[1]


@pytest.mark.parametrize("column_set", ["bare", "conv", "conv_id"])
@pytest.mark.parametrize("workload_name", ["tenants_equal", "daily_deploy"])
def test_range_of_a_log_without_caching_covers_the_true_cost(workload_name, column_set):
    requests = get_requests(workload_name)
    _, low, high = estimate_input_cost(build_log(requests, "none", column_set), "1h")
    assert low * 0.97 <= compute_input_usd(requests, "1h") <= high


def test_log_without_caching_or_ids_gets_the_safest_ttl_and_no_tie():
    result = compare_log("rag_equal", "none", "bare")
    assert (result.best, result.tie) == ("5m", False)
    assert "5m is the safest" in result.verdict


def test_sizes_of_tenants_that_were_never_read_are_found_in_first_prompts():
    requests = get_requests("tenants_varied")
    log = build_log(requests, "5m", "conv")
    sizes = np.array([request.layers[-1].end for request in requests])
    was_never_read = ~np.isin(sizes, log["cache_read_tokens"].to_numpy())
    error = np.abs(load_workload(log).shared - sizes)[was_never_read]
    assert was_never_read.mean() > 0.1 and np.median(error) < 0.02 * sizes.mean()


def test_prefix_id_that_was_never_read_gets_its_shortest_prompt_less_the_usual_overhang():
    rows = [(0, "a", 0, 10_200), (60, "b", 10_000, 200), (5000, "c", 0, 30_200)]
    log = make_billed_table(*rows, (6000, "d", 0, 30_200), prefix_id=list("xxyy"))
    assert list_reads(log, "1h") == [0, 10_000, 0, 30_000]


def test_turns_with_different_prefix_ids_are_not_linked():
    requests = get_requests("tenants_few")
    workload = load_workload(build_log(requests, "5m", "id"))
    keys = [request.layers[-1].key for request in requests]
    pairs = pl.DataFrame({"conversation": workload.conversation.copy(), "key": keys}).unique()
    assert pairs.filter(pl.col("conversation") >= 0)["conversation"].is_unique().all()


@pytest.mark.parametrize("workload_name", ["slow_chat", "office_hours"])
def test_resumed_turns_are_linked_without_bias(workload_name):
    requests = get_requests(workload_name)
    usd, low, high = estimate_input_cost(build_log(requests, "5m", "bare"), "1h")
    true_usd = compute_input_usd(requests, "1h")
    assert low <= true_usd <= high and usd == pytest.approx(true_usd, rel=0.06)


def test_compaction_without_ids_ends_the_pings_to_the_old_history():
    requests, policy = get_requests("compaction"), "5m+ping:4m30s:6"
    usd, _, _ = estimate_input_cost(build_log(requests, "1h", "bare"), policy)
    assert usd == pytest.approx(compute_input_usd(requests, policy), rel=0.005)


def test_range_covers_deploys_that_no_request_tested():
    requests = get_requests("daily_deploy")
    usd, _, high = estimate_input_cost(build_log(requests, "5m", "conv"), PINGS)
    assert usd < compute_input_usd(requests, PINGS) < high


def test_capacity_and_report_state_the_same_wide_range_as_compare():
    log = build_log(get_requests("tenants_equal"), "5m", "conv")
    result = compare_log("tenants_equal", "5m", "conv")
    expected = [usd * result.periods_per_month for usd in result.featured.cost_range_usd]
    capacity = sim.capacity(log)
    assert capacity.featured.wide_range_usd == pytest.approx(expected)
    assert "${:.2f} to ${:.2f} a month".format(*expected) in capacity.verdict
    assert sim.report(log).own.bill.wide_range_usd == pytest.approx(expected)


def test_interval_of_a_break_even_rate_covers_that_of_the_identified_log():
    blind, informed = (
        sim.sweep(build_log(get_requests("rag_equal"), "5m", columns), policies="none,1h")
        for columns in ("conv", "full")
    )
    (low, high), exact = blind.break_even[0].interval, informed.break_even[0]
    assert low < exact.value < high
    assert high / low > 2 * exact.interval[1] / exact.interval[0]


def test_todays_settings_at_another_scale_are_simulated():
    log = build_log(get_requests("daily_deploy"), "5m", "conv")
    billed, same = sim.compare(log, policies="billed,5m", scale=10).policies
    assert billed.cost_usd == pytest.approx(same.cost_usd)
    assert same.cost_range_usd[1] < 1.3 * same.cost_usd  # copies follow the possible deploys
    assert billed.cost_usd < 0.6 * 10 * sim.audit(log).cost_usd
