"""Capacity: the verdict, each policy's load, and the effect of the limits on it."""

from collections.abc import Mapping

from sim.limits import MAX_RETRIES
from sim.prices.facts import ReservedTerms
from sim.results.capacity import (
    MEASURES,
    SPEND,
    THROTTLING,
    Capacity,
    PolicyLoad,
    PoolLimits,
    Reservation,
)
from sim.units import (
    format_count,
    format_number,
    format_quantity,
    format_share,
    format_usd,
)
from sim.views.blocks import Block, Table, Text
from sim.views.pages.common import build_footnotes, build_policy_legend, build_table, format_source
from sim.views.text.policies import summarize_policy, wrap_policy
from sim.views.text.wording import format_span, format_usd_range

_MAX_LABEL_LENGTH = 22


def build_blocks(result: Capacity, verbose: bool) -> list[Block]:
    return [
        Text(_format_subject(result)),
        Text(result.verdict, "lead"),
        *build_details(result, verbose),
        *build_footnotes(result, verbose),
    ]


def build_details(result: Capacity, verbose: bool) -> list[Block]:
    """Return the blocks between the verdict and the footnotes."""
    return [
        _build_load_table(result),
        *_build_legend(result, verbose),
        Text(_explain_load_columns(result, verbose), "note"),
        Text(_describe_risks(result)),
        *_build_pool_table(result),
        *_build_limit_table(result, verbose),
        *_build_reservation_table(result, verbose),
    ]


def format_measure(measure: str) -> str:
    return SPEND if measure == SPEND else measure.upper()


def format_headroom(share: float) -> str:
    """Return `share` as a percentage. Some load never rounds to 100%, nor an excess to 0%."""
    return f"{max(-share, 0.01):,.0%} over" if share < 0 else f"{min(share, 0.99):.0%}"


def format_min_headroom(headroom: Mapping[str, float]) -> str:
    """Return the least of `headroom`, which is by measure, with its measure."""
    measure = min(headroom, key=headroom.__getitem__, default=None)
    if measure is None:
        return ""
    return f"{format_headroom(headroom[measure])} ({format_measure(measure)})"


def _build_load_table(result: Capacity) -> Table:
    rows = result.policies
    bill_title = "cost" if rows[0].monthly_usd is None else "a month"
    columns = {
        bill_title: [format_usd(row.bill_usd) for row in rows],
        "RPM": [format_count(row.peak_rpm) for row in rows],
        "ITPM": [format_count(row.peak_itpm) for row in rows],
        "OTPM": [format_count(row.peak_otpm) for row in rows],
        "p99 ITPM": [format_count(row.p99_itpm) for row in rows],
        "cached": [format_count(row.peak_cached_tokens) for row in rows],
        "tier": [(row.tier_needed or "").capitalize() for row in rows if result.uses_tiers],
    }
    return _build_policy_table(result, columns)


def _build_pool_table(result: Capacity) -> list[Block]:
    if len(result.limits) == 1:
        return []
    row = result.featured
    columns = {
        "pool": [load.pool for load in row.pools],
        **{m.upper(): [format_count(load.peak[m]) for load in row.pools] for m in MEASURES},
        "headroom": [format_min_headroom(load.headroom) for load in row.pools],
    }
    title = f"Each pool's peaks under {summarize_policy(row.policy)}"
    return [Text(title, "heading"), build_table(columns, ["pool"])]


