"""The fast path for many rates: one draw of traffic that serves them all.

One-shot requests with independent gaps and no seasonality have no time scale but their rate. So
twice the rate is exactly the same requests under TTLs and a first-token delay twice as long.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
from propcache.api import cached_property

from sim.analysis.candidates import Candidate
from sim.analysis.cost_table import CostTable
from sim.analysis.pricing import SlicePricer
from sim.analysis.single_ttl import SingleTtlPricer, get_ttls, is_linear
from sim.analysis.slices import TrafficSlice
from sim.analysis.source import TrafficSource
from sim.arrays import Ints
from sim.engines import ttl_curve
from sim.engines.plan import Assignment
from sim.engines.reuse_index import ReuseIndex
from sim.engines.simulate import simulate
from sim.parallel import Workers
from sim.policy import Part, Rule
from sim.traffic import GammaGaps, Poisson, WeibullGaps
from sim.units import HOUR

_MIN_WARM_UP_REQUESTS, _MAX_WARM_UP_REQUESTS = 20_000, 2_000_000
_MAX_TTL_US = 2**61

CandidatesByRate = Mapping[float, Sequence[Candidate]]


def can_rescale(source: TrafficSource, candidates: Sequence[Candidate], max_rate: float) -> bool:
    """Return whether one draw gives the costs of `candidates` at every rate up to `max_rate`."""
    if source.scenario is None or source.engine == "exact" or source.cycle_us:
        return False
    classes, provider = source.scenario.traffic, source.provider
    # Past the limit on breakpoints, classes could mark a layer that they share in different ways.
    breakpoint_count = max(len(traffic.prefix) + traffic.marks_end for traffic in classes)
    return (
        all(isinstance(traffic.arrivals, Poisson | GammaGaps | WeibullGaps) for traffic in classes)
        and all(traffic.turns is None for traffic in classes)
        and not source.scenario.alternative_count
        and (len(classes) == 1 or breakpoint_count <= provider.rules.max_breakpoints)
        and all(is_linear(c, provider.rules, provider.first_token_delay_us) for c in candidates)
        and any(candidate.tiers for candidate in candidates)
        and _count_warm_up_requests(source, candidates, max_rate) <= _MAX_WARM_UP_REQUESTS
    )


def _count_warm_up_requests(
    source: TrafficSource, candidates: Sequence[Candidate], rate: float
) -> int:
    """A single prefix depends only on its last access, and on those concurrent with that."""
    assert source.scenario
    has_many_prefixes = any(
        traffic.workspaces > 1 or any(layer.variants > 1 for layer in traffic.prefix)
        for traffic in source.scenario.traffic
    )
    span_us = 2 * source.provider.first_token_delay_us
    if has_many_prefixes:
        span_us += max(source.retention_us, *(candidate.retention_us for candidate in candidates))
    return max(math.ceil(span_us * rate / HOUR), _MIN_WARM_UP_REQUESTS)


class RescaledTraffic:
    """A draw at one request an hour, where multiplying a duration by a rate simulates that rate."""

    def __init__(
        self,
        source: TrafficSource,
        candidates: Sequence[Candidate],
        max_rate: float,
        request_budget: int,
    ) -> None:
        self._delay_us, self._max_rate = source.provider.first_token_delay_us, max_rate
        self._min_ttl_us = min(tier.ttl_us for candidate in candidates for tier in candidate.tiers)
        hourly = replace(source, provider=replace(source.provider, first_token_delay_us=0))
        hourly = hourly.with_warm_up(_count_warm_up_requests(source, candidates, max_rate) * HOUR)
        self._source = hourly.scaled(1 / source.rate_per_hour).with_request_budget(request_budget)

    def __getstate__(self) -> dict[str, Any]:
        """Another machine draws the traffic again, which is quicker than receiving it."""
        return {name: value for name, value in vars(self).items() if name != "_only_draw"}

    def evaluate_rates(
        self, requests: CandidatesByRate, engine: str, workers: Workers
    ) -> list[CostTable]:
        if (slice_count := self._source.slice_count) > 1:
            step = partial(self._evaluate_slice, requests, engine)
            tables = workers.map(step, range(slice_count), holds_gil=engine == "simpy")
            return reduce(lambda a, b: [x + y for x, y in zip(a, b, strict=True)], tables)
        _ = self._only_draw  # before any threads, each of which would draw it
        if engine != "simpy":  # a rate takes under a millisecond, most of it in Python
            workers = workers.as_serial()
        evaluate = partial(self._evaluate_rate, engine)
        return list(workers.map(evaluate, list(requests.items()), holds_gil=True))

    @cached_property
    def _only_draw(self) -> "_Draw":
        return self._draw_slice(0)

    def _draw_slice(self, slice_index: int) -> "_Draw":
        max_delay_us = math.ceil(self._delay_us * self._max_rate)
        traffic = self._source.get_slice(slice_index)
        return _Draw(traffic, self._delay_us, max_delay_us, self._delay_us / self._min_ttl_us)

    def _evaluate_rate(self, engine: str, request: tuple[float, Sequence[Candidate]]) -> CostTable:
        return self._only_draw.evaluate_rate(*request, engine)

    def _evaluate_slice(
        self, requests: CandidatesByRate, engine: str, index: int
    ) -> list[CostTable]:
        draw = self._draw_slice(index)
        return [
            draw.evaluate_rate(rate, candidates, engine) for rate, candidates in requests.items()
        ]


class _Draw:
    """A slice without a first-token delay, whose gaps are sorted for any TTL and any delay."""

    def __init__(
        self, traffic: TrafficSlice, delay_us: int, max_delay_us: int, max_delay_per_ttl: float
    ) -> None:
        self._delay_us, self._pricer = delay_us, SlicePricer(traffic)
        self._ttl_pricer = ttl_pricer = SingleTtlPricer(self._pricer)
        self._gaps = ttl_pricer.sort_gaps(ttl_curve.compute_token_gaps(ttl_pricer.plan))
        if delay_us:
            hits, lag_us = ttl_curve.find_concurrent_hits(
                ttl_pricer.plan, max_delay_us, max_delay_per_ttl
            )
            self._concurrent_hits = ttl_pricer.sort_gaps(hits)
            self._lag_us = lag_us[self._concurrent_hits.order]

    def evaluate_rate(self, rate: float, candidates: Sequence[Candidate], engine: str) -> CostTable:
        ttls_us = np.minimum(get_ttls(candidates) * rate, _MAX_TTL_US).astype(np.int64)
        delay_us, caches = (
            math.ceil(self._delay_us * rate),
            np.array([bool(c.tiers) for c in candidates]),
        )
        read = self._gaps.sum_within(ttls_us)
        if delay_us:
            read -= self._concurrent_hits.sum_beyond(ttls_us, self._lag_us < delay_us)
        read *= caches[:, None]
        if engine == "simpy":
            for row in np.flatnonzero(caches).tolist():
                read[row] = self._simulate_reads(candidates[row], int(ttls_us[row]), delay_us)
        table = self._ttl_pricer.price_reads(candidates, read).scaled(rate)
        return replace(table, engines=frozenset({engine})) if engine == "simpy" else table

    def _simulate_reads(self, candidate: Candidate, ttl_us: int, delay_us: int) -> Ints:
        traffic, rule = (
            self._pricer.traffic,
            Rule((Part(replace(candidate.tiers[0], ttl_us=ttl_us)),)),
        )
        index = ReuseIndex(traffic.workload, replace(traffic.cache, first_token_delay_us=delay_us))
        result = simulate(index, Assignment.from_rule(rule, traffic.workload), "simpy")
        return self._pricer.sum_by_bucket(result.read)
