"""An AxisSweep's points as the rows of the result."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sim.analysis.candidates import Candidate
from sim.analysis.cost_table import Total, stack_tables
from sim.analysis.evaluation import evaluate_closed_form
from sim.analysis.selection import compare_policies
from sim.analysis.source import RATE, TrafficSource
from sim.errors import InputError
from sim.policy import NO_CACHING
from sim.results.sweep import Cell, Crossing, HeatMap, OptimalInterval, TrafficLevel
from sim.stats import compute_margins
from sim.studies.sweep.axis_sweep import AxisSweep, get_policy_at
from sim.studies.sweep.points import Point
from sim.units import SECOND

_MAX_VARIANTS_FOR_OVERLAY = 10_000
"""A closed form sums over the prefixes, so with more it is no longer a cheap extra."""


class CellBuilder:
    def __init__(self, sweep: AxisSweep, **second_coordinate: Any) -> None:
        """`second_coordinate` is the name and the value of the other axis, if there is one."""
        self._sweep, self._second_coordinate = sweep, second_coordinate
        self._curve_names = [curve.name for curve in sweep.policy_set.curves]

    def build_cells(self, values: Sequence[float], with_closed_form: bool = False) -> list[Cell]:
        cells = []
        for value in values:
            point, overlay = self._sweep.get_cell_point(value), None
            if with_closed_form:
                overlay = self._solve_closed_forms(value, self._sweep.policy_set.curves)
            cells += self._build_point_cells(value, point, self._curve_names, overlay)
        return cells

    def build_level(self, value: float) -> TrafficLevel:
        point = self._sweep.levels[value]
        best = point.best or NO_CACHING
        others = [name for name in point.compared if name != best]
        return TrafficLevel(
            best=best,
            best_single_ttl=point.best_single_ttl,
            ties=[name for name in others if compare_policies(point.table, best, name).is_tie],
            cells=self._build_point_cells(
                value, point, list(dict.fromkeys([*self._curve_names, *point.compared]))
            ),
        )

    def build_best_cells(self, intervals: Sequence[OptimalInterval]) -> list[Cell]:
        points = {**self._sweep.search.points, **self._sweep.levels.points}
        return [
            cell
            for value, point in sorted(points.items())
            if (policy := get_policy_at(intervals, value)) in point.table
            for cell in self._build_point_cells(value, point, [policy])
        ]

    def build_crossings(self) -> list[Crossing]:
        crossings = [
            Crossing(
                **self._get_coordinates(root.value),
                between=names if root.is_rising else names[::-1],
                interval=root.interval,
                relative_cost=self._interpolate_relative_cost(pair.first, root.value),
            )
            for pair, root in self._sweep.crossings
            for names in [(pair.first.name, pair.second.name)]
        ]
        return sorted(crossings, key=lambda crossing: crossing.value)

    def build_heat_map(self, values: Sequence[float], is_requested: bool) -> HeatMap:
        sweep, candidates = self._sweep, self._sweep.policy_set.heat_map
        columns = []
        for value in values:
            is_exact = sweep.source.engine == "exact"
            sampled = (
                self._solve_closed_forms(value, candidates) if is_exact else sweep.curves[value]
            )
            cell = sweep.get_cell_point(value)
            points = (cell if c.name in self._curve_names else sampled for c in candidates)
            columns.append(
                [_get_priced_cost(p, c.name) for p, c in zip(points, candidates, strict=True)]
            )
        table = np.array(columns).reshape(len(values), len(candidates)).T
        rows = np.flatnonzero(np.isfinite(table).all(axis=1)).tolist()
        tiers = [candidates[row].tiers[0] for row in rows]
        return HeatMap(
            ttls=[tier.name for tier in tiers],
            ttl_seconds=[tier.ttl_us / SECOND for tier in tiers],
            hypothetical=[tier.hypothetical for tier in tiers],
            relative_cost=table[rows].tolist(),
            requested=is_requested,
        )

    def _build_point_cells(
        self, value: float, point: Point, names: Sequence[str], overlay: Point | None = None
    ) -> list[Cell]:
        table, coordinates = point.table, self._get_coordinates(value)
        # A level has its own number of runs, and so its own share of a seasonal cycle.
        is_level = point is self._sweep.levels.points.get(value)
        months = (self._get_source_at(value) if is_level else self._sweep.source).months
        rows = [table.get_row(name) for name in names]
        input_usd, totals = table.input_usd_by_replicate[rows].sum(axis=1), table.totals[rows]
        baseline_usd = table.get_input_usd(NO_CACHING)
        relative = input_usd / baseline_usd if baseline_usd else np.ones(len(rows))
        below, above = compute_margins(point.relative_costs[rows], table.strata)
        offsets = point.relative_offsets[:, rows]
        below, above = below - offsets.min(axis=0), above + offsets.max(axis=0)
        has_interval = all(stratum.replicate_count > 1 for stratum in table.strata)
        hit_rates = totals[:, Total.HIT_TOKENS] / (totals[0, Total.PROMPT_TOKENS] or 1)
        columns = relative, np.maximum(relative - below, 0), relative + above, hit_rates
        bills = (input_usd + table.output_usd.sum()).tolist()
        if self._sweep.source.engine == "exact":
            overlay = point
        return [
            Cell(
                **coordinates,
                policy=name,
                resolved=point.tuned[name].resolved if name in point.tuned else None,
                hit_rate=hit_rate,
                relative_cost=cost,
                relative_cost_interval=(low, high) if has_interval else None,
                monthly_usd=bill / months if months else None,
                wide_range_usd=table.find_wide_range(name, 1 / months) if months else None,
                exact_relative_cost=overlay.get_relative_cost(name)
                if overlay and name in overlay.table
                else None,
            )
            for name, bill, cost, low, high, hit_rate in zip(
                names, bills, *(column.tolist() for column in columns), strict=True
            )
        ]

    def _get_source_at(self, value: float) -> TrafficSource:
        return self._sweep.levels.get_source_at(value)

    def _get_coordinates(self, value: float) -> dict[str, Any]:
        name = self._sweep.name
        rate = value if name == RATE else self._get_source_at(value).rate_per_hour
        return {"rate_per_hour": rate, "axis": name, "value": value, **self._second_coordinate}

    def _interpolate_relative_cost(self, candidate: Candidate, value: float) -> float:
        sweep, name = self._sweep, candidate.name
        if sweep.source.engine == "exact":
            return _get_priced_cost(self._solve_closed_forms(value, [candidate]), name)
        if name == NO_CACHING:
            return 1.0
        known = sorted(v for v, point in sweep.curves.points.items() if name in point.table)
        costs = [sweep.curves[known_value].get_relative_cost(name) for known_value in known]
        positions = list(map(sweep.range.to_position, known))
        return float(np.interp(sweep.range.to_position(value), positions, costs))

    def _solve_closed_forms(self, value: float, candidates: Sequence[Candidate]) -> Point | None:
        """Return the point of those `candidates` that have a closed form, if `none` has one."""
        source = self._get_source_at(value)
        classes = source.scenario.traffic if source.scenario else ()
        variant_count = max(
            (math.prod(layer.variants for layer in c.prefix) for c in classes), default=0
        )
        if source.engine != "exact" and not 0 < variant_count <= _MAX_VARIANTS_FOR_OVERLAY:
            return None
        tables = []
        for candidate in {
            c.name: c for c in [self._sweep.policy_set.curves[0], *candidates]
        }.values():
            try:
                tables.append(evaluate_closed_form(source, candidate))
            except InputError:
                if not tables:
                    return None
        return Point(stack_tables(tables))


def _get_priced_cost(point: Point | None, policy: str) -> float:
    """Return the relative cost, or NaN if it is missing or omits requests that `none` prices."""
    if point is None or policy not in point.table:
        return math.nan
    unpriced = [
        point.table.get_total(name, Total.UNPRICED_REQUESTS) for name in (policy, NO_CACHING)
    ]
    return math.nan if unpriced[0] > unpriced[1] else point.get_relative_cost(policy)
