"""Each policy's peak load and bill, the tier that they require, and the largest scale."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add
from typing import Any

from sim.analysis.candidates import Candidate, restrict_workers
from sim.analysis.loading import load_source
from sim.analysis.recommend import recommend_policy
from sim.analysis.recommendation import Recommendation
from sim.analysis.selection import select_single_ttl
from sim.analysis.source import TrafficSource
from sim.arrays import Ints
from sim.config import CapacityConfig
from sim.errors import InputError, annotate_option_error
from sim.notes import Note, make_note
from sim.parallel import Workers
from sim.policy import BILLED
from sim.results.capacity import (
    MEASURES,
    SPEND,
    THROTTLING,
    Capacity,
    PolicyLoad,
    PoolLoad,
    Series,
    Throttling,
)
from sim.studies.capacity.cold_restart import RESTART_CURVE_EDGES
from sim.studies.capacity.load_statistics import (
    LoadStatistics,
    PoolStatistics,
    average_peaks,
    compute_curve_edges,
    measure_slice,
)
from sim.studies.capacity.max_scale import find_max_scale
from sim.studies.capacity.pools import (
    Pool,
    PoolSet,
    compute_headroom,
    find_required_tier,
    get_spend_caps,
    parse_limit_overrides,
)
from sim.studies.capacity.reserved import ReservationSizer
from sim.studies.capacity.spend_limit import BillCurve
from sim.studies.compare.study import build_saving
from sim.studies.provenance import describe_source, narrow_count
from sim.units import MINUTE, SECOND, parse_share

_MAX_NAMED_POOLS = 5


def run_capacity(config: CapacityConfig) -> Capacity:
    with annotate_option_error("target"):
        target = parse_share(config.target)
    source = load_source(config)
    _check_engine(source)
    pools = PoolSet(source, config.tier, parse_limit_overrides(config))
    with annotate_option_error("reserved"):
        sizer = ReservationSizer(source, config.reserved) if config.reserved else None
    answer = recommend_policy(source, config.policies, workers=config.workers)
    return build_capacity(answer, pools, target, config.workers, sizer)


def build_capacity(
    answer: Recommendation,
    pools: PoolSet,
    target: float,
    workers: Workers,
    sizer: ReservationSizer | None = None,
) -> Capacity:
    """Return the load of the policies in `answer`. `target` is the share that may be throttled."""
    source, table = answer.source, answer.table
    _check_engine(source)
    candidates = [
        c for c in answer.listed if c.name == BILLED or (c.is_simulated and c.is_settable)
    ]
    if not candidates:
        raise InputError(
            "hindsight is a cost bound, and sends no requests. Add a policy.", "policies"
        )
    answer.check_has_requests()
    workers = restrict_workers(workers, candidates)

    measure = partial(measure_slice, source, candidates, pools, sizer=sizer)
    needs_simpy = pools.has_limits or source.needs_simpy
    by_slice = workers.map(measure, range(source.slice_count), holds_gil=needs_simpy)
    statistics = reduce(lambda total, more: list(map(add, total, more)), by_slice)
    used_pools = [pools[index] for index in sorted(statistics[0].by_pool)]
    cap_usd = next(filter(None, (pool.limits.monthly_cap_usd for pool in used_pools)), None)
    scales: Sequence[float | None] = [None] * len(candidates)
    spend_scales = scales
    if pools.has_limits and source.period_us:
        # A copy of the source has no cached slice to send to each process.
        search = partial(find_max_scale, replace(source), pools, target)
        scales = list(workers.map(search, candidates, holds_gil=True))
        if cap_usd:
            bills = BillCurve(answer, candidates)
            spend_scales = [bills.find_scale(candidate.name, cap_usd) for candidate in candidates]

    rows = [
        _build_row(answer, pools, target, cap_usd, sizer, *columns)
        for columns in zip(candidates, statistics, scales, spend_scales, strict=True)
    ]
    notes = answer.list_notes()
    if pools.has_tier or not sizer:
        notes += _list_notes(source, used_pools, pools.has_tier)
    if sizer:
        notes += sizer.list_notes(statistics[0].weighted_loads, statistics[0].request_count)
    single_ttl = select_single_ttl(table, answer.listed)
    return Capacity(
        **describe_source(source, table.prices, table.engine, notes),
        requests=narrow_count(table.request_count),
        unpriced_requests=table.unpriced_request_count,
        best=answer.best,
        best_single_ttl=single_ttl.best if single_ttl else None,
        single_ttl_saving=build_saving(table, single_ttl.best, single_ttl.runner_up)
        if single_ttl
        else None,
        target=target,
        limits=[pool.limits for pool in used_pools],
        spend_caps_usd=get_spend_caps(used_pools),
        policies=rows,
        reservation=sizer.describe_terms() if sizer else None,
    )


def _check_engine(source: TrafficSource) -> None:
    if source.engine == "exact":
        raise InputError("Peaks have no closed form. Use another `engine=`.")


def _build_row(
    answer: Recommendation,
    pools: PoolSet,
    target: float,
    cap_usd: float | None,
    sizer: ReservationSizer | None,
    candidate: Candidate,
    statistics: LoadStatistics,
    throttling_scale: float | None,
    spend_scale: float | None,
) -> PolicyLoad:
    source, name = answer.source, candidate.name
    loads = [
        (pools[index], _build_pool_load(source, pools[index], pool_statistics))
        for index, pool_statistics in sorted(statistics.by_pool.items())
    ]
    _, binding = max(loads, key=lambda pair: _rank_utilization(*pair))
    rates: dict[str, Any] = {f"peak_{measure}": value for measure, value in binding.peak.items()}
    rates |= {f"p99_{measure}": value for measure, value in binding.p99.items()}
    rates["cold_peak_itpm"] = binding.cold_peak_itpm

    cost_usd, monthly_usd = answer.table.get_cost_usd(name), answer.get_monthly_usd(name)
    bill_usd = monthly_usd or cost_usd
    tier = find_required_tier(((pool, load.peak) for pool, load in loads), bill_usd)
    month = answer.predict_month(name)
    throttled_share = min(statistics.throttling.throttled_count / statistics.request_count, 1.0)
    max_scales = {}
    if throttling_scale is not None:
        is_within = throttled_share <= target
        max_scales[THROTTLING] = _reconcile_max_scale(throttling_scale, source.scale, is_within)
    if spend_scale is not None:
        is_within = spend_scale >= source.scale
        max_scales[SPEND] = _reconcile_max_scale(spend_scale, source.scale, is_within)
    peak_cached = float(statistics.peak_cached_tokens.mean())
    span_us = source.observed_us * source.run_count
    deployments = sizer.size_deployments(statistics.weighted_loads) if sizer else []
    return PolicyLoad(
        policy=name,
        resolved=candidate.resolved,
        single_ttl=candidate.is_single_ttl and candidate.is_runnable,
        pool=binding.pool,
        **rates,
        headroom=binding.headroom | ({SPEND: 1 - bill_usd / cap_usd} if cap_usd else {}),
        mean_cached_tokens=statistics.cached_token_microseconds / span_us
        if span_us
        else peak_cached,
        peak_cached_tokens=peak_cached,
        cost_usd=cost_usd,
        monthly_usd=monthly_usd,
        monthly_interval_usd=month.compute_range() if month else None,
        wide_range_usd=answer.find_wide_range(name),
        tier_needed=tier.name,
        tier_reason=tier.reason,
        tier_below=tier.below,
        throttled_share=throttled_share if pools.has_limits else None,
        throttling=_build_throttling(statistics, source.run_count) if pools.has_limits else None,
        max_scale=min(max_scales.values(), default=None),
        max_scale_reason=min(max_scales, key=max_scales.__getitem__, default=None),
        max_scale_by_limit=max_scales,
        pools=[load for _, load in loads],
        reserved_units=sum(deployment.units for deployment in deployments) if sizer else None,
        deployments=deployments,
    )


def _build_pool_load(source: TrafficSource, pool: Pool, statistics: PoolStatistics) -> PoolLoad:
    def label_measures(values: Ints) -> dict[str, float]:
        return dict(zip(MEASURES, map(float, values), strict=True))

    peak = average_peaks(statistics.peaks)
    minute_count = math.ceil(source.observed_us * source.run_count / MINUTE)
    return PoolLoad(
        pool=pool.name,
        peak=peak,
        highest_peak=label_measures(statistics.peaks.max(axis=1)),
        p99=label_measures(statistics.compute_p99(minute_count)),
        headroom=compute_headroom(peak, pool.limits),
        cold_peak_itpm=float(statistics.cold_restart.peak_itpm.mean()),
        load=_build_series(compute_curve_edges(source), statistics.curve),
        cold_restart=_build_series(RESTART_CURVE_EDGES, statistics.cold_restart.curve),
    )


def _build_series(edges_us: Ints, curve: Ints) -> Series:
    by_measure = dict(zip(MEASURES, curve.tolist(), strict=True))
    return Series(seconds=(edges_us[:-1] / SECOND).tolist(), **by_measure)


def _rank_utilization(pool: Pool, load: PoolLoad) -> tuple[float, float, float]:
    """Return a sort key: the utilization of the limits, then of the lowest tier, then the ITPM."""
    tier_headroom = compute_headroom(load.peak, pool.tiers[0]) if pool.tiers else {}
    of_limits, of_tier = (1 - min(h.values(), default=1) for h in (load.headroom, tier_headroom))
    return of_limits, of_tier, load.peak["itpm"]


def _build_throttling(statistics: LoadStatistics, run_count: int) -> Throttling:
    totals = statistics.throttling
    return Throttling(
        failed_share=min(totals.failed_count / statistics.request_count, 1.0),
        mean_wait_seconds=totals.total_wait_us / (totals.delayed_count or 1) / SECOND,
        longest_wait_seconds=totals.max_wait_us / SECOND,
        refused_pings=totals.rejected_ping_count / run_count,
        extra_cost_usd=totals.extra_usd / run_count,
        sampled=totals.is_sampled,
    )


def _reconcile_max_scale(estimate: float, simulated_scale: float, is_within_target: bool) -> float:
    """Return the rounded `estimate`, unless the full run at `simulated_scale` contradicts it."""
    estimate = _round_down(estimate)
    if is_within_target == (estimate >= simulated_scale):
        return estimate
    return simulated_scale if is_within_target else _round_down(simulated_scale * 0.99)


def _round_down(scale: float) -> float:
    """Round `scale` down to two significant digits, which is the precision of its estimate."""
    if not scale:
        return 0.0
    decimals = 1 - math.floor(math.log10(scale))
    return round(math.floor(scale * 10.0**decimals + 1e-9) / 10.0**decimals, decimals)


def _list_notes(source: TrafficSource, pools: Sequence[Pool], has_tier: bool) -> Iterator[Note]:
    if unknown := [pool.name for pool in pools if not pool.tiers]:
        yield make_note("unknown_tiers", pools=unknown[:_MAX_NAMED_POOLS], has_tier=has_tier)
    if source.months is None and len(unknown) < len(pools):
        yield make_note("tier_from_short_log")
