"""The evidence that each thread gives on shared prefixes: when it was active, and what it read.

Times are in milliseconds from the first request, which leaves room for a key in the same integer.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from propcache.api import cached_property

from sim.arrays import Bools, Ints, argsort_stable, mark_run_starts
from sim.groups import combine_keys, rank_keys
from sim.logs.inference.bills import MAX_FRAMING_TOKENS, MAX_WRITE_DELAY_US, Bills, PingPolicy
from sim.logs.inference.links import Links
from sim.units import DAY, HOUR, MILLISECOND
from sim.workload import NONE

HOUR_MS, DAY_MS = HOUR // MILLISECOND, DAY // MILLISECOND
MAX_WRITE_DELAY_MS = MAX_WRITE_DELAY_US // MILLISECOND

_MAX_MULTI_TURN_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class ActiveIntervals:
    """Runs of turns that each read the previous one, in order of their start."""

    thread: Ints
    start_ms: Ints
    expiry_ms: Ints
    """When the thread's shared prefix would expire if no other thread used it."""
    read: Ints
    """The tokens of a shared prefix that the first turn read."""


@dataclass(frozen=True, eq=False)
class Threads:
    """A row for each thread, in order of their start."""

    row_thread: Ints
    """The thread of each request."""
    scope: Ints
    policy_scope: Ints
    cohort: Ints
    start_ms: Ints
    ttl_ms: Ints
    """Of the shared prefix, or 0 if it was not cached."""
    read: Ints
    """By the first turn."""
    max_shared: Ints
    """The tokens that the first turn could share."""
    prefix_end: Ints
    """The tokens at which a bill or a column shows a shared prefix to end, or 0."""
    prefix_id: Ints
    """The id that the log states for the prefix, or NONE."""
    has_stated_size: Bools
    """The log states the size of the prefix."""
    has_uncertain_link: Bools
    """Its turns may be those of two conversations, with different prefixes."""
    intervals: ActiveIntervals
    ping_policies: Mapping[int, PingPolicy]
    """By `policy_scope`."""

    def __len__(self) -> int:
        return len(self.start_ms)

    @cached_property
    def cohort_count(self) -> int:
        return int(self.cohort.max()) + 1

    @cached_property
    def id_key(self) -> Ints:
        """Equal for threads with one prefix id in one scope, and NONE without an id."""
        if not (has_id := self.prefix_id != NONE).any():
            return self.prefix_id
        return np.where(has_id, rank_keys(combine_keys(self.scope, self.prefix_id)), NONE)

    def count_readable_holders(self, keys: Ints) -> Ints:
        """Return how many intervals hold each thread's key, surely readable, at its start."""
        return np.where(
            keys == NONE, 0, self.count_holders(keys, keys, self.start_ms, MAX_WRITE_DELAY_MS)
        )

    def count_holders(self, keys: Ints, targets: Ints, time_ms: Ints, min_age_ms: int = 0) -> Ints:
        """Return how many intervals older than `min_age_ms` hold each of `targets` at `time_ms`.

        `keys` has the key that each thread holds, or NONE.
        """
        intervals = self.intervals
        indexes = np.flatnonzero(keys[intervals.thread] != NONE)
        stride = int(intervals.expiry_ms.max()) + min_age_ms + 2
        offsets, queries = keys[intervals.thread[indexes]] * stride, targets * stride + time_ms
        starts = intervals.start_ms[indexes] + min_age_ms
        ends = np.maximum(intervals.expiry_ms[indexes], starts)
        started_counts = np.searchsorted(np.sort(offsets + starts), queries)
        return started_counts - np.searchsorted(np.sort(offsets + ends), queries)


