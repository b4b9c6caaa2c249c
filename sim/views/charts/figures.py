"""Whole figures: the charts that belong to a result, as a Figure, a file or inline SVG."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from sim.errors import InputError
from sim.files import replace_atomically
from sim.results.audit import Audit
from sim.results.base import Result
from sim.results.capacity import Capacity
from sim.results.compare import Comparison
from sim.results.diff import Diff
from sim.results.fit import Fit
from sim.results.forecast import GrowthForecast
from sim.results.report import Report
from sim.results.sweep import Sweep
from sim.results.timeline import Timeline
from sim.results.verify import Verification
from sim.views.charts.billing import has_sessions, predicted_against_billed
from sim.views.charts.canvas import FIGURE_SIZE, build_figure_options, check_result_type
from sim.views.charts.changes import bill_change, bill_curve
from sim.views.charts.costs import cost_by_cause, cost_by_class
from sim.views.charts.curves import break_even
from sim.views.charts.export import RENDERERS, render_inline_svg
from sim.views.charts.growth import monthly_bills
from sim.views.charts.lanes import timeline
from sim.views.charts.maps import heat_map, winner_map
from sim.views.charts.peaks import cold_restart, load
from sim.views.charts.reuse import gaps, has_gaps

Chart = Callable[[Any, Axes | None], Axes]

_PANEL_WIDTH_INCHES, _PANEL_HEIGHT_INCHES = 6.4, 4.8
_MAX_PANEL_COUNT = 3


def list_charts(result: Result) -> list[Chart]:
    """Return the one to three default charts of `result`, with the main one first."""
    result = _unwrap_report(result)
    check_result_type(
        result,
        Comparison
        | Sweep
        | Audit
        | Fit
        | Capacity
        | Timeline
        | GrowthForecast
        | Diff
        | Verification,
    )
    match result:
        case Diff() | Verification():
            return [bill_change]
        case Sweep() if result.varies_setting and result.list_best_cells():
            return [bill_curve]
        case Sweep(second_axis=None, heat_map=grid):
            return [break_even, heat_map] if grid and grid.ttls and grid.requested else [break_even]
        case Sweep():
            return [winner_map]
        case Audit():
            has_data: dict[Chart, bool] = {
                cost_by_cause: any(miss.cost_usd for miss in result.misses),
                gaps: has_gaps(result),
                predicted_against_billed: has_sessions(result),
                cost_by_class: True,
            }
            return [chart for chart in has_data if has_data[chart]][:_MAX_PANEL_COUNT]
        case Capacity():
            return [load, cold_restart]
        case Timeline():
            return [timeline]
        case GrowthForecast():
            return [monthly_bills]
        case Fit():
            return [gaps]
        case Comparison(explained=str(policy), by_model=[]) if result.policy(policy).causes:
            return [cost_by_class, cost_by_cause]
    return [cost_by_class]


def draw_main_chart(result: Result, ax: Axes | None = None) -> Axes:
    """Draw the chart of `result.plot()`."""
    return list_charts(result)[0](_unwrap_report(result), ax)


def figure(
    result: Result, charts: Sequence[Chart] = (), size: tuple[float, float] | None = None
) -> Figure:
    """Return a Figure of `charts`, or the default ones, side by side.

    `size` is in inches. The height increases if the labels would overlap.
    """
    charts = charts or list_charts(result)
    panels_size = _PANEL_WIDTH_INCHES * len(charts), _PANEL_HEIGHT_INCHES
    root = Figure(size or (panels_size if charts[1:] else FIGURE_SIZE), **build_figure_options())
    FigureCanvasAgg(root)
    # With a subfigure for each chart, its long labels take no width from its neighbours.
    panels = root.subfigures(1, len(charts), squeeze=False)
    for chart, panel in zip(charts, panels.flat, strict=True):
        chart(_unwrap_report(result), panel.add_subplot())
    return root


def check_format(path: str | Path) -> str:
    """Return the image format that the suffix of `path` names, or raise InputError."""
    if (image_format := Path(path).suffix.lower().removeprefix(".")) not in RENDERERS:
        raise InputError(f"Cannot draw {path}. End its name with .png, .svg or .pdf.")
    return image_format


def save(result: Result, path: str | Path) -> None:
    """Write the default figure of `result` to `path` atomically."""
    render = RENDERERS[check_format(path)]
    with replace_atomically(path) as temporary:
        temporary.write_bytes(render(figure(result)))


def svg(chart: Chart, result: Result, size: tuple[float, float] = FIGURE_SIZE) -> str:
    """Return `chart` as an `<svg>` element whose ids are unique to it. `size` is in inches."""
    root = figure(result, [chart], size)
    return render_inline_svg(root, " ".join(root.axes[0].get_title("left").split()))


def _unwrap_report(result: Result) -> Result:
    """Return the comparison of a report's first workload, and any other result unchanged."""
    return result.workloads[0].comparison if isinstance(result, Report) else result
