"""The SimPy model under rate limits: worked cases, and agreement with the unthrottled engines."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim.arrays import make_constant
from sim.engines.rate_limits import RateLimit, find_queued_requests
from sim.engines.throttled_model import RetryPolicy, simulate_with_limits
from sim.units import SECOND
from sim.workload import NONE, PrefixTree
from tests.support.workloads import (
    ALL_POLICIES,
    list_billed_tokens,
    make_random_workload,
    make_single_prefix_workload,
    make_workload,
    seeds,
    simulate_policy,
)

NO_JITTER = RetryPolicy(jitter=0)


def simulate_throttled(workload, policy, retries=NO_JITTER, **limits):
    unthrottled = simulate_policy(workload, policy, first_token=0)
    pool = make_constant(0, len(workload))
    return simulate_with_limits(unthrottled, pool, [RateLimit(**limits)], retries)


def list_waits(throttled):
    """Return each request's wait in seconds, or None if it was never served."""
    return np.where(throttled.is_served, throttled.wait_us / SECOND, None).tolist()


@settings(max_examples=150)
@given(seeds, st.sampled_from(ALL_POLICIES))
def test_limits_that_are_never_reached_change_nothing(seed, policy):
    workload = make_random_workload(seed)
    throttled = simulate_throttled(workload, policy, rpm=10**6, itpm=10**9, otpm=10**9)
    assert not throttled.is_throttled.any()
    expected = simulate_policy(workload, policy, first_token=0)
    assert list_billed_tokens(throttled.result) == list_billed_tokens(expected)


@settings(max_examples=150)
@given(seeds, st.integers(1, 6), st.integers(2000, 30_000))
def test_first_queued_request_is_the_first_rejected(seed, rpm, itpm):
    workload = make_random_workload(seed)
    rows = slice(workload.first_counted_row, None)
    tokens = workload.prompt - simulate_policy(workload, "5m", first_token=0).usage.read
    is_queued = find_queued_requests(
        RateLimit(rpm, itpm), workload.time[rows], tokens[rows], workload.output[rows]
    )
    is_rejected = simulate_throttled(workload, "5m", rpm=rpm, itpm=itpm).is_throttled[rows]
    assert np.flatnonzero(is_queued)[:1].tolist() == np.flatnonzero(is_rejected)[:1].tolist()


@pytest.mark.parametrize(("reads_count", "admitted_count"), [(False, 5), (True, 1)])
def test_reads_are_exempt_unless_the_provider_counts_them(reads_count, admitted_count):
    # https://github.com/BerriAI/litellm/issues/18728: 10k a minute, and 8k of each 10k is read.
    tree = PrefixTree.build([NONE], [8000])
    workload = make_workload([0] + [100] * 8, 10_000, prefix=0, tree=tree)
    throttled = simulate_throttled(workload, "5m", itpm=10_000, reads_count=reads_count)
    assert np.count_nonzero(~throttled.is_throttled[1:]) == admitted_count


def test_bucket_refills_continuously():
    # Two fit. The other two retry after 30 s, when one fits and the other waits 30 s more.
    burst, steady = make_workload([0, 0, 0, 0]), make_workload(range(0, 600, 30))
    assert list_waits(simulate_throttled(burst, "none", rpm=2)) == [0, 0, 30, 60]
    assert list_waits(simulate_throttled(steady, "none", rpm=2)) == [0] * 20


def test_idle_bucket_holds_only_one_minute_of_quota():
    workload = make_workload([0, 9000, 9000, 9000])
    assert list_waits(simulate_throttled(workload, "none", itpm=2000)) == [0, 0, 0, 30]


def test_back_off_applies_where_it_is_longer_than_retry_after():
    assert list_waits(simulate_throttled(make_workload([0] * 121), "none", rpm=120))[-1] == 2


def test_output_is_deducted_afterwards_and_can_leave_a_deficit():
    # 900 from 600 leaves -300. At 10 a second, the level reaches one token after 30.1 s.
    workload = make_workload([0, 0], output=900)
    assert list_waits(simulate_throttled(workload, "none", otpm=600)) == [0, 31]


def test_request_is_abandoned_after_max_retries():
    throttled = simulate_throttled(make_workload([0] * 8), "none", rpm=1)
    assert list_waits(throttled) == [0, 60, 120, 180, 240, 300, None, None]


def test_request_larger_than_the_bucket_fails_with_its_conversation():
    workload = make_workload([0, 10, 20], [9000, 9100, 1000], conversation=[0, 0, NONE])
    assert list_waits(simulate_throttled(workload, "5m", itpm=5000)) == [None, None, 0]


def test_rejected_request_leaves_the_cache_unchanged():
    tree = PrefixTree.build([NONE], [1000])
    workload = make_workload([0, 10], [9000, 1000], prefix=0, tree=tree)
    assert simulate_throttled(workload, "5m", itpm=5000).result.usage.read[1] == 0


def test_retry_delay_expires_an_entry_and_delays_later_turns():
    # The turn at 290 s waits until 340 s, past the expiry at 300 s. The next keeps its gap of
    # 290 s, so it comes at 630 s and uses the quota that the request at 640 s needed.
    workload = make_workload([0, 280, 290, 580, 640], conversation=[0, NONE, 0, 0, NONE])
    throttled = simulate_throttled(workload, "5m", rpm=1)
    assert simulate_policy(workload, "5m").usage.read.tolist() == [0, 0, 1000, 1000, 0]
    assert throttled.result.usage.read.tolist() == [0, 0, 0, 1000, 0]
    assert list_waits(throttled) == [0, 0, 50, 0, 50]


@pytest.mark.parametrize(
    ("seconds", "waits", "rejected_ping_count", "last_read"),
    [(250, [0, 50, 0], 0, 1000), (230, [0, 0, 0], 1, 0)],
    ids=["request after the ping", "request before the ping"],
)
def test_pings_use_quota_and_can_be_rejected(seconds, waits, rejected_ping_count, last_read):
    tree = PrefixTree.build([NONE], [1000])
    workload = make_workload([0, seconds, 700], prefix=[0, NONE, 0], tree=tree)
    throttled = simulate_throttled(workload, "5m+ping:4m:2", rpm=1)
    assert list_waits(throttled) == waits
    assert throttled.rejected_ping_count == rejected_ping_count
    assert throttled.result.usage.read[2] == last_read


def test_jitter_is_seeded_and_only_lengthens_waits():
    burst = make_single_prefix_workload([0] * 12)
    first, same_seed, other_seed = (
        list_waits(simulate_throttled(burst, "5m", RetryPolicy(seed=seed), rpm=10))
        for seed in (1, 1, 2)
    )
    assert first == same_seed != other_seed
    assert min(first[10:]) > 6
