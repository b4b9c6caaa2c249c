"""The SimPy model, which defines what a policy does.

One process generates the arrivals, each conversation is a process, and so is each series of
keep-alive pings. All of them send requests to one `PromptCache`. `env.now` is in microseconds.
Simultaneous requests run in the order of the workload's rows, and simultaneous pings after them.
"""

from collections import defaultdict
from collections.abc import Generator, Hashable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import simpy
from simpy.core import SimTime
from simpy.events import NORMAL, EventPriority

from sim.engines.cache import CacheSegment, PromptCache
from sim.engines.output import EngineOutput, Pings
from sim.engines.plan import Plan
from sim.engines.simpy_requests import KeepAlive, Request, build_requests
from sim.units import SECOND
from sim.workload import NONE

Process = Generator[simpy.Event, None, None]


class OrderedTimeout(simpy.Timeout):
    """A timeout that runs after the simultaneous ones of a lower `rank`."""

    def __init__(self, env: "OrderedEnvironment", delay: SimTime, rank: int) -> None:
        self.rank = rank
        super().__init__(env, delay)


class OrderedEnvironment(simpy.Environment):
    """Breaks ties by `OrderedTimeout.rank`, where SimPy breaks them by order of scheduling."""

    def schedule(
        self, event: simpy.Event, priority: EventPriority = NORMAL, delay: SimTime = 0
    ) -> None:
        super().schedule(event, EventPriority(priority + getattr(event, "rank", 0)), delay)


class SentPing(NamedTuple):
    request: int
    time: int
    prompt: int
    read: int


class EarlierTurn(msgspec.Struct, gc=False):
    """The entry that a turn wrote, which later prompts of its context contain."""

    segment: CacheSegment
    readable_at: int
    ttl_us: int


class CacheModel:
    """One run of a plan."""

    def __init__(self, plan: Plan) -> None:
        self.workload, self.first_token_delay_us = plan.workload, plan.cache.first_token_delay_us
        self.requests, self.first_requests = build_requests(plan)
        self.env = OrderedEnvironment(self.requests[0].time if self.requests else 0)
        self.cache = PromptCache(plan.cache.rules, first_token=self.first_token_delay_us / SECOND)
        self.read_tokens = [0] * len(self.requests)
        self.sent_pings: list[SentPing] = []
        self._earlier_turns: defaultdict[int, list[EarlierTurn]] = defaultdict(list)
        self._has_pings = bool(plan.ping_schedules)
        self._last_request_by_prefix: dict[Hashable, Request] = {}
        self._last_request_by_thread: dict[Hashable, Request] = {}

    @property
    def now(self) -> int:
        return int(self.env.now)

    def run(self, until: int | None = None) -> EngineOutput:
        """Run until no event is left, or `until` microseconds, which an endless process needs."""
        self.env.process(self.generate_arrivals())
        self.env.run(until)
        request, time, prompt, read = np.array(self.sent_pings, dtype=np.int64).reshape(-1, 4).T
        ones = np.ones_like(request)
        pings = Pings(request, time, interval_us=ones, count=ones, prompt=prompt, read=read)
        return EngineOutput(np.array(self.read_tokens, np.int64), pings)

    def generate_arrivals(self) -> Process:
        """Start each conversation, or one-shot request, at its arrival time."""
        env = self.env
        for request in self.first_requests:
            yield OrderedTimeout(env, request.time - env.now, request.index)
            self.start_conversation(request)

    def start_conversation(self, request: Request) -> None:
        self.send_request(request)
        if request.next_turn != NONE:
            self.env.process(self.continue_conversation(request))

    def continue_conversation(self, request: Request) -> Process:
        """Send each turn after `request`, at its gap from the turn before."""
        while request.next_turn != NONE:
            previous, request = request, self.requests[request.next_turn]
            yield OrderedTimeout(self.env, request.time - previous.time, request.index)
            self.send_request(request)

    def keep_alive(self, request: Request, schedule: KeepAlive) -> Process:
        """Ping one entry of `request` until a real request uses it or `schedule` ends."""
        key: Hashable
        if schedule.shared_count == NONE:
            assert request.context_end
            segments = (*request.shared_segments, request.context_end)
            last_requests, key = self._last_request_by_thread, request.thread
        else:
            segments = request.shared_segments[: schedule.shared_count]
            last_requests, key = self._last_request_by_prefix, segments[-1].key
        for _ in range(schedule.max_count):
            yield OrderedTimeout(self.env, schedule.interval_us, len(self.requests) + request.index)
            is_idle = last_requests[key] is request and self.now < self.workload.end
            if not (is_idle and self.send_ping(request, segments)):
                return

    def send_request(self, request: Request) -> int:
        """Serve `request` now, start its pings, and return the tokens that it read."""
        now = self.now
        read = self.cache.serve_request(now, self.build_prompt(request))
        self.read_tokens[request.index] = read
        if (end := request.context_end) and end.tier:
            segment = CacheSegment(end.key, end.tokens, end.position)
            turn = EarlierTurn(segment, now + self.first_token_delay_us, end.tier.ttl_us)
            self._earlier_turns[request.context].append(turn)
        if self._has_pings:
            self._restart_pings(request)
        return read

    def send_ping(self, request: Request, segments: Sequence[CacheSegment]) -> bool:
        """Serve a ping on behalf of `request`, and return whether the provider accepted it."""
        read = self.cache.serve_request(self.now, segments)
        if self.now >= self.workload.start:
            self.sent_pings.append(SentPing(request.index, self.now, segments[-1].tokens, read))
        return True

    def build_prompt(self, request: Request) -> Sequence[CacheSegment]:
        """Return the segments of `request`: its shared layers, earlier turns and context end."""
        if (end := request.context_end) is None:
            return request.shared_segments
        turns = self._earlier_turns[request.context]
        if len(turns) > 1:
            self._drop_superseded_turns(turns)
        segments = [*request.shared_segments]
        for turn in turns:
            segment = turn.segment
            if segment.tokens > end.tokens:
                segment = CacheSegment(segment.key, end.tokens, segment.position)
            segments.append(segment)
        segments.append(end)
        return segments

    def _drop_superseded_turns(self, turns: list[EarlierTurn]) -> None:
        """Drop the turns that a later, readable turn outlasts, to keep the run time linear."""
        now, max_ttl_us = self.now, 0
        for index in reversed(range(len(turns))):
            turn = turns[index]
            if turn.ttl_us <= max_ttl_us:
                self.cache.remove_entry(turn.segment.key)
                del turns[index]
            elif turn.readable_at <= now:
                max_ttl_us = turn.ttl_us

    def _restart_pings(self, request: Request) -> None:
        """End the pings of earlier requests to the same entries, and start those of `request`."""
        for segment in request.shared_segments:
            self._last_request_by_prefix[segment.key] = request
        self._last_request_by_thread[request.thread] = request
        for schedule in request.keep_alives:
            self.env.process(self.keep_alive(request, schedule))
