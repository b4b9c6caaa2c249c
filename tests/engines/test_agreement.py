"""The numpy kernel equals the SimPy model, and both equal the cache driven block by block."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim import Block, InputError, PromptCache
from sim.engines.plan import Assignment
from sim.engines.simulate import simulate
from sim.policy import Rule
from sim.rules import CLAUDE
from sim.units import SECOND
from sim.workload import NONE, PrefixTree
from tests.support.workloads import (
    ALL_POLICIES,
    FIXED_EXPIRY,
    PING_POLICIES,
    PLAIN_POLICIES,
    build_plan,
    list_billed_tokens,
    make_random_workload,
    make_single_prefix_workload,
    make_workload,
    seeds,
    simulate_policy,
)

MIN_PREFIX_TOKENS = 512
delays = st.sampled_from([0, 1, 2])


def assert_equals_simpy(engine, workload, policy, **cache_options):
    actual, expected = (
        simulate_policy(workload, policy, name, **cache_options) for name in (engine, "simpy")
    )
    assert list_billed_tokens(actual) == list_billed_tokens(expected)


@settings(max_examples=60)
@pytest.mark.parametrize("policy", ALL_POLICIES)
@given(seeds, delays)
def test_kernel_equals_simpy(policy, seed, first_token):
    assert_equals_simpy("numpy", make_random_workload(seed), policy, first_token=first_token)


@settings(max_examples=200)
@given(seeds, delays, st.sampled_from(PLAIN_POLICIES))
def test_kernel_equals_simpy_without_refresh(seed, first_token, policy):
    workload = make_random_workload(seed)
    assert_equals_simpy("numpy", workload, policy, rules=FIXED_EXPIRY, first_token=first_token)


@settings(max_examples=200)
@given(
    seeds,
    delays,
    st.sampled_from(["5m", "1h/5m", "a=1h;b=5m", "a=none;b=5m", "3s", *PING_POLICIES]),
)
def test_auto_uses_the_kernel_only_where_it_is_exact(seed, first_token, policy):
    workload = make_random_workload(seed, max_layers=6)
    assert_equals_simpy("auto", workload, policy, first_token=first_token)


@settings(max_examples=200)
@given(seeds, delays)
def test_kernel_equals_simpy_where_pings_differ_between_requests(seed, first_token):
    """A custom policy gives each request its own rule."""
    workload = make_random_workload(seed)
    rule_strings = "5m", "5m+ping:4m:3", "5m+ping:1m:9", "5m+ping:2m:4/5m", "5m/5m+ping:5m:12"
    rules = [Rule.parse(rule_string, CLAUDE) for rule_string in rule_strings]
    rule_index = np.random.default_rng(seed).integers(len(rules), size=len(workload))
    index = build_plan(workload, "none", first_token=first_token).index
    actual, expected = (
        simulate(index, Assignment(rules, rule_index), e) for e in ("numpy", "simpy")
    )
    assert list_billed_tokens(actual) == list_billed_tokens(expected)


@pytest.mark.parametrize("engine", ["numpy", "simpy"])
def test_shared_prefix_longer_than_the_previous_turn_is_read_whole(engine):
    """On a billed log, a later turn can be inferred to have a deeper prefix than the first."""
    tree = PrefixTree.build([NONE, 0], [3000, 8000])
    workload = make_workload(
        [0, 10, 20], [8000, 6000, 10_000], prefix=[1, 0, 1], conversation=[NONE, 0, 0], tree=tree
    )
    assert simulate_policy(workload, "5m", engine).read.tolist() == [0, 3000, 8000]


@pytest.mark.parametrize("policy", ["3s", "5m+ping:6m:2"])
def test_forcing_an_inexact_kernel_raises_with_the_reason(policy):
    with pytest.raises(InputError, match=r"does not apply: a (TTL|ping)"):
        simulate_policy(make_single_prefix_workload([0, 1000]), policy, "numpy")


def generate_prompts(workload, rule):
    """Yield each request as a list of blocks, with breakpoints placed independently of `Plan`."""
    tree, histories = workload.tree, {}
    for row in range(len(workload)):
        block_ends, node = [], workload.prefix[row]  # (id, tokens up to the block's end, tier)
        while node != NONE:
            tier = rule.get_layer_part(tree.depth[node]).tier if tree.marked[node] else None
            block_ends.insert(0, (("layer", node), tree.length[node], tier))
            node = tree.parent[node]
        if (context := workload.context[row]) != NONE:
            history = histories.setdefault(context, [])
            while len(history) < workload.blocks[row]:
                history.append(((context, len(history)), workload.cached[row], None))
            block_ends += [*history[:-1], (*history[-1][:2], rule.end.tier)]
        else:
            block_ends.append((("tail", row), workload.prompt[row], None))
        breakpoints = [
            index
            for index, (_, end, tier) in enumerate(block_ends)
            if tier and end >= MIN_PREFIX_TOKENS
        ][-CLAUDE.max_breakpoints :]
        sizes = np.diff([end for _, end, _ in block_ends], prepend=0).tolist()
        yield [
            Block(block_id, sizes[index], tier.name if index in breakpoints else None)
            for index, (block_id, _, tier) in enumerate(block_ends)
        ]


@settings(max_examples=300)
@given(seeds, delays, st.sampled_from(PLAIN_POLICIES), st.sampled_from([CLAUDE, FIXED_EXPIRY]))
def test_engines_equal_the_cache_driven_with_whole_prompts(seed, first_token, policy, rules):
    workload = make_random_workload(seed, max_layers=5)
    options = {"rules": rules, "first_token": first_token, "minimum": MIN_PREFIX_TOKENS}
    usage, cache = simulate_policy(workload, policy, **options).usage, PromptCache(**options)
    for row, blocks in enumerate(generate_prompts(workload, Rule.parse(policy, rules))):
        bill = cache.send(workload.time[row] / SECOND, blocks, workspace=workload.workspace[row])
        written = {tier.name: tokens[row] for tier, tokens in usage.written.items() if tokens[row]}
        assert bill == (usage.read[row], written, usage.uncached[row])
