"""Compaction replayed on a log, and what the log's own compactions show of its cost."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sim.arrays import Bools, Ints, argsort_stable
from sim.groups import combine_keys, rank_keys
from sim.traffic.compaction import (
    DEFAULT_REPLACEMENT_TOKENS,
    DEFAULT_SUMMARY_TOKENS,
    SHRINK_RATIO,
    Compaction,
    Turns,
    compact_turns,
)
from sim.traffic.history_nodes import branch_histories, find_entry_tokens
from sim.traffic.log_edits import (
    EditedLog,
    compute_layer_tokens,
    group_turns,
    has_history_in_tree,
    map_token_offsets,
)
from sim.workload import NONE, Workload

_MIN_COMPACTED_TOKENS = 50_000
"""A shorter prompt that shrinks, and that the log does not mark, was probably cleared or edited."""
_REREAD_TURN_COUNT = 10
"""For this many turns after a compaction, growth above the usual is taken to be read again."""
_MIN_SUMMARY_TOKENS = 1000
"""A shorter reply before a compaction is an ordinary turn: the log omits the summary call."""


class ObservedCompactions(NamedTuple):
    compaction_count: int = 0
    replacement_tokens: int = DEFAULT_REPLACEMENT_TOKENS
    summary_tokens: int = DEFAULT_SUMMARY_TOKENS


def measure_compactions(log: Workload) -> ObservedCompactions:
    """Return the typical sizes in the log's own compactions, or the defaults without any."""
    rows, is_first = group_turns(log)
    prompt, is_replaced = log.prompt[rows], _mark_replaced_histories(log, rows, is_first)
    is_observed = is_replaced & (np.roll(prompt, 1) >= _MIN_COMPACTED_TOKENS)
    if log.billed and log.billed.compacted is not None and log.billed.compacted.any():
        is_observed = is_replaced & log.billed.compacted[rows]
    # In a tree, a new history is a new session, and a shorter prompt is only a branch.
    if has_history_in_tree(log) or not (count := int(is_observed.sum())):
        return ObservedCompactions()
    index = np.arange(len(rows))
    start = np.maximum.accumulate(index * (is_first | is_replaced))
    growth, age = np.diff(prompt, prepend=0), index - start
    is_rereading = is_observed[start] & (age > 0) & (age <= _REREAD_TURN_COUNT)
    usual_growth = growth[(age > 0) & ~is_rereading]
    reread = (growth[is_rereading] - usual_growth.mean()).sum() if len(usual_growth) else 0
    kept = np.median((prompt - compute_layer_tokens(log)[rows])[is_observed])
    reply = np.median(log.output[np.roll(rows, 1)[is_observed]])
    summary = reply if reply >= _MIN_SUMMARY_TOKENS else DEFAULT_SUMMARY_TOKENS
    return ObservedCompactions(
        count, round(max(kept + max(reread, 0) / count, summary)), round(summary)
    )


