"""Hash traces in the format of Mooncake and Qwen-Bailian: an id for each block of a prompt."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from sim import limits
from sim.arrays import Bools, Ints, argsort_stable, expand_ranges, factorize, mark_run_starts
from sim.errors import InputError
from sim.logs.formats.json_records import list_leading_keys
from sim.logs.formats.json_rows import JsonRows
from sim.logs.formats.prompts.paths import PromptPaths, select_steps
from sim.logs.formats.prompts.sessions import (
    assign_sessions,
    find_previous_turns,
    mark_private_nodes,
)
from sim.logs.keys import hash_texts
from sim.logs.log import Log, ReadOptions
from sim.logs.times import get_offset_unit_us, parse_time_column
from sim.logs.validation import RowLocator, TokenCount, reject_first_row
from sim.notes import Note, make_note
from sim.units import MILLISECOND, SECOND
from sim.workload import NONE, PrefixTree, Workload

_MOONCAKE_BLOCK_TOKENS, _BAILIAN_BLOCK_TOKENS = 512, 16
_COMMON_BLOCK_TOKENS = (
    *(_MOONCAKE_BLOCK_TOKENS, _BAILIAN_BLOCK_TOKENS),
    *(64, 256, 128, 32, 1024, 2048, 4096, 8, 4, 2, 1),
)

_ChatId = int | str | None


class _Line(Struct, gc=False):
    timestamp: float | str
    input_length: TokenCount
    hash_ids: tuple[int | str, ...] | dict[str, Any]
    output_length: TokenCount = 0
    chat_id: _ChatId = None
    parent_chat_id: _ChatId = None


@dataclass(frozen=True, eq=False)
class _Trace:
    """A row for each line, and the concatenated `ids` of all lines."""

    times: list[float | str]
    chat_ids: list[tuple[_ChatId, _ChatId]]
    """Each line's id and its parent's id. Empty if the trace does not link its turns."""
    prompt: Ints
    output: Ints
    id_counts: Ints
    ids: Ints


def matches_head(head: bytes, options: ReadOptions) -> bool:
    return b'"hash_ids"' in head and any("hash_ids" in keys for keys in list_leading_keys(head))


def read_log(paths: Sequence[Path], options: ReadOptions) -> Log:
    rows = JsonRows(paths, _Line)
    trace = _load_trace(rows)
    block_tokens = _infer_block_tokens(trace.prompt, trace.id_counts, rows.locate_row)
    unit_us = get_offset_unit_us(options, _infer_time_unit_us(trace, block_tokens))
    time_us, origin_us = parse_time_column(trace.times, rows.locate_row, unit_us).split_origin()

    order, is_sorted = argsort_stable(time_us), np.all(np.diff(time_us) >= 0)
    ids = trace.ids if is_sorted else trace.ids[select_steps(order, trace.id_counts)]
    prompt = trace.prompt[order]
    prompt_paths, length = _compress_paths(ids, trace.id_counts[order], prompt, block_tokens)
    if trace.chat_ids:
        previous_turn = _link_chat_ids([trace.chat_ids[row] for row in order.tolist()])
    else:
        previous_turn = find_previous_turns(prompt_paths, length, prompt, block_tokens)
    session = assign_sessions(previous_turn)
    tree = PrefixTree.build(
        prompt_paths.parent,
        length,
        blockwise=True,
        depth=prompt_paths.depth,
        private=mark_private_nodes(prompt_paths, session),
    )
    workload = Workload.build(
        time_us[order],
        prompt,
        output=trace.output[order],
        prefix=prompt_paths.get_nodes_after(prompt_paths.step_counts),
        session=session,
        tree=tree,
        origin=origin_us,
    )
    notes = (
        _make_units_note(workload, block_tokens, unit_us),
        *rows.errors.to_notes(),
        *_list_sharing_notes(workload, len(paths)),
    )
    return Log(workload, ("hash-trace",), rows.errors.count, note_codes=notes)


def _load_trace(rows: JsonRows[_Line]) -> _Trace:
    times: list[float | str] = []
    chat_ids: list[tuple[_ChatId, _ChatId]] = []
    batch_columns = []
    for batch in rows.read_batches():
        id_lists = [line.hash_ids for line in batch]
        if dict in (types := list(map(type, id_lists))):
            raise InputError(
                f"{rows.locate_row(len(times) + types.index(dict))}: hash_ids names groups of "
                "chunks, which give neither their order in the prompt nor their sizes. "
                "Write the trace as a block log, with an id and tokens for each chunk in order."
            )
        id_counts = np.fromiter(map(len, id_lists), np.int64)
        try:
            ids = np.fromiter(chain.from_iterable(id_lists), np.int64, id_counts.sum())
        except (OverflowError, ValueError):
            ids = _convert_ids(chain.from_iterable(id_lists))
        prompt = np.array([line.input_length for line in batch])
        output = np.array([line.output_length for line in batch])
        batch_columns.append((prompt, output, id_counts, ids))
        times += [line.timestamp for line in batch]
        chat_ids += [(row.chat_id, row.parent_chat_id) for row in batch if row.chat_id is not None]
    is_linked = len(chat_ids) == len(times) and any(parent is not None for _, parent in chat_ids)
    columns = map(np.concatenate, zip(*batch_columns, strict=True))
    return _Trace(times, chat_ids if is_linked else [], *columns)


def _convert_ids(block_ids: Iterable[int | str]) -> Ints:
    """Return `block_ids` in 64 bits. An integer that fits is kept, as in all-integer batches."""
    texts = list(map(str, block_ids))
    ids = hash_texts(texts).copy()
    for index, text in enumerate(texts):
        if len(text) <= 20 and text.removeprefix("-").isdecimal() and -(2**63) <= int(text) < 2**63:
            ids[index] = int(text)
    return ids


def _infer_block_tokens(prompt: Ints, id_counts: Ints, locate_row: RowLocator) -> int:
    """Return the block size that explains `id_counts`. A last partial block may have no id."""

    def count_blocks(block_tokens: int) -> Ints:
        return -(-prompt // block_tokens)

    def mark_consistent(block_tokens: int) -> Bools:
        return (id_counts >= prompt // block_tokens) & (id_counts <= count_blocks(block_tokens))

    for size in _COMMON_BLOCK_TOKENS:
        if np.array_equal(id_counts, count_blocks(size)):
            return size
    min_size = max(1, int(np.max(-(-prompt // np.maximum(id_counts, 1)))))
    size = max((*_COMMON_BLOCK_TOKENS, min_size), key=lambda size: int(mark_consistent(size).sum()))
    reject_first_row(
        ~mark_consistent(size),
        locate_row,
        lambda row: (
            f"{prompt[row]:,} tokens have {id_counts[row]:,} hash_ids, but the block size that "
            f"best fits the trace, {size:,}, needs {count_blocks(size)[row]:,}. "
            "For blocks of unequal size, write a block log."
        ),
    )
    return size


def _infer_time_unit_us(trace: _Trace, block_tokens: int) -> int:
    """Return milliseconds for Mooncake's traces, and seconds for Bailian's."""
    if trace.chat_ids or block_tokens == _BAILIAN_BLOCK_TOKENS:
        return SECOND
    # Other traces rarely have fractions of a millisecond.
    if block_tokens != _MOONCAKE_BLOCK_TOKENS and any(map(_has_fraction, trace.times)):
        return SECOND
    return MILLISECOND


def _has_fraction(time: float | str) -> bool:
    return "." in time if isinstance(time, str) else not time.is_integer()


def _compress_paths(
    ids: Ints, id_counts: Ints, prompt: Ints, block_tokens: int
) -> tuple[PromptPaths, Ints]:
    """Return paths with one node per run of blocks that are always used together, and lengths."""
    ends = np.cumsum(id_counts)
    keys = (
        ids if _are_prefix_ids(ids, id_counts) else PromptPaths.from_block_ids(ids, id_counts).node
    )
    use_counts = np.bincount(keys).astype(np.int32)[keys]
    is_run_end = np.roll(mark_run_starts(use_counts), -1)
    is_run_end[ends[id_counts > 0] - 1] = True
    steps = np.flatnonzero(is_run_end)
    request = np.searchsorted(ends, steps, side="right")
    length = np.minimum((steps + 1 - (ends - id_counts)[request]) * block_tokens, prompt[request])

    # A last block that prompts fill to different lengths becomes a chain with a node per length.
    stride = limits.MAX_TOKENS + 1
    segments, segment = factorize(keys[steps] * stride + length)
    is_chain_start = mark_run_starts(segments // stride)
    chain_start = np.maximum.accumulate(np.arange(len(segments)) * is_chain_start)[segment]
    step, segment = expand_ranges(chain_start, segment - chain_start + 1)
    step_counts = np.bincount(request[step], minlength=len(id_counts))
    paths = PromptPaths.from_prefix_keys(segment, step_counts)
    return paths, segments[segment[paths.first_step]] % stride


def _are_prefix_ids(ids: Ints, id_counts: Ints) -> bool:
    """Return whether `ids` are small integers that each identify a whole prefix, as Mooncake's."""
    if not len(ids) or ids.min() < 0 or (max_id := ids.max()) >= min(4 * len(ids), 2**31):
        return False
    previous_ids = np.empty(len(ids), dtype=np.int32)
    previous_ids[1:] = ids[:-1]
    previous_ids[(np.cumsum(id_counts) - id_counts)[id_counts > 0]] = NONE
    parent = np.empty(max_id + 1, dtype=np.int32)
    parent[ids] = previous_ids
    return np.array_equal(parent[ids], previous_ids)


def _link_chat_ids(chat_ids: list[tuple[_ChatId, _ChatId]]) -> Ints:
    """Return the row of each row's parent chat, or NONE."""
    row_by_id: dict[_ChatId, int] = {}
    previous_turn = []
    for row, (chat_id, parent_id) in enumerate(chat_ids):
        previous_turn.append(row_by_id.get(parent_id, NONE))
        row_by_id[chat_id] = row
    return np.array(previous_turn)


def _make_units_note(workload: Workload, block_tokens: int, unit_us: int) -> Note:
    if workload.origin is not None:
        return make_note("trace_block_size", tokens=block_tokens)
    span_us = workload.end - workload.start
    return make_note("trace_units", tokens=block_tokens, unit_us=unit_us, span_us=span_us)


def _list_sharing_notes(workload: Workload, file_count: int) -> Iterator[Note]:
    if np.any(workload.shared < workload.prompt):
        yield make_note("trace_tail_uncacheable")
    if file_count > 1:
        yield make_note("trace_files_share_ids")
