"""The outliers and holes of a log: gaps that its own arrival pattern cannot explain."""

from itertools import pairwise

import numpy as np

from sim.arrays import Ints, mark_run_starts
from sim.logs.times import MIN_DATE_US
from sim.units import DAY, HOUR

_WEEKEND_US, _YEAR_US = 3 * DAY, 365 * DAY
_MAX_OUTLIER_SHARE, _MAX_TOTAL_OUTLIER_SHARE = 0.01, 0.1
_MIN_GAP_RATIO = 3
"""A gap is unexplained only if it is this many times as long as what it is compared with."""
_BLOCK_US, _MIN_BLOCKS_PER_HOLE = 4 * HOUR, 15
"""To show a pattern takes requests in this many blocks: five office days, or 60 hours."""
_MIN_BLOCKS_FOR_OUTLIERS = 6
_IS_POSSIBLE_WEEKEND = np.isin(np.arange(7), (1, 2, 3))
"""Friday to Sunday, by days since 1970, which began on a Thursday."""
_TAIL_GAP_COUNT = 10
_TAIL_FACTOR = 0.7
"""A Pareto tail exceeds this multiple of its last 10 log excesses in 1 log of 200."""


def find_observed_rows(time: Ints, is_start_fixed: bool, is_end_fixed: bool) -> list[range]:
    """Return the row ranges of the ascending `time`, in microseconds, between the log's holes.

    A row in none of them is an outlier. A fixed end of the period asserts that the log is complete
    from there, so that only outliers at the other end are left out.
    """
    rows = range(len(time))
    if (is_start_fixed and is_end_fixed) or np.diff(time).max(initial=0) <= DAY:
        return [rows]
    rows = _drop_distant_rows(time)
    cuts = [rows.start, *(rows.start + _find_holes(time[rows.start : rows.stop])), rows.stop]
    parts = _drop_small_parts([range(*pair) for pair in pairwise(cuts)])
    if is_start_fixed or is_end_fixed:
        start, stop = parts[0].start, parts[-1].stop
        return [range(0 if is_start_fixed else start, len(time) if is_end_fixed else stop)]
    return parts


def _drop_distant_rows(time: Ints) -> range:
    """Return the rows that are reached by growing outward from the median, over plausible gaps."""
    row_count = len(time)
    cuts = [0, *(np.flatnonzero(np.diff(time) > _WEEKEND_US) + 1).tolist(), row_count]
    high = int(np.searchsorted(cuts, row_count // 2, side="right"))
    low = high - 1

    def is_crossable(cut: int, outer_count: int) -> bool:
        gap_us, span_us = time[cut] - time[cut - 1], time[cuts[high] - 1] - time[cuts[low]]
        max_share = 0.5 if gap_us > _YEAR_US else _MAX_OUTLIER_SHARE
        return bool(gap_us <= _MIN_GAP_RATIO * span_us or outer_count >= max_share * row_count)

    while True:
        if low and is_crossable(cuts[low], cuts[low]):
            low -= 1
        elif cuts[high] < row_count and is_crossable(cuts[high], row_count - cuts[high]):
            high += 1
        else:
            return range(cuts[low], cuts[high])


def _find_holes(time: Ints) -> Ints:
    """Return the first row after each hole, in ascending order.

    The holes are the longest gaps, if they stand apart from the tail of the others and are few for
    so much activity. Sporadic use has a heavy tail or many long gaps, and so has no holes.
    """
    rows = np.flatnonzero(np.diff(time) > _BLOCK_US) + 1
    gaps_us = _measure_on_active_weekdays(time, rows)
    order = np.argsort(-gaps_us)
    rows, gaps_us = rows[order], np.append(gaps_us[order], np.zeros(_TAIL_GAP_COUNT + 1))
    block_count = np.count_nonzero(mark_run_starts(time // _BLOCK_US))
    for count in range(np.count_nonzero(gaps_us > DAY), 0, -1):
        others = gaps_us[count : count + _TAIL_GAP_COUNT + 1]
        # Any gap is explained up to a day in a log with nights, and half a day in another.
        others = np.maximum(others, DAY if others[0] > _BLOCK_US else DAY // 2)
        log_excess = np.log(others / others[-1]).sum()
        if gaps_us[count - 1] <= others[0] * _MIN_GAP_RATIO * np.exp(_TAIL_FACTOR * log_excess):
            continue
        holes = np.sort(rows[:count])
        parts = [range(*pair) for pair in pairwise([0, *holes, len(time)])]
        hole_count = len(_drop_small_parts(parts)) - 1
        if block_count >= max(_MIN_BLOCKS_PER_HOLE * hole_count**2, _MIN_BLOCKS_FOR_OUTLIERS):
            return holes
    return rows[:0]


def _measure_on_active_weekdays(time: Ints, rows: Ints) -> Ints:
    """Return the microseconds of the gap before each of `rows`, on weekdays that have requests."""
    days = time // DAY
    is_active = np.bincount(days[mark_run_starts(days)] % 7, minlength=7) > 0
    # One idle Wednesday among busy weekdays is no pattern. An undated log has no weekdays.
    if (
        time[0] >= MIN_DATE_US
        and days[-1] - days[0] < 14
        and is_active[~_IS_POSSIBLE_WEEKEND].any()
    ):
        is_active |= ~_IS_POSSIBLE_WEEKEND
    earlier_counts = np.append(0, np.cumsum(is_active))
    day, time_of_day = np.divmod(time[np.stack([rows - 1, rows])], DAY)
    start, end = (day // 7 * earlier_counts[7] + earlier_counts[day % 7]) * DAY + time_of_day
    gaps_us: Ints = end - start
    return gaps_us


def _drop_small_parts(parts: list[range]) -> list[range]:
    """Return `parts` without those of a few isolated rows, unless those add up to a real share."""
    row_count = sum(map(len, parts))
    large = [part for part in parts if len(part) > max(_MAX_OUTLIER_SHARE * row_count, 2)]
    is_most = sum(map(len, large)) >= (1 - _MAX_TOTAL_OUTLIER_SHARE) * row_count
    return large if is_most else parts
