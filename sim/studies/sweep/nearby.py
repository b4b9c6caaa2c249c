"""The winner and its bill at a parameter's own value, at half of it and at double."""

from collections.abc import Mapping
from typing import NamedTuple

from sim.analysis.source import RATE, TrafficSource
from sim.errors import InputError
from sim.parallel import Workers
from sim.policy import NO_CACHING
from sim.results.sweep import NearbyBills, WinnerBill
from sim.studies.sweep.points import Point, PointEvaluator
from sim.studies.sweep.policy_set import PolicySet


class Nearby(NamedTuple):
    bills: NearbyBills
    points: dict[float, Point]
    """`compare`'s point for each of `bills`, by value."""


def evaluate_nearby(
    source: TrafficSource,
    name: str,
    policy_set: PolicySet,
    known: Mapping[float, Point],
    workers: Workers,
) -> Nearby:
    """Run `compare` around the parameter `name`, except at the values that `known` has."""
    own = source.get_parameter(name).value
    values = [
        _find_multiple(source, name, 0.5),
        own if own in known or source.is_affordable_level else None,
        _find_multiple(source, name, 2),
    ]
    valid = [value for value in values if value is not None]
    evaluator = PointEvaluator(source, name, policy_set.curves[0], None, workers)
    missing = (value for value in valid if value not in known)
    evaluator.select_winners(policy_set.compared, dict.fromkeys(missing, policy_set.curves))
    evaluated = {**known, **evaluator.points}
    points = {value: evaluated[value] for value in valid if evaluated[value].table.request_count}
    bills = {v: _build_bill(evaluator.get_source_at(v), name, point) for v, point in points.items()}
    half, at_own, double = (None if value is None else bills.get(value) for value in values)
    return Nearby(NearbyBills(half=half, own=at_own, double=double), points)


def _build_bill(source: TrafficSource, name: str, point: Point) -> WinnerBill:
    table, best, months = point.table, point.best or NO_CACHING, source.months
    return WinnerBill(
        value=source.get_parameter(name).value,  # a whole number may have been rounded
        best=best,
        monthly_usd=table.get_cost_usd(best) / months if months else None,
        wide_range_usd=table.find_wide_range(best, 1 / months) if months else None,
    )


def _find_multiple(source: TrafficSource, name: str, factor: float) -> float | None:
    """Return `factor` times the parameter `name`, unless that is 0, invalid or too large to run."""
    parameter = source.get_parameter(name)
    try:
        value = float(parameter.parse(parameter.value * factor))
        is_affordable = source.with_overrides({name: value}).is_affordable_level
    except InputError:
        return None
    is_too_thin = name == RATE and factor < 1 and value < source.rate_bounds[0]
    return value if value and is_affordable and not is_too_thin else None
