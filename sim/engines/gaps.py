"""The time since each key was last used. Gaps do not depend on the TTL, so policies share them."""

import numpy as np
from propcache.api import cached_property

from sim.arrays import Bools, Ints, argsort_stable, is_constant, mark_run_starts
from sim.workload import NONE

NEVER = 2**62
"""The gap before a key's first access, and after its last."""


class Gaps:
    """Accesses to `keys` at `times`, which are ascending microseconds.

    `order`, `starts` and `sorted_gaps` are sorted by key and then by time. Every other column is
    in the order of the input.
    """

    def __init__(self, keys: Ints, times: Ints, first_token_delay_us: int = 0) -> None:
        self._delay_us = first_token_delay_us
        self._has_one_key = is_constant(keys)
        self.order = argsort_stable(keys)
        self.starts = mark_run_starts(self.sort_by_key(keys))
        sorted_times = self.sort_by_key(times)
        self.sorted_gaps = np.empty(len(times), dtype=np.int64)
        np.subtract(sorted_times[1:], sorted_times[:-1], out=self.sorted_gaps[1:])
        self.sorted_gaps[self.starts] = NEVER

    def sort_by_key(self, column: Ints) -> Ints:
        return column if self._has_one_key or is_constant(column) else column[self.order]

    def restore_order(self, sorted_column: Ints) -> Ints:
        if self._has_one_key:
            return sorted_column
        column = np.empty_like(sorted_column)
        column[self.order] = sorted_column
        return column

    @cached_property
    def since_previous(self) -> Ints:
        return self.restore_order(self.sorted_gaps)

    @cached_property
    def until_next(self) -> Ints:
        return self.restore_order(np.roll(self.sorted_gaps, -1))

    @cached_property
    def effective(self) -> Ints:
        """The shortest TTL with which each access finds a readable entry."""
        return self._apply_first_token_delay(self.sorted_gaps)

    @cached_property
    def readable_row(self) -> Ints:
        """The latest earlier access whose response has begun, or NONE."""
        earliest = np.arange(len(self.order))
        followers, leaders = self._concurrent_rows
        earliest[followers] = leaders
        return self.restore_order(np.where(self.starts[earliest], NONE, self.order[earliest - 1]))

    @cached_property
    def concurrent_count(self) -> Ints:
        """For the first of several concurrent accesses, the number that follow it."""
        return self.restore_order(np.bincount(self._concurrent_rows[1], minlength=len(self.order)))

    def shorten_by_pings(self, ping_spans: Ints, max_ttl_us: int) -> Ints:
        """Return `effective`, where pings refresh the entry for `ping_spans` after each access."""
        clock = self._build_clock(int(ping_spans.max(initial=0)) + max_ttl_us + 1)
        last_refresh = np.maximum.accumulate(clock + self.sort_by_key(ping_spans))
        gaps = clock - np.roll(last_refresh, 1)
        gaps[self.starts] = NEVER
        return np.maximum(self._apply_first_token_delay(gaps), 0)

    def find_hits_without_refresh(self, ttls: Ints) -> Bools:
        """Return which accesses hit, where an entry expires `ttls` after its last write."""
        clock = self._build_clock(int(ttls.max(initial=0)) + self._delay_us + 1)
        row_count = len(clock)
        first_reader = np.searchsorted(clock, clock + self._delay_us)
        first_reader = np.maximum(first_reader, np.arange(1, row_count + 1))
        expiry = clock[first_reader - 1] + self.sort_by_key(ttls)
        next_writer = np.searchsorted(clock, expiry, side="right").data
        # Each write determines the next, so this step cannot be vectorized.
        writers, row = [], 0
        while row < row_count:
            writers.append(row)
            row = next_writer[row]
        write_edges = np.zeros(row_count + 1, dtype=np.int64)
        write_edges[writers] += 1
        write_edges[first_reader[writers]] -= 1
        hits: Bools = self.restore_order(np.cumsum(write_edges[:-1])) == 0
        return hits

    def is_uniform(self, column: Ints) -> bool:
        """Return whether `column` has one value for each key."""
        if is_constant(column):
            return True
        return not np.any(mark_run_starts(self.sort_by_key(column)) & ~self.starts)

    def _build_clock(self, horizon_us: int) -> Ints:
        """Return one ascending clock for all keys, exact over spans shorter than `horizon_us`."""
        return np.cumsum(np.minimum(self.sorted_gaps, horizon_us))

    @cached_property
    def _concurrent_rows(self) -> tuple[Ints, Ints]:
        """The sorted rows within the first-token delay of an earlier row, and the earliest such."""
        followers = np.flatnonzero(self.sorted_gaps < self._delay_us)
        if not len(followers):
            return followers, followers
        clock = self._build_clock(self._delay_us)
        return followers, np.searchsorted(clock, clock[followers] - self._delay_us, side="right")

    def _apply_first_token_delay(self, sorted_gaps: Ints) -> Ints:
        """Give each concurrent access its leader's gap, whose write is not yet readable."""
        followers, leaders = self._concurrent_rows
        if len(followers):
            sorted_gaps = sorted_gaps.copy()
            sorted_gaps[followers] = np.maximum(sorted_gaps[followers], sorted_gaps[leaders])
        return self.restore_order(sorted_gaps)
