"""A forecast's monthly bills, against the budget and the provider's limits."""

from collections.abc import Iterator, Sequence
from itertools import cycle, groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from sim.results.forecast import ForecastMonth, GrowthForecast
from sim.units import format_number, format_usd
from sim.views.charts import colors, ticks
from sim.views.charts.canvas import LegendEntries, add_header, check_result_type, prepare_axes
from sim.views.charts.labels import CENTERED, LabelLayout
from sim.views.charts.names import (
    format_omitted_count,
    label_policies,
    list_omitted_winners,
    truncate_name,
)
from sim.views.charts.tooltips import Tooltips
from sim.views.text.completeness import list_incompleteness
from sim.views.text.forecast import format_growth, format_total, name_exceeded_rate_limits
from sim.views.text.wording import capitalize_first, format_usd_range

_BAR_WIDTH = 0.72
_MAX_LIMIT_TO_BILL_RATIO = 2
"""A higher limit is stated and not drawn, since it would flatten the bills."""
_TOP_MARGIN = 1.16
"""It leaves room for the tiers' names."""


def monthly_bills(result: GrowthForecast, ax: Axes | None = None) -> Axes:
    """Draw each month's bill and its range, with the budget, the spend cap and the tier.

    The bars are colored by the best policy or, with several workloads, stacked by workload.
    """
    check_result_type(result, GrowthForecast)
    ax = prepare_axes(ax)
    draw_bars = _draw_workload_bars if len(result.workloads) > 1 else _draw_policy_bars
    legend = [*draw_bars(ax, result), *_draw_ranges(ax, result.billed_months)]
    max_usd = max(max(m.monthly_usd or 0, *m.interval_usd or [0]) for m in result.billed_months)
    ax.set_ylim(0, _TOP_MARGIN * (max_usd or 1))
    ax.set_xlim(0.5, len(result.months) + 0.5)
    notes = [
        f"Traffic {format_growth(result.growth)}, with the best policy.",
        *_draw_dollar_limits(ax, result, max_usd, legend),
        *list_incompleteness(result.assumptions.note_codes),
    ]
    legend += [*_mark_rate_limit(ax, result), *_shade_omitted_months(ax, result.months)]
    _label_tiers(ax, result.months)
    numbers = [month.month for month in result.months]
    Tooltips(ax, "x", numbers, (_list_values(result, month) for month in result.months))
    ax.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    ticks.set_linear_ticks(ax.yaxis, ticks.format_dollars)
    ax.set(xlabel="Month", ylabel="Bill a month")
    return add_header(ax, result, _format_title(result), notes, legend)


def _list_values(result: GrowthForecast, month: ForecastMonth) -> Iterator[str]:
    yield f"Month {month.month}: {format_usd(month.monthly_usd)}"
    yield f"{format_number(month.scale)}x the traffic"
    if month.interval_usd:
        yield f"9 months in 10: {format_usd_range(month.interval_usd)}"
    for workload in result.workloads if len(result.workloads) > 1 else ():
        usd = workload.months[month.month - 1].monthly_usd
        yield f"{truncate_name(workload.name)}: {format_usd(usd)}"
    if month.tier:
        yield f"{month.tier.capitalize()} tier"


def _format_title(result: GrowthForecast) -> str:
    title = capitalize_first(format_total(result))
    number = result.budget_exceeded_month
    return f"{title}, and over budget in month {number}" if number else title


def _draw_policy_bars(ax: Axes, result: GrowthForecast) -> LegendEntries:
    labels = label_policies(str(month.policy) for month in result.billed_months)
    omitted = list_omitted_winners(labels, [str(result.months[0].policy)])
    named = [policy for policy in labels if policy not in omitted]
    groups = [([p], c, labels[p]) for p, c in colors.assign_policy_colors(named).items()]
    if omitted:
        groups.append((omitted, colors.OTHER_POLICIES, format_omitted_count(omitted)))
    legend: LegendEntries = []
    for policies, color, label in groups:
        bills = {m.month: m.monthly_usd or 0 for m in result.months if m.policy in policies}
        legend.append((ax.bar(list(bills), list(bills.values()), _BAR_WIDTH, color=color), label))
    return legend


