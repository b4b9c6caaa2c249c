"""A log's load by hour of the week, with bounds for the days of the week that it has not seen."""

from typing import NamedTuple

import numpy as np

from sim.arrays import Bools, Floats, Ints
from sim.stats import Interval
from sim.traffic import Profile
from sim.units import DAY, FIRST_MONDAY, HOUR, WEEK

_IS_WEEKEND = np.arange(7) >= 5
_MIN_ERROR_REDUCTION = 0.05
"""A finer profile must cut the cross-validated error by this share, which noise does not."""
_MIN_HOURS_SEEN = 6
_NIGHT_HOURS, _MAX_NIGHT_LEVEL, _MIN_OFFICE_HOURS = 6, 0.15, 4
_MAX_WEEKDAY_RATIO = 3
"""How much busier than its weekend the weekdays may be, in a log that has none."""


class Seasonality(NamedTuple):
    profile: Profile | None
    """From a Monday at 00:00 UTC. None if the log shows no cycle."""
    hour_edges: Ints
    steady_us: Floats
    """For each hour between `hour_edges`: its observed time, times its level in `profile`."""
    rate_factors: Interval
    """The lowest and highest mean rate that the unseen days allow, as multiples of the estimate."""
    unseen_day_count: int
    has_assumed_idle_weekend: bool


def estimate_seasonality(time: Ints, load: Ints, intervals: Ints, is_dated: bool) -> Seasonality:
    """Return the seasonality of requests with `load` at `time`, in the observed `intervals`.

    `intervals` has a row of start and end for each. All times are ascending microseconds.
    """
    cumulative_load = np.append(0, np.cumsum(load))
    monday_us = FIRST_MONDAY if is_dated else 0
    table = _HourTable(time, cumulative_load, intervals, monday_us)
    # A day ends in the log's own night, so that Friday evening in California is no weekend.
    if midnight_hour := table.find_midnight_hour():
        table = _HourTable(time, cumulative_load, intervals, monday_us + midnight_hour * HOUR)
    is_weekend = _IS_WEEKEND & is_dated
    rates, is_seasonal = table.estimate_rates(is_weekend)
    is_unseen = np.bincount(table.weekday, table.exposure.sum(axis=1), 7) < _MIN_HOURS_SEEN
    low, high = table.bound_unseen_days(rates, is_unseen, is_weekend)

    night_rate = _find_night_rate(rates.mean(axis=0))
    is_office_week = bool(
        is_dated
        and np.array_equal(is_unseen, is_weekend)
        and night_rate < _MAX_NIGHT_LEVEL * rates.mean()
        and np.count_nonzero(table.load.any(axis=0)) >= _MIN_OFFICE_HOURS
    )
    if is_office_week:
        rates[is_weekend] = np.where(table.sum_by_weekday(table.load) > 0, rates, night_rate)[5:]
    total, levels = float(rates.sum()), rates / rates.mean()
    return Seasonality(
        Profile(np.roll(levels, midnight_hour).ravel().tolist()) if is_seasonal else None,
        table.edges,
        (table.exposure * levels[table.weekday]).ravel() * HOUR,
        (min(low / total, 1), max(high / total, 1)),
        int(is_unseen.sum()),
        is_office_week,
    )


