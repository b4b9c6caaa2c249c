"""The effect of rate limits on an offered load. SimPy runs only where a bucket would be empty."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sim.analysis.policy_run import reconcile_result
from sim.arrays import Bools, Floats, Ints
from sim.engines.rate_limits import RateLimit, find_queued_requests
from sim.engines.simulate import SimulationResult
from sim.engines.throttled_model import RetryPolicy, simulate_with_limits
from sim.prices import compute_cost
from sim.studies.capacity.offered_load import RPM, OfferedLoad, PoolTraffic

_MIN_WINDOW_REQUESTS = 2000
_REFILLS_PER_WINDOW = 8
"""A window holds the requests of this many of the busiest minutes, since buckets start full."""


@dataclass(frozen=True)
class ThrottleStatistics:
    """Totals over all runs. They are fractional where they are weighted from a sample."""

    throttled_count: float = 0
    failed_count: float = 0
    delayed_count: float = 0
    rejected_ping_count: float = 0
    extra_usd: float = 0
    total_wait_us: float = 0
    max_wait_us: int = 0
    is_sampled: bool = False

    def __add__(self, other: "ThrottleStatistics") -> "ThrottleStatistics":
        return ThrottleStatistics(
            self.throttled_count + other.throttled_count,
            self.failed_count + other.failed_count,
            self.delayed_count + other.delayed_count,
            self.rejected_ping_count + other.rejected_ping_count,
            self.extra_usd + other.extra_usd,
            self.total_wait_us + other.total_wait_us,
            max(self.max_wait_us, other.max_wait_us),
            self.is_sampled or other.is_sampled,
        )


def simulate_throttling(
    load: OfferedLoad, limits: Sequence[RateLimit], retries: RetryPolicy, request_budget: int
) -> ThrottleStatistics:
    """Run `load` under `limits`: all of it or, past `request_budget`, a sample of its windows."""
    workload = load.workload
    overload_times, peak_request_count = _find_overloads(load, limits)
    if not len(overload_times):
        return ThrottleStatistics()
    window_size = max(_MIN_WINDOW_REQUESTS, _REFILLS_PER_WINDOW * peak_request_count)
    if workload.request_count <= max(request_budget, window_size):
        return _run_closed_loop(load, limits, retries, workload.start)

    time, first_row = workload.time, workload.first_counted_row
    edges = np.append(np.unique(time[first_row::window_size]), workload.end + 1)
    window_index = np.maximum(np.searchsorted(edges, overload_times, side="right") - 1, 0)
    windows = _sample_windows(np.bincount(window_index), max(request_budget // window_size, 1))
    total = ThrottleStatistics(is_sampled=True)
    for index, weight in zip(*windows, strict=True):
        start, end = edges[index : index + 2].tolist()
        lead_in_row = max(np.searchsorted(time, start) - window_size // 3, first_row)
        window = load.take_window(int(time[lead_in_row]), end)
        total += _run_closed_loop(window, limits, retries, start, float(weight))
    return total


def find_queued_rows(traffic: PoolTraffic, limit: RateLimit) -> Bools:
    """Return which rows of `traffic` find a bucket empty, if all earlier ones are served."""
    return find_queued_requests(limit, traffic.time, traffic.input_tokens, traffic.output_tokens)


def _find_overloads(load: OfferedLoad, limits: Sequence[RateLimit]) -> tuple[Ints, int]:
    """Return the times at which rejections could start, and the peak requests in one refill."""
    times, peak_request_count = [np.arange(0)], 0
    for pool_index, traffic in load.by_pool.items():
        limit = limits[pool_index]
        if (is_queued := find_queued_rows(traffic, limit)).any():
            # A queue outlasts the overload that built it. Rejections do not, as clients give up.
            totals = traffic.sum_trailing(round(limit.refill_us))
            capacities = np.array([capacity or np.inf for capacity in limit.capacities])
            times.append(traffic.time[is_queued & (totals >= capacities[:, None]).any(axis=0)])
            peak_request_count += int(totals[RPM].max())
    return np.concatenate(times), peak_request_count


def _sample_windows(overload_counts: Ints, max_count: int) -> tuple[Ints, Floats]:
    """Return window indexes and their weights, by systematic sampling on `overload_counts`."""
    if (count := np.count_nonzero(overload_counts)) <= max_count:
        return np.flatnonzero(overload_counts), np.ones(count)
    step = overload_counts.sum() / max_count
    draws = np.searchsorted(np.cumsum(overload_counts), (np.arange(max_count) + 0.5) * step)
    indexes, draw_counts = np.unique(draws, return_counts=True)
    return indexes, draw_counts * step / overload_counts[indexes]


def _run_closed_loop(
    load: OfferedLoad,
    limits: Sequence[RateLimit],
    retries: RetryPolicy,
    start: int,
    weight: float = 1,
) -> ThrottleStatistics:
    """Return the statistics of the requests that are due from time `start` on, times `weight`."""
    traffic, result = load.run.traffic, load.run.result
    unthrottled = replace(result, read=load.run.usage.read)
    throttled = simulate_with_limits(unthrottled, load.pool_index, limits, retries)
    # Both costs are reconciled with the bill alike, so that only the delays make a difference.
    on_time = SimulationResult.from_output(result.plan, result.output, result.engine)
    delayed_usd, on_time_usd = (
        compute_cost(reconcile_result(traffic, simulated).usage, traffic.tariff).input
        for simulated in (throttled.result, on_time)
    )
    rows = slice(int(np.searchsorted(traffic.workload.time, start)), None)
    wait_us, is_served = throttled.wait_us[rows], throttled.is_served[rows]
    counted_share = len(wait_us) / max(traffic.workload.request_count, 1)
    return ThrottleStatistics(
        throttled_count=weight * float(throttled.is_throttled[rows].sum()),
        failed_count=weight * float(np.count_nonzero(~is_served)),
        delayed_count=weight * float(np.count_nonzero(wait_us)),
        rejected_ping_count=weight * throttled.rejected_ping_count * counted_share,
        extra_usd=weight * float(np.nansum((delayed_usd - on_time_usd)[rows][is_served])),
        total_wait_us=weight * float(wait_us.sum()),
        max_wait_us=int(wait_us.max(initial=0)),
    )
