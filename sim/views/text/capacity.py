"""The verdict of `capacity`: the cheapest single TTL, the best policy, and its load and tier."""

from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from sim.policy import NO_CACHING
from sim.results.capacity import CUSTOM_TIER, MEASURES, SPEND, Capacity, PolicyLoad
from sim.results.compare import Saving
from sim.units import format_count, format_number, format_quantity, format_share, format_usd
from sim.views.text.policies import name_policy, summarize_policy
from sim.views.text.wording import format_rank, format_usd_range, join_words

_MAX_NAMED_TTLS = 4
_MAX_INLINE_POLICY_LENGTH = 40


def add_text(result: Capacity) -> Capacity:
    row = result.featured
    sentences = [
        *_describe_bills(result),
        _describe_peaks(result, row),
        *_describe_reservation(result, row),
        *_describe_tier(result, row),
        *_describe_throttling(result, row),
    ]
    return replace(result, verdict=" ".join(sentences))


def explain_insufficient_tier(tier: str, reason: str, caps_usd: Mapping[str, float]) -> str:
    """Return a clause that says why `tier` is insufficient. `reason` is a measure or `spend`."""
    if reason == SPEND:
        return f"{tier.capitalize()} caps spending at ${caps_usd[tier]:,.0f} a month"
    return f"{tier.capitalize()} allows too few {MEASURES[reason]}"


def name_cheapest_ttl(single_ttls: Sequence[str], cheapest: str, saving: Saving | None) -> str:
    """Return a clause such as `Of no caching, 5m and 1h, 1h is the cheapest`."""
    names, count = join_words(list(map(summarize_policy, single_ttls))), len(single_ttls)
    scope = names if count <= _MAX_NAMED_TTLS else f"the {count} single TTLs"
    return f"Of {scope}, {summarize_policy(cheapest)} is {format_rank(count, saving)}"


def _describe_bills(result: Capacity) -> Iterator[str]:
    row, single_ttl = result.featured, result.best_single_ttl
    names = [other.policy for other in result.policies if other.single_ttl]
    if single_ttl and len(names) > 1:
        bill = _format_bill(result, result.policy(single_ttl))
        yield f"{name_cheapest_ttl(names, single_ttl, result.single_ttl_saving)}: {bill}."
        if row.policy == single_ttl:
            return
    is_short = len(row.policy) <= _MAX_INLINE_POLICY_LENGTH
    name = name_policy(row.policy) if is_short else summarize_policy(row.policy)
    bill = _format_bill(result, row)
    if result.best and len(result.policies) > 1:
        yield f"The best policy is {name}, at {bill}."
    else:
        yield f"With {name}, the bill is {bill}."


def _format_bill(result: Capacity, row: PolicyLoad) -> str:
    qualifier = "at least" if result.unpriced_requests else "about"
    period = "for this log" if row.monthly_usd is None else "a month"
    if row.wide_range_usd and not result.unpriced_requests:
        return f"{format_usd_range(row.wide_range_usd)} {period}"
    return f"{qualifier} {format_usd(row.bill_usd)} {period}"


def _describe_peaks(result: Capacity, row: PolicyLoad) -> str:
    location = f" on {row.pool}, the pool nearest its limits" if len(result.limits) > 1 else ""
    return (
        f"Its load peaks at {format_quantity(format_count(row.peak_rpm), 'request')}, "
        f"{format_count(row.peak_itpm)} input and {format_count(row.peak_otpm)} output tokens "
        f"a minute{location}."
    )


def _describe_reservation(result: Capacity, row: PolicyLoad) -> Iterator[str]:
    if not (reservation := result.reservation):
        return
    units = format_quantity(f"{row.reserved_units:,}", reservation.unit)
    text = f"On {reservation.cloud.capitalize()}, its busiest minute needs {units}"
    if all(d.peak_units <= reservation.terms[d.model].minimum == d.units for d in row.deployments):
        text += ", the minimum purchase"
    uncached = next((other for other in result.policies if other.policy == NO_CACHING), row)
    if uncached.reserved_units != row.reserved_units:
        text += f", against {uncached.reserved_units:,} with no caching"
    yield f"{text}."
    smallest = min(result.policies, key=lambda other: other.reserved_units or 0)
    if smallest.reserved_units != row.reserved_units:
        name = summarize_policy(smallest.policy)
        yield f"The smallest reservation is {smallest.reserved_units:,}, with {name}."


def _describe_tier(result: Capacity, row: PolicyLoad) -> Iterator[str]:
    if (tier := row.tier_needed) is None or not result.uses_tiers:
        return
    if row.tier_below and row.tier_reason:
        required = "custom limits" if tier == CUSTOM_TIER else f"the {tier.capitalize()} tier"
        reason = explain_insufficient_tier(row.tier_below, row.tier_reason, result.spend_caps_usd)
        yield f"That needs {required}, as {reason}."
    else:
        yield f"The {tier.capitalize()} tier is enough."


def _describe_throttling(result: Capacity, row: PolicyLoad) -> Iterator[str]:
    if row.throttled_share is None or not row.headroom:
        return
    share = f"{format_share(row.throttled_share)} of requests" if row.throttled_share else "nothing"
    yield f"Your rate limits throttle {share}."
    yield from _describe_max_scale(result, row)


def _describe_max_scale(result: Capacity, row: PolicyLoad) -> Iterator[str]:
    """Yield whether the bill is over the cap, and which limit sets `row.max_scale`."""
    target, scale = format_share(result.target), f"--scale {format_number(row.max_scale or 0)}"
    cap, is_over_cap = "", False
    if (limits := result.capped_limits) and (cap_usd := limits.monthly_cap_usd):
        cap = f"the {str(limits.tier).capitalize()} tier's cap of ${cap_usd:,.0f}"
        is_over_cap = row.bill_usd > cap_usd
    if is_over_cap:
        yield f"The bill is over {cap}."
    if row.max_scale_reason != SPEND:
        if row.max_scale:
            yield f"Throttling stays within {target} up to about {scale}."
        elif row.max_scale == 0:
            yield f"Less traffic would not bring throttling within {target}."
    elif row.monthly_usd is None:
        yield f"This log alone reaches {cap} at about {scale}, and a month of it does so sooner."
    elif is_over_cap:
        yield f"It stays within that cap only up to about {scale}."
    else:
        yield f"The bill limits growth: it reaches {cap} at about {scale}."
