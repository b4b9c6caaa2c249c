"""The costs and the winner at the values of one parameter, each computed once and in parallel."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain

import numpy as np
from propcache.api import cached_property

from sim.analysis.candidates import Candidate, restrict_workers
from sim.analysis.cost_table import CostTable, stack_tables
from sim.analysis.rate_scaling import RescaledTraffic
from sim.analysis.recommend import recommend_policy
from sim.analysis.recommendation import Recommendation
from sim.analysis.selection import select_policy, select_single_ttl
from sim.analysis.source import TrafficSource
from sim.arrays import Floats
from sim.parallel import SERIAL, Workers
from sim.policy import NO_CACHING


@dataclass(frozen=True, eq=False)
class Point:
    """What a sweep keeps of a Recommendation."""

    table: CostTable
    best: str | None = None
    best_single_ttl: str | None = None
    compared: Sequence[str] = ()
    """The policies that `best` was selected from."""
    tuned: Mapping[str, Candidate] = field(default_factory=dict)
    """The policies with tuned pings, by name."""

    @classmethod
    def from_recommendation(cls, answer: Recommendation) -> "Point":
        single = select_single_ttl(answer.table, answer.listed)
        return cls(
            answer.table,
            answer.best,
            single.best if single else None,
            [candidate.name for candidate in answer.listed if candidate.is_runnable],
            {name: c for name, c in answer.candidates.items() if c.is_tuned},
        )

    @cached_property
    def relative_costs(self) -> Floats:
        """By policy and replicate. A row sums to the policy's input cost over that of `none`.

        The ratio is linearized, so that the replicates' spread gives its interval.
        """
        costs = self.table.input_usd_by_replicate
        baseline, replicate_count = costs[self.table.get_row(NO_CACHING)], costs.shape[1]
        if not (total := baseline.sum()):
            return np.full_like(costs, 1 / replicate_count)
        ratios = costs.sum(axis=1, keepdims=True) / total
        linearized: Floats = ratios / replicate_count + (costs - ratios * baseline) / total
        return linearized

    @cached_property
    def relative_offsets(self) -> Floats:
        """By assumption and policy, the change in relative cost. The first row is zeros."""
        costs = self.table.list_possible_costs(self.table.policies)
        offsets: Floats = (costs - costs[0]) / (self.table.get_input_usd(NO_CACHING) or 1)
        return offsets

    def get_relative_cost(self, policy: str) -> float:
        baseline_usd = self.table.get_input_usd(NO_CACHING)
        return self.table.get_input_usd(policy) / baseline_usd if baseline_usd else 1

    def merge_point(self, other: "Point") -> "Point":
        """Return this point with the further policies of `other`, which is of the same traffic."""
        new = [name for name in other.table.policies if name not in self.table]
        table = stack_tables([self.table, other.table.take_policies(new)])
        return replace(self, table=table, tuned={**other.tuned, **self.tuned})


class PointEvaluator:
    """Evaluates `source` at values of the parameter `name`.

    With `request_budget`, each point is a sample of that size. Without, it is what `compare` runs.
    `rescaled` serves the rates of one-shot traffic from one draw.
    """

    def __init__(
        self,
        source: TrafficSource,
        name: str,
        baseline: Candidate,
        request_budget: int | None,
        workers: Workers,
        rescaled: RescaledTraffic | None = None,
    ) -> None:
        self.source, self.name, self.points = source, name, dict[float, Point]()
        self._baseline, self._request_budget = baseline, request_budget
        self._workers, self._rescaled = workers, rescaled

    def __getitem__(self, value: float) -> Point:
        return self.points[value]

    def get_source_at(self, value: float) -> TrafficSource:
        return _build_source(self.source, self.name, self._request_budget, value)

    def evaluate_candidates(self, requests: Iterable[tuple[float, Iterable[Candidate]]]) -> None:
        """Add the candidates that are missing at each value. `none` is always there."""
        missing: dict[float, dict[str, Candidate]] = {}
        for value, candidates in requests:
            known = self.points[value].table if value in self.points else ()
            for candidate in candidates:
                if candidate.name not in known:
                    missing.setdefault(value, {NO_CACHING: self._baseline})[candidate.name] = (
                        candidate
                    )
        by_value = {value: list(candidates.values()) for value, candidates in missing.items()}
        if self._rescaled:
            tables = (
                self._rescaled.evaluate_rates(by_value, self.source.engine, self._workers)
                if by_value
                else []
            )
            points = dict(zip(by_value, map(Point, tables), strict=True))
        else:
            points = self._run_steps([self._baseline], by_value)
        for value, point in points.items():
            point = replace(point, best=None, best_single_ttl=None)
            self.points[value] = self[value].merge_point(point) if value in self.points else point

    def select_winners(
        self, compared: Sequence[Candidate], extra_by_value: Mapping[float, Sequence[Candidate]]
    ) -> None:
        """Select among `compared` at each value, or by the default search if that is empty."""
        if self._rescaled:
            self.evaluate_candidates(
                (v, [*compared, *extra]) for v, extra in extra_by_value.items()
            )
            for value in extra_by_value:
                selection = select_policy(self[value].table, compared, prefer_simple=False)
                best = selection.best if selection else None
                self.points[value] = replace(self[value], best=best, best_single_ttl=best)
            return
        extras = {value: [self._baseline, *extra] for value, extra in extra_by_value.items()}
        for value, point in self._run_steps(compared, extras).items():
            self.points[value] = point.merge_point(self[value]) if value in self.points else point

    def _run_steps(
        self,
        compared: Sequence[Candidate],
        extra_by_value: Mapping[float, Sequence[Candidate]],
    ) -> dict[float, Point]:
        # The largest go first, so that no core is left alone with one at the end.
        steps = sorted(extra_by_value.items(), key=lambda step: -step[0])
        workers = restrict_workers(self._workers, chain(compared, *extra_by_value.values()))
        inner = workers if len(steps) == 1 else SERIAL
        build_source = partial(_build_source, self.source, self.name, self._request_budget)
        recommend = partial(recommend_policy, policies=compared, workers=inner)
        run_step = partial(_evaluate_point, build_source, recommend)
        points = (SERIAL if len(steps) == 1 else workers).map(
            run_step, steps, self.source.needs_simpy
        )
        return {value: point for point, (value, _) in zip(points, steps, strict=True)}


def _build_source(
    source: TrafficSource, name: str, request_budget: int | None, value: float
) -> TrafficSource:
    source = source.with_overrides({name: value})
    return source if request_budget is None else source.with_request_budget(request_budget)


def _evaluate_point(
    build_source: Callable[[float], TrafficSource],
    recommend: Callable[..., Recommendation],
    step: tuple[float, Sequence[Candidate]],
) -> Point:
    value, extra = step
    return Point.from_recommendation(recommend(build_source(value), extra=extra))
