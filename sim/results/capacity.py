"""The result of `capacity`."""

from typing import Any

from msgspec import field

from sim.prices.facts import ReservedTerms
from sim.results.base import Record, Result, get_policy_row
from sim.results.compare import Saving

MEASURES = {"rpm": "requests", "itpm": "input tokens", "otpm": "output tokens"}
"""What a provider limits, per minute."""
CUSTOM_TIER = "custom"
"""The required tier where no published tier is sufficient."""
SPEND = "spend"
"""The limit that a tier's monthly cap puts on the bill."""
THROTTLING = "throttling"
"""The limit that the target puts on the share of throttled requests."""


class PoolLimits(Record, frozen=True, kw_only=True):
    """The rate limits that some models share. None is no limit."""

    pool: str
    tier: str | None
    rpm: int | None
    itpm: int | None
    otpm: int | None
    monthly_cap_usd: float | None
    reads_count: bool
    """Whether cache reads count as input tokens."""


class Series(Record, frozen=True, kw_only=True):
    """Offered load, before throttling. A point is the busiest 60 s that ends in its step."""

    seconds: list[float]
    """The start of each step, relative to the period's start or to the restart."""
    rpm: list[int]
    itpm: list[int]
    otpm: list[int]


class PoolLoad(Record, frozen=True, kw_only=True):
    """The load of one policy on one pool, pings included."""

    pool: str
    peak: dict[str, float]
    """By measure, the busiest sliding 60 s of a period, as the mean of the runs."""
    highest_peak: dict[str, float]
    """The same, as the maximum of the runs."""
    p99: dict[str, float]
    """The 99th percentile of all clock minutes, idle ones included."""
    headroom: dict[str, float]
    """1 - peak / limit, for each measure that has a limit."""
    cold_peak_itpm: float | None = None
    """The ITPM peak of a period with one cold restart, as the mean of the runs."""
    load: Series
    """The first run."""
    cold_restart: Series
    """The minutes around the first run's cold restart."""


class Throttling(Record, frozen=True, kw_only=True):
    """The effect of the limits on one period's requests."""

    failed_share: float
    """Requests that were abandoned, or that follow an abandoned one in a conversation."""
    mean_wait_seconds: float
    """Of the requests that were rejected and later served."""
    longest_wait_seconds: float
    refused_pings: float
    extra_cost_usd: float
    """The cost of the served requests, less their cost without throttling."""
    sampled: bool
    """It is estimated from a sample of the windows in which a token bucket is empty."""


class Reservation(Record, frozen=True, kw_only=True):
    """The reserved capacity that was sized."""

    cloud: str
    unit: str
    """`PTU` or `GSU`."""
    period: str
    """`minute` or `second`: the time in which a unit serves its throughput."""
    terms: dict[str, ReservedTerms]
    """By model."""


class Deployment(Record, frozen=True, kw_only=True):
    """One model's reserved capacity under one policy, pings included."""

    model: str
    units: int
    """`peak_units`, rounded up to the purchase increment and the minimum."""
    peak_units: float
    """The load in the busiest sliding 60 s of a period, as the mean of the runs."""
    mean_units: float


