"""The rules that give each missed span of a prompt one cause.

The engine, or the bill, says what was read. These rules only explain the rest, from the segments.
"""

import enum
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from propcache.api import cached_property

from sim.arrays import Bools, Ints, make_constant, mark_run_starts, take_rows
from sim.engines.gaps import NEVER, Gaps
from sim.engines.reuse_index import ReuseIndex
from sim.engines.simulate import SimulationResult
from sim.groups import count_children, find_previous_rows, find_roots
from sim.rules import is_expired
from sim.workload import NONE

PRIVATE_LAYERS = ("conversation", "tail")
"""What can change after the shared layers. Their indexes follow those of the tree's layers."""
_BILLING_GRANULARITY = 1024
"""A billed read that ends less than this short of an entry is the provider's rounding."""


class MissCause(enum.IntEnum):
    FIRST_USE = 0
    NEW_CONTENT = 1
    COMPACTION = 2
    EXPIRY = 3
    CHANGED_PREFIX = 4
    MODEL_SWITCH = 5
    LOOKBACK = 6
    LONGER_TTL = 7
    CONCURRENT_START = 8
    ROUTING = 9
    STRAY_MISS = 10
    UNDER_THE_MINIMUM = 11
    NO_BREAKPOINT = 12

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ").replace("ttl", "TTL")


class Spans(NamedTuple):
    """Tokens from `start` to `end`. `owner` indexes the requests being classified."""

    owner: Ints
    start: Ints
    end: Ints
    cause: Ints
    layer: Ints
    """The layer that changed, where that is the cause."""
    gap_us: Ints
    ttl_us: Ints


@dataclass(frozen=True, eq=False)
class History:
    """Facts about a workload that the classification of every policy shares."""

    index: ReuseIndex

    @cached_property
    def pooled(self) -> ReuseIndex:
        return self.index.merge_workspaces()

    @cached_property
    def previous_turn(self) -> Ints:
        """For each context access, the one before it in its conversation, or NONE."""
        thread = self.index.contexts.gather_column(self.index.workload.thread)
        return find_previous_rows(thread + 1)

    @cached_property
    def version_start_time(self) -> Ints:
        """For each node, the first use of the version of the layer that changed on its path."""
        workload, prefixes, tree = (
            self.index.workload,
            self.index.prefixes,
            self.index.workload.tree,
        )
        version = find_roots(tree.parent, is_joined=tree.changed[tree.parent] == tree.changed)
        first_rows, start_time = (
            prefixes.gaps.order[prefixes.gaps.starts],
            np.full(len(tree), NEVER),
        )
        first_nodes = take_rows(prefixes.node, first_rows)
        np.minimum.at(start_time, version[first_nodes], workload.time[prefixes.request[first_rows]])
        return start_time[version]

    @cached_property
    def last_sibling_request(self) -> Ints:
        """For each shared node, the last request with the text that first had its position."""
        tree, prefixes = self.index.workload.tree, self.index.prefixes
        branch = find_roots(tree.parent, is_joined=count_children(tree.parent)[tree.parent] == 1)
        first_child, last_request = np.full(len(tree) + 1, len(tree)), np.full(len(tree), NONE)
        np.minimum.at(first_child, tree.parent, np.arange(len(tree)))
        np.maximum.at(last_request, branch[prefixes.node], prefixes.request)
        sibling = first_child[tree.parent[branch]]
        return np.where((sibling == branch) | tree.private, NONE, last_request[sibling])

    @cached_property
    def opens_session(self) -> Bools:
        """Whether each request is the first of its session, in a log where some have a second."""
        is_first: Bools = find_previous_rows(self.index.workload.session + 1) == NONE
        return is_first & (not is_first.all())

    @cached_property
    def opens_thread(self) -> Bools:
        thread = self.index.workload.thread
        is_first: Bools = (thread == NONE) | (find_previous_rows(thread + 1) == NONE)
        return is_first


