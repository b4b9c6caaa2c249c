"""The parameters that a sweep varies, as the axes of a chart."""

from matplotlib.axes import Axes
from matplotlib.axis import Axis as PlotAxis

from sim.results.sweep import Axis, Sweep
from sim.units import format_count
from sim.views.charts import colors, ticks
from sim.views.charts.bars import ESTIMATE_NOTE
from sim.views.charts.labels import BELOW, LabelLayout
from sim.views.charts.names import truncate_name
from sim.views.text.sweep import format_value

SOURCE_LABEL = "you are here"

_TICK_FORMATTERS = {
    "per hour": ticks.format_rate,
    "seconds": ticks.format_duration,
    "number": format_count,
}
_AXIS_LABELS = {
    "rate": "Arrivals (conversations or one-shot requests)",
    "cv": "Burstiness: CV of the gaps",
    "read-price": "Read price (as a multiple of the input price)",
}


def format_parameter(axis: Axis) -> str:
    """Return the name of the parameter on `axis`, for a sentence."""
    return "burstiness" if axis.name == "cv" else truncate_name(axis.name).replace("-", " ")


def configure_axis(plot_axis: PlotAxis, axis: Axis) -> None:
    """Set the scale, the ticks and the label of `plot_axis` for the parameter on `axis`."""
    formatter = _TICK_FORMATTERS[axis.unit]
    (ticks.set_log_ticks if axis.logarithmic else ticks.set_linear_ticks)(plot_axis, formatter)
    if len(axis.values) == 1:
        ticks.set_labeled_ticks(plot_axis, {axis.values[0]: formatter(axis.values[0])})
    label = _AXIS_LABELS.get(axis.name, format_parameter(axis).capitalize())
    is_horizontal = plot_axis is plot_axis.axes.xaxis
    plot_axis.set_label_text(label if is_horizontal else label.partition(" (")[0])


def describe_method(result: Sweep) -> str:
    return ESTIMATE_NOTE if result.samples else "From the closed form."


def contains_source(axis: Axis) -> bool:
    """Return whether the source's value of the parameter is within the range of `axis`."""
    return axis.values[0] <= axis.own <= axis.values[-1]


def mark_source(ax: Axes, axis: Axis, layout: LabelLayout) -> None:
    """Draw a labeled vertical line at the source's value, if that is within `axis`."""
    if contains_source(axis):
        ax.axvline(axis.own, color=colors.TEXT, linewidth=0.9, linestyle=(0, (3, 2)), zorder=2.5)
        text = f"{SOURCE_LABEL}: {format_value(axis.own, axis.unit)}"
        transform = ax.get_xaxis_transform()
        layout.add_label(text, (axis.own, 1), BELOW, xycoords=transform, weight="bold")
