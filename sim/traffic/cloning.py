"""The prefixes of a scaled log: which of its original's nodes a copy shares, and which it clones.

A copy clones every private node. A singleton, which only one unit of the log uses, also stands for
the prefixes that the log does not show. Its copies may be new texts, so they give a range.
"""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from sim.arrays import Bools, Floats, Ints, mark_run_starts, take_rows
from sim.groups import combine_keys, find_nearest_known_rows, find_roots
from sim.traffic.offsets import list_ancestors
from sim.uncertainty import OUTER_BOUNDS, Bound
from sim.workload import NONE, AlternativeSharing, PrefixTree, Workload

CloneMasks = dict[Bound, Bools]
"""The nodes that copies clone, in the tree of each bound's sharing, or else in the central tree."""

_MIN_SINGLETON_SHARE = 0.02
"""Singletons with a smaller share of the prompt tokens are treated like other shared nodes."""


def mark_private_nodes(log: Workload) -> CloneMasks:
    """Return the masks under which copies clone only the private nodes of each sharing."""
    masks = {sharing.bound: sharing.tree.private for sharing in log.alternative_sharings}
    return masks | {Bound.CENTRAL: log.tree.private}


def mark_novel_nodes(log: Workload, unit_index: Ints, rng: Generator) -> CloneMasks:
    """Return the masks under which copies also clone singletons: all, the likely share, or none.

    `unit_index` is each row's unit of scaling.
    """
    masks, probability = mark_private_nodes(log), _estimate_novelty(log, unit_index)
    if probability.any():
        masks[Bound.CENTRAL] = _mark_subtrees(log.tree, rng.random(len(log.tree)) < probability)
        masks[Bound.LOWER] = _mark_subtrees(log.tree, probability > 0)
        masks.setdefault(Bound.UPPER, log.tree.private)
    for sharing in log.alternative_sharings:
        if sharing.bound == Bound.LOWER:
            is_singleton = _estimate_novelty(log.with_sharing(sharing), unit_index) > 0
            masks[Bound.LOWER] = _mark_subtrees(sharing.tree, is_singleton)
    return masks


def clone_nodes(workload: Workload, masks: CloneMasks, namespaces: Ints) -> Workload:
    """Return `workload` with the nodes of `masks` cloned for its rows' nonzero `namespaces`."""
    # A copy keeps its original's bill and expected read, so only a changed read is repriced.
    expected_read = workload.billed.expected_read if workload.billed else None
    sharings = {
        bound: AlternativeSharing(bound, workload.tree, workload.prefix, expected_read)
        for bound in (() if workload.markers else OUTER_BOUNDS)  # markers fit only one tree
        if bound in masks and not np.array_equal(masks[bound], masks[Bound.CENTRAL])
    } | {sharing.bound: sharing for sharing in workload.alternative_sharings}
    alternatives = []
    for bound, sharing in sharings.items():
        prefix = _update_versions(workload, sharing, is_copy=namespaces > 0)
        tree, (prefix,) = _clone_tree(sharing.tree, masks[bound], (prefix, namespaces))
        alternatives.append(replace(sharing, tree=tree, prefix=prefix))
    uses, markers = [(workload.prefix, namespaces)], workload.markers
    if markers:
        uses.append((markers.node, namespaces[markers.request]))
    tree, nodes = _clone_tree(workload.tree, masks[Bound.CENTRAL], *uses)
    return replace(
        workload,
        tree=tree,
        prefix=nodes[0],
        markers=markers and replace(markers, node=nodes[1]),
        alternative_sharings=tuple(alternatives),
    )


def _update_versions(workload: Workload, sharing: AlternativeSharing, is_copy: Bools) -> Ints:
    """Return the nodes of `sharing`, where a copy has the version that is current at its new time.

    Copies are placed by the central tree, so they outlive versions that only `sharing` has.
    """
    tree, prefix = sharing.tree, sharing.prefix
    is_version = np.append(tree.changed != NONE, False)
    if not is_version.any():
        return prefix
    central = np.empty(len(tree) + 1, dtype=np.int64)
    central[prefix] = workload.prefix
    is_version[prefix[central[prefix] != workload.prefix]] = False  # it is no part of one text
    keys = combine_keys(workload.prefix, tree.get_lengths(prefix))
    donor = find_nearest_known_rows(keys, is_version[prefix] & ~is_copy)
    return np.where(is_version[prefix] & is_copy & (donor != NONE), prefix[donor], prefix)


