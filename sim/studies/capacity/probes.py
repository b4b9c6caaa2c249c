"""Probes: a policy's load on a small sample of the traffic, at any scale."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from propcache.api import cached_property

from sim.analysis.candidates import Candidate
from sim.analysis.hourly_load import PeakHour
from sim.analysis.slices import TrafficSlice
from sim.analysis.source import TrafficSource
from sim.arrays import Floats
from sim.studies.capacity.offered_load import OfferedLoad
from sim.studies.capacity.pools import PoolSet

_MAX_EXTRAPOLATION = 3
"""A whole slice stands for up to this multiple of its traffic."""


@dataclass(frozen=True, eq=False)
class Probe:
    load: OfferedLoad
    scale: float
    """The simulated scale, which is below the requested one where that would be slow."""
    is_steady: bool
    """It is a window of the busiest hour, and not a whole period."""
    relative_loads: Floats
    """By hour, the load as a multiple of this probe's."""
    request_shares: Floats
    """By hour."""


class _HourlyProfile(NamedTuple):
    utilization: Floats
    """By hour, the share of its tightest limit that the traffic uses at scale 1."""
    request_shares: Floats
    peak_hour: PeakHour
    retention_us: int


class Prober:
    """Probes `candidate` on `source`. Scales are absolute, so `source.scale` has no effect."""

    def __init__(self, source: TrafficSource, candidate: Candidate, pools: PoolSet) -> None:
        self._source, self._pools = replace(source, scale=1), pools
        self._candidate = replace(candidate, fold_policies=())  # a probe has no folds

    @property
    def initial_scale(self) -> float:
        if self._source.max_whole_scale:
            return 1
        return 1 / float(self._profile.utilization.max())

    def run_probe(self, scale: float) -> Probe:
        source = self._source
        if scale <= _MAX_EXTRAPOLATION * source.max_whole_scale:
            scale = min(scale, source.max_whole_scale)
            load = self._run_candidate(source.scaled(scale).get_slice(0))
            return Probe(load, scale, False, np.ones(1), np.ones(1))
        utilization, request_shares, peak_hour, retention_us = self._profile
        sample, scale = source.scaled(scale).draw_steady_sample(peak_hour, retention_us)
        relative_loads = utilization / utilization.max()
        return Probe(self._run_candidate(sample), scale, True, relative_loads, request_shares)

    def _run_candidate(self, traffic: TrafficSlice) -> OfferedLoad:
        return OfferedLoad(self._candidate.run_on(traffic), self._pools)

    @cached_property
    def _profile(self) -> _HourlyProfile:
        sample = self._source.draw_hourly_sample()
        load = self._run_candidate(sample.traffic)
        by_limit = np.array(
            [
                sample.estimate_hourly_rates(traffic.request, amounts) / capacity
                for index, traffic in load.by_pool.items()
                for capacity, amounts in zip(
                    self._pools.rate_limits[index].capacities,
                    np.diff(traffic.cumulative),
                    strict=True,
                )
                if capacity
            ]
        )
        if not by_limit.any():  # the traffic uses nothing that is limited, so any profile serves
            by_limit = sample.request_shares[None]
        utilization = by_limit.max(axis=0)
        peak_to_mean = float(utilization.max() / by_limit.mean(axis=1).max())
        peak_hour = PeakHour(int(utilization.argmax()), peak_to_mean)
        retention_us = load.run.result.plan.max_retention_us
        return _HourlyProfile(utilization, sample.request_shares, peak_hour, retention_us)
