"""Load against rate limits: over a period, and around a cold restart."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise, starmap

import numpy as np
from matplotlib.axes import Axes

from sim.errors import InputError, format_suggestion
from sim.policy import NO_CACHING, split_policy_strings
from sim.results.capacity import MEASURES, Capacity, PolicyLoad, PoolLimits, Series
from sim.units import format_count, format_number
from sim.views.charts import colors, ticks
from sim.views.charts.canvas import LegendEntries, add_header, check_result_type, prepare_axes
from sim.views.charts.names import label_policies, truncate_name
from sim.views.charts.tooltips import Tooltips
from sim.views.text.policies import parse_policy_string
from sim.views.text.wording import capitalize_first

_MAX_STEP_COUNT = 180
_MAX_LIMIT_TO_PEAK_RATIO = 5
"""A higher limit is stated and not drawn, since it would flatten the load."""


def load(
    result: Capacity,
    ax: Axes | None = None,
    *,
    measure: str | None = None,
    policies: str | Sequence[str] | None = None,
) -> Axes:
    """Draw the busiest minutes over a period, against the limit.

    `measure` is `rpm`, `itpm` or `otpm`, and by default the one with the least headroom.
    `policies` default to the best and `none`. The title is about the first.
    """
    check_result_type(result, Capacity)
    uncached = [row.policy for row in result.policies if row.policy == NO_CACHING]
    rows = _select_rows(result, policies or [result.featured.policy, *uncached])
    first = rows[0]
    headroom = first.binding.headroom
    measure = measure or min(headroom, key=headroom.__getitem__, default="itpm")
    if measure not in MEASURES:
        raise InputError(
            f"There is no measure {measure!r}. {format_suggestion(str(measure), MEASURES)}"
        )
    ax, limits = prepare_axes(ax), result.get_limits(first.pool)
    pools = [row.get_pool(first.pool) for row in rows]
    peaks = [pool.peak[measure] for pool in pools]
    legend = _draw_areas(ax, result, rows, [pool.load for pool in pools], peaks, measure)
    ax.set_xlabel("Time into the period")
    label = capitalize_first(label_policies(row.policy for row in rows)[first.policy])
    title = f"{label} peaks at {_format_peak(peaks[0], measure, limits)}"
    notes = ["The busiest minute of each step.", *_draw_limit(ax, result, measure, limits, legend)]
    return add_header(ax, result, title, notes, legend)


def cold_restart(
    result: Capacity, ax: Axes | None = None, *, policies: str | Sequence[str] | None = None
) -> Axes:
    """Draw the input tokens a minute if the cache is emptied at the busiest moment.

    `policies` default to the best. The title is about the first.
    """
    check_result_type(result, Capacity)
    rows = _select_rows(result, policies or result.featured.policy)
    ax, limits = prepare_axes(ax), result.get_limits(rows[0].pool)
    pools = [row.get_pool(rows[0].pool) for row in rows]
    peaks = [pool.cold_peak_itpm or max(pool.cold_restart.itpm) for pool in pools]
    legend = _draw_areas(ax, result, rows, [pool.cold_restart for pool in pools], peaks, "itpm")
    restart_line = ax.axvline(0, color=colors.TEXT, linewidth=0.9, dashes=(3, 2))
    legend.append((restart_line, "the cache is emptied"))
    ax.set_xlabel("Time since the restart")
    label = label_policies(row.policy for row in rows)[rows[0].policy]
    title = f"Restarted cold, {label} peaks at {_format_peak(peaks[0], 'itpm', limits)}"
    notes = ["A restart at the busiest moment.", *_draw_limit(ax, result, "itpm", limits, legend)]
    return add_header(ax, result, title, notes, legend)


def _select_rows(result: Capacity, policies: str | Sequence[str]) -> list[PolicyLoad]:
    if isinstance(policies, str):
        listed = filter(None, (parse_policy_string(row.policy) for row in result.policies))
        class_names = {name for policy in listed for name in policy.by_class}
        policies = split_policy_strings(policies, class_names)
    return [result.policy(name) for name in dict.fromkeys(policies)]


def _format_peak(peak: float, measure: str, limits: PoolLimits) -> str:
    unit = MEASURES[measure].removesuffix("s") if peak == 1 else MEASURES[measure]
    text, limit = f"{format_count(peak)} {unit} a minute", getattr(limits, measure)
    return f"{text}, {format_number(100 * peak / limit, 2)}% of the limit" if limit else text


def _draw_areas(
    ax: Axes,
    result: Capacity,
    rows: Sequence[PolicyLoad],
    curves: Sequence[Series],
    peaks: Sequence[float],
    measure: str,
) -> LegendEntries:
    """Draw the `curves` of `rows`, and return a legend that states their `peaks`.

    With several runs, a curve is the first run and a peak is the mean, so the first gets a line.
    """
    steps = [_downsample_series(curve, measure) for curve in curves]
    back_to_front = sorted(range(len(rows)), key=lambda index: (-sum(steps[index][0]), -index))
    labels = label_policies(row.policy for row in rows)
    legend: LegendEntries = []
    for index, (row, (values, edges)) in enumerate(zip(rows, steps, strict=True)):
        color, zorder = colors.policy_color(row.policy), 1 + back_to_front.index(index) / len(rows)
        fill = colors.blend_with_white(color, 0.22 if index else 0.6)
        area = ax.stairs(values, edges, fill=True, fc=fill, lw=0, zorder=zorder)
        ax.stairs(
            values, edges, baseline=None, color=color, lw=0.7 if index else 1, zorder=zorder + 1
        )
        legend.append((area, f"{labels[row.policy]}: peak {format_count(peaks[index])}"))
    _add_tooltips(ax, [labels[row.policy] for row in rows], steps, measure)
    if result.assumptions.runs > 1:
        line = ax.axhline(peaks[0], color=colors.TEXT, lw=1, dashes=(1, 1.5), zorder=4)
        legend.append((line, f"mean of {result.assumptions.runs:,} runs' peaks"))
    ax.set_xlim(min(edges[0] for _, edges in steps), max(edges[-1] for _, edges in steps))
    ax.set_ylim(0, 1.12 * max(1, peaks[0], *(max(values) for values, _ in steps)))
    ticks.set_time_ticks(ax.xaxis)
    ticks.set_linear_ticks(ax.yaxis, format_count)
    ax.set_ylabel(f"{MEASURES[measure].capitalize()} a minute")
    return legend


def _add_tooltips(
    ax: Axes, labels: Sequence[str], steps: Sequence[tuple[list[int], list[float]]], measure: str
) -> None:
    """Give each step of the first curve the value of every curve in `steps` at its center."""
    first_edges = steps[0][1]

    def list_values(start: float, end: float) -> Iterator[str]:
        span = " to ".join(map(_format_offset, (start, end)))
        yield f"{MEASURES[measure].capitalize()} in the busiest minute, {span}"
        for label, (values, edges) in zip(labels, steps, strict=True):
            if 0 <= (index := bisect_right(edges, (start + end) / 2) - 1) < len(values):
                yield f"{label}: {format_count(values[index])}"

    spans = list(pairwise(first_edges))
    Tooltips(ax, "x", [(start + end) / 2 for start, end in spans], starmap(list_values, spans))


def _format_offset(seconds: float) -> str:
    """Return a time on the axis, such as `3d 4h`. Ticks are too coarse to tell steps apart."""
    minutes, remainder = divmod(round(abs(seconds)), 60)
    hours, minutes = divmod(minutes, 60)
    parts = zip((*divmod(hours, 24), minutes, remainder), "dhms", strict=True)
    text = " ".join(f"{count}{unit}" for count, unit in parts if count) or "0"
    return f"-{text}" if seconds < 0 else text


def _draw_limit(
    ax: Axes, result: Capacity, measure: str, limits: PoolLimits, legend: LegendEntries
) -> list[str]:
    """Draw the limit on `measure`, append it to `legend`, and return the subtitle's notes."""
    runs = result.assumptions.runs
    notes = [
        f"Curves show the first of {runs:,} runs." if runs > 1 else "",
        f"Pool: {truncate_name(limits.pool)}." if len(result.limits) > 1 else "",
        "Cache reads do not count." if measure == "itpm" and not limits.reads_count else "",
    ]
    limit, top = getattr(limits, measure), ax.get_ylim()[1]
    if not limit:
        return notes
    if limit > _MAX_LIMIT_TO_PEAK_RATIO * top:
        return [*notes, f"The limit, {format_count(limit)}, is far above."]
    ax.set_ylim(0, max(top, 1.12 * limit))
    line = ax.axhline(limit, color=colors.WARNING, lw=1.4, zorder=4)
    legend.append((line, f"limit ({format_count(limit)})"))
    return notes


def _downsample_series(series: Series, measure: str) -> tuple[list[int], list[float]]:
    """Return the maximum of `measure` in up to `_MAX_STEP_COUNT` steps, and the steps' edges."""
    seconds, values = series.seconds or [0], getattr(series, measure) or [0]
    starts = np.arange(0, len(seconds), (len(seconds) - 1) // _MAX_STEP_COUNT + 1)
    end = 2 * seconds[-1] - seconds[-2] if len(seconds) > 1 else seconds[0] + 60
    return np.maximum.reduceat(values, starts).tolist(), [*(seconds[i] for i in starts), end]
