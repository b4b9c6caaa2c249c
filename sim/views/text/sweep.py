"""The verdict of `sweep`: the cheapest single TTL along the axis, then the source's own point."""

from collections.abc import Sequence

from sim.policy import NO_CACHING
from sim.results.sweep import Axis, OptimalInterval, Sweep, TrafficLevel, Unit
from sim.traffic.values import COMPACTION_THRESHOLDS
from sim.units import SECOND, format_count, format_duration, format_number, format_rate, format_usd
from sim.views.text.policies import is_self_explanatory, name_policy, summarize_policy
from sim.views.text.wording import format_usd_range, join_words


def add_text(result: Sweep) -> Sweep:
    """A sweep stores no sentence but its notes."""
    return result


def format_value(value: float, unit: Unit) -> str:
    """Return a value of an axis as a user would type it."""
    if unit == "per hour":
        return format_rate(value)
    if unit == "seconds":
        step = 60 if value >= 1800 else 1 if value >= 10 else 0.01
        return format_duration(round(round(value / step) * step * SECOND))
    return format_count(value) if value >= 10_000 else format_number(value)


def format_axis_value(axis: Axis, value: float) -> str:
    is_off = axis.name in COMPACTION_THRESHOLDS and not value
    return "off" if is_off else format_value(value, axis.unit)


def format_named_value(axis: Axis, value: float) -> str:
    text = format_axis_value(axis, value)
    return text if axis.name == "rate" else f"{axis.name} {text}"


def format_interval(
    interval: OptimalInterval, intervals: Sequence[OptimalInterval], unit: Unit
) -> str:
    low, high = format_value(interval.low, unit), format_value(interval.high, unit)
    if len(intervals) == 1:
        return "over this whole range"
    if interval is intervals[0]:
        return f"below {high}"
    return f"above {low}" if interval is intervals[-1] else f"from {low} to {high}"


def list_compared_single_ttls(result: Sweep) -> list[str]:
    """Return `none` and the sold TTLs that have curves, if `best_single_ttl` is among those."""
    sold = [name for name in result.policies if name not in result.hypothetical]
    singles = [name for name in sold if is_self_explanatory(name)]
    winners = {interval.policy for interval in result.best_single_ttl}
    return singles if len(singles) > 1 and winners and winners <= set(singles) else []


def get_single_ttl_rank(result: Sweep) -> str:
    """Return the adjective for `best_single_ttl`, which is chosen by regret over a wide range."""
    singles = list_compared_single_ttls(result)
    has_range = any(cell.wide_range_usd for cell in result.cells if cell.policy in singles)
    return "safest" if has_range else "cheapest"


def format_verdict(result: Sweep) -> str:
    axis, intervals, subject = result.axis, result.best, "The best policy"
    if singles := list_compared_single_ttls(result):
        intervals = result.best_single_ttl
        rank = get_single_ttl_rank(result)
        subject = f"Of {join_words(list(map(summarize_policy, singles)))}, the {rank}"
    if len(axis.values) == 1:
        clauses = [
            f"{name_policy(intervals[0].policy)} at {format_named_value(axis, axis.values[0])}"
        ]
    else:
        clauses = [
            f"{name_policy(i.policy)} {format_interval(i, intervals, axis.unit)}" for i in intervals
        ]
    suffix = "" if axis.name == "rate" or len(intervals) == 1 else f", as {axis.name} rises"
    text = f"{subject} is {join_words(clauses)}{suffix}. {_describe_own_point(result)}"
    if result.varies_setting and result.list_best_cells()[1:]:
        text += f" {describe_lowest_bill(result)}."
    return text


def describe_lowest_bill(result: Sweep) -> str:
    cell = min(result.list_best_cells(), key=lambda cell: cell.monthly_usd or 0)
    return (
        f"The lowest bill in this range is about {format_usd(cell.monthly_usd)} a month, at "
        f"{format_named_value(result.axis, cell.value)}"
    )


def _describe_own_point(result: Sweep) -> str:
    here, own = f"You are at {format_named_value(result.axis, result.axis.own)}", result.own
    if own is None:
        is_inside = result.axis.values[0] <= result.axis.own <= result.axis.values[-1]
        return f"{here}." if is_inside else f"{here}, outside this range."
    text = f"{here}, where the best policy is {name_policy(own.best)}"
    if ties := [name for name in own.ties if is_self_explanatory(name)]:
        text += f", which ties with {join_words(list(map(summarize_policy, ties)))}"
    return f"{text}{_format_bills(own)}."


def _format_bills(level: TrafficLevel) -> str:
    cells = {cell.policy: cell for cell in level.cells}
    if (best := cells.get(level.best)) is None or best.monthly_usd is None:
        return ""
    usd = {
        name: format_usd_range(cell.wide_range_usd) or format_usd(cell.monthly_usd)
        for name, cell in cells.items()
    }
    others = [
        name
        for name in dict.fromkeys([level.best_single_ttl, NO_CACHING])
        if name and name != level.best
    ]
    bills = [f"{usd[name]} with {summarize_policy(name)}" for name in others]
    return f": {'' if best.wide_range_usd else 'about '}{usd[level.best]} a month" + (
        f", against {join_words(bills)}" if bills else ""
    )