class PolicyLoad(Record, frozen=True, kw_only=True):
    """One policy. Peaks, percentiles and headroom are those of the binding pool."""

    policy: str
    resolved: str | None
    """The policy with its pings tuned."""
    single_ttl: bool = False
    """It is `none`, or one sold TTL on every breakpoint."""
    pool: str
    """The binding pool: the one that is nearest to a limit."""
    peak_rpm: float
    peak_itpm: float
    peak_otpm: float
    p99_rpm: float
    p99_itpm: float
    p99_otpm: float
    cold_peak_itpm: float
    """The peak of a period with one cold restart. It is at least `peak_itpm`."""
    headroom: dict[str, float]
    """That of the binding pool and, where the tier has a cap, `spend`: 1 - `bill_usd` / cap."""
    mean_cached_tokens: float
    peak_cached_tokens: float
    cost_usd: float
    monthly_usd: float | None
    monthly_interval_usd: tuple[float, float] | None
    """The 5th to 95th percentile of one month's bill."""
    wide_range_usd: tuple[float, float] | None = None
    """The bills that the input allows, where no one figure stands for them."""
    tier_needed: str | None
    """The lowest tier with sufficient rate limits and spend cap, or None if tiers are unknown."""
    tier_reason: str | None
    """What rules out `tier_below`: `spend`, `rpm`, `itpm` or `otpm`."""
    tier_below: str | None = None
    throttled_share: float | None
    """Requests that were rejected at least once, or never sent. None without a limit."""
    throttling: Throttling | None
    max_scale: float | None
    """The largest `scale` within the throttling target and the spend cap, or 0 if none is.

    None without a limit, or where the traffic has no rate or uses nothing that is limited.
    """
    max_scale_reason: str | None = None
    """The limit that sets `max_scale`: `spend` or `throttling`."""
    max_scale_by_limit: dict[str, float] = field(default_factory=dict)
    """The largest `scale` under each of those two alone, for those that apply."""
    pools: list[PoolLoad]
    reserved_units: int | None = None
    """The total of `deployments`, or None unless reserved capacity was sized."""
    deployments: list[Deployment] = field(default_factory=list)

    @property
    def binding(self) -> PoolLoad:
        return self.get_pool(self.pool)

    @property
    def bill_usd(self) -> float:
        """The monthly bill or, for a log that is too short to have one, the log's cost."""
        return self.cost_usd if self.monthly_usd is None else self.monthly_usd

    def get_pool(self, name: str) -> PoolLoad:
        return next(load for load in self.pools if load.pool == name)


class Capacity(Result, frozen=True, kw_only=True, tag="capacity"):
    requests: float
    unpriced_requests: float = 0
    """Where above 0, every cost is incomplete."""
    verdict: str = ""
    best: str | None
    """The policy that `compare` recommends."""
    best_single_ttl: str | None = None
    """The best of `none` and the single sold TTLs, among `policies`."""
    single_ttl_saving: Saving | None = None
    """Its lead over the next of those."""
    target: float
    """The share of requests that may be throttled."""
    limits: list[PoolLimits]
    """For every pool with traffic, limited or not."""
    spend_caps_usd: dict[str, float] = field(default_factory=dict)
    """The monthly cap of each tier that has one."""
    policies: list[PolicyLoad]
    reservation: Reservation | None = None

    def policy(self, name: str) -> PolicyLoad:
        return get_policy_row({row.policy: row for row in self.policies}, name)

    @property
    def featured(self) -> PolicyLoad:
        """The best policy or, where none can be recommended, the first."""
        return self.policy(self.best) if self.best else self.policies[0]

    @property
    def capped_limits(self) -> PoolLimits | None:
        """The limits of a pool whose tier has a spend cap, which all pools share."""
        return next((limits for limits in self.limits if limits.monthly_cap_usd), None)

    @property
    def uses_tiers(self) -> bool:
        """False for reserved capacity with no tier named: tiers are those of the model's API."""
        return self.reservation is None or any(limits.tier for limits in self.limits)

    def get_limits(self, pool: str) -> PoolLimits:
        return next(limits for limits in self.limits if limits.pool == pool)

    def list_rows(self) -> list[dict[str, Any]]:
        columns = (
            *("pool", "monthly_usd", "tier_needed"),
            *(f"{kind}_{measure}" for kind in ("peak", "p99") for measure in MEASURES),
            *("cold_peak_itpm", "mean_cached_tokens", "peak_cached_tokens"),
            *("throttled_share", "max_scale", "max_scale_reason"),
            *(["reserved_units"] if self.reservation else []),
        )
        return [
            {"policy": row.policy, "best": row.policy == self.best}
            | {name: getattr(row, name) for name in columns}
            for row in self.policies
        ]
