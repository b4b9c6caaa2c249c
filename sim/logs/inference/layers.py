"""Finding the sizes of shared prefixes, their nesting, and the threads known to have them.

A request without a history can only read a shared prefix. Its read therefore shows that prefix's
size, and that an earlier thread wrote the same prefix.
"""

from dataclasses import dataclass

import numpy as np
from propcache.api import cached_property

from sim.arrays import Bools, Ints
from sim.groups import combine_keys, find_modes, rank_keys
from sim.limits import MAX_TOKENS
from sim.logs.inference.threads import Threads
from sim.rules import MAX_POLICY_LAYERS
from sim.workload import NONE

_MAX_WRITER_CANDIDATES = 32
"""The number of recent threads that are considered as the writer of a prefix."""
_MIN_SIMILAR_THREADS = 3
_MAX_OUTLIER_RATIO = 0.03
TOKEN_STRIDE = MAX_TOKENS + 1


@dataclass(frozen=True, eq=False)
class Layers:
    """A layer is a prefix size in one scope. It may turn out to have several variants."""

    length: Ints
    parent: Ints
    known_layer: Ints
    """For each thread, the deepest layer that it is known to have, or NONE."""
    is_unseen: Bools
    """No bill shows the layer, which first prompts of similar sizes only suggest."""

    @classmethod
    def from_bills(cls, length: Ints, parent: Ints, known_layer: Ints) -> "Layers":
        return cls(length, parent, known_layer, np.zeros(len(length), dtype=np.bool_))

    @cached_property
    def is_terminal(self) -> Bools:
        """Whether each layer has no deeper one, but for outliers such as forked conversations."""
        counts = np.bincount(self.known_layer + 1, minlength=len(self.length) + 1)[1:]
        deeper_counts = np.bincount(self.parent + 1, counts, len(self.length) + 1)[1:]
        return deeper_counts <= _MAX_OUTLIER_RATIO * counts

    def get_lengths(self, layers: Ints) -> Ints:
        """Return the `length` of each of `layers`, or 0 for NONE."""
        return np.append(self.length, 0)[layers]

    def is_extension_of(self, layers: Ints, ancestors: Ints) -> Bools:
        """Return whether each of `layers` is, or begins with, its layer in `ancestors`, or NONE."""
        parent = np.append(self.parent, NONE)
        is_extension: Bools = (layers == ancestors) | (ancestors == NONE)
        for _ in range(MAX_POLICY_LAYERS - 1):
            is_extension |= (layers := parent[layers]) == ancestors
        return is_extension

    def add_layers(
        self, threads: Threads, rows: Ints, length: Ints, is_unseen: bool = False
    ) -> "Layers":
        """Return these layers, where the threads `rows` have new ones of `length` tokens.

        A new layer follows its thread's known one, or else what its cohort's layers mostly follow.
        """
        known, parents = self.known_layer.copy(), np.append(self.parent, NONE)
        complete = np.flatnonzero(np.append(self.is_terminal, False)[known])
        usual = find_modes(threads.cohort[complete], parents[known[complete]], threads.cohort_count)
        parent = np.where(known[rows] == NONE, usual[0][threads.cohort[rows]], known[rows])
        is_too_deep = self.build_paths(parent)[-1] != NONE
        parent = np.where(is_too_deep, parents[parent], parent)
        while (is_too_long := (parent != NONE) & (self.get_lengths(parent) >= length)).any():
            parent = np.where(is_too_long, parents[parent], parent)
        keys = combine_keys(threads.scope[rows], parent, length)
        _, first, index = np.unique(keys, return_index=True, return_inverse=True)
        known[rows] = len(self.length) + index
        return Layers(
            np.append(self.length, length[first]),
            np.append(self.parent, parent[first]),
            known,
            np.append(self.is_unseen, np.full(len(first), is_unseen)),
        )

    def build_paths(self, deepest_layer: Ints) -> Ints:
        """Return each thread's layer or NONE, by depth and thread, down to its `deepest_layer`."""
        parent = np.append(self.parent, NONE)
        ancestors = [deepest_layer]
        for _ in range(MAX_POLICY_LAYERS - 1):
            ancestors.append(parent[ancestors[-1]])
        table = np.array(ancestors)
        steps = (table != NONE).sum(axis=0) - 1 - np.arange(MAX_POLICY_LAYERS)[:, None]
        return np.where(steps < 0, NONE, np.take_along_axis(table, np.maximum(steps, 0), axis=0))


