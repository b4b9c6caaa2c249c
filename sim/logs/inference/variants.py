"""Splitting a layer into variants, such as tenants or documents, by its trials.

Their popularity follows from how the hit rate grows with the number of active threads.
"""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from sim.arrays import Bools, Floats, Ints, argsort_stable
from sim.logs.inference.popularity import PingLoad, fit_popularity
from sim.logs.inference.threads import HOUR_MS
from sim.logs.inference.trials import MIN_TRIALS, Trials, list_groups
from sim.rules import DEFAULT_FIRST_TOKEN_DELAY_US
from sim.uncertainty import Bound
from sim.units import HOUR, MILLISECOND
from sim.workload import NONE

_MAX_OUTLIER_MISSES = 3
"""Among many hits, this many misses are outliers, such as threads that are older than the log."""
_MAX_STRAY_MISS_SHARE = 0.25
"""Up to this share, misses that do not depend on concurrency are not evidence of other texts."""
_UNIQUE_SHARE_QUANTILE = 0.9
_BIASED_DRAW_SHARE = 0.3
"""For a bound, the share of threads that take the more extreme of two draws."""
_MAX_DRAWS = 200
_FIRST_TOKEN_DELAY_MS = DEFAULT_FIRST_TOKEN_DELAY_US // MILLISECOND

_CacheState = dict[int, tuple[int, int]]
"""The start and expiry, in milliseconds, of each variant's latest time in the cache."""
_NEVER_CACHED = NONE, NONE


