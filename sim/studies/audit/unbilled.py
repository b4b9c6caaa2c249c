"""Extending the workload that was inferred from earlier bills to requests whose bills are hidden.

Inference needs a request's read. Without it, a turn is linked by its ids or its size, and a new
conversation takes the prefix of the earlier one that began most alike.
"""

from bisect import bisect_left, bisect_right, insort
from collections import defaultdict
from dataclasses import replace

import numpy as np

from sim.arrays import Ints, argsort_stable
from sim.groups import combine_keys, find_nearest_known_rows, find_previous_rows, rank_keys
from sim.limits import MAX_TOKENS
from sim.logs import Calls
from sim.logs.inference.bills import Bills, build_bills
from sim.logs.inference.links import link_turns
from sim.logs.selection import take_calls
from sim.rules import CacheRules
from sim.workload import NONE, Billed, PrefixTree, Workload

_GROWTH_QUANTILES = 0.002, 0.998


def hide_bills(bills: Bills, rows: Ints, known_count: int, rules: CacheRules) -> Calls:
    """Return the calls of `rows`, where all but the first `known_count` read nothing.

    Those write all that they cache, with the TTL of their last breakpoint.
    """
    calls, is_known = take_calls(bills.calls, rows), np.arange(len(rows)) < known_count
    write, written = bills.cached[rows] * ~bills.hides_writes[rows], {}
    for index, tier in enumerate(rules.tiers):
        billed_write = bills.written[tier.name][rows] if tier.name in bills.written else 0
        hidden_write = write * (bills.end_tier[rows] == index)
        written[tier.name] = np.where(is_known, billed_write, hidden_write)
    uncached = np.where(is_known, calls.uncached, bills.prompt[rows] - write)
    return replace(calls, uncached=uncached, read=calls.read * is_known, written=written)


def extend_workload(
    history: Workload | None, calls: Calls, cached: Ints, rules: CacheRules
) -> Workload:
    """Return the workload of `calls`, which are the rows of `history` and then hidden bills.

    `cached` is the tokens up to each row's last breakpoint.
    """
    bills = build_bills(calls, [rules] * len(calls.model.names))
    if history:
        bills = replace(bills, calls=replace(calls, parent=_link_by_size(history, bills, cached)))
    links, tier_names = link_turns(bills), tuple(tier.name for tier in rules.tiers)
    billed = Billed(calls.read, {}, bills.end_tier, tier_names)
    tree, prefix = PrefixTree.build(), np.full(len(calls), NONE)
    if history:
        billed = _extend_billed(history, bills, billed)
        tree, prefix = _assign_prefixes(history, bills, links.thread, cached)
    return Workload.build(
        calls.time,
        bills.prompt,
        prefix=prefix,
        context=np.where(cached > tree.get_lengths(prefix), links.context, NONE),
        cached=cached,
        conversation=links.thread,
        model=calls.model.codes,
        models=calls.model.names,
        workspace=calls.workspace,
        tree=tree,
        billed=billed,
    )


def _extend_billed(history: Workload, bills: Bills, billed: Billed) -> Billed:
    """Return `billed` with the calibration of `history`, and its latest policy for each TTL."""
    assert history.billed
    is_known = (np.arange(len(bills)) < len(history)) & (bills.cached > 0)
    source = find_nearest_known_rows(combine_keys(bills.cohort, bills.end_tier), is_known)
    known_policy = len(billed.policies) + history.billed.policy[source]
    return replace(
        billed,
        policy=np.where(source == NONE, billed.policy, known_policy),
        policies=(*billed.policies, *history.billed.policies),
        stray_misses=history.billed.stray_misses,
        outside_traffic=history.billed.outside_traffic,
    )


