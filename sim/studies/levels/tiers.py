"""The tier that some peaks and a bill require, and the headroom under its limits."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from sim.results.capacity import CUSTOM_TIER
from sim.results.levels import PoolPeak, ScaleLevel, TierRequirement
from sim.studies.capacity.pools import Pool, compute_headroom, find_required_tier, get_spend_caps

PeaksByPool = Mapping[str, Mapping[str, float]]
"""By pool name and measure."""


def build_requirement(
    peaks: PeaksByPool, usd: float, pools: Iterable[Pool], reference_tier: str | None = None
) -> TierRequirement:
    """Return the tier for `peaks` and a monthly bill of `usd`.

    Headroom is against the limits of `pools`. If they have none, it is against `reference_tier`,
    which defaults to the required tier.
    """
    pools_by_name = {pool.name: pool for pool in pools}
    used = [pools_by_name[name] for name in peaks]
    tier = find_required_tier(zip(used, peaks.values(), strict=True), usd)
    has_limits = any(any(pool.rate_limit.capacities) for pool in used)
    if has_limits:
        reference_tier = next((pool.limits.tier for pool in used if pool.limits.tier), None)
    elif reference_tier is None:
        reference_tier = tier.below if tier.name == CUSTOM_TIER else tier.name
    caps_usd = get_spend_caps(used)
    cap_usd = caps_usd.get(reference_tier or "")
    return TierRequirement(
        tier=tier.name,
        reason=tier.reason,
        below=tier.below,
        caps_usd=caps_usd,
        spend_headroom=1 - usd / cap_usd if cap_usd else None,
        asked=has_limits,
        held_to=reference_tier,
        pools=[
            _build_pool_peak(pool, peaks[pool.name], None if has_limits else reference_tier)
            for pool in used
        ],
    )


def sum_requirements(
    levels: Sequence[ScaleLevel], pools: Iterable[Pool], reference_tier: str | None = None
) -> TierRequirement | None:
    """Return the tier for the workloads of `levels` together, as if their peaks coincided."""
    peaks: dict[str, Counter[str]] = defaultdict(Counter)
    usd = 0.0
    for level in levels:
        if level.need is None or level.bill is None:
            return None
        for pool in level.need.pools:
            peaks[pool.pool].update(pool.peak)
        if level.need.tier:  # another provider's bill does not count against the cap
            usd += level.bill.usd
    return build_requirement(peaks, usd, pools, reference_tier)


def apply_reference_tier(
    level: ScaleLevel, pools: Iterable[Pool], reference_tier: str | None
) -> ScaleLevel:
    """Return one workload's `level` with its headroom against `reference_tier`."""
    return replace(level, need=sum_requirements([level], pools, reference_tier))


def _build_pool_peak(pool: Pool, peak: Mapping[str, float], tier: str | None) -> PoolPeak:
    limits = next((limits for limits in pool.tiers if limits.name == tier), pool.limits)
    return PoolPeak(
        pool=pool.name,
        peak=dict(peak),
        headroom=compute_headroom(peak, limits),
        tiers_known=bool(pool.tiers),
    )
