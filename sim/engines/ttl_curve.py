"""The kernel for every TTL at once, from one pass over the gaps.

With one TTL on all breakpoints, a hit on one part of a prompt is a hit on all before it. So each
part counts alone: its tokens are read under any TTL that is at least its gap.
"""

from typing import NamedTuple

import numpy as np

from sim.arrays import Bools, Ints, argsort_stable, expand_ranges, take_rows
from sim.engines.plan import Plan
from sim.workload import NONE


class TokenGaps(NamedTuple):
    """Disjoint runs of tokens, and the shortest TTL with which each is read."""

    request: Ints
    tokens: Ints
    gap_us: Ints


def compute_token_gaps(plan: Plan) -> TokenGaps:
    """Return the gaps under `plan`, which has one tier of any TTL and which the kernel supports."""
    prefixes, contexts, has_breakpoint = plan.prefixes, plan.contexts, plan.prefix_tier != NONE
    rows = np.flatnonzero(has_breakpoint)
    request, tokens = prefixes.request[rows], prefixes.compute_increments(rows)
    gap_us = prefixes.gaps.effective[rows]
    if not len(contexts):
        return TokenGaps(request, tokens, gap_us)
    # A conversation's entry holds the shared layers too, and may have a shorter gap than theirs.
    reusable = contexts.reusable_length * plan.index.is_within_lookback
    context_gap_us = contexts.scatter_column(contexts.gaps.effective)[request]
    rows_via_context = np.flatnonzero(context_gap_us < gap_us)
    via_request, via_tokens = request[rows_via_context], take_rows(tokens, rows_via_context)
    start = take_rows(prefixes.length, rows[rows_via_context]) - via_tokens
    via_tokens = np.clip(contexts.scatter_column(reusable)[via_request] - start, 0, via_tokens)
    tokens = tokens.copy()
    tokens[rows_via_context] -= via_tokens
    shared_length = contexts.gather_column(prefixes.find_deepest_length(has_breakpoint))
    return TokenGaps(
        np.concatenate([request, via_request, contexts.request]),
        np.concatenate([tokens, via_tokens, np.maximum(reusable - shared_length, 0)]),
        np.concatenate([gap_us, context_gap_us[rows_via_context], contexts.gaps.effective]),
    )


def find_concurrent_hits(
    plan: Plan, max_delay_us: int, max_delay_per_ttl: float
) -> tuple[TokenGaps, Ints]:
    """Return the hits that a first-token delay could undo, in one-shot traffic that has no delay.

    A row is an access, with the gap of an earlier access to its entry. The second array is its lag
    behind that access. It misses where the gap exceeds the TTL and the lag is under the delay.
    The rows are complete for any delay up to `max_delay_us` and `max_delay_per_ttl` times the TTL.
    """
    prefixes = plan.prefixes
    gaps = prefixes.gaps.sorted_gaps
    clock = np.cumsum(np.minimum(gaps, max_delay_us))
    window = np.minimum(gaps * max_delay_per_ttl + 2, max_delay_us).astype(np.int64)
    leaders = np.flatnonzero(gaps[1:] < window[:-1])
    follower_counts = np.searchsorted(clock, clock[leaders] + window[leaders]) - leaders - 1
    leader_index, follower = expand_ranges(leaders + 1, follower_counts)
    leader = leaders[leader_index]
    marked_rows = np.flatnonzero(plan.prefix_tier != NONE)
    tokens = np.zeros(len(prefixes), dtype=np.int64)
    tokens[marked_rows] = prefixes.compute_increments(marked_rows)
    row = prefixes.gaps.order[follower]
    hits = TokenGaps(prefixes.request[row], tokens[row], gaps[leader])
    return hits, clock[follower] - clock[leader]


def sum_reads(ttls_us: Ints, gap_us: Ints, tokens: Ints, bucket: Ints, bucket_count: int) -> Ints:
    """Return the `tokens` whose gaps are within each of `ttls_us`, by TTL and bucket."""
    edges, edge_index = np.unique(ttls_us, return_inverse=True)
    cell = np.searchsorted(edges, gap_us) * bucket_count + bucket
    totals = np.bincount(cell, tokens, (len(edges) + 1) * bucket_count).astype(np.int64)
    return totals.reshape(-1, bucket_count).cumsum(axis=0)[edge_index]


class SortedGaps:
    """The same sums, from one sort, for a caller that queries several sets of TTLs."""

    def __init__(self, gap_us: Ints, tokens: Ints, bucket: Ints, bucket_count: int) -> None:
        by_gap = np.argsort(gap_us)
        self._gaps_us, bucket = gap_us[by_gap], take_rows(bucket, by_gap)
        rank = argsort_stable(bucket)
        self._keys = take_rows(bucket, rank) * (len(gap_us) + 1) + rank
        self._bucket_keys = np.arange(bucket_count) * (len(gap_us) + 1)
        self.order = by_gap[rank]
        """The input rows, sorted by bucket and then by gap."""
        self._tokens = take_rows(tokens, self.order)
        self._running_total = _accumulate_tokens(self._tokens)

    def sum_within(self, ttls_us: Ints) -> Ints:
        """Return the tokens whose gaps are within each of `ttls_us`, by TTL and bucket."""
        total = self._running_total
        return total[self._find_ttl_offsets(ttls_us)] - total[self._find_rank_offsets(0)]

    def sum_beyond(self, ttls_us: Ints, is_selected: Bools) -> Ints:
        """Return the same for longer gaps, over the rows of `order` that are selected."""
        rows = np.flatnonzero(is_selected)
        total = _accumulate_tokens(take_rows(self._tokens, rows))
        first = np.searchsorted(rows, self._find_ttl_offsets(ttls_us))
        last = np.searchsorted(rows, self._find_rank_offsets(len(self._gaps_us)))
        return total[last] - total[first]

    def _find_ttl_offsets(self, ttls_us: Ints) -> Ints:
        ranks = np.searchsorted(self._gaps_us, ttls_us, side="right")
        return self._find_rank_offsets(ranks[:, None])

    def _find_rank_offsets(self, rank: Ints | int) -> Ints:
        return np.searchsorted(self._keys, self._bucket_keys + rank)


def _accumulate_tokens(tokens: Ints) -> Ints:
    running_total = np.zeros(len(tokens) + 1, dtype=np.int64)
    np.cumsum(tokens, out=running_total[1:])
    return running_total
