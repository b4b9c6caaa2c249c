"""The arrival process of a class: its rate, its seasonality and its burstiness."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sim.analysis.period.observed import ObservedPeriod
from sim.arrays import Floats, Ints, mark_run_starts
from sim.rules import DEFAULT_FIRST_TOKEN_DELAY_US
from sim.studies.fit.summaries import round_significant, summarize_gaps, summarize_lengths
from sim.studies.fit.threads import Threads
from sim.traffic import Arrivals, Bursts, Empirical, EmpiricalGaps, Periodic, Poisson, Profile
from sim.units import DAY, FIRST_MONDAY, HOUR, MIN_WEEKLY_CYCLE_SPAN, MINUTE, SECOND, WEEK
from sim.workload import Workload

_MIN_VARIANCE_RATIO = 3
"""A seasonal profile is kept if its variance is this many times that of the noise."""
_MIN_BURST_SIZE, _MIN_FAN_OUT_SIZE = 1.25, 5
"""Mean sizes. Between the two, bursts need Poisson starts or sizes that are not geometric."""
_BURST_EDGES_US = [SECOND * n // 8 for n in (1, 2, 4, 6, 10, 12, 24)]
"""Fine bins, since sums of these gaps decide which members start before the first token."""
_GAP_FACTORS = 1.02 ** np.array(sorted(range(-20, 21), key=abs))
"""From the nearest to 1, which wins a tie."""
_SHUFFLE_COUNT = 8
_KS_CRITICAL_VALUE = 1.63
"""Of the Kolmogorov-Smirnov distance times the root of the sample size, at the 1% level."""
_NEGLIGIBLE_SHARE = 0.01


def to_scenario_time(workload: Workload, times: Ints) -> Ints:
    """Return `times` in microseconds from a Monday at 00:00 UTC, where `workload` has dates."""
    return times if workload.origin is None else times + (workload.origin - FIRST_MONDAY) % WEEK


class _Calendar(NamedTuple):
    """The log's window in scenario time, and the levels of weekdays that it is too short to fit."""

    window: Ints
    days: list[float] | None


def fit_arrivals(threads: Threads, period: ObservedPeriod, ttls_us: Sequence[int]) -> Arrivals:
    """Return the simplest process that the starts of `threads` in `period` do not contradict."""
    workload = threads.workload
    times = to_scenario_time(workload, np.sort(workload.time[threads.first_rows]))
    window = to_scenario_time(workload, np.array([workload.start, workload.end]))
    calendar = _Calendar(window, _list_day_levels(period))
    rate = _format_rate(len(times) * HOUR / period.steady_us)
    if len(times) < 3:
        return Poisson(rate)
    if bursts := _fit_bursts(threads, rate, calendar, ttls_us):
        return bursts
    gaps_us = np.diff(times)
    fills_window = np.ptp(window) < np.ptp(times) + 2 * gaps_us[0]
    if fills_window and np.ptp(gaps_us) <= _NEGLIGIBLE_SHARE * gaps_us.mean():
        return Periodic(f"1/{round_significant(gaps_us.mean() / SECOND, 4)}s")

    profile, gaps_us = _compute_steady_gaps(times, calendar)
    if _is_exponential(gaps_us):
        return Poisson(rate, profile=profile)
    short_edges_us = [int(us) for us in gaps_us.mean() * 2.0 ** np.arange(-3, 4) if us < MINUTE / 6]
    gap = summarize_gaps(gaps_us, extra_edges_us=[*ttls_us, *short_edges_us])
    if not isinstance(gap, Empirical):
        return Periodic(rate, profile=profile)
    return EmpiricalGaps(rate=rate, values=gap.values, weights=gap.weights, profile=profile)


def _fit_bursts(
    threads: Threads, rate: str, calendar: _Calendar, ttls_us: Sequence[int]
) -> Bursts | None:
    """Return the bursts in which `threads` start, or None if they start singly."""
    workload, leaders = threads.workload, threads.burst_leaders
    rows = threads.first_rows[np.lexsort((threads.first_rows, leaders))]
    times, is_leader = (
        to_scenario_time(workload, workload.time[rows]),
        mark_run_starts(np.sort(leaders)),
    )
    sizes = np.diff(np.flatnonzero(is_leader), append=len(times))
    if sizes.mean() < _MIN_BURST_SIZE:
        return None
    profile, leader_gaps_us = _compute_steady_gaps(np.sort(times[is_leader]), calendar)
    # Independent gaps give geometric sizes, whose variance is mean * (mean - 1).
    has_regular_sizes = sizes.var() < sizes.mean() * (sizes.mean() - 1) / 2
    if not (
        sizes.mean() >= _MIN_FAN_OUT_SIZE or has_regular_sizes or _is_exponential(leader_gaps_us)
    ):
        return None
    gaps_us = _calibrate_burst_gaps(np.diff(times)[~is_leader[1:]], sizes)
    gap = summarize_gaps(gaps_us, extra_edges_us=[*_BURST_EDGES_US, *ttls_us])
    return Bursts(rate, summarize_lengths(sizes), gap, profile=profile)


