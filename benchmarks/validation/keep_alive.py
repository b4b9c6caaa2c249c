"""The Claude trials of Khailo's keep-alive experiment, simulated with their pings."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import sim
from sim.results.compare import Comparison
from sim.workload import NONE, PrefixTree, Workload

MODEL, DATE = "claude-sonnet-4-5", "2026-07-20"


class Trial(NamedTuple):
    idle_seconds: int
    policy: str
    billed_hit: bool
    predicted_hit: bool
    billed_usd: float
    predicted_usd: float
    comparison: Comparison

    @property
    def is_correct(self) -> bool:
        return self.billed_hit == self.predicted_hit


def simulate_trials(paths: Iterable[Path]) -> Iterator[Trial]:
    """Yield each valid trial on `MODEL` in the experiment's JSON Lines files."""
    for path in paths:
        for record in map(json.loads, path.read_text(encoding="utf-8").splitlines()):
            if MODEL in record.get("model", "") and record["validity"]["overall"]:
                yield _simulate_trial(record)


def _simulate_trial(record: dict[str, Any]) -> Trial:
    """Give the engine the two requests' start times and sizes. It sends the pings itself."""
    first, second = requests = record["reqA"], record["reqB"]
    policy = "5m"
    if record["pings"]:
        interval_ms = record["pings"][0]["scheduledAtMs"] - first["completedAtMs"]
        policy = f"5m+ping:{round(interval_ms / 1000)}s:{record['pingsPlanned']}"
    workload = Workload.build(
        [round(request["startedAtMs"] * 1000) for request in requests],
        [request["promptTokens"] for request in requests],
        output=[request["outputTokens"] for request in requests],
        prefix=0,
        first_token_delay_us=round(first["ttftMs"] * 1000),
        tree=PrefixTree.build([NONE], [first["cacheWriteTokens"] + first["cachedTokens"]]),
    )
    comparison = sim.compare(workload, model=MODEL, prices_on=DATE, policies=[policy])
    (row,) = comparison.policies
    return Trial(
        idle_seconds=record["idleSeconds"],
        policy=policy,
        billed_hit=second["cachedTokens"] > 0,
        predicted_hit=row.tokens.write <= first["promptTokens"],
        billed_usd=record["cost"]["total"],
        predicted_usd=row.cost_usd,
        comparison=comparison,
    )
