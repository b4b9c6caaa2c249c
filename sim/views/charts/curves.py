"""The break-even chart: each policy's cost along one axis, and where the best policy changes."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle
from matplotlib.transforms import (
    Bbox,
    ScaledTranslation,
    TransformedBbox,
    blended_transform_factory,
)

from sim.errors import InputError
from sim.policy import NO_CACHING
from sim.results.sweep import Crossing, Sweep
from sim.views.charts import colors, parameters, ticks
from sim.views.charts.canvas import LegendEntries, add_header, check_result_type, prepare_axes
from sim.views.charts.labels import ABOVE, ADJACENT_OR_DISTANT, CENTERED, LabelLayout
from sim.views.charts.names import format_omitted_count, label_policies, list_omitted_winners
from sim.views.charts.tooltips import Tooltips
from sim.views.text.policies import is_self_explanatory, summarize_policy
from sim.views.text.sweep import (
    format_interval,
    format_named_value,
    format_value,
    get_single_ttl_rank,
    list_compared_single_ttls,
)
from sim.views.text.wording import join_words

_MAX_CURVE_COUNT, _MAX_CURVE_COUNT_WITH_UNSOLD = 10, 7
_MAX_MARKED_VALUE_COUNT = 6
"""A curve with at most this many points gets markers, since the lines between them are coarse."""
_MAX_TITLE_POLICY_COUNT, _MAX_PAIR_LABEL_LENGTH = 3, 22
_STRIP_HEIGHT_INCHES = 0.19
_CROSSING_STYLE: dict[str, Any] = {
    "marker": "o",
    "ms": 6,
    "mfc": colors.BACKGROUND,
    "mec": colors.TEXT,
    "mew": 1.3,
    "ls": "",
}
_CLOSED_FORM_STYLE: dict[str, Any] = {"marker": "o", "ms": 2.4, "color": colors.TEXT, "mew": 0}
_ARROW_STYLE = {"arrowstyle": "-", "color": colors.MUTED, "lw": 0.7, "shrinkA": 0, "shrinkB": 4}


class _Curve(NamedTuple):
    values: Sequence[float]
    relative_costs: Sequence[float]


def break_even(result: Sweep, ax: Axes | None = None, *, all_crossings: bool = False) -> Axes:
    """Draw each policy's input cost along the sweep, and the best policy on each interval.

    The marked break-even points are those that change the best policy or the best single TTL, and
    those of TTLs that are not sold. `all_crossings` adds those between two losing policies.
    """
    check_result_type(result, Sweep)
    if result.second_axis:
        raise InputError("This sweep has two axes. Draw it with winner_map, or sweep one.")
    return _BreakEvenChart(result, prepare_axes(ax)).draw_chart(all_crossings)


class _BreakEvenChart:
    def __init__(self, result: Sweep, ax: Axes) -> None:
        self._result, self._ax, self._layout = result, ax, LabelLayout(ax)
        self._plain = _select_plain_curves(result)
        self._searched = _build_searched_curves(result, self._plain)
        winners = [interval.policy for interval in result.best]
        own_winners = [result.own.best] if result.own else []
        self._labels = label_policies([*result.policies, *self._plain, *winners, *own_winners])
        self._omitted = list_omitted_winners(
            {name: self._labels[name] for name in self._searched},
            required={level.best for level in result.levels},
        )
        named = (name for name in [*self._plain, *winners] if name not in self._omitted)
        self._colors = colors.assign_policy_colors(named)
        self._colors |= dict.fromkeys(self._omitted, colors.OTHER_POLICIES)

    def draw_chart(self, all_crossings: bool) -> Axes:
        result, has_choice = self._result, len(self._plain) + len(self._searched) > 1
        has_strip = has_choice and len(result.axis.values) > 1 and bool(result.best)
        crossings = _select_crossings(result, all_crossings)
        crossings = [crossing for crossing in crossings if {*crossing.between} <= {*self._plain}]
        self._configure_axes()
        legend = [*self._draw_curves(), *self._draw_uncertainty()]
        parameters.mark_source(self._ax, result.axis, self._layout)
        if has_strip:
            self._draw_strip(crossings)
        legend += self._mark_crossings(crossings)
        Tooltips(self._ax, "x", result.axis.values, map(self._list_values, result.axis.values))

        notes = [parameters.describe_method(result)]
        if has_strip:
            notes.append("The strip shows the best policy.")
        if has_choice and result.own:
            here = format_named_value(result.axis, result.axis.own)
            ties = [summarize_policy(name) for name in result.own.ties if is_self_explanatory(name)]
            tie_clause = f", which ties with {join_words(ties)}" if ties else ""
            notes.append(f"Best at {here}: {self._labels[result.own.best]}{tie_clause}.")
        if self._plain.keys() & result.hypothetical:
            notes.append("* Not sold.")
        if (count := len({*result.policies, *self._plain})) > len(self._plain):
            notes.append(f"{len(self._plain)} of {count} policies are drawn.")
        title = f"How does the cost change with {parameters.format_parameter(result.axis)}?"
        if has_choice and result.best:
            title = _format_title(result, self._labels)
        return add_header(self._ax, result, title, notes, legend)

    def _configure_axes(self) -> None:
        ax, values = self._ax, self._result.axis.values
        parameters.configure_axis(ax.xaxis, self._result.axis)
        if values[0] < values[-1]:
            ax.set_xlim(values[0], values[-1])
        curves = [*self._plain.values(), *self._searched.values()]
        costs = np.concatenate([curve.relative_costs for curve in curves])
        low, high = np.nanmin(costs), np.nanmax(costs)
        if low > 0:
            # On a log scale, equal relative savings are equal distances.
            ticks.set_log_ticks(ax.yaxis, ticks.format_percent)
            ratio = max(high / low, 1.2)
            ax.set_ylim(low / ratio**0.26, high * ratio**0.14)
        else:
            ticks.set_linear_ticks(ax.yaxis, ticks.format_percent)
            ax.set_ylim(-0.26 * high, 1.14 * high)
        ax.set_ylabel("Input cost vs no caching")

    def _draw_curves(self) -> LegendEntries:
        legend: LegendEntries = []
        is_coarse = len(self._result.axis.values) <= _MAX_MARKED_VALUE_COUNT
        for name, curve in (self._plain | self._searched).items():
            is_sold = name not in self._result.hypothetical
            has_markers = len(curve.values) == 1 or (is_coarse and name in self._plain)
            (line,) = self._ax.plot(*curve, color=self._colors[name], lw=2 if is_sold else 1)
            line.set(marker="s" if has_markers else "", markersize=3.5)
            if name not in self._omitted:
                line.set_linestyle(colors.get_line_style(name))
                legend.append((line, self._labels[name] + ("" if is_sold else "*")))
        if self._omitted:
            handle = Line2D([], [], color=colors.OTHER_POLICIES, lw=2)
            legend.append((handle, format_omitted_count(self._omitted)))
        return legend

    def _list_values(self, value: float) -> Iterator[str]:
        yield f"At {format_named_value(self._result.axis, value)}, input cost vs no caching"
        for name, (values, costs) in (self._plain | self._searched).items():
            if value in values:
                yield f"{self._labels[name]}: {costs[values.index(value)]:.1%}"

    def _draw_uncertainty(self) -> LegendEntries:
        """Draw the 95% interval and the closed form of each simulated plain curve."""
        ax, result, values = self._ax, self._result, self._result.axis.values
        handles: dict[str, Any] = {}
        for name in self._plain:
            if name == NO_CACHING or not (result.samples and (cells := result.get_curve(name))):
                continue
            intervals = (cell.relative_cost_interval or [cell.relative_cost] * 2 for cell in cells)
            low, high = zip(*intervals, strict=True)
            line_width = 6 if len(values) == 1 else 0
            ax.fill_between(values, low, high, color=self._colors[name], alpha=0.2, lw=line_width)
            handles["95% interval"] = Patch(color=colors.blend_with_white(colors.MUTED, 0.25))
            if exact := [cell for cell in cells if cell.exact_relative_cost is not None]:
                x, y = np.array([(cell.value, cell.exact_relative_cost) for cell in exact]).T
                (handles["closed form"],) = ax.plot(x, y, ls="", zorder=3, **_CLOSED_FORM_STYLE)
        return [(handle, label) for label, handle in handles.items()]

    def _draw_strip(self, marked: Sequence[Crossing]) -> None:
        """Draw the best policy's intervals, and label the boundaries that are not in `marked`."""
        ax, axis = self._ax, self._result.axis
        origin = ScaledTranslation(0, 0, ax.transAxes)  # type: ignore[arg-type]
        inches_above_axis = ax.figure.dpi_scale_trans + origin
        transform = blended_transform_factory(ax.transData, inches_above_axis)
        strip = Bbox.from_extents(axis.values[0], 0, axis.values[-1], _STRIP_HEIGHT_INCHES)
        self._layout.reserve_region(TransformedBbox(strip, transform))
        for index, interval in enumerate(self._result.best):
            low, high, color = interval.low, interval.high, self._colors[interval.policy]
            patch = Rectangle((low, 0), high - low, _STRIP_HEIGHT_INCHES, transform=transform)
            ax.add_artist(patch).set(facecolor=color, edgecolor=colors.BACKGROUND, zorder=2.6)
            middle = (low * high) ** 0.5 if axis.logarithmic else (low + high) / 2
            for text in self._list_strip_texts(interval.policy):
                self._layout.add_label(  # the texts overlap, so at most one is shown
                    text,
                    (middle, _STRIP_HEIGHT_INCHES * 0.47),
                    CENTERED,
                    bounds=TransformedBbox(Bbox.from_extents(low, -1, high, 1), transform),
                    xycoords=transform,
                    color=colors.choose_text_color(color),
                    weight="bold",
                    bbox=None,
                )
            if index and all(crossing.value != low for crossing in marked):
                text, point = format_value(low, axis.unit), (low, _STRIP_HEIGHT_INCHES)
                self._layout.add_label(text, point, ABOVE, xycoords=transform)

    def _list_strip_texts(self, policy: str) -> list[str]:
        """Return the label of `policy` and then, if they identify it, its words alone."""
        label, words = self._labels[policy], summarize_policy(policy)
        is_unique = list(map(summarize_policy, self._labels)).count(words) == 1
        return [label, words] if is_unique and label.startswith(f"{words} (") else [label]

    def _mark_crossings(self, crossings: Sequence[Crossing]) -> LegendEntries:
        for crossing in crossings:
            point = crossing.value, crossing.relative_cost
            if crossing.interval:
                self._ax.hlines(point[1], *crossing.interval, color=colors.TEXT, lw=1.3, zorder=4)
            self._ax.plot(*point, zorder=5, **_CROSSING_STYLE)
            pair = " = ".join(self._labels[name] for name in crossing.between)
            unsold = [name for name in crossing.between if name in self._result.hypothetical]
            if unsold and NO_CACHING in crossing.between:
                pair = f"{self._labels[unsold[0]]}*"
            value = format_value(crossing.value, self._result.axis.unit)
            text = f"{pair}\n{value}" if len(pair) <= _MAX_PAIR_LABEL_LENGTH else value
            self._layout.add_label(text, point, ADJACENT_OR_DISTANT, arrowprops=_ARROW_STYLE)
        return [(Line2D([], [], **_CROSSING_STYLE), "break-even")] if crossings else []


