"""A report's bills and savings, as its sentences, tables and key figures state them."""

from collections.abc import Sequence
from typing import NamedTuple

from sim.policy import AS_SENT, BILLED, NO_CACHING
from sim.results.compare import Comparison
from sim.results.levels import Bill
from sim.units import format_usd
from sim.views.text.policies import summarize_policy
from sim.views.text.wording import format_usd_range, join_words

UNKNOWN = "unknown"
_EQUALITY_TOLERANCE = 1e-3
"""Bills that differ by at most this share are called the same."""


class Baseline(NamedTuple):
    """The bill that a saving is against."""

    name: str
    usd: float


TODAY, UNCACHED = "today", "no caching"
_BASELINE_POLICIES = {TODAY: (BILLED, AS_SENT), UNCACHED: (NO_CACHING,)}


def list_baselines(comparisons: Sequence[Comparison]) -> list[Baseline]:
    """Return the totals that all `comparisons` have: with today's settings, and with no caching."""
    baselines = []
    for name, policies in _BASELINE_POLICIES.items():
        bills = [_find_bill_usd(comparison, policies) for comparison in comparisons]
        if bills and None not in bills:
            baselines.append(Baseline(name, sum(filter(None, bills))))
    return baselines


def get_bill_usd(comparison: Comparison, policy: str) -> float:
    row = comparison.policy(policy)
    return row.monthly_usd or row.cost_usd


def are_bills_equal(usd: float, baseline_usd: float) -> bool:
    return abs(baseline_usd - usd) <= _EQUALITY_TOLERANCE * baseline_usd


def format_bill(bill: Bill | None) -> str:
    """Return the amount of `bill`, followed by `+` if it is incomplete."""
    return UNKNOWN if bill is None else format_usd(bill.usd) + ("" if bill.complete else "+")


def format_stated_bill(bill: Bill | None) -> str:
    """Return the amount of `bill` or, where no one figure stands for it, its range."""
    if bill and bill.wide_range_usd and bill.complete:
        return format_usd_range(bill.wide_range_usd)
    return format_bill(bill)


def format_saving(bill: Bill | None, baseline: Baseline | None) -> str:
    if bill is None or baseline is None:
        return UNKNOWN
    if are_bills_equal(bill.usd, baseline.usd):
        return "none"
    amount = ("about " if bill.wide_range_usd else "") + format_usd(abs(baseline.usd - bill.usd))
    return amount if bill.usd < baseline.usd else f"costs {amount} more"


def describe_single_ttls(comparisons: Sequence[Comparison]) -> list[str]:
    """Return a sentence with the cheapest single TTL of each of `comparisons` that has one."""
    names_by_ttl: dict[str, list[str]] = {}
    for comparison in comparisons:
        if ttl := comparison.best_single_ttl:
            names_by_ttl.setdefault(summarize_policy(ttl), []).append(comparison.source)
    clauses = [f"{ttl} for {join_words(names)}" for ttl, names in names_by_ttl.items()]
    return [f"The cheapest single TTL is {'; '.join(clauses)}."] if clauses else []


def _find_bill_usd(comparison: Comparison, policies: Sequence[str]) -> float | None:
    """Return the bill of the first of `policies` that `comparison` has."""
    names = {row.policy for row in comparison.policies}
    return next((get_bill_usd(comparison, name) for name in policies if name in names), None)
