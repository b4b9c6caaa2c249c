"""Rate limits, as token buckets that hold one minute's quota and refill continuously.

A request is admitted if the buckets hold one request and its input, and the output bucket is
not empty. Its output is not yet known, so it is deducted afterwards and can leave a deficit.
"""

import math
from dataclasses import dataclass

import numpy as np

from sim.arrays import Bools, Floats, Ints
from sim.units import MINUTE

_TOLERANCE = 1e-6
"""Tokens added to each bucket, so that float error never rejects a request that just fits."""
_UNLIMITED = 1e30


@dataclass(frozen=True)
class RateLimit:
    """What one pool of models may use in a minute. None is no limit."""

    rpm: int | None = None
    itpm: int | None = None
    otpm: int | None = None
    reads_count: bool = False
    refill_us: float = MINUTE
    """From empty to full. Twice as long is equivalent to twice the traffic."""

    @property
    def capacities(self) -> tuple[int | None, int | None, int | None]:
        return self.rpm, self.itpm, self.otpm


class TokenBuckets:
    """The request, input and output buckets of one pool, which are full at `now`."""

    def __init__(self, limit: RateLimit, now: int) -> None:
        self.reads_count, self._refilled_at = limit.reads_count, now
        capacities = [capacity or _UNLIMITED for capacity in limit.capacities]
        self._request_rate, self._input_rate, self._output_rate = (
            capacity / limit.refill_us for capacity in capacities
        )
        self._max_requests, self._max_input, self._max_output = levels = [
            capacity + _TOLERANCE for capacity in capacities
        ]
        self._requests, self.input_tokens, self._output_tokens = levels

    def refill_until(self, now: int) -> None:
        elapsed, self._refilled_at = now - self._refilled_at, now
        # Conditional expressions, since `min` would take a tenth of the model's time.
        level = self._requests + elapsed * self._request_rate
        self._requests = level if level < self._max_requests else self._max_requests
        level = self.input_tokens + elapsed * self._input_rate
        self.input_tokens = level if level < self._max_input else self._max_input
        level = self._output_tokens + elapsed * self._output_rate
        self._output_tokens = level if level < self._max_output else self._max_output

    def compute_wait(self, input_tokens: int) -> float:
        """Return the microseconds until `input_tokens` are admitted: 0 now, or infinity never."""
        if input_tokens > self._max_input:
            return math.inf
        wait_us = 0.0
        if input_tokens > self.input_tokens:
            wait_us = (input_tokens - self.input_tokens) / self._input_rate
        if self._requests < 1:
            wait_us = max(wait_us, (1 - self._requests) / self._request_rate)
        if self._output_tokens < 1:
            wait_us = max(wait_us, (1 - self._output_tokens) / self._output_rate)
        return wait_us

    def deduct_request(self, input_tokens: int, output_tokens: int) -> None:
        self._requests -= 1
        self.input_tokens -= input_tokens
        self._output_tokens -= output_tokens


def find_queued_requests(limit: RateLimit, time: Ints, tokens: Ints, output: Ints) -> Bools:
    """Return which requests find a bucket empty, if all earlier requests are served.

    If none does, nothing is throttled. Otherwise these would wait in a queue, which is a quick
    estimate of those that would be rejected. A request within float error counts as queued.
    """
    is_queued = np.zeros(len(time), dtype=np.bool_)
    refills = (time - time[:1]) / limit.refill_us
    ones = np.ones(len(time), dtype=np.int64)
    for capacity, deducted, required in zip(
        limit.capacities, (ones, tokens, output), (ones, tokens, ones), strict=True
    ):
        if capacity and len(time):
            available = capacity + _TOLERANCE / 2 - 1e-15 * capacity * refills[-1]
            is_queued |= _compute_deficit(deducted, refills * capacity) + required > available
    return is_queued


def _compute_deficit(deducted: Ints, refilled: Floats) -> Floats:
    """Return how far below full each request finds the bucket, by Lindley's recursion."""
    deficit = np.cumsum(deducted) - deducted - refilled
    deficit -= np.minimum.accumulate(deficit)
    return deficit
