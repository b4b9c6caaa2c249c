"""`select_policy`: the one rule for choosing a winner, and for calling a tie."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sim.analysis.candidates import Candidate
from sim.analysis.cost_table import CostTable
from sim.arrays import Floats
from sim.policy import AS_SENT
from sim.stats import CONFIDENCE, Interval, compute_margins, estimate_interval

TOLERANCE = 0.01
"""A saving under this share of the input cost is negligible, and is not worth more effort."""
MATERIAL_SHARE = 0.05
"""What the input cannot identify matters where it can move this share of the input cost."""
_PROBABLE_CONFIDENCE = 0.8
"""Of a two-sided interval, so that 9 such savings in 10 are real."""
_FLOAT_ERROR = 1e-9


@dataclass(frozen=True)
class PairedDifference:
    """What one policy saves over `other` in a period, on identical requests."""

    other: str
    saving_usd: float
    interval_usd: Interval | None
    """95%, at the extremes of what the input cannot identify."""
    is_negligible: bool
    """The saving is too small to matter, or is a loss."""
    is_tie: bool
    """The difference is too small to matter, in either direction and under any assumption."""

    @property
    def is_uncertain(self) -> bool:
        """Whether the difference matters, and the evidence allows it to go the other way."""
        low, high = self.interval_usd or (0, 0)
        return not self.is_tie and low < -_FLOAT_ERROR * abs(self.saving_usd) and high > 0

    @property
    def is_worth_changing(self) -> bool:
        """Whether a saving is expected, and is not known to be negligible."""
        return self.saving_usd > 0 and (self.is_uncertain or not self.is_negligible)


@dataclass(frozen=True)
class Selection:
    best: str
    runner_up: str | None
    passed_over: str | None
    """A policy that takes more effort and was cheaper, by too little or on too little evidence."""


def select_policy(
    table: CostTable, candidates: Sequence[Candidate], prefer_simple: bool
) -> Selection | None:
    """Select the runnable candidate of least maximum regret, or return None if there is none.

    That is the cheapest, where the input identifies the costs. With `prefer_simple`, more effort
    must probably save an amount that is not negligible.
    """
    runnable = [candidate for candidate in candidates if candidate.is_runnable]
    if not runnable:
        return None
    runnable.sort(key=lambda candidate: candidate.name == AS_SENT)  # an equal policy has a name
    names, efforts = [c.name for c in runnable], [c.effort for c in runnable]
    costs = [table.get_input_usd(name) for name in names]

    def rank_indexes(indexes: Sequence[int]) -> list[int]:
        scores = [costs[i] for i in indexes]
        if table.offsets_usd:
            regrets = compute_max_regrets(table.list_possible_costs([names[i] for i in indexes]))
            scores = (min(scores) + regrets).tolist()
        return [indexes[i] for i in rank_costs(scores, [efforts[i] for i in indexes])]

    def is_close(complex_index: int, simple_index: int) -> bool:
        # The first test spares the interval where the saving is negligible anyway.
        if is_negligible(costs[complex_index], costs[simple_index]):
            return True
        savings = _compute_savings(table, names[complex_index], names[simple_index])
        # A saving that is probable is worth taking, unless it is also small.
        is_small = is_negligible(costs[complex_index], costs[simple_index], 2 * TOLERANCE)
        confidence = CONFIDENCE if is_small else _PROBABLE_CONFIDENCE
        return bool(savings.sum() <= compute_margins(savings, table.strata, confidence)[0])

    ranking = rank_indexes(range(len(names)))
    best = _select_simplest(rank_indexes, efforts, is_close) if prefer_simple else ranking[0]
    if best != ranking[0]:
        ranking = rank_indexes([i for i in ranking if efforts[i] <= efforts[best]]) + [
            i for i in ranking[ranking.index(best) :] if efforts[i] > efforts[best]
        ]
    others = ranking[ranking.index(best) + 1 :]
    if prefer_simple:  # a more complex policy that lost is no alternative
        others = [index for index in others if efforts[index] <= efforts[best]] or others
    # What is sent today is usually one of the plain policies under another name.
    distinct = [
        index
        for index in others
        if not (
            AS_SENT in {names[index], names[best]}
            and have_equal_costs(table, names[index], names[best])
        )
    ]
    runner_up = next((names[index] for index in distinct or others), None)
    cheapest = rank_costs(costs, efforts)[0]
    is_passed_over = efforts[cheapest] > efforts[best]
    return Selection(names[best], runner_up, names[cheapest] if is_passed_over else None)


def _compute_savings(table: CostTable, winner: str, loser: str) -> Floats:
    costs = table.input_usd_by_replicate
    savings: Floats = costs[table.get_row(loser)] - costs[table.get_row(winner)]
    return savings


def select_single_ttl(table: CostTable, candidates: Sequence[Candidate]) -> Selection | None:
    """Select among those `candidates` that are `none` or one sold TTL."""
    return select_policy(table, [c for c in candidates if c.is_single_ttl], prefer_simple=False)


def select_by_cost(costs: Sequence[float], efforts: Sequence[Any]) -> int:
    """Return the index that `select_policy` would select from `costs` that have no noise."""
    ranking = rank_costs(costs, efforts)
    return _select_simplest(
        lambda indexes: sorted(indexes, key=ranking.index),
        efforts,
        lambda a, b: is_negligible(costs[a], costs[b]),
    )


def compute_max_regrets(costs: Floats) -> Floats:
    """Return the most that each column of `costs` exceeds the cheapest, in any row."""
    regrets: Floats = (costs - costs.min(axis=1, keepdims=True)).max(axis=0)
    return regrets


def rank_costs(costs: Sequence[float], efforts: Sequence[Any]) -> list[int]:
    """Return the indexes from the cheapest. Costs within float error rank by effort."""
    scale = max((cost for cost in costs if np.isfinite(cost)), default=0) or 1
    return sorted(range(len(costs)), key=lambda i: (round(costs[i] / scale, 12), efforts[i]))


def _select_simplest(
    rank_indexes: Callable[[Sequence[int]], list[int]],
    efforts: Sequence[Any],
    is_close: Callable[[int, int], bool],
) -> int:
    """Return the first-ranked index of the lowest effort that is close to the first of all."""
    first = rank_indexes(range(len(efforts)))[0]
    for effort in sorted({effort for effort in efforts if effort < efforts[first]}):
        simpler = rank_indexes([i for i in range(len(efforts)) if efforts[i] <= effort])[0]
        if is_close(first, simpler):
            return simpler
    return first


def is_negligible(winner_usd: float, loser_usd: float, tolerance: float = TOLERANCE) -> bool:
    return loser_usd - winner_usd <= tolerance * winner_usd


def compare_policies(
    table: CostTable, winner: str, loser: str, tolerance: float = TOLERANCE
) -> PairedDifference:
    savings = _compute_savings(table, winner, loser)
    saving_usd, interval = float(savings.sum()), estimate_interval(savings, table.strata)
    if (offsets := table.find_extreme_offsets(loser, winner)).any():
        lowest, highest = (
            estimate_interval(ends, table.strata) or (float(ends.sum()),) * 2
            for ends in savings + offsets
        )
        interval = lowest[0], highest[1]
    costs = table.get_input_usd(winner), table.get_input_usd(loser)
    max_difference_usd = np.abs(saving_usd + offsets.sum(axis=1)).max()
    is_tie = is_negligible(min(costs), max(costs), tolerance) and bool(
        max_difference_usd <= MATERIAL_SHARE * min(costs)
    )
    return PairedDifference(loser, saving_usd, interval, is_negligible(*costs, tolerance), is_tie)


def have_equal_costs(table: CostTable, first: str, second: str) -> bool:
    costs = table.input_usd_by_replicate
    difference = np.abs(costs[table.get_row(first)] - costs[table.get_row(second)])
    return bool(np.all(difference <= 1e-9 * costs[table.get_row(first)]))


def drop_duplicates(table: CostTable, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return `candidates` less the optional ones that cost the same as an earlier one."""
    listed: list[Candidate] = []
    for candidate in candidates:
        earlier = (c.name for c in listed if c.is_runnable)
        if not (
            candidate.is_optional
            and any(have_equal_costs(table, candidate.name, n) for n in earlier)
        ):
            listed.append(candidate)
    return listed
