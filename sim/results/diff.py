"""The result of `diff`. Dollars are a month's or, where the logs are under a day long, theirs."""

from typing import Any

from msgspec import field

from sim.results.base import Record, Result


class DiffSide(Record, frozen=True, kw_only=True):
    source: str
    model: str
    overrides: dict[str, str] = field(default_factory=dict)
    policy: str
    """The one that was asked for, or else the one that is sent today, or else the best."""
    monthly_usd: float | None
    cost_usd: float
    """Of the source's own period."""
    cost_by_class_usd: dict[str, float]
    """The parts of `bill_usd`: `uncached`, `read`, `write`, `pings` and `output`."""
    hit_rate: float
    best: str | None
    """The policy that `compare` recommends. None for a saved result of named policies."""
    best_usd: float | None
    """What `bill_usd` would be with it."""

    @property
    def bill_usd(self) -> float:
        return self.cost_usd if self.monthly_usd is None else self.monthly_usd


class Gate(Record, frozen=True, kw_only=True):
    limit_usd: float
    limit_share: float | None
    """Where the limit was given as a share of the baseline."""
    exceeded: bool


class Diff(Result, frozen=True, kw_only=True, tag="diff"):
    verdict: str = ""
    baseline: DiffSide
    candidate: DiffSide
    delta_usd: float
    """The candidate's bill less the baseline's."""
    delta_interval_usd: tuple[float, float] | None
    """95%. None for a closed form, or with too few requests."""
    delta_by_class_usd: dict[str, float]
    best_changed: bool
    gate: Gate | None = None

    def list_rows(self) -> list[dict[str, Any]]:
        columns = "source", "model", "policy", "monthly_usd", "cost_usd", "hit_rate", "best"
        return [
            {"side": name}
            | {column: getattr(side, column) for column in columns}
            | {f"{key}_usd": side.cost_by_class_usd.get(key, 0) for key in self.delta_by_class_usd}
            for name, side in (("baseline", self.baseline), ("candidate", self.candidate))
        ]
