"""A report in brief: the decision, each workload's row, the what-ifs and the forecast's verdict."""

from sim.results.capacity import SPEND
from sim.results.report import Report, WorkloadReport
from sim.units import format_usd
from sim.views.blocks import Block, Text
from sim.views.pages import report_levels, report_summary
from sim.views.pages.common import format_method, list_warnings
from sim.views.pages.report_levels import format_tier
from sim.views.pages.report_what_ifs import build_what_ifs
from sim.views.text.capacity import explain_insufficient_tier
from sim.views.text.forecast import format_growth
from sim.views.text.notes import list_headline_notes
from sim.views.text.policies import format_instruction
from sim.views.text.report_amounts import describe_single_ttls
from sim.views.text.wording import lowercase_first


def build_blocks(result: Report, verbose: bool) -> list[Block]:
    reason = report_summary.explain_baseline(result.workloads)
    blocks: list[Block] = [
        *report_summary.build_option_notice(result),
        Text(" ".join(result.decision), "lead"),
        # A policy's words would wrap over many lines in a terminal's column.
        report_summary.build_workload_table(result, has_policy_column=False),
        *([Text(reason, "note")] if reason else []),
        *(map(_describe_policy, result.workloads) if len(result.workloads) > 1 else ()),
        *build_budget_text(result),
    ]
    if result.forecast and result.forecast.growth:
        blocks.append(Text(result.forecast.verdict))
    blocks += build_what_ifs(result.what_ifs, result.own, result.workloads)
    if len(result.workloads) > 1:
        return [*blocks, *build_total_notes(result, verbose)]
    return [
        *blocks,
        report_levels.build_level_table(result.total),
        *report_levels.build_level_policies(result.total),
        *report_levels.build_headroom_note(result.total),
        *report_levels.build_level_notes(result.total),
        *(Text(note, "note") for note in list_workload_notes(result.workloads[0], verbose)),
    ]


def build_total_notes(result: Report, verbose: bool) -> list[Text]:
    """Return the workloads' cheapest single TTLs, what the total omits, and how it is added."""
    mixed = [w.comparison for w in result.workloads if w.comparison.best_single_ttl != w.own.best]
    notes = describe_single_ttls(mixed)
    for workload in result.workloads:
        name, bill = workload.name, workload.own.bill
        if bill and not bill.monthly:
            notes.append(f"{name} is under a day long, so the monthly total leaves it out.")
        # The decision on the total does not hold each workload's headline notes.
        headlines = list_headline_notes(workload.comparison.assumptions)
        listed = dict.fromkeys([*headlines, *list_workload_notes(workload, verbose)])
        notes += [f"{name}: {note}" for note in listed]
    total = result.own.need
    tiers = {format_tier(workload.own.need) for workload in result.workloads}
    if total and total.below and total.reason == SPEND and format_tier(total) not in tiers:
        reason = explain_insufficient_tier(total.below, SPEND, total.caps_usd)
        notes.append(f"Together they need a higher tier, as {reason}.")
    notes.append("The total's tier is cautious: it adds the workloads' busiest minutes.")
    return [Text(note, "note") for note in notes]


def build_budget_text(result: Report) -> list[Text]:
    bill, budget_usd = result.own.bill, result.budget_usd
    if budget_usd is None:
        return []
    budget = f"the budget of {format_usd(budget_usd)} a month"
    if bill is None or not bill.monthly or not (bill.complete or bill.usd > budget_usd):
        return [Text(f"The whole monthly bill is not known, so it may or may not fit {budget}.")]
    qualifier, side = (
        "" if bill.complete else "at least ",
        "over" if bill.usd > budget_usd else "under",
    )
    text = f"The bill is {qualifier}{format_usd(abs(bill.usd - budget_usd))} {side} {budget}"
    if bill.range_usd and bill.range_usd[0] < budget_usd < bill.range_usd[1]:
        text += ", but a month could fall on either side"
    forecast = result.forecast
    if forecast and (number := forecast.budget_exceeded_month or 0) > 1:
        growth = format_growth(forecast.growth)
        return [Text(f"{text} today. With traffic {growth}, month {number} is over it.", "lead")]
    return [Text(f"{text}.")]


def list_workload_notes(workload: WorkloadReport, verbose: bool) -> list[str]:
    """Return the warnings about `workload` or, if `verbose`, all its notes and its method."""
    comparison = workload.comparison
    results = [comparison, workload.capacity] if workload.capacity else [comparison]
    notes = [n for r in results for n in (r.assumptions.notes if verbose else list_warnings(r))]
    return list(dict.fromkeys([*notes, format_method(comparison)] if verbose else notes))


def _describe_policy(workload: WorkloadReport) -> Text:
    return Text(f"{workload.name}: {lowercase_first(format_instruction(str(workload.own.best)))}.")
