"""One pass over the gaps gives the same reads as a simulation of each TTL."""

from dataclasses import replace

import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sim.arrays import make_constant
from sim.engines.simulate import is_kernel_exact
from sim.engines.ttl_curve import SortedGaps, compute_token_gaps, find_concurrent_hits, sum_reads
from sim.units import SECOND
from sim.workload import NONE
from tests.support.workloads import (
    build_plan,
    make_random_workload,
    make_single_prefix_workload,
    seeds,
    simulate_policy,
)

TTL_SECONDS = [6, 60, 299, 300, 3600, 9000]
TTLS_US = np.array(TTL_SECONDS) * SECOND


def sort_by_request(gaps, request_count):
    return SortedGaps(gaps.gap_us, gaps.tokens, gaps.request, request_count)


def simulate_reads(workload, first_token):
    results = (simulate_policy(workload, f"{ttl}s", first_token=first_token) for ttl in TTL_SECONDS)
    return [result.usage.read.tolist() for result in results]


def test_gap_equal_to_the_ttl_is_a_hit():
    plan = build_plan(make_single_prefix_workload([0, 60, 360, 661]), "5m")
    totals = sort_by_request(compute_token_gaps(plan), 4).sum_within(TTLS_US).sum(axis=1)
    assert totals.tolist() == [0, 10_000, 10_000, 20_000, 30_000, 30_000]


@settings(max_examples=60)
@given(seeds, st.sampled_from([0, 2, 3]))
def test_one_pass_equals_a_simulation_of_each_ttl(seed, first_token):
    workload = make_random_workload(seed, max_layers=5)
    plan = build_plan(workload, "5m", first_token=first_token)
    assume(is_kernel_exact(plan))
    request, tokens, gap_us = compute_token_gaps(plan)
    read = sum_reads(TTLS_US[::-1], gap_us, tokens, request, len(workload))[::-1]
    assert read.tolist() == simulate_reads(workload, first_token)


@settings(max_examples=40)
@given(seeds, st.sampled_from([1, 2, 3]))
def test_pass_without_a_delay_gives_the_reads_under_any_delay(seed, first_token):
    workload = make_random_workload(seed)
    request_count = len(workload)
    workload = replace(workload, context=make_constant(NONE, request_count))
    plan = build_plan(workload, "5m", first_token=0)
    hits, lag_us = find_concurrent_hits(plan, 3 * SECOND, 0.5)
    concurrent = sort_by_request(hits, request_count)
    lost = concurrent.sum_beyond(TTLS_US, lag_us[concurrent.order] < first_token * SECOND)
    read = sort_by_request(compute_token_gaps(plan), request_count).sum_within(TTLS_US) - lost
    assert read.tolist() == simulate_reads(workload, first_token)
