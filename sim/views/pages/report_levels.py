"""A report's levels of traffic: their table, their policies in words, and their limits."""

import math
from collections.abc import Callable, Iterable, Sequence

from sim.results.capacity import SPEND
from sim.results.levels import Bill, ScaleLevel, TierRequirement
from sim.results.report import BASE_LEVEL_INDEX
from sim.units import format_usd
from sim.views.blocks import Table, Text
from sim.views.pages.capacity import format_headroom, format_measure
from sim.views.pages.common import build_table
from sim.views.text.capacity import explain_insufficient_tier
from sim.views.text.policies import format_instruction
from sim.views.text.report_amounts import UNKNOWN, format_stated_bill
from sim.views.text.wording import format_usd_range, join_words, lowercase_first


def build_level_table(levels: Sequence[ScaleLevel]) -> Table:
    is_monthly = any(level.bill and level.bill.monthly for level in levels)
    tightest = [level.need and level.need.min_headroom for level in levels]
    columns = {
        "traffic": list(map(format_factor, levels)),
        "a month" if is_monthly else "cost": [format_stated_bill(level.bill) for level in levels],
        "9 months in 10": [format_bill_range(level.bill) for level in levels],
        "tier needed": [format_tier(level.need) for level in levels],
        "headroom": [format_headroom(pair[0]) if pair else UNKNOWN for pair in tightest],
        "tightest": [format_measure(pair[1]) if pair else "" for pair in tightest],
    }
    return build_table(columns, ["traffic"], best=BASE_LEVEL_INDEX)


def build_level_policies(levels: Sequence[ScaleLevel]) -> list[Text]:
    """Return a sentence for each policy that is the best at some of `levels`."""
    factors_by_policy = _group_factors(levels, lambda level: [level.best])
    return [
        Text(f"At {scope}, {lowercase_first(format_instruction(policy))}.")
        for policy, factors in factors_by_policy.items()
        for scope in ["every level" if len(factors) == len(levels) else join_words(factors)]
    ]


def build_level_notes(levels: Sequence[ScaleLevel]) -> list[Text]:
    """Return each distinct note with its levels."""
    factors_by_note = _group_factors(levels, lambda level: [level.note, format_cap_warning(level)])
    return [Text(f"{', '.join(at)}: {note}", "note") for note, at in factors_by_note.items()]


def build_headroom_note(levels: Sequence[ScaleLevel]) -> list[Text]:
    """Return which limits the headroom of `levels` is against, if they have any."""
    requirement = levels[BASE_LEVEL_INDEX].need
    if not (requirement and requirement.min_headroom):
        return []
    if requirement.asked:
        limits = "the limits that you gave"
    elif len({level.need.held_to for level in levels if level.need}) > 1:
        limits = "the tier needed at each level"  # only in a report that an earlier release saved
    else:
        limits = f"the {str(requirement.held_to).capitalize()} tier at every level"
    if cap_usd := requirement.caps_usd.get(requirement.held_to or ""):
        limits += f", with its spend cap of ${cap_usd:,.0f} a month"
    return [Text(f"Headroom is the share left of the tightest limit, against {limits}.", "note")]


def format_cap_warning(level: ScaleLevel) -> str:
    """Return a warning if the bill exceeds the cap of the tier that the headroom is against."""
    requirement, bill = level.need, level.bill
    if not (requirement and bill and (tier := requirement.held_to)):
        return ""
    # A total's bill includes other providers', which its `spend_headroom` leaves out.
    is_within_cap = bill.usd <= requirement.caps_usd.get(tier, math.inf)
    if is_within_cap or (requirement.spend_headroom or 0) > 0:
        return ""
    return (
        f"The bill is too high, as {explain_insufficient_tier(tier, SPEND, requirement.caps_usd)}."
    )


def format_factor(level: ScaleLevel) -> str:
    return f"{level.factor:g}x"


def format_bill_range(bill: Bill | None) -> str:
    """Return the range of `bill`, or an empty string if it has none or its ends round alike."""
    ends = bill.range_usd if bill else None
    return format_usd_range(ends) if len(set(map(format_usd, ends or ()))) > 1 else ""


def format_tier(requirement: TierRequirement | None) -> str:
    return requirement.tier.capitalize() if requirement and requirement.tier else UNKNOWN


def _group_factors(
    levels: Sequence[ScaleLevel], list_keys: Callable[[ScaleLevel], Iterable[str | None]]
) -> dict[str, list[str]]:
    """Return the factors of `levels`, by each of their keys that is not empty."""
    factors: dict[str, list[str]] = {}
    for level in levels:
        for key in filter(None, list_keys(level)):
            factors.setdefault(key, []).append(format_factor(level))
    return factors
