"""Time offsets for the copies of a log's sessions.

A copy represents another user. It is moved away from its original, whose cache writes it would
otherwise read. It stays in its prefix's active interval, and keeps its time of day while every copy
can have a day of its own.
"""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from sim.arrays import Floats, Ints
from sim.groups import find_roots
from sim.traffic.profile import Profile
from sim.units import DAY, HOUR, MIN_WEEKLY_CYCLE_SPAN, MINUTE
from sim.workload import NONE, PrefixTree, Workload

MIN_MULTI_DAY_SPAN = 2 * DAY
"""A shorter interval has no other day to move a session to."""
_MAX_JITTER = 30 * MINUTE
_MAX_SEARCH_DEPTH = 8
"""The tree levels that are searched for transient prefixes."""


def draw_offsets(workload: Workload, first_rows: Ints, copy_count: int, rng: Generator) -> Ints:
    """Return microsecond offsets, with a row for each unit of scaling and `copy_count` columns.

    `first_rows` holds the first row of each unit.
    """
    start_times = workload.time[first_rows]
    intervals = _find_active_intervals(workload, workload.prefix[first_rows], start_times)
    times, low, high = (np.repeat(column, copy_count) for column in (start_times, *intervals))
    # Copies are spaced evenly around the cyclic interval, ± a quarter of their spacing.
    slots = np.arange(1, copy_count + 1) + rng.uniform(-0.25, 0.25, (len(first_rows), copy_count))
    phase = slots.ravel() / (copy_count + 1)

    shifted, is_short = times.copy(), high - low < MIN_MULTI_DAY_SPAN
    if len(rows := np.flatnonzero(~is_short)):
        jitter = rng.integers(-_MAX_JITTER, _MAX_JITTER + 1, len(rows))
        days = _shift_days(workload, phase[rows], times[rows] + jitter, low[rows], high[rows])
        shifted[rows], phase[rows] = days.time, days.phase
        # Copies on one day would share their hour, and so their cache entries.
        is_short[rows] = copy_count > days.available_count
        low[rows] = np.maximum(low[rows], days.start)
        high[rows] = np.minimum(high[rows], days.start + DAY - 1)
    if is_short.any():
        profile = _estimate_daily_profile(workload, start_times)
        relative_times = (column[is_short] - workload.start for column in (shifted, low, high))
        shifted[is_short] = workload.start + _shift_hours(profile, phase[is_short], *relative_times)
    return (shifted - times).reshape(-1, copy_count)


def _find_active_intervals(
    workload: Workload, prefix: Ints, start_times: Ints
) -> tuple[Ints, Ints]:
    """Return the bounds of the interval in which each session's `prefix` was in use.

    A copy that moved Monday's system prompt to Friday would share it with no other session.
    """
    tree = workload.tree
    low, high = np.full(len(start_times), workload.start), np.full(len(start_times), workload.end)
    if workload.end - workload.start < MIN_MULTI_DAY_SPAN:
        return low, high
    for ancestors in list_ancestors(tree, prefix):
        rows = np.flatnonzero(ancestors != NONE)
        nodes = ancestors[rows]
        first_use, last_use = np.full(len(tree), workload.end), np.full(len(tree), workload.start)
        np.minimum.at(first_use, nodes, start_times[rows])
        np.maximum.at(last_use, nodes, start_times[rows])
        use_count, span = np.bincount(nodes)[nodes], (last_use - first_use)[nodes]
        # The approximate probability that `use_count` uniform arrivals fall within `span`.
        p_value = use_count * (span / (high - low + 1)[rows]) ** (use_count - 1)
        is_transient = (p_value < 0.01) & ~tree.private[nodes]
        rows, nodes = rows[is_transient], nodes[is_transient]
        mean_gap = span[is_transient] // (use_count[is_transient] - 1)
        low[rows] = np.maximum(low[rows], first_use[nodes] - mean_gap)
        high[rows] = np.minimum(high[rows], last_use[nodes] + mean_gap)
    return low, high


