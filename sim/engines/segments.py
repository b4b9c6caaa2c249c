"""The segment table: what happened to each cache entry that each request could have read.

Miss causes, timelines, occupancy, ping tuning and gap histograms read it, so that none of them
restates when a request hits.
"""

import numpy as np
from propcache.api import cached_property

from sim.arrays import Bools, Ints, argsort_stable, expand_ranges, take_rows
from sim.engines.gaps import Gaps
from sim.engines.output import Pings
from sim.engines.plan import Plan
from sim.rules import is_expired
from sim.workload import NONE


class SegmentTable:
    """A row for each shared layer of each request, and then a row for each conversation context.

    Each column is computed on first use. With `breakpoints_only`, a layer without a breakpoint
    has no row, and its tokens belong to the next segment of the prompt.
    """

    def __init__(
        self, plan: Plan, read: Ints, pings: Pings, requests: Ints | None, breakpoints_only: bool
    ) -> None:
        self._plan, self._read, self._pings = plan, read, pings
        self.prefix_rows = _find_rows(plan.prefixes.request, requests)
        self.context_rows = _find_rows(plan.contexts.request, requests)
        if breakpoints_only:
            self.prefix_rows = _keep_breakpoints(self.prefix_rows, plan.prefix_tier)
            self.context_rows = _keep_breakpoints(self.context_rows, plan.context_tier)
        self.prefix_part = slice(len(self.prefix_rows))
        self.context_part = slice(len(self.prefix_rows), None)

    def __len__(self) -> int:
        return len(self.prefix_rows) + len(self.context_rows)

    @cached_property
    def request(self) -> Ints:
        return self._join_columns(self._plan.prefixes.request, self._plan.contexts.request)

    @cached_property
    def time(self) -> Ints:
        return self._plan.workload.time[self.request]

    @cached_property
    def key(self) -> Ints:
        """Equal for the accesses to one shared prefix, or to one context. A context's is odd."""
        key = 2 * self._join_columns(self._plan.prefixes.key, self._plan.contexts.key)
        key[self.context_part] += 1
        return key

    @cached_property
    def start(self) -> Ints:
        """The token at which the segment starts: the end of the one before it in the prompt."""
        request, end = self.request[self.prefix_part], self.end[self.prefix_part]
        shared_end = np.zeros(len(self._plan.workload), dtype=np.int64)
        shared_end[request] = end  # the deepest segment is assigned last
        context_start = shared_end[self.request[self.context_part]]
        prefix_start = end - self._plan.prefixes.compute_increments(self.prefix_rows)
        start: Ints = np.append(
            prefix_start, np.minimum(context_start, self.end[self.context_part])
        )
        return start

    @cached_property
    def end(self) -> Ints:
        """The tokens from the start of the prompt to the end of the segment."""
        return self._join_columns(self._plan.prefixes.length, self._plan.contexts.length)

    @cached_property
    def reusable_end(self) -> Ints:
        """The end of the part that an earlier entry could hold. A turn's new tokens follow it."""
        return self._join_columns(self._plan.prefixes.length, self._plan.contexts.reusable_length)

    @property
    def reusable_tokens(self) -> Ints:
        tokens: Ints = np.maximum(self.reusable_end - self.start, 0)
        return tokens

    @cached_property
    def gap_us(self) -> Ints:
        """The shortest TTL that would make it a hit without pings, or NEVER."""
        return self._join_columns(*(gaps.effective for gaps in self._gaps))

    @cached_property
    def idle_us(self) -> Ints:
        """The time since the previous access, readable or not, or NEVER."""
        return self._join_columns(*(gaps.since_previous for gaps in self._gaps))

    @cached_property
    def next_gap_us(self) -> Ints:
        """The time until the next access, or NEVER."""
        return self._join_columns(*(gaps.until_next for gaps in self._gaps))

    @cached_property
    def previous_request(self) -> Ints:
        """The latest earlier request with this segment whose response has begun, or NONE."""
        plan, rows = self._plan, self._join_columns(*(gaps.readable_row for gaps in self._gaps))
        prefix_request = plan.prefixes.request[rows[self.prefix_part]]
        context_request = plan.contexts.request[rows[self.context_part]]
        return np.where(rows == NONE, NONE, np.append(prefix_request, context_request))

    @cached_property
    def ttl_us(self) -> Ints:
        """The TTL of the request's breakpoint here, or NONE."""
        return self._join_columns(self._plan.prefix_ttl_us, self._plan.context_ttl_us)

    @cached_property
    def previous_ttl_us(self) -> Ints:
        """The TTL of the latest earlier breakpoint here, if there was an earlier access."""
        plan = self._plan
        if plan.has_uniform_breakpoints:
            return self.ttl_us
        prefix_ttl_us = _find_previous_ttls(plan.prefixes.gaps, plan.prefix_ttl_us)
        context_ttl_us = _find_previous_ttls(plan.contexts.gaps, plan.context_ttl_us)
        return self._join_columns(prefix_ttl_us, context_ttl_us)

    @cached_property
    def has_expired(self) -> Bools:
        """Whether the gap exceeds the TTL of the earlier entry, pings aside."""
        return is_expired(self.gap_us, self.previous_ttl_us)

    @cached_property
    def hit(self) -> Bools:
        """Whether the request read this layer, or read any of its conversation's history."""
        read, round_reads = self._read[self.request], self._plan.cache.rules.round_reads
        hit: Bools = (read > 0) & (read >= round_reads(self.end))
        part = self.context_part
        hit[part] = read[part] > self._plan.workload.shared[self.request[part]]
        return hit

    @cached_property
    def expiry_time(self) -> Ints:
        """When the entry expires, pings aside, or NONE if this access does not extend it."""
        reads_refresh = all(tier.refreshes for tier in self._plan.tiers)
        is_refreshed = self.hit & reads_refresh
        is_written = ~self.hit & (self.ttl_us != NONE)
        is_written[self.context_part] = self.ttl_us[self.context_part] != NONE  # a new entry
        if not reads_refresh:
            is_written[self._find_restored_rows(is_written)] = True
        ttl_us = np.where(self.ttl_us == NONE, self.previous_ttl_us, self.ttl_us)
        return np.where(is_written | (is_refreshed & (ttl_us != NONE)), self.time + ttl_us, NONE)

    @cached_property
    def ping_span_us(self) -> Ints:
        """The time from the request to the last of its pings that refreshes this segment."""
        pings, span_us = self._pings, np.zeros(len(self), dtype=np.int64)
        if len(pings):
            order = argsort_stable(pings.request)
            segment, run = _match_rows(pings.request[order], self.request)
            is_inside = self.end[segment] <= pings.prompt[order[run]]
            segment, run = segment[is_inside], order[run[is_inside]]
            np.maximum.at(span_us, segment, pings.last_time[run] - self.time[segment])
        return span_us

    @property
    def _gaps(self) -> tuple[Gaps, Gaps]:
        return self._plan.prefixes.gaps, self._plan.contexts.gaps

    def _find_restored_rows(self, is_written: Bools) -> list[int]:
        """Return the expired breakpoints inside a longer read, which store a new entry for free."""
        is_inside_read = (self._read[self.request] > self.end) & (self.ttl_us != NONE)
        if not (is_inside_read & ~is_written).any():
            return []
        rows = np.flatnonzero((is_written | is_inside_read)[self.prefix_part])
        columns = rows, self.key[rows], self.time[rows], self.ttl_us[rows], is_written[rows]
        expiry_times: dict[int, int] = {}
        restored_rows = []
        for row, key, time, ttl_us, is_write in zip(*(c.tolist() for c in columns), strict=True):
            if is_restored := not is_write and expiry_times.get(key, time - 1) < time:
                restored_rows.append(row)
            if is_write or is_restored:
                expiry_times[key] = time + ttl_us
        return restored_rows

    def _join_columns(self, prefix_column: Ints, context_column: Ints) -> Ints:
        prefix_values = take_rows(prefix_column, self.prefix_rows)
        return np.concatenate([prefix_values, take_rows(context_column, self.context_rows)])


