"""Cost by class of token, and by cause of miss."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import offset_copy

from sim.errors import InputError
from sim.policy import NO_CACHING
from sim.results.audit import Audit
from sim.results.compare import Comparison, PolicyCost
from sim.units import format_count, format_quantity, format_usd
from sim.views.charts import colors
from sim.views.charts.bars import (
    BAR_HEIGHT,
    ESTIMATE_NOTE,
    INCOMPLETE_NOTE,
    TOKEN_CLASSES,
    draw_stacked_bars,
    label_bars,
)
from sim.views.charts.canvas import (
    LegendEntries,
    add_header,
    check_result_type,
    prepare_axes,
)
from sim.views.charts.names import label_policies, truncate_name
from sim.views.charts.tooltips import Tooltips
from sim.views.pages.common import is_estimate
from sim.views.text.audit import format_cause
from sim.views.text.wording import format_span, format_usd_range, list_stated_costs

_MAX_BAR_COUNT = 12


def cost_by_class(result: Comparison | Audit, ax: Axes | None = None) -> Axes:
    """Draw each policy's bill, or the bill of an audit, by class of token."""
    check_result_type(result, Comparison | Audit)
    if isinstance(result, Audit):
        return _draw_audited_bill(result, ax)
    return _draw_model_bills(result, ax) if result.by_model else _draw_policy_bills(result, ax)


def cost_by_cause(
    result: Comparison | Audit, ax: Axes | None = None, *, policy: str | None = None
) -> Axes:
    """Draw the cost of the cacheable tokens that were not read, by the cause of the miss.

    In a comparison, `policy` defaults to the one in use if that is known, or else the best.
    """
    check_result_type(result, Comparison | Audit)
    if isinstance(result, Comparison):
        policy = policy or result.explained or result.policies[0].policy
        return _draw_policy_misses(result, ax, policy)
    if policy is not None:
        raise InputError("An audit has only the policy that was billed. Leave out `policy`.")
    return _draw_audited_misses(result, ax)


def _draw_policy_bills(result: Comparison, ax: Axes | None) -> Axes:
    by_priority = sorted(
        result.policies, key=lambda row: (row.policy not in {result.best, NO_CACHING}, row.cost_usd)
    )
    rows = [row for row in result.policies if row in by_priority[:_MAX_BAR_COUNT]]
    labels = label_policies(row.policy for row in result.policies)
    ax = prepare_axes(ax, grid="x")
    legend = _draw_bills(
        ax,
        result,
        rows,
        [labels[row.policy] if row.runnable else f"{labels[row.policy]}*" for row in rows],
        rows.index(result.featured) if result.best else None,
    )
    title = "What does each policy cost?"
    if result.best:
        bill = _format_bill(list_stated_costs(result.featured, result.periods_per_month or 1))
        qualifier = "at least " if result.unpriced_requests else ""
        title = f"Best: {labels[result.best]}, at {qualifier}{bill} {_format_period(result)}"
    notes = [_describe_saving(result, labels), *_list_caveats(result)]
    if result.bounds:
        title = title if result.best else "Totals only bound the cost of another TTL"
        notes = ["A bar with a range shows its upper end.", *_list_caveats(result)]
    if not all(row.runnable for row in rows):
        notes.append("* For reference only.")
    if len(rows) < len(result.policies):
        notes.append(f"{len(rows)} of {len(result.policies)} policies are drawn.")
    return add_header(ax, result, title, notes, legend)


def _describe_saving(result: Comparison, labels: Mapping[str, str]) -> str:
    """Return the best policy's saving over the cheapest single TTL, or else over the runner-up."""
    saving = result.further_saving or result.single_ttl_saving
    other, usd = (saving.over, saving.usd) if saving else (result.runner_up, result.saving_usd)
    if other is None or usd is None:
        return ""
    name = labels[other] + (", the cheapest single TTL" if result.further_saving else "")
    amount = format_usd(usd * (result.periods_per_month or 1))
    if (saving or result).tie:
        return f"It ties with {name}."
    if usd <= 0:
        return f"It is a safer choice than {name}."
    return f"It {'probably ' if (saving or result).uncertain else ''}saves {amount} over {name}."


def _draw_model_bills(result: Comparison, ax: Axes | None) -> Axes:
    rows = [part.featured for part in result.by_model]
    labels = label_policies(row.policy for row in rows)
    names = [f"{truncate_name(p.model)}\n{labels[p.featured.policy]}" for p in result.by_model]
    ax = prepare_axes(ax, grid="x")
    legend = _draw_bills(ax, result, rows, names, int(np.argmin([row.cost_usd for row in rows])))
    title = f"{truncate_name(result.model)} is the cheapest model on these token counts"
    notes = ["Each is under its best policy.", *_list_caveats(result)]
    return add_header(ax, result, title, notes, legend)


