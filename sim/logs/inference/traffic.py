"""The traffic in a billed log: its requests, less those that only keep the cache warm."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sim.arrays import Bools, Ints
from sim.groups import combine_keys, find_nearest_known_rows, find_previous_rows
from sim.logs.inference.bills import Bills, build_bills
from sim.logs.inference.keep_alives import find_next_readers, mark_keep_alives, mark_prewarms
from sim.logs.inference.ping_schedules import add_ping_policies
from sim.logs.inference.workload import infer_from_bills
from sim.logs.log import Calls
from sim.notes import Note, make_note
from sim.rules import CacheRules, is_expired
from sim.workload import NONE, BilledPings, Workload

_MAX_RECENT_KEEP_ALIVES = 16
"""Concurrent conversations ping in turn, so the latest ping may be to another prefix."""


def infer_traffic(
    calls: Calls, rules: Sequence[CacheRules], main: CacheRules, changed_at_us: int | None = None
) -> tuple[Workload, tuple[Note, ...]]:
    """Return what `infer_workload` does, with any pings moved from the rows to `Billed.pings`.

    The requests before and from `changed_at_us` share their prefixes, and not their policies.
    """
    bills = build_bills(calls, rules, changed_at_us)
    if not (is_extra := mark_keep_alives(bills)).any():
        return infer_from_bills(bills, rules, main)
    real_rows, extra_rows = np.flatnonzero(~is_extra), np.flatnonzero(is_extra)
    extra, is_prewarm = bills.take_rows(extra_rows), mark_prewarms(bills, is_extra)[extra_rows]
    # What a pre-warming request read shows the layers, so its first reader stands in for it.
    read, reader = calls.read.copy(), find_next_readers(bills)[extra_rows]
    has_reader = is_prewarm & (reader != NONE)
    read[reader[has_reader]] = extra.calls.read[has_reader]
    real = replace(bills, calls=replace(calls, read=read)).take_rows(real_rows)
    real = add_ping_policies(real, extra, ~is_prewarm)
    workload, notes = infer_from_bills(real, rules, main)
    assert workload.billed

    owner = np.searchsorted(real_rows, find_nearest_known_rows(bills.scope, ~is_extra)[extra_rows])
    order = np.argsort(owner, kind="stable")
    extra = extra.take_rows(order)
    pings = BilledPings(
        owner[order], extra.prompt, extra.calls.read, extra.written, extra.calls.output
    )
    pinged_read = _find_pinged_reads(bills, is_extra)[real_rows]
    billed = replace(
        workload.billed, read=calls.read[real_rows], pings=pings, pinged_read=pinged_read
    )
    note = make_note(
        "keep_alives_removed",
        ping_count=(ping_count := int(np.count_nonzero(~is_prewarm))),
        prewarm_count=len(extra) - ping_count,
    )
    return replace(workload, billed=billed), (note, *notes)


def _find_pinged_reads(bills: Bills, is_extra: Bools) -> Ints:
    """Return each row's read if a keep-alive could have left it cached, or 0.

    That is the latest keep-alive of the read's size or else a recent larger one, within the TTL.
    """
    calls, is_pinged = bills.calls, np.zeros(len(bills), dtype=np.bool_)
    ttl_us = bills.get_ttls_us(bills.shared_tier)
    by_size = combine_keys(bills.scope, np.where(is_extra, bills.cached, calls.read))
    for keys in by_size, bills.scope:
        rows = np.flatnonzero(~is_pinged & (calls.read > 0))
        sources = find_nearest_known_rows(keys, is_extra)[rows]
        previous = find_previous_rows(combine_keys(keys, is_extra))
        for _ in range(_MAX_RECENT_KEEP_ALIVES):
            gap_us = calls.time[rows] - calls.time[sources]
            is_live = (sources != NONE) & (gap_us >= 0) & ~is_expired(gap_us, ttl_us[rows])
            is_long_enough = bills.cached[sources] >= calls.read[rows]
            is_pinged[rows[is_live & is_long_enough]] = True
            is_open = is_live & ~is_long_enough
            rows, sources = rows[is_open], previous[sources[is_open]]
    return calls.read * is_pinged
