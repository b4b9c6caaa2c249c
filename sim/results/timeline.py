"""The result of `timeline`."""

from typing import Any

from sim.results.base import Record, Result


class Lane(Record, frozen=True, kw_only=True):
    """One entry under one policy. Times are seconds into the period."""

    entry: str
    policy: str
    tokens: int
    """Its greatest length, from the start of the prompt."""
    counts: dict[str, int]
    """By kind: `writes`, `reads`, `pings`, `expiries`, and `unmarked` uses with no breakpoint.
    A turn that reads its conversation so far is a read, although it also writes what is new.
    A ping that misses is a write as well."""
    times: dict[str, list[float]]
    """By kind, thinned to 500 at most."""
    alive: list[tuple[float, float]]


class Timeline(Result, frozen=True, kw_only=True, tag="timeline"):
    start_seconds: float
    end_seconds: float
    policies: list[str]
    resolved: dict[str, str]
    """The tuned policy string of each policy whose pings had no interval and count."""
    lanes: list[Lane]
    """By entry, and then by policy."""

    def count_events(self, policy: str, kind: str) -> int:
        return sum(lane.counts[kind] for lane in self.lanes if lane.policy == policy)

    def list_rows(self) -> list[dict[str, Any]]:
        return [
            {"entry": lane.entry, "policy": lane.policy, "tokens": lane.tokens, **lane.counts}
            for lane in self.lanes
        ]
