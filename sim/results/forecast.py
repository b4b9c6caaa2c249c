"""The result of `forecast`."""

from typing import Any

from msgspec import field

from sim.notes import Note
from sim.results.base import Record, Result
from sim.results.compare import Saving
from sim.results.levels import TierRequirement

BUDGET = "budget"
"""In `ForecastMonth.exceeded`, beside `spend` and the measures of the rate limits."""


class ForecastMonth(Record, frozen=True, kw_only=True):
    """`compare`'s answer at one month's traffic. A month that is not simulated has only a note."""

    month: int
    """From 1, which has today's traffic."""
    scale: float
    """The `scale` at which `compare` gives these figures."""
    policy: str | None = None
    """The best policy. In a total, None if the workloads' differ."""
    resolved: str | None = None
    """`policy` with its pings tuned."""
    monthly_usd: float | None = None
    interval_usd: tuple[float, float] | None = None
    """The 5th to 95th percentile of the month's bill."""
    wide_range_usd: tuple[float, float] | None = None
    """The bills that the input allows, where no one figure stands for them."""
    tier: str | None = None
    """The lowest tier with sufficient rate limits and spend cap."""
    need: TierRequirement | None = None
    """The peaks behind `tier`. In a total, headroom is against the forecast's limits."""
    best_single_ttl: str | None = None
    single_ttl_usd: float | None = None
    """The month's bill under `best_single_ttl` or, in a total, under each workload's."""
    single_ttl_saving: Saving | None = None
    """The lead of `best_single_ttl` over the next single TTL. None in a total of several."""
    current_usd: float | None = None
    """The month's bill under today's policy, if the source shows one."""
    chance_over_budget: float | None = None
    exceeded: list[str] = field(default_factory=list)
    """In a total, which of `budget`, `spend`, `rpm`, `itpm` and `otpm` the month exceeds."""
    note: str | None = None
    """Why the month has no figures."""
    note_code: Note | None = None
    """The same as `note`, as data."""


class WorkloadForecast(Record, frozen=True, kw_only=True):
    name: str
    months: list[ForecastMonth]
    total_usd: float
    """Over the months that the forecast's `total_usd` covers."""
    single_ttls: list[str]
    """Those of `none` and the sold TTLs that were compared."""
    note_codes: list[Note]


class GrowthForecast(Result, frozen=True, kw_only=True, tag="forecast"):
    """Its `model` and `assumptions` are those of the first workload in month 1."""

    verdict: str = ""
    growth: float
    """From one month to the next, as a fraction."""
    months: list[ForecastMonth]
    """The total of `workloads`."""
    total_usd: float
    """Over the months that have a bill. If one has none, `complete` is false."""
    total_interval_usd: tuple[float, float] | None
    """The 5th to 95th percentile of that total, if traffic grows by `growth`."""
    budget_usd: float | None
    budget_exceeded_month: int | None
    limit_tier: str | None
    """The tier whose limits apply: as given, or else month 1's. None with only explicit limits."""
    has_given_limits: bool
    """The limits are from `tier`, `rpm`, `itpm` or `otpm`, and not from month 1's tier."""
    spend_cap_usd: float | None
    spend_cap_exceeded_month: int | None
    rate_limit_exceeded_month: int | None
    workloads: list[WorkloadForecast]

    @property
    def billed_months(self) -> list[ForecastMonth]:
        """The months that have a bill, which month 1 always does."""
        return [month for month in self.months if month.monthly_usd is not None]

    def list_rows(self) -> list[dict[str, Any]]:
        return list(map(_flatten_month, self.months))


def _flatten_month(month: ForecastMonth) -> dict[str, Any]:
    low, high = month.interval_usd or (None, None)
    return {
        "month": month.month,
        "scale": month.scale,
        "policy": month.policy,
        "monthly_usd": month.monthly_usd,
        "low_usd": low,
        "high_usd": high,
        "tier": month.tier,
        "exceeded": ",".join(month.exceeded),
    }
