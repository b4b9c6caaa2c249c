"""Any log in the terms of a scenario: arrivals, their shared layers, and the turns that follow."""

from dataclasses import dataclass, replace

import numpy as np
from propcache.api import cached_property

from sim.arrays import Bools, Ints, argsort_stable, make_constant, mark_run_starts
from sim.engines.reuse_index import PrefixAccesses
from sim.rules import MAX_POLICY_LAYERS
from sim.traffic.bursts import find_bursts
from sim.workload import NONE, AlternativeSharing, Workload

_MIN_LAYER_SHARE = 0.02
"""A node that adds less than this share to a prefix does not get a layer."""


@dataclass(frozen=True, eq=False)
class Threads:
    """Conversations and one-shot requests, each within one class and model."""

    workload: Workload
    rows: Ints
    """The workload's requests, by thread and then by time."""
    turn_counts: Ints
    marks_end: Bools
    """Whether the thread caches tokens after its shared layers."""
    nodes: Ints
    """By thread and layer, the shared node at which the layer ends, or NONE."""

    @classmethod
    def from_workload(cls, workload: Workload) -> "Threads":
        accesses, is_shared = _find_shared_accesses(workload)
        thread = _assign_thread_ids(workload, accesses, is_shared)
        rows = np.arange(workload.first_counted_row, len(workload))
        for key in (workload.model, workload.class_index, thread + 1):
            rows = rows[argsort_stable(key[rows])]
        is_first = thread[rows] == NONE
        for key in (workload.model, workload.class_index, thread):
            is_first |= mark_run_starts(key[rows])
        first_rows = rows[is_first]
        turn_counts = np.diff(np.flatnonzero(is_first), append=len(rows))
        nodes = _find_layer_nodes(accesses, is_shared, first_rows)
        return cls(workload, rows, turn_counts, thread[first_rows] != NONE, nodes)

    def __len__(self) -> int:
        return len(self.turn_counts)

    def take_threads(self, is_selected: Bools) -> "Threads":
        rows = self.rows[np.repeat(is_selected, self.turn_counts)]
        turn_counts, marks_end = self.turn_counts[is_selected], self.marks_end[is_selected]
        return Threads(self.workload, rows, turn_counts, marks_end, self.nodes[is_selected])

    def with_sharing(self, sharing: AlternativeSharing) -> "Threads":
        """Return the same threads with the layers of `sharing`."""
        workload = self.workload.with_sharing(sharing)
        nodes = _find_layer_nodes(*_find_shared_accesses(workload), self.first_rows)
        return replace(self, workload=workload, nodes=nodes)

    @cached_property
    def starts(self) -> Ints:
        """The index in `rows` at which each thread begins."""
        return np.cumsum(self.turn_counts) - self.turn_counts

    @cached_property
    def first_rows(self) -> Ints:
        return self.rows[self.starts]

    @cached_property
    def burst_leaders(self) -> Ints:
        """For each thread, the first thread of its burst, which may be itself."""
        order, leaders = argsort_stable(self.first_rows), np.empty(len(self), dtype=np.int64)
        leaders[order] = order[find_bursts(self.workload, self.first_rows[order])]
        return leaders

    @cached_property
    def turn_pairs(self) -> tuple[Ints, Ints]:
        """Each request that has a next turn, and that turn."""
        ends = self.starts + self.turn_counts - 1
        return np.delete(self.rows, ends), np.delete(self.rows, self.starts)

    @cached_property
    def layer_ends(self) -> Ints:
        """By thread and layer, the tokens up to the end of the layer, or 0."""
        return self.workload.tree.get_lengths(self.nodes)

    @cached_property
    def shared(self) -> Ints:
        """Tokens in all the layers of each thread."""
        shared: Ints = self.layer_ends.max(axis=1)
        return shared


def _find_shared_accesses(workload: Workload) -> tuple[PrefixAccesses, Bools]:
    """Return the prefix accesses of `workload`, and which are breakpoints on shared nodes."""
    accesses = PrefixAccesses(workload, make_constant(1, len(workload)))
    return accesses, accesses.is_marked & ~workload.tree.private[accesses.node]


def _assign_thread_ids(workload: Workload, accesses: PrefixAccesses, is_shared: Bools) -> Ints:
    """Return each request's thread, or NONE if that caches only shared layers.

    Traces and block logs name no conversations, so their sessions serve as threads.
    """
    caches_private = (workload.context != NONE) & (workload.cached > 0)
    caches_private[accesses.request[accesses.is_marked & ~is_shared]] = True
    ids = np.where(workload.thread == NONE, 2 * workload.session + 1, 2 * workload.thread)
    ids = np.where(ids < 0, ids.max() + 2 + np.arange(len(ids)), ids)
    return np.where(np.isin(ids, ids[caches_private]), ids, NONE)


def _find_layer_nodes(accesses: PrefixAccesses, is_shared: Bools, requests: Ints) -> Ints:
    """Return the first shared nodes of `requests`. The last layer extends to the deepest one."""
    rows = np.flatnonzero(is_shared)
    rows = rows[accesses.compute_increments(rows) > _MIN_LAYER_SHARE * accesses.length[rows]]
    request, node = accesses.request[rows], accesses.node[rows]
    start, end = (np.searchsorted(request, requests, side) for side in ("left", "right"))
    indexes = start[:, None] + np.arange(MAX_POLICY_LAYERS)
    has_layer = indexes < end[:, None]
    indexes[:, -1] = end - 1
    return np.append(node, NONE)[np.where(has_layer, indexes, NONE)]
