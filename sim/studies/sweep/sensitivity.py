"""Which assumption could change the verdict."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial

from sim.analysis.candidates import restrict_workers
from sim.analysis.source import RATE, READ_PRICE, Parameter, TrafficSource
from sim.errors import InputError
from sim.parallel import SERIAL, Workers
from sim.results.sweep import Assumption
from sim.studies.sweep.axes import ValueRange, build_range_around
from sim.studies.sweep.axis_sweep import AxisSweep
from sim.studies.sweep.nearby import evaluate_nearby
from sim.studies.sweep.points import Point
from sim.studies.sweep.policy_set import PolicySet

_FACTOR = 4
"""How far each value is moved, down and up."""
_MAX_WIDENING = 1.3
"""It lets a report use its slider's 0.2x and 5x as the ends of the rate."""
_PARAMETER_NAMES = (RATE, "think-time", "turns", "prefix-tokens", "cv", READ_PRICE)


def analyze_sensitivity(
    source: TrafficSource,
    policy_set: PolicySet,
    own: Point,
    request_budget: int | None,
    workers: Workers,
    known_levels: Mapping[str, Mapping[float, Point]] | None = None,
) -> list[Assumption]:
    """Return a row for each parameter that `source` has. `own` is `compare`'s point for it.

    `known_levels` has `compare`'s points that exist already, by parameter name and value.
    """
    policy_set = replace(policy_set, heat_map=())
    workers = restrict_workers(workers, policy_set.compared)
    vary = partial(_vary_parameter, source, policy_set, own, request_budget, known_levels or {})
    return list(workers.map(vary, list(_list_ranges(source)), holds_gil=source.needs_simpy))


def _list_ranges(source: TrafficSource) -> Iterator[tuple[str, ValueRange]]:
    for name in _PARAMETER_NAMES:
        try:
            value_range = build_range_around(source, source.get_parameter(name), _FACTOR)
        except InputError:
            continue
        if value_range.low < value_range.high:
            yield name, value_range


def _widen_to_known(value_range: ValueRange, known_values: Collection[float]) -> ValueRange:
    """Return `value_range` with each end at a known value just past it, which saves that run."""
    low, high = value_range.low, value_range.high
    return ValueRange(
        max((v for v in known_values if low / _MAX_WIDENING <= v <= low), default=low),
        min((v for v in known_values if high <= v <= high * _MAX_WIDENING), default=high),
    )


def _vary_parameter(
    source: TrafficSource,
    policy_set: PolicySet,
    own: Point,
    request_budget: int | None,
    known_levels: Mapping[str, Mapping[float, Point]],
    step: tuple[str, ValueRange],
) -> Assumption:
    name, value_range = step
    parameter: Parameter = source.get_parameter(name)
    known = {**known_levels.get(name, {}), parameter.value: own}
    value_range = _widen_to_known(value_range, known)
    sweep = AxisSweep(source, name, value_range, policy_set, request_budget, SERIAL)
    sweep.check_load(sweep.scan)
    bills, nearby_points = evaluate_nearby(source, name, policy_set, known, SERIAL)
    ends = value_range.low, value_range.high
    affordable = [end for end in ends if source.with_overrides({name: end}).is_affordable_level]
    sweep.add_levels(affordable, known | nearby_points)
    # With all five levels, samples between them would be no denser than they are.
    if not (bills.half and bills.double and sweep.levels.points.keys() >= set(ends)):
        sweep.select_winners({})
    intervals = sweep.find_intervals(with_crossings=False)
    index = next(i for i, interval in enumerate(intervals) if parameter.value <= interval.high)
    below = intervals[index - 1] if index else None
    above = intervals[index + 1] if index + 1 < len(intervals) else None
    return Assumption(
        name=name,
        unit=parameter.unit,
        own=parameter.value,
        low=value_range.low,
        high=value_range.high,
        best=intervals[index].policy,
        best_at_low=intervals[0].policy,
        best_at_high=intervals[-1].policy,
        flips_below=below.high if below else None,
        flips_above=above.low if above else None,
        best_below=below.policy if below else None,
        best_above=above.policy if above else None,
        bills=bills,
    )
