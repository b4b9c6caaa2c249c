"""The cacheable parts of each prompt, and when each was last used. All policies share it."""

from copy import copy
from dataclasses import dataclass, replace
from operator import attrgetter

import numpy as np
from propcache.api import cached_property

from sim.arrays import Bools, Ints, is_constant, make_constant, mark_run_starts, take_rows
from sim.engines.gaps import NEVER, Gaps
from sim.parallel import Workers
from sim.rules import CacheRules
from sim.workload import NONE, AlternativeSharing, Workload


@dataclass(frozen=True)
class CacheConfig:
    """The cache that serves a workload."""

    rules: CacheRules
    min_prefix_tokens: tuple[int, ...]
    """The shortest cacheable prefix, for each of the workload's models."""
    first_token_delay_us: int


class PrefixAccesses:
    """A row for each request and each shared node on its path, by request and then by depth."""

    def __init__(self, workload: Workload, min_tokens: Ints, first_token_delay_us: int = 0) -> None:
        self._workload, self._delay_us = workload, first_token_delay_us
        request, node = _expand_paths(workload)
        length = take_rows(workload.tree.length, node)
        if len(length) and length.min() < min_tokens.max():  # M12
            rows = np.flatnonzero(length >= take_rows(min_tokens, request))
            request, node, length = request[rows], take_rows(node, rows), take_rows(length, rows)
        self.request, self.node, self.length = request, node, length
        self.is_flat = not workload.tree.depth.any()
        """No request has more than one row."""
        self._is_one_to_one = self.is_flat and len(request) == len(workload)

    def __len__(self) -> int:
        return len(self.request)

    def gather_column(self, request_column: Ints) -> Ints:
        """Return a column of the workload for each row."""
        return request_column if self._is_one_to_one else take_rows(request_column, self.request)

    def find_max_by_request(self, values: Ints) -> Ints:
        """Return, for each request, the largest of its rows' `values`, or 0."""
        if self._is_one_to_one:
            return values
        maxima = np.zeros(len(self._workload), dtype=np.int64)
        np.maximum.at(maxima, self.request, values)
        return maxima

    def find_deepest_length(self, is_selected: Bools) -> Ints:
        """Return, for each request, the tokens up to its deepest selected row, or 0."""
        lengths = self.length if is_selected.all() else self.length * is_selected
        return self.find_max_by_request(lengths)

    def compute_increments(self, rows: Ints) -> Ints:
        """Return the tokens that each of `rows` adds to the one before it in the same prompt."""
        length = take_rows(self.length, rows)
        if self.is_flat:
            return length
        return np.where(mark_run_starts(self.request[rows]), length, np.diff(length, prepend=0))

    @cached_property
    def key(self) -> Ints:
        return _add_scope(self.node, self.gather_column(self._workload.scope))

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps(self.key, self.gather_column(self._workload.time), self._delay_us)

    @cached_property
    def marker_row(self) -> Ints:
        """The row of `Workload.markers` on this node, or NONE."""
        marker_row, markers = np.full(len(self), NONE), self._workload.markers
        if markers and len(self):
            depth = self._workload.tree.depth
            stride = int(depth.max()) + 1
            access_keys = self.request * stride + depth[self.node]
            marker_keys = markers.request * stride + depth[markers.node]
            rows = np.minimum(np.searchsorted(access_keys, marker_keys), len(self) - 1)
            matches = np.flatnonzero(access_keys[rows] == marker_keys)
            marker_row[rows[matches]] = matches
        return marker_row

    @cached_property
    def is_marked(self) -> Bools:
        """Whether the request's layout has a breakpoint on this node."""
        if self._workload.markers:
            has_marker: Bools = self.marker_row != NONE
            return has_marker
        return take_rows(self._workload.tree.marked, self.node)


