"""A report: the other studies on each workload, and the total of the workloads."""

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from sim.analysis.candidates import parse_candidates, restrict_workers
from sim.analysis.evaluation import Detail
from sim.analysis.recommend import recommend_policy
from sim.analysis.sampling import RequestBudget
from sim.analysis.source import RATE
from sim.config import CapacityConfig, ReportConfig
from sim.errors import InputError
from sim.results.levels import ScaleLevel
from sim.results.report import BASE_LEVEL_INDEX, FACTORS, Report, WorkloadReport
from sim.studies.audit.study import audit_log
from sim.studies.capacity.study import build_capacity
from sim.studies.compare.study import build_comparison
from sim.studies.forecast.growth import list_scales, parse_growth
from sim.studies.forecast.limits import Limits
from sim.studies.forecast.series import evaluate_workloads
from sim.studies.forecast.study import build_growth_forecast
from sim.studies.levels.evaluation import LevelResult, build_level, evaluate_level, sum_levels
from sim.studies.levels.tiers import apply_reference_tier, sum_requirements
from sim.studies.levels.workloads import LoadedWorkload, load_workloads
from sim.studies.provenance import list_distinct_prices
from sim.studies.report.curves import choose_policy_set, index_points_by_rate, sweep_through_levels
from sim.studies.report.what_ifs import (
    Change,
    evaluate_what_ifs,
    index_points_by_value,
    list_what_ifs,
    sum_what_ifs,
)
from sim.studies.sweep.sensitivity import analyze_sensitivity
from sim.units import parse_share


class _StudiedWorkload(NamedTuple):
    report: WorkloadReport
    levels: list[LevelResult]
    """One for each of `FACTORS`, with its headroom against the tier that it requires."""
    what_ifs: dict[Change, LevelResult]


def run_report(config: ReportConfig) -> Report:
    return report_workloads(load_workloads(dataclasses.replace(config, scale=1.0)), config)


def report_workloads(loaded: Sequence[LoadedWorkload], config: ReportConfig) -> Report:
    """Return the report on `loaded`, which have their overrides and do not have `config.scale`.

    It reads neither `config.source` nor any log file.
    """
    growth = parse_growth(config.growth)
    month_scales = list_scales(config.scale, growth, config.months)
    budget_usd = config.budget if len(loaded) == 1 else None  # it is for the total
    studied = [
        _study_workload(w._replace(source=w.source.scaled(config.scale)), config, budget_usd)
        for w in loaded
    ]
    reports, total = _apply_shared_tier(loaded, studied)
    what_ifs = reports[0].what_ifs
    if len(loaded) > 1:
        base_levels = [workload.levels[BASE_LEVEL_INDEX] for workload in studied]
        what_ifs = sum_what_ifs([workload.what_ifs for workload in studied], base_levels)

    missing: dict[str, str] = {}
    forecast = None
    with _record_error(missing, "forecast"):
        known = [_index_levels_by_scale(workload.levels, config.scale) for workload in studied]
        series = evaluate_workloads(loaded, month_scales, config.workers, known)
        forecast = build_growth_forecast(series, growth, config.budget)
    first = reports[0].comparison
    return Report(
        source=" + ".join(report.name for report in reports),
        model=first.model,
        seed=first.seed,
        prices=list_distinct_prices(row for report in reports for row in report.comparison.prices),
        assumptions=first.assumptions,
        complete=all(report.comparison.complete for report in reports),
        workloads=reports,
        total=total,
        budget_usd=config.budget,
        what_ifs=what_ifs,
        forecast=forecast,
        missing=missing,
    )