def _draw_bills(
    ax: Axes,
    result: Comparison,
    rows: Sequence[PolicyCost],
    names: Sequence[str],
    best_index: int | None,
) -> LegendEntries:
    """Draw a stacked bar for each of `rows`, after a dot in its policy's color."""
    periods = result.periods_per_month or 1
    segments = {
        label: (np.array([row.cost_by_class_usd.get(name, 0) * periods for row in rows]), color)
        for name, (label, color) in TOKEN_CLASSES.items()
    }
    legend = draw_stacked_bars(ax, segments)
    bounds = [list_stated_costs(row, periods) for row in rows]
    if ranges := {index: usd for index, usd in enumerate(bounds) if len(usd) > 1}:
        lows, highs = np.transpose(list(ranges.values()))
        lines = ax.hlines(list(ranges), lows, highs, color=colors.TEXT, lw=1.3)
        legend.append((lines, "could be"))
    ends = [max(usd) for usd in bounds]
    label_bars(ax, names, ends, list(map(_format_bill, bounds)), best_index)
    values = (
        [
            f"{' '.join(name.split())}: {_format_bill(bounds[index])}",
            *(f"{k}: {format_usd(usd[index])}" for k, (usd, _) in segments.items() if usd[index]),
        ]
        for index, name in enumerate(names)
    )
    Tooltips(ax, "y", range(len(rows)), values)
    ax.set_xlabel(f"Cost {_format_period(result)}")
    ax.tick_params(axis="y", pad=16)
    gutter = offset_copy(ax.get_yaxis_transform(), ax.get_figure(root=True), -8, units="points")
    palette = colors.assign_policy_colors(row.policy for row in [*result.policies, *rows])
    dot_colors = [palette[row.policy] for row in rows]
    ax.scatter([0] * len(rows), range(len(rows)), 36, dot_colors, transform=gutter, clip_on=False)
    return legend


def _format_bill(bounds_usd: Sequence[float]) -> str:
    return format_usd_range(bounds_usd) if len(bounds_usd) > 1 else format_usd(bounds_usd[0])


def _format_period(result: Comparison) -> str:
    span = format_span(result.assumptions.period_seconds)
    return "a month" if result.periods_per_month else f"for {span}"


def _list_caveats(result: Comparison) -> list[str]:
    return [
        ESTIMATE_NOTE if is_estimate(result) else "",
        INCOMPLETE_NOTE if result.unpriced_requests or result.complete is False else "",
    ]


def _draw_policy_misses(result: Comparison, ax: Axes | None, policy: str) -> Axes:
    row, is_simulated = result.policy(policy), result.assumptions.simulated
    if not (causes := row.causes[:_MAX_BAR_COUNT]):
        raise InputError(f"There are no causes to draw: none are known for {policy}.")
    # A log's first uses do not recur each month.
    periods = (result.periods_per_month or 1) if is_simulated else 1
    ax, costs = prepare_axes(ax, grid="x"), [cause.cost_usd * periods for cause in causes]
    policies = [other.policy for other in result.policies]
    color = colors.assign_policy_colors(policies)[policy]
    ax.barh(range(len(causes)), costs, BAR_HEIGHT, color=color)
    names = [f"{c.cause}: {truncate_name(c.layer, 14)}" if c.layer else c.cause for c in causes]
    label_bars(ax, names, costs, list(map(format_usd, costs)))
    ax.set_xlabel(f"Cost above a read, {_format_period(result) if is_simulated else 'in this log'}")
    notes = [f"With {label_policies(policies)[policy]}."]
    if row.causes_estimated and not is_simulated:
        notes.append("Estimated from a sample of the requests.")
    title = f"The most expensive misses: {causes[0].cause}"
    return add_header(ax, result, title, [*notes, *_list_caveats(result)])


def _draw_audited_misses(result: Audit, ax: Axes | None) -> Axes:
    if not (misses := result.misses[:_MAX_BAR_COUNT]):
        raise InputError("This audit found no misses to draw. A usage report cannot show any.")
    ax = prepare_axes(ax, grid="x")
    paid = np.array([miss.cost_usd or 0 for miss in misses])
    avoidable = np.clip([miss.avoidable_usd or 0 for miss in misses], 0, paid)
    legend = draw_stacked_bars(
        ax, {"avoidable": (avoidable, colors.WRITE), "the rest": (paid - avoidable, colors.OUTPUT)}
    )
    amounts = [
        f"{format_usd(miss.cost_usd)} in {format_quantity(format_count(miss.requests), 'request')}"
        for miss in misses
    ]
    names = list(map(format_cause, misses))
    label_bars(ax, names, paid.tolist(), amounts)
    ax.set_xlabel("Paid for the tokens that missed")
    title = f"The most expensive misses: {names[0]}, at {format_usd(misses[0].cost_usd)}"
    if misses[0].cost_usd is None:
        title = "The cost of the misses is unknown"
    notes = [
        f"Input cost {format_usd(result.input_cost_usd)} in all.",
        "" if result.complete else INCOMPLETE_NOTE,
    ]
    return add_header(ax, result, title, notes, legend)


def _draw_audited_bill(result: Audit, ax: Axes | None) -> Axes:
    ax, names, bar_colors = prepare_axes(ax, grid="x"), [], []
    for name in result.cost_by_class:
        token_class, _, tier = (name, "", "") if name in TOKEN_CLASSES else name.partition("_")
        label, color = TOKEN_CLASSES[token_class]
        names.append(f"{truncate_name(tier)} writes" if tier else label)
        bar_colors.append(color)
    costs = [usd or 0 for usd in result.cost_by_class.values()]
    ax.barh(range(len(costs)), costs, BAR_HEIGHT, color=bar_colors)
    label_bars(ax, names, costs, list(map(format_usd, result.cost_by_class.values())))
    seconds = result.assumptions.period_seconds
    ax.set_xlabel(f"Cost for {format_span(seconds)}" if seconds else "Cost")
    title = f"The bill is {format_usd(result.cost_usd)}"
    if result.cost_usd:
        title += f", {max(costs) / result.cost_usd:.1%} of it for {names[np.argmax(costs)]}"
    notes = [
        f"{result.hit_rate:.1%} of input tokens were read from the cache.",
        "" if result.complete else INCOMPLETE_NOTE,
    ]
    return add_header(ax, result, title, notes)
