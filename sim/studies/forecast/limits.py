"""The budget, the spend cap and the rate limits that each month is checked against."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sim.results.capacity import MEASURES, SPEND
from sim.results.forecast import BUDGET, ForecastMonth
from sim.results.levels import ScaleLevel
from sim.studies.capacity.pools import Pool, PoolSet, get_spend_caps
from sim.studies.levels.tiers import sum_requirements


@dataclass(frozen=True)
class Limits:
    pool_sets: Sequence[PoolSet]
    """Those of each workload."""
    first_levels: Sequence[ScaleLevel]
    """Each workload's month 1."""
    budget_usd: float | None

    @property
    def is_given(self) -> bool:
        return any(pools.has_limits for pools in self.pool_sets)

    @property
    def tier(self) -> str | None:
        """The tier of the options or, if they give no limits, the one that month 1 needs."""
        if self.is_given:
            return next((pool.limits.tier for pool in self._pools if pool.limits.tier), None)
        requirement = sum_requirements(self.first_levels, self._pools)
        return requirement.held_to if requirement else None

    @property
    def spend_cap_usd(self) -> float | None:
        return get_spend_caps(self._pools).get(self.tier or "")

    def check_month(self, month: ForecastMonth, levels: Sequence[ScaleLevel]) -> ForecastMonth:
        """Return the total `month` with its tier and what it exceeds. `levels` are its parts."""
        if month.monthly_usd is None:
            return month
        requirement = sum_requirements(levels, self._pools, self.tier)
        peaks, cap_usd = requirement.pools if requirement else [], self.spend_cap_usd
        is_exceeded = {
            BUDGET: self.budget_usd is not None and month.monthly_usd > self.budget_usd,
            SPEND: cap_usd is not None and self._sum_capped_usd(levels) > cap_usd,
            **{m: any(peak.headroom.get(m, 0) < 0 for peak in peaks) for m in MEASURES},
        }
        return replace(
            month,
            tier=requirement.tier if requirement else None,
            need=requirement,
            exceeded=[name for name in is_exceeded if is_exceeded[name]],
        )

    @property
    def _pools(self) -> list[Pool]:
        return [pool for pools in self.pool_sets for pool in pools]

    def _sum_capped_usd(self, levels: Sequence[ScaleLevel]) -> float:
        """Return the bills that count against the cap, which another provider's do not."""
        return sum(
            level.bill.usd
            for level, pools in zip(levels, self.pool_sets, strict=True)
            if level.bill and (level.need.tier if level.need else get_spend_caps(pools))
        )


def find_first_exceeded(months: Sequence[ForecastMonth], names: Collection[str]) -> int | None:
    """Return the number of the first of `months` that exceeds any of the limits `names`."""
    return next((m.month for m in months if any(name in names for name in m.exceeded)), None)
