"""The parameters of each reference workload. Sizes are in tokens."""

import math
from dataclasses import dataclass
from random import Random
from typing import NamedTuple


class Uniform(NamedTuple):
    low: int
    high: int

    def draw_value(self, rng: Random) -> float:
        return rng.randint(self.low, self.high)


class LogNormal(NamedTuple):
    median: float
    sigma: float
    offset: float = 0

    def draw_value(self, rng: Random) -> float:
        return self.offset + rng.lognormvariate(math.log(self.median), self.sigma)


@dataclass(frozen=True)
class Variants:
    """The tenants or documents that follow the system prompt. A session uses one."""

    count: int
    tokens: int | Uniform | LogNormal
    zipf_exponent: float = 1


@dataclass(frozen=True)
class Conversation:
    mean_turns: float
    """Of a geometric distribution."""
    mean_input_tokens: int = 300
    gap_seconds: LogNormal = LogNormal(45, 0.9)
    pause_probability: float = 0
    """That a gap is a wait for the user, drawn from `PAUSE_SECONDS`."""
    subagent_probability: float = 0
    """That a sub-agent runs between two turns."""
    max_prompt_tokens: int = 180_000
    """A longer prompt is compacted."""


@dataclass(frozen=True)
class Workload:
    arrivals_per_hour: float
    system_tokens: int = 0
    variants: Variants | None = None
    conversation: Conversation | None = None
    """None for one-shot requests."""
    deploys_per_day: int = 0
    """Each changes the system prompt, at a random time in office hours."""
    has_office_hours: bool = False
    burst_size: int = 1
    """Sessions in one arrival, which all use one variant."""
    burst_seconds: float = 0
    stray_miss_probability: float = 0

    @property
    def has_two_layers(self) -> bool:
        return bool(self.system_tokens and self.variants)


PAUSE_SECONDS = LogNormal(300, 1.3)
SUBAGENT = Conversation(10, 3_000, LogNormal(8, 0.6))
SUBAGENT_SYSTEM_TOKENS = 7_000
_TOOL_CALL_SECONDS = LogNormal(12, 0.8)

DEVELOPMENT = {
    "tenants_equal": Workload(8, 0, Variants(40, 12_000), Conversation(3)),
    "tenants_few": Workload(3, 0, Variants(6, 12_000, zipf_exponent=0), Conversation(3)),
    "tenants_varied": Workload(8, 0, Variants(40, Uniform(3_000, 30_000)), Conversation(3)),
    "rag_equal": Workload(25, 4_000, Variants(200, 8_000)),
    "rag_varied": Workload(25, 4_000, Variants(200, Uniform(2_000, 20_000))),
    "daily_deploy": Workload(1.5, 20_000, conversation=Conversation(3), deploys_per_day=1),
    "office_hours": Workload(
        15, 6_000, conversation=Conversation(5, 700, LogNormal(150, 1.3)), has_office_hours=True
    ),
    "fan_out": Workload(
        1, 3_000, Variants(30, Uniform(5_000, 25_000)), burst_size=16, burst_seconds=6
    ),
    "sparse": Workload(0.5, 15_000, conversation=Conversation(2)),
    "compaction": Workload(
        0.3,
        18_000,
        conversation=Conversation(70, 2_500, _TOOL_CALL_SECONDS, 0.12, max_prompt_tokens=110_000),
    ),
    "subagents": Workload(
        0.4,
        18_000,
        conversation=Conversation(25, 1_600, _TOOL_CALL_SECONDS, 0.15, subagent_probability=0.1),
    ),
    "stray_misses": Workload(
        0.8,
        18_000,
        conversation=Conversation(25, 1_600, _TOOL_CALL_SECONDS, 0.15),
        stray_miss_probability=0.04,
    ),
}
"""The workloads that the estimator was designed with."""

HELD_OUT = {
    "tenants_layered": Workload(
        5, 5_000, Variants(25, LogNormal(6_000, 0.7, offset=1_000), 0.7), Conversation(4, 450)
    ),
    "few_documents": Workload(5, 2_500, Variants(9, 30_000, zipf_exponent=0)),
    "long_tail": Workload(18, 3_000, Variants(3_000, LogNormal(4_000, 0.8, offset=1_000), 1.15)),
    "two_deploys": Workload(
        3, 11_000, conversation=Conversation(4, 500, LogNormal(70, 1.1)), deploys_per_day=2
    ),
    "slow_chat": Workload(2, 3_500, conversation=Conversation(7, 200, LogNormal(480, 1.0))),
    "office_bursts": Workload(
        9,
        8_000,
        Variants(70, LogNormal(9_000, 0.5, offset=2_000), 0.5),
        has_office_hours=True,
        burst_size=5,
        burst_seconds=15,
    ),
}
"""Other shapes, chosen before any estimate of them was seen."""

WORKLOADS = DEVELOPMENT | HELD_OUT
