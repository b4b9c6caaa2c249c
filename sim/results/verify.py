"""The result of `verify`."""

from typing import Any, Literal

from msgspec import field

from sim.results.base import Record, Result
from sim.stats import Interval

ShortfallCause = Literal[
    "other TTL",
    "switch-over",
    "late pings",
    "missing pings",
    "extra pings",
    "stray misses",
]


class BilledPeriod(Record, frozen=True, kw_only=True):
    """The log on one side of the change, as it was billed."""

    policy: str
    """The rule of most of each class's prompt tokens."""
    mixed: bool
    """Some class was also billed under another rule."""
    policy_shares: dict[str, float]
    """The share of all prompt tokens that each rule was billed for."""
    monthly_usd: float | None
    """None for a period under a day."""
    hit_rate: float
    cost_usd: float
    requests: float
    period_seconds: float


class Shortfall(Record, frozen=True, kw_only=True):
    """A part of the predicted saving less the realized one. It is negative for a gain."""

    cause: ShortfallCause
    usd: float
    count: int | None = None
    """The requests or pings concerned, in the later period."""
    groups: list[str] = field(default_factory=list)
    """For `other TTL`, the classes or models that the change missed, if it reached all others."""


class Verification(Result, frozen=True, kw_only=True, tag="verify"):
    """Every saving is on the later traffic, over the old policy, for `savings_period`."""

    verdict: str = ""
    changed_at: str
    before: BilledPeriod
    after: BilledPeriod
    changed: bool
    """The bills show another policy after `changed_at` than before."""
    intended_policy: str
    intended_from: Literal["option", "bills", "advice"]
    """It is `policies=`, or else the change that the bills show, or else what `compare` advises."""
    effect: Literal["full", "partial", "none"]
    """How far the intended policy took effect."""
    rollout_share: float | None
    """Of the later requests that the intended policy alters, the share that was billed under it.
    None if it alters none."""
    savings_period: Literal["month", "later period"]
    """A later period under a day is not extrapolated."""
    old_policy_usd: float
    """The estimated bill of the later traffic, had nothing changed."""
    predicted_saving_usd: float
    """Had the intended policy worked on every request."""
    realized_saving_usd: float
    realized_interval_usd: Interval | None
    """95%, at the extremes of what the log cannot identify. None if the log allows none."""
    shortfalls: list[Shortfall] = field(default_factory=list)
    """They add up to the predicted less the realized saving, apart from negligible ones."""
    other_providers: list["Verification"] = field(default_factory=list)

    def list_rows(self) -> list[dict[str, Any]]:
        document = self.to_dict()
        for name in "before", "after":
            del document[name]["policy_shares"]
        return [{"period": name, **document[name]} for name in ("before", "after")]
