"""A log under its billed policy, which all what-ifs on it start from."""

from dataclasses import replace

import numpy as np
from propcache.api import cached_property

from sim.arrays import Bools, Floats, Ints
from sim.engines.gaps import Gaps
from sim.engines.plan import Assignment, Plan
from sim.engines.reuse_index import ReuseIndex
from sim.engines.simulate import estimate_reads
from sim.groups import find_nearest_known_rows
from sim.policy import AS_SENT, Part, Rule
from sim.workload import NONE


class BilledBaseline:
    def __init__(self, index: ReuseIndex) -> None:
        assert index.workload.billed
        self.index, self.billed = index, index.workload.billed
        self.plan = Plan(index, get_billed_assignment(index))
        self.is_continuation = find_continuations(index)

    @cached_property
    def gap_us(self) -> Ints:
        """For each request, the time since its previous turn or else since its prefix was used."""
        prefixes, contexts = self.index.prefixes, self.index.contexts
        return np.where(
            self.is_continuation,
            contexts.scatter_column(contexts.gaps.since_previous),
            prefixes.find_max_by_request(prefixes.gaps.since_previous),
        )

    def compute_context_ratio(self, plan: Plan, rows: Ints) -> Floats:
        """Return how many times as long as billed `plan` keeps the conversations of `rows`."""
        new_us, old_us = (_compute_retention(p, is_context=True)[rows] for p in (plan, self.plan))
        return _divide_durations(new_us, old_us)

    def compute_prefix_ratio(self, plan: Plan, rows: Ints) -> Floats:
        """Return how many times as long as billed `plan` keeps the shared prefixes of `rows`."""
        new_us, old_us = (_compute_retention(p, is_context=False)[rows] for p in (plan, self.plan))
        return _divide_durations(new_us, old_us)


def get_billed_assignment(index: ReuseIndex) -> Assignment | None:
    """Return the rules that the log's requests were sent with, or None if it has their markers."""
    billed = index.workload.billed
    assert billed
    if billed.policies == (AS_SENT,):
        return None
    rules = [Rule.parse(policy_string, index.cache.rules) for policy_string in billed.policies]
    return Assignment(rules, billed.policy)


def estimate_billed_reads(plan: Plan) -> Ints:
    """Return the model's reads under `plan`, the billed policy.

    The log's actual pings take the place of that policy's, which they need not have followed.
    """
    billed = plan.workload.billed
    if not (plan.assignment and billed and billed.pinged_read is not None):
        return estimate_unchanged_reads(plan)
    rules = [Rule(tuple(Part(part.tier) for part in rule.parts)) for rule in plan.assignment.rules]
    unpinged = Plan(plan.index, replace(plan.assignment, rules=rules))
    return np.maximum(estimate_unchanged_reads(unpinged), billed.pinged_read)


def estimate_unchanged_reads(plan: Plan) -> Ints:
    """Return the kernel's reads under `plan`, which has the billed TTLs.

    Where requests give one prefix different TTLs, as in a partial rollout, the kernel is not
    exact. The bill then decides between the reads that either TTL allows.
    """
    read, prefixes, workload = estimate_reads(plan), plan.prefixes, plan.workload
    if not (plan.assignment and workload.billed) or prefixes.gaps.is_uniform(plan.prefix_tier):
        return read
    is_certain, is_possible = _bound_prefix_hits(plan)
    low, high = (
        plan.cache.rules.round_reads(prefixes.find_deepest_length(is_hit))
        for is_hit in (is_certain, is_possible)
    )
    return np.where(read > workload.shared, read, np.clip(workload.billed.read, low, high))


def _bound_prefix_hits(plan: Plan) -> Bools:
    """Return the prefix accesses that hit under both their own TTL and the entry's, or either."""
    prefixes, rows = plan.prefixes, np.flatnonzero(plan.prefix_tier != NONE)
    key, ttl_us = prefixes.key[rows], plan.prefix_ttl_us[rows]
    time = prefixes.gather_column(plan.workload.time)[rows]
    gaps = Gaps(key, time, plan.cache.first_token_delay_us)
    previous, has_previous = gaps.readable_row, gaps.readable_row != NONE
    is_hit = np.zeros((2, len(prefixes)), dtype=np.bool_)
    is_hit[0, rows] = gaps.effective <= np.minimum(ttl_us, ttl_us[previous])
    is_hit[1, rows] = gaps.effective <= ttl_us
    for tier in plan.tiers:
        latest = find_nearest_known_rows(key, ttl_us == tier.ttl_us)[previous]
        is_earlier = has_previous & (latest != NONE) & (latest <= previous)
        is_hit[1, rows] |= is_earlier & (time - time[latest] <= tier.ttl_us)
    return is_hit


def find_continuations(index: ReuseIndex) -> Bools:
    """Return which requests have an earlier turn that they could read."""
    return index.contexts.scatter_column(index.contexts.reusable_length) > 0


def _compute_retention(plan: Plan, is_context: bool) -> Ints:
    """Return the microseconds for which each request's context or prefix lasts, with its pings."""
    ttl_us = (
        plan.contexts.scatter_column(plan.context_ttl_us)
        if is_context
        else plan.prefixes.find_max_by_request(plan.prefix_ttl_us)
    )
    if not plan.ping_schedules:
        return ttl_us
    span_us = np.zeros(len(ttl_us), dtype=np.int64)
    for pings in plan.ping_schedules:
        if pings.prefix_row is None or not is_context:
            spans_us = pings.interval_us * pings.max_count
            span_us[pings.request] = np.maximum(span_us[pings.request], spans_us)
    return ttl_us + span_us


def _divide_durations(new_us: Ints, old_us: Ints) -> Floats:
    return np.where(old_us > 0, new_us / np.maximum(old_us, 1), 1)
