"""A workload's sweep over the rate, whose winner at each of the slider's levels is the slider's."""

from collections.abc import Mapping, Sequence

from sim.analysis.candidates import Candidate, parse_candidates
from sim.analysis.sampling import RequestBudget
from sim.analysis.source import TrafficSource
from sim.config import ReportConfig, SweepConfig
from sim.policy import NO_CACHING
from sim.results.sweep import Sweep
from sim.studies.levels.evaluation import LevelResult
from sim.studies.sweep.axes import build_default_rate_range
from sim.studies.sweep.points import Point
from sim.studies.sweep.policy_set import PolicySet, build_policy_set
from sim.studies.sweep.study import sweep_source


def choose_policy_set(source: TrafficSource, policies: Sequence[Candidate]) -> PolicySet:
    """Return a set in which only `policies` can win, or the default search's if there are none."""
    if not policies:
        return build_policy_set(source, SweepConfig(), has_heat_map=False)
    compared = [candidate for candidate in policies if candidate.is_simulated]
    by_name = {c.name: c for c in [*parse_candidates(source, NO_CACHING), *compared]}
    return PolicySet(compared, curves=list(by_name.values()))


def index_points_by_rate(
    source: TrafficSource, results: Sequence[LevelResult]
) -> dict[float, Point]:
    return {source.scaled(r.level.factor).rate_per_hour: r.point for r in results if r.point}


def sweep_through_levels(
    source: TrafficSource,
    policy_set: PolicySet,
    points: Mapping[float, Point],
    config: ReportConfig,
) -> Sweep:
    """Return the sweep over the default rates, extended to cover the levels' `points`."""
    warmed = source.with_warm_up(policy_set.retention_us)
    default = build_default_rate_range(warmed, is_any_rate_cheap=source.engine == "exact")
    sweep_config = SweepConfig(
        rates=f"{min(default.low, *points)}/h..{max(default.high, *points)}/h",
        samples=int(RequestBudget.REPORT_CURVE_POINT),
        runs=config.runs,
        executor=config.executor,
        progress=config.progress,
    )
    return sweep_source(source, sweep_config, points, policy_set)
