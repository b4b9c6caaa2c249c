"""Small workloads, and functions that simulate or price a policy on them."""

from dataclasses import replace

import numpy as np
from hypothesis import strategies as st

import sim
from sim.engines.plan import Assignment, Plan
from sim.engines.reuse_index import CacheConfig, ReuseIndex
from sim.engines.simulate import simulate
from sim.policy import Policy
from sim.rules import CLAUDE
from sim.units import SECOND
from sim.workload import NONE, PrefixTree, Workload

FIXED_EXPIRY = replace(CLAUDE, tiers=tuple(replace(tier, refreshes=False) for tier in CLAUDE.tiers))
GAP_SECONDS = [0, 0, 1, 1, 2, 3, 60, 120, 240, 299, 300, 301, 480, 540, 900, 3599, 3600, 3601, 9000]
"""Dense in ties, and in gaps that equal a TTL or the first-token delay."""
PREFIX_USD = 0.03
"""The input price of 10,000 tokens on Sonnet 4.5."""

PLAIN_POLICIES = ["none", "5m", "1h", "1h/5m", "5m/none", "none/5m", "1h/5m/5m", "1h/none/5m"]
PING_POLICIES = [
    "5m+ping:4m:3",
    "5m+ping:5m:12",
    "5m+ping:2s:2",
    "1h+ping:50m:2",
    "5m+ping:2m:4/5m",
    "1h/5m+ping:4m:2",
    "1h+ping:1h:1/5m+ping:1m:5",
    "5m+ping:4m:3/5m/none",
    "a=5m+ping:4m:2;b=5m+ping:1m:9",
    "5m+ping:4m:3+prewarm",
]
ALL_POLICIES = [
    *PLAIN_POLICIES,
    *("4s", "15m", "a=1h/5m;b=1h", "5m+prewarm", "1h/5m+prewarm"),
    *PING_POLICIES,
]

seeds = st.integers(0, 2**32)


def make_random_workload(seed, max_requests=40, max_layers=3):
    """Return conversations and one-shot requests in the classes `a` and `b`, with a warm-up."""
    rng = np.random.default_rng(seed)
    tree = _make_random_tree(rng, max_layers)
    rows, last_turns = [], {}
    for index in range(rng.integers(1, max_requests)):
        conversation = int(rng.integers(-2, 4))  # a negative one is a one-shot request
        prefix = int(rng.integers(NONE, len(tree)))
        first_turn = {
            "prefix": prefix,
            "prompt": tree.length[prefix] if prefix != NONE else 0,
            "blocks": 0,
            "context": index if conversation >= 0 or rng.random() < 0.1 else NONE,
            "conversation": max(conversation, NONE),
            "class_index": conversation % 2,
        }
        extends_context = conversation in last_turns and conversation >= 0 and rng.random() < 0.9
        row = dict(last_turns[conversation] if extends_context else first_turn)
        row["prompt"] += int(rng.choice([1, 100, 400]))
        row["blocks"] += int(rng.choice([1, 2, 2, 2, 19, 20]))
        last_turns[conversation] = row
        rows.append(row)
    time = np.cumsum(rng.choice(GAP_SECONDS, len(rows))) * SECOND
    return Workload.build(
        time,
        **{name: [row[name] for row in rows] for name in rows[0]},
        tree=tree,
        class_names=("a", "b"),
        workspace=rng.integers(0, 2, len(rows)) if rng.random() < 0.3 else 0,
        start=int(time[len(time) // 4]),
        end=int(time[-1] + rng.choice(GAP_SECONDS) * SECOND),
    )


def _make_random_tree(rng, max_layers):
    parents, lengths, depths = [], [], []
    for _ in range(rng.integers(1, 2 * max_layers + 1)):
        extendable = [node for node, depth in enumerate(depths) if depth < max_layers - 1]
        parent = rng.choice([NONE, *extendable])
        if len(depths) - 1 in extendable and rng.random() < 0.5:  # favours deep chains
            parent = len(depths) - 1
        parents.append(parent)
        lengths.append(rng.choice([300, 700, 5000]) + (lengths[parent] if parent != NONE else 0))
        depths.append(depths[parent] + 1 if parent != NONE else 0)
    return PrefixTree.build(parents, lengths, marked=rng.random(len(parents)) < 0.85)


def make_workload(seconds, prompt=1000, **columns):
    """Return `Workload.build` of requests that start at `seconds`."""
    return Workload.build(np.array(seconds) * SECOND, prompt, **columns)


def make_single_prefix_workload(seconds, tokens=10_000, end=None):
    """Return requests at `seconds` that are all one prefix, in a window of `end` seconds."""
    window = {} if end is None else {"end": end * SECOND}
    tree = PrefixTree.build([NONE], [tokens])
    return make_workload(seconds, tokens, prefix=0, tree=tree, **window)


def build_plan(workload, policy_string, rules=CLAUDE, first_token=2, minimum=512):
    """Return the Plan of `policy_string`. `first_token` is in seconds, and `minimum` in tokens."""
    index = ReuseIndex(workload, CacheConfig(rules, (minimum,), first_token * SECOND))
    return Plan(index, Assignment.from_policy(Policy.parse(policy_string, rules), workload))


def simulate_policy(workload, policy_string, engine="auto", **cache_options):
    """Return the SimulationResult of `policy_string`. `cache_options` are those of `build_plan`."""
    plan = build_plan(workload, policy_string, **cache_options)
    return simulate(plan.index, plan.assignment, engine)


def list_billed_tokens(result):
    """Return each request's tokens by billing class, and each ping's request, time and read."""
    usage, pings = result.usage, result.pings
    runs = zip(pings.request, pings.time, pings.interval_us, pings.count, pings.read, strict=True)
    return (
        usage.read.tolist(),
        usage.uncached.tolist(),
        {tier.name: written.tolist() for tier, written in usage.written.items()},
        sorted(
            (request, time + offset * interval_us, read)
            for request, time, interval_us, count, read in runs
            for offset in range(count)
        ),
    )


def compute_relative_costs(seconds, policies, end=None, **options):
    """Return each policy's input cost on one prefix sent at `seconds`, in `PREFIX_USD`."""
    options = {"model": "sonnet-4.5", "first_token": 0} | options
    workload = make_single_prefix_workload(seconds, end=end)
    result = sim.compare(workload, policies=policies, **options)
    return [row.input_cost_usd / PREFIX_USD for row in result.policies]
