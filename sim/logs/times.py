"""Parsing times: ISO 8601 text, epoch numbers in any unit, and offsets from zero."""

from bisect import bisect_right
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np

from sim.arrays import Floats, Ints
from sim.errors import InputError, quote_value
from sim.logs.log import ReadOptions
from sim.logs.validation import RowLocator, reject_first_row
from sim.units import DAY, MAX_DURATION, MILLISECOND, SECOND

UNIT_BY_TIME_COLUMN = {"time_s": SECOND, "time_ms": MILLISECOND}
"""Names of the time column that also state its unit, in microseconds."""
_MAX_UNSET_SHARE = 0.05
MIN_DATE_US, MAX_DATE_US = 1_000_000_000 * SECOND, 4_200_000_000 * SECOND
"""The years 2001 and 2103. The range is too narrow for two epoch units to overlap."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_EPOCH_UNITS_US = (SECOND, MILLISECOND, 1, 1e-3)
_EPOCH_UNIT_THRESHOLDS = (10**11, 10**14, 10**17)
"""Each is the year 5138 in one unit and 1973 in the next, so magnitude determines the unit."""
_MAX_EPOCH_NS = 10**20
_ROUNDING_BIAS_US = 1e-3
"""Keeps float error from rounding half a microsecond up in one row and down in the next."""
_ROWS_PER_CHUNK = 2**15
_NOT_A_DATE = (
    "is not a date from 2001 to 2103, and the log's times are not all seconds from zero. "
    "Write every time like 2026-03-01T09:30:00Z, or every time as seconds from the start."
)


class TimeColumn(NamedTuple):
    time_us: Ints
    is_dated: bool
    """Whether `time_us` counts from 1970 UTC."""

    def split_origin(self) -> tuple[Ints, int | None]:
        """Return the `time` and `origin` of a Workload."""
        if not self.is_dated:
            return self.time_us, None
        origin_us = int(self.time_us.min())
        return self.time_us - origin_us, origin_us


def parse_time(value: str | float) -> int:
    """Return microseconds since 1970 for ISO text (UTC by default) or epoch s, ms, us or ns."""
    try:
        if not isinstance(value, str):
            return _convert_epoch(value)
        text = value.strip()
        if text.replace(".", "", 1).isdecimal():
            return _convert_epoch(float(text) if "." in text else int(text))
        return to_epoch_us(datetime.fromisoformat(text.upper().removesuffix(" UTC")))
    except (ValueError, OverflowError):
        raise InputError(
            f"{quote_value(value)} is not a time. "
            "Write it like 2026-03-01T09:30:00Z, or as seconds since 1970."
        ) from None


def to_epoch_us(time: datetime) -> int:
    """Return `time` in microseconds since 1970. A naive `time` is in UTC."""
    delta = (time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH
    return delta.days * DAY + delta.seconds * SECOND + delta.microseconds  # faster than dividing


def format_time(time_us: int) -> str:
    """Return `time_us`, in microseconds since 1970, as ISO text to the second."""
    return f"{_EPOCH + timedelta(microseconds=time_us):%Y-%m-%dT%H:%M:%SZ}"


def get_offset_unit_us(options: ReadOptions, default_us: int = SECOND) -> int:
    """Return the unit of times that count from zero, as `options.columns` states it."""
    units = (unit_us for name, unit_us in UNIT_BY_TIME_COLUMN.items() if name in options.columns)
    return next(units, default_us)


def parse_time_column(
    values: Sequence[float | str], locate_row: RowLocator, offset_unit_us: int
) -> TimeColumn:
    """Return the times for JSON `values`, which are numbers, quoted numbers or ISO text."""
    try:
        numbers = np.array(values, dtype=np.float64)
    except ValueError:
        dates = [_parse_date(value, row, locate_row) for row, value in enumerate(values)]
        return TimeColumn(np.array(dates), is_dated=True)
    return convert_time_column(numbers, locate_row, offset_unit_us)


def convert_time_column(values: Floats, locate_row: RowLocator, offset_unit_us: int) -> TimeColumn:
    """Return `values` as epoch times if their magnitude fits, or else as offsets from zero."""

    def format_cause(row: int) -> str:
        cause = _NOT_A_DATE if 0 <= values[row] < np.inf else "is not a non-negative number."
        return f"the time {values[row]:.17g} {cause}"

    min_value, max_value = float(values.min()), float(values.max())
    if not 0 <= min_value <= max_value < np.inf:
        reject_first_row(~(np.isfinite(values) & (values >= 0)), locate_row, format_cause)
    unit_us = _get_epoch_unit_us(min_value)
    if min_value * unit_us >= MIN_DATE_US and max_value * unit_us < MAX_DATE_US:
        return TimeColumn(_round_to_us(values, unit_us), is_dated=True)
    max_offset_us = MIN_DATE_US if min_value * SECOND < MIN_DATE_US else MAX_DURATION
    if max_value * offset_unit_us < max_offset_us:
        return TimeColumn(_round_to_us(values, offset_unit_us), is_dated=False)
    # The rows may mix epoch units.
    unit_index = np.searchsorted(_EPOCH_UNIT_THRESHOLDS, values, side="right")
    time_us = values * np.take(_EPOCH_UNITS_US, unit_index)
    is_invalid = (time_us < MIN_DATE_US) | (time_us >= MAX_DATE_US)
    # Among many dates, a zero is a time that was never set, which the period then leaves out.
    if np.count_nonzero(values == 0) <= _MAX_UNSET_SHARE * len(values):
        is_invalid &= values != 0
    reject_first_row(is_invalid, locate_row, format_cause)
    return TimeColumn(_round_to_us(time_us, 1), is_dated=True)


def _get_epoch_unit_us(number: float) -> float:
    return _EPOCH_UNITS_US[bisect_right(_EPOCH_UNIT_THRESHOLDS, number)]


def _convert_epoch(number: float) -> int:
    if not 0 <= number < _MAX_EPOCH_NS:
        raise ValueError(number)
    unit_us = _get_epoch_unit_us(number)
    # A float cannot hold a count of nanoseconds exactly.
    return round(number * unit_us) if unit_us >= 1 else int(number) // 1000


def _parse_date(value: float | str, row: int, locate_row: RowLocator) -> int:
    try:
        time_us = parse_time(value)
    except InputError as error:
        raise InputError(f"{locate_row(row)}: {error}") from None
    if not MIN_DATE_US <= time_us < MAX_DATE_US:
        raise InputError(f"{locate_row(row)}: the time {str(value)[:40]} {_NOT_A_DATE}")
    return time_us


def _round_to_us(values: Floats, unit_us: float) -> Ints:
    time_us = np.empty(len(values), dtype=np.int64)
    # Chunks keep the temporaries in the CPU cache.
    for start in range(0, len(values), _ROWS_PER_CHUNK):
        chunk = slice(start, start + _ROWS_PER_CHUNK)
        time_us[chunk] = np.rint(values[chunk] * float(unit_us) + _ROUNDING_BIAS_US)
    return time_us