class _HourTable:
    """The load and the observed fraction of each hour, by day and hour of the day."""

    def __init__(self, time: Ints, cumulative_load: Ints, intervals: Ints, monday_us: int) -> None:
        first_day, last_day = (intervals.ravel()[[0, -1]] - monday_us) // DAY
        self.weekday = np.arange(first_day, last_day + 1) % (WEEK // DAY)
        self.edges = monday_us + np.arange(first_day * 24, (last_day + 1) * 24 + 1) * HOUR
        self.load = np.diff(cumulative_load[np.searchsorted(time, self.edges)]).reshape(-1, 24)
        observed_us = sum(np.diff(np.clip(self.edges, start, end)) for start, end in intervals)
        exposure = np.reshape(observed_us, (-1, 24)) / HOUR
        # A log that ends with its 9:00 batch has seen all that this hour brings.
        is_busy = (exposure == 1) & (self.load > 0)
        typical_load = (self.load * is_busy).sum(axis=0) / np.maximum(is_busy.sum(axis=0), 1)
        self.exposure: Floats = np.clip(self.load / np.maximum(typical_load, 1), exposure, 1)

    def find_midnight_hour(self) -> int:
        """Return the hour of the daily trough, from -12 to 12, or 0 if there is no clear one."""
        rates = self.load.sum(axis=0) / np.maximum(self.exposure.sum(axis=0), 1)
        harmonic = np.fft.rfft(rates)[1]
        is_clear = abs(harmonic) > rates.sum() / 8
        return round(-np.angle(-harmonic) * 12 / np.pi) if is_clear else 0

    def sum_by_weekday(self, amounts: Ints | Floats) -> Floats:
        sums: Floats = np.eye(7)[self.weekday].T @ amounts
        return sums

    def estimate_rates(self, is_weekend: Bools) -> tuple[Floats, bool]:
        """Return the load an hour by weekday and hour, and whether it varies.

        Days are pooled all together, as weekdays and weekend, or not at all: the finest of these
        that predicts a held-out day better. An hour that a pool lacks keeps the coarser estimate.
        """
        exposure = self.exposure
        rates = np.full((7, 24), self.load.sum() / exposure.sum())
        # The root keeps one large session from deciding.
        roots = np.sqrt(self.load / np.where(exposure > 0, exposure, 1))
        weighted = roots * exposure
        predicted = np.full(roots.shape, weighted.sum() / exposure.sum())
        min_error, best = (exposure * (roots - predicted) ** 2).sum(), None
        for pool in np.zeros(7), is_weekend, np.arange(7):
            loads, hours, root_sums = (
                np.equal.outer(pool, pool) @ self.sum_by_weekday(amounts)
                for amounts in (self.load, exposure, weighted)
            )
            rates = np.divide(loads, hours, out=rates.copy(), where=hours > 0)
            other_hours = hours[self.weekday] - exposure
            other_sums = root_sums[self.weekday] - weighted
            np.divide(other_sums, other_hours, out=predicted, where=other_hours > 0.25)
            error = (exposure * (roots - predicted) ** 2).sum()
            if error < (1 - _MIN_ERROR_REDUCTION) * min_error - 1e-9 * weighted.sum():
                min_error, best = error, rates
        if best is None:
            return np.full((7, 24), self.load.sum() / exposure.sum()), False
        return best, True

    def bound_unseen_days(self, rates: Floats, is_unseen: Bools, is_weekend: Bools) -> Interval:
        """Return the lowest and highest load of a week, whose days `is_unseen` follow `rates`.

        Such a day may be like the quietest or the busiest that was seen, and a weekend may be idle.
        """
        by_weekday = rates.sum(axis=1)
        expected = (self.exposure * rates[self.weekday]).sum(axis=1)
        is_covered = expected > by_weekday[self.weekday] / 2
        ratios = np.append(self.load.sum(axis=1)[is_covered] / expected[is_covered], 1)
        may_be_idle = is_weekend.copy()
        if not is_weekend.any():  # without dates, any two unseen days could be the weekend
            may_be_idle[np.flatnonzero(is_unseen)[:2]] = True
        low = np.where(may_be_idle, 0, ratios.min())
        high = ratios.max()
        if is_unseen[~is_weekend].all():
            high = max(high, _MAX_WEEKDAY_RATIO)
        return (
            float(by_weekday @ np.where(is_unseen, low, 1)),
            float(by_weekday @ np.where(is_unseen, high, 1)),
        )


def _find_night_rate(rates: Floats) -> float:
    """Return the mean of the quietest consecutive hours of a day with these 24 `rates`."""
    return float(np.mean([np.roll(rates, hour) for hour in range(_NIGHT_HOURS)], axis=0).min())