def _apply_shared_tier(
    loaded: Sequence[LoadedWorkload], studied: Sequence[_StudiedWorkload]
) -> tuple[list[WorkloadReport], list[ScaleLevel]]:
    """Return the workloads' reports and their total levels, with all headroom against one tier."""
    pool_sets = [workload.pools for workload in loaded]
    tier = Limits(pool_sets, [workload.report.own for workload in studied], None).tier
    reports = []
    for pool_set, (report, _, _) in zip(pool_sets, studied, strict=True):
        # The total has no tier if another workload has no peaks.
        reference = tier or Limits([pool_set], [report.own], None).tier
        levels = [apply_reference_tier(level, pool_set, reference) for level in report.stops]
        reports.append(replace(report, stops=levels))
    if len(reports) == 1:
        return reports, reports[0].stops
    pools = [pool for pool_set in pool_sets for pool in pool_set]
    return reports, [
        replace(
            sum_levels(results, pools),
            need=sum_requirements([result.level for result in results], pools, tier),
        )
        for results in zip(*(workload.levels for workload in studied), strict=True)
    ]


def _index_levels_by_scale(
    results: Sequence[LevelResult], scale: float
) -> dict[float, LevelResult]:
    """Return those of `results` that ran, as a forecast's levels, whose factors include `scale`."""
    levels = [replace(result.level, factor=scale * result.level.factor) for result in results]
    return {
        level.factor: result._replace(level=level)
        for level, result in zip(levels, results, strict=True)
        if level.bill
    }


def _study_workload(
    workload: LoadedWorkload, config: ReportConfig, budget_usd: float | None
) -> _StudiedWorkload:
    source, pools, billed_log, named_policies, origin = workload
    policies = parse_candidates(source, named_policies)
    workers = restrict_workers(config.workers, policies)
    policy_set = choose_policy_set(source, policies)
    answer = recommend_policy(
        source, policies, extra=policy_set.curves, detail=Detail.ALL, workers=workers
    )
    if answer.best is None:
        raise InputError("A report recommends a policy. Add one that is sold.", "policies")
    comparison = build_comparison(answer, budget_usd)

    missing: dict[str, str] = {}
    capacity = sweep = audit = None
    with _record_error(missing, "capacity"):
        capacity = build_capacity(answer, pools, parse_share(CapacityConfig.target), workers)
    peaks = {load.pool: load.peak for load in capacity.featured.pools} if capacity else {}
    base = build_level(answer, peaks, pools, FACTORS[BASE_LEVEL_INDEX])

    # The largest go first, so that no core is left alone with one of them at the end.
    factors = [factor for factor in reversed(FACTORS) if factor != 1]
    evaluate = partial(evaluate_level, source, policies, policy_set.curves, pools)
    results = [base, *workers.map(evaluate, factors, holds_gil=source.needs_simpy)]
    results.sort(key=lambda result: result.level.factor)
    what_ifs = evaluate_what_ifs(workload, results, policy_set.curves, workers)

    points = index_points_by_rate(source, results)
    with _record_error(missing, "sweep"):
        sweep = sweep_through_levels(source, policy_set, points, config)
    if sweep and base.point:
        with _record_error(missing, "sensitivity"):
            budget = RequestBudget.REPORT_SENSITIVITY_POINT
            known = index_points_by_value(source, what_ifs) | {RATE: points}
            rows = analyze_sensitivity(source, policy_set, base.point, budget, workers, known)
            sweep = replace(sweep, sensitivity=rows)
    source_config = origin.config if origin else config  # a workload may have its own model
    if billed_log:
        with _record_error(missing, "audit"):
            audit = audit_log(billed_log, source_config, source.name)
    report = WorkloadReport(
        name=source.name,
        comparison=comparison,
        stops=[result.level for result in results],
        sweep=sweep,
        capacity=capacity,
        audit=audit,
        missing=missing,
        priced_on=source.price_date,
        requested_model=source.provider.model.id if origin and origin.config.model else None,
        what_ifs=list_what_ifs(what_ifs, base),
    )
    return _StudiedWorkload(report, results, what_ifs)


@contextmanager
def _record_error(messages: dict[str, str], part: str) -> Iterator[None]:
    """Store the block's InputError in `messages[part]`, so that the rest of the report is made."""
    try:
        yield
    except InputError as error:
        messages[part] = str(error)
