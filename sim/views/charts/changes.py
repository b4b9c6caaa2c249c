"""What a change does to the bill: between two cases, or along a setting."""

import numpy as np
from matplotlib.axes import Axes

from sim.errors import InputError
from sim.results.diff import Diff
from sim.results.sweep import Sweep
from sim.results.verify import Verification
from sim.units import format_usd
from sim.views.charts import colors, parameters, ticks
from sim.views.charts.bars import (
    BAR_HEIGHT,
    ESTIMATE_NOTE,
    INCOMPLETE_NOTE,
    TOKEN_CLASSES,
    draw_stacked_bars,
    label_bars,
)
from sim.views.charts.canvas import LegendEntries, add_header, check_result_type, prepare_axes
from sim.views.charts.labels import LabelLayout
from sim.views.charts.names import label_policies
from sim.views.pages.common import is_estimate
from sim.views.text.sweep import describe_lowest_bill
from sim.views.text.wording import format_signed_usd


def bill_change(result: Diff | Verification, ax: Axes | None = None) -> Axes:
    """Draw a diff's two bills by class of token, or a verified bill beside its two estimates."""
    check_result_type(result, Diff | Verification)
    ax = prepare_axes(ax, grid="x")
    return _draw_diff(result, ax) if isinstance(result, Diff) else _draw_verification(result, ax)


def bill_curve(result: Sweep, ax: Axes | None = None) -> Axes:
    """Draw the monthly bills at each value of the sweep at which `compare` was run."""
    check_result_type(result, Sweep)
    if not (bills := result.list_best_cells()):
        raise InputError("This sweep has no monthly bills. List its values, and omit `samples=`.")
    ax, values = prepare_axes(ax), [cell.value for cell in bills]
    levels = [level for level in result.levels if level.cells[0].value in values]
    single_ttls = list(dict.fromkeys(filter(None, (level.best_single_ttl for level in levels))))
    labels, legend = label_policies(single_ttls), LegendEntries()
    for policy, color in colors.assign_policy_colors(single_ttls).items():
        usd = [c.monthly_usd or 0 for level in levels for c in level.cells if c.policy == policy]
        legend.append((ax.plot(values, usd, color=color, marker="o", ms=4)[0], labels[policy]))
    if single_ttls != list(dict.fromkeys(cell.policy for cell in bills)) or single_ttls[1:]:
        usd = [cell.monthly_usd or 0 for cell in bills]
        line = ax.plot(values, usd, color=colors.TEXT, marker="o", ms=4, ls="--")[0]
        legend.append((line, "the best policy"))
    parameters.configure_axis(ax.xaxis, result.axis)
    ticks.set_linear_ticks(ax.yaxis, ticks.format_dollars)
    ax.set(ylim=(0, ax.get_ylim()[1] * 1.1), ylabel="Cost a month")
    parameters.mark_source(ax, result.axis, LabelLayout(ax))
    notes = [parameters.describe_method(result), "" if result.complete else INCOMPLETE_NOTE]
    if result.axis.name.startswith("compact-"):
        notes.append("Answer quality is not modelled.")
    return add_header(ax, result, describe_lowest_bill(result), notes, legend)


def _draw_diff(result: Diff, ax: Axes) -> Axes:
    sides = result.baseline, result.candidate
    segments = {
        label: (np.array([side.cost_by_class_usd.get(name, 0.0) for side in sides]), color)
        for name, (label, color) in TOKEN_CLASSES.items()
    }
    legend, bills = draw_stacked_bars(ax, segments), [side.bill_usd for side in sides]
    label_bars(ax, ["baseline", "candidate"], bills, list(map(format_usd, bills)))
    period = "for these logs" if result.baseline.monthly_usd is None else "a month"
    ax.set_xlabel(f"Cost {period}")
    notes = [
        ESTIMATE_NOTE if is_estimate(result) else "",
        "" if result.complete else INCOMPLETE_NOTE,
    ]
    title = f"The bill changes by {format_signed_usd(result.delta_usd)} {period}"
    return add_header(ax, result, title, notes, legend)


def _draw_verification(result: Verification, ax: Axes) -> Axes:
    savings = [0, result.predicted_saving_usd, result.realized_saving_usd]
    bills = [result.old_policy_usd - usd for usd in savings]
    ax.barh(range(3), bills, BAR_HEIGHT, color=[colors.OUTPUT, colors.OUTPUT, colors.READ])
    names = ["old policy", "intended policy", "as billed"]
    label_bars(ax, names, bills, list(map(format_usd, bills)), bold_index=2)
    period = "a month" if result.savings_period == "month" else "in the later period"
    ax.set_xlabel(f"Cost {period}")
    realized, predicted = map(format_usd, (result.realized_saving_usd, result.predicted_saving_usd))
    notes = [
        "All are of the later traffic, and the first two are estimates.",
        "" if result.complete else INCOMPLETE_NOTE,
    ]
    return add_header(ax, result, f"Saved {realized} {period}, of {predicted} predicted", notes)
