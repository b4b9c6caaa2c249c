"""A log's requests under other assumptions: longer pauses, a larger prefix, a response cache."""

from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from sim import limits
from sim.arrays import Bools, Ints, argsort_stable, mark_run_starts
from sim.errors import InputError
from sim.groups import factorize_sessions, find_roots
from sim.traffic.offsets import list_ancestors
from sim.traffic.scaling import scale_with_sources
from sim.units import MAX_DURATION, SECOND
from sim.workload import NONE, AlternativeSharing, PrefixTree, Workload


class EditedLog(NamedTuple):
    workload: Workload
    source_rows: Ints
    """The row of the unedited log that each row comes from."""


def has_history_in_tree(log: Workload) -> bool:
    """Return whether conversations are paths of the prefix tree, as in a log of blocks."""
    return log.tree.blockwise or log.markers is not None


def group_turns(log: Workload) -> tuple[Ints, Bools]:
    """Return the rows by conversation and then by time, and whether each is a first turn."""
    thread = factorize_sessions(log.session if has_history_in_tree(log) else log.thread)[1]
    rows = argsort_stable(thread)
    return rows, mark_run_starts(thread[rows])


def find_layer_nodes(tree: PrefixTree, has_history: bool) -> Ints:
    """Return each node's last ancestor before any history, and NONE for the index NONE."""
    if not has_history:
        return np.append(np.arange(len(tree)), NONE)
    ancestor = find_roots(tree.parent, is_joined=tree.private)
    return np.append(np.where(tree.private[ancestor], NONE, ancestor), NONE)


def compute_layer_tokens(log: Workload) -> Ints:
    """Return the tokens that precede each request's history."""
    return log.tree.get_lengths(find_layer_nodes(log.tree, has_history_in_tree(log))[log.prefix])


def measure_think_time(log: Workload) -> float:
    """Return the mean seconds from the start of one turn to the next, or 0 without any."""
    rows, is_first = group_turns(log)
    gaps_us = np.diff(log.time[rows])[~is_first[1:]]
    return float(gaps_us.mean()) / SECOND if len(gaps_us) else 0.0


def measure_prefix_tokens(log: Workload) -> float:
    """Return the mean size of the prefix, over the requests that have one, or 0."""
    tokens = compute_layer_tokens(log)
    return float(tokens.sum() / max(np.count_nonzero(tokens), 1))


def scale_gaps(log: Workload, factor: float, min_gap_us: int) -> EditedLog:
    """Return `log` with `factor` times the gaps between turns. Conversations keep their start.

    A turn waits for the previous reply, so no gap shrinks below `min_gap_us`.
    """
    rows, is_first = group_turns(log)
    gaps_us = np.diff(log.time[rows], prepend=0) * ~is_first
    gaps_us = np.maximum(np.rint(gaps_us * factor), np.minimum(gaps_us, min_gap_us))
    thread = np.cumsum(is_first) - 1
    if np.bincount(thread, gaps_us).max() > MAX_DURATION:
        raise InputError("A conversation would last over 100 years. Use a lower value.")
    elapsed_us, time = np.cumsum(gaps_us.astype(np.int64)), np.empty(len(log), dtype=np.int64)
    time[rows] = elapsed_us + (log.time[rows] - elapsed_us)[is_first][thread]
    order = argsort_stable(time - time.min())
    edited = log.take_rows(order, time=time[order], end=max(log.end, int(time.max())))
    return EditedLog(edited, order)


def scale_prefixes(log: Workload, factor: float) -> EditedLog:
    """Return `log` with `factor` times the tokens in each prefix, and the same tokens after it."""
    prefix_tokens = compute_layer_tokens(log)
    if int(prefix_tokens.max()) * factor > limits.MAX_TOKENS:
        raise InputError(f"A prefix would pass {limits.MAX_TOKENS:,} tokens. Use a lower value.")

    def scale_offsets(offsets: Ints, prefix_tokens: Ints = prefix_tokens) -> Ints:
        inside = np.minimum(offsets, prefix_tokens)
        scaled: Ints = offsets - inside + np.rint(inside * factor).astype(np.int64)
        return scaled

    def scale_sharing(sharing: AlternativeSharing) -> AlternativeSharing:
        """Its prefix may be longer than the one that is scaled, and must still fit each prompt."""
        tree, sign = sharing.tree, 1 if factor > 1 else -1
        bound = np.full(len(tree) + 1, limits.MAX_TOKENS)
        for nodes in list_ancestors(tree, sharing.prefix):
            np.minimum.at(bound, nodes, sign * prefix_tokens)
        return replace(
            sharing, tree=replace(tree, length=scale_offsets(tree.length, abs(bound[:-1])))
        )

    edited, tree = map_token_offsets(log, scale_offsets), log.tree
    layer_tokens = tree.get_lengths(find_layer_nodes(tree, has_history_in_tree(log))[:-1])
    edited = replace(
        edited,
        tree=replace(tree, length=scale_offsets(tree.length, layer_tokens)),
        alternative_sharings=tuple(map(scale_sharing, edited.alternative_sharings)),
    )
    return EditedLog(edited, np.arange(len(log)))


def scale_rate(log: Workload, factor: float, seed: int) -> EditedLog | None:
    workload, source_rows = scale_with_sources(log, factor, seed)
    return None if source_rows is None else EditedLog(workload, source_rows)


def drop_cached_responses(log: Workload, hit_rate: float, seed: int) -> EditedLog:
    """Return `log` without a random share `hit_rate` of its requests, but with at least one."""
    uniforms = np.random.default_rng(seed).random(len(log))
    rows = np.flatnonzero(uniforms >= min(hit_rate, uniforms[log.first_counted_row :].max()))
    return EditedLog(log.take_rows(rows), rows)


def map_token_offsets(log: Workload, move_offsets: Callable[[Ints], Ints]) -> Workload:
    """Return `log` with `move_offsets` applied to each column that counts from a prompt's start.

    The billed reads move with the text, so a what-if keeps the misses that the bill shows.
    """

    def move_optional(offsets: Ints | None) -> Ints | None:
        return None if offsets is None else move_offsets(offsets)

    if billed := log.billed:
        ends = list(map(move_offsets, accumulate(billed.written.values(), initial=billed.read)))
        written = (end - start for start, end in pairwise(ends))
        billed = replace(
            billed,
            read=ends[0],
            written=dict(zip(billed.written, written, strict=True)),
            expected_read=move_optional(billed.expected_read),
            pinged_read=move_optional(billed.pinged_read),
        )
    return replace(
        log,
        prompt=move_offsets(log.prompt),
        cached=move_offsets(log.cached),
        billed=billed,
        alternative_sharings=tuple(
            replace(sharing, expected_read=move_optional(sharing.expected_read))
            for sharing in log.alternative_sharings
        ),
    )
