"""The values that a chart shows on hover, in a web page. Other formats leave them out."""

import html
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from sim.views.blocks import sanitize_text


class Tooltips(Artist):
    """Divides `ax` into a band around each of the ascending `positions`, with its lines of text."""

    def __init__(
        self,
        ax: Axes,
        axis: Literal["x", "y"],
        positions: Sequence[float],
        lines: Iterable[Iterable[str]],
    ) -> None:
        super().__init__()
        self._ax, self._dimension, self._positions = ax, "xy".index(axis), positions
        self._texts = ["\n".join(map(sanitize_text, filter(None, texts))) for texts in lines]
        self.set_in_layout(False)
        ax.add_artist(self)

    def list_svg_elements(self, figure_height: float) -> Iterator[str]:
        """Yield a `<rect>` for each band. The figure must have been drawn, at 72 dpi."""
        dimension, corners = self._dimension, self._ax.bbox.get_points().copy()
        points = np.tile(self._ax.viewLim.min, (len(self._positions), 1))
        points[:, dimension] = self._positions
        centers = self._ax.transData.transform(points)[:, dimension]
        first, last = corners[:: -1 if centers[0] > centers[-1] else 1, dimension]
        edges = [first, *(centers[1:] + centers[:-1]) / 2, last]
        for index, text in enumerate(self._texts):
            corners[:, dimension] = sorted(edges[index : index + 2])
            (left, bottom), (right, top) = corners
            yield (
                f'<rect x="{left:.1f}" y="{figure_height - top:.1f}" width="{right - left:.1f}" '
                f'height="{top - bottom:.1f}" fill="none" data-tooltip="{html.escape(text)}"/>'
            )
