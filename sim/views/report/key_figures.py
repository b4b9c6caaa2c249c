"""The large figures at the top of a section and in each panel of the slider."""

import math

from sim.results.capacity import CUSTOM_TIER, MEASURES, SPEND
from sim.results.levels import Bill, ScaleLevel
from sim.results.report import WorkloadReport
from sim.units import format_usd
from sim.views.pages.capacity import format_headroom
from sim.views.pages.report_levels import format_bill_range, format_cap_warning, format_tier
from sim.views.pages.report_summary import explain_baseline, find_baseline
from sim.views.report.components import KeyFigure
from sim.views.text.capacity import explain_insufficient_tier
from sim.views.text.policies import format_instruction, summarize_policy
from sim.views.text.report_amounts import UNKNOWN, format_saving, format_stated_bill


def build_workload_figures(workload: WorkloadReport) -> list[KeyFigure]:
    """Return the policy, the bill, the saving and the tier, and the headroom under given limits."""
    level = workload.own
    return [
        _build_policy_figure(level),
        _build_bill_figure(level.bill),
        _build_saving_figure(workload),
        _build_tier_figure(level),
        *([build_headroom_figure(level)] if level.need and level.need.asked else []),
    ]


def build_level_figures(level: ScaleLevel) -> list[KeyFigure]:
    return [_build_bill_figure(level.bill), _build_tier_figure(level), build_headroom_figure(level)]


def _build_bill_figure(bill: Bill | None) -> KeyFigure:
    amount, bill_range = format_stated_bill(bill), format_bill_range(bill)
    if bill and not bill.monthly:
        return KeyFigure("Cost of this log", amount, "Under a day, so no monthly bill.")
    return KeyFigure(
        "Monthly bill", amount, bill_range and f"9 months in 10 will cost {bill_range}."
    )


def _build_policy_figure(level: ScaleLevel) -> KeyFigure:
    detail = ""
    if level.runner_up and (level.tie or level.uncertain):
        outcome = "ties with" if level.tie else "probably beats"
        detail = f"It {outcome} {summarize_policy(level.runner_up)}."
    return KeyFigure("Best policy", format_instruction(str(level.best)), detail, is_sentence=True)


def _build_saving_figure(workload: WorkloadReport) -> KeyFigure:
    baseline, bill = find_baseline([workload]), workload.own.bill
    detail = explain_baseline([workload])
    if baseline is None:
        return KeyFigure("Saving", UNKNOWN, detail)
    detail = detail or f"Today's settings cost {format_usd(baseline.usd)}."
    return KeyFigure(f"Saving against {baseline.name}", format_saving(bill, baseline), detail)


def _build_tier_figure(level: ScaleLevel) -> KeyFigure:
    requirement, bill = level.need, level.bill
    if requirement is None or requirement.tier is None:
        reason = "No published tiers apply." if requirement else "The peaks are not known."
        return KeyFigure("Rate-limit tier needed", UNKNOWN, reason)
    detail, caps_usd = "The lowest tier is enough.", requirement.caps_usd
    if requirement.below and requirement.reason:
        reason = explain_insufficient_tier(requirement.below, requirement.reason, caps_usd)
        detail = f"The tier below is not enough: {reason}."
    if requirement.tier == CUSTOM_TIER:
        detail += " Ask the provider for more."
    elif bill and not (bill.monthly and bill.complete):
        detail += " A whole month's bill could need more."
    elif bill and bill.range_usd and bill.range_usd[1] > caps_usd.get(requirement.tier, math.inf):
        detail += " A costly month could need the next tier."
    return KeyFigure("Rate-limit tier needed", format_tier(requirement), detail)


def build_headroom_figure(level: ScaleLevel) -> KeyFigure:
    requirement = level.need
    if requirement is None or requirement.min_headroom is None:
        return KeyFigure("Headroom", UNKNOWN, "No limits are known.")
    (share, measure), warning = requirement.min_headroom, format_cap_warning(level)
    owner = "your" if requirement.asked else f"{str(requirement.held_to).capitalize()}'s"
    limit = "monthly spend cap" if measure == SPEND else f"limit for {MEASURES[measure]} a minute"
    detail = f"{'Above' if share < 0 else 'Left under'} {owner} {limit}."
    if warning and measure != SPEND:
        detail += f" {warning}"
    return KeyFigure("Headroom", format_headroom(share), detail, share < 0 or bool(warning))
