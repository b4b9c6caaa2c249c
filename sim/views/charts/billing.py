"""An audit against its bill: the backtest, and the tier in use on each day."""

from collections.abc import Sequence
from datetime import date
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from sim.errors import InputError
from sim.results.audit import Audit, TierPeriod
from sim.units import format_usd
from sim.views.charts import colors, ticks
from sim.views.charts.canvas import add_header, check_result_type, prepare_axes, set_row_labels
from sim.views.charts.names import truncate_name

_TOLERANCE = 0.1
_MAX_GROUP_COUNT = 10
_DAY_PREFIX = "day "
"""Starts the name of a day in a log without dates."""


def predicted_against_billed(result: Audit, ax: Axes | None = None) -> Axes:
    """Draw each session's predicted input cost against its billed input cost."""
    check_result_type(result, Audit)
    if not (result.backtest and has_sessions(result)):
        raise InputError("This audit has no backtest to draw. That requires priced requests.")
    ax, backtest = prepare_axes(ax, grid="both"), result.backtest
    costs = np.array([(session.billed_usd, session.predicted_usd) for session in backtest.sessions])
    costs = costs[costs.min(axis=1) > 0]
    limits = np.array([costs.min() / 1.6, costs.max() * 1.6])
    low, high = limits * (1 - _TOLERANCE), limits * (1 + _TOLERANCE)
    band = ax.fill_between(limits, low, high, color=colors.GRID, linewidth=0)
    (diagonal,) = ax.plot(limits, limits, color=colors.MUTED, linewidth=0.9)
    x, y = costs.T
    dots = ax.scatter(x, y, 24, colors.READ, alpha=0.8, ec=colors.BACKGROUND, lw=0.4, zorder=3)
    ax.set(xlim=limits, ylim=limits, xlabel="Billed input cost", ylabel="Predicted input cost")
    for axis in ax.xaxis, ax.yaxis:
        ticks.set_log_ticks(axis, ticks.format_dollars)
    predicted, billed = format_usd(backtest.predicted_usd), format_usd(backtest.billed_usd)
    title = f"The model predicts {predicted} of input, and {billed} was billed"
    notes = ["Predicted from earlier requests alone."]
    if backtest.median_error is not None:
        notes.append(f"The median error is {backtest.median_error:.1%}.")
    legend = [(dots, f"a {backtest.unit}"), (diagonal, "exact"), (band, f"within {_TOLERANCE:.0%}")]
    return add_header(ax, result, title, notes, legend)


def has_sessions(result: Audit) -> bool:
    """Return whether the backtest has a session whose costs fit on logarithmic axes."""
    sessions = result.backtest.sessions if result.backtest else []
    return any(min(session.billed_usd, session.predicted_usd) > 0 for session in sessions)


def tiers_in_use(result: Audit, ax: Axes | None = None) -> Axes:
    """Draw the tier at which each traffic class wrote the most tokens, day by day."""
    check_result_type(result, Audit)
    if not result.tiers:
        raise InputError("There are no tiers to draw: this audit has no cache writes.")
    ax = prepare_axes(ax, grid="x")
    groups = list(dict.fromkeys(period.group for period in result.tiers))[:_MAX_GROUP_COUNT]
    periods = [period for period in result.tiers if period.group in groups]
    first, last = np.transpose([(_parse_day(p.first_day), _parse_day(p.last_day)) for p in periods])
    tier_colors = {period.tier: colors.policy_color(period.tier) for period in periods}
    rows = [groups.index(period.group) for period in periods]
    ax.barh(rows, last - first + 1, 0.55, first - 0.5, color=[tier_colors[p.tier] for p in periods])
    set_row_labels(ax, [truncate_name(name or "all") for name in groups])
    ax.set_xlim(first.min() - 0.5, last.max() + 0.5)
    has_dates = not periods[0].first_day.startswith(_DAY_PREFIX)
    max_tick_count = max(ax.xaxis.get_tick_space() // 3, 2)
    days = range(first.min(), last.max() + 1, (last.max() - first.min()) // max_tick_count + 1)
    ticks.set_labeled_ticks(ax.xaxis, {day: _format_day(day, has_dates) for day in days})
    legend = [(Patch(color=color), truncate_name(tier)) for tier, color in tier_colors.items()]
    notes = ["The tier with the most tokens written each day."]
    return add_header(ax, result, _format_tier_title(result.tiers), notes, legend)


def _format_tier_title(periods: Sequence[TierPeriod]) -> str:
    first, *changes = (next(run) for _, run in groupby(periods, lambda p: (p.tier, p.group)))
    first_tier = truncate_name(first.tier)
    if all(period.tier == first.tier for period in changes):
        return f"Writes were mainly at {first_tier} throughout"
    if len(changes) == 1 and (later := changes[0]).group == first.group:
        return f"Writes moved from {first_tier} to {truncate_name(later.tier)} on {later.first_day}"
    return "Which tier was in use, and when?"


def _parse_day(text: str) -> int:
    """Return the number in `day 3`, or the ordinal of an ISO date."""
    if text.startswith(_DAY_PREFIX):
        return int(text.removeprefix(_DAY_PREFIX))
    return date.fromisoformat(text).toordinal()


def _format_day(day: int, is_date: bool) -> str:
    return date.fromordinal(day).isoformat() if is_date else f"{_DAY_PREFIX}{day}"