def _draw_workload_bars(ax: Axes, result: GrowthForecast) -> LegendEntries:
    numbers = [month.month for month in result.billed_months]
    legend: LegendEntries = []
    bottoms = np.zeros(len(numbers))
    for workload, color in zip(result.workloads, cycle(colors.WORKLOADS)):
        bills = np.array([workload.months[number - 1].monthly_usd for number in numbers])
        bars = ax.bar(numbers, bills, _BAR_WIDTH, bottom=bottoms, color=color)
        legend.append((bars, truncate_name(workload.name)))
        bottoms = bottoms + bills
    return legend


def _draw_ranges(ax: Axes, months: Sequence[ForecastMonth]) -> LegendEntries:
    if not (ranges := {month.month: month.interval_usd for month in months if month.interval_usd}):
        return []
    lows, highs = zip(*ranges.values(), strict=True)
    return [(ax.vlines(list(ranges), lows, highs, color=colors.TEXT, lw=1.4), "9 months in 10")]


def _draw_dollar_limits(
    ax: Axes, result: GrowthForecast, max_usd: float, legend: LegendEntries
) -> list[str]:
    """Draw the budget and the cap, append them to `legend`, and return the subtitle's notes."""
    cap_name = f"{(result.limit_tier or '').capitalize()} tier's spend cap"
    notes = []
    for name, usd, style in (
        ("budget", result.budget_usd, "solid"),
        (cap_name, result.spend_cap_usd, "dashed"),
    ):
        if usd is None:
            continue
        if usd > _MAX_LIMIT_TO_BILL_RATIO * max_usd:
            notes.append(f"The {name}, {format_usd(usd)}, is far above.")
            continue
        ax.set_ylim(0, max(ax.get_ylim()[1], _TOP_MARGIN * usd))
        line = ax.axhline(usd, color=colors.WARNING, lw=1.4, linestyle=style, zorder=4)
        legend.append((line, f"{name} ({format_usd(usd)})"))
    return notes


def _mark_rate_limit(ax: Axes, result: GrowthForecast) -> LegendEntries:
    if not (number := result.rate_limit_exceeded_month):
        return []
    month = result.months[number - 1]
    usd = max(month.monthly_usd or 0, *month.interval_usd or [0]) + 0.035 * ax.get_ylim()[1]
    (marker,) = ax.plot(number, usd, "v", color=colors.WARNING, zorder=5)
    return [(marker, f"first over the limit on {name_exceeded_rate_limits(month)}")]


def _shade_omitted_months(ax: Axes, months: Sequence[ForecastMonth]) -> LegendEntries:
    spans = [
        ax.axvspan(m.month - 0.5, m.month + 0.5, fc="none", ec=colors.AXIS, hatch="//", lw=0)
        for m in months
        if m.monthly_usd is None
    ]
    return [(spans[0], "not simulated")] if spans else []


def _label_tiers(ax: Axes, months: Sequence[ForecastMonth]) -> None:
    """Name the required tier above each run of months, with a line where it changes."""
    layout, top = LabelLayout(ax), ax.get_ylim()[1]
    for tier, run in groupby(months, lambda month: month.tier):
        if tier is None:
            continue
        numbers = [month.month for month in run]
        if numbers[0] > 1:
            ax.axvline(numbers[0] - 0.5, color=colors.AXIS, lw=0.9, dashes=(2, 2))
        center = (numbers[0] + numbers[-1]) / 2, 0.965 * top
        text = f"{tier.capitalize()}{' tier' if numbers[1:] else ''}"
        layout.add_label(text, center, CENTERED, color=colors.MUTED)
