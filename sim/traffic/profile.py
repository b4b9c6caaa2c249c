"""Daily and weekly seasonality of an arrival rate."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from propcache.api import cached_property

from sim.arrays import Bools, Floats, Ints
from sim.errors import InputError
from sim.traffic.columns import make_read_only
from sim.traffic.spec import Spec, make_list_codec, make_number_codec
from sim.units import HOUR, WEEK

HOURS_PER_WEEK = WEEK // HOUR
_REAL_KNOTS = np.arange(HOURS_PER_WEEK + 1) * HOUR
_LEVELS = make_list_codec(make_number_codec())


class Profile(Spec, frozen=True):
    """Relative rates by hour of the day and by day of the week. Time zero is a Monday at 00:00.

    A profile defines a time change. Arrivals are stationary in *steady time*, the integral of the
    relative rate. It equals real time at the end of each week, which preserves the long-run rate.
    """

    hours: Annotated[Sequence[float] | None, _LEVELS] = None
    """24 values, or 168 for a whole week."""
    days: Annotated[Sequence[float] | None, _LEVELS] = None

    @classmethod
    def read(cls, table: Any) -> Self:
        """Return the profile for a table, or for a bare list of `days` or `hours`."""
        if isinstance(table, cls | Mapping):
            return super().read(table)
        levels = _LEVELS.read(table)
        return cls(days=levels) if len(levels) == 7 else cls(hours=levels)

    def check_fields(self) -> None:
        if self.hours is not None and len(self.hours) not in {24, HOURS_PER_WEEK}:
            raise InputError(f"`hours` has {len(self.hours)} values. Give 24, or 168 for a week.")
        if self.days is not None and len(self.days) != 7:
            raise InputError(f"`days` has {len(self.days)} values. Give 7, starting with Monday.")
        if not self._compute_hourly_weights().any():
            raise InputError("Every hour has a rate of zero. Make at least one positive.")

    @cached_property
    def levels(self) -> Floats:
        """The rate in each hour of the week, divided by the mean rate."""
        weights = self._compute_hourly_weights()
        return make_read_only(weights / float(weights.mean()))

    def draw_thinning_mask(self, rng: Generator, times: Ints) -> Bools:
        """Return which of `times`, drawn at the peak rate, remain after thinning to the profile."""
        probability = self.levels[times // HOUR % HOURS_PER_WEEK] / float(self.levels.max())
        return rng.random(len(times)) < probability

    def to_steady_time(self, times: ArrayLike) -> Ints:
        """Return the steady time at each of the real `times`, in microseconds."""
        return _interpolate_weekly(times, _REAL_KNOTS, self._steady_knots)

    def from_steady_time(self, times: ArrayLike) -> Ints:
        """Return the latest real time that maps to each of the steady `times`, in microseconds."""
        return _interpolate_weekly(times, self._steady_knots, _REAL_KNOTS)

    def _compute_hourly_weights(self) -> Floats:
        weights = np.resize(np.array(self.hours or [1], dtype=np.float64), HOURS_PER_WEEK)
        weights *= np.repeat(self.days or [1] * 7, 24)
        return weights

    @cached_property
    def _steady_knots(self) -> Ints:
        knots: Ints = np.rint(np.append(0, np.cumsum(self.levels)) * HOUR).astype(np.int64)
        return knots


def _interpolate_weekly(times: ArrayLike, knots: Ints, values: Ints) -> Ints:
    """Return `times` with the offset into the week interpolated from `knots` to `values`."""
    times_us = np.asarray(times, dtype=np.int64)
    week_starts = times_us // WEEK * WEEK
    offsets: Ints = np.rint(np.interp(times_us - week_starts, knots, values)).astype(np.int64)
    return week_starts + offsets
