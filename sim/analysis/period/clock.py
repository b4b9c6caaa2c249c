"""The compact clock, on which a log's holes are short and its outliers are next to the rest.

The simulation runs on it, so that scaling, pings and `fit` need not know of either.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from sim.arrays import Ints
from sim.units import DAY, MIN_WEEKLY_CYCLE_SPAN, WEEK


@dataclass(frozen=True, eq=False)
class CompactClock:
    """The microseconds to add to the logged times, for each run of consecutive rows."""

    shifts_us: Ints
    row_counts: Ints
    logged_starts: Ints

    @classmethod
    def from_parts(cls, time: Ints, parts: list[range], observed_us: int) -> Self:
        """Return the clock for the ascending `time`, whose rows outside `parts` are outliers.

        A hole shrinks by whole cycles to over a day, so that every cache entry still expires.
        Outliers go a typical gap apart, after the nearest earlier part or else before the first.
        """
        if parts == [range(len(time))]:
            return cls(np.zeros(1, dtype=np.int64), np.array([len(time)]), time[:1].copy())
        gaps_us = np.diff(time)
        compact_gaps_us, usual_gaps_us = gaps_us.copy(), gaps_us[parts[0].start : parts[0].stop - 1]
        typical_us = int(np.median(usual_gaps_us[usual_gaps_us > 0])) if usual_gaps_us.any() else 1
        compact_gaps_us[: parts[0].start] = compact_gaps_us[parts[-1].stop - 1 :] = typical_us
        cycle_us = WEEK if observed_us >= MIN_WEEKLY_CYCLE_SPAN else DAY
        for earlier, later in pairwise(parts):
            first, last = earlier.stop - 1, later.start - 1
            hole_us = int(gaps_us[first : last + 1].sum())
            hole_us -= (hole_us - DAY - 1) // cycle_us * cycle_us
            compact_gaps_us[first:last] = min(typical_us, hole_us // (last - first + 1))
            compact_gaps_us[last] = hole_us - compact_gaps_us[first:last].sum()
        shifts_us = np.append(0, np.cumsum(compact_gaps_us - gaps_us))
        rows = np.append(0, np.flatnonzero(compact_gaps_us != gaps_us) + 1)
        row_counts = np.diff(rows, append=len(time))
        return cls(shifts_us[rows] - shifts_us[parts[0].start], row_counts, time[rows])

    def shift_rows(self, time: Ints) -> Ints:
        """Return the log's own `time` column on this clock. A warm-up moves with the first row."""
        if not self.shifts_us.any():
            return time
        row_counts = self.row_counts.copy()
        row_counts[0] += len(time) - row_counts.sum()
        return time + np.repeat(self.shifts_us, row_counts)

    def to_compact_time(self, time: Ints) -> Ints:
        return _shift_times(time, self.logged_starts, self.shifts_us)

    def to_logged_time(self, time: Ints) -> Ints:
        return _shift_times(time, self.logged_starts + self.shifts_us, -self.shifts_us)


def _shift_times(time: Ints, starts: Ints, shifts_us: Ints) -> Ints:
    if not shifts_us.any():
        return time
    shifted: Ints = time + shifts_us[np.searchsorted(starts[1:], time, side="right")]
    return shifted
