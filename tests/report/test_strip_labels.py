"""The labels of the break-even chart, against its strip of best policies."""

import pytest
from matplotlib.patches import Rectangle
from matplotlib.text import Annotation, Text
from msgspec.structs import replace

import sim


@pytest.mark.parametrize("size", [(8.4, 3.5), (3.9, 4.2)])
def test_labels_of_crowded_break_even_points_do_not_cover_the_strip(size):
    sweep = sim.sweep(rate="6/h", engine="exact", policies="none,5m,1h")
    lowest = min(cell.relative_cost for cell in sweep.cells)
    # Four labels at one low point use the offsets below it, which in a short chart reach the strip.
    crossings = [replace(sweep.list_deciding_crossings()[-1], relative_cost=lowest)] * 4
    figure = sim.charts.figure(replace(sweep, break_even=crossings), [sim.charts.break_even], size)
    figure.draw_without_rendering()
    artists = figure.axes[0].get_children()
    strip = [a.get_window_extent() for a in artists if isinstance(a, Rectangle) and a.zorder > 2]
    labels = [a for a in artists if isinstance(a, Annotation) and a.get_visible() and a.arrow_patch]
    assert strip and labels
    assert [a.get_text() for a in labels if Text.get_window_extent(a).count_overlaps(strip)] == []
