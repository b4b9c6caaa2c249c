"""The SimPy model under rate limits.

A rejected request (a 429) is retried, and its conversation's later turns keep their gaps, so they
are delayed too. Entries can expire meanwhile, and writing them again counts against the limit.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sim.arrays import Bools, Ints, take_rows
from sim.engines.cache import CacheSegment
from sim.engines.plan import Plan
from sim.engines.prewarm import add_prewarm_requests
from sim.engines.rate_limits import RateLimit, TokenBuckets
from sim.engines.simpy_model import CacheModel, OrderedTimeout, Process
from sim.engines.simpy_requests import Request
from sim.engines.simulate import SimulationResult
from sim.limits import MAX_RETRIES
from sim.units import SECOND
from sim.workload import NONE


@dataclass(frozen=True)
class RetryPolicy:
    """A client waits for `retry-after` or its own back-off, whichever is longer, plus jitter."""

    max_retries: int = MAX_RETRIES
    """After this many it abandons the request and the rest of its conversation."""
    initial_back_off_us: int = 2 * SECOND
    """It doubles with each retry."""
    jitter: float = 0.5
    """Each wait is longer by a random fraction, up to this."""
    seed: int = 0


@dataclass(frozen=True, eq=False)
class ThrottledResult:
    result: SimulationResult
    """Its usage is undefined for the requests that were not served."""
    is_served: Bools
    wait_us: Ints
    """From a served request's first attempt to its last."""
    rejected_ping_count: int

    @property
    def is_throttled(self) -> Bools:
        return ~self.is_served | (self.wait_us > 0)


def simulate_with_limits(
    unthrottled: SimulationResult, pool: Ints, limits: Sequence[RateLimit], retries: RetryPolicy
) -> ThrottledResult:
    """Run `unthrottled` again, with each request in the window subject to `limits[pool]`."""
    plan, prewarmed = unthrottled.plan, add_prewarm_requests(unthrottled.plan)
    cache_read, billed_read = unthrottled.output.read, unthrottled.read
    if prewarmed:
        plan, pool = prewarmed.plan, take_rows(pool, prewarmed.original_row)
        offsets = prewarmed.added_rows - np.arange(len(prewarmed.added_rows))
        cache_read, billed_read = (
            np.insert(read, offsets, 0) for read in (cache_read, billed_read)
        )
    model = ThrottledModel(plan, pool, limits, retries, cache_read, billed_read)
    output, wait_us = model.run(), np.array(model.wait_us, dtype=np.int64)
    if prewarmed:
        output, wait_us = prewarmed.split_output(output), np.delete(wait_us, prewarmed.added_rows)
    result = SimulationResult.from_output(unthrottled.plan, output, "simpy")
    return ThrottledResult(result, wait_us != NONE, wait_us.clip(0), model.rejected_ping_count)


class ThrottledModel(CacheModel):
    """The same processes, where each request and ping must first pass its pool's token buckets.

    `cache_read` and `billed_read` are each request's read without throttling. They differ on a
    billed log, where the bill overrides the model.
    """

    def __init__(
        self,
        plan: Plan,
        pool: Ints,
        limits: Sequence[RateLimit],
        retries: RetryPolicy,
        cache_read: Ints,
        billed_read: Ints,
    ) -> None:
        super().__init__(plan)
        self.retries, self._random = retries, random.Random(retries.seed)
        self.wait_us = [NONE] * len(self.requests)
        """NONE until the request is served."""
        self.rejected_ping_count = 0
        buckets = [TokenBuckets(limit, self.workload.start) for limit in limits]
        self._buckets: list[TokenBuckets] = [buckets[index] for index in pool.tolist()]
        self._prompt_tokens: list[int] = self.workload.prompt.tolist()
        self._output_tokens: list[int] = self.workload.output.tolist()
        self._cache_read: list[int] = cache_read.tolist()
        self._billed_read: list[int] = billed_read.tolist()

    def start_conversation(self, request: Request) -> None:
        self.env.process(self.run_conversation_with_retries(request))

    def run_conversation_with_retries(self, request: Request) -> Process:
        """Send `request` and its later turns. Each is retried, and delays those after it."""
        env, retries = self.env, self.retries
        while True:
            first_attempt_at, retry_count = self.now, 0
            while retry_after_us := self.attempt_request(request):
                if retry_count == retries.max_retries or retry_after_us == math.inf:
                    return
                delay_us = self._draw_retry_delay(retry_after_us, retry_count)
                yield OrderedTimeout(env, delay_us, request.index)
                retry_count += 1
            self.wait_us[request.index] = self.now - first_attempt_at
            if request.next_turn == NONE:
                return
            previous, request = request, self.requests[request.next_turn]
            yield OrderedTimeout(env, request.time - previous.time, request.index)

    def attempt_request(self, request: Request) -> float:
        """Serve `request` and return 0, or reject it and return the microseconds until it fits."""
        index = request.index
        if index < self.workload.first_counted_row:
            self.send_request(request)
            return 0
        buckets, input_tokens = self._buckets[index], self._prompt_tokens[index]
        buckets.refill_until(self.now)
        if input_tokens > buckets.input_tokens:  # only then does the size of the read matter
            read = self.cache.serve_request(self.now, self.build_prompt(request), dry_run=True)
            input_tokens = self._count_limited_tokens(index, read)
        if retry_after_us := buckets.compute_wait(input_tokens):
            return retry_after_us
        input_tokens = self._count_limited_tokens(index, self.send_request(request))
        buckets.deduct_request(input_tokens, self._output_tokens[index])
        return 0

    def send_ping(self, request: Request, segments: Sequence[CacheSegment]) -> bool:
        """Serve a ping if it fits. A rejected one ends its series, since its entry will expire."""
        if self.now >= self.workload.start:
            buckets, input_tokens = self._buckets[request.index], segments[-1].tokens
            if not buckets.reads_count:
                input_tokens -= self.cache.serve_request(self.now, segments, dry_run=True)
            buckets.refill_until(self.now)
            if buckets.compute_wait(input_tokens):
                self.rejected_ping_count += 1
                return False
            buckets.deduct_request(input_tokens, 0)
        return super().send_ping(request, segments)

    def _draw_retry_delay(self, retry_after_us: float, retry_count: int) -> int:
        header_us = math.ceil(retry_after_us / SECOND) * SECOND  # retry-after is in whole seconds
        delay_us = max(header_us, self.retries.initial_back_off_us << retry_count)
        return delay_us + int(delay_us * self.retries.jitter * self._random.random())

    def _count_limited_tokens(self, index: int, read: int) -> int:
        """Return the input tokens that count against the limit, if the cache holds `read`."""
        prompt, billed_read = self._prompt_tokens[index], self._billed_read[index]
        if self._buckets[index].reads_count:
            return prompt
        gain = read - self._cache_read[index]
        return prompt - (min(read, billed_read) if gain < 0 else min(prompt, billed_read + gain))
