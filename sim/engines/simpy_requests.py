"""A Plan's columns as one record for each request, for the SimPy model."""

from collections.abc import Iterable
from itertools import pairwise, repeat
from typing import Any

import msgspec
import numpy as np

from sim.arrays import Ints, make_constant
from sim.engines.cache import CacheSegment
from sim.engines.plan import PingSchedule, Plan
from sim.groups import find_previous_rows
from sim.workload import NONE, Workload


class KeepAlive(msgspec.Struct, frozen=True, gc=False):
    """The pings that follow one request."""

    shared_count: int
    """The number of shared segments that a ping sends, or NONE if it sends the context too."""
    interval_us: int
    max_count: int


class Request(msgspec.Struct, frozen=True, gc=False):
    index: int
    """Its row in the workload."""
    time: int
    """Microseconds. Retries of an earlier turn can delay it."""
    thread: int
    next_turn: int
    """The index of the conversation's next request, or NONE."""
    shared_segments: tuple[CacheSegment, ...]
    context: int
    """Requests with the same context each extend the one before."""
    context_end: CacheSegment | None
    """The breakpoint at the end of the conversation so far."""
    keep_alives: tuple[KeepAlive, ...]


def build_requests(plan: Plan) -> tuple[list[Request], list[Request]]:
    """Return all the requests of `plan`, and those that do not continue a conversation."""
    workload, contexts = plan.workload, plan.contexts
    previous_turn, next_turn = _link_turns(workload)
    requests = list(
        map(
            Request,
            range(len(workload)),
            workload.time.tolist(),
            workload.thread.tolist(),
            next_turn.tolist(),
            _build_shared_segments(plan),
            contexts.scatter_column(contexts.key).tolist(),
            _build_context_ends(plan),
            _build_keep_alives(plan),
        )
    )
    return requests, [requests[row] for row in np.flatnonzero(previous_turn == NONE).tolist()]


def _link_turns(workload: Workload) -> tuple[Ints, Ints]:
    """Return the previous and the next turn of each request, or NONE."""
    thread = workload.thread
    previous_turn = np.where(thread == NONE, NONE, find_previous_rows(thread + 1))
    next_turn = np.full(len(workload) + 1, NONE)  # NONE indexes the extra element
    next_turn[previous_turn] = np.arange(len(workload))
    return previous_turn, next_turn[:-1]


def _build_shared_segments(plan: Plan) -> Iterable[tuple[CacheSegment, ...]]:
    prefixes = plan.prefixes
    # Equal segments are one object, which saves creating millions.
    codes = prefixes.key * (len(plan.tiers) + 1) + plan.prefix_tier
    _, rows, inverse = np.unique(codes, return_index=True, return_inverse=True)
    position = plan.workload.tree.position[prefixes.node[rows]]
    distinct = _build_segments(
        plan, prefixes.key[rows], prefixes.length[rows], position, plan.prefix_tier[rows]
    )
    segments = tuple(np.fromiter(distinct, object, len(rows))[inverse].tolist())
    offsets = np.searchsorted(prefixes.request, np.arange(len(plan.workload) + 1))
    return (segments[start:end] for start, end in pairwise(offsets.tolist()))


def _build_context_ends(plan: Plan) -> list[CacheSegment | None]:
    workload, rows = plan.workload, np.flatnonzero(plan.context_tier != NONE)
    request = plan.contexts.request[rows]
    position = np.append(workload.tree.position, NONE)[workload.prefix[request]]
    position += workload.blocks[request]
    # Each turn makes a new entry. Its key is negative, so that no shared prefix has it.
    segments = _build_segments(
        plan, ~request, plan.contexts.length[rows], position, plan.context_tier[rows]
    )
    return _scatter_objects(segments, request, len(workload))


def _build_keep_alives(plan: Plan) -> Iterable[tuple[KeepAlive, ...]]:
    columns = [_convert_schedule(plan, schedule) for schedule in plan.ping_schedules]
    if not columns:
        return repeat(())
    return (tuple(filter(None, row)) for row in zip(*columns, strict=True))


def _convert_schedule(plan: Plan, schedule: PingSchedule) -> list[KeepAlive | None]:
    shared_count = make_constant(NONE, len(schedule.request))
    if schedule.prefix_row is not None:
        first_rows = np.searchsorted(plan.prefixes.request, schedule.request)
        shared_count = schedule.prefix_row - first_rows + 1
    rows = np.flatnonzero(schedule.max_count)
    columns = shared_count, schedule.interval_us, schedule.max_count
    keep_alives = map(KeepAlive, *(column[rows].tolist() for column in columns))
    return _scatter_objects(keep_alives, schedule.request[rows], len(plan.workload))


def _build_segments(
    plan: Plan, key: Ints, tokens: Ints, position: Ints, tier_index: Ints
) -> Iterable[CacheSegment]:
    tiers = map([*plan.tiers, None].__getitem__, tier_index.tolist())
    return map(CacheSegment, key.tolist(), tokens.tolist(), position.tolist(), tiers)


def _scatter_objects(values: Iterable[Any], rows: Ints, row_count: int) -> list[Any]:
    """Return a list with `values` at `rows`, and None elsewhere."""
    column = np.empty(row_count, dtype=object)
    column[rows] = np.fromiter(values, object, len(rows))
    objects: list[Any] = column.tolist()
    return objects