def fit_variants(trials: Trials, bound: Bound) -> Iterator[tuple[Ints, Floats]]:
    """Yield the threads of each pool that has several texts, and the shares of those texts."""
    is_pinged = np.isin(trials.threads.policy_scope, list(trials.threads.ping_policies))
    is_pinged &= trials.is_trial
    for rows in list_groups(trials.pool, (trials.is_miss | is_pinged) & ~trials.has_id):
        tested, counts = rows[trials.is_trial[rows]], trials.concurrent_counts
        hours = trials.threads.ttl_ms[tested].mean() / HOUR_MS
        hourly_count = counts[rows[trials.is_eligible[rows]]].mean() / hours
        pings = _measure_ping_load(trials, rows, hourly_count)
        max_outliers = min(_MAX_OUTLIER_MISSES, len(tested) // MIN_TRIALS)
        if pings or trials.is_miss[tested].sum() > max_outliers:
            is_hit = trials.is_hit[tested]
            shares = fit_popularity(counts[tested], is_hit, hourly_count, hours, bound, pings)
            if len(shares) > 1 or shares[0] < 1 - _MAX_STRAY_MISS_SHARE:
                yield rows, shares


def infer_variants(trials: Trials, bound: Bound) -> tuple[Ints, Bools]:
    """Return each thread's variant, or NONE for a unique text, and whether it was sampled."""
    variant = np.zeros(len(trials.layer), dtype=np.int64)
    is_sampled = np.zeros(len(trials.layer), dtype=np.bool_)
    for rows, shares in fit_variants(trials, bound):
        variant[rows] = _sample_variants(trials, rows, _VariantSampler(shares, bound))
        is_sampled[rows] = True
    if bound == Bound.LOWER:
        rows = np.flatnonzero((trials.key != NONE) & ~is_sampled & (trials.threads.id_key == NONE))
        rows = rows[argsort_stable(trials.key[rows])]
        variant[rows] = _draw_unique_texts(trials, rows)
    return variant, is_sampled


def _measure_ping_load(trials: Trials, rows: Ints, hourly_count: float) -> PingLoad | None:
    """Return the log's own pings to the layers of `rows`, which are of one scope, if it has any.

    They are those of the last phase that has pings.
    """
    policies, scopes = trials.threads.ping_policies, trials.threads.policy_scope[rows]
    scope = int(scopes[-1] if scopes[-1] in policies else scopes[0])
    if not ((policy := policies.get(scope)) and policy.shared):
        return None
    rows = rows[scopes == scope]
    count = sum(
        policy.counts_by_size.get(size, 0) for size in np.unique(trials.length[rows]).tolist()
    )
    interval_count = hourly_count * policy.shared.interval_us / HOUR
    return PingLoad(interval_count, policy.shared.max_count, count / len(rows)) if count else None


def _draw_unique_texts(trials: Trials, rows: Ints) -> Ints:
    """Return variants for `rows`, in order of key, with as many other texts as the trials allow.

    Each is that of a thread that missed, and of those that then read what it wrote.
    """
    from scipy.special import betaincinv

    pool, is_hit = trials.pool, trials.is_hit[rows]
    hit_counts = np.bincount(pool, trials.is_trial & trials.is_hit)
    share = betaincinv(
        1 + np.bincount(pool, trials.is_miss), 1 + hit_counts, _UNIQUE_SHARE_QUANTILE
    )
    # Evenly spaced, since a random draw of so few could fall short of its mean.
    totals = np.floor(np.cumsum(share[pool[rows]] * ~is_hit) + 0.5)
    is_unique = (np.diff(totals, prepend=0) > 0)[~is_hit]
    run_index = np.cumsum(~is_hit)
    variant: Ints = run_index * np.append(False, is_unique)[run_index]
    return variant


def _sample_variants(trials: Trials, rows: Ints, sampler: "_VariantSampler") -> Ints:
    """Return a variant for each thread in `rows`, which it keeps cached while it is active."""
    intervals = trials.threads.intervals
    indexes = np.flatnonzero(np.isin(intervals.thread, rows))
    threads = intervals.thread[indexes]
    columns = (
        *(threads, trials.key[threads], trials.is_hit[threads]),
        *(intervals.start_ms[indexes], intervals.expiry_ms[indexes]),
    )
    variants: dict[int, int] = {}
    caches: dict[int, _CacheState] = {}
    events = zip(*(column.tolist() for column in columns), strict=True)
    for thread, thread_key, is_hit, start_ms, expiry_ms in events:
        cache = caches.setdefault(thread_key, {})
        if (variant := variants.get(thread)) is None:
            variant = variants[thread] = sampler.draw_variant(cache, is_hit, start_ms)
        if variant != NONE:
            old_start_ms, old_expiry_ms = cache.get(variant, _NEVER_CACHED)
            cached_since_ms = old_start_ms if old_expiry_ms >= start_ms else start_ms
            cache[variant] = cached_since_ms, max(old_expiry_ms, expiry_ms)
    return np.array([variants[thread] for thread in rows.tolist()])


class _VariantSampler:
    """Draws variants by popularity: a cached one for a hit, and an uncached one for a miss."""

    def __init__(self, shares: Floats, bound: Bound) -> None:
        self._rng, self._bound = np.random.default_rng(0), int(bound)
        self._draws = self._generate_draws(np.cumsum(shares))

    def draw_variant(self, cache: _CacheState, is_hit: bool, time_ms: int) -> int:
        variant = self._draw_consistent(cache, is_hit, time_ms)
        if not self._bound or self._rng.random() > _BIASED_DRAW_SHARE:
            return variant
        # A TTL matters most where hits come late and misses come early.
        choose = min if is_hit == (self._bound > 0) else max
        other = self._draw_consistent(cache, is_hit, time_ms)
        return choose(variant, other, key=lambda drawn: cache.get(drawn, _NEVER_CACHED)[1])

    def _draw_consistent(self, cache: _CacheState, is_hit: bool, time_ms: int) -> int:
        """Return a variant that explains `is_hit`, by rejection sampling."""
        for variant in islice(self._draws, _MAX_DRAWS):
            start_ms, expiry_ms = cache.get(variant, _NEVER_CACHED)
            is_cached = expiry_ms >= time_ms
            if is_cached if is_hit else not is_cached or time_ms < start_ms + _FIRST_TOKEN_DELAY_MS:
                return variant
        if not is_hit:
            return variant if self._bound == Bound.UPPER else NONE
        for variant in [key for key, (_, expiry_ms) in cache.items() if expiry_ms < time_ms]:
            del cache[variant]
        return list(cache)[self._rng.integers(len(cache))] if cache else 0

    def _generate_draws(self, cumulative_shares: Floats) -> Iterator[int]:
        while True:
            variants = np.searchsorted(cumulative_shares, self._rng.random(256))
            yield from np.where(variants < len(cumulative_shares), variants, NONE).tolist()