def _build_limit_table(result: Capacity, verbose: bool) -> list[Block]:
    rows = result.policies
    if not any(row.headroom for row in rows):
        return []
    effects = [row.throttling for row in rows if row.throttling]
    periods = rows[0].monthly_usd / rows[0].cost_usd if rows[0].monthly_usd else 1
    columns = {
        "headroom": [format_min_headroom(row.headroom) for row in rows],
        "throttled": [format_share(row.throttled_share or 0) for row in rows],
    }
    notes = ["Headroom is on the tightest limit."]
    if any(row.throttled_share for row in rows):
        columns["failed"] = [format_share(effect.failed_share) for effect in effects]
        columns["wait"] = [f"{format_number(effect.mean_wait_seconds, 2)}s" for effect in effects]
        columns["extra"] = [format_usd(round(e.extra_cost_usd * periods, 2)) for e in effects]
        notes.append(
            f"A request fails after {MAX_RETRIES} retries, or if it is larger than a limit. Wait "
            "is the mean of those served late, and extra is what the delays add to their cost."
        )
    if any(row.max_scale is not None for row in rows):
        columns["max scale"] = [_format_max_scale(result, row) for row in rows]
        notes.append(_explain_max_scale(result))
    notes = notes if verbose else []
    if any(effect.sampled for effect in effects):
        notes.append("Throttling is estimated from a sample: --engine simpy runs every request.")
    title = _format_limits(result.get_limits(result.featured.pool))
    blocks: list[Block] = [Text(title, "heading"), _build_policy_table(result, columns)]
    return [*blocks, Text(" ".join(notes), "note")] if notes else blocks


def _build_reservation_table(result: Capacity, verbose: bool) -> list[Block]:
    if not (reservation := result.reservation):
        return []
    rows, units = result.policies, f"{reservation.unit}s"
    peaks = [sum(deployment.peak_units for deployment in row.deployments) for row in rows]
    means = [sum(deployment.mean_units for deployment in row.deployments) for row in rows]
    columns = {
        units: [f"{row.reserved_units:,}" for row in rows],
        "peak load": [format_number(peak, 4) for peak in peaks],
        "mean use": [
            format_share(mean / (row.reserved_units or 1))
            for mean, row in zip(means, rows, strict=True)
        ],
    }
    deployments = result.featured.deployments
    terms_by_model = {d.model: reservation.terms[d.model] for d in deployments}
    sources = " and ".join(dict.fromkeys(terms.source for terms in terms_by_model.values()))
    notes = [
        f"Peak load is the {units} in use in the busiest 60 s, before rounding up to a purchase. "
        f"Shorter bursts can exceed it. The weights are from {sources}. The bills above are "
        "pay-as-you-go, and not the price of a reservation."
    ]
    if len(deployments) > 1:
        listed = ", ".join(f"{d.units:,} for {d.model}" for d in deployments)
        name = summarize_policy(result.featured.policy)
        notes.append(f"Each model is reserved separately. Under {name}: {listed}.")
    if verbose:
        notes += [_format_terms(reservation, *pair) for pair in terms_by_model.items()]
    return [
        Text(f"Reserved capacity on {reservation.cloud.capitalize()}", "heading"),
        _build_policy_table(result, columns),
        *(Text(note, "note") for note in notes),
    ]


def _format_terms(reservation: Reservation, model: str, terms: ReservedTerms) -> str:
    writes = {f"{tier} write": weight for tier, weight in terms.write.items()}
    weights = {"input": 1, **writes, "read": terms.read, "output": terms.output}
    listed = ", ".join(f"{name} {weight:g}" for name, weight in weights.items())
    if long_context := terms.long_context:
        listed += f", and more past {format_count(long_context.above)} tokens"
    return (
        f"{model}: {terms.throughput:,} weighted tokens a {reservation.period} for each "
        f"{reservation.unit}, at least {terms.minimum:,} in steps of {terms.increment:,}. "
        f"Weights: {listed}."
    )


def _build_policy_table(result: Capacity, columns: dict[str, list[str]]) -> Table:
    best = result.policies.index(result.featured) if result.best else None
    return build_table({"policy": _list_labels(result), **columns}, ["policy"], best)


