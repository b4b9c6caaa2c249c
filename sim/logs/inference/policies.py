"""Inferring the policy under which each request was billed."""

from dataclasses import replace

import numpy as np

from sim.arrays import Bools, Ints
from sim.groups import broadcast_any, combine_keys, find_previous_rows, rank_keys
from sim.logs.inference.bills import Bills, PingPolicy
from sim.logs.inference.links import Links
from sim.policy import Part, Rule
from sim.rules import CacheRules, is_expired
from sim.workload import NONE

_MIN_PREFIX_ONLY_SHARE = 0.9
_MIN_Z_SCORE = 2


def mark_prefix_only(bills: Bills, links: Links) -> Bools:
    """Return the rows of cohorts whose conversations grow while their cached part stays fixed."""
    rows = np.flatnonzero((links.previous != NONE) & (bills.cached > 0))
    previous, cohort = links.previous[rows], bills.policy_cohort
    cohort_count = int(cohort.max()) + 1
    has_grown = bills.prompt[rows] > bills.prompt[previous]
    is_fixed = has_grown & (bills.cached[rows] == bills.cached[previous])
    turn_counts = np.bincount(cohort[rows], minlength=cohort_count)
    fixed_counts = np.bincount(cohort[rows], is_fixed, cohort_count)
    is_prefix_only: Bools = (fixed_counts > _MIN_PREFIX_ONLY_SHARE * turn_counts)[cohort]
    return is_prefix_only & (bills.cached > 0)


def mark_caching_off(bills: Bills, links: Links) -> Bools:
    """Return the rows that a policy would newly cache. A lone call among cached ones is not one."""
    if bills.cached.all():
        return np.zeros(len(bills), dtype=np.bool_)
    is_cached = bills.cached > 0
    is_multi_turn = broadcast_any(links.thread, links.previous != NONE)
    has_prefix_id = bills.calls.prefix != NONE
    could_gain = broadcast_any(bills.cohort, is_multi_turn | has_prefix_id) | (not is_cached.any())
    is_phase_off = ~broadcast_any(bills.policy_cohort, is_cached)
    # Where caching was switched on or off, the uncached calls of the other phase are not lone ones.
    could_gain |= broadcast_any(bills.cohort, is_cached)
    is_cohort_off: Bools = could_gain & ~is_cached & broadcast_any(bills.cohort, is_phase_off)
    return is_cohort_off | (is_multi_turn & ~broadcast_any(links.thread, is_cached))


def infer_unwritten_tiers(bills: Bills, links: Links) -> Bills:
    """Return `bills` with tiers inferred from reads after long gaps, where no write shows a TTL."""
    if (longest_tier := bills.ttl_table_us.shape[1] - 1) == 0:
        return bills
    calls, cohort = bills.calls, bills.policy_cohort
    min_ttl_us, max_ttl_us = bills.ttl_table_us[:, [0, -1]][calls.model.codes].T
    end_tier, shared_tier = bills.end_tier, bills.shared_tier
    if bills.hides_writes.any():
        gap_us = calls.time - calls.time[links.previous]
        is_between_ttls = links.is_after_expiry & ~is_expired(gap_us, max_ttl_us)
        is_hit = 2 * calls.read > bills.prompt[links.previous]
        is_trial = bills.hides_writes & is_between_ttls
        has_changed = _mark_changed_hit_rates(bills, is_trial, is_hit)
        group = np.where(has_changed, cohort, cohort - bills.phase)
        votes = np.where(is_hit, 1, -1) * is_trial
        end_tier = np.where(np.bincount(group, votes)[group] > 0, longest_tier, end_tier)

    # A prefix that is never written, and outlives the short TTL, was written earlier for longer.
    is_cold_write = (calls.read == 0) & (bills.cached > 0)
    is_never_written = ~broadcast_any(cohort, is_cold_write) & ~bills.hides_writes
    if not bills.ping_policies and is_never_written.any():
        previous = find_previous_rows(bills.scope)
        idle_us = (calls.time - calls.time[previous]) * (previous != NONE) * (calls.read > 0)
        outlives_min = np.bincount(cohort, is_expired(idle_us, min_ttl_us * 11 // 10))[cohort] > 1
        outlives_max = broadcast_any(cohort, is_expired(idle_us, max_ttl_us))
        is_long = is_never_written & outlives_min & ~outlives_max
        shared_tier = np.where(is_long, longest_tier, shared_tier)
    return replace(bills, end_tier=end_tier, shared_tier=np.maximum(shared_tier, end_tier))


def _mark_changed_hit_rates(bills: Bills, is_trial: Bools, is_hit: Bools) -> Bools:
    """Return the rows of cohorts whose hit rate differs between the phases by more than chance."""
    size = 2 * (int(bills.cohort.max()) + 1)
    trials, hits = (
        np.bincount(bills.policy_cohort, flags, size).reshape(-1, 2)
        for flags in (is_trial, is_trial & is_hit)
    )
    with np.errstate(divide="ignore", invalid="ignore"):  # a phase without trials gives NaN
        pooled = hits.sum(axis=1) / trials.sum(axis=1)
        variance = pooled * (1 - pooled) * (1 / trials).sum(axis=1)
        has_changed: Bools = np.diff(hits / trials)[:, 0] ** 2 > _MIN_Z_SCORE**2 * variance
    return has_changed[bills.cohort]


def assign_policies(
    bills: Bills, main: CacheRules, is_off: Bools, is_prefix_only: Bools, shared: Ints
) -> tuple[Ints, tuple[str, ...]]:
    """Return each row's index into the policy strings, and those strings.

    `shared` is the length of each row's inferred prefix.
    """
    longest_tier = len(main.tiers) - 1
    first = np.where(is_off, NONE, np.minimum(bills.shared_tier, longest_tier))
    end = np.where(is_off | is_prefix_only, NONE, np.minimum(bills.end_tier, longest_tier))
    changes_within_prefix = (bills.shared_end > 0) & (bills.shared_end < shared)
    middle = np.where(
        broadcast_any(bills.policy_cohort, changes_within_prefix) & ~is_prefix_only, end, first
    )
    is_pinged = np.isin(bills.policy_scope, list(bills.ping_policies)) & ~is_off
    pinged_scope = np.where(is_pinged, bills.policy_scope, NONE)
    policy = rank_keys(combine_keys(first, middle, end, pinged_scope))
    example_rows = np.empty(int(policy.max()) + 1, dtype=np.int64)
    example_rows[policy] = np.arange(len(policy))

    def format_policy(row: int) -> str:
        pings = bills.ping_policies.get(pinged_scope[row], PingPolicy())
        tiers = [
            None if tier == NONE else main.tiers[tier]
            for tier in (first[row], middle[row], end[row])
        ]
        parts = [Part(tiers[0]), Part(tiers[1], pings.shared), Part(tiers[2], pings.end)]
        if tiers[0] == tiers[1]:
            parts = parts[2:] if tiers[1] == tiers[2] and not pings.shared else parts[1:]
        return str(Rule(tuple(part if part.tier else Part(None) for part in parts), pings.prewarm))

    return policy, tuple(map(format_policy, example_rows.tolist()))