def _estimate_novelty(log: Workload, unit_index: Ints) -> Floats:
    """Return, for each node, the probability that a copy of its user has a new text instead.

    By Good-Turing, a singleton recurs 2 * N2 / N1 times in as much traffic again, where Nk counts
    the nodes at its depth that k units use. At least one singleton is taken not to recur.
    """
    tree, probability = log.tree, np.zeros(len(log.tree))
    # A version is shared by all the traffic of its time, however little that was.
    is_variant = ~tree.private & (tree.changed == NONE)
    if tree.blockwise or np.count_nonzero(is_variant) < 2:
        return probability
    unit_count = int(unit_index.max()) + 1
    for ancestors in list_ancestors(tree, log.prefix):
        rows = np.flatnonzero(np.append(is_variant, False)[ancestors])
        nodes, units = ancestors[rows], unit_index[rows]
        pairs = np.sort(nodes * unit_count + units)
        user_counts = np.bincount(pairs[mark_run_starts(pairs)] // unit_count, minlength=len(tree))
        is_singleton = user_counts == 1
        singleton_nodes = nodes[is_singleton[nodes]]
        tokens = tree.length[singleton_nodes] - tree.get_lengths(tree.parent[singleton_nodes])
        if tokens.sum() > _MIN_SINGLETON_SHARE * log.total_prompt_tokens:
            singleton_count = is_singleton.sum()
            new_count = max(singleton_count - 2 * np.count_nonzero(user_counts == 2), 1)
            probability[is_singleton] = new_count / singleton_count
    return probability


def _mark_subtrees(tree: PrefixTree, is_new: Bools) -> Bools:
    """Return the private nodes of `tree`, the nodes that are new, and their descendants."""
    return tree.private | is_new[find_roots(tree.parent, ~is_new)] if is_new.any() else tree.private


def _clone_tree(
    tree: PrefixTree, is_cloned: Bools, *uses: tuple[Ints, Ints]
) -> tuple[PrefixTree, list[Ints]]:
    """Return `tree` with a clone of each marked node in every namespace that uses it.

    Each of `uses` is a pair of nodes and their namespaces, and the list has those nodes remapped.
    The paths of the first pair must include all the others.
    """
    if not is_cloned.any():
        return tree, [nodes for nodes, _ in uses]
    node_count, is_cloned = len(tree), np.append(is_cloned, False)
    originals, rank = np.flatnonzero(is_cloned), np.cumsum(is_cloned) - 1
    original_count = len(originals)

    def find_clones(nodes: Ints, namespaces: Ints) -> tuple[Ints, Ints]:
        """Return the indexes of the `nodes` that need a clone, and their (namespace, rank) keys."""
        indexes = np.flatnonzero(is_cloned[nodes] & (namespaces > 0))
        return indexes, namespaces[indexes] * original_count + rank[nodes[indexes]]

    is_used = np.zeros((int(uses[0][1].max(initial=0)) + 1) * original_count, dtype=np.bool_)
    _, keys = find_clones(*uses[0])
    while len(keys := keys[~is_used[keys]]):
        is_used[keys] = True
        parents = tree.parent[originals[keys % original_count]]
        _, keys = find_clones(parents, keys // original_count)
    clone_keys = np.flatnonzero(is_used)

    def remap_nodes(nodes: Ints, namespaces: Ints) -> Ints:
        indexes, keys = find_clones(nodes, namespaces)
        nodes = nodes.copy()
        nodes[indexes] = node_count + np.searchsorted(clone_keys, keys)
        return nodes

    source_nodes = np.append(np.arange(node_count), originals[clone_keys % original_count])
    node_namespaces = np.append(np.zeros(node_count, int), clone_keys // original_count)
    columns: dict[str, Any] = {
        field.name: take_rows(column, source_nodes)
        for field in fields(PrefixTree)
        if isinstance(column := getattr(tree, field.name), np.ndarray)
    }
    columns["parent"] = remap_nodes(columns["parent"], node_namespaces)
    return replace(tree, **columns), [remap_nodes(*pair) for pair in uses]
