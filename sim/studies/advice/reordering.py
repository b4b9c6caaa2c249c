"""Find a logged block that changes ahead of stable ones, and move it after them.

A prefix tree does not say whether two blocks on different branches are equal. They are taken to be
if they have the same position, layer and size, and are neither messages nor the end of a prompt.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sim.arrays import Ints
from sim.groups import count_children
from sim.logs import MESSAGES
from sim.workload import NONE, Workload

_MAX_POSITIONS = 5
_MIN_VERSIONS = 3
_SIZE_TOLERANCE = 0.02
"""Sizes that are apportioned from a bill differ a little for the same text."""


class MisplacedBlock(NamedTuple):
    versions: Ints
    """The nodes of the block that changes."""
    stable: list[Ints]
    """For each block that follows it unchanged, the node under each version."""


def find_misplaced_blocks(workload: Workload) -> Iterator[MisplacedBlock]:
    """Yield each block with several versions, most of which are followed by the same blocks."""
    tree = workload.tree
    child_counts, size = count_children(tree.parent), _compute_block_sizes(workload)
    is_end = np.bincount(workload.prefix, minlength=len(tree)) > 0
    only_child = np.full(len(tree) + 1, NONE)
    only_child[tree.parent] = np.arange(len(tree))
    only_child = np.where((child_counts[:-1] == 1) & ~is_end, only_child[:-1], NONE)
    could_be_stable = ~is_end & np.array([name != MESSAGES for name in tree.layers])[tree.layer]
    candidates = np.flatnonzero((only_child != NONE) & could_be_stable[only_child])

    version_counts = np.bincount(tree.parent[candidates] + 1)
    for position in np.argsort(-version_counts, kind="stable")[:_MAX_POSITIONS].tolist():
        levels = [candidates[tree.parent[candidates] + 1 == position]]
        while len(levels[0]) >= _MIN_VERSIONS:
            children = only_child[levels[-1]]
            median = children[np.argsort(size[children])[len(children) // 2]]
            is_same_block = (children != NONE) & could_be_stable[children]
            is_same_block &= tree.layer[children] == tree.layer[median]
            is_same_block &= abs(size[children] - size[median]) <= _SIZE_TOLERANCE * size[median]
            if is_same_block.mean() <= 0.5:
                break
            levels = [level[is_same_block] for level in (*levels, children)]
        if levels[1:]:
            yield MisplacedBlock(levels[0], levels[1:])


def move_block(workload: Workload, block: MisplacedBlock) -> Workload:
    """Return `workload` with `block` after its stable blocks. Markers must then be placed again.

    One version's nodes become the stable blocks, and each last stable node becomes its version,
    which keeps the depth and the length of all that follows.
    """
    tree, size = workload.tree, _compute_block_sizes(workload)
    parent, length, layer = tree.parent.copy(), tree.length.copy(), tree.layer.copy()
    private = tree.private.copy()
    smallest = int(np.argmin(sum(size[level] for level in block.stable)))
    chain = np.array([level[smallest] for level in (block.versions, *block.stable)])
    common, moved = chain[:-1], block.stable[-1]
    length[common] = tree.length[chain[1:]] - size[chain[0]]
    layer[common], private[common] = tree.layer[chain[1:]], False
    parent[moved], layer[moved] = common[-1], tree.layer[block.versions]
    tree = replace(tree, parent=parent, length=length, layer=layer, private=private)
    return replace(workload, tree=tree)


def _compute_block_sizes(workload: Workload) -> Ints:
    tree = workload.tree
    sizes: Ints = tree.length - tree.get_lengths(tree.parent)
    return sizes
