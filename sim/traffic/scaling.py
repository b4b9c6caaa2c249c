"""Scaling of a log's traffic. Whole sessions and bursts are dropped or copied, with their gaps."""

import math
from dataclasses import replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.random import Generator

from sim import limits
from sim.arrays import (
    Ints,
    argsort_stable,
    expand_counts,
    expand_ranges,
    factorize,
    make_constant,
    take_rows,
)
from sim.errors import InputError
from sim.groups import factorize_sessions
from sim.notes import Note, make_note
from sim.traffic.bursts import find_bursts
from sim.traffic.cloning import CloneMasks, clone_nodes, mark_novel_nodes, mark_private_nodes
from sim.traffic.columns import find_range, make_read_only
from sim.traffic.offsets import MIN_MULTI_DAY_SPAN, draw_offsets
from sim.traffic.requests import Seed
from sim.units import DAY, HOUR
from sim.workload import NONE, Workload

_SCALE_TOLERANCE = 0.02
_UNIT_INDEXES = WeakKeyDictionary[Workload, Ints]()
"""A sweep scales one log many times."""


def compute_arrival_rate(workload: Workload) -> float:
    """Return the conversations and one-shot requests that start in the window, per hour."""
    if workload.end <= workload.start:
        raise InputError("The log spans no time, so its rate is undefined. Use a longer log.")
    conversation, first_row = workload.conversation, workload.first_counted_row
    warm_up_count, total_count = (
        len(factorize(ids[ids != NONE])[0]) for ids in (conversation[:first_row], conversation)
    )
    one_shot_count = int(np.count_nonzero(conversation[first_row:] == NONE))
    return (total_count - warm_up_count + one_shot_count) * HOUR / (workload.end - workload.start)


def index_scaling_units(workload: Workload) -> Ints:
    """Return each row's unit of scaling, numbered from 0 in order of start.

    A unit is dropped or copied whole. It is a session, or all the sessions of one burst.
    """
    if (unit_index := _UNIT_INDEXES.get(workload)) is None:
        sessions, session_index = factorize_sessions(workload.session)
        first_rows = np.full(len(sessions), len(workload))
        np.minimum.at(first_rows, session_index, np.arange(len(workload)))
        first_rows, arrival_index = factorize(first_rows[session_index])
        unit_index = factorize(find_bursts(workload, first_rows))[1][arrival_index]
        _UNIT_INDEXES[workload] = make_read_only(unit_index)
    return unit_index


def scale_log(workload: Workload, factor: float, seed: Seed) -> Workload:
    """Return about `factor` times the units of `workload`, at least one, in the same window."""
    return scale_with_sources(workload, factor, seed)[0]


def scale_with_sources(
    workload: Workload, factor: float, seed: Seed
) -> tuple[Workload, Ints | None]:
    """Return the scaled log, and the source row of each of its rows, or None if it is unchanged.

    Original rows keep their times. A copy that passes the end of the window wraps to the start. Its
    preceding turn is added there as an uncounted row, which preserves the gap.
    """
    if not 0 < factor < math.inf:
        raise InputError(f"The scale {factor} is not a finite number above zero, like 3 or 0.5.")
    if factor == 1 or not workload.request_count:
        return workload, None
    if factor * len(workload) > limits.MAX_LOG_REQUESTS:
        raise InputError(
            f"A scale of {factor:g} gives {factor * len(workload):,.0f} requests, and the limit is "
            f"{limits.MAX_LOG_REQUESTS:,}. Lower it, or scale the scenario from `ttlsim fit`."
        )
    rng, unit_index = np.random.default_rng(seed), index_scaling_units(workload)
    if factor < 1:
        counts = _draw_unit_counts(unit_index, workload.prompt, factor, rng)
        if not counts.any():
            counts[unit_index[rng.integers(workload.first_counted_row, len(workload))]] = 1
        rows = np.flatnonzero(counts[unit_index])
        return workload.take_rows(rows), rows
    copies = _wrap_rows(workload, _copy_units(workload, unit_index, factor, rng))
    zeros = make_constant(0, len(workload))
    originals = _ScaledRows(np.arange(len(workload)), workload.time, zeros, zeros)
    # Copies that are days apart find a singleton expired, whether or not they share it.
    is_dense = factor * DAY > (workload.end - workload.start) / 2
    masks = (
        mark_novel_nodes(workload, unit_index, rng) if is_dense else mark_private_nodes(workload)
    )
    return _build_workload(workload, _ScaledRows(*map(np.append, originals, copies)), masks)