def compact_log(log: Workload, compaction: Compaction) -> EditedLog | None:
    """Return `log` with `compaction` added to its own, or None if that never fires."""
    rows, is_first = group_turns(log)
    layer_tokens = compute_layer_tokens(log)
    prompt, output = log.prompt[rows], log.output[rows]
    # Reasoning is billed as output, and may be omitted from the next prompt.
    is_last = np.roll(is_first, -1)
    reply = np.where(is_last, output, np.clip(np.roll(prompt, -1) - prompt, 0, output))
    history = np.minimum(np.roll(prompt + reply, 1), prompt) - layer_tokens[rows]
    # An inferred prefix may hold a resumed history, and would then be compacted in every turn.
    floor = layer_tokens[rows] + compaction.replacement_tokens
    history *= floor < (compaction.max_tokens or np.inf)
    starts = is_first | _mark_replaced_histories(log, rows, is_first)
    is_one_shot = is_first & (log.conversation[rows] == NONE)
    turns = Turns(
        log.time[rows], prompt, layer_tokens[rows], history, reply, starts, is_last & ~is_one_shot
    )
    compacted = compact_turns(turns, compaction)
    is_inside = compacted.summary_time <= log.end
    if not (compacted.is_compacted.any() or is_inside.any()):
        return None

    # An epoch is the turns from one compaction to the next. Those before the first have none.
    start = np.maximum.accumulate(np.arange(len(rows)) * (starts | compacted.is_compacted))
    epoch, removed = np.empty((2, len(log)), dtype=np.int64)
    epoch[rows], removed[rows] = (
        np.where(compacted.is_compacted[start], start, NONE),
        compacted.removed,
    )
    is_compacted = np.zeros(len(log), dtype=np.bool_)
    is_compacted[rows] = compacted.is_compacted

    def move_offsets(offsets: Ints) -> Ints:
        moved: Ints = np.maximum(offsets - removed, np.minimum(offsets, layer_tokens))
        return moved

    edited = _start_new_contexts(map_token_offsets(log, move_offsets), epoch, is_compacted)
    edited = _shorten_sharings(
        edited, np.where(removed > 0, layer_tokens + compaction.replacement_tokens, log.prompt)
    )
    if has_history_in_tree(log):
        edited = branch_histories(
            edited, rows[epoch[rows] != NONE], epoch, move_offsets(find_entry_tokens(log))
        )
    return _insert_summary_calls(
        edited,
        rows[compacted.summarized_rows[is_inside]],
        compacted.summary_time[is_inside],
        compacted.summary_prompt[is_inside],
        compaction.summary_tokens,
    )


def _mark_replaced_histories(log: Workload, rows: Ints, is_first: Bools) -> Bools:
    prompt = log.prompt[rows]
    is_replaced: Bools = (prompt < SHRINK_RATIO * np.roll(prompt, 1)) & ~is_first
    return is_replaced


def _start_new_contexts(log: Workload, epoch: Ints, is_compacted: Bools) -> Workload:
    """Return `log` with a context for each epoch, whose first turn reads only the layers."""
    context = np.where(log.context == NONE, NONE, rank_keys(combine_keys(log.context, epoch)))
    if not log.billed:
        return replace(log, context=context)
    max_read = np.where(is_compacted, compute_layer_tokens(log), log.prompt)
    limited = _limit_reads(log, max_read)
    assert limited.billed
    if log.billed.compacted is not None:
        is_compacted = is_compacted | log.billed.compacted
    return replace(limited, context=context, billed=replace(limited.billed, compacted=is_compacted))


def _limit_reads(log: Workload, max_read: Ints) -> Workload:
    """Return `log` with its billed and expected reads capped. The model decides any beyond."""
    capped = map_token_offsets(log, lambda offsets: np.minimum(offsets, max_read))
    return replace(capped, prompt=log.prompt, cached=log.cached)


def _shorten_sharings(log: Workload, max_tokens: Ints) -> Workload:
    """Return `log` without the alternative prefixes over `max_tokens`, which held history."""
    sharings = []
    for sharing in log.alternative_sharings:
        tree, prefix = sharing.tree, sharing.prefix.copy()
        while len(rows := np.flatnonzero(tree.get_lengths(prefix) > max_tokens)):
            prefix[rows] = tree.parent[prefix[rows]]
        sharings.append(replace(sharing, prefix=prefix))
    return replace(log, alternative_sharings=tuple(sharings))


def _insert_summary_calls(
    log: Workload, rows: Ints, time: Ints, prompt: Ints, summary_tokens: int
) -> EditedLog:
    """Return `log` with a call at each `time` that extends the prompt of one of `rows`."""
    # A call goes right after its turn, so that it also precedes a next turn at the same time.
    source_rows = np.append(np.arange(len(log)), rows)
    order, time = argsort_stable(source_rows), np.append(log.time, time)
    order = order[argsort_stable(time[order] - time.min())]
    source_rows, is_call = source_rows[order], order >= len(log)
    edited = log.take_rows(
        source_rows,
        time=time[order],
        prompt=np.append(log.prompt, prompt)[order],
        output=np.where(is_call, summary_tokens, log.output[source_rows]),
        web_searches=log.web_searches[source_rows] * ~is_call,
    )
    return EditedLog(_limit_reads(edited, edited.prompt * ~is_call), source_rows)
