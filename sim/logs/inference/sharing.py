"""The prefix tree of a billed log: the most likely one, and others that the bills allow."""

from dataclasses import dataclass

import numpy as np

from sim.arrays import Bools, Ints
from sim.groups import broadcast_any, broadcast_min, combine_keys, find_modes, rank_keys
from sim.logs.inference.id_sizes import add_id_layers
from sim.logs.inference.imputation import LayerMixture
from sim.logs.inference.layers import Layers, find_layers
from sim.logs.inference.threads import Threads
from sim.logs.inference.trials import Trials
from sim.logs.inference.variants import infer_variants
from sim.logs.inference.versions import infer_versions
from sim.uncertainty import OUTER_BOUNDS, Bound
from sim.workload import NONE, PrefixTree

_LAYER_NAMES = ("prefix", "second layer", "third layer")
_SIZE_BIN_RATIO = 1.1
_MIN_TRIALS = 3
"""A cohort whose threads missed one another this often, and never hit, shares nothing."""


@dataclass(frozen=True, eq=False)
class Sharing:
    tree: PrefixTree
    node: Ints
    """For each thread."""
    is_sampled: Bools
    """The thread's text was drawn from several of its size."""

    def get_row_nodes(self, threads: Threads, cacheable: Ints) -> Ints:
        """Return each request's deepest node that fits in its `cacheable` tokens."""
        node, length = self.node[threads.row_thread], np.append(self.tree.length, 0)
        while len(rows := np.flatnonzero(length[node] > cacheable)):
            node[rows] = self.tree.parent[node[rows]]
        return node

    def is_equal(self, other: "Sharing") -> bool:
        return (
            np.array_equal(self.node, other.node)
            and np.array_equal(self.tree.parent, other.tree.parent)
            and np.array_equal(self.tree.length, other.tree.length)
        )


def infer_sharing(
    threads: Threads, midnight_ms: int
) -> tuple[Sharing, dict[Bound, Sharing], Bools]:
    """Return the most likely sharing, its distinct bounds, and the unidentifiable threads."""
    layers = find_layers(threads)
    is_unidentifiable = _mark_unidentifiable(threads, layers)
    mixture = LayerMixture(threads, layers)

    def build_sharing(bound: Bound) -> Sharing:
        complete = mixture.impute_layers(bound)
        if bound and is_unidentifiable.any():
            complete = _bound_unidentifiable(threads, complete, is_unidentifiable, bound)
        return _build_sharing(threads, add_id_layers(threads, complete, bound), bound, midnight_ms)

    central, bounds = build_sharing(Bound.CENTRAL), {b: build_sharing(b) for b in OUTER_BOUNDS}
    distinct = {bound: other for bound, other in bounds.items() if not other.is_equal(central)}
    return central, distinct, is_unidentifiable


def _mark_unidentifiable(threads: Threads, layers: Layers) -> Bools:
    """Return the threads of cohorts with no known prefix and too few overlaps to rule one out."""
    cohort = threads.cohort
    has_no_layer = ~broadcast_any(cohort, layers.known_layer != NONE)
    if not has_no_layer.any():
        return has_no_layer
    trial_counts = np.bincount(cohort, threads.count_holders(cohort, cohort, threads.start_ms) > 0)
    is_untested: Bools = (trial_counts < _MIN_TRIALS) & (np.bincount(cohort) > 1)
    return has_no_layer & is_untested[cohort]


