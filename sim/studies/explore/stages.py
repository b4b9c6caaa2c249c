"""One workload's results. Each stage stores what it adds, so a cancelled update loses one."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from msgspec.structs import replace

from sim.analysis import bill_difference
from sim.analysis.candidates import list_default_candidates, parse_candidates
from sim.analysis.evaluation import Detail
from sim.analysis.recommend import recommend_policy
from sim.analysis.recommendation import Recommendation
from sim.analysis.sampling import RequestBudget
from sim.analysis.source import TrafficSource
from sim.config import ReportConfig, SweepConfig
from sim.parallel import Workers
from sim.results.compare import Comparison
from sim.results.sweep import Sweep
from sim.studies.compare.study import build_comparison, summarize_costs
from sim.studies.forecast.series import WorkloadSeries, evaluate_workloads
from sim.studies.levels.evaluation import (
    LevelResult,
    PredictedBill,
    build_level,
    measure_level,
    predict_bill,
)
from sim.studies.levels.workloads import LoadedWorkload
from sim.studies.report.curves import choose_policy_set, sweep_through_levels
from sim.studies.sweep.points import Point
from sim.studies.sweep.study import sweep_source

_PREVIEW_RATE_FACTOR = 5
"""A preview reaches this far above today's rate, and its square below, where samples are small."""


class Stage(IntEnum):
    SINGLE_TTLS = 1
    SAMPLE_SEARCHED = 2
    """Only a large scenario passes through this stage."""
    SEARCHED = 3
    """From here on, the bills and the winner are those of `compare`."""
    EXPLAINED = 4


class Answer(NamedTuple):
    stage: Stage
    comparison: Comparison
    bills: dict[str, PredictedBill]
    """By policy."""
    best_costs: bill_difference.Bill
    """By replicate, for the interval on a difference."""
    hides_writes: bool
    """The log's bill is then not comparable with a replay of its settings."""


