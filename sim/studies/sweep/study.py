"""A sweep as it is requested: its axes, its limits and its result."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from msgspec import structs

from sim import limits
from sim.analysis.loading import load_source
from sim.analysis.overrides import list_parameter_notes
from sim.analysis.rate_scaling import can_rescale
from sim.analysis.recommend import recommend_policy
from sim.analysis.recommendation import list_unpriced_notes
from sim.analysis.sampling import RequestBudget
from sim.analysis.source import RATE, READ_PRICE, Parameter, TrafficSource
from sim.config import SweepConfig, Values, as_list
from sim.errors import InputError, annotate_option_error
from sim.notes import Note, make_note
from sim.results.sweep import Axis, Sweep
from sim.studies.provenance import describe_source
from sim.studies.sweep import axes
from sim.studies.sweep.axis_sweep import AxisSweep, get_policy_at
from sim.studies.sweep.cells import CellBuilder
from sim.studies.sweep.nearby import Nearby, evaluate_nearby
from sim.studies.sweep.points import Point
from sim.studies.sweep.policy_set import PolicySet, build_policy_set
from sim.studies.sweep.sensitivity import analyze_sensitivity
from sim.traffic.values import COMPACTION_THRESHOLDS, LEVER_CODECS
from sim.units import parse_count

_MIN_SAMPLES = 100
_MAP_ROW_COUNT, _MAP_POINTS_PER_DECADE = 7, 4
_MAX_LISTED_LEVELS = 12
_MAX_OVERLAID_CELLS = 400
"""A grid this small gets its closed forms too."""


class _AxisRequest(NamedTuple):
    parameter: Parameter
    range: axes.ValueRange

    def build_axis(self, source: TrafficSource, count: int | None, default: list[float]) -> Axis:
        name, unit, own, _ = self.parameter
        values = self.range.listed or (self.range.space_evenly(count) if count else default)
        return Axis(name=name, unit=unit, values=axes.round_values(source, name, values), own=own)


def run_sweep(config: SweepConfig) -> Sweep:
    return sweep_source(load_source(config), config)


def sweep_source(
    source: TrafficSource,
    config: SweepConfig,
    known_levels: Mapping[float, Point] | None = None,
    policy_set: PolicySet | None = None,
) -> Sweep:
    """Sweep `source`. `known_levels` has `compare`'s points at rates where they exist already."""
    if not source.period_us:
        raise InputError(f"{source.name} spans no time, so it has no rate. Give a longer log.")
    budget, given_axes = _parse_samples(config.samples), _list_given_axes(config)
    policy_set = policy_set or build_policy_set(source, config, has_heat_map=len(given_axes) == 1)
    requests = [_parse_axis(source, policy_set, config, *given) for given in given_axes.items()]
    _count_cells(
        [len(request.range.listed) or config.points or 1 for request in requests], policy_set
    )
    if len(requests) == 1:
        sweep, fields, nearby = _sweep_one_axis(
            source, config, policy_set, requests[0], budget, known_levels or {}
        )
    else:
        sweep, fields = _sweep_two_axes(source, config, policy_set, requests, budget)
        nearby = _evaluate_nearby_on_axes(source, config, policy_set, requests)
    for key in ("axis", "second_axis"):
        if (axis := fields[key]) and axis.name in nearby:
            fields[key] = structs.replace(axis, bills=nearby[axis.name].bills)

    sensitivity = []
    if config.sensitivity:
        known = {name: points for name, (_, points) in nearby.items()}
        points = known.get(fields["axis"].name, sweep.levels.points)
        own = points.get(fields["axis"].own)
        own = own or Point.from_recommendation(
            recommend_policy(source, policy_set.compared, workers=config.workers)
        )
        sensitivity = analyze_sensitivity(source, policy_set, own, budget, config.workers, known)
    tables = [sweep.get_cell_point(value).table for value in fields["axis"].values]
    prices = [row for table in tables for row in table.prices]
    if READ_PRICE in given_axes:
        prices = [source.provider.book.price_row(source.provider.model)]
    engine = " and ".join(sorted({name for table in tables for name in table.engines}))
    notes = [*list_unpriced_notes(source), *_list_notes(source, policy_set, fields["axis"])]
    notes += list_parameter_notes(given_axes)
    for name in given_axes.keys() & set(COMPACTION_THRESHOLDS):
        notes += source.with_overrides({name: limits.MAX_TOKENS}).list_notes()  # on the sizes used
    return Sweep(
        **describe_source(source, prices, engine, notes),
        **fields,
        policies=[curve.name for curve in policy_set.curves],
        hypothetical=[curve.name for curve in policy_set.curves if curve.is_hypothetical],
        samples=sweep.request_budget and sweep.request_budget * (config.runs or 1),
        sensitivity=sensitivity,
    )


