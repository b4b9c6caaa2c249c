"""Phrases that several studies use."""

from collections.abc import Mapping, Sequence

from sim.results.base import Result
from sim.results.compare import Comparison, PolicyCost, Saving
from sim.units import DAY, HOUR, MINUTE, SECOND, format_number, format_quantity, format_usd


def join_words(words: Sequence[str], conjunction: str = "and") -> str:
    """Return `a`, `a and b` or `a, b and c`."""
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def lowercase_first(text: str) -> str:
    return text[:1].lower() + text[1:]


def format_models(result: Result) -> str:
    """Return the model that `result` was priced with, or their number if there are several."""
    parts = result.by_model if isinstance(result, Comparison) else []
    models = {row.model for part in (result, *parts) for row in part.prices}
    return f"{len(models)} models" if len(models) > 1 else result.model


def format_overrides(overrides: Mapping[str, str]) -> str:
    return join_words([f"{name}={value}" for name, value in overrides.items()])


def format_span(seconds: float) -> str:
    """Return a rounded length of time: `59 minutes`, `30 days`."""
    units = ("day", DAY), ("hour", HOUR), ("minute", MINUTE)
    name, size = next((unit for unit in units if seconds * SECOND >= unit[1]), ("second", SECOND))
    return format_quantity(format_number(seconds * SECOND / size, 2), name)


def format_rank(option_count: int, saving: Saving | None) -> str:
    """Return `the cheapest`, qualified by the evidence for `saving`, its lead over the next."""
    rank = "the cheapest" if option_count > 2 else "the cheaper"
    if saving is None or saving.tie:
        return rank
    return "the safest" if saving.usd <= 0 else f"probably {rank}" if saving.uncertain else rank


def list_stated_costs(row: PolicyCost, periods: float = 1) -> list[float]:
    """Return the dollars in `periods`: both ends of a wide range, or else the one estimate."""
    ends = row.cost_range_usd if row.wide_range else None
    return [usd * periods for usd in ends or [row.cost_usd]]


def format_signed_usd(usd: float, zero: str = "$0.00") -> str:
    return zero if abs(usd) < 1e-12 else f"{'+' if usd > 0 else ''}{format_usd(usd)}"


def format_usd_range(ends: Sequence[float] | None) -> str:
    return f"{format_usd(ends[0])} to {format_usd(ends[1])}" if ends else ""


def format_counted(count: int, noun: str) -> str:
    return format_quantity(f"{count:,}", noun)


def format_requests_have(count: int) -> str:
    return "1 request has" if count == 1 else f"{count:,} requests have"
