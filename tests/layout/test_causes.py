"""Every cacheable token that is not read gets one cause."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sim
from sim.analysis.miss_rules import MissCause
from sim.analysis.misses import MissClassifier
from sim.analysis.policy_run import PolicyRun
from sim.analysis.slices import TrafficSlice
from sim.arrays import make_constant
from sim.prices import PriceBook, compute_cost
from sim.rules import CLAUDE
from sim.stats import Stratum
from sim.workload import NONE, PrefixTree
from tests.support.worked_cases import OPUS, WORKED_CASES, Step, write_steps
from tests.support.workloads import (
    FIXED_EXPIRY,
    make_random_workload,
    make_single_prefix_workload,
    make_workload,
    seeds,
    simulate_policy,
)

POLICIES = ["5m", "1h", "1h/5m", "5m/none", "none/5m", "5m+ping:4m:3", "5m+prewarm", "a=1h;b=5m"]


def make_run(workload, policy_string, **options):
    """Return the PolicyRun of `policy_string` at Opus prices."""
    workload = replace(workload, models=(OPUS,))
    result = simulate_policy(workload, policy_string, **options)
    replicate_index = make_constant(0, len(workload))
    traffic = TrafficSlice(workload, result.plan.cache, PriceBook(), replicate_index, Stratum(1, 1))
    return PolicyRun(traffic, result)


def summarize_misses(run, request_budget=None):
    """Return requests, tokens and dollars by cause and layer, and whether they are sampled."""
    totals, is_sampled = MissClassifier(run.traffic, request_budget).summarize_misses(run)
    return {key: amounts.tolist() for key, amounts in totals.items()}, is_sampled


def count_missed_tokens(run, request_budget=None):
    totals, _ = summarize_misses(run, request_budget)
    return {format_cause(c.label, layer): tokens for (c, layer), (_, tokens, _) in totals.items()}


def format_cause(label, layer):
    return f"{label}: {layer}" if layer else label


def count_logged_misses(directory, steps):
    (row,) = sim.compare(write_steps(directory, steps), policies="as-sent").policies
    return {format_cause(cause.cause, cause.layer): cause.tokens for cause in row.causes}


@settings(max_examples=150)
@given(seeds, st.sampled_from(POLICIES), st.sampled_from([CLAUDE, FIXED_EXPIRY]), st.booleans())
def test_causes_add_up_to_the_writes_under_either_engine(seed, policy, rules, has_stray_misses):
    workload = make_random_workload(seed)
    workload = replace(workload, stray=(np.arange(len(workload)) % 5 == 0) & has_stray_misses)
    run = make_run(workload, policy, rules=rules)
    totals, _ = summarize_misses(run)
    written = [row for (cause, _), row in totals.items() if cause != MissCause.UNDER_THE_MINIMUM]
    usage, tariff, counted = run.usage, run.traffic.tariff, slice(workload.first_counted_row, None)
    assert sum(tokens for _, tokens, _ in written) == usage.write[counted].sum()
    premium_usd = compute_cost(usage, tariff).write - usage.write * tariff.read
    assert sum(usd for _, _, usd in written) == pytest.approx(premium_usd[counted].sum())
    assert summarize_misses(make_run(workload, policy, rules=rules, engine="simpy"))[0] == totals


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("2 sliding expiry", {"first use": 10000, "expiry": 10000}),
        ("5 concurrent start", {"first use": 10000, "concurrent start": 10000}),
        ("6 under the minimum", {"under the minimum": 800}),
        (
            "8 marker on changing text",
            {"first use": 10000, "new content": 50, "changed prefix: Q0": 10050},
        ),
        ("9 automatic caching", {"new content": 2900}),
        ("10 past the lookback", {"new content": 3500, "lookback": 1500}),
        ("13 1h head and 5m tail", {"first use": 10000, "expiry": 12000}),
        ("18 scope", {"first use": 20000, "routing": 10000}),
    ],
)
def test_worked_case_has_the_expected_causes(name, expected, tmp_path):
    assert count_logged_misses(tmp_path, WORKED_CASES[name]) == expected


def test_changed_block_is_charged_with_all_the_tokens_that_it_invalidates(tmp_path):
    result = sim.compare(write_steps(tmp_path, WORKED_CASES["12 layers"]), policies="as-sent")
    changed = {row.layer: row.tokens for row in result.policy("as-sent").causes if row.layer}
    assert changed == {"D": 6000, "S": 9000, "T": 10000}


def test_new_document_is_a_change_only_if_the_first_is_never_used_again(tmp_path):
    steps = [Step(9 * n, f"S 1000*, {name} 5000*, Q 50") for n, name in enumerate("ababcc")]
    assert count_logged_misses(tmp_path, steps) == {"first use": 11_000, "changed prefix: c": 5000}


def test_each_turn_of_a_conversation_gets_its_own_cause():
    workload = make_workload(
        [0, 1, 60, 1000, 1060, 1120],
        [1000, 1100, 1300, 1700, 2500, 900],
        conversation=0,
        context=[0, 0, 0, 0, 0, 1],
        blocks=[1, 3, 5, 7, 27, 1],
    )
    assert count_missed_tokens(make_run(workload, "5m")) == {
        "new content": 2500,
        "concurrent start": 1000,
        "expiry": 1300,
        "lookback": 1700,
        "changed prefix: conversation": 900,
    }


def test_entry_that_would_have_expired_is_not_a_changed_prefix():
    tree = PrefixTree.build(
        [NONE, 0, 0, 0],
        [1000, 3000, 3000, 3000],
        layers=("date", "manual"),
        layer=[0, 1, 1, 1],
        changed=0,
    )
    run = make_run(make_workload([0, 200, 400], 3000, prefix=[1, 2, 3], tree=tree), "5m")
    assert count_missed_tokens(run) == {"changed prefix: date": 5000, "expiry": 2000}


def test_first_concurrent_writer_after_a_fixed_expiry_is_an_expiry():
    run = make_run(make_single_prefix_workload(range(400)), "5m", rules=FIXED_EXPIRY)
    assert count_missed_tokens(run) == {"first use": 1e4, "expiry": 1e4, "concurrent start": 2e4}


def test_sampled_causes_add_up_to_all_the_writes():
    seconds = np.cumsum(np.random.default_rng(0).choice([0, 60, 900], 30_000))
    run = make_run(make_single_prefix_workload(seconds), "5m")
    assert [summarize_misses(run, budget)[1] for budget in (10**6, 10_000)] == [False, True]
    exact, estimate = (count_missed_tokens(run, budget) for budget in (10**6, 10_000))
    assert sum(estimate.values()) == pytest.approx(run.usage.write.sum())
    assert estimate["concurrent start"] == pytest.approx(exact["concurrent start"], rel=0.1)
