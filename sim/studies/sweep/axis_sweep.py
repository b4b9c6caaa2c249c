"""A sweep along one parameter: its curves, their crossings, and the best policy on each part."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from operator import attrgetter

import numpy as np
from propcache.api import cached_property

from sim import limits
from sim.analysis.candidates import Candidate, parse_candidates
from sim.analysis.rate_scaling import RescaledTraffic, can_rescale
from sim.analysis.sampling import RequestBudget
from sim.analysis.source import RATE, TrafficSource
from sim.errors import InputError
from sim.parallel import Workers
from sim.results.sweep import OptimalInterval
from sim.studies.sweep.axes import ValueRange
from sim.studies.sweep.crossings import CrossingFinder, Pair, Root
from sim.studies.sweep.points import Point, PointEvaluator
from sim.studies.sweep.policy_set import PolicySet
from sim.studies.sweep.winners import find_optimal_intervals
from sim.units import format_count

_POINTS_PER_DECADE, _POINTS_PER_DECADE_IF_CHEAP = 4, 8
_get_winners = attrgetter("best", "best_single_ttl")
_MIN_INTERVAL_WIDTH = 0.05
"""Between crossings that are closer than this, in log units, no third winner is looked for."""


class AxisSweep:
    """Points of about `request_budget` requests each, and `levels` at which `compare` is run."""

    def __init__(
        self,
        source: TrafficSource,
        name: str,
        value_range: ValueRange,
        policy_set: PolicySet,
        request_budget: int | None,
        workers: Workers,
    ) -> None:
        self.source, self.name, self.range, self.policy_set = source, name, value_range, policy_set
        baseline, is_exact = policy_set.curves[0], source.engine == "exact"
        self.levels = PointEvaluator(source, name, baseline, None, workers)

        # The engines agree token for token, so only the cells need SimPy where it was requested.
        warmed = source.with_warm_up(policy_set.retention_us)
        quick = replace(warmed, engine="auto") if source.engine == "simpy" else warmed
        candidates = [*policy_set.compared, *policy_set.curves, *policy_set.heat_map]
        is_rescaled = name == RATE and can_rescale(quick, candidates, value_range.high)
        default_budget = (
            RequestBudget.RESCALED_CURVE_POINT if is_rescaled else RequestBudget.CURVE_POINT
        )
        budget = self.request_budget = None if is_exact else int(request_budget or default_budget)
        rescaled = None
        if budget and is_rescaled:
            rescaled = RescaledTraffic(quick, candidates, value_range.high, budget)
        self.curves = self.search = self.cells = PointEvaluator(
            quick, name, baseline, budget, workers, rescaled
        )
        if source.engine == "simpy":
            self.cells = PointEvaluator(warmed, name, baseline, budget, workers, rescaled)
        if rescaled and not policy_set.compared:  # one draw does not serve the search
            search_budget = min(budget or 0, RequestBudget.MAP_POINT)
            self.search = PointEvaluator(quick, name, baseline, search_budget, workers)

        is_cheap = is_exact or is_rescaled
        self.scan = value_range.build_lattice(
            _POINTS_PER_DECADE_IF_CHEAP if is_cheap else _POINTS_PER_DECADE
        )
        self._winner_scan = (
            self.scan
            if self.search is self.curves
            else value_range.build_lattice(_POINTS_PER_DECADE)
        )
        self._curve_finder = CrossingFinder(self.curves, value_range, self.scan)
        self._search_finder = self._curve_finder
        if self.search is not self.curves:
            self._search_finder = CrossingFinder(self.search, value_range, self._winner_scan)
        self._is_simulated = not is_cheap or source.engine == "simpy"
        self._candidates = {candidate.name: candidate for candidate in candidates}

    def check_load(self, values: Sequence[float], repeat_count: int = 1) -> None:
        """Raise InputError at once if the cells at `values` would take hours."""
        total = self.request_budget or 0.0
        if self._is_simulated:
            probes = values[:: len(values) // 32 + 1]
            sizes = [self.cells.get_source_at(value).simulated_request_count for value in probes]
            total = float(np.mean(sizes)) * len(values) * repeat_count
        if total > limits.MAX_SCENARIO_REQUESTS:
            raise InputError(
                f"That is about {format_count(total)} requests, past the limit of "
                f"{format_count(limits.MAX_SCENARIO_REQUESTS)}. Use fewer `points=` or `samples=`, "
                "or lower `rates=` or `scale=`."
            )
        largest = self.cells.get_source_at(values[-1])
        if largest.rate_per_hour > largest.rate_bounds[1] * (1 + 1e-9):
            raise InputError(
                f"One cell would hold {format_count(largest.simulated_request_count)} requests, "
                f"past the limit of {format_count(limits.MAX_LOG_REQUESTS)}. Use lower `rates=`, "
                "or sweep the scenario from `ttlsim fit`."
            )

    def add_levels(self, values: Sequence[float], known: Mapping[float, Point]) -> None:
        """Run `compare` at each of `values`. `known` holds the points that have run already."""
        self.levels.points |= {
            value: point for value, point in known.items() if value in self.range
        }
        missing = (value for value in values if value not in self.levels.points)
        self.levels.select_winners(
            self.policy_set.compared, dict.fromkeys(missing, self.policy_set.curves)
        )
        # Where no request arrives in `compare`'s period, only a sample has an answer.
        self.levels.points = {
            value: point for value, point in self.levels.points.items() if point.table.request_count
        }

    def evaluate_cells(self, values: Sequence[float]) -> None:
        """Evaluate the curves at `values`, and select the winners, with one draw for each point."""
        policy_set = self.policy_set
        heat_map = () if self.source.engine == "exact" else policy_set.heat_map
        in_cells = [*policy_set.curves, *heat_map]
        by_value = dict.fromkeys(self.scan, policy_set.curves) | dict.fromkeys(values, in_cells)
        if self.search is self.curves:
            for value, winner in self.select_winners(by_value).items():
                by_value[value] = [*by_value[value], winner]
        else:
            self.select_winners({})
        self.curves.evaluate_candidates(by_value.items())
        self.cells.evaluate_candidates((value, policy_set.curves) for value in values)

    def select_winners(
        self, extra_by_value: Mapping[float, Sequence[Candidate]]
    ) -> dict[float, Candidate]:
        """Select a winner along the axis, and price `extra_by_value` on the same draws.

        A search is costly, so every second point has one only if its neighbors' winners differ.
        Return the neighbors' winner for each point that has no search.
        """

        def select_at(values: Iterable[float]) -> None:
            extras = {v: extra_by_value.get(v, ()) for v in values if v not in self.levels.points}
            self.search.select_winners(self.policy_set.compared, extras)

        scan, step = self._winner_scan, 1 if self.policy_set.compared else 2
        select_at([*scan[::step], scan[-1]])
        selected, undecided = self._get_selected_points(), []
        inherited: dict[float, Candidate] = {}
        for low, high in pairwise(sorted(selected)):
            between = [value for value in scan if low < value < high]
            if _get_winners(point := selected[low]) == _get_winners(selected[high]):
                inherited |= dict.fromkeys(between, self._get_candidate(point, str(point.best)))
            else:
                undecided += between
        select_at(undecided)
        return inherited

    def get_cell_point(self, value: float) -> Point:
        return self.levels.points.get(value) or self.cells[value]

    @cached_property
    def crossings(self) -> list[tuple[Pair, Root]]:
        pairs = [Pair(first, second) for first, second in self.policy_set.pairs]
        return self._curve_finder.find_crossings(pairs)

    def select_between_crossings(self) -> None:
        """Also select a winner between crossings that have no point between them."""
        roots = sorted(root.value for pair, root in self.crossings if pair.second.is_runnable)
        selected = self._get_selected_points()
        middles = [
            self.range.interpolate_value(low, high, 0.5)
            for low, high in pairwise(roots)
            if self.range.to_position(high) - self.range.to_position(low) > _MIN_INTERVAL_WIDTH
            and not any(low < value < high for value in selected)
        ]
        self.search.select_winners(self.policy_set.compared, dict.fromkeys(middles, ()))

    def find_intervals(
        self, single_ttl: bool = False, with_crossings: bool = True
    ) -> list[OptimalInterval]:
        """Return the best policy, or the best single TTL, on each part of the range."""
        get_winner = attrgetter("best_single_ttl" if single_ttl else "best")
        points = self._get_selected_points()
        winners = {
            v: self._get_candidate(p, name) for v, p in points.items() if (name := get_winner(p))
        }
        if not winners:
            return []
        crossings = self.crossings if with_crossings else []
        prefer_simple = not (single_ttl or self.policy_set.compared)
        return find_optimal_intervals(
            winners, self.levels.points, self.range, self._get_finder, crossings, prefer_simple
        )

    def _get_selected_points(self) -> dict[float, Point]:
        points = self.search.points | self.levels.points
        return {value: point for value, point in points.items() if point.best}

    def _get_candidate(self, point: Point, name: str) -> Candidate:
        """Return the candidate `name`. A searched winner keeps the pings of its own `point`.

        Tuned again on a sample that is too short to show their gain, they would be dropped.
        """
        known = self._candidates.get(name) or point.tuned.get(name)
        return known or parse_candidates(self.source, [name])[0]

    def _get_finder(self, pair: Pair) -> CrossingFinder:
        has_curves = pair.first.name in self._candidates and pair.second.name in self._candidates
        return self._curve_finder if has_curves else self._search_finder


def get_policy_at(intervals: Sequence[OptimalInterval], value: float) -> str:
    return next(interval.policy for interval in intervals if value <= interval.high)
