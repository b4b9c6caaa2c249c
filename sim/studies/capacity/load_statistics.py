"""A policy's peaks, percentiles and curves. Adding those of two slices gives those of both."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from sim.analysis.candidates import Candidate
from sim.analysis.source import TrafficSource
from sim.arrays import Ints, make_constant, mark_run_starts
from sim.engines.throttled_model import RetryPolicy
from sim.limits import MAX_RUNS
from sim.results.capacity import MEASURES
from sim.studies.capacity.cold_restart import ColdRestart, simulate_cold_restarts
from sim.studies.capacity.occupancy import Occupancy
from sim.studies.capacity.offered_load import OfferedLoad, find_maxima
from sim.studies.capacity.pools import PoolSet
from sim.studies.capacity.reserved import ReservationSizer, WeightedLoad
from sim.studies.capacity.throttling import ThrottleStatistics, simulate_throttling
from sim.units import MINUTE, SECOND

_CURVE_POINT_COUNT = 360


@dataclass(frozen=True, eq=False)
class PoolStatistics:
    peaks: Ints
    """By measure and run."""
    minute_totals: Sequence[Ints]
    """For each slice, by measure and clock minute. Idle minutes are omitted."""
    curve: Ints
    """By measure, over the first run."""
    cold_restart: ColdRestart

    def __add__(self, other: "PoolStatistics") -> "PoolStatistics":
        return PoolStatistics(
            np.maximum(self.peaks, other.peaks),
            [*self.minute_totals, *other.minute_totals],
            np.maximum(self.curve, other.curve),
            self.cold_restart + other.cold_restart,
        )

    def compute_p99(self, minute_count: int) -> Ints:
        """Return, by measure, the 99th percentile of `minute_count` minutes, idle ones included."""
        totals = np.concatenate(self.minute_totals, axis=1)
        rank = totals.shape[1] - 1 - minute_count // 100
        return np.partition(totals, rank)[:, rank] if rank >= 0 else make_constant(0, 3)


@dataclass(frozen=True, eq=False)
class LoadStatistics:
    by_pool: dict[int, PoolStatistics]
    peak_cached_tokens: Ints
    """By run."""
    cached_token_microseconds: float
    throttling: ThrottleStatistics
    request_count: int
    weighted_loads: dict[str, WeightedLoad]
    """By model. Empty unless reserved capacity is sized."""

    def __add__(self, other: "LoadStatistics") -> "LoadStatistics":
        return LoadStatistics(
            _add_by_key(self.by_pool, other.by_pool),
            np.maximum(self.peak_cached_tokens, other.peak_cached_tokens),
            self.cached_token_microseconds + other.cached_token_microseconds,
            self.throttling + other.throttling,
            self.request_count + other.request_count,
            _add_by_key(self.weighted_loads, other.weighted_loads),
        )


_Key = TypeVar("_Key")
_Summand = TypeVar("_Summand", PoolStatistics, WeightedLoad)


def _add_by_key(
    left: Mapping[_Key, _Summand], right: Mapping[_Key, _Summand]
) -> dict[_Key, _Summand]:
    return {**left, **right} | {key: left[key] + right[key] for key in left if key in right}


def measure_slice(
    source: TrafficSource,
    candidates: Sequence[Candidate],
    pools: PoolSet,
    slice_index: int,
    sizer: ReservationSizer | None = None,
) -> list[LoadStatistics]:
    """Return the statistics of each of `candidates` on one slice of `source`."""
    traffic = source.get_slice(slice_index)
    runs = (candidate.run_on(traffic, source.engine) for candidate in candidates)
    return [_measure_load(source, OfferedLoad(run, pools), sizer) for run in runs]


def measure_peaks(
    source: TrafficSource, candidate: Candidate, pools: PoolSet
) -> dict[str, dict[str, float]]:
    """Return only the peaks of `candidate`, by pool name and measure."""
    peaks: dict[int, Ints] = {}
    for traffic in source:
        load = OfferedLoad(candidate.run_on(traffic, source.engine), pools)
        for index in load.by_pool:
            peaks[index] = np.maximum(peaks.get(index, 0), _find_peaks(source, load, index))
    return {pools[index].name: average_peaks(peaks[index]) for index in sorted(peaks)}


def average_peaks(peaks: Ints) -> dict[str, float]:
    """Return the peak that every output states: the mean of `peaks` by measure and run."""
    return dict(zip(MEASURES, peaks.mean(axis=1).tolist(), strict=True))


def compute_curve_edges(source: TrafficSource) -> Ints:
    """Return the edges of the steps of the load curve, in microseconds from the period's start."""
    step_us = max(math.ceil(source.period_us / _CURVE_POINT_COUNT), SECOND)
    edges = np.arange(max(math.ceil(source.period_us / step_us), 1) + 1) * step_us
    edges[-1] += 1  # a log's last request is at the very end of its period
    return edges


def _measure_load(
    source: TrafficSource, load: OfferedLoad, sizer: ReservationSizer | None
) -> LoadStatistics:
    workload, occupancy, throttling = (
        load.workload,
        Occupancy(load.run.result),
        ThrottleStatistics(),
    )
    counted = slice(workload.first_counted_row, None)
    cached_tokens = occupancy.count_tokens_by_request()[counted]
    if load.pools.has_limits:
        budget = workload.request_count if source.engine == "simpy" else source.throttling_budget
        retries = RetryPolicy(seed=source.seed)
        throttling = simulate_throttling(load, load.pools.rate_limits, retries, budget)
    return LoadStatistics(
        {pool_index: _measure_pool(source, load, pool_index) for pool_index in load.by_pool},
        find_maxima(cached_tokens, workload.time[counted], _compute_run_edges(source)),
        occupancy.integrate_tokens(),
        throttling,
        workload.request_count,
        sizer.measure_load(load, _compute_run_edges(source)) if sizer else {},
    )


def _measure_pool(source: TrafficSource, load: OfferedLoad, pool_index: int) -> PoolStatistics:
    traffic = load.by_pool[pool_index]
    first_rows = np.flatnonzero(mark_run_starts((traffic.time - source.start_time) // MINUTE))
    return PoolStatistics(
        _find_peaks(source, load, pool_index),
        [np.diff(traffic.cumulative.take(np.append(first_rows, len(traffic.time)), axis=1))],
        traffic.compute_curve(source.start_time + compute_curve_edges(source)),
        simulate_cold_restarts(load, pool_index, _compute_run_edges(source)),
    )


def _find_peaks(source: TrafficSource, load: OfferedLoad, pool_index: int) -> Ints:
    traffic = load.by_pool[pool_index]
    return find_maxima(traffic.load, traffic.time, _compute_run_edges(source))


def _compute_run_edges(source: TrafficSource) -> Ints:
    """Return the times that bound the runs, or groups of them. The outer two are unbounded."""
    run_indexes = np.linspace(0, source.run_count, min(source.run_count, MAX_RUNS) + 1)
    edges = source.start_time + run_indexes.round().astype(np.int64) * source.period_us
    edges[[0, -1]] = np.iinfo(np.int64).min, np.iinfo(np.int64).max
    return edges
