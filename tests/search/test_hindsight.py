"""`hindsight` is a lower bound on every policy, and is exact on one prefix."""

import copy
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import sim
from sim import Block, PromptCache
from tests.support.workloads import (
    ALL_POLICIES,
    compute_relative_costs,
    make_random_workload,
    seeds,
)


class RandomPolicy:
    """A random rule for each request, which puts 1h writes after 5m hits."""

    def __init__(self, seed):
        self.name, self.random = f"random {seed}", random.Random(seed)

    def decide(self, request):
        return self.random.choice(["none", "5m", "1h", "1h/5m", "5m+ping:5m:2", "none/1h"])


@settings(max_examples=120)
@given(seeds, st.sampled_from([0, 2]), st.sampled_from(["opus-5.5", "sonnet-4.5", "haiku-5.5"]))
def test_no_policy_costs_less_than_the_bound(seed, first_token, model):
    workload = make_random_workload(seed, max_requests=25)
    policies = ["hindsight", *ALL_POLICIES, *map(RandomPolicy, range(6))]
    result = sim.compare(workload, policies=policies, model=model, first_token=first_token)
    bound, *others = result.policies
    assert bound.cost_usd <= min(row.cost_usd for row in others if row.runnable) + 1e-12


def search_exhaustively(times, cache=None):
    """Return the minimum cost over each request's markers, with or without just-in-time pings."""
    if not times:
        return 0

    def price_request(cache, time, ttl):
        bill = cache.send(time, [Block("prefix", 1000, ttl)])
        writes = 1.25 * bill.written.get("5m", 0) + 2 * bill.written.get("1h", 0)
        return (bill.uncached + 0.1 * bill.read + writes) / 1000

    min_cost = np.inf
    for ttl, interval in [(None, 0), ("5m", 0), ("1h", 0), ("5m", 300), ("5m", 3600), ("1h", 3600)]:
        next_cache = copy.deepcopy(cache) if cache else PromptCache(first_token=0)
        cost = price_request(next_cache, times[0], ttl)
        if interval and times[1:]:
            cost += sum(
                price_request(next_cache, time, ttl)
                for time in range(times[0] + interval, times[1], interval)
            )
        min_cost = min(min_cost, cost + search_exhaustively(times[1:], next_cache))
    return min_cost


@settings(max_examples=40)
@given(st.lists(st.sampled_from([0, 200, 301, 1700, 2900, 3600, 9000, 30_000, 50_000]), max_size=3))
def test_bound_equals_an_exhaustive_search_on_one_prefix(gaps):
    times = np.cumsum([0, *gaps]).tolist()
    assert compute_relative_costs(times, "hindsight") == approx([search_exhaustively(times)])


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        ([0], 1),
        ([0, 60, 120], 1.25 + 0.2),
        ([0, 900], 1.25 + 0.2 + 0.1),
        ([0, 3000, 6000], 2 + 0.2),
        ([0, 60, 10**6], 1.25 + 0.1 + 1),
    ],
)
def test_bound_has_its_hand_solved_value(times, expected):
    assert compute_relative_costs(times, "hindsight") == approx([expected])