def _link_by_size(history: Workload, bills: Bills, cached: Ints) -> Ints:
    """Return each row's parent. A hidden row without ids takes the turn that it best extends.

    That is the live turn, which no other has continued, after which its growth is the least of
    those seen in `history`.
    """
    calls, start = bills.calls, len(history)
    parent, total_tokens = calls.parent.copy(), bills.prompt + calls.output
    previous = np.where(history.context == NONE, NONE, find_previous_rows(history.context + 1))
    turns = np.flatnonzero(previous != NONE)
    is_free = (calls.conversation == NONE) & (parent == NONE) & (cached > 0)
    if not (len(turns) and is_free[start:].any()):
        return parent
    growth = bills.prompt[turns] - total_tokens[previous[turns]]
    min_growth, max_growth = np.quantile(growth, _GROWTH_QUANTILES).tolist()
    expiry_us = calls.time + bills.get_ttls_us(bills.end_tier)
    is_free[previous[turns]] = False
    rows = np.flatnonzero(is_free & (expiry_us >= calls.time[start]))
    columns = combine_keys(bills.scope, calls.session), calls.time, bills.prompt, total_tokens
    tails_by_key: dict[int, list[tuple[int, int]]] = defaultdict(list)
    for row, key, time_us, prompt, tokens in zip(
        rows.tolist(), *(column[rows].tolist() for column in columns), strict=True
    ):
        tails = tails_by_key[key]
        low = bisect_left(tails, (prompt - max_growth,))
        high = bisect_right(tails, (prompt - min_growth, row)) if row >= start else low
        for index in range(high - 1, low - 1, -1):
            if expiry_us[source := tails.pop(index)[1]] >= time_us:
                parent[row] = source
                break
        insort(tails, (tokens, row))
    return parent


def _assign_prefixes(
    history: Workload, bills: Bills, thread: Ints, cached: Ints
) -> tuple[PrefixTree, Ints]:
    """Return the tree of `history` with nodes for new prefixes, and each row's node."""
    calls, tree, start = bills.calls, history.tree, len(history)
    prefix = np.append(history.prefix, np.full(len(bills) - start, NONE))
    first_rows = np.flatnonzero(thread == np.arange(len(bills)))
    donors, rows = first_rows[prefix[first_rows] != NONE], first_rows[first_rows >= start]
    donor = _find_donors(combine_keys(bills.cohort, calls.prefix), cached, donors, rows)
    has_new_id = (donor == NONE) & (calls.prefix[rows] != NONE)
    donor = np.where(donor == NONE, _find_donors(bills.cohort, cached, donors, rows), donor)
    node = prefix[rows] = np.where(donor == NONE, NONE, prefix[donor])

    # A new id is a new text. So is a new size, in requests that cache nothing but a prefix.
    overhang = cached[donor] - tree.get_lengths(node)
    length = np.where(node == NONE, 0, cached[rows] - overhang)
    is_new = has_new_id | ((overhang == 0) & (cached[rows] != cached[donor]))
    stated_length = np.minimum(calls.prefix_tokens[rows], cached[rows])
    length = np.where(has_new_id & (stated_length > 0), stated_length, length)
    parent = np.append(tree.parent, NONE)[node]
    new = np.flatnonzero(is_new & (length > tree.get_lengths(parent)))
    ids = calls.prefix[rows[new]]
    keys = combine_keys(bills.scope[rows[new]], ids, length[new] * (ids == NONE))
    _, first, index = np.unique(keys, return_index=True, return_inverse=True)
    prefix[rows[new]] = len(tree) + index
    tree = PrefixTree.build(
        np.append(tree.parent, parent[new[first]]), np.append(tree.length, length[new[first]])
    )

    prefix[start:] = prefix[thread[start:]]
    while len(too_long := np.flatnonzero(tree.get_lengths(prefix) > cached)):
        prefix[too_long] = tree.parent[prefix[too_long]]
    return tree, prefix


def _find_donors(keys: Ints, size: Ints, donors: Ints, rows: Ints) -> Ints:
    """Return, for each of `rows`, the one of `donors` with its key and the nearest size, or NONE.

    Ties are drawn at random, so that texts of one size keep their popularity.
    """
    if not len(donors):
        return np.full(len(rows), NONE)
    position = rank_keys(keys) * 2 * (MAX_TOKENS + 1) + size
    donors = donors[argsort_stable(position[donors])]
    sorted_positions, targets = position[donors], position[rows]
    index = np.searchsorted(sorted_positions, targets)
    below, above = (sorted_positions.take(i, mode="clip") for i in (index - 1, index))
    nearest = np.where(abs(targets - below) < abs(above - targets), below, above)
    low, high = (np.searchsorted(sorted_positions, nearest, side) for side in ("left", "right"))
    draws = np.random.default_rng(0).random(len(size))[rows]
    donor = donors[low + (draws * (high - low)).astype(np.int64)]
    return np.where(keys[donor] == keys[rows], donor, NONE)
