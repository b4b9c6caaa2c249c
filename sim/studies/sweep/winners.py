"""From the winner at some points to the interval of the axis that each winner covers."""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise

import numpy as np

from sim.analysis.candidates import Candidate
from sim.analysis.selection import TOLERANCE
from sim.results.sweep import OptimalInterval
from sim.studies.sweep.axes import ValueRange
from sim.studies.sweep.crossings import Bracket, CrossingFinder, Pair, Root

_END_MARGIN = 0.05
"""As a fraction of a bracket."""


def find_optimal_intervals(
    winners: Mapping[float, Candidate],
    levels: Collection[float],
    value_range: ValueRange,
    get_finder: Callable[[Pair], CrossingFinder],
    crossings: Sequence[tuple[Pair, Root]],
    prefer_simple: bool,
) -> list[OptimalInterval]:
    """Return intervals that cover the range, each of which holds its winner's points.

    The winner at one of `levels` is `compare`'s, and always stands. At any other point it comes
    from a sample, and stands only if it is significantly ahead of its neighbor's winner. A boundary
    that is among the known `crossings` keeps that value.
    """

    def make_pair(first: Candidate, second: Candidate) -> Pair:
        handicap = TOLERANCE * np.sign(second.effort - first.effort) if prefer_simple else 0
        return Pair(first, second, float(handicap))

    def list_brackets() -> list[Bracket]:
        return [
            Bracket(make_pair(kept[low], kept[high]), low, high, True)
            for low, high in pairwise(sorted(kept))
            if kept[low].name != kept[high].name
        ]

    def is_ahead(candidate: Candidate, other: Candidate, value: float) -> bool:
        finder = get_finder(pair := make_pair(other, candidate))
        finder.evaluator.evaluate_candidates([(value, pair[:2])])
        return bool(finder.compute_signs(pair, [value])[0] > 0)

    kept = dict(winners)
    while undecided := _find_undecided_values(list_brackets(), levels, get_finder):
        kept = {value: winner for value, winner in kept.items() if value not in undecided}
    boundaries = _locate_boundaries(list_brackets(), value_range, get_finder, crossings)

    # A dropped winner that ties with one neighbor at each point can still lead where they cross.
    restored = {
        boundary: winner
        for bracket, boundary in boundaries.items()
        for value, winner in winners.items()
        if bracket.low < value < bracket.high
        and all(winner.name != side.name for side in bracket.pair[:2])
        and all(is_ahead(winner, side, boundary) for side in bracket.pair[:2])
    }
    if restored:
        kept |= restored
        boundaries = _locate_boundaries(list_brackets(), value_range, get_finder, crossings)
    ends = pairwise([value_range.low, *boundaries.values(), value_range.high])
    policies = [kept[min(kept)], *(bracket.pair.second for bracket in boundaries)]
    return [
        OptimalInterval(policy=policy.name, low=low, high=high)
        for policy, (low, high) in zip(policies, ends, strict=True)
    ]


def _locate_boundaries(
    brackets: Sequence[Bracket],
    value_range: ValueRange,
    get_finder: Callable[[Pair], CrossingFinder],
    crossings: Sequence[tuple[Pair, Root]],
) -> dict[Bracket, float]:
    """Return the value at which the winner changes in each of `brackets`, in order."""
    roots = {b: value for b in brackets if (value := _match_crossing(b, crossings)) is not None}
    unknown = [bracket for bracket in brackets if bracket not in roots]
    for finder, group in _group_by_finder(unknown, get_finder).items():
        roots |= {b: root.value for b, root in zip(group, finder.locate_roots(group), strict=True)}
    return {bracket: _clamp_root(roots[bracket], bracket, value_range) for bracket in brackets}


def _clamp_root(root: float, bracket: Bracket, value_range: ValueRange) -> float:
    """Return a value inside `bracket`, whose ends keep their winners wherever noise puts `root`."""
    if not bracket.pair.handicap and bracket.low < root < bracket.high:
        return root
    low, high = (
        value_range.interpolate_value(bracket.low, bracket.high, fraction)
        for fraction in (_END_MARGIN, 1 - _END_MARGIN)
    )
    return min(max(root, low), high)


def _find_undecided_values(
    brackets: Sequence[Bracket],
    levels: Collection[float],
    get_finder: Callable[[Pair], CrossingFinder],
) -> set[float]:
    """Return, for each bracket, an end at which the other end's winner could be selected too."""
    undecided: set[float] = set()
    for finder, group in _group_by_finder(brackets, get_finder).items():
        ends = {b: [value for value in (b.high, b.low) if value not in levels] for b in group}
        finder.evaluator.evaluate_candidates((v, b.pair[:2]) for b in group for v in ends[b])
        for bracket in group:
            if bracket.low in undecided or bracket.high in undecided:
                continue
            for value in ends[bracket]:
                expected_sign = 1 if value == bracket.high else -1
                if finder.compute_signs(bracket.pair, [value])[0] != expected_sign:
                    undecided.add(value)
                    break
    return undecided


def _match_crossing(bracket: Bracket, crossings: Sequence[tuple[Pair, Root]]) -> float | None:
    names = bracket.pair.first.name, bracket.pair.second.name
    for pair, root in () if bracket.pair.handicap else crossings:
        below, above = (pair.first, pair.second) if root.is_rising else (pair.second, pair.first)
        if (below.name, above.name) == names and bracket.low < root.value < bracket.high:
            return root.value
    return None


def _group_by_finder(
    brackets: Sequence[Bracket], get_finder: Callable[[Pair], CrossingFinder]
) -> dict[CrossingFinder, list[Bracket]]:
    groups: dict[CrossingFinder, list[Bracket]] = {}
    for bracket in brackets:
        groups.setdefault(get_finder(bracket.pair), []).append(bracket)
    return groups
