"""ObservedPeriod: the time in which a log shows all the traffic, and its weight in a month."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from propcache.api import cached_property

from sim.analysis.period.clock import CompactClock
from sim.analysis.period.gaps import find_observed_rows
from sim.analysis.period.seasonality import Seasonality, estimate_seasonality
from sim.arrays import Ints
from sim.logs import Calls, Log
from sim.notes import Note, make_note
from sim.units import DAY, MONTH
from sim.workload import Workload

_MAX_SEASONAL_SPAN_US = 3650 * DAY
"""Past this, a partial week changes nothing, and a table by hour would be large."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ObservedPeriod:
    """Times are microseconds, since 1970 in a dated log."""

    intervals: Ints
    """The observed time: a row of logged start and end for each part between holes."""
    clock: CompactClock
    start: int
    end: int
    """These two are on the compact clock."""
    seasonality: Seasonality | None
    outlier_count: int
    observed_share: float
    """The share of the prompt tokens that is not in outliers."""

    @cached_property
    def observed_us(self) -> int:
        return int(np.diff(self.intervals).sum())

    @cached_property
    def steady_us(self) -> float:
        """The time in which traffic at the week's mean rate adds up to the whole log."""
        seasonality = self.seasonality
        is_seasonal = seasonality and seasonality.profile
        observed_us = seasonality.steady_us.sum() if seasonality and is_seasonal else None
        return float(observed_us or self.observed_us) / self.observed_share

    @property
    def months(self) -> float | None:
        return self.steady_us / MONTH if self.observed_us >= DAY else None

    def count_busy_days(self) -> int:
        """Return the observed days, less those on which the weekly cycle is nearly idle."""
        if not (self.seasonality and self.seasonality.profile):
            return round(self.observed_us / DAY)
        daily_us = self.seasonality.steady_us.reshape(-1, 24).sum(axis=1)
        return round(float(daily_us.sum() ** 2 / np.square(daily_us).sum()))

    def split_evenly(self, count: int) -> Ints:
        """Return the compact times between `count` parts of the period with equal load."""
        knots, lengths_us = self.intervals.ravel(), np.diff(self.intervals.ravel()).astype(float)
        lengths_us[1::2] = 0
        if self.seasonality and self.seasonality.profile:
            knots, lengths_us = self.seasonality.hour_edges, self.seasonality.steady_us
        cumulative_us = np.append(0, np.cumsum(lengths_us))
        targets_us = cumulative_us[-1] * np.arange(1, count) / count
        edges = knots[0] + np.interp(targets_us, cumulative_us, knots - knots[0]).astype(np.int64)
        # An edge in a hole moves to its end.
        part = np.searchsorted(self.intervals[:, 1], edges).clip(max=len(self.intervals) - 1)
        return self.clock.to_compact_time(np.clip(edges, *self.intervals[part].T))

    def list_notes(self) -> Iterator[Note]:
        holes_us = self.intervals[1:, 0] - self.intervals[:-1, 1]
        if self.outlier_count or len(holes_us):
            yield make_note(
                "time_not_observed",
                outlier_count=self.outlier_count,
                hole_count=len(holes_us),
                hole_us=int(holes_us.sum()),
            )
        if (seasonality := self.seasonality) and seasonality.has_assumed_idle_weekend:
            yield make_note("weekend_assumed_idle")
        elif seasonality and seasonality.unseen_day_count:
            yield make_note("weekdays_unseen", count=seasonality.unseen_day_count)


def find_observed_period(log: Log) -> ObservedPeriod:
    """Return the period of `log`, which holds at least one request and no `Totals`."""
    content, since, until = log.content, log.since_us, log.until_us
    if isinstance(content, Calls):
        time, load, is_dated = content.time, content.prompt, content.dated
    else:
        assert isinstance(content, Workload)
        origin, is_dated = content.origin or 0, content.origin is not None
        counted = slice(content.first_counted_row, None)
        time, load = content.time[counted] + origin, content.prompt[counted]
        # A Workload that was not read from a log may have a wider window than its requests.
        if since is None and (content.first_counted_row or content.start < content.time[0]):
            since = content.start + origin
        if until is None and content.end > content.time[-1]:
            until = content.end + origin
    parts = find_observed_rows(time, since is not None, until is not None)
    intervals = np.array([time[[part.start, part.stop - 1]] for part in parts])
    intervals[0, 0] = intervals[0, 0] if since is None else since
    intervals[-1, 1] = intervals[-1, 1] if until is None else until
    observed_us, span_us = int(np.diff(intervals).sum()), int(np.ptp(intervals))
    clock = CompactClock.from_parts(time, parts, observed_us)

    load = np.maximum(load, 1)
    total_load, outlier_count = int(load.sum()), len(time) - sum(map(len, parts))
    if outlier_count:
        rows = np.concatenate([np.arange(part.start, part.stop) for part in parts])
        observed_time, load = time[rows], load[rows]
    else:
        observed_time = time
    is_seasonal = observed_us >= DAY and span_us <= _MAX_SEASONAL_SPAN_US
    return ObservedPeriod(
        intervals=intervals,
        clock=clock,
        start=int(min(time[0], intervals[0, 0]) + clock.shifts_us[0]),
        end=int(max(time[-1], intervals[-1, 1]) + clock.shifts_us[-1]),
        seasonality=estimate_seasonality(observed_time, load, intervals, is_dated)
        if is_seasonal
        else None,
        outlier_count=outlier_count,
        observed_share=int(load.sum()) / total_load,
    )
