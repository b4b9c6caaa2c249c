"""Finding the interval of a timer that sent some of a log's requests."""

from typing import NamedTuple

import numpy as np

from sim.arrays import Ints, expand_ranges
from sim.units import SECOND

_TOLERANCES_US = 3 * SECOND, 10 * SECOND, 30 * SECOND, 90 * SECOND
_MAX_TOLERANCE_SHARE = 0.1
"""Of the TTL."""
_MIN_INTERVAL_US = 15 * SECOND
_SAMPLE_SIZE, _MAX_PREDECESSORS = 200, 5000
_MIN_TIMED_SHARE, _USUAL_TIMED_SHARE, _MAX_P_VALUE = 0.3, 0.8, 1e-3


class Timer(NamedTuple):
    interval_us: int
    tolerance_us: int
    """Its jitter, and the latency of the request that started it."""


def find_timer(ping_times: Ints, times: Ints, ttl_us: int) -> Timer | None:
    """Return the timer by which many `ping_times` follow one of the ascending `times`, or None."""
    from scipy.special import pdtrc

    sample = ping_times[:: len(ping_times) // _SAMPLE_SIZE + 1]
    ends = np.searchsorted(times, sample - _MIN_INTERVAL_US, "right")
    starts = np.searchsorted(times, sample - ttl_us - _TOLERANCES_US[0])
    counts = np.clip(ends - starts, 0, _MAX_PREDECESSORS)
    index, rows = expand_ranges(ends - counts, counts)
    lags_us, timer = np.sort(sample[index] - times[rows]), None
    for tolerance_us in _TOLERANCES_US if len(lags_us) > 1 else ():
        if tolerance_us > max(_MAX_TOLERANCE_SHARE * ttl_us, _TOLERANCES_US[0]):
            break
        window_ends = np.searchsorted(lags_us, lags_us + tolerance_us, "right")
        counts, by_chance = (
            window_ends - np.arange(len(lags_us)),
            len(lags_us) * tolerance_us / ttl_us,
        )
        # Each window starts at a lag, and any of them could have held this many by chance.
        p_value = len(lags_us) * pdtrc(max(counts.max() - 2, 0), by_chance)
        shares = (counts - by_chance) / len(sample)
        if counts.max() > 1 and p_value <= _MAX_P_VALUE and shares.max() >= _MIN_TIMED_SHARE:
            first = int(np.argmax(shares >= 0.8 * shares.max()))  # the interval, not its multiples
            seconds = round(float(np.median(lags_us[first : window_ends[first]])) / SECOND)
            timer = Timer(seconds * SECOND, tolerance_us)
            if shares.max() >= _USUAL_TIMED_SHARE:
                break
    return timer
