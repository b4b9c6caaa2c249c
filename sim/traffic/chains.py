"""Chains of requests in steady state: the turns of a conversation, or the members of a burst.

Gaps are heavy-tailed, so no finite warm-up contains the start of every chain that is active in a
window. Recent chains come from the arrival process. Older ones are sampled directly, from the gap
that each one is in when the warm-up starts.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np
from numpy.random import Generator

from sim import limits
from sim.arrays import Floats, Ints
from sim.errors import InputError
from sim.traffic.distributions import Distribution, draw_indexes
from sim.traffic.profile import Profile
from sim.units import HOUR, MAX_DURATION, SECOND

_WARM_UP_SPANS = 20
"""After this many mean chain durations, a chain's timing no longer depends on its arrival."""
_WARM_UP_REQUEST_BUDGET = 5000
"""The requests that a warm-up may generate, however short the window is."""
_SIZE_SAMPLE_COUNT = 2048


class ChainArrivals(Protocol):
    """The arrival process of the chains' first requests."""

    @property
    def per_hour(self) -> float: ...
    @property
    def profile(self) -> Profile | None: ...
    def draw_arrivals(self, rng: Generator, start: int, end: int) -> tuple[Ints, Ints | None]: ...


class Chains(NamedTuple):
    time: Ints
    """The time of every request, grouped by chain, including those outside the window."""
    sizes: Ints
    """The number of requests in each chain."""
    burst_index: Ints | None = None
    """The burst in which each chain started, where they start in bursts."""


def draw_chains(
    arrivals: ChainArrivals,
    size: Distribution,
    gap: Distribution,
    rng: Generator,
    start: int,
    end: int,
) -> Chains:
    """Return a superset of the chains that have a request in [`start`, `end`) microseconds.

    `size` is the number of requests in a chain, and `gap` is the seconds between them.
    """
    arrival_rng, size_rng, gap_rng, active_rng = rng.spawn(4)
    mean_size = size.compute_mean_count()
    mean_span = (mean_size - 1) * gap.average * SECOND
    budget_span = _WARM_UP_REQUEST_BUDGET * HOUR / arrivals.per_hour / mean_size
    # A long window's warm-up is independent of `gap`, so that other gaps meet the same arrivals.
    warm_up = max((end - start) / 8, min(_WARM_UP_SPANS * mean_span, budget_span))
    warm_up = min(warm_up, MAX_DURATION) if mean_span else 0
    origin = start - math.ceil(warm_up)
    start_times, burst_index = arrivals.draw_arrivals(arrival_rng, origin, end)
    sizes = size.draw_counts(size_rng, len(start_times), minimum=1)
    gaps = _draw_gaps(gap, gap_rng, sizes)
    time = _accumulate_gaps(gaps, sizes, np.cumsum(sizes) - sizes, start_times)
    if not mean_span:
        return Chains(time, sizes, burst_index)
    active = _draw_active_chains(arrivals, size, gap, active_rng, origin, end)
    if burst_index is not None:  # the few older chains count as bursts of one
        first_index = burst_index.max(initial=-1) + 1
        burst_index = np.append(burst_index, first_index + np.arange(len(active.sizes)))
    # They go last, so that their number does not shift the random numbers of the others.
    return Chains(np.append(time, active.time), np.append(sizes, active.sizes), burst_index)


def check_request_count(request_count: float) -> None:
    """Raise InputError above twice the slice limit. The margin covers warm-up and variance."""
    if request_count > 2 * limits.MAX_SLICE_REQUESTS:
        raise InputError(
            f"This traffic needs {request_count:,.0f} requests at once, and the limit is "
            f"{limits.MAX_SLICE_REQUESTS:,}. Lower the rate, or shorten conversations or bursts."
        )


def round_to_microseconds(seconds: Floats, max_us: int = MAX_DURATION) -> Ints:
    """Return `seconds` as integer microseconds, clipped to `max_us`.

    The clip only prevents overflow in sums, so `max_us` must reach beyond the window.
    """
    microseconds = seconds * SECOND
    np.minimum(microseconds, max_us, out=microseconds)
    return np.rint(microseconds, out=microseconds).astype(np.int64)


def _draw_gaps(gap: Distribution, rng: Generator, sizes: Ints) -> Ints:
    request_count = int(sizes.sum())
    check_request_count(request_count)
    return round_to_microseconds(gap.draw_samples(rng, request_count))


def _accumulate_gaps(gaps: Ints, sizes: Ints, anchor_rows: Ints, anchor_times: Ints) -> Ints:
    """Return the request times, overwriting `gaps`, which holds the gap before each request.

    Each chain is shifted so that its row in `anchor_rows` occurs at its time in `anchor_times`.
    """
    time = np.cumsum(gaps, out=gaps)
    time += np.repeat(anchor_times - time[anchor_rows], sizes)
    return time


def _draw_active_chains(
    arrivals: ChainArrivals,
    size: Distribution,
    gap: Distribution,
    rng: Generator,
    origin: int,
    end: int,
) -> Chains:
    """Return the chains that start before `origin` and have a request in [`origin`, `end`)."""
    size_sample = size.draw_counts(rng, _SIZE_SAMPLE_COUNT, minimum=1)
    gap_counts = size_sample - 1
    peak_level = arrivals.profile.levels.max() if arrivals.profile else 1
    gaps_per_second = peak_level * arrivals.per_hour / 3600 * gap_counts.mean()
    open_gaps, residuals = _draw_open_gaps(gap, gaps_per_second, rng, end - origin)
    sizes = size_sample[draw_indexes(rng, gap_counts, len(residuals))]
    gaps = _draw_gaps(gap, rng, sizes)
    first_rows = np.cumsum(sizes) - sizes
    next_rows = first_rows + rng.integers(1, sizes)
    gaps[next_rows] = open_gaps
    time = _accumulate_gaps(gaps, sizes, next_rows, origin + residuals)
    if not arrivals.profile:
        return Chains(time, sizes)
    is_kept = arrivals.profile.draw_thinning_mask(rng, time[first_rows])
    return Chains(time[np.repeat(is_kept, sizes)], sizes[is_kept])


def _draw_open_gaps(
    gap: Distribution, gaps_per_second: float, rng: Generator, horizon_us: int
) -> tuple[Ints, Ints]:
    """Return the gaps that contain a fixed instant and end within `horizon_us` of it.

    The result is their lengths and their residual times, in microseconds.
    """
    horizon_seconds = horizon_us / SECOND
    expected_count = gaps_per_second * min(gap.average, horizon_seconds)
    check_request_count(expected_count)
    count = int(rng.poisson(expected_count))
    # Both rejection samplers are exact. Use the one that rejects fewer draws.
    if gap.average <= horizon_seconds:
        lengths = gap.draw_length_biased(rng, count)
        residuals = lengths * rng.random(count)
    else:
        lengths, residuals = gap.draw_samples(rng, count), horizon_seconds * rng.random(count)
    is_accepted = residuals < np.minimum(lengths, horizon_seconds)
    residuals_us = round_to_microseconds(residuals[is_accepted], horizon_us)
    return residuals_us + round_to_microseconds((lengths - residuals)[is_accepted]), residuals_us
