"""The segment table: hand-solved cases, and agreement with the engines."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim.engines.gaps import NEVER
from sim.rules import CLAUDE
from sim.units import SECOND
from sim.workload import NONE, PrefixTree
from tests.support.workloads import (
    FIXED_EXPIRY,
    PLAIN_POLICIES,
    make_random_workload,
    make_single_prefix_workload,
    make_workload,
    seeds,
    simulate_policy,
)

ENGINES = ["numpy", "simpy"]
TWO_LAYERS = PrefixTree.build([NONE, 0], [1000, 3000])
COLUMNS = (
    *("request", "key", "start", "end", "reusable_end", "gap_us", "idle_us", "next_gap_us"),
    *("previous_request", "ttl_us", "previous_ttl_us", "has_expired", "hit", "expiry_time"),
    "ping_span_us",
)
each_engine = pytest.mark.parametrize("engine", ENGINES)


def list_seconds(column_us):
    """Return `column_us` in seconds, with None for NONE and NEVER."""
    return [None if value in {NONE, NEVER} else value / SECOND for value in column_us.tolist()]


def make_conversation(seconds, tree=TWO_LAYERS, **window):
    """Return turns of 3,500 tokens, 4,000 and so on, each starting with both layers of `tree`."""
    prompts = [3500 + 500 * turn for turn in range(len(seconds))]
    return make_workload(seconds, prompts, prefix=1, conversation=0, tree=tree, **window)


@each_engine
def test_rows_are_each_layer_and_then_each_context_with_their_token_ranges(engine):
    segments = simulate_policy(make_conversation([0, 60]), "5m", engine).get_segments()
    assert segments.request.tolist() == [0, 0, 1, 1, 0, 1]
    assert segments.start.tolist() == [0, 1000, 0, 1000, 3000, 3000]
    assert segments.end.tolist() == [1000, 3000, 1000, 3000, 3500, 4000]
    assert segments.reusable_tokens[segments.context_part].tolist() == [0, 500]
    assert segments.previous_request.tolist() == [NONE, NONE, 0, 0, NONE, 0]
    assert np.unique(segments.key, return_inverse=True)[1].tolist() == [0, 2, 0, 2, 1, 1]


@each_engine
def test_each_segment_hits_or_expires_by_its_own_ttl(engine):
    result = simulate_policy(make_conversation([0, 300, 901]), "1h/5m/5m", engine)
    segments = result.get_segments(np.array([1, 2]))
    # The layers of turn 1, the layers of turn 2, and then the two contexts.
    assert list_seconds(segments.gap_us) == [300, 300, 601, 601, 300, 601]
    assert list_seconds(segments.next_gap_us) == [601, 601, None, None, 601, None]
    assert list_seconds(segments.ttl_us) == [3600, 300, 3600, 300, 300, 300]
    assert segments.hit.tolist() == [True, True, True, False, True, False]
    assert segments.has_expired.tolist() == [False, False, False, True, False, True]
    assert list_seconds(segments.expiry_time) == [3900, 600, 4501, 1201, 600, 1201]


@each_engine
def test_concurrent_request_has_the_gap_of_the_write_that_it_cannot_read(engine):
    workload = make_single_prefix_workload([0, 1, 1000, 1001, 1010])
    segments = simulate_policy(workload, "5m", engine, first_token=2).get_segments()
    assert list_seconds(segments.idle_us) == [None, 1, 999, 1, 9]
    assert list_seconds(segments.gap_us) == [None, None, 999, 999, 9]
    assert segments.previous_request.tolist() == [NONE, NONE, 1, 1, 3]
    assert segments.hit.tolist() == [False, False, False, False, True]


@each_engine
def test_read_without_refresh_has_no_expiry_time(engine):
    workload = make_single_prefix_workload([0, 200, 400])
    segments = simulate_policy(workload, "5m", engine, rules=FIXED_EXPIRY).get_segments()
    assert segments.hit.tolist() == [False, True, False]
    assert list_seconds(segments.expiry_time) == [300, None, 700]


def test_breakpoints_only_merges_an_unmarked_layer_into_the_next_segment():
    tree = PrefixTree.build([NONE, 0], [1000, 3000], marked=[False, True])
    result = simulate_policy(make_conversation([0], tree), "5m")
    assert list_seconds(result.get_segments().ttl_us) == [None, 300, 300]
    segments = result.get_segments(breakpoints_only=True)
    assert (segments.start.tolist(), segments.end.tolist()) == ([0, 3000], [3000, 3500])


def test_previous_ttl_is_that_of_the_latest_earlier_breakpoint():
    workload = replace(
        make_single_prefix_workload([0, 1000, 2000]),
        class_index=np.array([0, 1, 2]),
        class_names=("a", "b", "c"),
    )
    segments = simulate_policy(workload, "a=1h;b=none;c=5m").get_segments()
    assert list_seconds(segments.ttl_us) == [3600, None, 300]
    assert list_seconds(segments.previous_ttl_us) == [None, 3600, 3600]
    assert segments.hit.tolist() == [False, False, True]
    assert segments.has_expired.tolist() == [True, False, False]


@each_engine
def test_read_that_is_rounded_down_is_a_hit(engine):
    rules = replace(CLAUDE, read_step=128)
    result = simulate_policy(make_single_prefix_workload([0, 60], 2000), "5m", engine, rules=rules)
    assert result.read.tolist() == [0, 1920]
    assert result.get_segments().hit.tolist() == [False, True]


@each_engine
def test_pings_end_at_the_next_request_and_turn_an_expiry_into_a_hit(engine):
    workload = make_single_prefix_workload([0, 700], end=5000)
    segments = simulate_policy(workload, "5m+ping:4m:3", engine).get_segments()
    assert list_seconds(segments.ping_span_us) == [480, 720]
    assert (segments.has_expired[1], segments.hit[1]) == (True, True)
    assert list_seconds(segments.expiry_time) == [300, 1000]


@each_engine
@pytest.mark.parametrize(
    ("policy", "expected_seconds"),
    [
        ("5m", [0, 0, 0]),
        ("5m+ping:4m:2", [480, 480, 480]),
        ("5m+ping:4m:2/5m/5m", [480, 0, 0]),
        ("1h+ping:50m:2/5m+ping:4m:1", [6000, 6000, 240]),
        ("5m+ping:1m:1/5m+ping:4m:2", [480, 480, 480]),
    ],
)
def test_ping_span_counts_only_the_pings_that_contain_the_segment(engine, policy, expected_seconds):
    workload = make_conversation([0], end=10_000 * SECOND)
    segments = simulate_policy(workload, policy, engine).get_segments()
    assert list_seconds(segments.ping_span_us) == expected_seconds


@settings(max_examples=200)
@given(seeds, st.sampled_from(PLAIN_POLICIES), st.sampled_from([0, 2]), st.sampled_from(ENGINES))
def test_hit_and_has_expired_give_the_reads_of_the_engine(seed, policy, first_token, engine):
    workload = make_random_workload(seed)
    result = simulate_policy(workload, policy, engine, first_token=first_token)
    segments = result.get_segments(breakpoints_only=True)
    is_readable = ~segments.has_expired
    is_readable[segments.context_part] &= result.plan.index.is_within_lookback[
        segments.context_rows
    ]
    for is_read in (is_readable, segments.hit):
        read = np.zeros(len(workload), dtype=np.int64)
        np.maximum.at(read, segments.request[is_read], segments.reusable_end[is_read])
        assert read.tolist() == result.read.tolist()
    assert segments.hit[is_readable].all()


@settings(max_examples=50)
@given(seeds, st.sampled_from(["1h/5m", "a=1h;b=5m", "1h+ping:50m:2/5m+ping:1m:5"]))
def test_table_of_some_requests_equals_their_rows_of_the_whole_table(seed, policy):
    workload = make_random_workload(seed)
    result, requests = simulate_policy(workload, policy), np.arange(0, len(workload), 3)
    whole, part = result.get_segments(), result.get_segments(requests)
    is_selected = np.isin(whole.request, requests)
    for name in COLUMNS:
        assert getattr(part, name).tolist() == getattr(whole, name)[is_selected].tolist(), name
