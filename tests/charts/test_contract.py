"""What holds for every chart."""

import warnings
from unittest.mock import patch

import matplotlib
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure

import sim
from sim import charts
from tests.support.charts import PHONE_SIZE, get_title, list_collisions

CHARTS = [
    (charts.break_even, "sweep"),
    (charts.heat_map, "sweep"),
    (charts.winner_map, "map"),
    (charts.cost_by_class, "compare"),
    (charts.cost_by_cause, "compare"),
    (charts.load, "capacity"),
    (charts.cold_restart, "capacity"),
    (charts.monthly_bills, "forecast"),
    (charts.timeline, "timeline"),
    (charts.cost_by_class, "audit"),
    (charts.cost_by_cause, "audit"),
    (charts.gaps, "audit"),
    (charts.predicted_against_billed, "audit"),
    (charts.tiers_in_use, "audit"),
    (charts.gaps, "fit"),
]
parametrize_charts = pytest.mark.parametrize(("chart", "kind"), CHARTS)


@parametrize_charts
def test_chart_fits_a_phone_and_changes_no_global_state(chart, kind, results):
    before = matplotlib.rcParams._get("backend"), str(dict.items(matplotlib.rcParams))
    figure = charts.figure(results[kind], [chart], PHONE_SIZE)
    assert list_collisions(figure) == []
    assert get_title(figure.axes[0])
    assert (matplotlib.rcParams._get("backend"), str(dict.items(matplotlib.rcParams))) == before
    assert pyplot.get_fignums() == []


@parametrize_charts
def test_chart_never_swaps_the_warning_filters(chart, kind, results):
    """`catch_warnings` is not thread-safe, and can be too brief for a polling thread to see."""
    charts.figure(results[kind], [chart])  # completes the lazy imports
    with patch.object(warnings, "catch_warnings", side_effect=AssertionError):
        charts.svg(chart, results[kind])


@parametrize_charts
def test_wrong_result_type_raises_before_a_figure_opens(chart, kind, results):
    for wrong in results["fit" if kind == "timeline" else "timeline"], {"best": "5m"}:
        with pytest.raises(sim.InputError, match=r"draws a result of sim\.\w+\(\)"):
            chart(wrong)
    assert pyplot.get_fignums() == []


@pytest.mark.parametrize(
    ("chart", "kind", "options", "message"),
    [
        (charts.break_even, "map", {}, "two axes. Draw it with winner_map"),
        (charts.heat_map, "map", {}, "no heat map"),
        (charts.winner_map, "sweep", {}, "one axis. Draw it with break_even"),
        (charts.load, "capacity", {"measure": "tpm"}, "Did you mean otpm or itpm"),
        (charts.load, "capacity", {"policies": "5m,2h"}, "no policy '2h'"),
        (charts.cost_by_cause, "audit", {"policy": "1h"}, "only the policy that was billed"),
        (charts.timeline, "timeline", {"ax": Figure().subplots(1, 2)}, "one matplotlib Axes"),
    ],
)
def test_invalid_argument_raises_input_error_with_the_fix(chart, kind, options, message, results):
    with pytest.raises(sim.InputError, match=message):
        chart(results[kind], **options)


def test_plot_uses_the_given_axes_or_opens_a_pyplot_figure(results):
    left, right = Figure().subplots(1, 2)
    assert results["compare"].plot(right) is right
    assert not left.has_data()
    ax = results["compare"].plot()
    assert pyplot.get_fignums() == [ax.figure.number]
    pyplot.close(ax.figure)
    assert get_title(ax) == get_title(right)
