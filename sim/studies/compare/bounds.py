"""`compare` on totals: the lowest and the highest cost of each TTL, on the same breakpoints.

A longer TTL turns between none and all of a shorter one's writes into reads, and a shorter TTL
turns between none and all of the reads into writes.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sim.analysis.bill import Bill
from sim.analysis.candidates import list_policy_entries
from sim.arrays import Bools, Ints
from sim.config import CompareConfig
from sim.errors import InputError
from sim.groups import broadcast_any
from sim.logs import Labels, Log
from sim.notes import Note, make_note
from sim.policy import BILLED, NO_CACHING
from sim.prices import WEB_SEARCH, compute_cost
from sim.results.compare import Comparison, PolicyCost, Threshold, TotalsBounds
from sim.rules import CLAUDE, Tier
from sim.studies.audit.break_even import solve_share
from sim.studies.audit.totals import BilledTotals
from sim.studies.provenance import build_token_totals
from sim.usage import Usage

_SHORT, _LONG = CLAUDE.tiers
_TOLERANCE_USD = 1e-9


class _Extremes(NamedTuple):
    """The usage under one policy in its cheapest case, and in its most expensive."""

    low: Usage
    high: Usage


def compare_totals(log: Log, config: CompareConfig) -> Comparison:
    """Return the bounds that the `Totals` in `log` allow. A cost with a range is its upper end."""
    config.reject_overrides("Totals have no requests to change")
    totals = BilledTotals.from_log(log, config)
    bill = totals.bill
    extremes = _list_extremes(bill, totals.sells_both_ttls)
    rows = {name: _build_row(totals, name, ends) for name, ends in extremes.items()}
    listed = [rows[name] for name in _select_policy_names(config, list(rows))]
    singles = sorted((row for row in listed if row.single_ttl), key=lambda row: row.cost_usd)
    best = singles[0] if singles else None
    if best and any(_get_low_usd(row) < best.cost_usd - _TOLERANCE_USD for row in singles[1:]):
        best = None
    runner_up = min(singles[1:], key=_get_low_usd) if best and singles[1:] else None
    saving_usd = _get_low_usd(runner_up) - best.cost_usd if best and runner_up else None
    counts = bill.request_count
    # A row of a report that does not count its requests stands for at least one.
    unpriced_counts = np.maximum(1 if counts is None else counts, 1) * ~bill.is_priced
    reference = min((row for row in singles if not row.wide_range), key=_get_low_usd, default=None)
    if reference is None or rows[BILLED].cost_usd < reference.cost_usd - _TOLERANCE_USD:
        reference = rows[BILLED]
    return Comparison(
        **totals.describe_source("bounds", _list_notes(bill)),
        requests=None if counts is None else int(counts.sum()),
        unpriced_requests=int(unpriced_counts.sum()),
        best=best.policy if best else None,
        best_single_ttl=best.policy if best else None,
        runner_up=runner_up.policy if runner_up else None,
        saving_usd=saving_usd,
        saving_interval_usd=None,
        tie=saving_usd is not None and saving_usd <= _TOLERANCE_USD,
        minimum_tokens=totals.model.minimum,
        policies=listed,
        classes=[],
        budget_usd=None,
        bounds=TotalsBounds(
            billed_usd=rows[BILLED].cost_usd,
            billed_ttls=[]
            if bill.unsplit_write.any()
            else [tier.name for tier in bill.usage.written],
            uncached_share=rows[BILLED].tokens.uncached / rows[NO_CACHING].tokens.uncached,
            thresholds=[] if best else list(_list_thresholds(bill, singles, reference)),
        ),
    )


def _select_policy_names(config: CompareConfig, names: list[str]) -> list[str]:
    entries = list_policy_entries(config.policies)
    for entry in entries:
        if not isinstance(entry, str) or entry.lower() not in names:
            raise InputError(
                f"Totals bound only {', '.join(names)}. Another policy needs a log with the time "
                "of each request, or the starter scenario that `ttlsim fit` writes.",
                "policies",
            )
    return list(dict.fromkeys(entry.lower() for entry in entries)) or names


def _has_caching(bill: Bill) -> bool:
    return bool(bill.cacheable[bill.is_priced].any())


def _list_extremes(bill: Bill, is_switchable: Bools) -> dict[str, _Extremes]:
    """Return the usage by policy. Under a TTL, a row that is not switchable stays as billed."""
    usage, zero = bill.usage, np.zeros_like(bill.prompt)
    uncached = Usage(bill.prompt, zero, {}, usage.output)
    long_write = usage.written.get(_LONG, zero)
    unsplit_write = bill.unsplit_write * is_switchable
    if _has_caching(bill):
        read, cached = usage.read, usage.read + usage.write
        # A read may come from any entry of its model, so its TTL is known only by model.
        model = Labels.from_values(bill.model_ids, bill.model.codes).codes
        may_be_long = broadcast_any(model, long_write + unsplit_write > 0)
        may_be_long |= ~broadcast_any(model, usage.write > 0)
        read_bounds = {_SHORT: (read, read * ~may_be_long), _LONG: (cached - long_write, read)}
    else:  # no breakpoint is known, so any token may be cached
        cached = bill.prompt
        read_bounds = dict.fromkeys(CLAUDE.tiers, (cached, zero))

    def build_usage(tier: Tier, read: Ints) -> Usage:
        """Return the usage with `read` tokens read, and the other cached ones written at `tier`."""
        written = {other: tokens * ~is_switchable for other, tokens in usage.written.items()}
        written[tier] = written.get(tier, zero) + (cached - read) * is_switchable
        plain = np.where(is_switchable, bill.prompt - cached, usage.uncached)
        return Usage(plain, np.where(is_switchable, read, usage.read), written, usage.output)

    all_long = {_SHORT: usage.written.get(_SHORT, zero) - unsplit_write}
    all_long[_LONG] = long_write + unsplit_write
    return {
        BILLED: _Extremes(usage, replace(usage, written={**usage.written, **all_long})),
        NO_CACHING: _Extremes(uncached, uncached),
    } | {
        tier.name: _Extremes(build_usage(tier, max_read), build_usage(tier, min_read))
        for tier, (max_read, min_read) in read_bounds.items()
    }


def _build_row(totals: BilledTotals, name: str, extremes: _Extremes) -> PolicyCost:
    bill = totals.bill

    def sum_priced(column: np.ndarray) -> float:
        return float(column[bill.is_priced].sum())

    # Output and any fees are the same under every policy.
    fixed_usd = sum_priced(bill.cost.total - bill.cost.input)
    fee_usd = sum_priced(np.nan_to_num(bill.search_usd))
    low_usd, high_usd = (
        fixed_usd + sum_priced(compute_cost(usage, bill.tariff).input) for usage in extremes
    )
    has_range = high_usd - low_usd > _TOLERANCE_USD
    # The bill is the one that `audit` states, with unsplit writes at the default TTL.
    usage, cost_usd = (extremes.low, low_usd) if name == BILLED else (extremes.high, high_usd)
    cost = compute_cost(usage, bill.tariff)
    return PolicyCost(
        policy=name,
        resolved=None,
        runnable=name != BILLED,
        hypothetical=False,
        single_ttl=name != BILLED,
        cost_usd=cost_usd,
        input_cost_usd=cost_usd - fixed_usd,
        monthly_usd=cost_usd / totals.months if totals.months else None,
        hit_rate=sum_priced(usage.read) / sum_priced(bill.prompt),
        tokens=build_token_totals(
            sum_priced(usage.uncached),
            sum_priced(usage.read),
            sum_priced(usage.output),
            {tier.name: sum_priced(tokens) for tier, tokens in usage.written.items()},
            CLAUDE.tiers,
        ),
        pings=0,
        cost_by_class_usd={
            "uncached": sum_priced(cost.uncached),
            "read": sum_priced(cost.read),
            "write": sum_priced(cost.write),
            "pings": 0,
            "output": sum_priced(bill.cost.output),
        }
        | ({WEB_SEARCH: fee_usd} if fee_usd else {}),
        cost_interval_usd=None,
        cost_range_usd=(low_usd, high_usd) if has_range else None,
        wide_range=has_range and name != BILLED,
        forecast=None,
    )


def _get_low_usd(row: PolicyCost) -> float:
    return row.cost_range_usd[0] if row.cost_range_usd else row.cost_usd


def _list_thresholds(
    bill: Bill, rows: list[PolicyCost], reference: PolicyCost
) -> Iterator[Threshold]:
    """Yield where each of `rows` ties with `reference`, if that is inside its range."""
    for row in sorted(rows, key=lambda row: row.policy == _LONG.name):
        low_usd, high_usd = _get_low_usd(row), row.cost_usd
        if not low_usd + _TOLERANCE_USD < reference.cost_usd < high_usd - _TOLERANCE_USD:
            continue
        share = solve_share(high_usd - reference.cost_usd, high_usd - low_usd)
        tokens = "writes" if row.policy == _LONG.name else "reads"
        yield Threshold(
            policy=row.policy,
            over=reference.policy,
            tokens=tokens if _has_caching(bill) else "cached",
            read_share=share,
        )


def _list_notes(bill: Bill) -> Iterator[Note]:
    yield make_note("totals_bounds" if _has_caching(bill) else "totals_without_caching")
    if count := int(bill.unsplit_write[bill.is_priced].sum()):
        yield make_note("totals_unsplit_writes", tokens=count)