def _sweep_one_axis(
    source: TrafficSource,
    config: SweepConfig,
    policy_set: PolicySet,
    request: _AxisRequest,
    budget: int | None,
    known_levels: Mapping[float, Point],
) -> tuple[AxisSweep, dict[str, Any], dict[str, Nearby]]:
    (name, _, own, _), value_range = request
    sweep = AxisSweep(source, name, value_range, policy_set, budget, config.workers)
    axis = request.build_axis(source, config.points, sweep.scan)
    is_overlaid = _count_cells([len(axis.values)], policy_set) <= _MAX_OVERLAID_CELLS
    sweep.check_load(axis.values)
    levels = (
        [own]
        if own in value_range and source.simulated_request_count <= limits.MAX_SCENARIO_REQUESTS
        else []
    )
    # A setting changes the cost without caching too, so only dollars can rank its values.
    needs_bills = value_range.listed or name in LEVER_CODECS
    if needs_bills and not budget and len(axis.values) <= _MAX_LISTED_LEVELS:
        levels += [v for v in axis.values if source.with_overrides({name: v}).is_affordable_level]
    sweep.add_levels(levels, known_levels)
    nearby = {}
    if config.vary:
        nearby[name] = evaluate_nearby(
            source, name, policy_set, sweep.levels.points, config.workers
        )
        sweep.add_levels([], nearby[name].points)
    sweep.evaluate_cells(axis.values)
    sweep.select_between_crossings()
    best, builder = sweep.find_intervals(), CellBuilder(sweep)
    is_map_requested = config.heat_map or any(curve.is_hypothetical for curve in policy_set.curves)
    fields: dict[str, Any] = {
        "axis": axis,
        "second_axis": None,
        "cells": builder.build_cells(axis.values, is_overlaid),
        "break_even": builder.build_crossings(),
        "best": best,
        "best_single_ttl": sweep.find_intervals(single_ttl=True),
        "best_cells": builder.build_best_cells(best),
        "heat_map": builder.build_heat_map(axis.values, is_map_requested),
        "winners": None,
    }
    # The bill to set a setting against may be outside the range, so no curve passes through it.
    if name in LEVER_CODECS and own in nearby[name].points:
        sweep.levels.points[own] = nearby[name].points[own]
    traffic_levels = {value: builder.build_level(value) for value in sorted(sweep.levels.points)}
    fields |= {"own": traffic_levels.get(own), "levels": list(traffic_levels.values())}
    return sweep, fields, nearby


def _sweep_two_axes(
    source: TrafficSource,
    config: SweepConfig,
    policy_set: PolicySet,
    requests: Sequence[_AxisRequest],
    budget: int | None,
) -> tuple[AxisSweep, dict[str, Any]]:
    """Sweep the first axis for each value of the second."""
    first, second = requests
    axis = first.build_axis(
        source, config.points, first.range.build_lattice(_MAP_POINTS_PER_DECADE)
    )
    second_axis = second.build_axis(
        source, config.points, second.range.space_evenly(_MAP_ROW_COUNT)
    )
    _count_cells([len(axis.values), len(second_axis.values)], policy_set)
    cells, crossings, winners = [], [], []
    workers, rows = replace(config.workers, progress=None), config.workers.as_serial()
    for value in rows.map(float, second_axis.values):
        row_source = source.with_overrides({second_axis.name: value})
        sweep = AxisSweep(
            row_source,
            axis.name,
            first.range,
            policy_set,
            budget or RequestBudget.MAP_POINT,
            workers,
        )
        sweep.check_load(axis.values, len(second_axis.values))
        sweep.evaluate_cells(axis.values)
        builder = CellBuilder(sweep, second_axis=second_axis.name, second_value=value)
        cells += builder.build_cells(axis.values)
        crossings += builder.build_crossings()
        sweep.select_between_crossings()
        intervals = sweep.find_intervals()
        winners.append([get_policy_at(intervals, column) for column in axis.values])
    return sweep, {
        "axis": axis,
        "second_axis": second_axis,
        "cells": cells,
        "break_even": crossings,
        "best": [],
        "own": None,
        "heat_map": None,
        "winners": winners,
    }