def overlay_windows(
    workload: Workload, copies: int, length: int, warm_up: int, seed: Seed
) -> Workload:
    """Return the superposition of `copies` windows of `workload`, each `length` microseconds long.

    This samples a large multiple of the traffic without scaling the whole period. The windows are
    stratified over the log. Each has distinct conversation ids, and `warm_up` of uncounted rows.
    """
    rng = np.random.default_rng(seed)
    span = workload.end - workload.start + length
    fractions = (np.arange(copies) + rng.random(copies)) / copies
    start_times = workload.start - length + (fractions * span).astype(np.int64)
    first_rows = np.searchsorted(workload.time, start_times - warm_up)
    end_rows = np.searchsorted(workload.time, start_times + length)
    copy_index, source_row = expand_ranges(first_rows, end_rows - first_rows)
    time = workload.time[source_row] - start_times[copy_index]
    rows = _ScaledRows(source_row, time, copy_index, np.zeros_like(copy_index))
    masks = mark_private_nodes(workload)
    if copies * length > span:  # the windows overlap, so they repeat rows
        masks = mark_novel_nodes(workload, index_scaling_units(workload), rng)
    return replace(_build_workload(workload, rows, masks)[0], start=0, end=length)


def list_scale_notes(workload: Workload, scaled: Workload, factor: float) -> tuple[Note, ...]:
    """Return a note if the prompt tokens of `scaled` miss `factor` times those of `workload`."""
    if scaled is workload:
        return ()
    before, after = workload.total_prompt_tokens, scaled.total_prompt_tokens
    if abs(after - factor * before) <= _SCALE_TOLERANCE * factor * before:
        return ()
    return (make_note("scale_inexact", achieved=after / before, requested=float(factor)),)


class _ScaledRows(NamedTuple):
    """The rows of a scaled log, grouped by copy, and in the log's order within a copy."""

    source_row: Ints
    time: Ints
    copy_index: Ints
    """Which copy of its unit the row belongs to. The original is 0."""
    wrap_count: Ints
    """How many times the row has wrapped from the end of the window to its start."""


def _draw_unit_counts(unit_index: Ints, prompt: Ints, factor: float, rng: Generator) -> Ints:
    """Return how often to include each unit, with a mean of `factor`.

    Systematic sampling in order of unit size keeps the variance of the totals low.
    """
    request_counts, token_counts = np.bincount(unit_index), np.bincount(unit_index, weights=prompt)
    size_keys = request_counts * 64 + np.frexp(token_counts)[1]
    shuffled = rng.permutation(len(size_keys))
    cumulative = np.floor(np.arange(len(size_keys) + 1) * factor + rng.random()).astype(np.int64)
    counts = np.empty_like(size_keys)
    counts[shuffled[argsort_stable(size_keys[shuffled])]] = np.diff(cumulative)
    return counts


