"""The text of a drawn figure, and whether any of it overlaps."""

from functools import partial
from itertools import combinations
from unittest.mock import patch

from matplotlib.text import Text

from sim import charts

PHONE_SIZE = 3.9, 3.9


def draw_chart(chart, result, **options):
    """Return the Axes of `chart`, on a figure that pyplot does not manage."""
    return charts.figure(result, [partial(chart, **options)]).axes[0]


def get_title(ax):
    return _join_lines(ax.get_title("left"))


def list_texts(ax):
    """Return every string that is drawn on the figure of `ax`."""
    return [_join_lines(text) for text, _ in _record_drawn_texts(ax.get_figure(root=True))]


def list_legend_labels(ax):
    return [_join_lines(text.get_text()) for text in ax.get_legend().get_texts() if text.get_text()]


def list_collisions(figure):
    """Return the strings that extend outside `figure`, and the pairs of strings that overlap."""
    texts, page = _record_drawn_texts(figure), figure.bbox.padded(0.5)
    outside = [text for text, box in texts if not all(page.contains(*p) for p in box.corners())]
    return outside + [
        (first, second)
        for (first, first_box), (second, second_box) in combinations(texts, 2)
        if first_box.padded(-0.5).overlaps(second_box)
    ]


def _record_drawn_texts(figure):
    """Return each visible string of `figure` with its bounding box."""
    boxes = {}

    def record_box(text, renderer):
        if text.get_visible() and text.get_text().strip():
            boxes[text] = Text.get_window_extent(text, renderer)

    with patch.object(Text, "draw", record_box):
        figure.draw_without_rendering()
    return [(text.get_text(), box) for text, box in boxes.items()]


def _join_lines(text):
    return " ".join(text.split())