def find_layers(threads: Threads) -> Layers:
    intervals = threads.intervals
    max_read = np.where(threads.has_stated_size, threads.prefix_end, MAX_TOKENS)[intervals.thread]
    read = intervals.read * (intervals.read <= max_read)
    # The evidence for a size is an interval's read or a thread's prefix end.
    evidence_thread = np.append(intervals.thread, np.arange(len(threads)))
    tokens = np.append(read, threads.prefix_end)
    keys = threads.scope[evidence_thread] * TOKEN_STRIDE + tokens
    layer_keys = np.unique(keys[tokens > 0])
    evidence_layer = np.where(tokens > 0, np.searchsorted(layer_keys, keys), NONE)
    known = np.full(len(threads), NONE)
    np.maximum.at(known, evidence_thread, evidence_layer)
    scope, length = np.divmod(layer_keys, TOKEN_STRIDE)
    if not len(layer_keys):
        return Layers.from_bills(length, length, known)

    read_layer, end_layer = np.split(evidence_layer, [len(read)])
    known = _share_by_id(threads, known, length)
    writers, written_layer = _find_writers(threads, known, read_layer, length)
    is_shared = _mark_shared(threads, read_layer, np.append(written_layer, end_layer), len(length))
    np.maximum.at(known, writers, written_layer)
    known[~np.append(is_shared, True)[known]] = NONE
    known = _share_by_id(threads, known, length)
    parent = _find_parents(threads, known, read_layer, scope, length)
    return Layers.from_bills(length, parent, known)


def _share_by_id(threads: Threads, known: Ints, length: Ints) -> Ints:
    """Return `known`, where each thread has the deepest layer of any thread with its prefix id."""
    if not (has_id := threads.id_key != NONE).any():
        return known
    deepest_by_id = np.full(len(threads) + 1, NONE)
    np.maximum.at(deepest_by_id, threads.id_key, known)
    deepest = deepest_by_id[threads.id_key]
    fits = np.append(length, 0)[deepest] <= threads.max_shared
    return np.where(has_id & fits & ~threads.has_stated_size, deepest, known)


def _find_writers(
    threads: Threads, known: Ints, read_layer: Ints, length: Ints
) -> tuple[Ints, Ints]:
    """Return the likely writer, and the layer, of each read that no known holder explains."""
    intervals = threads.intervals
    readers = np.flatnonzero(read_layer != NONE)
    holder_counts = threads.count_holders(known, read_layer[readers], intervals.start_ms[readers])
    readers = readers[holder_counts == 0]
    scope = threads.scope[intervals.thread]
    order = np.argsort(scope, kind="stable")
    indexes = np.argsort(order)[readers, None] - np.arange(1, _MAX_WRITER_CANDIDATES + 1)
    candidates = order[np.maximum(indexes, 0)]
    thread, layer = intervals.thread[candidates], read_layer[readers, None]
    is_possible = (
        (indexes >= 0)
        & (scope[candidates] == scope[readers, None])
        & (intervals.expiry_ms[candidates] >= intervals.start_ms[readers, None])
        & (known[thread] < layer)
        & (threads.max_shared[thread] >= length[layer])
        & ~threads.has_stated_size[thread]
    )
    # The likeliest has no other known layer, the reader's cohort, and the fewest further tokens.
    is_other_cohort = threads.cohort[thread] != threads.cohort[intervals.thread[readers, None]]
    costs = (2 * known[thread] + 2 + is_other_cohort) * TOKEN_STRIDE + threads.max_shared[thread]
    best = np.where(is_possible, costs, 2**62).argmin(axis=1)
    explained = np.flatnonzero(is_possible.any(axis=1))
    return thread[explained, best[explained]], read_layer[readers[explained]]