@dataclass
class WorkloadResults:
    """It holds no traffic, so many can be kept. Every method takes the same `workload`."""

    answer: Answer | None = None
    sweep: Sweep | None = None
    levels: dict[float, LevelResult] = field(default_factory=dict)
    """By scale."""
    _sweep_preview: Sweep | None = None
    _level_previews: dict[float, LevelResult] = field(default_factory=dict)
    _single_ttl_points: dict[float, Point] = field(default_factory=dict)
    """The first stage's point, by its rate."""

    def advance_to(self, stage: Stage, workload: LoadedWorkload, workers: Workers) -> Answer:
        """Return the answer of `stage`, or of a later one if that is known or as quick."""
        if self.answer and self.answer.stage >= stage:
            return self.answer
        source = workload.source
        if stage < Stage.SEARCHED and _is_large_scenario(source):
            source = source.with_request_budget(RequestBudget.CURVE_POINT)
        elif stage == Stage.SAMPLE_SEARCHED:
            stage = Stage.SEARCHED
        if stage == Stage.SINGLE_TTLS:
            plain = [c for c in list_default_candidates(source) if not c.is_optional]
            recommendation = recommend_policy(source, plain, workers=workers)
            recommendation.check_has_requests()
            self._single_ttl_points = {
                source.rate_per_hour: Point.from_recommendation(recommendation)
            }
        else:
            recommendation = self._search_policies(stage, source, workload, workers)
        answer = _build_answer(stage, recommendation)
        if not self.answer or self.answer.stage < stage:  # another thread may be further
            self.answer = answer
        return self.answer

    def preview_sweep(self, workload: LoadedWorkload) -> Sweep | None:
        """Return the single TTLs' curves near today's rate, or None if they would be slow.

        It needs no search, so it names no best policy.
        """
        source = workload.source
        if self._sweep_preview is None and _fits_preview_budget(source, [_PREVIEW_RATE_FACTOR]):
            rate = source.rate_per_hour
            low = min(max(rate / _PREVIEW_RATE_FACTOR**2, source.rate_bounds[0]), rate / 2)
            config = SweepConfig(
                rates=f"{low}/h..{rate * _PREVIEW_RATE_FACTOR}/h",
                samples=RequestBudget.PREVIEW_POINT,
            )
            single_ttls = parse_candidates(source, source.provider.model.single_ttl_policies)
            policy_set = choose_policy_set(source, single_ttls)
            sweep = sweep_source(source, config, self._single_ttl_points, policy_set)
            self._sweep_preview = replace(sweep, best=[], best_cells=[], own=None, levels=[])
        return self._sweep_preview

    def run_sweep(self, workload: LoadedWorkload, workers: Workers) -> Sweep:
        """Return the report's sweep, with a search along the axis."""
        if self.sweep is None:
            source, point = workload.source, self.levels[1].point
            assert point
            config = ReportConfig(progress=workers.progress)
            points, policy_set = {source.rate_per_hour: point}, choose_policy_set(source, ())
            self.sweep = sweep_through_levels(source, policy_set, points, config)
        return self.sweep

    def preview_months(
        self, workload: LoadedWorkload, scales: list[float], workers: Workers
    ) -> WorkloadSeries | None:
        """Return samples at `scales` under today's best policy, or None if they would be slow."""
        source, point = workload.source, self._level_previews[1].point
        assert point and point.best
        policies = [point.tuned.get(point.best, point.best)]
        missing = sorted(set(scales) - self._level_previews.keys() - self.levels.keys())
        if not _fits_preview_budget(source, missing):
            return None
        for scale in missing:
            sample = source.scaled(scale).with_request_budget(RequestBudget.PREVIEW_MONTH)
            recommendation = recommend_policy(sample, policies)
            self._level_previews[scale] = build_level(recommendation, {}, workload.pools, scale)
        known = self._level_previews | self.levels
        return evaluate_workloads([workload], scales, workers, [known])[0]

    def run_months(
        self, workload: LoadedWorkload, scales: list[float], workers: Workers
    ) -> WorkloadSeries:
        """Return the series of `forecast`."""
        (series,) = evaluate_workloads([workload], scales, workers, [self.levels])
        self.levels |= dict(zip(scales, series.results, strict=True))
        return series

    def _search_policies(
        self, stage: Stage, source: TrafficSource, workload: LoadedWorkload, workers: Workers
    ) -> Recommendation:
        detail = Detail.ALL if stage == Stage.EXPLAINED else Detail.BOUNDS
        curves = choose_policy_set(source, ()).curves
        recommendation = recommend_policy(source, extra=curves, detail=detail, workers=workers)
        recommendation.check_has_requests()
        self._level_previews[1] = build_level(recommendation, {}, workload.pools, 1.0)
        if stage == Stage.EXPLAINED and 1 not in self.levels:
            self.levels[1] = measure_level(recommendation, workload.pools, 1.0)
        return recommendation


def _build_answer(stage: Stage, recommendation: Recommendation) -> Answer:
    build_result = build_comparison if stage == Stage.EXPLAINED else summarize_costs
    source = recommendation.source
    return Answer(
        stage,
        build_result(recommendation),
        {c.name: predict_bill(recommendation, c.name) for c in recommendation.listed},
        bill_difference.Bill(
            recommendation.table, str(recommendation.best), 1 / (source.months or 1)
        ),
        source.hides_writes,
    )


def _is_large_scenario(source: TrafficSource) -> bool:
    """A log has no quicker sample than itself."""
    return source.has_independent_samples and source.simulated_request_count > RequestBudget.PREVIEW


def _fits_preview_budget(source: TrafficSource, scales: list[float]) -> bool:
    """Return whether the smallest samples at `scales` are quick. None is under a seasonal cycle."""
    samples = (source.scaled(scale).with_request_budget(1) for scale in scales)
    return sum(sample.simulated_request_count for sample in samples) <= RequestBudget.PREVIEW