def _evaluate_nearby_on_axes(
    source: TrafficSource,
    config: SweepConfig,
    policy_set: PolicySet,
    requests: Sequence[_AxisRequest],
) -> dict[str, Nearby]:
    """Return the bills around each axis by its name. All share one run of `source` itself."""
    nearby: dict[str, Nearby] = {}
    own_point: Point | None = None
    for (name, _, own, _), _ in requests:
        known = {own: own_point} if own_point else {}
        nearby[name] = evaluate_nearby(source, name, policy_set, known, config.workers)
        own_point = nearby[name].points.get(own)
    return nearby


def _list_given_axes(config: SweepConfig) -> dict[str, Values]:
    """Return the values of each axis by name. The rate is the first, if it is one of them."""
    if isinstance(config.vary, Mapping):
        given = list(config.vary.items())
    else:
        parts = (str(text).partition("=") for text in as_list(config.vary))
        given = [(name, values if separator else None) for name, separator, values in parts]
    given = [(name.strip().lower().replace("_", "-"), values) for name, values in given]
    if config.rates is not None or not given:
        given = [(RATE, config.rates), *(item for item in given if item != (RATE, None))]
    if len(dict(given)) < len(given):
        raise InputError("an axis is given twice. Name each one once.", "vary")
    if len(given) > 2:
        raise InputError(
            "a sweep has two axes at most, and `rates=` is one. Drop the rest.", "vary"
        )
    return dict(sorted(given, key=lambda item: item[0] != RATE))


def _parse_axis(
    source: TrafficSource, policy_set: PolicySet, config: SweepConfig, name: str, values: Values
) -> _AxisRequest:
    with annotate_option_error("rates" if name == RATE and config.rates is not None else "vary"):
        parameter = source.get_parameter(name)
        if values is not None:
            return _AxisRequest(parameter, axes.parse_range(source, parameter, values))
        if name == RATE:
            warmed = source.with_warm_up(policy_set.retention_us)
            # The search needs a draw at each rate, which `can_rescale` does not cover.
            is_cheap = can_rescale(warmed, policy_set.curves, max(parameter.value * 100, 1000))
            is_cheap |= source.engine == "exact"
            return _AxisRequest(parameter, axes.build_default_rate_range(warmed, is_cheap))
        value_range = axes.build_range_around(source, parameter)
        if value_range.low == value_range.high:
            raise InputError(
                f"{name} is {parameter.value:g} here. Give its range, like {name}=A..B."
            )
        return _AxisRequest(parameter, value_range)


def _parse_samples(samples: int | str | None) -> int | None:
    with annotate_option_error("samples"):
        count = None if samples is None else parse_count(samples)
        if count is not None and not _MIN_SAMPLES <= count <= limits.MAX_SCENARIO_REQUESTS:
            raise InputError(
                f"{samples!r} is not a whole number from {_MIN_SAMPLES} to "
                f"{limits.MAX_SCENARIO_REQUESTS:,}."
            )
    return count


def _count_cells(axis_lengths: Sequence[int], policy_set: PolicySet) -> int:
    if (count := math.prod(axis_lengths) * len(policy_set.curves)) > limits.MAX_GRID_CELLS:
        raise InputError(
            f"That grid has {count:,} cells, past the limit of {limits.MAX_GRID_CELLS:,}. "
            "Use fewer `points=`."
        )
    return count


def _list_notes(source: TrafficSource, policy_set: PolicySet, axis: Axis) -> Iterator[Note]:
    if any(curve.is_hypothetical for curve in policy_set.curves):
        yield make_note("hypothetical_ttl")
    if hidden := [c.name for c in policy_set.compared if c not in policy_set.curves]:
        yield make_note("compared_without_curve", policies=hidden)
    if axis.name == RATE and not source.has_independent_samples:
        yield make_note("log_rates_estimated")
        if axis.values[0] < (min_rate := source.rate_bounds[0]):
            yield make_note("log_thinned_too_far", rate=min_rate)
