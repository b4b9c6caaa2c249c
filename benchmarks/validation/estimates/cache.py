"""The reference prompt cache: Claude's billing rules, written without `sim`.

A request reads its deepest entry that is live and readable, writes from there to its last
breakpoint, and restarts the TTL at every breakpoint. Times are in milliseconds.
"""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from benchmarks.validation.estimates.traffic import HOUR, MINUTE, SECOND, Layer, Request

MODEL = "claude-sonnet-4-6"
INPUT_USD_PER_TOKEN = 3e-6
READ_MULTIPLIER, WRITE_5M_MULTIPLIER, WRITE_1H_MULTIPLIER = 0.1, 1.25, 2
FIRST_TOKEN_DELAY = 2 * SECOND
MIN_FAN_OUT = 3

_TTLS = {"none": 0, "5m": 5 * MINUTE, "1h": HOUR}
_PART = re.compile(r"(none|5m|1h)(?:\+ping:(?=\d)(?:(\d+)m)?(?:(\d+)s)?:(\d+))?")


class Part(NamedTuple):
    """How one part of a prompt is cached. A `ttl` of 0 is no breakpoint."""

    ttl: int
    ping_interval: int
    max_ping_count: int


@dataclass(frozen=True)
class Policy:
    layer_parts: tuple[Part, ...]
    """The last one also applies to any deeper layer."""
    conversation_part: Part
    has_one_part: bool
    prewarms: bool

    @classmethod
    def from_string(cls, policy_string: str) -> "Policy":
        """Parse a policy for all classes whose pings are resolved, or raise ValueError."""
        parts = []
        for text in policy_string.removesuffix("+prewarm").split("/"):
            if not (match := _PART.fullmatch(text)):
                raise ValueError(f"The reference cache cannot bill the policy {policy_string!r}.")
            minutes, seconds, ping_count = map(int, match.groups("0")[1:])
            parts.append(Part(_TTLS[match[1]], minutes * MINUTE + seconds * SECOND, ping_count))
        prewarms = policy_string.endswith("+prewarm")
        return cls(tuple(parts[:-1] or parts), parts[-1], len(parts) == 1, prewarms)

    def list_layer_parts(self, layer_count: int) -> tuple[Part, ...]:
        return (self.layer_parts + self.layer_parts[-1:] * layer_count)[:layer_count]


class Usage(NamedTuple):
    """The billed input tokens of `request`."""

    request: Request
    uncached: int
    read: int
    write_5m: int
    write_1h: int


def bill_requests(requests: Sequence[Request], policy_string: str) -> list[Usage]:
    """Return the usage of `requests` and of the policy's extra requests, in time order.

    `requests` are in time order. Pings stop at the last of them.
    """
    policy = Policy.from_string(policy_string)
    if policy.prewarms:
        requests = sorted([*_find_prewarms(requests, policy), *requests], key=attrgetter("time"))
    cache, scheduler = _Cache(policy), _PingScheduler(policy)
    usages: list[Usage] = []
    has_pings = "+ping" in policy_string
    for request in requests:
        if has_pings:
            usages += map(cache.serve_request, scheduler.pop_pings_before(request.time))
            scheduler.restart_pings(request)
        usages.append(cache.serve_request(request))
    return usages


def compute_input_usd(requests: Sequence[Request], policy_string: str) -> float:
    """Return the input cost of `requests` under the policy, with its extra requests."""
    return INPUT_USD_PER_TOKEN * sum(
        uncached
        + read * READ_MULTIPLIER
        + write_5m * WRITE_5M_MULTIPLIER
        + write_1h * WRITE_1H_MULTIPLIER
        for _, uncached, read, write_5m, write_1h in bill_requests(requests, policy_string)
    )


@dataclass(slots=True)
class _Entry:
    readable_at: float = float("inf")
    expires_at: float = float("-inf")