def _find_rows(row_request: Ints, requests: Ints | None) -> Ints:
    """Return the rows of the sorted column `row_request` that belong to `requests`."""
    if requests is None:
        return np.arange(len(row_request))
    return _match_rows(row_request, requests)[1]


def _match_rows(row_request: Ints, requests: Ints) -> tuple[Ints, Ints]:
    """Return each pair of an index into `requests` and an equal row of the sorted `row_request`."""
    first = np.searchsorted(row_request, requests)
    return expand_ranges(first, np.searchsorted(row_request, requests, side="right") - first)


def _keep_breakpoints(rows: Ints, tier_index: Ints) -> Ints:
    kept_rows: Ints = rows[take_rows(tier_index, rows) != NONE]
    return kept_rows


def _find_previous_ttls(gaps: Gaps, ttl_us: Ints) -> Ints:
    """Return, for each access, the TTL of its key's latest earlier breakpoint, or NONE."""
    sorted_ttl_us, rows = gaps.sort_by_key(ttl_us), np.arange(len(ttl_us))
    latest_row = np.roll(np.maximum.accumulate(np.where(sorted_ttl_us == NONE, NONE, rows)), 1)
    is_same_key = ~gaps.starts & (latest_row >= np.maximum.accumulate(rows * gaps.starts))
    return gaps.restore_order(np.where(is_same_key, sorted_ttl_us[latest_row], NONE))
