"""Markers for a block log, placed by a rule that a client can follow without seeing ahead.

the end of the part that requests share, and the first node at which that part forks
the last block, in traffic that has conversations
the end of the previous turn, where that is beyond the lookback
"""

from dataclasses import replace

import numpy as np

from sim.arrays import Bools, Ints, make_constant, mark_run_starts
from sim.engines.reuse_index import CacheConfig, PrefixAccesses
from sim.groups import count_children, find_previous_rows, find_roots
from sim.workload import NONE, Markers, PrefixTree, Workload

_MIN_SHARED_FRACTION = 0.5
_MIN_CONTINUED_FRACTION = 0.2
"""A marker on the last block pays once about this fraction of requests is continued."""


def place_markers(workload: Workload, cache: CacheConfig) -> Workload:
    """Return `workload` with new markers. They have no TTL, so `as-sent` ignores them."""
    tree = workload.tree
    accesses = PrefixAccesses(replace(workload, markers=None), make_constant(0, len(workload)))
    request, node = accesses.request, accesses.node
    is_shared, is_last = _find_shared_nodes(tree, node)[node], np.roll(mark_run_starts(request), -1)
    min_tokens = np.array(cache.min_prefix_tokens)[accesses.gather_column(workload.model)]

    is_marked = is_shared & (is_last | ~np.roll(is_shared, -1))
    is_fork = count_children(tree.parent)[node] > 1
    forks = np.flatnonzero(is_shared & is_fork & (accesses.length >= min_tokens))
    is_marked[forks[mark_run_starts(request[forks])]] = True

    root = np.where(is_shared, node, NONE)[mark_run_starts(request)]
    is_history = _find_conversational_requests(workload, root)[request] & ~is_shared
    is_closing = is_history & is_last
    if lookback := cache.rules.lookback:
        rows = np.flatnonzero(is_history & ~is_last & _find_earlier_ends(workload, request, node))
        rows = rows[np.roll(mark_run_starts(request[rows]), -1)]
        distance = tree.position[workload.prefix[request[rows]]] - tree.position[node[rows]]
        is_closing[rows[distance >= lookback]] = True
    rows = np.flatnonzero(is_marked | is_closing)
    markers = Markers(request[rows], node[rows], np.full(len(rows), NONE), is_closing[rows], ())
    return replace(workload, markers=markers)


def _find_shared_nodes(tree: PrefixTree, accessed_nodes: Ints) -> Bools:
    """Return which nodes are in a position where most requests share their block.

    The position decides, since a client cannot know which document will be requested again.
    """
    position = tree.parent[accessed_nodes] + 1
    access_counts = np.bincount(position, minlength=len(tree) + 1)
    shared_counts = np.bincount(position, ~tree.private[accessed_nodes], minlength=len(tree) + 1)
    is_shared = (shared_counts >= _MIN_SHARED_FRACTION * access_counts)[tree.parent + 1]
    is_shared_from_root: Bools = is_shared[find_roots(tree.parent, is_joined=is_shared)]
    return is_shared_from_root


def _find_conversational_requests(workload: Workload, root: Ints) -> Bools:
    """Return, for each request, whether enough of those with its `root` continue an earlier one."""
    is_later_turn = find_previous_rows(workload.session + 1) != NONE
    later_counts, request_counts = np.bincount(root + 1, is_later_turn), np.bincount(root + 1)
    return (later_counts >= _MIN_CONTINUED_FRACTION * request_counts)[root + 1]


def _find_earlier_ends(workload: Workload, request: Ints, node: Ints) -> Bools:
    """Return which accesses are to a node at which an earlier request's prompt ended."""
    first_request = np.full(len(workload.tree), len(workload))
    np.minimum.at(first_request, workload.prefix, np.arange(len(workload)))
    return first_request[node] < request