def _select_plain_curves(result: Sweep) -> dict[str, _Curve]:
    """Return the whole curves or, of too many, the winners, the sold ones and some of the rest."""
    costs: dict[str, list[float]] = {name: [] for name in result.policies}
    for cell in result.cells:
        costs[cell.policy].append(cell.relative_cost)
    winners = [interval.policy for interval in [*result.best, *result.best_single_ttl]]
    if grid := result.heat_map:  # a sold TTL can win without having been requested
        rows = zip(grid.ttls, grid.relative_cost, strict=True)
        costs |= {ttl: row for ttl, row in rows if ttl in winners and ttl not in costs}
    selected = list(costs)
    if len(costs) > _MAX_CURVE_COUNT:
        sold = [name for name in costs if name not in result.hypothetical]
        by_priority = dict.fromkeys([NO_CACHING, *winners, *sold])
        selected = [name for name in by_priority if name in costs][:_MAX_CURVE_COUNT]
        rest = [name for name in costs if name not in selected]
        count = max(min(len(rest), _MAX_CURVE_COUNT_WITH_UNSOLD - len(selected)), 0)
        selected += [rest[round(index)] for index in np.linspace(0, len(rest) - 1, count)]
    return {name: _Curve(result.axis.values, costs[name]) for name in costs if name in selected}