def list_ancestors(tree: PrefixTree, prefix: Ints) -> list[Ints]:
    """Return, for each searched depth from 0, the node on the path to each `prefix`, or NONE."""
    depth, parent = np.append(tree.depth, NONE), np.append(tree.parent, NONE)
    deepest_searched = find_roots(tree.parent, tree.depth >= _MAX_SEARCH_DEPTH)
    nodes, ancestors = np.append(deepest_searched, NONE)[prefix], []
    for level in range(int(depth[nodes].max()), -1, -1):
        is_at_level = depth[nodes] == level
        ancestors.append(np.where(is_at_level, nodes, NONE))
        nodes = np.where(is_at_level, parent[nodes], nodes)
    return ancestors[::-1]


def _estimate_daily_profile(workload: Workload, start_times: Ints) -> Profile:
    """Return the arrival profile by hour from `workload.start`, shrunk towards a constant rate."""
    day_count, remainder = divmod(workload.end - workload.start + 1, DAY)
    exposure = day_count + np.clip(remainder / HOUR - np.arange(24), 0, 1)
    expected = len(start_times) * exposure / exposure.sum()
    excess = _count_by_hour(start_times - workload.start) - expected
    is_covered = expected > 0
    chi_squared = float(np.sum(excess[is_covered] ** 2 / expected[is_covered]))
    signal_share = 1 - is_covered.sum() / max(chi_squared, is_covered.sum())
    levels = 1 + signal_share * excess / np.where(is_covered, expected, 1)
    return Profile(hours=np.clip(levels, 0, 1000).tolist())


def _shift_hours(profile: Profile, phase: Floats, times: Ints, low: Ints, high: Ints) -> Ints:
    """Return `times` rotated by the fraction `phase` of [`low`, `high`], in steady time."""
    steady_times, steady_low, steady_high = map(profile.to_steady_time, (times, low, high))
    length = steady_high - steady_low + 1
    shifted = steady_low + (steady_times - steady_low + (phase * length).astype(np.int64)) % length
    return np.clip(profile.from_steady_time(shifted), low, high)


class _DayShift(NamedTuple):
    time: Ints
    start: Ints
    """The start of the day of each `time`."""
    phase: Floats
    """The fraction of that day's weight which the rotation has passed."""
    available_count: Floats
    """The other days of the interval, in multiples of the busiest day."""


def _shift_days(workload: Workload, phase: Floats, times: Ints, low: Ints, high: Ints) -> _DayShift:
    """Return `times` rotated in whole days by the fraction `phase` of [`low`, `high`].

    Days are weighted by the request rate of their weekday, and the original day is excluded.
    """
    origin, weights = _estimate_day_weights(workload)
    edges = np.append(0, np.cumsum(weights))
    day, time_of_day = np.divmod(times - origin, DAY)
    first_day = -((origin + time_of_day - low) // DAY)
    last_day = (high - origin - time_of_day) // DAY
    day = np.clip(day, first_day, last_day)
    total_weight = edges[last_day + 1] - edges[first_day]
    offset = edges[day + 1] - edges[first_day] + phase * (total_weight - weights[day])
    position = edges[first_day] + offset % np.maximum(total_weight, 1e-9)
    target_day = np.clip(np.searchsorted(edges, position, "right") - 1, first_day, last_day)
    start, day_phase = (
        origin + target_day * DAY,
        (position - edges[target_day]) / weights[target_day],
    )
    available_count = (total_weight - weights[day]) / weights.max()
    return _DayShift(start + time_of_day, start, day_phase, available_count)


def _estimate_day_weights(workload: Workload) -> tuple[int, Floats]:
    """Return the start time of day 0, and each day's weight: the request rate of its weekday.

    Days start at the log's hour of lowest traffic. Under 13 days, the weights are equal.
    """
    times = workload.time[workload.first_counted_row :]
    trough_hour = int(_count_by_hour(times - workload.start).argmin())
    origin = workload.start + trough_hour * HOUR - 2 * DAY
    weekday = np.arange((workload.end - origin) // DAY + 2) % 7
    if workload.end - workload.start < MIN_WEEKLY_CYCLE_SPAN:
        return origin, np.ones(len(weekday))
    hours = np.arange(workload.start, workload.end, HOUR)
    request_counts, exposure = (
        np.bincount((column - origin) // DAY % 7, minlength=7) for column in (times, hours)
    )
    return origin, ((request_counts + 1) / exposure)[weekday]


def _count_by_hour(times: Ints) -> Ints:
    return np.bincount(times // HOUR % 24, minlength=24)
