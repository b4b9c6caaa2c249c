"""The charts of the validation page."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from benchmarks.validation.keep_alive import Trial
from benchmarks.validation.transcripts import FilePredictions
from sim.results.audit import Audit
from sim.results.base import Result
from sim.studies.audit.backtest import MIN_SESSION_REQUESTS
from sim.views import charts
from sim.views.charts import colors, ticks
from sim.views.charts.canvas import add_header, prepare_axes

_DPI = 150


def save_backtest_chart(audit: Audit, files: Sequence[FilePredictions], path: Path) -> None:
    """Draw the errors of `files` beside the backtest of `audit`, which is of all the sources."""

    def draw_errors(result: Result, ax: Axes | None) -> Axes:
        ax, legend = prepare_axes(ax, grid="both"), []
        medians = []
        for with_history, color in ((True, colors.READ), (False, colors.UNCACHED)):
            errors = [file.compute_error(with_history) for file in files]
            legend.append(
                (ax.ecdf(errors, color=color), "with history" if with_history else "alone")
            )
            medians.append(np.median(errors))
        ax.set(xlim=(0, 0.3), xlabel="Error in a file's input cost", ylabel="Share of files")
        for axis in ax.xaxis, ax.yaxis:
            ticks.set_linear_ticks(axis, ticks.format_percent)
        title = "Median error: {:.1%} with history, and {:.1%} alone".format(*medians)
        note = f"{len(files)} files of {MIN_SESSION_REQUESTS} or more requests."
        return add_header(ax, result, title, [note], legend)

    charts.figure(audit, [draw_errors, charts.predicted_against_billed]).savefig(path, dpi=_DPI)


def save_keep_alive_chart(result: Result, trials: Sequence[Trial], path: Path) -> None:
    """Draw each trial's predicted cost against its bill. `result` gives the subtitle."""

    def draw_trials(result: Result, ax: Axes | None) -> Axes:
        ax, correct = prepare_axes(ax, grid="both"), [t for t in trials if t.is_correct]
        limits = 0, 1.1 * max(max(trial.billed_usd, trial.predicted_usd) for trial in trials)
        legend: list[Any] = [(ax.plot(limits, limits, color=colors.MUTED, lw=0.9)[0], "exact")]
        series = {
            "no pings": (colors.policy_color("5m"), [t for t in correct if t.policy == "5m"]),
            "pings": (colors.READ, [t for t in correct if t.policy != "5m"]),
            "hit, but predicted to miss": (colors.WARNING, [t for t in trials if not t.is_correct]),
        }
        for label, (color, members) in series.items():
            costs = [t.billed_usd for t in members], [t.predicted_usd for t in members]
            size, marker = (70, "X") if color == colors.WARNING else (45, "o")
            dots = ax.scatter(*costs, size, color, marker=marker, ec=colors.BACKGROUND, zorder=3)
            legend.append((dots, label))
        ax.set(xlim=limits, ylim=limits, xlabel="Billed cost", ylabel="Predicted cost")
        for axis in ax.xaxis, ax.yaxis:
            ticks.set_linear_ticks(axis, ticks.format_dollars)
        title = f"The simulator predicts the outcome of {len(correct)} of {len(trials)} trials"
        return add_header(ax, result, title, ["Trials with equal costs overlap."], legend)

    charts.figure(result, [draw_trials]).savefig(path, dpi=_DPI)
