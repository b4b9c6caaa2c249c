"""What every chart starts and ends with: styled axes, and a header that fits above them."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, Literal, get_args

import numpy as np
from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.legend import Legend
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.transforms import Transform, offset_copy

from sim.errors import InputError
from sim.results.base import Result
from sim.views.blocks import sanitize_text
from sim.views.charts import colors, ticks
from sim.views.charts.names import truncate_name
from sim.views.text.wording import format_models

FIGURE_SIZE = (7.2, 4.6)
"""Inches."""
TITLE_FONT_SIZE, BODY_FONT_SIZE, SMALL_FONT_SIZE = 12.0, 9.5, 8.5
POINTS_PER_INCH = 72

LegendEntries = list[tuple[Any, str]]
"""Each handle with its label."""

_SPACING_POINTS, _MARGIN_INCHES, _X_AXIS_AND_MARGINS_POINTS = 5.0, 0.12, 50.0
_MAX_SHORT_LABEL_LENGTH, _SHORT_COLUMN_POINTS = 14, 110.0
"""The width covers a legend's column of short labels, and the handles of the next column."""
_ROW_LABEL_CHARACTERS_PER_INCH = 6.5
"""Per inch of the chart's width, which leaves about half of that width to the axes."""
_MIN_LINE_LENGTH = 12
_FALLBACK_FONT = "Last Resort High-Efficiency"


class _ResizableLayout(ConstrainedLayoutEngine):
    """The layout of a figure that this package created, and whose height it may increase."""


def check_result_type(result: object, expected_type: Any) -> None:
    """Raise InputError unless `result` is an instance of `expected_type`, a class or a union."""
    if isinstance(result, expected_type):
        return
    classes = get_args(expected_type) or [expected_type]
    expected = " or ".join(f"sim.{cls.__struct_config__.tag}()" for cls in classes)
    actual = f"a {type(result).__name__}"
    if isinstance(result, Result):
        actual = f"one of sim.{result.__struct_config__.tag}()"
    raise InputError(f"This chart draws a result of {expected}, not {actual}.")


def build_figure_options() -> dict[str, Any]:
    """Return the keyword arguments for a new Figure."""
    layout = _ResizableLayout(w_pad=_MARGIN_INCHES, h_pad=_MARGIN_INCHES)
    return {"layout": layout, "facecolor": colors.BACKGROUND}


