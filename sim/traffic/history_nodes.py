"""Compacted histories in a log of blocks, whose conversations are paths of the prefix tree."""

from dataclasses import replace
from typing import Any

import numpy as np

from sim.arrays import Ints, mark_run_starts
from sim.groups import combine_keys
from sim.traffic.log_edits import find_layer_nodes
from sim.workload import NONE, Markers, PrefixTree, Workload


def find_entry_tokens(log: Workload) -> Ints:
    """Return the tokens up to each request's last marker or, in a hash trace, its last block."""
    if not log.markers:
        return log.shared
    tokens = np.zeros(len(log), dtype=np.int64)
    np.maximum.at(tokens, log.markers.request, log.tree.length[log.markers.node])
    return tokens


def branch_histories(log: Workload, rows: Ints, epoch: Ints, entry_tokens: Ints) -> Workload:
    """Return `log` with a new node of `entry_tokens` for each of `rows`, which go by epoch.

    A node extends that of the previous turn, unless it starts an epoch or is shorter.
    """
    tree, layer_node = log.tree, find_layer_nodes(log.tree, has_history=True)[log.prefix[rows]]
    length = np.maximum(entry_tokens[rows], tree.get_lengths(layer_node))
    is_root = mark_run_starts(combine_keys(epoch[rows], layer_node)) | (length < np.roll(length, 1))
    index = np.arange(len(rows))
    steps = 1 + index - np.maximum.accumulate(index * is_root)
    added = {
        "parent": np.where(is_root, layer_node, len(tree) + index - 1),
        "length": length,
        "depth": np.append(tree.depth, NONE)[layer_node] + steps,
        "position": np.append(tree.position, NONE)[layer_node] + steps,
        "private": np.ones(len(rows), dtype=np.bool_),
        **{name: getattr(tree, name)[log.prefix[rows]] for name in ("layer", "marked", "changed")},
    }
    columns: dict[str, Any] = {
        name: np.append(getattr(tree, name), values) for name, values in added.items()
    }
    prefix = log.prefix.copy()
    prefix[rows] = len(tree) + index
    markers = log.markers and _move_markers(log.markers, tree, prefix)
    return replace(log, tree=replace(tree, **columns), prefix=prefix, markers=markers)


def _move_markers(markers: Markers, tree: PrefixTree, prefix: Ints) -> Markers:
    """Return `markers` with a request's last one on its `prefix`, if that is not in `tree`."""
    is_moved = (prefix[markers.request] >= len(tree)) & tree.private[markers.node]
    is_kept = ~is_moved | (np.diff(markers.request, append=NONE) != 0)
    node = np.where(is_moved, prefix[markers.request], markers.node)
    columns = markers.request, node, markers.ttl, markers.closing
    request, node, ttl, closing = (column[is_kept] for column in columns)
    return Markers(request, node, ttl, closing, markers.ttls)
