"""Durations, rates and counts as people write them.

Time is held in whole microseconds, so that float error never decides whether a gap equal to the
TTL is a hit. Rates are arrivals an hour.
"""

import math
import re
from decimal import Decimal

from sim.errors import InputError

SECOND = 1_000_000
MILLISECOND = SECOND // 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
MONTH = 30 * DAY
FIRST_MONDAY = 4 * DAY
"""Since 1970."""
MIN_WEEKLY_CYCLE_SPAN = 2 * WEEK - DAY
"""A shorter log may hold some day of the week only once."""

MAX_DURATION = 100 * 365 * DAY
MAX_COUNT = 10**12

_MICROSECONDS = {
    name: size
    for size, names in {
        MILLISECOND: "ms",
        SECOND: "s sec secs second seconds",
        MINUTE: "m min mins minute minutes",
        HOUR: "h hr hrs hour hours",
        DAY: "d day days",
        WEEK: "w week weeks",
        MONTH: "mo month months",
    }.items()
    for name in names.split()
}
_NUMBER = r"(?:\d{1,20}(?:\.\d{0,20})?|\.\d{1,20})(?:e[+-]?\d{1,2})?"
_DURATION_PART = re.compile(rf"({_NUMBER}) *([a-z]+) *")
_COUNT = re.compile(rf"({_NUMBER}) *([km]?)")
_GROUPED = re.compile(r"[1-9]\d{0,2}([, ])\d{3}(?:\1\d{3})*")


def parse_duration(value: str | float) -> int:
    """Return the microseconds in `5m`, `1.5h`, `1h30m` or a bare number of seconds."""
    text = str(value).strip().lower()[:100]
    if re.fullmatch(_NUMBER, text):
        text += "s"
    parts = _DURATION_PART.findall(text)
    if not parts or _DURATION_PART.sub("", text) or any(u not in _MICROSECONDS for _, u in parts):
        raise InputError(f"{value!r} is not a duration. Write it like 45s, 5m, 1h30m or 30d.")
    total = round(sum(Decimal(number) * _MICROSECONDS[unit] for number, unit in parts))
    if total > MAX_DURATION:
        raise InputError(f"{value!r} is longer than the limit of 100 years.")
    return total


def parse_rate(value: str | float) -> float:
    """Return the arrivals an hour in `6/h`, `2k/day`, `1/90s` or a bare number an hour."""
    count, _, period = str(value).lower().replace(" per ", "/").partition("/")
    period = period.strip() or "h"
    try:
        length = _MICROSECONDS.get(period) or parse_duration(period)
        rate = float(_parse_amount(count) * HOUR / length) if length else 0.0
    except InputError:
        rate = 0.0
    if not 1e-6 <= rate <= MAX_COUNT:
        raise InputError(f"{value!r} is not a rate above zero. Write it like 6/h, 2/min or 2k/day.")
    return rate


def parse_count(value: str | float) -> int:
    """Return the integer in `10000`, `10,000`, `10k` or `1.5M`."""
    amount = _parse_amount(str(value))
    if amount != int(amount) or amount > MAX_COUNT:
        raise InputError(f"{value!r} is not a whole number up to {MAX_COUNT:,}.")
    return int(amount)


def parse_share(value: str | float) -> float:
    """Return the fraction in `20%` or `0.2`, which is at least 0 and under 1."""
    text = str(value).strip()
    try:
        share = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        share = math.nan
    if not 0 <= share < 1:
        raise InputError(f"{value!r} is not a share under 100%. Write it like 20% or 0.2.")
    return share


def _parse_amount(value: str) -> Decimal:
    text = value.strip().lower().replace("_", "")
    if _GROUPED.fullmatch(text):
        text = re.sub("[, ]", "", text)
    if not (match := _COUNT.fullmatch(text)):
        raise InputError(f"{value!r} is not a count. Write it like 500, 10k or 1.5M.")
    return Decimal(match[1]) * {"": 1, "k": 10**3, "m": 10**6}[match[2]]


def format_duration(microseconds: int) -> str:
    """Return the exact string that `parse_duration` reads back: `5m`, `4m30s`, `24h`, `30d`."""
    text, remainder = "", int(microseconds)
    for unit, size, min_size in (("d", DAY, 2 * DAY), ("h", HOUR, HOUR), ("m", MINUTE, MINUTE)):
        if remainder >= min_size:
            text, remainder = f"{text}{remainder // size}{unit}", remainder % size
    if remainder or not text:
        text += f"{remainder / SECOND:f}".rstrip("0").rstrip(".") + "s"
    return text


def format_number(value: float, digits: int = 3) -> str:
    """Return `value` to `digits` significant figures, grouped, and never with an exponent."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def format_rate(per_hour: float) -> str:
    return f"{format_number(per_hour)}/h"


def format_count(count: float) -> str:
    """Return a short count: `950`, `12.5k`, `3.2M`."""
    for suffix, size in (("B", 1e9), ("M", 1e6), ("k", 1e3)):
        if abs(count) >= size * 0.9995:
            return format_number(count / size) + suffix
    return format_number(count)


def format_share(share: float) -> str:
    """Return a percentage to two figures. A tiny one never reads as 0%."""
    return "<0.01%" if 0 < share < 1e-4 else f"{format_number(share * 100, 2)}%"


def format_quantity(number: str, noun: str) -> str:
    """Return `number` with `noun` in the singular or plural: `1 request`, `1,200 requests`."""
    return f"{number} {noun}" if number == "1" else f"{number} {noun}s"


def format_usd(amount: float | None) -> str:
    """Return dollars to a useful precision. An unknown or tiny `amount` never reads as $0."""
    if amount is None or math.isnan(amount):
        return "unknown"
    size = abs(amount)
    if size >= 1000:
        digits = f"{size:,.0f}"
    elif size >= 1 or size < 1e-12:
        digits = f"{size:,.2f}"
    else:
        whole, _, fraction = format_number(size).partition(".")
        digits = f"{whole}.{fraction:0<2}"
    return f"{'-' if amount <= -1e-12 else ''}${digits}"