class _Cache:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._ttls_by_layer_count: dict[int, list[int]] = {}
        self._layer_entries: defaultdict[str, _Entry] = defaultdict(_Entry)
        self._latest_turn_entries: defaultdict[str, _Entry] = defaultdict(_Entry)

    def serve_request(self, request: Request) -> Usage:
        time, layers, prompt_tokens, conversation, history_tokens, is_stray_miss, _ = request
        read = cached = cached_1h = 0
        for (key, end), ttl in zip(layers, self._get_layer_ttls(len(layers)), strict=True):
            if not ttl:
                continue
            entry = self._layer_entries[key]
            if entry.expires_at < time:
                entry.readable_at = time + FIRST_TOKEN_DELAY
            elif entry.readable_at <= time:
                read = end
            entry.expires_at, cached = time + ttl, end
            if ttl == HOUR:
                cached_1h = end
        if conversation and (ttl := self._policy.conversation_part.ttl):
            entry = self._latest_turn_entries[conversation]
            if history_tokens and entry.readable_at <= time <= entry.expires_at:
                read = history_tokens
            if entry.expires_at < time or prompt_tokens != history_tokens:
                entry.readable_at = time + FIRST_TOKEN_DELAY
            entry.expires_at, cached = time + ttl, prompt_tokens
            if ttl == HOUR:
                cached_1h = prompt_tokens
        if is_stray_miss:
            read = 0
        write_1h = cached_1h - read if cached_1h > read else 0
        return Usage(request, prompt_tokens - cached, read, cached - read - write_1h, write_1h)

    def _get_layer_ttls(self, layer_count: int) -> list[int]:
        if (ttls := self._ttls_by_layer_count.get(layer_count)) is None:
            ttls = [part.ttl for part in self._policy.list_layer_parts(layer_count)]
            self._ttls_by_layer_count[layer_count] = ttls
        return ttls


class _PingScheduler:
    """Pings an entry after each use, until its next use or the part's `max_ping_count`."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._latest_requests: dict[Layer | str, Request] = {}
        self._queue: list[tuple[int, int, int, Part, Layer | str, Request]] = []
        """Time, series index, pings left, part, pinged layer or conversation, and its request."""
        self._series_count = 0

    def restart_pings(self, request: Request) -> None:
        policy, layers = self._policy, request.layers
        for layer in layers:
            self._latest_requests[layer] = request
        if request.conversation:
            self._latest_requests[request.conversation] = request
            self._start_series(request, policy.conversation_part, request.conversation)
            if policy.has_one_part:
                return
        # A part that covers several layers pings only the deepest.
        pinged_layers = (*layers[:-1][: len(policy.layer_parts) - 1], layers[-1])
        for layer, part in zip(pinged_layers, policy.layer_parts, strict=False):
            self._start_series(request, part, layer)

    def pop_pings_before(self, end_time: int) -> Iterator[Request]:
        queue = self._queue
        while queue and queue[0][0] < end_time:
            time, series_index, ping_count, part, target, request = heapq.heappop(queue)
            if self._latest_requests[target] is not request:
                continue
            yield _build_extra_request(time, request, target)
            if ping_count > 1:
                next_time = time + part.ping_interval
                ping = next_time, series_index, ping_count - 1, part, target, request
                heapq.heappush(queue, ping)

    def _start_series(self, request: Request, part: Part, target: Layer | str) -> None:
        if part.max_ping_count:
            self._series_count += 1
            time = request.time + part.ping_interval
            ping = time, self._series_count, part.max_ping_count, part, target, request
            heapq.heappush(self._queue, ping)


def _find_prewarms(requests: Sequence[Request], policy: Policy) -> list[Request]:
    """Return a request ahead of each fan-out, for the deepest layer that it would find cold."""
    indexes_by_layer: defaultdict[tuple[Layer, int], list[int]] = defaultdict(list)
    for index, request in enumerate(requests):
        parts = policy.list_layer_parts(len(request.layers))
        for layer, part in zip(request.layers, parts, strict=True):
            if part.ttl:
                indexes_by_layer[layer, part.ttl].append(index)
    cold_layers: defaultdict[int, list[Layer]] = defaultdict(list)
    for (layer, ttl), indexes in indexes_by_layer.items():
        times = [requests[index].time for index in indexes]
        for offset, fan_out_time in enumerate(times[MIN_FAN_OUT - 1 :]):
            is_cold = offset == 0 or times[offset] - times[offset - 1] > ttl
            if is_cold and fan_out_time - times[offset] < FIRST_TOKEN_DELAY:
                cold_layers[indexes[offset]].append(layer)
    return [
        _build_extra_request(
            requests[index].time - FIRST_TOKEN_DELAY,
            requests[index],
            max(layers, key=attrgetter("end")),
        )
        for index, layers in cold_layers.items()
    ]


def _build_extra_request(time: int, request: Request, target: Layer | str) -> Request:
    """Return the prompt of `request` up to the end of `target`, a layer or its conversation."""
    if isinstance(target, Layer):
        layers = request.layers[: request.layers.index(target) + 1]
        return Request(time, layers, target.end, is_extra=True)
    tokens = request.prompt_tokens
    return Request(time, request.layers, tokens, target, history_tokens=tokens, is_extra=True)
