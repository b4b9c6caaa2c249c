"""Offered load: what a policy would send to each pool if no request were rejected."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from propcache.api import cached_property

from sim import limits
from sim.analysis.policy_run import PolicyRun, run_billed_policy, run_policy
from sim.arrays import Bools, Ints, argsort_stable, is_constant, take_rows
from sim.errors import InputError
from sim.studies.capacity.pools import PoolSet
from sim.units import MINUTE
from sim.usage import Usage
from sim.workload import NONE, Workload

RPM, ITPM, OTPM = range(3)
"""The rows of an array that is by measure."""


@dataclass(frozen=True, eq=False)
class PoolTraffic:
    """One pool's requests and pings after the warm-up, in time order."""

    time: Ints
    input_tokens: Ints
    """Those that count against the limit."""
    output_tokens: Ints
    request: Ints
    """The workload row of the request, or of the request that a ping is sent for."""
    is_request: Bools
    """False for a ping."""

    @cached_property
    def cumulative(self) -> Ints:
        """By measure, the total before each row, and then the total of all rows."""
        totals = np.zeros((3, len(self.time) + 1), dtype=np.int64)
        totals[RPM] = np.arange(len(self.time) + 1)
        np.cumsum(self.input_tokens, out=totals[ITPM, 1:])
        np.cumsum(self.output_tokens, out=totals[OTPM, 1:])
        return totals

    @cached_property
    def minute_start_row(self) -> Ints:
        """The first row of the 60 s that end with each row."""
        return np.searchsorted(self.time, self.time - MINUTE, side="right")

    @cached_property
    def load(self) -> Ints:
        """By measure, the total in the 60 s that end with each row."""
        return self.cumulative[:, 1:] - self.cumulative.take(self.minute_start_row, axis=1)

    def sum_trailing(self, span_us: int) -> Ints:
        """Return, by measure, the total in the `span_us` that end with each row."""
        start_row = np.searchsorted(self.time, self.time - span_us, side="right")
        return self.cumulative[:, 1:] - self.cumulative.take(start_row, axis=1)

    def compute_curve(self, edges: Ints) -> Ints:
        """Return, by measure, the maximum load between each two of the times `edges`."""
        start, end = np.searchsorted(self.time, [edges[:-1] - MINUTE, edges[:-1]], side="right")
        load_at_edges = self.cumulative[:, end] - self.cumulative[:, start]
        curve: Ints = np.maximum(find_maxima(self.load, self.time, edges), load_at_edges)
        return curve

    def take_rows(self, rows: Ints) -> "PoolTraffic":
        columns = self.time, self.input_tokens, self.output_tokens, self.request
        time, input_tokens, output_tokens, request = (take_rows(c, rows) for c in columns)
        return PoolTraffic(time, input_tokens, output_tokens, request, self.is_request[rows])


