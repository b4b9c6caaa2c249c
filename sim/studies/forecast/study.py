"""A forecast: `compare` on each workload at each month's scale, and the total of them all."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from sim.config import ForecastConfig
from sim.notes import is_complete, make_note
from sim.results.capacity import MEASURES, SPEND
from sim.results.forecast import BUDGET, GrowthForecast, WorkloadForecast
from sim.studies.forecast.growth import list_scales, parse_growth
from sim.studies.forecast.limits import Limits, find_first_exceeded
from sim.studies.forecast.months import build_month, sum_months
from sim.studies.forecast.series import WorkloadSeries, evaluate_workloads
from sim.studies.forecast.total import compute_total_range
from sim.studies.levels.workloads import load_workloads
from sim.studies.provenance import describe_source


def run_forecast(config: ForecastConfig) -> GrowthForecast:
    growth = parse_growth(config.growth)
    scales = list_scales(config.scale, growth, config.months)
    loaded = load_workloads(dataclasses.replace(config, scale=1.0))
    return build_growth_forecast(
        evaluate_workloads(loaded, scales, config.workers), growth, config.budget
    )


def build_growth_forecast(
    workloads: Sequence[WorkloadSeries], growth: float, budget_usd: float | None
) -> GrowthForecast:
    """Return the result for `workloads`, whose levels `evaluate_workloads` gave."""
    indexes = range(len(workloads[0].results))
    billed_indexes = [i for i in indexes if all(w.results[i].level.bill for w in workloads)]
    forecasts = [_build_workload_forecast(workload, billed_indexes) for workload in workloads]

    first_levels = [workload.results[0].level for workload in workloads]
    limits = Limits([workload.pools for workload in workloads], first_levels, budget_usd)
    months = []
    for index in indexes:
        results = [workload.results[index] for workload in workloads]
        total = sum_months([part.months[index] for part in forecasts], results, budget_usd)
        months.append(limits.check_month(total, [result.level for result in results]))

    total_usd = sum(month.monthly_usd or 0 for month in months)
    common = _describe_workloads(workloads)
    common["complete"] &= len(billed_indexes) == len(indexes)
    return GrowthForecast(
        **common,
        growth=growth,
        months=months,
        total_usd=total_usd,
        total_interval_usd=compute_total_range(workloads, billed_indexes, total_usd),
        budget_usd=budget_usd,
        budget_exceeded_month=find_first_exceeded(months, [BUDGET]),
        limit_tier=limits.tier,
        has_given_limits=limits.is_given,
        spend_cap_usd=limits.spend_cap_usd,
        spend_cap_exceeded_month=find_first_exceeded(months, [SPEND]),
        rate_limit_exceeded_month=find_first_exceeded(months, MEASURES),
        workloads=forecasts,
    )


def _build_workload_forecast(
    workload: WorkloadSeries, billed_indexes: Sequence[int]
) -> WorkloadForecast:
    months = [
        build_month(index + 1, workload.get_source(index), result)
        for index, result in enumerate(workload.results)
    ]
    return WorkloadForecast(
        name=workload.source.name,
        months=months,
        total_usd=sum(months[index].monthly_usd or 0 for index in billed_indexes),
        single_ttls=[candidate.name for candidate in workload.results[0].single_ttls],
        note_codes=workload.list_notes(),
    )


def _describe_workloads(workloads: Sequence[WorkloadSeries]) -> dict[str, Any]:
    """Return the fields of `Result`. Of several workloads' notes, it has those on completeness."""
    notes = [note for workload in workloads for note in workload.list_notes()]
    if len(workloads) > 1:
        notes = [note for note in dict.fromkeys(notes) if not is_complete([note])]
    first = workloads[0].get_source(0)
    if first.engine == "exact":
        notes.append(make_note("forecast_without_peaks"))
    tables = [r.point.table for workload in workloads for r in workload.results if r.point]
    common = describe_source(first, (row for t in tables for row in t.prices), tables[0].engine)
    is_simulated = any(workload.source.has_independent_samples for workload in workloads)
    overrides = {name: value for w in workloads for name, value in w.source.overrides}
    assumptions = replace(
        common["assumptions"], simulated=is_simulated, note_codes=notes, overrides=overrides
    )
    return common | {
        "source": " + ".join(workload.source.name for workload in workloads),
        "assumptions": assumptions,
        "complete": is_complete(notes),
    }
