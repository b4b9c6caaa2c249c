"""A level of traffic as a month of one workload, and the total of several workloads' months."""

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import add

from msgspec.structs import replace

from sim.analysis.selection import select_single_ttl
from sim.analysis.source import TrafficSource
from sim.notes import Note, make_note
from sim.results.forecast import ForecastMonth
from sim.studies.compare.study import build_saving
from sim.studies.levels.evaluation import LevelResult, sum_bills


def build_month(month_number: int, source: TrafficSource, result: LevelResult) -> ForecastMonth:
    """Return the month of `result`, whose factor is a scale. `source` is at that scale."""
    level, point = result.level, result.point
    if not (point and level.bill):
        note = _convert_omission_note(level.note_code, source)
        return ForecastMonth(month=month_number, scale=level.factor, note_code=note)
    table, single = point.table, select_single_ttl(point.table, result.single_ttls)

    def get_monthly_usd(policy: str | None) -> float | None:
        if policy is None or policy not in table or not source.months:
            return None
        return table.get_cost_usd(policy) / source.months

    return ForecastMonth(
        month=month_number,
        scale=level.factor,
        policy=level.best,
        resolved=level.resolved,
        monthly_usd=level.bill.usd,
        interval_usd=level.bill.range_usd,
        wide_range_usd=level.bill.wide_range_usd,
        tier=level.need.tier if level.need else None,
        need=level.need,
        best_single_ttl=point.best_single_ttl,
        single_ttl_usd=get_monthly_usd(point.best_single_ttl),
        single_ttl_saving=build_saving(table, single.best, single.runner_up) if single else None,
        current_usd=get_monthly_usd(source.client.current_policy),
    )


def sum_months(
    months: Sequence[ForecastMonth], results: Sequence[LevelResult], budget_usd: float | None
) -> ForecastMonth:
    """Return the bills of one month of each workload together. `results` are their levels."""
    first = months[0]
    if notes := [month.note_code for month in months if month.note_code]:
        return ForecastMonth(month=first.month, scale=first.scale, note_code=notes[0])
    chance = None
    distributions = [result.month for result in results if result.month]
    if budget_usd is not None and len(distributions) == len(results):
        chance = reduce(add, distributions).compute_probability_above(budget_usd)
    if len(months) == 1:
        return replace(first, chance_over_budget=chance)
    bill = sum_bills(results)
    assert bill
    return ForecastMonth(
        month=first.month,
        scale=first.scale,
        policy=_find_shared(month.policy for month in months),
        monthly_usd=bill.usd,
        interval_usd=bill.range_usd,
        wide_range_usd=bill.wide_range_usd,
        best_single_ttl=_find_shared(month.best_single_ttl for month in months),
        single_ttl_usd=_sum_known([month.single_ttl_usd for month in months]),
        current_usd=_sum_known([month.current_usd for month in months]),
        chance_over_budget=chance,
    )


def _convert_omission_note(note: Note | None, source: TrafficSource) -> Note | None:
    """Replace `level_too_large`, whose remedy is a report's."""
    if note and note.code == "level_too_large":
        return make_note("month_too_large", is_log=not source.has_independent_samples)
    return note


def _find_shared(policies: Iterable[str | None]) -> str | None:
    first, *others = set(policies)
    return None if others else first


def _sum_known(amounts: Sequence[float | None]) -> float | None:
    """Return the sum of `amounts`, or None if any is unknown."""
    return None if None in amounts else sum(filter(None, amounts), 0.0)
