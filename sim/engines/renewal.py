"""The hit rate of one cache entry, in steady state. Times are in microseconds.

An entry is written by a request that finds none, and again by each that comes inside the
first-token delay. With `U(t)` the mean number of requests in [0, t] from one at 0, every write
therefore costs `U(delay)` misses. All of this needs the delay to be no longer than the TTL.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from sim.arrays import Floats
from sim.rules import Tier
from sim.traffic import Constant, Distribution, Empirical, Exponential, Gamma, Mixture, Weibull
from sim.units import SECOND

RenewalFunction = Callable[[ArrayLike], Floats]
"""U, the renewal function plus one."""

_GRID_CELLS = 2048
"""The size of the grid on which U is solved where it has no formula."""
_MAX_GAP_SUMS = 100_000
"""Past this many sums of gaps, the steps of U are too fine to matter."""
_ITERATION_OVERHEAD = 200
"""The fixed cost of one round of those sums, in sums."""


def compute_poisson_hit_rate(
    rate: Floats, tier: Tier, delay_us: int, period_us: int | None = None
) -> Floats:
    """Return the hit rate at each `rate` per microsecond. The text changes every `period_us`.

    A period must be no longer than the TTL, or longer than the TTL plus the delay.
    """
    ttl_us, writer_count = tier.ttl_us, 1 + rate * delay_us
    if not tier.refreshes:
        # The last concurrent writer sets the expiry.
        read_count = rate * ttl_us + np.expm1(-rate * delay_us)
        return np.asarray(read_count / (read_count + writer_count))
    idle_probability = np.exp(-rate * ttl_us)
    if period_us is None:
        return np.asarray(1 - idle_probability * writer_count)
    # The probability of a miss, integrated over the age of the version.
    readable_us = max(0, period_us - delay_us)
    missed_us = -np.expm1(-rate * min(readable_us, ttl_us)) / rate
    if period_us > ttl_us:
        exposure_us = (readable_us - ttl_us) * writer_count + rate * delay_us**2 / 2
        missed_us += idle_probability * exposure_us
    return np.asarray((readable_us - missed_us) / period_us)


def compute_renewal_hit_rate(gaps: Distribution, tier: Tier, delay_us: int) -> float:
    """Return the hit rate for independent `gaps`, in seconds, that satisfy `is_solvable`."""
    ttl_us, last_unreadable_us = tier.ttl_us, delay_us - 1
    count_writers = _solve_renewal_function(gaps, last_unreadable_us) if delay_us else None
    writer_count = float(count_writers(last_unreadable_us)) if count_writers else 1.0
    if tier.refreshes:
        return 1 - float(_compute_survival(gaps, np.array([ttl_us]))[0][0]) * writer_count
    count_requests = _solve_renewal_function(gaps, ttl_us)
    read_count = (float(count_requests(ttl_us)) - 1) * writer_count
    if count_writers:
        # Reads follow only the last concurrent writer, so subtract those counted for the others.
        gap_us, weight = _discretize_short_gaps(gaps, last_unreadable_us)
        excess = count_requests(ttl_us - gap_us) * count_writers(last_unreadable_us - gap_us)
        read_count -= float(weight @ excess)
    return read_count / (read_count + writer_count)


def is_solvable(gaps: Distribution) -> bool:
    """Return whether the survival function of `gaps` has a formula here."""
    if isinstance(gaps, Mixture):
        return all(isinstance(part, Exponential | Gamma | Weibull) for part in gaps.parts)
    return isinstance(gaps, Constant | Empirical | Exponential | Gamma | Weibull)


def _get_atoms(gaps: Distribution) -> tuple[Floats, Floats] | None:
    """Return the values and their probabilities, if `gaps` is discrete."""
    if isinstance(gaps, Constant):
        return np.rint([gaps.average * SECOND]), np.ones(1)
    if isinstance(gaps, Empirical) and not isinstance(gaps, Mixture):
        values, inverse = np.unique(np.rint(gaps.means * SECOND), return_inverse=True)
        return values, np.bincount(inverse, gaps.shares).astype(np.float64)
    return None


def _compute_survival(gaps: Distribution, times: Floats) -> tuple[Floats, Floats]:
    """Return P(gap > t) and E[min(gap, t)] for each t in `times`."""
    survival: Floats
    if atoms := _get_atoms(gaps):
        values, shares = atoms
        rank = np.searchsorted(values, times, side="right")
        survival = np.append(np.cumsum(shares[::-1])[::-1], 0)[rank]
        return survival, np.append(0, np.cumsum(values * shares))[rank] + times * survival
    if isinstance(gaps, Mixture):
        by_part = [_compute_survival(part, times) for part in gaps.parts]
        survival, truncated_means = np.tensordot(gaps.shares, by_part, 1)
        return survival, truncated_means
    from scipy.special import gammainc, gammaincc

    mean = gaps.average * SECOND
    if isinstance(gaps, Weibull):
        with np.errstate(over="ignore"):
            hazard = (times / (gaps.scale * SECOND)) ** gaps.shape
        survival = np.exp(-hazard)
        return survival, mean * gammainc(1 + 1 / gaps.shape, hazard) + times * survival
    shape = gaps.shape if isinstance(gaps, Gamma) else 1
    survival = np.asarray(gammaincc(shape, times * shape / mean))
    return survival, mean * gammainc(shape + 1, times * shape / mean) + times * survival


def _solve_renewal_function(gaps: Distribution, horizon_us: int) -> RenewalFunction:
    """Return U on [0, horizon_us]."""
    if atoms := _get_atoms(gaps):
        values, shares = atoms
        if len(values) == 1:
            return lambda times: 1 + np.asarray(times) // max(1, values[0])
        if steps := _enumerate_gap_sums(values, shares, horizon_us):
            step_times, levels = steps
            return lambda times: levels[np.searchsorted(step_times, times, side="right") - 1]
    # The renewal equation, with U linear across each cell, is a division of power series.
    grid, survival, cell_means = _tabulate_survival(gaps, horizon_us)
    increments = np.convolve(1 - survival[1:], _invert_power_series(cell_means))[:_GRID_CELLS]
    counts = np.cumsum(np.append(1, increments))
    return lambda times: np.interp(np.asarray(times), grid, counts)


def _enumerate_gap_sums(
    values: Floats, shares: Floats, horizon_us: int
) -> tuple[Floats, Floats] | None:
    """Return each possible request time up to `horizon_us` and U there, or None if too many."""
    simultaneous_count = 1 / float(shares[values > 0].sum())
    is_short = (values > 0) & (values <= horizon_us)
    values, shares = values[is_short], shares[is_short] * simultaneous_count
    times, masses, sum_count = [np.zeros(1)], [np.full(1, simultaneous_count)], 0
    while len(times[-1]):
        sum_count += _ITERATION_OVERHEAD + len(times[-1]) * len(values)
        if sum_count > _MAX_GAP_SUMS:
            return None
        sums, mass = np.add.outer(times[-1], values), np.outer(masses[-1], shares)
        is_kept = (sums <= horizon_us) & (mass > 1e-15)
        distinct, inverse = np.unique(sums[is_kept], return_inverse=True)
        times.append(distinct)
        masses.append(np.bincount(inverse, mass[is_kept]).astype(np.float64))
    order = np.argsort(all_times := np.concatenate(times))
    return all_times[order], np.cumsum(np.concatenate(masses)[order])


def _discretize_short_gaps(gaps: Distribution, horizon_us: int) -> tuple[Floats, Floats]:
    """Return points and weights that integrate over the gaps up to `horizon_us`."""
    if atoms := _get_atoms(gaps):
        values, shares = atoms
        return values[values <= horizon_us], shares[values <= horizon_us]
    grid, survival, cell_means = _tabulate_survival(gaps, horizon_us)
    return grid, -np.diff(cell_means, prepend=1, append=survival[-1])


def _tabulate_survival(gaps: Distribution, horizon_us: int) -> tuple[Floats, Floats, Floats]:
    """Return a grid, the survival function at each point, and its mean over each cell."""
    grid = np.linspace(0, max(horizon_us, 0.5), _GRID_CELLS + 1)
    survival, truncated_means = _compute_survival(gaps, grid)
    return grid, survival, np.diff(truncated_means) / grid[1]


def _invert_power_series(series: Floats) -> Floats:
    """Return 1 / `series` by Newton's method, which doubles the terms at each step."""
    inverse = 1 / series[:1]
    for _ in range(math.ceil(math.log2(len(series)))):
        size = len(inverse)
        error = np.convolve(series[1 : 2 * size], inverse, "valid")
        inverse = np.append(inverse, -np.convolve(error, inverse)[:size])
    return inverse
