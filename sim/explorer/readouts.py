"""What each control shows for the selected workload: its value, or why it has none."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sim.analysis.loading import DEFAULT_MODEL_NOTE
from sim.analysis.source import RATE, Parameter, TrafficSource
from sim.explorer.controls import (
    BUDGET,
    COMPACTION,
    FORECAST_CONTROLS,
    GROWTH,
    MODEL,
    PINGS,
    WORKLOAD_CONTROLS,
    Control,
)
from sim.explorer.forecast_options import ForecastOptions, parse_budget
from sim.explorer.resolver import ResolvedEntry, explain_missing_parameter
from sim.explorer.state import State
from sim.results.forecast import GrowthForecast
from sim.studies.forecast.growth import parse_growth
from sim.units import format_count, format_number
from sim.views.blocks import sanitize_text
from sim.views.text.flags import replace_keywords_with_flags
from sim.views.text.forecast import format_total
from sim.views.text.sweep import format_value
from sim.views.text.wording import capitalize_first

_LOG_REASON = "A log fixes this. Export its scenario file and drop that here to change it."
_NAMES_FIXED_BY_LOG = {"cv", "turns", "output-tokens"}
_SCENARIO_REASONS = {
    "cv": "These arrivals have a fixed pattern, such as batches or a schedule.",
    "prefix-tokens": "These requests share no prompt.",
}
_ONE_SHOT_REASON = "These are one-shot requests, with no conversations."
_SHORT_LOG_REASON = "A log under a day long has no monthly bill."


@dataclass(frozen=True)
class Readout:
    value: str = ""
    stop_index: int = 0
    message: str = ""
    """In place of the control's description."""
    is_changed: bool = False
    is_invalid: bool = False
    is_disabled: bool = False


def list_readouts(
    state: State, entries: Sequence[ResolvedEntry], options: ForecastOptions
) -> dict[str, Readout]:
    selected, readouts = entries[state.selected_index], {}
    for control in WORKLOAD_CONTROLS:
        readout = _read_workload_control(selected, control)
        for resolved in (selected, *entries):
            if (error := resolved.errors.get(control.name)) and not readout.is_invalid:
                text = dict(resolved.entry.settings)[control.name]
                readout = (
                    _mark_invalid(readout, text, error)
                    if resolved is selected
                    else _mark_invalid(readout, readout.value, f"{resolved.source.name}: {error}")
                )
        readouts[control.name] = readout
    sources = [workload.source for resolved in entries for workload in resolved.workloads]
    for control in FORECAST_CONTROLS:
        readouts[control.name] = _read_forecast_control(state, options, control, sources)
    return readouts | {PINGS: _read_pings(state, sources)}


def add_forecast_messages(
    readouts: dict[str, Readout], forecast: GrowthForecast, is_provisional: bool
) -> dict[str, Readout]:
    """Return `readouts` with the forecast's outcome under its controls, far above its chart."""
    number, suffix = forecast.budget_exceeded_month, " (provisional)." if is_provisional else "."
    messages = {GROWTH: capitalize_first(format_total(forecast))}
    if forecast.budget_usd and (number or forecast.complete):
        messages[BUDGET] = (
            f"First passed in month {number}" if number else "Not passed in any month"
        )
    return readouts | {
        name: replace(readouts[name], message=message + suffix)
        for name, message in messages.items()
        if not readouts[name].is_invalid
    }


