"""The interval and the count of a log's own pings, and how long they held each request's entry."""

from collections import Counter
from dataclasses import astuple, replace
from functools import partial

import numpy as np

from sim.arrays import Bools, Ints
from sim.groups import find_roots
from sim.logs.inference.bills import MAX_FRAMING_TOKENS, Bills, PingPolicy
from sim.logs.inference.timers import find_timer
from sim.policy import MAX_PINGS, Ping
from sim.rules import is_expired
from sim.workload import NONE

_MIN_RUN_WEIGHT = 0.2
"""Runs that hold less than this share of the pings of the commonest length are joined by chance."""
_MIN_PREWARMS = 3
_MIN_LATE_SHARE = 0.3
"""Where this share of the pings missed, their interval may be up to twice the longest TTL."""
_SCHEDULE_TOLERANCES = 0.05, 0.2
"""The relative error of a fitted interval and count. A smaller difference is no change."""


def add_ping_policies(bills: Bills, keep_alives: Bills, is_ping: Bools) -> Bills:
    """Return the real requests' `bills` with the policy that sent `keep_alives` in each scope.

    A keep-alive that is not `is_ping` is a pre-warming request.
    """
    policies, spans_us = dict[int, PingPolicy](), np.zeros((2, len(bills)), dtype=np.int64)
    is_miss = (keep_alives.calls.read < keep_alives.cached) & ~keep_alives.hides_writes
    shared_tier = bills.shared_tier.copy()
    scopes, earlier_schedules = bills.policy_scope, dict[tuple[int, int], Ping | None]()
    for scope in np.intersect1d(keep_alives.policy_scope, scopes).tolist():
        rows, extra = (
            np.flatnonzero(scopes == scope),
            np.flatnonzero(keep_alives.policy_scope == scope),
        )
        # A conversation's breakpoint ends its prompt, and a one-shot request has a tail.
        turns = rows[bills.prompt[rows] - bills.cached[rows] <= MAX_FRAMING_TOKENS]
        is_end = np.isin(keep_alives.cached[extra], bills.cached[turns])
        by_part = extra[is_ping[extra] & ~is_end], extra[is_ping[extra] & is_end]
        real_us, schedules = bills.calls.time[rows], list[Ping | None]([None, None])
        hits_us = keep_alives.calls.time[by_part[0][~is_miss[by_part[0]]]]
        if _outlives_ttl(hits_us, real_us, int(bills.get_ttls_us(bills.shared_tier)[rows].max())):
            # Pings can keep a prefix from ever being written, so that no bill shows its tier.
            shared_tier[rows] = bills.ttl_table_us.shape[1] - 1
        for part, tier in enumerate((shared_tier, bills.end_tier)):
            if len(pings := by_part[part]):
                time_us, ttl_us = (
                    keep_alives.calls.time[pings],
                    int(np.median(bills.get_ttls_us(tier)[rows])),
                )
                is_late = is_miss[pings].mean() >= _MIN_LATE_SHARE
                limits_us = 2 * bills.ttl_table_us[bills.calls.model.codes[rows[0]]]
                fit = partial(_fit_ping, time_us, keep_alives.cached[pings], real_us)
                fits = map(fit, limits_us[limits_us > ttl_us].tolist() if is_late else [ttl_us])
                fitted = next(filter(None, fits), None)
                earlier = earlier_schedules.setdefault((int(bills.scope[rows[0]]), part), fitted)
                schedules[part] = earlier if _is_same_schedule(earlier, fitted) else fitted
                spans_us[part, rows] = _measure_spans(time_us, real_us, ttl_us, schedules[part])
        prewarms = np.count_nonzero(~is_ping[extra]) >= _MIN_PREWARMS
        counts = Counter(keep_alives.cached[by_part[0]].tolist())
        policies[scope] = PingPolicy(schedules[0], schedules[1], bool(prewarms), counts)
    return replace(
        bills,
        shared_tier=shared_tier,
        ping_policies=policies,
        shared_ping_us=spans_us.max(axis=0),
        end_ping_us=spans_us[1],
    )


def _outlives_ttl(hits_us: Ints, real_us: Ints, ttl_us: int) -> bool:
    """Return whether most pings that hit, at `hits_us`, follow over twice `ttl_us` of idle time."""
    times_us = np.sort(np.append(real_us, hits_us))
    idle_us = np.diff(times_us, prepend=times_us[0])[np.searchsorted(times_us, hits_us)]
    return bool(2 * np.count_nonzero(idle_us > 2 * ttl_us) > len(hits_us))


def _is_same_schedule(first: Ping | None, second: Ping | None) -> bool:
    if not (first and second):
        return False
    ratios = np.divide(astuple(first), astuple(second))
    return bool(np.all(np.abs(np.log(ratios)) <= _SCHEDULE_TOLERANCES))


def _fit_ping(time_us: Ints, tokens: Ints, real_us: Ints, ttl_us: int) -> Ping | None:
    """Return the schedule of the pings at `time_us`, which follow real requests at `real_us`."""
    if (timer := find_timer(time_us, np.sort(np.append(real_us, time_us)), ttl_us)) is None:
        return None
    # A ping continues the run of the ping of its size that is nearest to one interval earlier.
    stride, offsets_us = int(np.ptp(time_us)) + 2 * ttl_us + 1, time_us - time_us[0]
    clock = np.sort(np.unique(tokens, return_inverse=True)[1] * stride + offsets_us)
    previous, error_us = _find_nearest(clock, clock - timer.interval_us)
    real_error_us = _find_nearest(real_us, clock % stride + time_us[0] - timer.interval_us)[1]
    is_linked = (error_us <= timer.tolerance_us) & (error_us <= real_error_us)
    run_lengths = np.bincount(find_roots(np.where(is_linked, previous, NONE)))
    weights = np.bincount(run_lengths, run_lengths)
    max_count = int(np.flatnonzero(weights >= _MIN_RUN_WEIGHT * weights.max())[-1])
    return Ping(min(timer.interval_us, ttl_us), min(max_count, MAX_PINGS))


def _measure_spans(time_us: Ints, real_us: Ints, ttl_us: int, ping: Ping | None) -> Ints:
    """Return how long the pings at `time_us` went on after each of `real_us`, within `ping`.

    They may run in office hours only, or begin in the middle of the log.
    """
    run_ends_us = time_us[np.append(is_expired(np.diff(time_us), ttl_us), True)]
    next_us = time_us.take(np.searchsorted(time_us, real_us), mode="clip")
    is_pinged = (next_us >= real_us) & ~is_expired(next_us - real_us, ttl_us)
    spans_us: Ints = (run_ends_us[np.searchsorted(run_ends_us, next_us)] - real_us) * is_pinged
    return np.minimum(spans_us, ping.interval_us * ping.max_count) if ping else spans_us


def _find_nearest(values: Ints, queries: Ints) -> tuple[Ints, Ints]:
    """Return the index of the nearest of the ascending `values` to each query, and its distance."""
    after = np.minimum(np.searchsorted(values, queries), len(values) - 1)
    before = np.maximum(after - 1, 0)
    nearest = np.where(queries - values[before] < values[after] - queries, before, after)
    return nearest, np.abs(values[nearest] - queries)
