"""Seeded requests for a workload. Times are in milliseconds from a Monday at 00:00."""

from bisect import bisect
from collections.abc import Iterator
from itertools import accumulate, count
from operator import attrgetter
from random import Random
from typing import NamedTuple

from benchmarks.validation.estimates.workloads import (
    PAUSE_SECONDS,
    SUBAGENT,
    SUBAGENT_SYSTEM_TOKENS,
    WORKLOADS,
    Conversation,
)

SECOND, MINUTE, HOUR, DAY = 1_000, 60_000, 3_600_000, 86_400_000
DAY_COUNT = 14
OUTPUT_TOKENS = 200

_OPENING_TIME, _CLOSING_TIME = 9 * HOUR, 17 * HOUR
_OFF_HOURS_RATE_FACTOR = 0.03
_MIN_INPUT_TOKENS, _MEAN_QUESTION_TOKENS = 20, 300
_SUMMARY_TOKENS = 3_000, 8_000
_RESPONSE_TIME, _SUBAGENT_DELAY = 4 * SECOND, 5 * SECOND


class Layer(NamedTuple):
    """A prefix that requests share."""

    key: str
    end: int
    """Tokens from the start of the prompt."""


class Request(NamedTuple):
    time: int
    layers: tuple[Layer, ...]
    prompt_tokens: int
    conversation: str | None = None
    history_tokens: int = 0
    """The previous turn's `prompt_tokens`, if this prompt starts with that one."""
    is_stray_miss: bool = False
    """It reads nothing under any policy."""
    is_extra: bool = False
    """It is a ping or a pre-warm request, which the policy adds."""


def generate_requests(
    workload_name: str, seed: int, scale: float = 1, day_count: int = DAY_COUNT
) -> list[Request]:
    """Return the requests of `day_count` days in time order, at `scale` times the arrival rate."""
    generator, end_time = _SessionGenerator(workload_name, seed, day_count), day_count * DAY
    for time in generator.draw_arrival_times(scale, end_time):
        generator.add_arrival(time)
    return sorted((r for r in generator.requests if r.time < end_time), key=attrgetter("time"))


class _SessionGenerator:
    """Variant sizes and deploy times depend only on the name, so seeds and scales share them."""

    def __init__(self, workload_name: str, seed: int, day_count: int) -> None:
        self.requests: list[Request] = []
        self._workload = workload = WORKLOADS[workload_name]
        self._rng = Random(f"{workload_name}/traffic/{seed}")
        self._conversation_ids = map("c{}".format, count())
        rng = Random(workload_name)
        if variants := workload.variants:
            tokens, ranks = variants.tokens, range(1, variants.count + 1)
            self._variant_tokens = [
                tokens if isinstance(tokens, int) else round(tokens.draw_value(rng)) for _ in ranks
            ]
            self._cumulative_weights = list(accumulate(r**-variants.zipf_exponent for r in ranks))
        self._deploy_times = sorted(
            day * DAY + rng.uniform(_OPENING_TIME, _CLOSING_TIME)
            for day in range(day_count)
            for _ in range(workload.deploys_per_day)
        )

    def draw_arrival_times(self, scale: float, end_time: int) -> Iterator[int]:
        """Yield a Poisson process up to `end_time`, thinned outside any office hours."""
        rate = self._workload.arrivals_per_hour * scale / HOUR
        for time in map(round, accumulate(self._rng.expovariate(rate) for _ in count())):
            if time >= end_time:
                return
            is_off_hours = self._workload.has_office_hours and not _is_in_office_hours(time)
            if not is_off_hours or self._draw_event(_OFF_HOURS_RATE_FACTOR):
                yield time

    def add_arrival(self, time: int) -> None:
        workload, layers = self._workload, self._draw_layers(time)
        for _ in range(workload.burst_size):
            start_time = time + round(self._rng.random() * workload.burst_seconds * SECOND)
            if workload.conversation:
                self._add_conversation(workload.conversation, start_time, layers)
            else:
                prompt_tokens = layers[-1].end + self._draw_input_tokens(_MEAN_QUESTION_TOKENS)
                self._add_request(start_time, layers, prompt_tokens)

    def _add_conversation(self, shape: Conversation, time: int, layers: tuple[Layer, ...]) -> int:
        """Add a conversation that starts at `time`, and return the time of its last turn."""
        conversation, history_tokens = next(self._conversation_ids), 0
        while True:
            prompt_tokens = history_tokens + OUTPUT_TOKENS if history_tokens else layers[-1].end
            prompt_tokens += self._draw_input_tokens(shape.mean_input_tokens)
            if prompt_tokens > shape.max_prompt_tokens:
                history_tokens = 0
                prompt_tokens = layers[-1].end + self._rng.randint(*_SUMMARY_TOKENS)
            self._add_request(time, layers, prompt_tokens, conversation, history_tokens)
            if self._draw_event(1 / shape.mean_turns):
                return time
            if self._draw_event(shape.subagent_probability):
                subagent_layers = (Layer("subagent", SUBAGENT_SYSTEM_TOKENS),)
                time = self._add_conversation(SUBAGENT, time + _SUBAGENT_DELAY, subagent_layers)
            gap = PAUSE_SECONDS if self._draw_event(shape.pause_probability) else shape.gap_seconds
            time += _RESPONSE_TIME + round(gap.draw_value(self._rng) * SECOND)
            history_tokens = prompt_tokens

    def _add_request(
        self,
        time: int,
        layers: tuple[Layer, ...],
        prompt_tokens: int,
        conversation: str | None = None,
        history_tokens: int = 0,
    ) -> None:
        is_stray_miss = self._draw_event(self._workload.stray_miss_probability)
        self.requests.append(
            Request(time, layers, prompt_tokens, conversation, history_tokens, is_stray_miss)
        )

    def _draw_layers(self, time: int) -> tuple[Layer, ...]:
        system = Layer(f"system-{bisect(self._deploy_times, time)}", self._workload.system_tokens)
        if not self._workload.variants:
            return (system,)
        weights = self._cumulative_weights
        index = bisect(weights, self._rng.random() * weights[-1])
        variant = Layer(f"{system.key}-variant-{index}", system.end + self._variant_tokens[index])
        return (system, variant) if system.end else (variant,)

    def _draw_input_tokens(self, mean: int) -> int:
        return _MIN_INPUT_TOKENS + int(self._rng.expovariate(1 / mean))

    def _draw_event(self, probability: float) -> bool:
        return self._rng.random() < probability


def _is_in_office_hours(time: int) -> bool:
    day, time_of_day = divmod(time, DAY)
    return day % 7 < 5 and _OPENING_TIME <= time_of_day < _CLOSING_TIME