def _build_searched_curves(result: Sweep, plain: Mapping[str, _Curve]) -> dict[str, _Curve]:
    """Split `best_cells` among the winners that are not in `plain`, with NaN between intervals."""
    values = [cell.value for cell in result.best_cells]
    costs = [cell.relative_cost for cell in result.best_cells]
    values_by_policy: dict[str, list[float]] = {}
    for interval in result.best:
        if interval.policy not in plain and values:
            inner = (value for value in values if interval.low < value < interval.high)
            segment = [*sorted({interval.low, *inner, interval.high}), np.nan]
            values_by_policy.setdefault(interval.policy, []).extend(segment)
    to_position = np.log if result.axis.logarithmic else np.asarray
    return {
        name: _Curve(x[:-1], np.interp(to_position(x[:-1]), to_position(values), costs).tolist())
        for name, x in values_by_policy.items()
    }


def _select_crossings(result: Sweep, all_crossings: bool) -> list[Crossing]:
    """Return the crossings to mark, with the deciding ones first so that their labels fit."""
    deciding = result.list_deciding_crossings()
    return deciding + [
        crossing
        for crossing in result.break_even
        if crossing not in deciding
        and (all_crossings or {*crossing.between} & {*result.hypothetical})
    ]


def _format_title(result: Sweep, labels: Mapping[str, str]) -> str:
    """Return the cheapest single TTL along the axis or, if that has no curve, the best policy."""
    axis, intervals, subject = result.axis, result.best, "The best policy"
    singles = list_compared_single_ttls(result)
    if singles and result.best_single_ttl != result.best:
        rank = get_single_ttl_rank(result)
        intervals, subject = result.best_single_ttl, f"The {rank} single TTL"
        if len(singles) <= _MAX_TITLE_POLICY_COUNT:
            subject = f"Of {join_words([labels[name] for name in singles])}, the {rank}"
    if len(intervals) > _MAX_TITLE_POLICY_COUNT:
        return (
            f"{subject} changes {len(intervals) - 1} times with {parameters.format_parameter(axis)}"
        )
    names = [labels[interval.policy] for interval in intervals]
    if len(axis.values) == 1:
        return f"{subject} is {names[0]} at {format_named_value(axis, axis.values[0])}"
    clauses = [
        f"{name} {format_interval(interval, intervals, axis.unit)}"
        for name, interval in zip(names, intervals, strict=True)
    ]
    if len(clauses) > 1:
        clauses[-1] = f"then {names[-1]}"
    return f"{subject} is {', '.join(clauses)}"
