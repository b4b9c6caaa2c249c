"""The tokens that a policy keeps in the cache. A prefix of several entries counts once."""

import numpy as np

from sim.arrays import Ints, argsort_stable
from sim.engines.gaps import Gaps
from sim.engines.simulate import SimulationResult
from sim.workload import NONE


class Occupancy:
    """An interval for each cached segment, from its request to its expiry or its next renewal."""

    def __init__(self, result: SimulationResult) -> None:
        self._workload, segments = result.plan.workload, result.get_segments(breakpoints_only=True)
        request, expiry_time = segments.request, segments.expiry_time
        tokens = segments.end - segments.start
        if all(tier.refreshes for tier in result.plan.tiers):
            next_renewal_us = segments.next_gap_us
            if len(result.pings):
                expiry_time = expiry_time + segments.ping_span_us
        else:  # only a write renews an entry
            writes = np.flatnonzero(expiry_time != NONE)
            request, expiry_time, tokens = request[writes], expiry_time[writes], tokens[writes]
            next_renewal_us = Gaps(segments.key[writes], segments.time[writes]).until_next
        self._request, self._tokens = request, tokens
        self._end_time = np.minimum(expiry_time, self._workload.time[request] + next_renewal_us)

    def integrate_tokens(self) -> float:
        """Return the integral of the cached tokens over the window, in token-microseconds."""
        workload = self._workload
        start, end = (
            np.clip(time, workload.start, workload.end)
            for time in (workload.time[self._request], self._end_time)
        )
        return float(np.sum((end - start).astype(np.float64) * self._tokens))

    def count_tokens_by_request(self) -> Ints:
        """Return the cached tokens after each request. Of simultaneous ones, the last has all."""
        time = self._workload.time
        order = argsort_stable(self._end_time - time[:1])
        removed = np.append(0, np.cumsum(self._tokens[order]))
        added = np.bincount(self._request, self._tokens, len(time)).astype(np.int64).cumsum()
        cached: Ints = added - removed[np.searchsorted(self._end_time[order], time, side="right")]
        return cached
