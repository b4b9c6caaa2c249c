"""Labels inside a plot, positioned when the figure is drawn so that they never overlap."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox, BboxBase

from sim.views.charts import colors
from sim.views.charts.canvas import SMALL_FONT_SIZE

Offset = tuple[int, int]
"""Steps to the right and upward from the labeled point."""
ADJACENT = (1, 1), (-1, -1), (1, -1), (-1, 1), (0, 1), (0, -1), (1, 0), (-1, 0)
ADJACENT_OR_DISTANT = (*ADJACENT, *((5 * x, 5 * y) for x, y in ADJACENT))
ABOVE = (0, 1), (-1, 1), (1, 1)
BELOW = (1, -1), (-1, -1)
CENTERED = ((0, 0),)

_STEP_POINTS = 4
_DEFAULT_STYLE: dict[str, Any] = {
    "color": colors.TEXT,
    "fontsize": SMALL_FONT_SIZE,
    "bbox": {"facecolor": colors.BACKGROUND, "edgecolor": "none", "alpha": 0.85, "pad": 1},
    "zorder": 10,
}


class _Label(NamedTuple):
    annotation: Annotation
    offsets: Sequence[Offset]
    bounds: BboxBase | None


class LabelLayout(Artist):
    """Positions labels in the order added, avoiding lines. A label that cannot fit is hidden."""

    def __init__(self, ax: Axes) -> None:
        super().__init__()
        self._ax = ax
        self._labels: list[_Label] = []
        self._reserved: list[BboxBase] = []
        self.set(zorder=-1, in_layout=False)
        ax.add_artist(self)

    def reserve_region(self, region: BboxBase) -> None:
        """Keep labels without their own `bounds` out of `region`, in display coordinates."""
        self._reserved.append(region)

    def add_label(
        self,
        text: str,
        point: tuple[float, float],
        offsets: Sequence[Offset] = ADJACENT,
        *,
        bounds: BboxBase | None = None,
        **style: Any,
    ) -> None:
        """Add `text` at one of `offsets` from `point`, inside `bounds` or else the Axes.

        `bounds` is in display coordinates, and `style` goes to `Axes.annotate`.
        """
        style = _DEFAULT_STYLE | style
        annotation = self._ax.annotate(
            text, point, (0, 0), textcoords="offset points", annotation_clip=False, **style
        )
        annotation.set_in_layout(False)
        self._labels.append(_Label(annotation, offsets, bounds))

    def draw(self, renderer: RendererBase) -> None:
        paths = [line.get_transform().transform_path(line.get_path()) for line in self._ax.lines]
        occupied: list[Bbox] = []
        for annotation, offsets, own_bounds in self._labels:
            bounds = own_bounds or self._ax.bbox
            obstacles = [*occupied, *([] if own_bounds else self._reserved)]
            annotation.set_visible(True)
            crossing_counts = {}
            for offset in offsets:
                box = _move_annotation(annotation, offset, renderer)
                is_inside = np.all((bounds.min <= box.min) & (box.max <= bounds.max))
                if is_inside and not box.count_overlaps(obstacles):
                    crossing_counts[offset] = sum(p.intersects_bbox(box, False) for p in paths)
            annotation.set_visible(bool(crossing_counts))
            if crossing_counts:
                best_offset = min(crossing_counts, key=crossing_counts.__getitem__)
                occupied.append(_move_annotation(annotation, best_offset, renderer))


def _move_annotation(annotation: Annotation, offset: Offset, renderer: RendererBase) -> Bbox:
    """Move `annotation` to `offset`, and return the padded box of its text."""
    x, y = offset
    annotation.set_position((x * _STEP_POINTS, y * _STEP_POINTS))
    annotation.set_horizontalalignment("left" if x > 0 else "right" if x else "center")
    annotation.set_verticalalignment("bottom" if y > 0 else "top" if y else "center")
    if annotation.arrow_patch:
        annotation.arrow_patch.set_visible(offset not in ADJACENT)
    annotation.update_positions(renderer)
    return Text.get_window_extent(annotation, renderer).padded(1)
