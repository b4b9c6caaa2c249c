"""Horizontal bars of dollars."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from sim.arrays import Floats
from sim.views.charts import colors, ticks
from sim.views.charts.canvas import SMALL_FONT_SIZE, LegendEntries, set_row_labels

TOKEN_CLASSES = {
    "output": ("output", colors.OUTPUT),
    "uncached": ("uncached input", colors.UNCACHED),
    "read": ("cache reads", colors.READ),
    "write": ("cache writes", colors.WRITE),
    "pings": ("pings", colors.PING),
    "web_search": ("web searches", colors.OTHER_POLICIES),
}
BAR_HEIGHT = 0.64
ESTIMATE_NOTE = "Estimates, from simulation."
INCOMPLETE_NOTE = "The totals are incomplete."
_CHARACTER_WIDTH = 0.017
"""As a share of the axes' width. It reserves space for the amount after a bar."""


def draw_stacked_bars(ax: Axes, segments: Mapping[str, tuple[Floats, str]]) -> LegendEntries:
    """Stack `segments`, which holds lengths and a color by label, and return their legend."""
    legend, left = [], np.zeros(1)
    for label, (lengths, color) in segments.items():
        if lengths.any():
            rows = range(len(lengths))
            ax.barh(rows, lengths, BAR_HEIGHT, left, color=color, ec=colors.BACKGROUND, lw=0.5)
            left = left + lengths
            legend.append((Patch(color=color), label))
    return legend


def label_bars(
    ax: Axes,
    names: Sequence[str],
    lengths: Sequence[float],
    amounts: Sequence[str],
    bold_index: int | None = None,
) -> None:
    """Put one of `names` before each bar, and one of `amounts` after it."""
    set_row_labels(ax, names)
    bars = list(zip(lengths, amounts, strict=True))
    ax.set_xlim(0, max(length / (1 - len(text) * _CHARACTER_WIDTH) for length, text in bars) or 1)
    ticks.set_linear_ticks(ax.xaxis, ticks.format_dollars)
    if not max(lengths):
        ax.set_xticks([])
    for index, (length, text) in enumerate(bars):
        annotation = ax.annotate(text, (length, index), (4, 0), textcoords="offset points")
        annotation.set(color=colors.TEXT, fontsize=SMALL_FONT_SIZE, va="center")
        if index == bold_index:
            annotation.set_fontweight("bold")
            ax.get_yticklabels()[index].set_fontweight("bold")
