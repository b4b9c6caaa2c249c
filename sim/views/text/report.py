"""A report's decision, for a reader who knows nothing of caches or of policy strings."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from sim.policy import NO_CACHING
from sim.results.capacity import CUSTOM_TIER
from sim.results.compare import Comparison
from sim.results.levels import Bill, ScaleLevel
from sim.results.report import Report, WorkloadReport
from sim.units import format_usd
from sim.views import display
from sim.views.text.capacity import name_cheapest_ttl
from sim.views.text.flags import replace_keywords_with_flags
from sim.views.text.notes import append_headline_notes, format_note
from sim.views.text.policies import format_instruction
from sim.views.text.report_amounts import (
    TODAY,
    UNCACHED,
    are_bills_equal,
    get_bill_usd,
    list_baselines,
)
from sim.views.text.wording import capitalize_first, list_stated_costs, lowercase_first

TIE_CLAUSE = ", though the next best choice costs much the same"
_BASELINE_PHRASES = {TODAY: "with today's settings", UNCACHED: "without caching"}


def add_text(result: Report) -> Report:
    workloads = list(map(_add_workload_text, result.workloads))
    result = replace(
        result,
        workloads=workloads,
        total=list(map(_add_level_text, result.total)),
        forecast=result.forecast and display.add_text(result.forecast),
        missing=_name_flags(result.missing),
    )
    decision = workloads[0].decision if len(workloads) == 1 else _format_total_decision(result)
    return replace(result, decision=decision)


def _add_workload_text(workload: WorkloadReport) -> WorkloadReport:
    workload = replace(
        workload,
        comparison=display.add_text(workload.comparison),
        stops=list(map(_add_level_text, workload.stops)),
        sweep=workload.sweep and display.add_text(workload.sweep),
        capacity=workload.capacity and display.add_text(workload.capacity),
        audit=workload.audit and display.add_text(workload.audit),
        missing=_name_flags(workload.missing),
    )
    action, consequences = _format_decision(workload.comparison, workload.own)
    consequences = append_headline_notes(consequences, workload.comparison.assumptions)
    return replace(workload, decision=(action, consequences))


def _name_flags(messages: Mapping[str, str]) -> dict[str, str]:
    return {part: replace_keywords_with_flags(message) for part, message in messages.items()}


def _add_level_text(level: ScaleLevel) -> ScaleLevel:
    return replace(
        level,
        instruction=level.best and format_instruction(level.resolved or level.best),
        note=level.note_code and format_note(level.note_code),
    )


def _format_decision(comparison: Comparison, level: ScaleLevel) -> tuple[str, str]:
    """Return what to do and what that costs, and then what it saves and which tier it needs."""
    assert level.bill and level.instruction
    action = level.instruction
    names = [row.policy for row in comparison.policies if row.single_ttl and row.runnable]
    if (single_ttl := comparison.best_single_ttl) not in {None, level.best} and len(names) > 1:
        row, periods = comparison.policy(str(single_ttl)), comparison.periods_per_month or 1
        amount = _format_range(list_stated_costs(row, periods))
        cheapest = name_cheapest_ttl(names, row.policy, comparison.single_ttl_saving)
        action = f"{cheapest}, at {amount}. The best policy is to {lowercase_first(action)}"
    cost = _format_bill(level.bill, comparison) + (TIE_CLAUSE if level.tie else "")
    saving = _format_savings(level.bill.usd, _index_alternatives([comparison]))
    return f"{action}: the bill comes to {cost}.", _format_consequences(saving, level, "it needs")


def _format_total_decision(result: Report) -> tuple[str, str]:
    total, subject = result.own, f"these {len(result.workloads)} workloads"
    if total.bill is None:
        opening = f"{capitalize_first(subject)} have no monthly bill: each log is under a day long."
        return opening, _format_consequences("", total, "they need")
    monthly = [w.comparison for w in result.workloads if w.own.bill and w.own.bill.monthly]
    opening = ""
    single_ttl_usd = sum(get_bill_usd(c, str(c.best_single_ttl or c.best)) for c in monthly)
    if all(c.best_single_ttl for c in monthly) and not are_bills_equal(
        total.bill.usd, single_ttl_usd
    ):
        cost = _format_dollars(single_ttl_usd)
        opening, subject = f"With the cheapest single TTL for each, {subject} cost {cost}. ", "they"
    opening += (
        f"With the best policy for each, {subject} cost {_format_bill(total.bill, monthly[0])}."
    )
    saving = _format_savings(total.bill.usd, _index_alternatives(monthly))
    return opening, _format_consequences(saving, total, "together they need")


def _format_bill(bill: Bill, comparison: Comparison) -> str:
    amount = f"{'about' if bill.complete else 'at least'} {_format_dollars(bill.usd)}"
    if bill.wide_range_usd and bill.complete:
        amount = _format_range(bill.wide_range_usd)
    text = f"{amount} {'a month' if bill.monthly else 'for this log'}"
    scale = comparison.assumptions.scale
    return text if scale == 1 else f"{text} at {scale:g} times the traffic"


def _format_dollars(usd: float) -> str:
    return f"${usd:,.0f}" if usd >= 100 else format_usd(usd)


def _format_range(ends: Sequence[float]) -> str:
    return " to ".join(map(_format_dollars, ends))


def _index_alternatives(comparisons: Sequence[Comparison]) -> dict[str, float]:
    """Return the total bill of each alternative to the best policies, by its phrase."""
    bills = {_BASELINE_PHRASES[name]: usd for name, usd in list_baselines(comparisons)}
    if all(c.best == NO_CACHING and c.runner_up and not c.tie for c in comparisons):
        runner_up_bills = (get_bill_usd(c, str(c.runner_up)) for c in comparisons)
        bills["with the cheapest caching"] = sum(runner_up_bills)
    return bills


def _format_savings(usd: float, baselines: Mapping[str, float]) -> str:
    differences = [
        f"{_format_dollars(abs(other - usd))} {'less' if other > usd else 'more'} than {phrase}"
        for phrase, other in baselines.items()
        if not are_bills_equal(usd, other)
    ]
    equal = [p for p, other in baselines.items() if are_bills_equal(usd, other)]
    if differences:
        equal = [phrase for phrase in equal if phrase == _BASELINE_PHRASES[TODAY]]
    return " and ".join([*(f"the same as {phrase}" for phrase in equal[-1:]), *differences])


def _format_consequences(saving: str, level: ScaleLevel, subject_and_verb: str) -> str:
    requirement, bill = level.need, level.bill
    if requirement is None or requirement.tier is None:
        limits = "the rate-limit tier is not known"
    elif requirement.tier == CUSTOM_TIER:
        limits = f"{subject_and_verb} limits above the provider's highest published tier"
    else:
        qualifier = "" if bill and bill.monthly and bill.complete else " at least"
        tier = requirement.tier.capitalize()
        limits = f"{subject_and_verb}{qualifier} the provider's {tier} rate-limit tier"
        if not all(pool.tiers_known for pool in requirement.pools):
            limits += " for the models whose tiers are known"
    return f"That is {saving}, and {limits}." if saving else f"{capitalize_first(limits)}."