def _list_labels(result: Capacity) -> list[str]:
    """Return each policy's string or, for a long one, its words if no other policy has them."""
    names = [row.policy for row in result.policies]
    words = list(map(summarize_policy, names))
    return [
        summary
        if len(name) > _MAX_LABEL_LENGTH and words.count(summary) == 1
        else wrap_policy(name)
        for name, summary in zip(names, words, strict=True)
    ]


def _build_legend(result: Capacity, verbose: bool) -> list[Text]:
    rows, labels = result.policies, _list_labels(result)
    legend = build_policy_legend(
        row.policy for row in rows if verbose or wrap_policy(row.policy) in labels
    )
    tuned = [
        f"{wrap_policy(row.policy)} is tuned to {wrap_policy(row.resolved)}."
        for row in rows
        if row.resolved and verbose
    ]
    return [*legend, Text(" ".join(tuned), "note")] if tuned else legend


def _format_subject(result: Capacity) -> str:
    requests = format_quantity(format_count(result.requests), "request")
    span = format_span(result.assumptions.period_seconds)
    model = result.model if len(result.limits) == 1 else f"{len(result.limits)} pools"
    return f"{format_source(result)}: {requests} in {span}, {model}"


def _explain_load_columns(result: Capacity, verbose: bool) -> str:
    text = "RPM, ITPM and OTPM are requests, input and output tokens in the busiest 60 s"
    if (run_count := result.assumptions.runs) > 1:
        text += f" of a period (the mean of {run_count:,} runs)"
    if len(result.limits) > 1:
        text += ", on the pool nearest its limits"
    text += ". 'cached' is the most tokens held at once."
    if not verbose:
        return text
    counts = [limits.reads_count for limits in result.limits]
    reads = "count" if all(counts) else "count on some pools" if any(counts) else "do not count"
    return f"{text} Pings count against the limits, and cache reads {reads}."


def _describe_risks(result: Capacity) -> str:
    row = result.featured
    text = f"Under {summarize_policy(row.policy)}, "
    if row.monthly_interval_usd:
        text += f"9 months in 10 will cost {format_usd_range(row.monthly_interval_usd)}, and "
    if (cold_peak := format_count(row.cold_peak_itpm)) == format_count(row.peak_itpm):
        return f"{text}losing the cache would not raise the input peak."
    text += (
        f"losing the cache at the busiest moment would bring input to {cold_peak} tokens a minute"
    )
    limit = result.get_limits(row.pool).itpm
    return (
        f"{text}, which is over the limit." if limit and row.cold_peak_itpm > limit else f"{text}."
    )


def _format_limits(limits: PoolLimits) -> str:
    counts = ((measure.upper(), getattr(limits, measure)) for measure in MEASURES)
    listed = ", ".join(f"{format_count(count)} {name}" for name, count in counts if count)
    if limits.monthly_cap_usd:
        listed += f", ${limits.monthly_cap_usd:,.0f} a month"
    tier = f" ({limits.tier.capitalize()} tier)" if limits.tier else ""
    return f"Against {listed or 'the limits'}{tier}"


def _explain_max_scale(result: Capacity) -> str:
    row, target = result.featured, format_share(result.target)
    text = f"Max scale estimates the largest --scale that throttles at most {target}"
    if SPEND not in row.max_scale_by_limit:
        return f"{text}."
    scale = _format_scale(row.max_scale_by_limit.get(THROTTLING))
    return (
        f"{text} (rate) and keeps the bill within the cap (spend). "
        f"Without the cap, that of {summarize_policy(row.policy)} is {scale}."
    )


def _format_max_scale(result: Capacity, row: PolicyLoad) -> str:
    """Return the scale and, where there is also a spend cap, which limit sets it."""
    if not (result.capped_limits and row.max_scale_reason):
        return _format_scale(row.max_scale)
    return f"{_format_scale(row.max_scale)} ({SPEND if row.max_scale_reason == SPEND else 'rate'})"


def _format_scale(scale: float | None) -> str:
    return "any" if scale is None else f"{format_number(scale)}x" if scale else "none"
