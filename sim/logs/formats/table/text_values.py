"""Parsing nulls, numbers and dates as databases and spreadsheets write them.

Polars parses the plain cases. The rest is here because the whole column must agree on a decimal
mark and a day order, and an ambiguous value must be rejected. Per-value parsers such as dateutil
guess instead, and are too slow for a million rows.
"""

import re
from contextlib import suppress
from datetime import date

import polars as pl

from sim.logs.formats.table.table import Table
from sim.units import DAY, HOUR, MINUTE, SECOND

_NULL_VALUES = ("", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n", "-")

_GROUP_SEPARATOR = "[ '\u2019_\u00a0\u202f\u2009]"
_OTHER_MARK = {".": ",", ",": "."}
_AMBIGUOUS_NUMBER = r"^\+?[1-9]\d{0,2}[.,]\d{3}$"
_AMBIGUOUS_NUMBER_CAUSE = (
    "is ambiguous: the mark may separate thousands or decimals. "
    "Write numbers without thousands separators, in a comma-separated file."
)
_ROUNDED_EPOCH = r"^\d(?:[.,]\d{1,7})?E\+(?:09|1\d)$"
_SUFFIX_FACTORS = {"k": 1e3, "K": 1e3, "M": 1e6}

_TIME_HINT = "Write times like 2026-03-01T09:30:00Z."
_ISO_FORMATS = [f"%Y-%m-%d{gap}%H:%M:%S%.f{zone}" for gap in "T " for zone in ("", "Z", "%:z")]
_DATETIME = (
    r"^(?<date>.*?)[\s,T_]*(?:at )?(?<hour>[0-9]{1,2}):(?<minute>[0-9]{2})"
    r"(?::(?<second>[0-9]{2}(?:[.,][0-9]+)?))?\s*(?:(?<am_pm>[aApP])\.?[mM]\b\.?)?\s*(?<zone>.*)$"
)
_UTC_OFFSET = re.compile(r"(?:Z|UTC|GMT)?\s*(?:([+-])(\d\d?):?(\d\d)?)?(?:\s*\(.*\)| [A-Z]{3,4})?")
_WEEKDAY_OR_ORDINAL = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b")
_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_DATE_ORDERS = ("dmy", "mdy", "ymd")


def normalize_text(text: pl.Series) -> pl.Series:
    """Return `text` stripped, with null for each of `_NULL_VALUES` in any letter case."""
    text = text.str.strip_chars()
    return text.set(text.str.to_lowercase().is_in(_NULL_VALUES).fill_null(False), None)


def is_number(text: pl.Series) -> pl.Series:
    return text.str.contains("|".join(map(_make_number_pattern, ".,")))


def parse_numeric_times(table: Table) -> pl.Series:
    """Return the time column as floats, where it holds numbers as text."""
    text = table.frame["time"]
    cause = "was rounded by a spreadsheet. Format the column as a number, and save it again."
    table.reject_rows(text.str.contains(_ROUNDED_EPOCH), "time", cause)
    if not table.is_semicolon_separated:
        with suppress(pl.exceptions.InvalidOperationError):
            return text.cast(pl.Float64)
    if (mark := _detect_decimal_mark(text)) is None:
        mark = "."
        table.reject_rows(text.str.contains(_AMBIGUOUS_NUMBER), "time", _AMBIGUOUS_NUMBER_CAUSE)
    cause = f"is not a number like the rest of its column. Write it like 12{mark}5."
    return _parse_numbers(table, "time", text, mark, cause)


def parse_counts(table: Table, column: str) -> pl.Series:
    """Return the numbers in the text `column`, which may have a suffix as in 12.5k."""
    text = table.frame[column]
    with suppress(pl.exceptions.InvalidOperationError):
        return text.cast(pl.Int64)
    if (mark := _detect_decimal_mark(text)) is None:
        # Counts are integers, so 1,234 is grouped unless the file has decimal commas elsewhere.
        numeric = [other for other in table.frame if other.name == "time" or "tokens" in other.name]
        mark = _detect_decimal_mark(*numeric) or "."
        is_ambiguous = text.str.contains(_AMBIGUOUS_NUMBER) & text.str.contains(mark, literal=True)
        table.reject_rows(is_ambiguous, column, _AMBIGUOUS_NUMBER_CAUSE)
    factors = text.str.tail(1).replace_strict(_SUFFIX_FACTORS, default=1.0)
    cause = "is not a number of tokens. Write it like 12500."
    return _parse_numbers(table, column, text.str.replace(r" ?[kKM]$", ""), mark, cause) * factors


def try_parse_iso(text: pl.Series) -> pl.Series:
    """Return `text` as datetimes if all values have one ISO 8601 format, or else unchanged."""

    def parse_values(values: pl.Series, format: str) -> pl.Series:
        return values.str.to_datetime(format, time_unit="us", strict=False, cache=False)

    for format in _ISO_FORMATS:
        if parse_values(text.head(1), format).count():
            datetimes = parse_values(text, format)
            # Polars would read 14-03-26 as a date in the year 14.
            if not datetimes.has_nulls() and (datetimes.dt.epoch("us") >= 0).all():
                return datetimes
    return text


def parse_datetimes(table: Table) -> pl.Series:
    """Return the text time column in microseconds since 1970. The default zone is UTC."""
    text = table.frame["time"]
    parts = text.str.extract_groups(_DATETIME).struct.unnest()
    days = _parse_days(table, parts["date"].fill_null(text))
    if not table.header.is_console_export and parts["hour"].count() == 0:
        cause = f"has no time of day, which gaps need. {_TIME_HINT}"
        table.reject_rows(days.is_not_null(), "time", cause)
    local_us = days * DAY + _parse_time_of_day(table, parts)
    return local_us - _parse_utc_offsets(table, parts["zone"].fill_null(""))


def _make_number_pattern(mark: str) -> str:
    """Return the regex for a number with the decimal `mark` and any digit grouping."""
    separator = f"(?:[{_OTHER_MARK[mark]}]|{_GROUP_SEPARATOR})"
    integer = f"[0-9]+|[1-9][0-9]{{0,2}}(?:{separator}[0-9]{{2}})*(?:{separator}[0-9]{{3}})+"
    return f"^[+-]?(?:(?:{integer})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][+-]?[0-9]+)?$"


def _detect_decimal_mark(*columns: pl.Series) -> str | None:
    """Return the decimal mark that some value in `columns` requires, if there is exactly one."""
    marks = set()
    for text in (column for column in columns if column.dtype == pl.String):
        is_valid = {mark: text.str.contains(_make_number_pattern(mark)) for mark in ".,"}
        marks |= {mark for mark in ".," if (is_valid[mark] & ~is_valid[_OTHER_MARK[mark]]).any()}
    return marks.pop() if len(marks) == 1 else None


def _parse_numbers(table: Table, column: str, text: pl.Series, mark: str, cause: str) -> pl.Series:
    """Return `text` as floats with the decimal `mark`, or reject its first other value."""
    table.reject_rows(~text.str.contains(_make_number_pattern(mark)), column, cause)
    ungrouped = text.str.replace_all(f"{_GROUP_SEPARATOR}|[{_OTHER_MARK[mark]}]", "")
    return ungrouped.str.replace(",", ".").cast(pl.Float64)


def _parse_days(table: Table, text: pl.Series) -> pl.Series:
    """Return the dates in `text` as days since 1970. One of `_DATE_ORDERS` must fit them all."""

    def reject_value(value: str, cause: str) -> None:
        table.reject_rows(text == value, "time", f"{cause}. {_TIME_HINT}")

    candidates = {}
    for value in text.unique(maintain_order=True):
        candidates[value] = _parse_date_by_order(value)
        if not candidates[value]:
            reject_value(value, "is not a date and time")
    orders = set(_DATE_ORDERS)
    for value, dates in candidates.items():
        if not (orders := orders & dates.keys()):
            reject_value(value, "swaps the day and the month")
    days = {}
    for value, dates in candidates.items():
        first, *others = sorted({dates[order] for order in orders})
        if others:
            reject_value(value, f"is ambiguous: it may be {first:%d %B %Y} or {others[0]:%d %B %Y}")
        days[value] = (first - date(1970, 1, 1)).days
    return text.replace_strict(days, return_dtype=pl.Int64)


def _parse_date_by_order(value: str) -> dict[str, date]:
    """Return the date that `value` means in a column of each of `_DATE_ORDERS` that it fits."""
    text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", value.lower()[:60])
    fields = re.findall(r"[0-9]+|[a-z]+", _WEEKDAY_OR_ORDINAL.sub("", text))
    if len(fields) != 3:
        return {}
    if month_name := next(filter(str.isalpha, fields), None):
        months = [index for index, name in enumerate(_MONTHS, 1) if name.startswith(month_name)]
        if len(months) != 1:
            return {}
        fields.remove(month_name)
        fields.insert(1, str(months[0]))
    if month_name or len(fields[0]) == 4:  # unambiguous, so it fits any column
        dates = _build_dates(fields, "ymd" if len(fields[0]) == 4 else "dmy")
        return {order: only_date for only_date in dates.values() for order in _DATE_ORDERS}
    if "." in text:
        return _build_dates(fields, "dmy") or _build_dates(fields, "mdy")
    return (
        _build_dates(fields, *_DATE_ORDERS) if "-" in text else _build_dates(fields, "dmy", "mdy")
    )


def _build_dates(fields: list[str], *orders: str) -> dict[str, date]:
    """Return the date for each of `orders` in which `fields` are valid."""
    dates = {}
    for order in orders:
        year, month, day = (fields[order.index(letter)] for letter in "ymd")
        if len(year) in (2, 4):
            with suppress(ValueError, OverflowError):
                dates[order] = date(
                    int(year if len(year) == 4 else f"20{year}"), int(month), int(day)
                )
    return dates


def _parse_time_of_day(table: Table, parts: pl.DataFrame) -> pl.Series:
    """Return microseconds since midnight, from the groups of `_DATETIME`."""
    hour, minute = (parts[name].cast(pl.Int64).fill_null(0) for name in ("hour", "minute"))
    second = parts["second"].str.replace(",", ".").cast(pl.Float64).fill_null(0)
    am_pm = parts["am_pm"].str.to_lowercase()
    is_invalid = (hour > 23) | (minute > 59) | (second >= 61) | (am_pm.is_not_null() & (hour > 12))
    table.reject_rows(is_invalid, "time", f"is not a time of day. {_TIME_HINT}")
    hour = (hour % 12 + (am_pm == "p").cast(pl.Int64) * 12).fill_null(hour)
    return hour * HOUR + minute * MINUTE + (second * SECOND + 1e-4).cast(pl.Int64)


def _parse_utc_offsets(table: Table, zones: pl.Series) -> pl.Series:
    """Return the offset from UTC of each of `zones`, in microseconds."""
    offsets = {}
    for zone in zones.unique(maintain_order=True):
        match = _UTC_OFFSET.fullmatch(zone.upper())
        if not match or int(match[2] or 0) > 14:
            cause = "has no offset from UTC. Write the zone like Z or +02:00."
            table.reject_rows(zones == zone, "time", cause)
        else:
            offset_us = int(match[2] or 0) * HOUR + int(match[3] or 0) * MINUTE
            offsets[zone] = -offset_us if match[1] == "-" else offset_us
    if any(offsets.values()):
        cause = "has no time zone, though other rows have one. Add it, like Z or +02:00."
        table.reject_rows(zones == "", "time", cause)
    return zones.replace_strict(offsets, return_dtype=pl.Int64)
