"""Pings, their tuning and the policy search. Costs are multiples of the prefix's input price."""

import numpy as np
import pytest
from pytest import approx

import sim
from sim.traffic import Bursts, Layer, Lognormal, Poisson, Scenario, Traffic
from sim.units import SECOND
from sim.workload import NONE, PrefixTree, Workload
from tests.support.workloads import (
    compute_relative_costs,
    make_single_prefix_workload,
    make_workload,
)

HOUR = 3600


@pytest.mark.parametrize("engine", ["numpy", "simpy"])
@pytest.mark.parametrize(
    ("gap", "expected"),
    [
        (1200, {"5m+ping:4m30s:13": 1.75, "5m": 2.50}),
        (2 * HOUR, {"5m+ping:4m30s:13": 3.80, "5m": 2.50}),
        (HOUR, {"5m+ping:5m:11": 2.45, "5m": 2.50}),  # eleven pings still pay
        (HOUR + 300, {"5m+ping:5m:12": 2.55}),  # and twelve do not
        (8 * HOUR, {"1h+ping:50m:99": 3.00, "1h": 4.00}),
        (16 * HOUR, {"1h+ping:50m:99": 4.00}),  # the tie, at 19 pings
        (5400, {"1h+ping:54m:0": 4.00, "1h+ping:54m:1": 2.20}),  # an idle cap that sends none
        (1150, {"5m+ping:285s:3": 1.65, "1h": 2.10}),
        (1160, {"5m+ping:285s:3": 2.80, "1h": 2.10}),
        (482, {"5m+ping:4m:1": 1.45, "5m": 2.50}),
        (480, {"5m+ping:4m:9": 1.45}),  # strictly before the next request
    ],
)
def test_two_requests_have_their_hand_solved_cost(engine, gap, expected):
    assert compute_relative_costs([0, gap], list(expected), engine=engine) == approx(
        [*expected.values()]
    )


def test_miss_on_the_1h_tier_is_priced_at_that_tier():
    miss, hit = (
        sim.compare(
            make_single_prefix_workload([0, gap], 100_000), model="opus-4.7", policies="1h"
        ).policies[0]
        for gap in (HOUR + 1, HOUR)
    )
    assert miss.cost_usd - hit.cost_usd == approx(0.95)


def test_1h_write_breaks_even_at_a_reuse_probability_of_65_percent():
    (short, long), (short_reused, long_reused) = (
        compute_relative_costs(t, "5m,1h") for t in ([0], [0, 600])
    )
    # Where the reuse is the last request, it is written at neither premium.
    assert (long - short) / ((short_reused - short) - (long_reused - long)) == approx(
        0.652, abs=5e-4
    )


def test_pings_after_the_last_request_are_paid_for_but_are_not_requests():
    result = sim.compare(
        make_single_prefix_workload([0], end=1000), model="sonnet-4.5", policies="5m+ping:4m:11"
    )
    row = result.policies[0]
    assert (result.requests, row.pings, row.hit_rate, row.tokens.read) == (1, 4, 0, 40_000)
    assert row.cost_usd == approx(0.03 * 1.65)


def test_conversation_pings_also_refresh_the_shared_prefix():
    tree = PrefixTree.build([NONE], [10_000])
    conversations = Workload.build(
        [0, 500 * SECOND], 11_000, prefix=0, conversation=[0, 1], tree=tree
    )
    plain, pinged = sim.compare(conversations, policies="5m,5m/5m+ping:4m:1").policies
    assert (plain.tokens.read, pinged.tokens.read) == (0, 11_000 + 10_000)


@pytest.mark.parametrize("engine", ["numpy", "simpy"])
@pytest.mark.parametrize(("question_tokens", "tail_tokens"), [(0, 0), (3, 3), (500, 8)])
def test_prefix_ping_pays_for_a_filler_instead_of_the_question(
    engine, question_tokens, tail_tokens
):
    tree = PrefixTree.build([NONE], [10_000])
    workload = make_workload([0, 600], 10_000 + question_tokens, prefix=0, tree=tree)
    result = sim.compare(workload, model="sonnet-4.5", policies="5m+ping:4m:2", engine=engine)
    (row,) = result.policies
    assert row.tokens.uncached == 2 * (question_tokens + tail_tokens)
    assert row.cost_by_class_usd["pings"] == approx(2 * (10_000 * 0.3 + tail_tokens * 3) / 1e6)


@pytest.mark.parametrize("engine", ["numpy", "simpy"])
@pytest.mark.parametrize(
    ("model", "tier", "output_tokens"), [("gpt-4o", "in_memory", 1), ("gpt-5.6-sol", "30m", 0)]
)
def test_ping_pays_for_an_output_token_only_without_an_empty_request(
    engine, model, tier, output_tokens
):
    workload = make_single_prefix_workload([0, 400], 12_800)
    result = sim.compare(workload, model=model, policies=f"{tier}+ping:4m:1", engine=engine)
    (prices,) = result.prices
    expected_usd = (12_800 * prices.read + output_tokens * prices.output) / 1e6
    assert result.policies[0].cost_by_class_usd["pings"] == approx(expected_usd)


