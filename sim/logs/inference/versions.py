"""When a layer's text changes: at one time of day, if it holds the date, or at a deploy.

A thread keeps the version that it started with.
"""

import numpy as np

from sim.arrays import Bools, Ints, argsort_stable
from sim.groups import broadcast_any
from sim.logs.inference.threads import DAY_MS, HOUR_MS
from sim.logs.inference.trials import Trials, list_groups
from sim.logs.inference.variants import fit_variants
from sim.uncertainty import Bound
from sim.workload import NONE

_MIN_PERIODIC_LOG_ODDS = np.log(20)
_CROSS_VERSION_HIT_RATE = 0.01
"""The share of threads that seem to hit across a version change, having started before it."""
_PRIOR_DEPLOY_INTERVAL_MS = DAY_MS
"""Before any evidence, the rate of deploys is exponential with a mean of one in this time."""
_DEPLOY_RATE_QUANTILE = 0.9


def infer_versions(trials: Trials, bound: Bound, midnight_ms: int) -> Ints:
    """Return each thread's version from 1, or 0 where the text does not change."""
    version = np.zeros(len(trials.layer), dtype=np.int64)
    start_ms = trials.threads.start_ms - midnight_ms
    for rows in list_groups(trials.layer, trials.is_miss):
        tested = rows[trials.is_trial[rows] & (trials.previous[rows] != NONE)]
        spans = start_ms[trials.previous[tested]], start_ms[tested]
        if (is_hit := trials.is_hit[tested]).all():
            continue
        log_odds, period_ms, phase_ms = max(
            _fit_change_time(*spans, is_hit, period_ms) for period_ms in (HOUR_MS, DAY_MS)
        )
        if log_odds > _MIN_PERIODIC_LOG_ODDS:
            version[rows] = (start_ms[rows] - phase_ms + 2 * DAY_MS) // period_ms + 1
    if bound != Bound.LOWER:
        return version
    order, change_counts = argsort_stable(trials.key + 1), np.empty_like(version)
    is_change = _mark_possible_changes(trials, start_ms)
    if (has_id := (ids := trials.threads.id_key) != NONE).any():
        # An id stands for all the text up to its end, so no change falls between two of its uses.
        last_index, indexes = np.zeros(len(ids) + 1, dtype=np.int64), np.arange(len(ids))
        last_index[ids[order]] = indexes
        reach = np.maximum.accumulate(last_index[ids[order]] * has_id[order])
        is_free = np.empty_like(has_id)
        is_free[order] = np.roll(reach, 1) < indexes
        is_change = np.where(has_id, is_free & ~trials.has_id, is_change)
    is_change &= (version == 0) & (trials.previous != NONE) & (trials.key != NONE) & ~trials.is_hit
    change_counts[order] = np.cumsum(is_change[order])
    has_changes = broadcast_any(trials.key + 1, is_change)
    return np.where(has_changes, change_counts + 1, version)


def _mark_possible_changes(trials: Trials, start_ms: Ints) -> Bools:
    """Return the threads that start a version, if the text changes as often as the bills allow.

    A hit shows that it did not change since the previous thread. In the time that hits do not
    cover, deploys come at the highest plausible rate, and at midnight unless a hit crossed one.
    """
    from scipy.special import gammaincinv

    pool, has_previous = trials.pool, (trials.previous != NONE) & (trials.key != NONE)
    previous_ms, is_hit = start_ms[trials.previous], trials.is_hit & has_previous
    tested_ms = np.bincount(pool, (start_ms - previous_ms) * (is_hit & trials.is_trial))
    miss_counts = np.bincount(pool, trials.is_miss)
    for rows, _ in fit_variants(trials, Bound.CENTRAL):
        miss_counts[pool[rows[0]]] = 0  # its several texts explain them
    deploy_counts = gammaincinv(1 + miss_counts, _DEPLOY_RATE_QUANTILE)
    rate = (deploy_counts / (_PRIOR_DEPLOY_INTERVAL_MS + tested_ms))[pool]
    spans_deploy = np.floor(start_ms * rate) > np.floor(previous_ms * rate)

    spans_midnight = start_ms // DAY_MS > previous_ms // DAY_MS
    may_be_dated = ~broadcast_any(trials.family, is_hit & spans_midnight)
    is_change: Bools = spans_deploy | (spans_midnight & may_be_dated)
    return is_change


def _fit_change_time(
    previous_ms: Ints, start_ms: Ints, is_hit: Bools, period_ms: int
) -> tuple[float, int, int]:
    """Return the log-odds that the text changes once per `period_ms`, that period, and its phase.

    A change between two threads' starts, `previous_ms` and `start_ms`, makes the second miss.
    """
    hit_rate = float(np.clip(is_hit.mean(), _CROSS_VERSION_HIT_RATE, 1 - 1e-9))
    is_short = start_ms - previous_ms < period_ms
    low, high = previous_ms[is_short] % period_ms, start_ms[is_short] % period_ms
    is_hit = is_hit[is_short]
    phases = np.concatenate([np.arange(0, period_ms, HOUR_MS), high])  # whole hours win ties

    def count_spanning(mask: Bools) -> Ints:
        started, ended = (np.searchsorted(np.sort(edge[mask]), phases) for edge in (low, high))
        return started - ended + int((low > high)[mask].sum())

    miss_weight = np.log((1 - _CROSS_VERSION_HIT_RATE) / (1 - hit_rate))
    hit_weight = np.log(_CROSS_VERSION_HIT_RATE / hit_rate)
    log_odds = count_spanning(~is_hit) * miss_weight + count_spanning(is_hit) * hit_weight
    log_odds[1:] -= np.log(len(phases))  # midnight is one hypothesis, and the rest are many
    return float(log_odds.max()), period_ms, int(phases[log_odds.argmax()])