def _read_workload_control(resolved: ResolvedEntry, control: Control) -> Readout:
    name, is_changed = control.name, control.name in resolved.settings
    source, original = resolved.workloads[0].source, resolved.source.load_workloads()[0].source
    if name == MODEL:
        message = f"Was {_name_model(original) or 'several models'}." if is_changed else ""
        if any(note.code == DEFAULT_MODEL_NOTE for note in source.notes):
            message = "No model was named, so this is a default. Choose yours."
        return Readout(_name_model(source), message=message, is_changed=is_changed)
    if reason := explain_missing_parameter(source, name):
        if source.scenario:
            reason = _SCENARIO_REASONS.get(name, _ONE_SHOT_REASON)
        elif name in _NAMES_FIXED_BY_LOG:
            reason = _LOG_REASON
        middle_index = len(control.stops.split()) // 2
        return Readout(stop_index=middle_index, message=reason, is_disabled=True)
    # Another provider's cache can show a conversation or a prefix that the log's own does not.
    original = source if explain_missing_parameter(original, name) else original
    current, before = source.get_parameter(name), original.get_parameter(name)
    message = f"Was {_format_parameter(before)}." if is_changed else ""
    if is_changed and before.value and name != COMPACTION:
        message = f"{format_number(current.value / before.value)}x the original. {message}"
    if name == RATE:
        message = f"{_describe_daily_count(source)} {message}"
    if name == COMPACTION:
        stop_index = _find_stop(control, current.value, current.parse)
    else:
        factor = current.value / before.value if before.value else 1
        stop_index = _find_stop(control, factor, lambda stop: float(stop.removeprefix("x")))
    return Readout(_format_parameter(current), stop_index, message, is_changed)


def _read_forecast_control(
    state: State, options: ForecastOptions, control: Control, sources: Sequence[TrafficSource]
) -> Readout:
    if not all(source.months for source in sources):
        return Readout(message=_SHORT_LOG_REASON, is_disabled=True)
    if control.name == GROWTH:
        text, value = state.growth, f"{format_number(100 * options.growth, 6)}%"
        stop_index = _find_stop(control, 1 + options.growth, lambda stop: 1 + parse_growth(stop))
    else:
        assert control.name == BUDGET
        usd = options.budget_usd
        text, value = state.budget, f"${format_number(usd, 8)}" if usd else "none"
        stop_index = _find_stop(control, usd or 0, lambda stop: parse_budget(stop) or 0)
    readout = Readout(value, stop_index, is_changed=bool(text))
    error = options.errors.get(control.name)
    return _mark_invalid(readout, text, error) if error else readout


def _read_pings(state: State, sources: Sequence[TrafficSource]) -> Readout:
    reasons = list(map(_explain_no_pings, sources))
    if all(reasons):
        return Readout("no", message=reasons[0], is_disabled=True)
    return Readout("yes" if state.plan.allows_pings else "no")


def _explain_no_pings(source: TrafficSource) -> str:
    if source.client.is_claude_code:
        return "Claude Code has no setting for pings."
    if source.client.batched_classes >= set(source.class_names):
        return "Requests in a batch cannot be pinged."
    if not any(tier.can_be_pinged for tier in source.provider.rules.tiers):
        return "A ping is not known to keep this model's cache alive."
    return ""


def _mark_invalid(readout: Readout, text: str, error: str) -> Readout:
    message = sanitize_text(f"{replace_keywords_with_flags(error)} This value is not applied.")
    return replace(readout, value=text, message=message, is_changed=True, is_invalid=True)


def _describe_daily_count(source: TrafficSource) -> str:
    """Return the arrivals a day. A rate is the mean of a week, in which days may differ."""
    mean, (profile, *others) = 24 * source.rate_per_hour, source.class_profiles
    peak = mean
    if profile and not others:
        peak *= float(profile.levels.reshape(7, 24).mean(axis=1).max())
    if format_count(peak) == format_count(mean):
        return f"{format_count(mean)} a day on average."
    return f"{format_count(peak)} on a busy day, {format_count(mean)} a day over the week."


def _name_model(source: TrafficSource) -> str:
    return source.provider.model.id if len(set(source.model_names)) == 1 else ""


def _format_parameter(parameter: Parameter) -> str:
    is_off = parameter.name == COMPACTION and not parameter.value
    return "off" if is_off else format_value(parameter.value, parameter.unit)


def _find_stop(control: Control, value: float, parse_stop: Callable[[str], float]) -> int:
    """Return the index of the stop nearest to `value` on a log scale. 0 stands for the last."""
    stops = list(map(parse_stop, control.stops.split()))
    if not value:
        return stops.index(0) if 0 in stops else 0
    distances = [abs(math.log(stop / value)) if stop else math.inf for stop in stops]
    return distances.index(min(distances))
