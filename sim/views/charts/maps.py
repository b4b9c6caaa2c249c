"""Sweeps as maps: cost by TTL, and the best policy over two parameters."""

import textwrap
from bisect import bisect_left, bisect_right
from collections import Counter
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import Bbox, TransformedBbox

from sim.arrays import Bools, Floats, Ints
from sim.errors import InputError
from sim.policy import NO_CACHING
from sim.results.sweep import Axis, HeatMap, Sweep
from sim.views.charts import colors, parameters, ticks
from sim.views.charts.canvas import SMALL_FONT_SIZE, add_header, check_result_type, prepare_axes
from sim.views.charts.labels import CENTERED, LabelLayout
from sim.views.charts.names import (
    format_omitted_count,
    label_policies,
    list_omitted_winners,
    truncate_name,
)
from sim.views.text.sweep import format_value
from sim.views.text.wording import capitalize_first

_SAVING_COLORMAP = LinearSegmentedColormap.from_list("saving", ["#e6f4f1", "#80cdc1", "#238b81"])
_LOSS_COLORMAP = LinearSegmentedColormap.from_list("loss", ["#f8eed6", "#dfc27d", "#bf812d"])
"""After ColorBrewer's BrBG."""
_MAX_VECTOR_CELL_COUNT = 1000
_INTERPOLATED_COLUMN_COUNT = 200
_REGION_LABEL_LINE_LENGTH = 18


def heat_map(result: Sweep, ax: Axes | None = None) -> Axes:
    """Draw input cost by TTL along the sweep, with the contour on which caching breaks even."""
    check_result_type(result, Sweep)
    if not (grid := result.heat_map) or not grid.ttls:
        raise InputError("This sweep has no heat map. That requires one axis, and some TTLs.")
    # Rounding keeps float error from moving a cost across a contour level.
    ax, costs = prepare_axes(ax, grid=None), np.round(grid.relative_cost, 6)
    levels, surface = _choose_contour_levels(costs), _build_surface(result.axis, costs)
    saving_band_count = sum(level < 1 for level in levels[:-1])
    band_colors = [
        *_SAVING_COLORMAP(np.linspace(0, 1, saving_band_count)[::-1]),
        *_LOSS_COLORMAP(np.linspace(0, 1, len(levels) - 1 - saving_band_count)),
    ]
    bands = ax.contourf(*surface, levels, colors=band_colors)
    color_bar = ax.figure.colorbar(bands, cax=ax.inset_axes((1.025, 0, 0.03, 1)), ticks=levels)
    color_bar.ax.yaxis.set_major_formatter(lambda level, _: ticks.format_percent(level))
    color_bar.ax.tick_params(
        which="both", length=0, labelsize=SMALL_FONT_SIZE, labelcolor=colors.MUTED
    )
    color_bar.ax.spines[:].set_color(colors.AXIS)
    parameters.configure_axis(ax.xaxis, result.axis)
    _configure_ttl_axis(ax, grid)
    legend = []
    if costs.min() < 1 < costs.max():
        ax.contour(*surface, [1], colors=colors.TEXT, linewidths=1.6)
        legend.append((Line2D([], [], color=colors.TEXT, lw=1.6), "break-even with no caching"))
    parameters.mark_source(ax, result.axis, LabelLayout(ax))
    notes = ["Input cost (no caching = 100%).", "* Not sold." if any(grid.hypothetical) else ""]
    return add_header(ax, result, _format_heat_map_title(result, grid, costs), notes, legend)


def _choose_contour_levels(costs: Floats) -> list[float]:
    """Return round levels that enclose `costs`, with 1 among them if it is in range."""
    low, high = float(costs.min()), float(costs.max())
    if low == high:
        low, high = 0.9 * low, 1.1 * high or 1
    below = _list_enclosing_levels(low, min(high, 1), band_count=6) if low < 1 else []
    above = _list_enclosing_levels(max(low, 1), high, band_count=4) if high > 1 else []
    return sorted({*below, *above})