def prepare_axes(ax: Axes | None, grid: Literal["x", "y", "both"] | None = "y") -> Axes:
    """Style and return `ax`, or the Axes of a new pyplot figure if `ax` is None."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=FIGURE_SIZE, **build_figure_options()).add_subplot()
    elif not isinstance(ax, Axes):
        raise InputError(f"`ax` is one matplotlib Axes, not a {type(ax).__name__}.")
    ax.set_facecolor(colors.BACKGROUND)
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(colors.AXIS)
    ax.tick_params(
        which="both",
        color=colors.AXIS,
        labelcolor=colors.MUTED,
        labelsize=SMALL_FONT_SIZE,
        length=3,
    )
    ax.set_axisbelow(True)
    for name, axis in {"x": ax.xaxis, "y": ax.yaxis}.items():
        axis.label.set(color=colors.MUTED, fontsize=BODY_FONT_SIZE)
        axis.grid(False)
        if grid in {name, "both"}:
            axis.grid(True, color=colors.GRID, linewidth=0.8)
    return ax


def set_row_labels(ax: Axes, labels: Sequence[str], min_row_count: int = 3) -> None:
    """Label the rows from the top down, with padding up to `min_row_count` to keep bars thin."""
    width_inches = _measure_header_width(ax) / POINTS_PER_INCH
    line_length = round(width_inches * _ROW_LABEL_CHARACTERS_PER_INCH)
    wrapped = [
        "\n".join(_wrap_line(line, line_length) for line in label.split("\n")) for label in labels
    ]
    ticks.set_labeled_ticks(ax.yaxis, dict(enumerate(wrapped)))
    is_dense = len(labels) >= 8 or wrapped != list(labels)
    font_size = SMALL_FONT_SIZE if is_dense else BODY_FONT_SIZE
    ax.tick_params(axis="y", length=0, labelcolor=colors.TEXT, labelsize=font_size)
    margin = 0.5 + max(min_row_count - len(labels), 0) / 2
    ax.set_ylim(len(labels) - 1 + margin, -margin)


def add_header(
    ax: Axes,
    result: Result,
    title: str,
    notes: Iterable[str],
    legend: LegendEntries | None = None,
) -> Axes:
    """Stack `legend`, a subtitle and `title` above `ax`, and return `ax`.

    The subtitle is the source and the model, followed by the non-empty sentences of `notes`.
    """
    for text in [*ax.get_yticklabels(), *ax.findobj(Text)]:
        _set_literal_text(text, text.get_text())
    figure, outer_box = ax.get_figure(root=True), ax.get_tightbbox()
    assert figure and outer_box
    max_width = _measure_header_width(ax)
    left = (outer_box.x0 - ax.bbox.x0) * POINTS_PER_INCH / figure.dpi

    def offset_upward(points: float) -> Transform:
        return offset_copy(ax.transAxes, figure, left, points, units="points")

    height = _SPACING_POINTS
    if legend:
        legend_artist = _add_legend(ax, legend, max_width, offset_upward(height))
        height += _measure_size(legend_artist)[1] + _SPACING_POINTS
    subtitle = ax.text(0, 1, "", va="bottom", color=colors.MUTED, fontsize=SMALL_FONT_SIZE)
    subtitle.set_transform(offset_upward(height))
    sentences = [f"{_format_subject(result)}.", *filter(None, notes)]
    _set_wrapped_text(subtitle, " ".join(sentences), max_width)
    heading = ax.set_title(
        "", loc="left", y=1, color=colors.TEXT, fontsize=TITLE_FONT_SIZE, fontweight="bold"
    )
    height += _measure_size(subtitle)[1] + _SPACING_POINTS + 2
    heading.set_transform(offset_upward(height))
    _set_wrapped_text(heading, title, max_width)
    if isinstance(figure.get_layout_engine(), _ResizableLayout):
        header_height = height + _measure_size(heading)[1]
        points = header_height + _compute_min_axes_height(ax) + _X_AXIS_AND_MARGINS_POINTS
        figure.set_figheight(max(figure.get_figheight(), math.ceil(points) / POINTS_PER_INCH))
    return ax


def _compute_min_axes_height(ax: Axes) -> float:
    """Return the height in points at which the y label and the row labels of `ax` fit."""
    if not ax.yaxis_inverted():
        return 1.4 * _measure_size(ax.yaxis.label)[1]
    heights = [_measure_size(label)[1] for label in ax.get_yticklabels()]
    row_height = max(((upper + lower) / 2 for upper, lower in pairwise(heights)), default=0)
    bottom, top = ax.get_ylim()
    return (row_height + _SPACING_POINTS) * (bottom - top)


def _format_subject(result: Result) -> str:
    model = truncate_name(format_models(result), 36)
    source, scale = truncate_name(result.source, 60), result.assumptions.scale
    return ", ".join(filter(None, [source if scale == 1 else f"{source} at {scale:g}x", model]))


def _set_literal_text(text: Text, content: str) -> None:
    """Set `content` without math or TeX parsing, and without a warning for a missing glyph."""
    text.set(text=content, parse_math=False, usetex=False)
    if content.isascii() or _FALLBACK_FONT in text.get_fontfamily():
        return
    font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
    has_glyphs = all(font.get_char_index(ord(character)) for character in set(content) - {"\n"})
    if not has_glyphs and _FALLBACK_FONT in font_manager.get_font_names():
        # Matplotlib 3.11 bundles this font in one weight, and warns unless it is named.
        text.set(fontfamily=[*text.get_fontfamily(), _FALLBACK_FONT], fontweight="normal")


def _measure_size(artist: Artist) -> tuple[float, float]:
    """Return the width and the height of `artist`, in points."""
    assert artist.figure
    box, points_per_pixel = artist.get_window_extent(), POINTS_PER_INCH / artist.figure.dpi
    return box.width * points_per_pixel, box.height * points_per_pixel


def _measure_header_width(ax: Axes) -> float:
    """Return the width in points that `ax` and its labels will have after layout."""
    figure, cell = ax.get_figure(root=True), ax.get_subplotspec()
    assert figure
    if cell and isinstance(figure.get_layout_engine(), ConstrainedLayoutEngine):
        ratios = np.array(cell.get_gridspec().get_width_ratios())
        share = float(ratios[cell.colspan].sum() / ratios.sum())
        inches = 0.98 * share * ax.figure.bbox.width / figure.dpi - 2 * _MARGIN_INCHES
    else:
        inches = (ax.get_tightbbox() or ax.bbox).width / figure.dpi
    return inches * POINTS_PER_INCH


def _wrap_line(line: str, line_length: int) -> str:
    return textwrap.fill(line, max(line_length, _MIN_LINE_LENGTH), break_on_hyphens=False)


def _set_wrapped_text(text: Text, content: str, max_width: float) -> None:
    """Set `content`, wrapped to `max_width` points.

    `Text(wrap=True)` wraps at the figure's edge, across any neighbouring Axes, and parses a line
    with two dollar signs as math whatever `parse_math` is.
    """
    content = sanitize_text(content)
    _set_literal_text(text, content)
    line_length = len(content)
    while (width := _measure_size(text)[0]) > max_width and line_length > _MIN_LINE_LENGTH:
        line_length = int(line_length * max_width / width)
        text.set_text(_wrap_line(content, line_length))


def _arrange_legend(entries: LegendEntries, row_count: int) -> LegendEntries:
    """Return `entries` in column-major order, with short and long labels in separate columns."""
    if row_count == 1:
        return entries
    short = [entry for entry in entries if len(entry[1]) <= _MAX_SHORT_LABEL_LENGTH]
    long = [entry for entry in entries if len(entry[1]) > _MAX_SHORT_LABEL_LENGTH]
    blank = Patch(visible=False), ""
    return [
        *short,
        *[blank] * (-len(short) % row_count),
        *long,
        *[blank] * (-len(long) % row_count),
    ]


def _add_legend(ax: Axes, entries: LegendEntries, max_width: float, anchor: Transform) -> Legend:
    """Add a legend with the smallest row count that fits `max_width` points."""
    for row_count in range(1, len(entries) + 1):
        by_column = _arrange_legend(entries, row_count)
        # Labels are set afterwards, since a legend may drop those that start with "_".
        legend = ax.legend(
            [handle for handle, _ in by_column],
            [" "] * len(by_column),
            loc="lower left",
            bbox_to_anchor=(0, 1),
            bbox_transform=anchor,
            ncols=len(by_column) // row_count,
            frameon=False,
            fontsize=SMALL_FONT_SIZE,
            labelcolor=colors.TEXT,
            borderpad=0,
            borderaxespad=0,
            columnspacing=1.2,
            labelspacing=0.35,
            handlelength=1.8,
            handletextpad=0.5,
        )
        for text, (_, label) in zip(legend.get_texts(), by_column, strict=True):
            _set_wrapped_text(text, label, max_width - _SHORT_COLUMN_POINTS)
        if _measure_size(legend)[0] <= max_width:
            break
    return legend