def _calibrate_burst_gaps(gaps_us: Ints, sizes: Ints) -> Ints:
    """Return `gaps_us`, scaled for independent draws to put as many members before a first token.

    Those members all miss. `gaps_us` is in order within bursts of `sizes`, and may be correlated.
    """
    gap_counts = sizes - 1

    def count_concurrent(sample_us: Ints, factors: Floats) -> Ints:
        totals_us = np.append(0, np.cumsum(sample_us))
        starts_us = np.repeat(totals_us[np.cumsum(gap_counts) - gap_counts], gap_counts)
        return np.searchsorted(
            np.sort(totals_us[1:] - starts_us), DEFAULT_FIRST_TOKEN_DELAY_US / factors
        )

    rng = np.random.default_rng(0)
    shuffled = [
        count_concurrent(rng.permutation(gaps_us), _GAP_FACTORS) for _ in range(_SHUFFLE_COUNT)
    ]
    errors = np.abs(np.mean(shuffled, axis=0) - count_concurrent(gaps_us, np.ones(1)))
    scaled_us: Ints = np.rint(gaps_us * _GAP_FACTORS[errors.argmin()]).astype(np.int64)
    return scaled_us


def _compute_steady_gaps(times: Ints, calendar: _Calendar) -> tuple[Profile | None, Ints]:
    """Return the profile of the ascending `times`, and their gaps without that seasonality."""
    window = calendar.window
    if profile := _fit_profile(times, calendar):
        times, window = profile.to_steady_time(times), profile.to_steady_time(window)
    # The last gap wraps around the window, so that the gaps add up to its length.
    return profile, np.diff(times, append=times[0] + np.ptp(window))


def _format_rate(per_hour: float) -> str:
    unit, hours = ("h", 1) if per_hour >= 1 else ("d", 24)
    return f"{round_significant(per_hour * hours)}/{unit}"


def _is_exponential(gaps_us: Ints) -> bool:
    count = len(gaps_us)
    expected_cdf = -np.expm1(-np.sort(gaps_us) / max(gaps_us.mean(), 1))
    distance = np.abs(expected_cdf - (np.arange(count) + 0.5) / count).max()
    return bool(distance < max(_KS_CRITICAL_VALUE / math.sqrt(count), _NEGLIGIBLE_SHARE))


def _list_day_levels(period: ObservedPeriod) -> list[float] | None:
    """Return the level of each weekday in the month of a log under two weeks, if they differ."""
    profile = period.seasonality.profile if period.seasonality else None
    # Closing a hole in so short a log moves its requests to other weekdays.
    if not profile or period.observed_us >= MIN_WEEKLY_CYCLE_SPAN or len(period.intervals) > 1:
        return None
    levels = profile.levels.reshape(7, 24).mean(axis=1).round(2)
    return np.maximum(levels, _NEGLIGIBLE_SHARE).tolist() if np.ptp(levels) else None


def _fit_profile(times: Ints, calendar: _Calendar) -> Profile | None:
    start, end = calendar.window
    hours = _fit_levels(times, start, end, HOUR, 24)
    days = calendar.days or _fit_levels(times, start, end, DAY, 7)
    return Profile(hours, days) if hours or days else None


def _fit_levels(
    times: Ints, start: int, end: int, step_us: int, step_count: int
) -> list[float] | None:
    """Return the relative rate in each step of a cycle, shrunk by the variance between cycles.

    The result is None with under two cycles, or if noise explains the variation.
    """
    if end - start < (2 * step_count - 1) * step_us:
        return None
    edges = np.arange(start // step_us, end // step_us + 2)
    exposure = np.diff(np.clip(edges * step_us, start, end).astype(float)) / step_us
    counts = np.bincount(times // step_us - edges[0], minlength=len(exposure))
    phase = edges[:-1] % step_count
    phase_exposure = np.bincount(phase, exposure)
    rates = np.bincount(phase, counts).astype(float) / phase_exposure
    mean_rate = len(times) / exposure.sum()
    between = phase_exposure @ (rates - mean_rate) ** 2 / (step_count - 1)
    within = np.sum((counts - rates[phase] * exposure) ** 2) / (exposure.sum() - step_count)
    if between <= _MIN_VARIANCE_RATIO * max(within, mean_rate):
        return None
    levels = 1 + math.sqrt(1 - within / between) * (rates / mean_rate - 1)
    return [round(level, 2) for level in levels.tolist()]