def _list_enclosing_levels(low: float, high: float, band_count: int) -> list[float]:
    if high < 4 * low or low <= 0:
        linear = MaxNLocator(band_count, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high)
        return [round(float(level), 12) for level in linear]
    mantissas = (1, 2, 3, 5, 7.5) if high < 15 * low else (1, 2, 5) if high < 500 * low else (1,)
    levels = [round(m * 10.0**exponent, 12) for exponent in range(-7, 9) for m in mantissas]
    return levels[bisect_right(levels, low) - 1 : bisect_left(levels, high) + 1]


def _build_surface(axis: Axis, costs: Floats) -> tuple[Floats, Floats, Floats]:
    """Return x, y and cost, interpolated along `axis` and stepped between TTLs, as prices are."""
    values = np.array(axis.values)
    low, high = values[[0, -1]] if len(values) > 1 else _compute_cell_edges(axis)
    space_evenly = np.geomspace if axis.logarithmic else np.linspace
    x = np.union1d(space_evenly(low, high, _INTERPOLATED_COLUMN_COUNT), values)
    to_position = np.log if axis.logarithmic else np.asarray
    rows = np.array([np.interp(to_position(x), to_position(values), row) for row in costs])
    y = np.add.outer(np.arange(len(costs)), (-0.499, 0.499)).ravel()
    return x, y, rows.repeat(2, axis=0)


def _configure_ttl_axis(ax: Axes, grid: HeatMap) -> None:
    """Label the rows that fit, with priority for the TTLs that are sold."""
    stride = len(grid.ttls) // max(ax.yaxis.get_tick_space(), 1) + 1
    labels: dict[float, str] = {}
    for row in sorted(range(len(grid.ttls)), key=grid.hypothetical.__getitem__):
        if all(abs(row - other) >= stride for other in labels):
            labels[row] = truncate_name(grid.ttls[row]) + ("*" if grid.hypothetical[row] else "")
    ticks.set_labeled_ticks(ax.yaxis, labels)
    ax.set_ylabel("TTL")


def _format_heat_map_title(result: Sweep, grid: HeatMap, costs: Floats) -> str:
    if costs.max() < 1:
        return "Every TTL here costs less than no caching"
    if costs.min() >= 1:
        return "No TTL pays here"
    sold = [
        ttl for ttl, is_unsold in zip(grid.ttls, grid.hypothetical, strict=True) if not is_unsold
    ]
    clauses = []
    for ttl in sold[:2]:
        crossings = [c for c in result.break_even if {*c.between} == {NO_CACHING, ttl}]
        if len(crossings) == 1:
            side = "above" if crossings[0].between[0] == NO_CACHING else "below"
            value = format_value(crossings[0].value, result.axis.unit)
            clauses.append(f"{truncate_name(ttl)} pays {side} {value}")
    return ", and ".join(clauses) or "Where does each TTL pay for itself?"