class SpanClassifier:
    """Classifies the tokens of `requests`, which are ascending rows, from `read` to `end`.

    `write_ttls` has, in prompt order, the token at which each TTL's writes start, and that TTL.
    """

    def __init__(
        self,
        history: History,
        result: SimulationResult,
        requests: Ints,
        read: Ints,
        end: Ints,
        write_ttls: list[tuple[Ints, Ints]],
    ) -> None:
        self._history, self._plan, self._workload = history, result.plan, result.plan.workload
        self._requests, self._read, self._end, self._write_ttls = requests, read, end, write_ttls
        self._segments = result.get_segments(requests)
        self._owner = np.searchsorted(requests, self._segments.request)
        self._held = np.maximum(result.output.read[requests], read)
        """What the cache held for each request, stray misses and rounding aside."""

    def find_spans(self) -> Iterator[Spans]:
        """Yield spans that cover each request's tokens from `read` to `end` once."""
        yield from self._classify_held_tokens()
        prefix_spans, covered = self._classify_prefixes(), self._held.copy()
        yield prefix_spans
        np.maximum.at(covered, prefix_spans.owner, prefix_spans.end)
        for spans in self._classify_contexts():
            start = covered[spans.owner]
            covered[spans.owner] = end = np.maximum(start, spans.end)
            yield spans._replace(start=start, end=end)
        cause = make_constant(MissCause.NEW_CONTENT, len(covered))
        if (billed := self._workload.billed) and not self._workload.markers:
            # A bill does not show which part of a first request is the conversation's own.
            cause = np.where(self._history.opens_thread[self._requests], MissCause.FIRST_USE, cause)
        if billed and billed.compacted is not None:
            cause = np.where(billed.compacted[self._requests], MissCause.COMPACTION, cause)
        yield _make_spans(cause, np.arange(len(covered)), covered, self._end)

    def _classify_held_tokens(self) -> Iterator[Spans]:
        """Yield the tokens that the cache held, and that were not billed as read."""
        read, owner, workload = self._read, np.arange(len(self._requests)), self._workload
        if np.array_equal(read, self._held):
            return
        stray_end = np.maximum(self._plan.cache.rules.round_reads(self._held), read)
        edit_start = stray_end
        if workload.billed:
            stray_end = _discard_rounding(read, stray_end)
            segments, part = self._segments, self._segments.context_part
            previous_end = workload.cached[segments.previous_request[part]]
            is_edited = np.zeros(len(read), dtype=np.bool_)
            is_edited[self._owner[part]] = previous_end > segments.end[part]
            shared_end = np.clip(take_rows(workload.shared, self._requests), read, stray_end)
            edit_start = np.where(is_edited, _discard_rounding(read, shared_end), stray_end)
        yield _make_spans(MissCause.STRAY_MISS, owner, read, edit_start)
        edited = _make_spans(MissCause.CHANGED_PREFIX, owner, edit_start, stray_end)
        yield edited._replace(layer=self._get_private_layer(self._requests))
        yield _make_spans(MissCause.NEW_CONTENT, owner, stray_end, self._held)

    def _classify_prefixes(self) -> Spans:
        segments, part = self._segments, self._segments.prefix_part
        owner, start, end = self._owner[part], segments.start[part], segments.end[part]
        rows = np.flatnonzero((end > self._held[owner]) & (start < self._end[owner]))
        owner, end = owner[rows], end[rows]
        start = np.maximum(start[rows], self._held[owner])
        if not len(rows):
            return _make_spans(MissCause.EXPIRY, owner, start, end)
        gap_us, ttl_us = segments.gap_us[rows], segments.previous_ttl_us[rows]
        return Spans(owner, start, end, *self._find_prefix_causes(rows), gap_us, ttl_us)

    def _find_prefix_causes(self, rows: Ints) -> tuple[Ints, Ints]:
        """Return the cause and the changed layer of each of the missed segment `rows`."""
        segments, tree, owner = self._segments, self._workload.tree, self._owner[rows]
        access_rows, request = segments.prefix_rows[rows], segments.request[rows]
        node = take_rows(self._plan.prefixes.node, access_rows)
        ttl_us = self._get_write_ttl(owner, segments.end[rows])
        has_breakpoint, had_entry = (
            segments.ttl_us[rows] != NONE,
            segments.previous_ttl_us[rows] != NONE,
        )
        is_recent = ~is_expired(segments.idle_us[rows], ttl_us)
        pooled_idle_us = self._history.pooled.prefixes.gaps.since_previous[access_rows]
        is_unseen = pooled_idle_us == NEVER
        changed_layer = np.where(is_unseen, self._find_changed_layer(request, node), NONE)

        since_last_writer = Gaps(segments.key[rows], segments.time[rows]).since_previous
        is_concurrent = since_last_writer < self._plan.cache.first_token_delay_us
        is_concurrent &= had_entry | is_expired(segments.gap_us[rows], ttl_us)
        position = take_rows(tree.position, node)
        next_breakpoint = _find_next_in_prompt(has_breakpoint, owner)
        is_too_far = position[next_breakpoint] - position >= (
            self._plan.cache.rules.lookback or np.inf
        )
        is_too_far &= is_recent & had_entry & (next_breakpoint != NONE)
        is_shorter = ~segments.has_expired[rows] & (segments.previous_ttl_us[rows] < ttl_us)
        # Recently used text with no breakpoint of its own is lost with whatever differs after it.
        is_unmarked = is_recent & ~had_entry
        conditions = {
            MissCause.LOOKBACK: _find_next_in_prompt(is_too_far, owner) != NONE,
            MissCause.LONGER_TTL: _find_next_in_prompt(is_shorter, owner) != NONE,  # M21
            MissCause.CONCURRENT_START: is_concurrent,
            MissCause.FIRST_USE: is_unmarked & has_breakpoint,
            MissCause.ROUTING: ~is_recent & ~is_expired(pooled_idle_us, ttl_us),
            MissCause.EXPIRY: ~is_unmarked
            & (~is_unseen | self._has_outlived_change(request, node, changed_layer, ttl_us)),
            MissCause.CHANGED_PREFIX: is_unmarked | (changed_layer != NONE),
            MissCause.NEW_CONTENT: take_rows(tree.private, node),
        }
        cause = np.select(list(conditions.values()), list(conditions), MissCause.FIRST_USE)
        layer = np.where(changed_layer == NONE, take_rows(tree.layer, node), changed_layer)
        first_difference = _find_next_in_prompt(~is_unmarked, owner)
        private_layer = self._get_private_layer(request)
        return cause, np.where(first_difference == NONE, private_layer, layer[first_difference])

    def _get_write_ttl(self, owner: Ints, tokens: Ints) -> Ints:
        """Return the TTL with which each request wrote its token number `tokens`."""
        ttl_us = np.zeros_like(tokens)
        for start, band_ttl_us in self._write_ttls:
            is_in_band = (tokens > start[owner]) & (band_ttl_us[owner] != NONE)
            ttl_us = np.where(is_in_band, band_ttl_us[owner], ttl_us)
        return ttl_us

    def _find_changed_layer(self, request: Ints, node: Ints) -> Ints:
        """Return the layer that changed. A first question or a new document replaces none."""
        workload, history = self._workload, self._history
        layer = take_rows(workload.tree.changed, node)
        if not workload.markers:
            return layer
        is_question = layer == workload.tree.layer[workload.prefix[request]]
        is_question &= history.opens_session[request]
        return np.where(is_question | (history.last_sibling_request[node] > request), NONE, layer)

    def _has_outlived_change(self, request: Ints, node: Ints, layer: Ints, ttl_us: Ints) -> Bools:
        """Return where the change is so old that an entry for the old text would have expired."""
        if self._workload.markers or self._plan.prefixes.is_flat or np.all(layer == NONE):
            return np.zeros(len(request), dtype=np.bool_)
        age_us = self._workload.time[request] - self._history.version_start_time[node]
        is_old: Bools = (layer != NONE) & is_expired(age_us, ttl_us + self._plan.max_ping_span_us)
        return is_old

    def _get_private_layer(self, request: Ints) -> Ints:
        is_one_shot = take_rows(self._workload.conversation, request) == NONE
        return np.where(is_one_shot, 1, 0) + len(self._workload.tree.layers)

    def _classify_contexts(self) -> Iterator[Spans]:
        """Yield how far into a context each cause reaches, from where the earlier ones end."""
        segments, part, rows = (
            self._segments,
            self._segments.context_part,
            self._segments.context_rows,
        )
        if not len(rows):
            return
        workload, contexts, pooled = (
            self._workload,
            self._plan.contexts,
            self._history.pooled.contexts,
        )
        owner, request, end = self._owner[part], segments.request[part], segments.end[part]
        reusable_end, ttl_us = segments.reusable_end[part], segments.ttl_us[part]
        pooled_end, pooled_gap_us = pooled.reusable_length[rows], pooled.gaps.effective[rows]

        def claim_until(cause: MissCause, tokens: Ints) -> Spans:
            spans = _make_spans(cause, owner, tokens, tokens)
            return spans._replace(gap_us=pooled_gap_us, ttl_us=segments.previous_ttl_us[part])

        is_live = ~is_expired(segments.gap_us[part], ttl_us)
        is_too_far = is_live & ~self._plan.index.is_within_lookback[rows]
        yield claim_until(MissCause.LOOKBACK, reusable_end * is_too_far)
        if len(self._plan.tiers) > 1:
            is_shorter = ~segments.has_expired[part] & (segments.previous_ttl_us[part] < ttl_us)
            yield claim_until(MissCause.LONGER_TTL, reusable_end * is_shorter)
        if pooled is not contexts:
            is_elsewhere = ~is_expired(pooled_gap_us, ttl_us) & (
                ~is_live | (pooled_end > reusable_end)
            )
            yield claim_until(MissCause.ROUTING, pooled_end * is_elsewhere)
        yield claim_until(MissCause.EXPIRY, pooled_end)

        # The rest is what the conversation's previous turn had, in whatever context.
        previous_row = self._history.previous_turn[rows]
        previous, previous_end = (
            contexts.request[previous_row],
            take_rows(contexts.length, previous_row),
        )
        repeated = np.where(previous_row == NONE, 0, np.minimum(previous_end, end))
        if workload.billed and workload.billed.compacted is not None:
            repeated *= ~workload.billed.compacted[request]

        def has_changed(column: Ints) -> Bools:
            is_different: Bools = take_rows(column, previous) != take_rows(column, request)
            return is_different

        yield claim_until(MissCause.MODEL_SWITCH, repeated * has_changed(workload.model))
        if workload.billed:  # a bill only suggests an edit, while the expiry is certain
            gap_us = segments.time[part] - workload.time[previous]
            entry_ttl_us = take_rows(self._plan.context_ttl_us, previous_row)
            has_expired = is_expired(gap_us, entry_ttl_us + self._plan.max_ping_span_us)
            has_expired &= entry_ttl_us != NONE
            expired = claim_until(MissCause.EXPIRY, repeated * has_expired)
            yield expired._replace(gap_us=gap_us, ttl_us=entry_ttl_us)
        is_extension = pooled.gaps.since_previous[rows] != NEVER
        yield claim_until(MissCause.CONCURRENT_START, repeated * is_extension)
        has_new_prefix = has_changed(workload.prefix)
        is_rerouted = has_changed(workload.workspace) & ~has_new_prefix & (repeated == previous_end)
        yield claim_until(MissCause.ROUTING, repeated * is_rerouted)
        is_tail = (take_rows(workload.conversation, request) == NONE) & ~is_extension
        layer = take_rows(
            np.append(workload.tree.changed, NONE), take_rows(workload.prefix, request)
        )
        is_in_layers = (previous_row != NONE) & has_new_prefix & (layer != NONE)
        changed = claim_until(MissCause.CHANGED_PREFIX, np.where(is_tail, end, repeated))
        yield changed._replace(
            layer=np.where(is_in_layers, layer, self._get_private_layer(request))
        )


def _make_spans(cause: MissCause | Ints, owner: Ints, start: Ints, end: Ints) -> Spans:
    count = len(owner)
    causes = make_constant(cause, count) if isinstance(cause, MissCause) else cause
    none = make_constant(NONE, count)
    return Spans(owner, start, end, causes, none, make_constant(NEVER, count), none)


def _discard_rounding(read: Ints, end: Ints) -> Ints:
    """Return `end`, or `read` where that is within `_BILLING_GRANULARITY` of it and not 0."""
    return np.where((read > 0) & (end - read < _BILLING_GRANULARITY), read, end)


def _find_next_in_prompt(is_selected: Bools, owner: Ints) -> Ints:
    """Return, for each row, the first selected row from it on in the same prompt, or NONE."""
    is_stop = is_selected | np.roll(mark_run_starts(owner), -1)
    row = np.flatnonzero(is_stop)[np.cumsum(is_stop) - is_stop]
    return np.where(is_selected[row], row, NONE)
