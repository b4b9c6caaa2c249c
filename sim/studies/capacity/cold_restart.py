"""The load after the cache is emptied.

The client sends the same requests and pings, and a restart can only take reads away from them. So
one of the restarts tried in a run, which starts the minute of its ITPM peak, is at least that peak.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from sim.analysis.policy_run import PolicyRun, run_policy
from sim.arrays import Ints, argsort_stable, expand_counts, expand_ranges, take_rows
from sim.studies.capacity.offered_load import ITPM, OfferedLoad, PoolTraffic
from sim.units import MINUTE, SECOND

RESTART_CURVE_EDGES = np.arange(-5 * MINUTE, 15 * MINUTE + 1, 5 * SECOND)
"""Relative to the restart, whose effect is followed up to the last edge."""


@dataclass(frozen=True, eq=False)
class ColdRestart:
    peak_itpm: Ints
    """By run, the peak with the worst restart."""
    curve: Ints
    """By measure, around the first run's worst restart."""

    def __add__(self, other: "ColdRestart") -> "ColdRestart":
        worse = max(self, other, key=lambda restart: restart.peak_itpm[0])
        return ColdRestart(np.maximum(self.peak_itpm, other.peak_itpm), worse.curve)


def simulate_cold_restarts(load: OfferedLoad, pool_index: int, run_edges: Ints) -> ColdRestart:
    """Return the worse of two restarts in each run, where the times `run_edges` bound the runs.

    One precedes the minute with the most prompt tokens, and one the minute of the ITPM peak.
    """
    warm = load.by_pool[pool_index]
    run_index, first_row, end_row = _choose_windows(load, warm, run_edges)
    window_index, offset = expand_counts(end_row - first_row)
    rows = first_row[window_index] + offset
    added_tokens = np.zeros_like(rows)
    if load.run.usage.read.any() and not load.pools[pool_index].limits.reads_count:
        times = warm.time[first_row], warm.time[end_row - 1]
        lost_reads, window_base = _simulate_lost_reads(load.run, *times)
        is_request = warm.is_request[rows]
        lost_rows = window_base[window_index] + warm.request[rows]
        added_tokens[is_request] = lost_reads[lost_rows[is_request]]

    # The tokens added in the 60 s that end with a row, as far as those are in the row's window.
    cumulative, position = np.append(0, np.cumsum(added_tokens)), np.arange(len(rows))
    earlier_count = np.minimum(rows - warm.minute_start_row[rows], offset)
    cold_itpm = warm.load[ITPM, rows] + cumulative[1:] - cumulative[position - earlier_count]
    window_peaks = np.maximum.reduceat(cold_itpm, np.flatnonzero(offset == 0))
    peak_itpm = np.zeros(len(run_edges) - 1, dtype=np.int64)
    np.maximum.at(peak_itpm, run_index, window_peaks)

    if run_index[0] > 0:
        return ColdRestart(peak_itpm, np.zeros((3, len(RESTART_CURVE_EDGES) - 1), dtype=np.int64))
    worst = int(np.argmax(window_peaks[run_index == 0]))
    curve = _compute_curve(warm, int(first_row[worst]), added_tokens[window_index == worst])
    return ColdRestart(peak_itpm, curve)


def _choose_windows(
    load: OfferedLoad, warm: PoolTraffic, run_edges: Ints
) -> tuple[Ints, Ints, Ints]:
    """Return each restart's run, its first row of `warm`, and the row at which its window ends."""
    prompt = take_rows(load.workload.prompt, warm.request)
    cumulative = np.append(0, np.cumsum(np.where(warm.is_request, prompt, 0)))
    prompt_load = cumulative[1:] - cumulative[warm.minute_start_row]
    restarts = {
        (run_index, warm.minute_start_row[start + values[start:end].argmax()], end)
        for run_index, (start, end) in enumerate(pairwise(np.searchsorted(warm.time, run_edges)))
        if start < end
        for values in (prompt_load, warm.load[ITPM])
    }
    run_index, first_row, run_end_row = np.array(sorted(restarts)).T
    end_row = np.searchsorted(warm.time, warm.time[first_row] + RESTART_CURVE_EDGES[-1])
    return run_index, first_row, np.minimum(end_row, run_end_row)


def _simulate_lost_reads(run: PolicyRun, start_times: Ints, end_times: Ints) -> tuple[Ints, Ints]:
    """Return the read tokens that the requests of each time window lose on an empty cache.

    Request `r` of window `w` is at index `base[w] + r`, where `base` is the second array returned.
    """
    workload, assignment = run.traffic.workload, run.result.plan.assignment
    first_row = np.searchsorted(workload.time, start_times)
    counts = np.searchsorted(workload.time, end_times, side="right") - first_row
    window_index, rows = expand_ranges(first_row, counts)
    order = argsort_stable(rows)
    rows = rows[order]
    # One simulation serves all the windows, since each has separate workspaces.
    workspace = take_rows(workload.workspace, rows) * len(counts) + window_index[order]
    traffic = run.traffic.take_rows(rows, workspace=workspace)
    cold = run_policy(traffic, assignment and assignment.take_rows(rows))
    lost_reads = np.empty_like(rows)
    lost_reads[order] = np.maximum(_count_unread_tokens(cold) - _count_unread_tokens(run)[rows], 0)
    return lost_reads, np.cumsum(counts) - counts - first_row


def _count_unread_tokens(run: PolicyRun) -> Ints:
    """Return the tokens that each request, and the request that pre-warms it, do not read."""
    workload, pings = run.traffic.workload, run.result.pings
    unread = workload.prompt - run.usage.read
    is_prewarm = (pings.time <= workload.time[pings.request]) & (pings.count > 0)
    np.add.at(unread, pings.request[is_prewarm], (pings.prompt - pings.read)[is_prewarm])
    return unread


def _compute_curve(warm: PoolTraffic, first_row: int, added_tokens: Ints) -> Ints:
    """Return the load around `first_row`, with `added_tokens` on the rows from there on."""
    edges = warm.time[first_row] + RESTART_CURVE_EDGES
    start, end = np.searchsorted(warm.time, [edges[0] - MINUTE, edges[-1]]).tolist()
    nearby = warm.take_rows(np.arange(start, end))
    padded = np.pad(added_tokens, (first_row - start, end - first_row - len(added_tokens)))
    return replace(nearby, input_tokens=nearby.input_tokens + padded).compute_curve(edges)