def winner_map(result: Sweep, ax: Axes | None = None) -> Axes:
    """Draw the best policy at each point of a sweep over two parameters."""
    check_result_type(result, Sweep)
    first, second = result.axis, result.second_axis
    if not (second and result.winners):
        raise InputError("This sweep has one axis. Draw it with break_even, or sweep two.")
    ax = prepare_axes(ax, grid=None)
    cell_counts = Counter(name for row in result.winners for name in row)
    names = [name for name, _ in cell_counts.most_common()]
    labels = label_policies(names)
    omitted = list_omitted_winners(labels, required=names[:1])
    named = [name for name in names if name not in omitted]
    palette = colors.assign_policy_colors(named) | dict.fromkeys(omitted, colors.OTHER_POLICIES)
    indexes = np.array([[names.index(name) for name in row] for row in result.winners])
    x_edges, y_edges = _compute_cell_edges(first), _compute_cell_edges(second)
    ax.pcolormesh(
        x_edges,
        y_edges,
        indexes,
        cmap=ListedColormap([palette[name] for name in names]),
        vmin=-0.5,
        vmax=len(names) - 0.5,
        edgecolors="face",
        linewidth=0.3,
        rasterized=indexes.size > _MAX_VECTOR_CELL_COUNT,
    )
    ax.set(xlim=x_edges[[0, -1]], ylim=y_edges[[0, -1]])
    parameters.configure_axis(ax.xaxis, first)
    parameters.configure_axis(ax.yaxis, second)
    _draw_region_borders(ax, x_edges, y_edges, indexes)

    layout = LabelLayout(ax)
    if parameters.contains_source(first) and parameters.contains_source(second):
        point = first.own, second.own
        ax.plot(*point, "o", ms=7, mfc=colors.BACKGROUND, mec=colors.TEXT, mew=1.5, zorder=11)
        layout.add_label(parameters.SOURCE_LABEL, point, weight="bold")
    for name in named:
        _label_region(ax, result, indexes == names.index(name), labels[name], palette[name], layout)
    pair = f"{parameters.format_parameter(first)} and {parameters.format_parameter(second)}"
    title = f"Which policy is best, by {pair}?"
    if len(names) == 1:
        title = capitalize_first(f"{labels[names[0]]} is best at every {pair} here")
    legend = [(Patch(color=palette[name]), labels[name]) for name in named]
    if omitted:
        legend.append((Patch(color=colors.OTHER_POLICIES), format_omitted_count(omitted)))
    return add_header(ax, result, title, [parameters.describe_method(result)], legend)


def _compute_cell_edges(axis: Axis) -> Floats:
    positions = np.log(axis.values) if axis.logarithmic else np.array(axis.values, dtype=float)
    halves = np.diff(positions) / 2 if len(positions) > 1 else np.array([0.5])
    edges = np.r_[positions[0] - halves[0], positions[:-1] + halves, positions[-1] + halves[-1]]
    values: Floats = np.exp(edges) if axis.logarithmic else edges
    return values


def _draw_region_borders(ax: Axes, x_edges: Floats, y_edges: Floats, indexes: Ints) -> None:
    """Draw white lines between unequal `indexes`, which separate the regions without color."""
    style: dict[str, Any] = {"color": colors.BACKGROUND, "linewidth": 1.2}
    rows, columns = np.nonzero(np.diff(indexes, axis=1))
    ax.vlines(x_edges[columns + 1], y_edges[rows], y_edges[rows + 1], **style)
    rows, columns = np.nonzero(np.diff(indexes, axis=0))
    ax.hlines(y_edges[rows + 1], x_edges[columns], x_edges[columns + 1], **style)


def _label_region(
    ax: Axes, result: Sweep, region: Bools, label: str, background: str, layout: LabelLayout
) -> None:
    """Write `label` at the innermost cell of `region`, if it fits in the region's bounding box."""
    assert result.second_axis
    rows, columns = np.nonzero(region)
    x_range = _compute_cell_edges(result.axis)[[columns.min(), columns.max() + 1]]
    y_range = _compute_cell_edges(result.second_axis)[[rows.min(), rows.max() + 1]]
    row, column = _find_innermost_cell(region)
    wrapped = textwrap.fill(label, _REGION_LABEL_LINE_LENGTH, break_on_hyphens=False)
    for text in dict.fromkeys([wrapped, label]):
        layout.add_label(  # the two overlap, so at most one is shown
            text,
            (result.axis.values[column], result.second_axis.values[row]),
            CENTERED,
            bounds=TransformedBbox(Bbox(np.transpose([x_range, y_range])), ax.transData),
            color=colors.choose_text_color(background),
            weight="bold",
            bbox=None,
        )


def _find_innermost_cell(region: Bools) -> tuple[int, int]:
    """Return the row and the column of the cell that is farthest from the border of `region`."""
    from scipy.ndimage import distance_transform_edt

    distances = distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]
    cells = np.argwhere(distances == distances.max())
    row, column = cells[len(cells) // 2]
    return row, column