@dataclass(frozen=True, eq=False)
class OfferedLoad:
    run: PolicyRun
    pools: PoolSet

    @property
    def workload(self) -> Workload:
        return self.run.traffic.workload

    @cached_property
    def pool_index(self) -> Ints:
        """For each request of `workload`."""
        return self.pools.assign_requests(self.workload)

    @cached_property
    def by_pool(self) -> dict[int, PoolTraffic]:
        """By pool index, for the pools that have traffic."""
        traffic = self.merge_requests_and_pings(self._count_limited_tokens)
        pool_index = take_rows(self.pool_index, traffic.request)
        if is_constant(pool_index):
            return {int(pool_index[0]): traffic}
        used = np.flatnonzero(np.bincount(pool_index)).tolist()
        return {index: traffic.take_rows(np.flatnonzero(pool_index == index)) for index in used}

    def take_window(self, start: int, end: int) -> "OfferedLoad":
        """Return the load from time `start` to `end`, with the requests that warm its cache."""
        workload, assignment = self.workload, self.run.result.plan.assignment
        rows = np.arange(*np.searchsorted(workload.time, [start, end]))
        rows = np.append(self._find_warm_up_rows(start, len(rows)), rows)
        window = self.run.traffic.take_rows(rows, start=start, end=min(end, workload.end))
        if self.run.is_billed:
            return OfferedLoad(run_billed_policy(window), self.pools)
        return OfferedLoad(
            run_policy(window, assignment and assignment.take_rows(rows)), self.pools
        )

    def merge_requests_and_pings(
        self, count_tokens: Callable[[Ints, Ints, Usage], Ints]
    ) -> PoolTraffic:
        """Return all traffic, with `input_tokens` from `count_tokens(request, prompt, usage)`."""
        workload, result = self.workload, self.run.result
        counted = slice(workload.first_counted_row, None)
        request = np.arange(workload.first_counted_row, len(workload))
        usage = self.run.usage.map_columns(lambda column: column[counted])
        requests = PoolTraffic(
            workload.time[counted],
            count_tokens(request, workload.prompt[counted], usage),
            workload.output[counted],
            request,
            np.ones(len(request), dtype=np.bool_),
        )
        pings = result.pings
        if not (ping_count := pings.count.sum()):
            return requests
        if ping_count > limits.MAX_LOG_REQUESTS:
            raise InputError(
                f"A policy sends {ping_count:,} pings, past the limit of "
                f"{limits.MAX_LOG_REQUESTS:,}. Ping less often, or use a shorter `duration=`."
            )
        ping_run, time = pings.expand_runs(np.flatnonzero(pings.count))
        tokens = count_tokens(pings.request, pings.prompt, result.ping_usage)
        merged = PoolTraffic(
            np.append(requests.time, time),
            np.append(requests.input_tokens, tokens[ping_run]),
            np.pad(requests.output_tokens, (0, len(time))),
            np.append(request, pings.request[ping_run]),
            np.pad(requests.is_request, (0, len(time))),
        )
        return merged.take_rows(argsort_stable(merged.time - merged.time.min()))

    def _count_limited_tokens(self, request: Ints, prompt: Ints, usage: Usage) -> Ints:
        """Return `prompt`, less the reads of `usage` where the pool of `request` exempts them."""
        reads_count = np.array([limit.reads_count for limit in self.pools.rate_limits])
        pool_index = take_rows(self.pool_index, request)
        return np.where(take_rows(reads_count, pool_index), prompt, prompt - usage.read)

    def _find_warm_up_rows(self, start: int, request_count: int) -> Ints:
        """Return the rows before time `start` that affect the next `request_count` requests.

        They are each prefix's last access, and the turns that are continued or still pinged.
        """
        workload, plan, pings = self.workload, self.run.result.plan, self.run.result.pings
        times = start - plan.max_retention_us, start - plan.cache.first_token_delay_us, start
        oldest_row, unreadable_row, first_row = np.searchsorted(workload.time, times).tolist()
        newest_first = np.arange(oldest_row, unreadable_row)[::-1]
        scope = workload.scope[newest_first]
        key = workload.prefix[newest_first] * (scope.max(initial=0) + 1) + scope
        last_accesses = newest_first[np.unique(key, return_index=True)[1]]

        contexts = plan.contexts
        turns = slice(*np.searchsorted(contexts.request, [first_row, first_row + request_count]))
        previous_turns = contexts.gaps.readable_row[turns]
        continued = contexts.request[previous_turns[previous_turns != NONE]]
        pinged = pings.request[pings.last_time >= start]
        unreadable = np.arange(unreadable_row, first_row)
        rows = np.unique(np.concatenate([last_accesses, continued, pinged, unreadable]))
        warm_up_rows: Ints = rows[rows < first_row]
        return warm_up_rows


def find_maxima(values: Ints, time: Ints, edges: Ints) -> Ints:
    """Return the maximum along the last axis of `values` between each two `edges` of `time`.

    It is 0 for an interval without a row.
    """
    bounds = np.searchsorted(time, edges)
    maxima = np.zeros((*values.shape[:-1], len(edges) - 1), dtype=np.int64)
    if (has_rows := np.diff(bounds) > 0).any():
        inside = values[..., : bounds[-1]]
        maxima[..., has_rows] = np.maximum.reduceat(inside, bounds[:-1][has_rows], axis=-1)
    return maxima