class ContextAccesses:
    """A row for each request that has a cacheable conversation context, in time order."""

    def __init__(self, workload: Workload, min_tokens: Ints, first_token_delay_us: int) -> None:
        self._workload, self._delay_us = workload, first_token_delay_us
        if is_constant(workload.context) and workload.context[0] == NONE:
            self.request = np.arange(0)
        else:
            is_cacheable = (workload.context != NONE) & (workload.cached >= min_tokens)
            self.request = np.flatnonzero(is_cacheable)
        self.length = self.gather_column(workload.cached)

    def __len__(self) -> int:
        return len(self.request)

    def gather_column(self, request_column: Ints) -> Ints:
        """Return a column of the workload for each row."""
        if len(self) == len(request_column):
            return request_column
        return take_rows(request_column, self.request)

    def scatter_column(self, values: Ints) -> Ints:
        """Return, for each request, the value of its row, or 0."""
        if len(self) == len(self._workload):
            return values
        column = np.zeros(len(self._workload), dtype=np.int64)
        column[self.request] = values
        return column

    @cached_property
    def key(self) -> Ints:
        return _add_scope(
            self.gather_column(self._workload.context), self.gather_column(self._workload.scope)
        )

    @cached_property
    def gaps(self) -> Gaps:
        return Gaps(self.key, self.gather_column(self._workload.time), self._delay_us)

    @cached_property
    def reusable_length(self) -> Ints:
        """The tokens in common with the latest earlier turn that is readable."""
        earlier = self.gaps.readable_row
        return np.where(earlier == NONE, 0, np.minimum(self.length[earlier], self.length))

    @cached_property
    def lookback_distance(self) -> Ints:
        """The block positions between this turn's breakpoint and that earlier turn's."""
        blocks = self.gather_column(self._workload.blocks)
        return blocks - take_rows(blocks, self.gaps.readable_row)

    @cached_property
    def idle_us(self) -> Ints:
        """The time until the conversation's next turn, in any context or workspace."""
        workload = self._workload
        until_next = Gaps(workload.thread + 1, workload.time).until_next
        return np.where(
            self.gather_column(workload.thread) == NONE, NEVER, self.gather_column(until_next)
        )


class ReuseIndex:
    """The prefix and context accesses of `workload`, in `cache`."""

    def __init__(self, workload: Workload, cache: CacheConfig) -> None:
        self.workload, self.cache = workload, cache
        self.min_tokens = take_rows(np.maximum(cache.min_prefix_tokens, 1), workload.model)
        self.prefixes = PrefixAccesses(workload, self.min_tokens, cache.first_token_delay_us)
        self.contexts = ContextAccesses(workload, self.min_tokens, cache.first_token_delay_us)

    @cached_property
    def is_within_lookback(self) -> Bools:
        """Whether each turn's breakpoint can find the previous turn's (M8)."""
        return self.contexts.lookback_distance < (self.cache.rules.lookback or np.inf)

    def compute_gaps(self, workers: Workers) -> None:
        """Compute both tables' gaps now, so that threads that share the index do not repeat it."""
        list(workers.map(attrgetter("gaps.effective"), [self.prefixes, self.contexts]))

    def with_sharing(self, sharing: AlternativeSharing) -> "ReuseIndex":
        """Return the index with the prefixes of `sharing`. The conversations' gaps are reused."""
        index, delay_us = copy(self), self.cache.first_token_delay_us
        index.workload = self.workload.with_sharing(sharing)
        index.prefixes = PrefixAccesses(index.workload, self.min_tokens, delay_us)
        return index

    def merge_workspaces(self) -> "ReuseIndex":
        """Return the index of the same requests in one workspace, with the same rows."""
        workload = self.workload
        if is_constant(workload.workspace) or not workload.workspace.any():
            return self
        return ReuseIndex(replace(workload, workspace=make_constant(0, len(workload))), self.cache)


def _add_scope(ids: Ints, scope: Ints) -> Ints:
    return ids if is_constant(scope) else ids * (int(scope.max(initial=0)) + 1) + scope


def _expand_paths(workload: Workload) -> tuple[Ints, Ints]:
    """Return the request and the node of each prefix access."""
    tree, prefix = workload.tree, workload.prefix
    if not len(prefix) or (prefix.min() != NONE and not tree.depth.any()):
        return np.arange(len(prefix)), make_constant(0, len(prefix)) if len(tree) == 1 else prefix
    parent = _find_relevant_ancestors(workload) if workload.markers else tree.parent
    levels = []
    request = np.flatnonzero(prefix != NONE)
    node = prefix[request]
    path_lengths = np.zeros(len(prefix), dtype=np.int64)
    while len(request):
        levels.append((request, node))
        path_lengths[request] = len(levels)
        node = parent[node]
        if (is_past_root := node == NONE).any():
            request, node = request[~is_past_root], node[~is_past_root]
    path_ends = np.cumsum(path_lengths)
    nodes = np.empty(path_ends[-1], dtype=np.int64)
    for height, (request, node) in enumerate(levels, start=1):
        nodes[path_ends[request] - height] = node
    return np.repeat(np.arange(len(prefix)), path_lengths), nodes


def _find_relevant_ancestors(workload: Workload) -> Ints:
    """Return each node's nearest ancestor at which a prompt has a breakpoint, forks or ends."""
    assert workload.markers
    parent = workload.tree.parent.copy()
    is_relevant = np.bincount(parent + 1, minlength=len(parent) + 1)[1:] > 1
    is_relevant = np.append(is_relevant, True)  # NONE indexes this element, which ends the loop
    is_relevant[workload.markers.node] = is_relevant[workload.prefix] = True
    while len(nodes := np.flatnonzero(~is_relevant[parent])):
        parent[nodes] = parent[parent[nodes]]
    return parent
