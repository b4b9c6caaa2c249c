"""How much traffic each purpose simulates, and how requests are grouped into replicates."""

import enum
from collections.abc import Callable, Sequence

import numpy as np

from sim.analysis.period.observed import ObservedPeriod
from sim.arrays import Ints, is_constant, make_constant
from sim.workload import Workload


class RequestBudget:
    """Requests to simulate."""

    ALL_RUNS = 150_000
    """A scenario gets runs until it has about this many."""
    WARM_UP = 100_000
    SMALL_SLICE = 1_200_000
    LARGE_SLICE = 2_000_000
    """Small slices are quicker and leaner, unless much of each is its warm-up."""
    KEPT_SLICE = 400_000
    """A source keeps its only slice for the next use, up to this size."""
    PARTITION = 200_000
    SCENARIO_TUNING = 30_000
    LOG_TUNING = 200_000
    LAYOUT_ADVICE = 30_000
    BLOCK_LOG_SAMPLE = 135_000
    """The most for either purpose on a block log, where a long prompt counts as several."""
    MISS_CAUSES = 300_000
    """Past this many requests with a miss, a sample of them stands for all."""
    CURVE_POINT = 50_000
    RESCALED_CURVE_POINT = 250_000
    """Where one draw serves every rate. It puts a Poisson crossing within 0.9%, 19 times in 20."""
    MAP_POINT = 20_000
    LARGEST_DEFAULT_POINT = 300_000
    """A sweep's default range ends where a point would need more."""
    REPORT_CURVE_POINT = 30_000
    REPORT_SENSITIVITY_POINT = 20_000
    PREVIEW = 400_000
    """The most for one provisional figure or chart of the explorer."""
    PREVIEW_POINT = 3000
    PREVIEW_MONTH = 10_000
    FIT_CALIBRATION = 120_000
    FIT_CHECK = 200_000
    SCENARIO_HOURLY_LOAD = 6000
    LOG_HOURLY_LOAD = 400_000
    STEADY_WINDOW = 24_000
    STEADY_WARM_UP = 48_000
    WHOLE_LOG_PROBE = 100_000
    SCENARIO_THROTTLING = 16_000
    LOG_THROTTLING = 200_000
    PROBE_THROTTLING = 6000


class Stream(enum.IntEnum):
    """Each purpose has its own random numbers, so that none is judged on what tuned it."""

    EVALUATION = 0
    TUNING = 1
    LOAD_PROBE = 2
    LAYOUT_ADVICE = 3
    FIT = 4


BATCH_COUNT = 30
"""The replicates of one span of traffic."""
_MIN_REPLICATES, _MAX_REPLICATES = 10, 400


def assign_replicates_by_time(time: Ints, start: int, span_us: int, count: int) -> Ints:
    """Return which of `count` equal parts of the span each of the ascending `time`s is in."""
    return assign_replicates_by_edges(
        time, [start + span_us * part // count for part in range(1, count)]
    )


def assign_log_replicates(
    log: Workload, period: ObservedPeriod, get_sessions: Callable[[], tuple[Ints, Ints]]
) -> tuple[Ints, int]:
    """Return each request's replicate, and their number. `get_sessions` factorizes the sessions.

    Replicates are a busy day's traffic where there are enough days, since that includes the effect
    of conversations on one another. Otherwise they are sessions, or else shorter spans.
    """
    count = min(period.count_busy_days(), _MAX_REPLICATES)
    if count < _MIN_REPLICATES:
        if not is_constant(log.session):
            sessions, session_index = get_sessions()
            if len(sessions) >= _MIN_REPLICATES:
                count = min(len(sessions), _MAX_REPLICATES)
                return session_index % count, count
        count = min(BATCH_COUNT, max(len(log) // 10, 1))
    return assign_replicates_by_edges(
        log.time, period.split_evenly(count) - (log.origin or 0)
    ), count


def assign_replicates_by_edges(time: Ints, edges: Sequence[int] | Ints) -> Ints:
    """Return how many of `edges` are at or before each of the ascending `time`s."""
    if not len(edges):
        return make_constant(0, len(time))
    sizes = np.diff(np.searchsorted(time, edges), prepend=0, append=len(time))
    return np.repeat(np.arange(len(sizes)), sizes)
