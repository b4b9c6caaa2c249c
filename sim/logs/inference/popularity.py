"""Fitting the popularity of a layer's variants to how its hit rate grows with concurrency."""

from functools import cache
from typing import NamedTuple

import numpy as np

from sim.arrays import Bools, Floats, Ints
from sim.stats import compute_zipf_shares
from sim.uncertainty import Bound

_CONCURRENT_COUNTS = np.unique(np.geomspace(1, 2**16, 81).round())
"""The numbers of active threads for which probabilities are tabulated."""
_VARIANT_COUNTS = np.unique(np.geomspace(2, 8192, 73).round()).astype(np.int64)
_ZIPF_EXPONENTS = (0, 0.25, 0.5, 0.7, 0.85, 1, 1.1, 1.2, 1.35, 1.5, 1.75, 2, 2.5, 3)
_MAX_LOG_LIKELIHOOD_DROP = 6.0
"""Twice that of a 95% confidence region, since neighbouring trials are correlated."""
_MAX_EFFECTIVE_TRIALS = 2000
"""No real population is exactly one of the candidates, so more trials do not single one out."""
_PING_LOAD_ERROR = 0.1
"""The relative error of predicting a count of pings from steady arrivals."""
_MIN_PROBABILITY = 1e-6
_RETENTION_HOURS = np.array([1 / 12, 1, 6])
"""The usual TTLs, and a run of pings."""


class PingLoad(NamedTuple):
    """A log's own pings, which count the texts that are cached and idle."""

    threads_per_interval: float
    max_count: int
    pings_per_thread: float

    def compute_log_likelihood(self, miss_table: Floats) -> Floats:
        """Return that of each candidate, whose misses are by `_CONCURRENT_COUNTS`."""
        # The n-th ping is sent if none of n intervals' threads has the same text.
        counts = self.threads_per_interval * np.arange(1, self.max_count + 1)
        busy_share = -np.expm1(-counts)
        position = np.interp(
            counts / busy_share, _CONCURRENT_COUNTS, range(len(_CONCURRENT_COUNTS))
        )
        expected = (
            miss_table[:, np.rint(position).astype(np.int64)] @ busy_share + (1 - busy_share).sum()
        )
        error: Floats = np.log(expected / self.pings_per_thread) / _PING_LOAD_ERROR
        return -(error**2) / 2


def fit_popularity(
    concurrent_counts: Ints,
    is_hit: Bools,
    hourly_count: float,
    billed_hours: float,
    bound: Bound,
    pings: PingLoad | None = None,
) -> Floats:
    """Return the share of each variant. The remainder is for texts that no other thread has.

    Many distributions fit one log. `bound` selects the plausible one whose hit rate changes least
    or most with the TTL, or else the median one. `hourly_count` is the mean concurrency under 1h,
    and `billed_hours` is how long the log kept an entry.
    """
    miss_rate, trial_count = 1 - is_hit.mean(), min(len(is_hit), _MAX_EFFECTIVE_TRIALS)
    margin = 2 * np.sqrt(miss_rate * (1 - miss_rate) / trial_count) + 1 / trial_count
    # Besides Zipf's law, the candidates are one variant plus a share of unique texts.
    unique_shares = _clip_probabilities(miss_rate + np.array([0, -margin, margin]))
    zipf_misses, bin_count = _tabulate_zipf_misses(), len(_CONCURRENT_COUNTS)
    miss_table = np.vstack([zipf_misses, np.repeat(unique_shares[:, None], bin_count, axis=1)])

    bins = np.searchsorted(_CONCURRENT_COUNTS[:-1], concurrent_counts)
    hit_counts, miss_counts = (np.bincount(bins, flags, bin_count) for flags in (is_hit, ~is_hit))
    log_likelihood = np.log(miss_table) @ miss_counts + np.log1p(-miss_table) @ hit_counts
    log_likelihood *= trial_count / len(is_hit)
    if pings:
        log_likelihood += pings.compute_log_likelihood(miss_table)
    log_likelihood -= log_likelihood.max()
    retention_bins = np.searchsorted(_CONCURRENT_COUNTS[:-1], hourly_count * _RETENTION_HOURS)
    direction = np.sign(np.log(billed_hours / _RETENTION_HOURS).round())
    # On a log scale, since the rare texts that still miss after hours are what pings pay for.
    ttl_effect, zipf_count = np.log(miss_table[:, retention_bins]) @ direction, len(zipf_misses)
    if bound == Bound.CENTRAL:
        order = np.argsort(ttl_effect, kind="stable")
        weights = np.cumsum(np.exp(log_likelihood[order] / 2))
        index = int(order[np.searchsorted(weights, weights[-1] / 2)])
    else:
        is_plausible = log_likelihood >= -_MAX_LOG_LIKELIHOOD_DROP
        index = int(np.where(is_plausible, bound * ttl_effect, -np.inf).argmax())
    if index >= zipf_count:
        return np.array([1 - unique_shares[index - zipf_count]])
    exponent_index, count_index = divmod(index, len(_VARIANT_COUNTS))
    return compute_zipf_shares(_ZIPF_EXPONENTS[exponent_index], int(_VARIANT_COUNTS[count_index]))


@cache
def _tabulate_zipf_misses() -> Floats:
    """Return the probability that no active thread has a new thread's variant.

    Rows are pairs of exponent and variant count, and columns are `_CONCURRENT_COUNTS`.
    """
    # Adjacent ranks have similar shares, so those between two tabulated counts are taken as equal.
    edges = np.append([0, 1], _VARIANT_COUNTS)
    is_included = edges[1:] <= _VARIANT_COUNTS[:, None]
    tables = []
    for exponent in _ZIPF_EXPONENTS:
        shares = compute_zipf_shares(exponent, int(_VARIANT_COUNTS[-1]))
        mass = np.add.reduceat(shares, edges[:-1]) * is_included
        mass /= mass.sum(axis=1, keepdims=True)
        absence = np.exp(np.log1p(-mass / np.diff(edges))[:, :, None] * _CONCURRENT_COUNTS)
        tables.append(np.einsum("lr,lrc->lc", mass, absence))
    return _clip_probabilities(np.vstack(tables))


def _clip_probabilities(probabilities: Floats) -> Floats:
    return np.clip(probabilities, _MIN_PROBABILITY, 1 - _MIN_PROBABILITY)
