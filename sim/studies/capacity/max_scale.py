"""The largest scale that keeps throttling within a target, without simulating a month of it.

Near a probe's scale, more traffic is equivalent to buckets that refill more slowly. So one probe
gives the share of requests that would queue at every nearby scale, and in every quieter hour. The
next probe is at the resulting estimate, since the hit rate rises with the traffic. The closed loop
then corrects the last estimate for retries, and for the expiries that they cause.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sim.analysis.candidates import Candidate
from sim.analysis.sampling import RequestBudget
from sim.analysis.source import TrafficSource
from sim.engines.rate_limits import RateLimit
from sim.engines.throttled_model import RetryPolicy
from sim.studies.capacity.pools import PoolSet
from sim.studies.capacity.probes import Probe, Prober
from sim.studies.capacity.throttling import find_queued_rows, simulate_throttling
from sim.units import MINUTE

_MIN_SCALE = 0.01
_STEP_RATIO = 1.02
_STEPS = range(-500, 1500)
"""Step `n` is `_STEP_RATIO ** n` times a probe's traffic."""
_MAX_PROBES = 6
_CONVERGENCE_RATIO = 1.25
"""The search ends at an estimate that is within this ratio of a probed scale."""


class _Estimate(NamedTuple):
    curve: "_QueueingCurve"
    step: int
    """The largest step of `curve` that is within the target."""


def find_max_scale(
    source: TrafficSource, pools: PoolSet, target: float, candidate: Candidate
) -> float | None:
    """Return the largest scale at which at most the share `target` of requests is throttled.

    Return 0 if no scale is small enough, and None if none is too large.
    """
    prober = Prober(source, candidate, pools)
    estimates = _drop_contradicted(_iterate_estimates(prober, target, source.seed))
    # The last probe need not be the nearest: a log thinned to a few requests empties no bucket.
    curve, step = min(reversed(estimates), key=lambda estimate: abs(estimate.step))
    if step == _STEPS[-1]:
        return None
    if curve.get_scale(step) >= _MIN_SCALE:
        step = curve.refine_step(step, target)
    if (scale := curve.get_scale(step)) < _MIN_SCALE:
        return 0.0
    if scale < 1:  # less traffic may not help: see `_drop_contradicted`
        smallest = _QueueingCurve(prober.run_probe(_MIN_SCALE), source.seed)
        if smallest.simulate_throttled_share() > target:
            return 0.0
    return scale


def _iterate_estimates(prober: Prober, target: float, seed: int) -> list[_Estimate]:
    """Return the estimates of successive probes, each at the scale that the previous one gives."""
    estimates: list[_Estimate] = []
    requested_scales, scale = list[float](), prober.initial_scale
    while len(estimates) < _MAX_PROBES:
        requested_scales.append(requested := max(scale, _MIN_SCALE))
        curve = _QueueingCurve(prober.run_probe(requested), seed)
        estimates.append(_Estimate(curve, step := curve.find_max_step(target)))
        scale = curve.get_scale(step)
        is_at_size_limit = curve.probe.scale * _CONVERGENCE_RATIO < min(requested, scale)
        ratios = (max(scale, _MIN_SCALE) / probed for probed in requested_scales)
        has_converged = any(1 / _CONVERGENCE_RATIO < r < _CONVERGENCE_RATIO for r in ratios)
        if has_converged or (is_at_size_limit and len(estimates) > 1):
            break
    return estimates


def _drop_contradicted(estimates: Sequence[_Estimate]) -> list[_Estimate]:
    """Drop the `estimates` that extrapolate down, yet stay above a probe that missed the target.

    Fewer arrivals do not slow a conversation, and one conversation alone can exceed a limit.
    """
    exceeded = (curve.probe.scale for curve, step in estimates if step < 0)
    min_exceeded = min(exceeded, default=math.inf)
    return [e for e in estimates if e.step >= 0 or e.curve.get_scale(e.step) < min_exceeded]


