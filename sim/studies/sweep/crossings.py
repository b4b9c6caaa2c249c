"""The values at which one policy overtakes another.

The search has points of its own, so its answer does not depend on the grid that is shown. It scans
for a significant difference on either side, bisects that bracket while the noise allows, and then
fits a parabola to the points in it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from sim.analysis.candidates import Candidate
from sim.analysis.evaluation import evaluate_policies
from sim.arrays import Floats
from sim.stats import CONFIDENCE, Interval, compute_margins
from sim.studies.sweep.axes import ValueRange
from sim.studies.sweep.points import Point, PointEvaluator

_FLOAT_ERROR = 1e-9
_SCAN_CONFIDENCE, _LOG_SCAN_CONFIDENCE = 0.999, 0.98
"""A scan makes dozens of tests. On a log they share their sessions, and so count as fewer."""
_MAX_RISE_IN_MARGINS, _MAX_CURVATURE = 50, 0.1
"""A bracket is bisected while it rises by more margins, or sags by more of its rise."""
_MIN_BRACKET_WIDTH, _MIN_BRACKET_WIDTH_WITH_HANDICAP = 1e-4, 0.02
"""In log units. Where a saving passes the tolerance needs less precision than a break-even."""
_FIT_POINT_COUNT = 401


class Pair(NamedTuple):
    first: Candidate
    second: Candidate
    handicap: float = 0.0
    """The share of its cost by which the second must lead, or the first if it is negative."""

    def compute_difference(self, point: Point) -> Floats:
        """Return the relative cost of the first less that of the second, by replicate."""
        first, second = (point.relative_costs[point.table.get_row(c.name)] for c in self[:2])
        difference: Floats = first * (1 + max(-self.handicap, 0)) - second * (
            1 + max(self.handicap, 0)
        )
        return difference

    def compute_extreme_differences(self, point: Point) -> Interval:
        """Return the lowest and the highest such total that the input allows."""
        first, second = (point.relative_offsets[:, point.table.get_row(c.name)] for c in self[:2])
        totals = self.compute_difference(point).sum() + first - second
        return float(totals.min()), float(totals.max())


class Root(NamedTuple):
    value: float
    interval: Interval | None
    is_rising: bool
    """The first of the pair is cheaper below."""


@dataclass(frozen=True)
class Bracket:
    pair: Pair
    low: float
    high: float
    is_rising: bool


class CrossingFinder:
    def __init__(
        self, evaluator: PointEvaluator, value_range: ValueRange, scan: Sequence[float]
    ) -> None:
        self.evaluator, self._range, self._scan = evaluator, value_range, scan

    def find_crossings(self, pairs: Sequence[Pair]) -> list[tuple[Pair, Root]]:
        """Return every crossing with a significant difference on both sides."""
        self.evaluator.evaluate_candidates(
            (v, [c for p in pairs for c in p[:2]]) for v in self._scan
        )
        brackets = []
        for pair in pairs:
            signs = self.compute_signs(pair, self._scan)
            brackets += [
                Bracket(pair, self._scan[low], self._scan[high], is_rising=bool(signs[low] < 0))
                for low, high in pairwise(np.flatnonzero(signs).tolist())
                if signs[low] != signs[high]
            ]
        roots = zip(brackets, self.locate_roots(brackets), strict=True)
        return [(b.pair, self._widen_interval(b.pair, root)) for b, root in roots]

    def compute_signs(self, pair: Pair, values: Sequence[float]) -> Floats:
        """Return the sign of the difference at each of `values`, or 0 if it is insignificant."""
        is_independent = self.evaluator.source.has_independent_samples
        confidence = _SCAN_CONFIDENCE if is_independent else _LOG_SCAN_CONFIDENCE
        totals, margins = self._summarize_differences(
            self._stack_differences(pair, values), confidence
        )
        return np.where(np.abs(totals) > margins + _FLOAT_ERROR, np.sign(totals), 0)

    def locate_roots(self, brackets: Sequence[Bracket]) -> list[Root]:
        if self.evaluator.source.engine == "exact":
            return list(map(self._solve_root, brackets))
        # All brackets move in step, so that they share their points and the cores.
        brackets, unsettled = list(brackets), list(range(len(brackets)))
        while unsettled:
            self._evaluate_brackets([brackets[i] for i in unsettled], (0, 0.5, 1))
            halves = {index: self._bisect_bracket(brackets[index]) for index in unsettled}
            brackets = [halves.get(index) or bracket for index, bracket in enumerate(brackets)]
            unsettled = [index for index, half in halves.items() if half]
        values = {
            b: self._interpolate_bracket(
                b, (0, 0.5, 1) if b.pair.handicap else (0, 0.25, 0.5, 0.75, 1)
            )
            for b in brackets
        }
        self.evaluator.evaluate_candidates((v, b.pair[:2]) for b in brackets for v in values[b])
        return [self._fit_root(bracket, values[bracket]) for bracket in brackets]

    def _widen_interval(self, pair: Pair, root: Root) -> Root:
        """Return `root` with an interval that also holds the crossing under each assumption."""
        points = {
            v: p
            for v, p in sorted(self.evaluator.points.items())
            if all(c.name in p.table for c in pair[:2])
        }
        ends = np.array([pair.compute_extreme_differences(point) for point in points.values()])
        if root.interval is None or not np.ptp(ends, axis=1).any():
            return root
        # From the root outward, the first value at which every assumption gives the same order.
        positions = np.array(list(map(self._range.to_position, points)))
        grid = np.linspace(positions[0], positions[-1], _FIT_POINT_COUNT)
        lowest, highest = (np.interp(grid, positions, column) for column in ends.T)
        settled = grid[(lowest > 0) | (highest < 0)]
        position = self._range.to_position(root.value)
        step = grid[1] - grid[0]
        low = max(settled[settled < position] + step, default=grid[0])
        high = min(settled[settled > position] - step, default=grid[-1])
        low, high = map(self._range.to_value, (float(low), float(high)))
        return root._replace(interval=(min(root.interval[0], low), max(root.interval[1], high)))

    def _interpolate_bracket(self, bracket: Bracket, fractions: Sequence[float]) -> list[float]:
        return [self._range.interpolate_value(bracket.low, bracket.high, f) for f in fractions]

    def _evaluate_brackets(self, brackets: Sequence[Bracket], fractions: Sequence[float]) -> None:
        self.evaluator.evaluate_candidates(
            (value, bracket.pair[:2])
            for bracket in brackets
            for value in self._interpolate_bracket(bracket, fractions)
        )

    def _stack_differences(self, pair: Pair, values: Sequence[float]) -> Floats:
        return np.array([pair.compute_difference(self.evaluator[value]) for value in values])

    def _summarize_differences(
        self, differences: Floats, confidence: float = CONFIDENCE
    ) -> tuple[Floats, Floats]:
        """Return each row's total, and the margin of its interval on the side of zero."""
        strata = next(iter(self.evaluator.points.values())).table.strata
        totals, (below, above) = (
            differences.sum(axis=1),
            compute_margins(differences, strata, confidence),
        )
        return totals, np.where(totals > 0, below, above)

    def _solve_root(self, bracket: Bracket) -> Root:
        from scipy.optimize import brentq

        first, second, handicap = bracket.pair

        def compute_difference(value: float) -> float:
            table = evaluate_policies(self.evaluator.get_source_at(value), [first, second])
            first_usd, second_usd = (
                table.get_input_usd(first.name),
                table.get_input_usd(second.name),
            )
            return first_usd * (1 + max(-handicap, 0)) - second_usd * (1 + max(handicap, 0))

        if compute_difference(bracket.low) * compute_difference(bracket.high) > 0:
            return Root(self._interpolate_bracket(bracket, [0.5])[0], None, bracket.is_rising)
        value = brentq(compute_difference, bracket.low, bracket.high, rtol=1e-10)
        return Root(float(value), None, bracket.is_rising)

    def _bisect_bracket(self, bracket: Bracket) -> Bracket | None:
        """Return the half with the crossing, or None if a parabola fits within the noise."""
        differences = self._stack_differences(
            bracket.pair, self._interpolate_bracket(bracket, (0, 0.5, 1))
        )
        (low, middle, high), margins = self._summarize_differences(differences)
        rise, curvature, noise = abs(high - low), abs(middle - (low + high) / 2), margins.mean()
        is_narrow = bool(bracket.pair.handicap) or rise <= _MAX_RISE_IN_MARGINS * noise
        is_smooth = is_narrow and curvature <= _MAX_CURVATURE * rise + noise
        if is_smooth or self._is_closed(bracket):
            return None
        # A middle within its noise of zero does not show the side, so it stays the middle.
        start = (
            0.25 if abs(middle) < margins[1] else 0.5 if (middle < 0) == bracket.is_rising else 0
        )
        low, high = self._interpolate_bracket(bracket, (start, start + 0.5))
        return replace(bracket, low=low, high=high)

    def _is_closed(self, bracket: Bracket) -> bool:
        width = self._range.to_position(bracket.high) - self._range.to_position(bracket.low)
        has_handicap = bool(bracket.pair.handicap)
        return width < (_MIN_BRACKET_WIDTH_WITH_HANDICAP if has_handicap else _MIN_BRACKET_WIDTH)

    def _fit_root(self, bracket: Bracket, values: Sequence[float]) -> Root:
        """Fit a parabola to each replicate, so the interval also holds if points share a draw."""
        value_range = self._range
        low, high = value_range.to_position(bracket.low), value_range.to_position(bracket.high)
        whole = Root(
            value_range.to_value((low + high) / 2), (bracket.low, bracket.high), bracket.is_rising
        )
        if self._is_closed(bracket):
            return whole
        known = np.array(
            [(value_range.to_position(value) - low) / (high - low) for value in values]
        )
        rising = self._stack_differences(bracket.pair, values) * (1 if bracket.is_rising else -1)
        # Noise may have picked the wrong half, so the fit reaches past the bracket.
        fractions = np.linspace(-0.5, 1.5, _FIT_POINT_COUNT)
        totals, margins = self._summarize_differences(
            np.vander(fractions, 3) @ np.polyfit(known, rising, 2)
        )
        if not len(zeros := _find_upward_zeros(fractions, totals)):
            return whole
        root = float(zeros[0])
        earliest, latest = (_find_upward_zeros(fractions, totals + m) for m in (margins, -margins))
        first = max(earliest[earliest <= root], default=min(root, 0))
        last = min(latest[latest >= root], default=max(root, 1))
        value, lower, upper = (
            min(
                max(value_range.to_value(low + f * (high - low)), value_range.low), value_range.high
            )
            for f in (root, first, last)
        )
        return Root(value, (lower, upper), bracket.is_rising)


def _find_upward_zeros(x: Floats, y: Floats) -> Floats:
    before = np.flatnonzero((y[:-1] < 0) & (y[1:] >= 0))
    zeros: Floats = x[before] - y[before] * (x[1] - x[0]) / (y[before + 1] - y[before])
    return zeros
