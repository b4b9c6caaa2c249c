"""Measuring how often a log's requests miss inside their TTL, by the gap before them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from propcache.api import cached_property

from sim.analysis.baseline import find_continuations
from sim.analysis.shares import estimate_share
from sim.arrays import Bools, Floats, Ints
from sim.calibration import NO_MISSES, ShareEstimate, StrayMisses, find_gap_bins
from sim.engines.plan import Plan

_MIN_TRIALS = 20
"""A gap bin with fewer trials borrows those with the nearest gaps."""
_PUBLIC_SHARES = np.array([0.002, 0.014, 0.059])
"""By gap bin, in public Claude Code logs. Only their ratios are used, and only for a bound."""


@dataclass(frozen=True, eq=False)
class _Trials:
    """A row for each request that the model gives some `tokens` to read."""

    tokens: Ints
    missed: Floats
    gap_us: Ints
    session: Ints
    future_count: int
    """The requests that a longer TTL could turn into further trials, or `_MIN_TRIALS`."""

    def estimate_by_gap(self) -> Iterator[ShareEstimate]:
        """Yield each gap bin's share. From shorter gaps, it may rise as real bills do."""
        if not self.missed.any():
            yield from NO_MISSES
            return
        floor = 0.0
        for index in range(len(NO_MISSES)):
            rows = self._select_rows(index)
            columns = self.missed[rows], self.tokens[rows], self.session[rows]
            share, measured = estimate_share(*columns, self.future_count), estimate_share(*columns)
            # The misses that follow even the shortest gaps do not depend on the gap.
            floor = min(floor, measured.low) if index else measured.low
            high = floor + (measured.high - floor) * self._compute_rise(index, rows)
            yield share._replace(high=min(max(share.high, high), 1))

    def estimate_pooled(self) -> Iterator[ShareEstimate]:
        """Yield one share for all gap bins, with an upper bound that rises as in real bills."""
        if not self.missed.any():
            yield from NO_MISSES
            return
        share = estimate_share(self.missed, self.tokens, self.session, self.future_count)
        for index in range(len(NO_MISSES)):
            high = share.central * self._compute_rise(index, np.arange(len(self.tokens)))
            yield share._replace(high=min(max(share.high, high), 1))

    @cached_property
    def _gap_bin(self) -> Ints:
        return find_gap_bins(self.gap_us)

    def _compute_rise(self, index: int, rows: Ints) -> float:
        """Return the public share of bin `index`, divided by that of the gaps of `rows`."""
        measured = np.average(_PUBLIC_SHARES[self._gap_bin[rows]], weights=self.tokens[rows])
        return float(_PUBLIC_SHARES[index] / measured)

    def _select_rows(self, index: int) -> Ints:
        """Return the rows of bin `index`, extended towards shorter gaps to `_MIN_TRIALS` rows."""
        rows = np.flatnonzero(self._gap_bin <= max(index, self._gap_bin.min()))
        if len(rows) <= _MIN_TRIALS:
            return rows
        min_gap_us = np.partition(self.gap_us[rows], -_MIN_TRIALS)[-_MIN_TRIALS]
        # The first bin is mostly tool loops, of which only the slowest say anything about a pause.
        min_bin = min(max(int(find_gap_bins(min_gap_us)), 1), index)
        is_selected: Bools = (self.gap_us[rows] >= min_gap_us) | (self._gap_bin[rows] >= min_bin)
        return rows[is_selected]


def measure_stray_misses(plan: Plan, read: Ints, expected: Ints) -> StrayMisses:
    """Return the shares of the model's reads, `expected`, that the billed `read` lacks.

    A log without any such miss gets no range.
    """
    workload, prefixes, contexts = plan.workload, plan.prefixes, plan.contexts
    is_continuation, certainty = find_continuations(plan.index), np.ones(len(workload))
    if workload.billed and workload.billed.link_error_probability is not None:
        # A new conversation that was linked by mistake looks like a stray miss.
        certainty -= workload.billed.link_error_probability * is_continuation

    def list_trials(tokens: Ints, gap_us: Ints, is_expired: Bools) -> _Trials:
        rows, future_count = np.flatnonzero(tokens), max(int(is_expired.sum()), _MIN_TRIALS)
        missed = np.clip(expected[rows] - read[rows], 0, tokens[rows]) * certainty[rows]
        return _Trials(tokens[rows], missed, gap_us[rows], workload.session[rows], future_count)

    is_read_entry = prefixes.length <= prefixes.gather_column(expected)
    openings = history = list_trials(
        expected * ~is_continuation,
        prefixes.find_max_by_request(prefixes.gaps.since_previous * is_read_entry),
        ~is_continuation & (expected < workload.shared),
    )
    if not workload.markers:
        # A prompt that shrank was edited, so its miss is not a stray one.
        is_intact = contexts.reusable_length == contexts.length[contexts.gaps.readable_row]
        history = list_trials(
            np.maximum(expected - workload.shared, 0) * contexts.scatter_column(is_intact),
            contexts.scatter_column(contexts.gaps.since_previous),
            is_continuation & (expected <= workload.shared),
        )
    return StrayMisses(tuple(history.estimate_by_gap()), tuple(openings.estimate_pooled()))
