"""Traffic outside a log: the evidence for it, and its hits on shared prefixes under a policy."""

import numpy as np

from sim.analysis.baseline import BilledBaseline, find_continuations
from sim.analysis.shares import estimate_share
from sim.arrays import Floats, Ints, mark_run_starts
from sim.calibration import OutsideTraffic, ShareEstimate
from sim.engines.gaps import NEVER, Gaps
from sim.engines.plan import Plan
from sim.groups import combine_keys
from sim.uncertainty import Bound
from sim.workload import NONE

_EXPIRY_GRACE = 1.1
"""Entries are often read slightly after their TTL."""
_TURN_GROWTH_QUANTILE = 0.9
_EM_ITERATIONS = 200


def measure_outside_traffic(plan: Plan, read: Ints, expected: Ints) -> OutsideTraffic:
    """Return the share of each layer that was `read` where the log's own requests left it cold."""
    prefixes, gaps, request = plan.prefixes, plan.prefixes.gaps, plan.prefixes.request
    own_ttl_us = prefixes.find_max_by_request(plan.prefix_ttl_us)[request]
    ttl_us = np.maximum(own_ttl_us, plan.prefix_ttl_us[gaps.readable_row])
    is_cold = (own_ttl_us > 0) & (gaps.since_previous > _EXPIRY_GRACE * ttl_us)
    is_cold &= (expected[request] < prefixes.length) & (read <= plan.workload.shared)[request]
    if not (is_hit := is_cold & (read[request] >= prefixes.length)).any():
        return OutsideTraffic()
    # While the log kept another text of this size warm, a hit may be to that one.
    size_key = combine_keys(plan.workload.scope[request], prefixes.length)
    is_cold &= ~is_hit | (Gaps(size_key, plan.workload.time[request]).since_previous > ttl_us)
    is_first_layer = mark_run_starts(request)
    first_layer, later_layers = (
        _estimate_warm_share(plan, read, expected, np.flatnonzero(is_cold & is_selected), ttl_us)
        for is_selected in (is_first_layer, ~is_first_layer)
    )
    return OutsideTraffic(first_layer, later_layers)


def _estimate_warm_share(
    plan: Plan, read: Ints, expected: Ints, accesses: Ints, ttl_us: Ints
) -> ShareEstimate:
    """Return the share of the cold `accesses` that outside traffic kept warm.

    A first read within one TTL of the log's start may follow the same client's earlier requests
    instead. It counts in full for the upper bound, and otherwise as far as that is unlikely.
    """
    workload, prefixes = plan.workload, plan.prefixes
    rows, end = prefixes.request[accesses], prefixes.length[accesses]
    has_parent = (accesses > 0) & (prefixes.request[accesses - 1] == rows)
    start = prefixes.length[accesses - 1] * has_parent
    tokens, warm = end - start, np.clip(read[rows], start, end) - start
    if not warm.any():
        return ShareEstimate()
    is_early = (prefixes.gaps.since_previous[accesses] == NEVER) & (warm > 0)
    is_early &= workload.time[rows] - workload.time[0] <= _EXPIRY_GRACE * ttl_us[accesses]
    certain = ShareEstimate()
    if warm[~is_early].any():
        is_trial = ~is_early & (tokens > 0)
        certain = estimate_share(warm[is_trial], tokens[is_trial], workload.session[rows[is_trial]])
    if not is_early.any():
        return certain

    own = _estimate_own_hit_probability(plan, read, expected, accesses[is_early])
    weights = warm[is_early] / tokens.sum() * (1 - certain.central)
    share = max_share = certain.central + float(weights.sum())
    for _ in range(_EM_ITERATIONS):
        outside = (1 - own) * share
        share = certain.central + float(weights @ (outside / (own + outside)))
    return ShareEstimate(certain.low, share, max(certain.high, max_share))


def _estimate_own_hit_probability(plan: Plan, read: Ints, expected: Ints, accesses: Ints) -> Floats:
    """Return the probability that the client's requests before the log warmed each of `accesses`.

    That is how often the log's own conversations find that prefix warm, by Laplace's rule. A read
    that no other shares, followed by a usual turn's growth, is a conversation in progress.
    """
    prefixes, contexts, key = plan.prefixes, plan.contexts, plan.prefixes.key
    is_opening = ~find_continuations(plan.index)[prefixes.request]
    is_hit = is_opening & (expected[prefixes.request] >= prefixes.length)
    opening_counts = np.bincount(key, is_opening)[key[accesses]]
    probability: Floats = (np.bincount(key, is_hit)[key[accesses]] + 1) / (opening_counts + 2)
    if len(growth := (contexts.length - contexts.reusable_length)[contexts.reusable_length > 0]):
        written = (plan.workload.cached - read)[prefixes.request[accesses]]
        is_usual_turn = written <= np.quantile(growth, _TURN_GROWTH_QUANTILE)
        probability[is_usual_turn & (opening_counts == 1)] = 1
    return probability


def add_outside_hits(
    baseline: BilledBaseline,
    plan: Plan,
    rows: Ints,
    read: Floats,
    simulated: Ints,
    shared: Ints,
    bound: Bound,
) -> Floats:
    """Return `read`, the tokens that `rows` read under `plan`, with the effect of outside traffic.

    `simulated` is what the log's requests alone let them read, and `shared` is their cached prefix.
    The share of hits is the same under any TTL, except at `Bound.UPPER`, where it follows the TTL.
    """
    outside, first_end = baseline.billed.outside_traffic, _find_first_layer_ends(plan)[rows]
    estimates = outside.first_layer, outside.later_layers
    shares = np.array([[share.high if bound else share.central] for share in estimates])
    if bound != Bound.UPPER:
        end = np.minimum(baseline.billed.read[rows], shared)
        return read + _sum_layer_shares(shares, read, end, first_end)
    ratio = baseline.compute_prefix_ratio(plan, rows)
    read = np.where((ratio < 1) & (read <= shared), np.minimum(read, simulated), read)
    gained_shares = 1 - (1 - shares) ** np.maximum(ratio - 1, 0)
    return read + _sum_layer_shares(gained_shares, np.maximum(read, simulated), shared, first_end)


def count_warm_tokens(outside: OutsideTraffic, plan: Plan, read: Ints) -> Floats:
    """Return the tokens past each request's `read` that `outside` is expected to keep warm."""
    shares = np.array([outside.first_layer.central, outside.later_layers.central])
    end = plan.prefixes.find_deepest_length(plan.prefix_tier != NONE)
    return _sum_layer_shares(shares, read, end, _find_first_layer_ends(plan))


def _find_first_layer_ends(plan: Plan) -> Ints:
    return plan.prefixes.find_deepest_length(mark_run_starts(plan.prefixes.request))


def _sum_layer_shares(shares: Floats, start: Floats | Ints, end: Ints, first_end: Ints) -> Floats:
    """Return `shares` of the tokens from `start` to `end`: those to `first_end`, and the rest."""
    in_first_layer = np.maximum(np.minimum(end, first_end) - start, 0)
    in_later_layers = np.maximum(end - np.maximum(start, first_end), 0)
    tokens: Floats = shares[0] * in_first_layer + shares[1] * in_later_layers
    return tokens
