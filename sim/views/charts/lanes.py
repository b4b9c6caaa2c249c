"""The timeline chart: when cache entries are written, read, pinged and expired."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.patches import Patch

from sim.results.timeline import Timeline
from sim.units import format_count
from sim.views.charts import colors, ticks
from sim.views.charts.canvas import (
    LegendEntries,
    add_header,
    check_result_type,
    prepare_axes,
    set_row_labels,
)
from sim.views.charts.colors import BACKGROUND, TEXT
from sim.views.charts.names import label_policies, truncate_name
from sim.views.text.timeline import format_finding

_EVENT_LABELS = {
    "writes": "write",
    "reads": "read",
    "pings": "ping",
    "expiries": "expiry",
    "unmarked": "no breakpoint",
}
_EVENT_STYLES: dict[str, dict[str, Any]] = {
    "writes": {"marker": "D", "ms": 5.5, "mfc": TEXT, "mec": BACKGROUND, "mew": 0.5, "zorder": 5},
    "reads": {"marker": "|", "ms": 4.5, "mec": TEXT, "mew": 0.6, "zorder": 3},
    "pings": {"marker": "o", "ms": 3.2, "mfc": BACKGROUND, "mec": TEXT, "mew": 0.7, "zorder": 4},
    "expiries": {"marker": "x", "ms": 4.2, "mec": TEXT, "mew": 1, "zorder": 4},
    "unmarked": {"marker": ".", "ms": 3.5, "color": colors.MUTED, "zorder": 3},
}
_BAR_OPACITY = 0.6


def timeline(result: Timeline, ax: Axes | None = None) -> Axes:
    """Draw a lane for each entry and policy, with a bar wherever the entry is cached."""
    check_result_type(result, Timeline)
    ax, policy_count = prepare_axes(ax, grid="x"), len(result.policies)
    entries, labels = result.lanes[::policy_count], label_policies(result.policies)
    palette = {
        name: colors.blend_with_white(color, _BAR_OPACITY)
        for name, color in colors.assign_policy_colors(result.policies).items()
    }
    lane_height = 0.8 / policy_count
    bar_height = min(lane_height * 0.8, 0.06 * max(len(entries), 2))
    events: dict[str, list[tuple[float, float]]] = {kind: [] for kind in _EVENT_STYLES}
    for index, lane in enumerate(result.lanes):
        row, policy_index = divmod(index, policy_count)
        y = row - 0.4 + lane_height * (policy_index + 0.5)
        spans = [(start, end - start) for start, end in lane.alive]
        ax.broken_barh(spans, (y - bar_height / 2, bar_height), color=palette[lane.policy], lw=0)
        for kind, times in lane.times.items():
            events[kind] += [(time, y) for time in times]
    legend: LegendEntries = [(Patch(color=color), labels[name]) for name, color in palette.items()]
    for kind, points in events.items():
        if points:
            (line,) = ax.plot(
                *zip(*points, strict=True), ls="", clip_on=False, **_EVENT_STYLES[kind]
            )
            legend.append((line, _EVENT_LABELS[kind]))
    for row in range(1, len(entries)):
        ax.axhline(row - 0.5, color=colors.GRID, linewidth=0.8)
    names = [f"{truncate_name(e.entry, 20)}\n{format_count(e.tokens)} tokens" for e in entries]
    set_row_labels(ax, names, min_row_count=2)
    ax.set(xlim=(result.start_seconds, result.end_seconds), xlabel="Time into the period")
    ticks.set_time_ticks(ax.xaxis)
    notes = ["The busiest entries, with a bar wherever one is cached."]
    return add_header(ax, result, format_finding(result, labels.__getitem__), notes, legend)