@pytest.mark.parametrize(("question_tokens", "expected"), [(0, "5m+ping:4m:21"), (500, "5m")])
def test_tuning_counts_the_cost_of_the_filler(question_tokens, expected):
    # A write costs as much as 24 reads of these 600 tokens, or 18.9 with the filler.
    seconds = [turn * (21 * 240 + 200) for turn in range(40)]
    tree = PrefixTree.build([NONE], [600])
    workload = make_workload(seconds, 600 + question_tokens, prefix=0, tree=tree)
    assert sim.compare(workload, policies="5m+ping").policies[0].resolved == expected


def test_pings_later_than_the_ttl_pay_for_writes():
    assert compute_relative_costs([0, 800], "5m+ping:6m:2") == approx([1.25 * 3 + 0.1])


def test_prewarming_turns_concurrent_writes_into_reads():
    costs = compute_relative_costs([100] * 10, "5m,5m+prewarm", first_token=2)
    assert costs == approx([12.5, 1.25 + 10 * 0.1])


@pytest.mark.parametrize(
    ("model", "max_count"), [("sonnet-4.5", 11), ("opus-5.5", 23), ("fable-5.2", 48)]
)
def test_tuning_bridges_a_gap_only_while_that_is_cheaper_than_the_write(model, max_count):
    def tune_policy(ping_count):
        steady = make_single_prefix_workload(
            [turn * (ping_count * 240 + 200) for turn in range(40)]
        )
        return sim.compare(steady, model=model, policies="5m+ping").policies[0].resolved

    assert tune_policy(max_count) == f"5m+ping:4m:{max_count}"
    assert tune_policy(max_count + 2) == "5m"


@pytest.mark.parametrize("seed", range(20))
def test_tuned_count_is_no_more_than_the_longest_gap_needs(seed):
    rng = np.random.default_rng(seed)
    seconds = np.cumsum(rng.choice([400, 700, 1000], 30))  # each needs at most 3 pings
    workload = make_single_prefix_workload(seconds, int(rng.integers(5000, 50_000)))
    (row,) = sim.compare(workload, policies="5m+ping").policies
    assert row.resolved == "5m+ping:4m:3"


CONVERSATIONS = Traffic(
    arrivals=Poisson("2/h"),
    prefix=[Layer("system", 5000)],
    turns=12,
    gap=Lognormal(median="4m", sigma=1.0),
    input_tokens=3000,
)


@pytest.mark.parametrize("template", ["5m+ping{}", "1h/5m+ping{}", "5m+ping{}/5m"])
def test_tuned_pings_are_within_half_a_percent_of_the_best_on_a_grid(template):
    grid = [
        template.format(f":{interval}:{count}") for interval in ("2m", "4m") for count in range(25)
    ]
    result = sim.compare(Scenario([CONVERSATIONS]), policies=[template.format(""), *grid], runs=2)
    tuned, *others = (row.input_cost_usd for row in result.policies)
    assert tuned <= 1.005 * min(others)


def test_range_of_tuned_pings_covers_their_cost_on_other_gaps():
    # One long gap, which pings tuned on the whole log would bridge.
    log = make_single_prefix_workload([*range(0, 200, 10), *range(700, 900, 10)])
    plain, tuned = sim.compare(log, policies="5m,5m+ping").policies
    assert tuned.resolved == "5m+ping:4m:1"
    assert tuned.cost_usd == sim.compare(log, policies=tuned.resolved).policies[0].cost_usd
    assert tuned.cost_range_usd == pytest.approx((tuned.cost_usd, plain.cost_usd))
    assert "ping" not in sim.compare(log).best


def test_search_gives_each_class_its_own_rule():
    quick = CONVERSATIONS.replace(name="quick", prefix=[], gap="20s")
    slow = CONVERSATIONS.replace(name="slow", prefix=[], gap="50m", input_tokens=1000)
    result = sim.compare(Scenario([quick, slow]), model="sonnet-4.5")
    assert result.best == "quick=5m;slow=1h"
    assert {row.name: row.best for row in result.classes} == {"quick": "5m", "slow": "1h"}


def test_search_gives_each_layer_its_own_ttl():
    layers = [Layer("system", "20k"), Layer("upload", "20k", changes_every="request")]
    result = sim.compare(Scenario([Traffic(arrivals=Poisson("8/h"), prefix=layers)]))
    assert result.best == "1h/none/none"


def test_search_prewarms_a_fan_out_that_is_too_rare_to_ping_for():
    jobs = Traffic(arrivals=Bursts("10/d", size=50, gap=0), prefix=[Layer("rubric", "20k")])
    assert sim.compare(Scenario([jobs])).best == "5m+prewarm"


def test_simple_policy_is_preferred_to_one_that_is_barely_cheaper():
    result = sim.compare("document-qa")
    assert result.policy("1h/5m").cost_usd < result.policy("5m").cost_usd
    assert result.best == "5m"