class _QueueingCurve:
    """The share of a probe's requests that would queue, as a function of the step."""

    def __init__(self, probe: Probe, seed: int) -> None:
        self.probe, self._load, self._retries = probe, probe.load, RetryPolicy(seed=seed)
        self._queued_shares: dict[int, float] = {}
        is_active = probe.relative_loads > 0
        offsets = np.round(-np.log(probe.relative_loads[is_active]) / math.log(_STEP_RATIO))
        shares = np.bincount(offsets.astype(np.int64), probe.request_shares[is_active])
        self._request_shares = {int(i): float(shares[i]) for i in np.flatnonzero(shares)}
        """By how many steps their hour's load is below the probe's, in ascending order."""

    def get_scale(self, step: int) -> float:
        return self.probe.scale * _STEP_RATIO**step

    def find_max_step(self, target: float) -> int:
        first_over = bisect_left(_STEPS, True, key=lambda step: self._exceeds_target(step, target))
        return _STEPS[max(first_over - 1, 0)]

    def refine_step(self, step: int, target: float) -> int:
        """Return a step near `step` at which the closed loop stays within `target`."""

        def exceeds_target(step: int) -> bool:
            return self._exceeds_target(step, target / self._simulate_correction(step))

        # The correction rises with the load, so applying it once overshoots and brackets the root.
        corrected = self.find_max_step(target / self._simulate_correction(step))
        steps = range(min(step, corrected), max(step, corrected) + 1, 2)
        return steps[bisect_left(steps, True, lo=1, key=exceeds_target) - 1]

    def simulate_throttled_share(self) -> float:
        """Return the share of requests that the closed loop throttles at the probe's scale."""
        return self._compute_queued_share(0) * self._simulate_correction(0)

    def _simulate_correction(self, step: int) -> float:
        """Return the requests that the closed loop throttles, divided by those that would queue."""
        limits = self._scale_limits(step)
        queued_count = sum(self._count_queued(i, limits[i]) for i in self._load.by_pool)
        if not queued_count:
            return 1.0
        back_off_us = round(self._retries.initial_back_off_us * _STEP_RATIO**step)
        retries = replace(self._retries, initial_back_off_us=back_off_us)
        throttling = simulate_throttling(
            self._load, limits, retries, RequestBudget.PROBE_THROTTLING
        )
        return max(throttling.throttled_count, 1) / queued_count

    def _exceeds_target(self, step: int, target: float) -> bool:
        """Return whether the share that would queue, over all hours, is above `target`."""
        total = 0.0
        for offset, request_share in self._request_shares.items():
            queued_share = self._compute_queued_share(step - offset)
            total += request_share * queued_share
            if total > target or not queued_share:
                break
        return total > target

    def _compute_queued_share(self, step: int) -> float:
        if step not in self._queued_shares:
            limits = self._scale_limits(step)
            count = sum(
                int(traffic.is_request.sum())
                if self._is_saturated(index, limits[index])
                else self._count_queued(index, limits[index])
                for index, traffic in self._load.by_pool.items()
            )
            self._queued_shares[step] = count / max(self._load.workload.request_count, 1)
        return self._queued_shares[step]

    def _is_saturated(self, pool_index: int, limit: RateLimit) -> bool:
        """Return whether a steady load exceeds `limit`, which an initially full bucket can hide."""
        workload = self._load.workload
        refill_count = (workload.end - workload.start) / limit.refill_us
        totals = self._load.by_pool[pool_index].cumulative[:, -1]
        return self.probe.is_steady and any(
            capacity and total > capacity * refill_count
            for capacity, total in zip(limit.capacities, totals, strict=True)
        )

    def _count_queued(self, pool_index: int, limit: RateLimit) -> int:
        traffic = self._load.by_pool[pool_index]
        return int(np.count_nonzero(find_queued_rows(traffic, limit) & traffic.is_request))

    def _scale_limits(self, step: int) -> list[RateLimit]:
        refill_us = MINUTE * _STEP_RATIO**step
        return [replace(limit, refill_us=refill_us) for limit in self._load.pools.rate_limits]