def build_threads(bills: Bills, links: Links, is_prefix_only: Bools, cacheable: Ints) -> Threads:
    """Return the threads of `links`. `cacheable` is the tokens that each row could cache."""
    calls, is_first = bills.calls, links.previous == NONE
    first_rows, row_thread = np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[links.thread]
    time_ms = (calls.time - calls.time[0]) // MILLISECOND
    ttl_ms = bills.get_retention_us(is_end=False) // MILLISECOND * (bills.cached > 0)

    cached, prompt = bills.cached[first_rows], bills.prompt[first_rows]
    is_one_shot = _mark_one_shots(bills, first_rows, np.bincount(row_thread) == 1)
    caches_only_prefix = is_prefix_only[first_rows] | is_one_shot
    prefix_end = np.where(caches_only_prefix, cached, bills.shared_end[first_rows])
    max_shared = np.where(cached > 0, cacheable[first_rows], prompt)
    stated_size = calls.prefix_tokens[first_rows] * (calls.prefix[first_rows] != NONE)
    has_stated_size = (stated_size > 0) & (stated_size <= prompt)
    return Threads(
        row_thread=row_thread,
        scope=bills.scope[first_rows],
        policy_scope=bills.policy_scope[first_rows],
        cohort=bills.cohort[first_rows],
        start_ms=time_ms[first_rows],
        ttl_ms=ttl_ms[first_rows],
        read=calls.read[first_rows],
        max_shared=max_shared,
        prefix_end=np.where(has_stated_size, np.minimum(stated_size, max_shared), prefix_end),
        prefix_id=calls.prefix[first_rows],
        has_stated_size=has_stated_size,
        has_uncertain_link=np.bincount(row_thread, links.is_uncertain) > 0,
        intervals=_build_intervals(bills, links, is_prefix_only, row_thread, time_ms, ttl_ms),
        ping_policies=bills.ping_policies,
    )


def _build_intervals(
    bills: Bills, links: Links, is_prefix_only: Bools, thread: Ints, time_ms: Ints, ttl_ms: Ints
) -> ActiveIntervals:
    """Return the active intervals. All arrays have a row for each request."""
    is_start = links.is_after_expiry | (links.context == np.arange(len(bills)))
    order = argsort_stable(thread)
    starts = np.flatnonzero(is_start[order])
    heads, tails = order[starts], order[np.append(starts[1:], len(bills)) - 1]
    is_cached = (ttl_ms[heads] > 0) | (ttl_ms[tails] > 0)
    expiry_ms = np.where(is_cached, time_ms[tails] + ttl_ms[tails], time_ms[heads])
    later = np.flatnonzero(~mark_run_starts(thread[heads]))
    expiry_ms[later - 1] = np.minimum(expiry_ms[later - 1], time_ms[heads[later]])
    order = argsort_stable(heads)
    heads, expiry_ms = heads[order], expiry_ms[order]

    # A shared prefix is inside the first prompt. Any longer read is the thread's history.
    read, previous = bills.calls.read[heads], links.previous[heads]
    reads_previous = (previous != NONE) & bills.has_read(heads, bills.cached[previous])
    exceeds_first = read > bills.cached[links.thread[heads]]
    is_history = (reads_previous & ~is_prefix_only[heads]) | exceeds_first
    return ActiveIntervals(thread[heads], time_ms[heads], expiry_ms, read * ~is_history)


def _mark_one_shots(bills: Bills, rows: Ints, is_single_turn: Bools) -> Bools:
    """Return whether each of the first `rows` is alone in its thread, and caches only a prefix.

    Its cached size is then read whole, or recurs before an uncached tail. In a cohort of such
    requests, so does any other with a tail, although its prefix came only once.
    """
    cached, cohort = bills.cached[rows], bills.cohort[rows]
    size_key = rank_keys(combine_keys(bills.scope[rows], cached))
    has_tail = (bills.prompt[rows] - cached > MAX_FRAMING_TOKENS) & (cached > 0)
    is_read_whole = np.bincount(size_key, bills.calls.read[rows] == cached) > 0
    is_shown = (is_read_whole | (np.bincount(size_key, has_tail) > 1))[size_key] & is_single_turn
    multi_turn_counts = np.bincount(cohort, has_tail & ~is_single_turn)
    shown_counts = np.bincount(cohort, has_tail & is_shown)
    is_usual = multi_turn_counts < _MAX_MULTI_TURN_SHARE * shown_counts
    is_one_shot: Bools = is_shown | (is_usual[cohort] & has_tail & is_single_turn)
    return is_one_shot & ~bills.hides_writes[rows]
