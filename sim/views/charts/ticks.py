"""Tick positions and tick labels in the project's units."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Literal

from matplotlib.axis import Axis
from matplotlib.ticker import (
    FixedLocator,
    FuncFormatter,
    Locator,
    LogLocator,
    MaxNLocator,
    MultipleLocator,
    NullLocator,
)

from sim import units
from sim.units import DAY, HOUR, MINUTE, SECOND, format_count, format_number, parse_duration

TickFormatter = Callable[[float], str]

_FINE_DURATIONS = "0.1s 1s 2s 5s 10s 30s 1m 2m 5m 10m 30m 1h 2h 4h 12h 1d 2d 7d 30d"
_COARSE_DURATIONS = "0.1s 1s 10s 1m 5m 1h 6h 1d 7d 30d"
_TIME_STEPS = "1s 5s 15s 30s 1m 2m 5m 10m 15m 30m 1h 2h 3h 6h 12h 1d 2d 5d 10d 30d 90d 360d 3600d"
_MANTISSAS = (1, 1.5, 2, 3, 5, 7), (1, 2, 5), (1, 3)
_MAX_TICK_COUNT = 10


def format_duration(seconds: float) -> str:
    """Return `seconds` to two figures, in its largest unit: `45s`, `4.5m`, `1h`, `3d`."""
    sizes = ("d", DAY), ("h", HOUR), ("m", MINUTE)
    unit, size = next((pair for pair in sizes if abs(seconds) * SECOND >= pair[1]), ("s", SECOND))
    return format_number(seconds * SECOND / size, 2) + unit


def format_rate(per_hour: float) -> str:
    return f"{format_count(per_hour)}/h"


def format_percent(share: float) -> str:
    return f"{format_number(share * 100, 4)}%"


def format_dollars(usd: float) -> str:
    """Return a round amount in its shortest form: `$0`, `$0.50`, `$20`, `$1.5k`."""
    cents = round(usd * 100, 6)
    return f"${usd:.2f}" if cents % 100 and not cents % 1 else f"${format_count(usd)}"


def set_linear_ticks(axis: Axis, formatter: TickFormatter) -> None:
    _set_ticks(axis, _build_linear_locator(), formatter)


def set_log_ticks(axis: Axis, formatter: TickFormatter) -> None:
    """Give `axis` a log scale, with ticks at round durations if `formatter` is for durations."""
    axis.axes.set(**{"xscale" if axis is axis.axes.xaxis else "yscale": "log"})
    build = _build_duration_locator if formatter is format_duration else _build_log_locator
    _set_ticks(axis, _AdaptiveLocator(build), formatter)


def set_time_ticks(axis: Axis) -> None:
    """Put ticks at the multiples of a round step, on an axis of seconds."""
    _set_ticks(axis, _AdaptiveLocator(_build_time_locator), _format_time_offset)


def set_labeled_ticks(axis: Axis, labels: Mapping[float, str]) -> None:
    """Put a tick at each key of `labels`. `Axis.set_ticklabels` would swap the warning filters."""
    _set_ticks(axis, FixedLocator(sorted(labels)), lambda value: labels.get(value, ""))


def _set_ticks(axis: Axis, locator: Locator, formatter: TickFormatter) -> None:
    axis.set_major_locator(locator)
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: formatter(value)))


class _AdaptiveLocator(Locator):
    """Delegates to the locator that `build` returns for the current limits and length."""

    def __init__(self, build: Callable[[float, float, int], Locator]) -> None:
        self._build = build

    def __call__(self) -> Sequence[float]:
        assert isinstance(self.axis, Axis)
        low, high = sorted(self.axis.get_view_interval())
        # Matplotlib assumes that x labels are three font sizes wide, and ours are wider.
        space = self.axis.get_tick_space() * (0.6 if self.axis is self.axis.axes.xaxis else 1)
        max_count = min(max(round(space), 2), _MAX_TICK_COUNT)
        for locator in self._build(low, high, max_count), _build_linear_locator(max_count):
            locator.set_axis(self.axis)
            if sum(low <= tick <= high for tick in locator()) >= 2:
                break
        return locator()


def _build_linear_locator(max_count: int | Literal["auto"] = "auto") -> Locator:
    return MaxNLocator(max_count, steps=[1, 2, 5, 10])


def _build_log_locator(low: float, high: float, max_count: int) -> Locator:
    if high < 3 * low:
        return _build_linear_locator(min(max_count, 6))
    for mantissas in _MANTISSAS:
        if len(mantissas) * math.log10(high / low) <= max_count:
            return LogLocator(subs=mantissas, numticks=_MAX_TICK_COUNT)
    return LogLocator(numticks=max_count + 2)


def _build_duration_locator(low: float, high: float, max_count: int) -> Locator:
    decade_count = math.log10(high / low)
    durations = _parse_seconds(
        _FINE_DURATIONS if 2 * decade_count <= max_count else _COARSE_DURATIONS
    )
    visible = [seconds for seconds in durations if low <= seconds <= high]
    return FixedLocator(visible[:: len(visible) // (2 * max_count + 1) + 1])


def _build_time_locator(low: float, high: float, max_count: int) -> Locator:
    steps = _parse_seconds(_TIME_STEPS)
    return MultipleLocator(next((s for s in steps if s * max_count >= high - low), steps[-1]))


def _format_time_offset(seconds: float) -> str:
    sign, microseconds = "\N{MINUS SIGN}" if seconds < 0 else "", round(abs(seconds) * SECOND)
    if microseconds % DAY:
        return sign + units.format_duration(microseconds)
    return sign + format_duration(abs(seconds)) if microseconds else "0"


@cache
def _parse_seconds(durations: str) -> list[float]:
    return [parse_duration(duration) / SECOND for duration in durations.split()]
