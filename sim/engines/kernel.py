"""The numpy engine: with refresh-on-read, an entry hits exactly when its gap is within its TTL.

This is the one second statement of the rules in `cache.py`, and tests hold the two equal.
"""

from collections.abc import Mapping

import numpy as np

from sim.arrays import Bools, Ints, make_constant, take_rows
from sim.engines.output import EngineOutput, Pings
from sim.engines.plan import PingSchedule, Plan
from sim.workload import NONE


def get_unsupported_reason(plan: Plan) -> str | None:
    """Return why the hits of `plan` do not follow from gaps alone, or None if they do."""
    delay_us = plan.cache.first_token_delay_us
    if not plan.tiers:
        return None
    if any(tier.ttl_us < 2 * delay_us for tier in plan.tiers):
        return "a TTL is under twice the first-token delay"
    if not plan.has_uniform_breakpoints:
        return "requests mark the same prefix in different ways"
    if len({tier.refreshes for tier in plan.tiers}) > 1:
        return "reads refresh only some of the TTLs"
    if len(plan.tiers) > 1 and _has_increasing_ttl(plan):
        return "a TTL grows along the prompt"
    for pings in plan.ping_schedules:
        always_hits = (delay_us <= pings.interval_us) & (pings.interval_us <= pings.ttl_us)
        if not (plan.tiers[0].refreshes and always_hits.all()):
            return "a ping can miss"
    return None


def run_kernel(plan: Plan) -> EngineOutput:
    if not plan.tiers:
        return EngineOutput(make_constant(0, len(plan.workload)), Pings.concatenate([]))
    ping_counts = {schedule: plan.count_pings(schedule) for schedule in plan.ping_schedules}
    if plan.tiers[0].refreshes:
        prefix_hits, context_hits = _find_hits_with_refresh(plan, ping_counts)
    else:
        prefix_hits, context_hits = _find_hits_without_refresh(plan)
    read = plan.prefixes.find_deepest_length(prefix_hits)
    if len(contexts := plan.contexts):
        context_read = contexts.reusable_length * (context_hits & plan.index.is_within_lookback)
        read = np.maximum(read, contexts.scatter_column(context_read))
    pings = [_list_pings(plan, schedule, counts) for schedule, counts in ping_counts.items()]
    return EngineOutput(read, Pings.concatenate(pings))


def _find_hits_with_refresh(
    plan: Plan, ping_counts: Mapping[PingSchedule, Ints]
) -> tuple[Bools, Bools]:
    """Return which prefix accesses and which context accesses hit."""
    prefixes, contexts = plan.prefixes, plan.contexts
    prefix_gap, context_gap = prefixes.gaps.effective, contexts.gaps.effective
    if ping_counts:
        # Every ping hits, so a run of them only shortens the next gap.
        max_ttl_us = max(tier.ttl_us for tier in plan.tiers)
        prefix_spans = np.zeros(len(prefixes), np.int64)
        for schedule, counts in ping_counts.items():
            span, prompt = np.zeros((2, len(plan.workload)), dtype=np.int64)
            span[schedule.request] = counts * schedule.interval_us
            prompt[schedule.request] = schedule.prompt
            is_inside_ping = prefixes.length <= prefixes.gather_column(prompt)
            np.maximum(
                prefix_spans, prefixes.gather_column(span) * is_inside_ping, out=prefix_spans
            )
            if schedule.prefix_row is None:
                context_gap = contexts.gaps.shorten_by_pings(
                    contexts.gather_column(span), max_ttl_us
                )
        prefix_gap = prefixes.gaps.shorten_by_pings(prefix_spans, max_ttl_us)
    return prefix_gap <= plan.prefix_ttl_us, context_gap <= _get_previous_turn_ttl(plan)


def _find_hits_without_refresh(plan: Plan) -> tuple[Bools, Bools]:
    prefixes, contexts = plan.prefixes, plan.contexts
    prefix_hits = prefixes.gaps.find_hits_without_refresh(np.maximum(plan.prefix_ttl_us, 0))
    if plan.cache.rules.chained:
        end = plan.workload.prompt.max(initial=0) + 1
        first_miss = end - prefixes.find_max_by_request((end - prefixes.length) * ~prefix_hits)
        prefix_hits = prefixes.length < prefixes.gather_column(first_miss)
    time = contexts.gather_column(plan.workload.time)
    context_hits = time - time[contexts.gaps.readable_row] <= _get_previous_turn_ttl(plan)
    return prefix_hits & (plan.prefix_tier != NONE), context_hits


def _get_previous_turn_ttl(plan: Plan) -> Ints:
    """Return the TTL of each context's entry, which is that of the turn that wrote it."""
    return take_rows(plan.context_ttl_us, plan.contexts.gaps.readable_row)


def _list_pings(plan: Plan, schedule: PingSchedule, counts: Ints) -> Pings:
    """Return those of each request's `counts` pings that fall inside the window."""
    rows = np.flatnonzero(counts)
    skipped = plan.count_warm_up_pings(schedule, counts)[rows]
    request, interval_us = schedule.request[rows], take_rows(schedule.interval_us, rows)
    first_time = plan.workload.time[request] + (skipped + 1) * interval_us
    prompt = take_rows(schedule.prompt, rows)
    return Pings(request, first_time, interval_us, counts[rows] - skipped, prompt, read=prompt)


def _has_increasing_ttl(plan: Plan) -> bool:
    rows = np.flatnonzero(plan.prefix_tier != NONE)
    ttl_us, request = take_rows(plan.prefix_ttl_us, rows), plan.prefixes.request[rows]
    between_layers = (np.diff(ttl_us) > 0) & (np.diff(request) == 0)
    at_context = plan.contexts.scatter_column(plan.context_ttl_us)[request] > ttl_us
    return bool(between_layers.any() or at_context.any())