def _mark_shared(threads: Threads, read_layer: Ints, certain_layers: Ints, count: int) -> Bools:
    """Return whether each of `count` layers is a shared prefix.

    A size that is read only at the start of a long log is the history of an older conversation.
    """
    start_ms, ttl_ms = threads.intervals.start_ms, threads.ttl_ms[threads.intervals.thread]
    is_evidence = (start_ms > ttl_ms) | (start_ms[-1] < 10 * ttl_ms)
    if (threads.id_key != NONE).any():
        is_evidence |= threads.count_readable_holders(threads.id_key)[threads.intervals.thread] > 0
    layers = np.append(read_layer[is_evidence], certain_layers)
    return np.bincount(layers + 1, minlength=count + 1)[1:] > 0


def _find_parents(
    threads: Threads, known: Ints, read_layer: Ints, scope: Ints, length: Ints
) -> Ints:
    """Return each layer's parent, or NONE.

    That is the layer which its writers read instead, unless as many missed it while it was cached.
    """
    intervals, layer_count = threads.intervals, len(length)
    layer, start_ms = known[intervals.thread], intervals.start_ms
    is_partial_hit = (read_layer != NONE) & (read_layer < layer)
    is_partial_hit &= ~threads.has_uncertain_link[intervals.thread]
    parent, votes = find_modes(layer[is_partial_hit], read_layer[is_partial_hit], layer_count)
    is_first_interval = start_ms == threads.start_ms[intervals.thread]
    misses = np.flatnonzero((layer != NONE) & (intervals.read == 0) & is_first_interval)

    def count_contradictions(candidate_parent: Ints) -> Ints:
        holders = threads.count_holders(known, candidate_parent[layer[misses]], start_ms[misses])
        return np.bincount(layer[misses[holders > 0]], minlength=layer_count)

    parent[votes <= count_contradictions(parent)] = NONE
    nested = np.flatnonzero(parent != NONE)
    parent = np.where(parent == NONE, _find_similar_parents(threads, known, scope, length), parent)

    # A layer whose writers never met a warm cache probably has the same parent as the others.
    # Only reads show that parent, since two tenants' sizes can be similar by chance.
    modal_parent = find_modes(scope[nested], parent[nested], int(scope.max()) + 1)[0][scope]
    is_untested = (parent == NONE) & (votes == 0) & (count_contradictions(modal_parent) == 0)
    parent = np.where(is_untested & (modal_parent < np.arange(layer_count)), modal_parent, parent)

    depth = np.zeros(layer_count + 1, dtype=np.int64)
    for child in np.flatnonzero(parent != NONE).tolist():
        if depth[parent[child]] == MAX_POLICY_LAYERS - 1:
            parent[child] = parent[parent[child]]
        depth[child] = depth[parent[child]] + 1
    return parent


def _find_similar_parents(threads: Threads, known: Ints, scope: Ints, length: Ints) -> Ints:
    """Return, for each layer, a shorter one whose threads start with the same sizes, or NONE.

    Those threads have the longer layer too, and missed it.
    """
    rows = np.flatnonzero(known != NONE)
    keys = np.sort(known[rows] * TOKEN_STRIDE + threads.max_shared[rows])
    sizes, counts = np.append(keys % TOKEN_STRIDE, 0), np.bincount(known[rows], None, len(length))
    decile, median = (sizes[np.cumsum(counts) - counts + counts // divisor] for divisor in (10, 2))
    # The busiest of the shorter layers in each scope, by a running maximum of count and index.
    rank = rank_keys(combine_keys(scope, counts, np.arange(len(length))))
    shorter = np.roll(np.argsort(rank)[np.maximum.accumulate(rank)], 1)
    added_tokens = length - length[shorter]
    is_similar = (
        (scope[shorter] == scope)
        & (np.minimum(counts, counts[shorter]) >= _MIN_SIMILAR_THREADS)
        & (added_tokens > median - decile)
        & (decile[shorter] >= length)
        & (2 * np.abs(decile - decile[shorter]) < added_tokens)
    )
    return np.where(is_similar, shorter, NONE)