def _bound_unidentifiable(threads: Threads, layers: Layers, mask: Bools, bound: Bound) -> Layers:
    """Return `layers`, where the threads in `mask` share nothing, or all that their sizes allow."""
    has_id, sizes = threads.prefix_id != NONE, threads.max_shared
    if bound == Bound.LOWER:  # each caches a prefix that no other reads
        rows = np.flatnonzero(mask & ~has_id)
        return layers.add_layers(threads, rows, sizes[rows], is_unseen=True)
    # All share their cohort's shortest prompt, and then the shortest of nearly their own size.
    size_bin = (np.log1p(sizes) / np.log(_SIZE_BIN_RATIO)).astype(np.int64)
    by_size = rank_keys(combine_keys(threads.cohort, size_bin))
    for keys, is_selected in (threads.cohort, mask), (by_size, mask & ~has_id):
        shortest = broadcast_min(keys, sizes)
        # An id's own layer must fit after the common one.
        length = np.where(has_id, shortest / _SIZE_BIN_RATIO, shortest).astype(np.int64)
        rows = np.flatnonzero(is_selected & (length > layers.get_lengths(layers.known_layer)))
        layers = layers.add_layers(threads, rows, length[rows])
    return layers


def _build_sharing(threads: Threads, layers: Layers, bound: Bound, midnight_ms: int) -> Sharing:
    deepest_layer, (node, parent) = layers.known_layer, np.full((2, len(threads)), NONE)
    is_sampled, has_id = np.zeros(len(threads), dtype=np.bool_), threads.prefix_id != NONE
    node_table = np.empty((5, 0), dtype=np.int64)
    for depth, layer in enumerate(layers.build_paths(deepest_layer)):
        if not len(rows := np.flatnonzero(layer != NONE)):
            break
        length, is_unseen = layers.get_lengths(layer), np.append(layers.is_unseen, False)[layer]
        id_key = np.where(layer == deepest_layer, threads.id_key, NONE)
        key = rank_keys(combine_keys(node, layer, id_key))
        trials = Trials(
            threads,
            layer,
            length,
            family=rank_keys(combine_keys(threads.scope, parent, is_unseen)),
            key=np.where(layer == NONE, NONE, key),
            is_hit=threads.read >= length,
            is_eligible=(threads.read >= layers.get_lengths(parent)) & (threads.ttl_ms > 0),
            has_id=id_key != NONE,
        )
        version = infer_versions(trials, bound, midnight_ms)
        variant, is_layer_sampled = infer_variants(trials.split_keys(version), bound)
        if len(inner_rows := np.flatnonzero(has_id & (id_key == NONE) & is_layer_sampled)):
            # An id stands for all the text up to its end.
            ids = threads.id_key[inner_rows]
            usual = find_modes(ids, variant[inner_rows], len(threads))[0][ids]
            variant[inner_rows] = np.where(usual == NONE, variant.max() + 1 + ids, usual)
        if bound == Bound.LOWER:
            variant[is_unseen & ~trials.is_hit] = NONE
        is_private = variant == NONE
        variant = np.where(is_private, variant.max() + 1 + np.arange(len(threads)), variant)
        text_key = combine_keys(key[rows], version[rows], variant[rows])
        _, first, text_index = np.unique(text_key, return_index=True, return_inverse=True)
        first = rows[first]
        changed = np.where(version[first] > 0, depth, NONE)
        columns = node[first], length[first], np.full(len(first), depth), changed, is_private[first]
        node[rows] = node_table.shape[1] + text_index
        node_table, parent = np.hstack([node_table, np.array(columns)]), layer
        is_sampled |= is_layer_sampled | is_unseen
    return Sharing(_build_tree(*node_table), node, is_sampled)


def _build_tree(
    parent: Ints, length: Ints, depth: Ints, changed: Ints, private: Ints
) -> PrefixTree:
    """Return the tree of these columns, in which nodes inherit `changed` and `private`."""
    for level in range(1, len(_LAYER_NAMES)):
        rows = np.flatnonzero(depth == level)
        inherited = changed[parent[rows]]
        changed[rows] = np.where(inherited == NONE, changed[rows], inherited)
        private[rows] |= private[parent[rows]]
    names = _LAYER_NAMES[: int(depth.max(initial=0)) + 1]
    columns = {"depth": depth, "layer": depth, "changed": changed, "private": private}
    return PrefixTree.build(parent, length, layers=names, blockwise=False, **columns)
