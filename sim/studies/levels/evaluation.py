"""The winner, its bill and its peaks at a multiple of the traffic, for a slider or a forecast."""

from collections.abc import Sequence
from functools import reduce
from operator import add
from typing import NamedTuple

from sim.analysis.candidates import Candidate
from sim.analysis.recommend import recommend_policy
from sim.analysis.recommendation import Recommendation
from sim.analysis.selection import compare_policies
from sim.analysis.source import TrafficSource
from sim.errors import InputError
from sim.notes import OMISSION_CODES, Note, is_complete, make_note
from sim.results.levels import Bill, ScaleLevel
from sim.stats import PredictiveDistribution
from sim.studies.capacity.load_statistics import measure_peaks
from sim.studies.capacity.pools import Pool, PoolSet
from sim.studies.levels.tiers import PeaksByPool, build_requirement, sum_requirements
from sim.studies.sweep.points import Point


class PredictedBill(NamedTuple):
    bill: Bill
    month: PredictiveDistribution | None


class LevelResult(NamedTuple):
    """A level, with what a sweep, a total and a forecast need of it, unless it is omitted."""

    level: ScaleLevel
    point: Point | None = None
    month: PredictiveDistribution | None = None
    notes: Sequence[Note] = ()
    single_ttls: Sequence[Candidate] = ()
    """Those of `none` and the sold TTLs that were compared."""

    @property
    def bill(self) -> Bill | None:
        return self.level.bill


def evaluate_level(
    source: TrafficSource,
    policies: Sequence[Candidate],
    curves: Sequence[Candidate],
    pools: PoolSet,
    factor: float,
    is_size_limited: bool = True,
) -> LevelResult:
    """Return `compare`'s answer at `factor` times `source`, or a level whose note says why not.

    Its point also prices `curves`. With `is_size_limited`, an unaffordable level is omitted.
    """
    source = source.scaled(factor)
    try:
        if note := _get_omission_note(source, is_size_limited):
            return LevelResult(ScaleLevel(factor=factor, note_code=note))
        answer = recommend_policy(source, policies, extra=curves)
        if answer.table.request_count:
            return measure_level(answer, pools, factor)
        note = make_note("level_without_requests")
    except InputError as error:
        note = make_note("level_failed", message=str(error))
    return LevelResult(ScaleLevel(factor=factor, note_code=note))


def measure_level(answer: Recommendation, pools: PoolSet, factor: float) -> LevelResult:
    """Return the level of `answer` with its winner's peaks, which a closed form does not have."""
    source, winner = answer.source, answer.candidates[str(answer.best)]
    peaks = {} if source.engine == "exact" else measure_peaks(source, winner, pools)
    return build_level(answer, peaks, pools, factor)


def build_level(
    answer: Recommendation, peaks: PeaksByPool, pools: PoolSet, factor: float
) -> LevelResult:
    """Return the level of `answer`. `peaks` are its winner's, and are empty if they are unknown."""
    assert answer.selection
    table, best, runner_up = answer.table, answer.selection.best, answer.selection.runner_up
    winner, (bill, month) = answer.candidates[best], predict_bill(answer, best)
    lead = compare_policies(table, best, runner_up) if runner_up else None
    level = ScaleLevel(
        factor=factor,
        best=best,
        resolved=winner.resolved,
        runner_up=runner_up,
        tie=bool(lead and lead.is_tie),
        uncertain=bool(lead and lead.is_uncertain),
        bill=bill,
        need=build_requirement(peaks, bill.usd, pools) if peaks else None,
    )
    single_ttls = [c for c in answer.listed if c.is_single_ttl and c.is_runnable]
    point = Point.from_recommendation(answer)
    notes = [*answer.source.list_notes(), *answer.list_notes()]
    return LevelResult(level, point, month, notes, single_ttls)


def predict_bill(answer: Recommendation, policy: str) -> PredictedBill:
    monthly_usd, month = answer.get_monthly_usd(policy), answer.predict_month(policy)
    # An incomplete bill is shown as a lower bound, which one with doubtful counts is not.
    omissions = (note for note in answer.source.list_notes() if note.code in OMISSION_CODES)
    bill = Bill(
        usd=answer.table.get_cost_usd(policy) if monthly_usd is None else monthly_usd,
        monthly=monthly_usd is not None,
        range_usd=month.compute_range() if month else None,
        complete=is_complete([*omissions, *answer.list_notes()]),
        wide_range_usd=answer.find_wide_range(policy),
    )
    return PredictedBill(bill, month)


def sum_levels(results: Sequence[LevelResult], pools: Sequence[Pool]) -> ScaleLevel:
    """Return the total of independent workloads, each of whose `results` is at the same factor."""
    levels = [result.level for result in results]
    factor = levels[0].factor
    if not all(level.bill for level in levels):
        return ScaleLevel(factor=factor, note_code=make_note("level_missing_workload"))
    return ScaleLevel(factor=factor, bill=sum_bills(results), need=sum_requirements(levels, pools))


def sum_bills(results: Sequence[LevelResult | PredictedBill]) -> Bill | None:
    """Return the monthly bill of independent workloads, or None if none of `results` has one."""
    bills = [result.bill for result in results]
    if not (monthly_bills := [bill for bill in bills if bill and bill.monthly]):
        return None
    months = [result.month for result in results if result.month]
    has_range = len(months) == len(monthly_bills)
    ends = [bill.wide_range_usd or (bill.usd, bill.usd) for bill in monthly_bills]
    low, high = map(sum, zip(*ends, strict=True))
    return Bill(
        usd=sum(bill.usd for bill in monthly_bills),
        monthly=True,
        range_usd=reduce(add, months).compute_range() if has_range else None,
        complete=all(bill and bill.complete and bill.monthly for bill in bills),
        wide_range_usd=(low, high) if low < high else None,
    )


def _get_omission_note(source: TrafficSource, is_size_limited: bool) -> Note | None:
    if is_size_limited and not source.is_affordable_level:
        count = round(source.simulated_request_count)
        return make_note("level_too_large", request_count=count, scale=source.scale)
    if source.scale < 1 and (not source.period_us or source.rate_per_hour < source.rate_bounds[0]):
        return make_note("level_too_small")
    return None
