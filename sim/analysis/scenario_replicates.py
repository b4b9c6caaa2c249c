"""A scenario's simulated span as replicates that are independent and identically distributed."""

import numpy as np

from sim.analysis.sampling import BATCH_COUNT, assign_replicates_by_edges
from sim.arrays import Ints
from sim.limits import MAX_RUNS
from sim.stats import MIN_REPLICATES_FOR_QUANTILES
from sim.traffic import Profile, Scenario, Traffic, arrivals, as_distribution
from sim.units import DAY, HOUR, SECOND
from sim.workload import NONE, Workload

MIN_RUNS = 3
_TARGET_COUNT = 240
"""This many estimate a standard deviation within 10%, 19 times in 20."""
_MIN_LENGTH_US, _MIN_REQUESTS, _MIN_RENEWALS, _MIN_TICKS = 2 * HOUR, 100, 200, 30
_MIN_CONVERSATION_LENGTHS = 20
"""Replicates of fewer conversation lengths would be correlated if they split conversations."""


def count_replicates(scenario: Scenario, run_count: int) -> int:
    """Return the number of replicates in `run_count` periods: runs, or parts of a few runs."""
    min_length_us = max(
        _MIN_LENGTH_US,
        _MIN_REQUESTS * HOUR / scenario.requests_per_hour,
        *map(_get_memory_us, scenario.traffic),
    )
    has_long_runs = scenario.period >= min(min_length_us, DAY)
    if has_long_runs and MIN_REPLICATES_FOR_QUANTILES <= run_count <= MAX_RUNS:
        return run_count
    min_count = run_count if has_long_runs and run_count >= MIN_RUNS else BATCH_COUNT
    return min(max(int(scenario.period * run_count / min_length_us), min_count), _TARGET_COUNT)


def assign_scenario_replicates(
    workload: Workload, scenario: Scenario, span_us: int, count: int
) -> Ints:
    """Return the replicate of each request, among `count` that cover the times 0 to `span_us`.

    Each holds the same expected traffic of every class, so nights and weekends add no variance.
    """
    profiles = [traffic.process.seasonality for traffic in scenario.traffic]
    time, conversation = workload.time, workload.conversation
    is_correlated = span_us / count < _MIN_CONVERSATION_LENGTHS * get_conversation_us(scenario)
    if not is_correlated and profiles.count(profiles[0]) == len(profiles):
        return assign_replicates_by_edges(time, _split_evenly(profiles[0], span_us, count))
    if is_correlated:
        start_times = np.empty(conversation.max(initial=NONE) + 2, dtype=np.int64)
        start_times[conversation[::-1]] = time[::-1]  # the last assignment stays
        # Conversations from before the span make up for those that its end cuts short.
        time = np.where(conversation == NONE, time, start_times[conversation]) % span_us
    replicate_index = np.empty(len(workload), dtype=np.int64)
    for class_index, profile in enumerate(profiles):
        rows = np.flatnonzero(workload.class_index == class_index) if profiles[1:] else slice(None)
        edges = _split_evenly(profile, span_us, count)
        replicate_index[rows] = np.searchsorted(edges, time[rows], side="right")
    return replicate_index


def get_conversation_us(scenario: Scenario) -> float:
    """Return about the mean length of a conversation, in the class that has the longest."""
    return SECOND * max(
        as_distribution(traffic.turns or 0).average * as_distribution(traffic.gap or 0).average
        for traffic in scenario.traffic
    )


def _get_memory_us(traffic: Traffic) -> float:
    """Return the span over which the number of arrivals is independent of that in the last one."""
    process = traffic.process
    if isinstance(process, arrivals.Poisson | arrivals.Bursts):
        return 0
    if isinstance(process, arrivals.Renewal) and not isinstance(process, arrivals.OnOff):
        return _MIN_RENEWALS * HOUR / process.per_hour
    return max(_MIN_TICKS * HOUR / process.per_hour, DAY)


def _split_evenly(profile: Profile | None, span_us: int, count: int) -> Ints:
    """Return the times that split 0 to `span_us` in `count` parts of equal steady time."""
    steady_us = int(profile.to_steady_time(span_us)) if profile else span_us
    edges = np.array([steady_us * part // count for part in range(1, count)], dtype=np.int64)
    return profile.from_steady_time(edges) if profile else edges