def _copy_units(workload: Workload, unit_index: Ints, factor: float, rng: Generator) -> _ScaledRows:
    """Return the rows of `factor - 1` copies of each unit on average, with unwrapped times."""
    counted = slice(workload.first_counted_row, None)
    unit_index = factorize(unit_index[counted])[1]
    rows_by_unit = argsort_stable(unit_index) + workload.first_counted_row
    sizes = np.bincount(unit_index)
    starts = np.cumsum(sizes) - sizes
    first_rows, last_rows = rows_by_unit[starts], rows_by_unit[starts + sizes - 1]

    copy_counts = _draw_unit_counts(unit_index, workload.prompt[counted], factor - 1, rng)
    source_unit, copy_index = expand_counts(copy_counts)
    offsets = draw_offsets(workload, first_rows, math.ceil(factor - 1), rng)
    offsets = offsets[source_unit, copy_index]
    row_copy, unit_rows = expand_ranges(starts[source_unit], sizes[source_unit])
    source_row = rows_by_unit[unit_rows]
    time = workload.time[source_row] + offsets[row_copy]
    passes_end = workload.time[last_rows[source_unit]] + offsets > workload.end
    wrap_count = (time - workload.start) // _compute_wrap_period(workload)
    wrap_count[~passes_end[row_copy]] = 0
    return _ScaledRows(source_row, time, copy_index[row_copy] + 1, wrap_count)


def _compute_wrap_period(workload: Workload) -> int:
    """Return the microseconds that a wrap subtracts: whole days, if possible, to keep the hour."""
    window = workload.end - workload.start
    return window // DAY * DAY if window >= MIN_MULTI_DAY_SPAN else window + 1


def _wrap_rows(workload: Workload, rows: _ScaledRows) -> _ScaledRows:
    """Return `rows` wrapped into the window, plus a copy of the turn before each wrap point."""
    key_base = int(rows.wrap_count.max(initial=0)) + 1
    is_wrapped = np.isin(workload.session, workload.session[rows.source_row[rows.wrap_count > 0]])
    candidates = np.flatnonzero((is_wrapped & (workload.session != NONE))[rows.source_row])
    predecessor_keys = []
    for column in (workload.session, workload.conversation, workload.context):
        ids, copy_index = column[rows.source_row[candidates]], rows.copy_index[candidates]
        order = np.lexsort((copy_index, ids))
        ids, copy_index = ids[order], copy_index[order]
        wrap_count = rows.wrap_count[candidates[order]]
        is_same_chain = (ids[1:] != NONE) & (np.diff(ids) == 0) & (np.diff(copy_index) == 0)
        wraps = is_same_chain & (np.diff(wrap_count) > 0)
        predecessor_keys.append(candidates[order[:-1][wraps]] * key_base + wrap_count[1:][wraps])
    predecessors, wrap_count = np.divmod(np.unique(np.concatenate(predecessor_keys)), key_base)
    source_row, time, copy_index = (np.append(column[predecessors], column) for column in rows[:3])
    wrap_count = np.append(wrap_count, rows.wrap_count)
    time -= wrap_count * _compute_wrap_period(workload)
    return _ScaledRows(source_row, time, copy_index, wrap_count)


def _build_workload(
    workload: Workload, rows: _ScaledRows, masks: CloneMasks
) -> tuple[Workload, Ints]:
    """Return `rows` of `workload` as a Workload in time order, and the source row of each.

    `masks` has the nodes that copies clone.
    """
    order = argsort_stable(rows.time - rows.time.min(initial=workload.end))
    source_row, time, copy_index, wrap_count = (column[order] for column in rows)
    # Every pair of copy index and wrap count is a namespace for ids and cloned nodes.
    namespace = wrap_count * (int(copy_index.max(initial=0)) + 1) + copy_index
    scaled = workload.take_rows(
        source_row,
        time=time,
        session=_remap_ids(workload.session, source_row, copy_index),
        conversation=_remap_ids(workload.conversation, source_row, namespace),
        context=_remap_ids(workload.context, source_row, namespace),
    )
    return clone_nodes(scaled, masks, namespace), source_row


def _remap_ids(column: Ints, source_row: Ints, namespace: Ints) -> Ints:
    """Return `column[source_row]`, unchanged in namespace 0 and with new ids in the others."""
    ids, (_, max_id) = take_rows(column, source_row), find_range(column)
    return ids if max_id == NONE else np.where(ids == NONE, NONE, ids + namespace * (max_id + 1))
