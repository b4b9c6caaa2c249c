"""Each request's read, as the model behind what-ifs predicts it from earlier bills.

A log is cut into blocks. For each, the bills before it are inferred and calibrated as for a
what-if, and an engine then runs the block. Neither step sees a read from the block or after it.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

import numpy as np

from sim.analysis.baseline import BilledBaseline
from sim.analysis.calibration import calibrate_workload
from sim.analysis.outside_traffic import count_warm_tokens
from sim.analysis.source import Provider
from sim.arrays import Bools, Floats, Ints
from sim.engines.reuse_index import CacheConfig, ReuseIndex
from sim.engines.simulate import simulate
from sim.groups import find_previous_rows
from sim.logs import Calls
from sim.logs.inference import infer_workload
from sim.logs.inference.bills import build_bills
from sim.logs.selection import take_calls
from sim.studies.audit.unbilled import extend_workload, hide_bills
from sim.uncertainty import Bound
from sim.workload import NONE, Workload

_EVEN_BLOCK_COUNT, _WARM_UP_GROWTH = 12, 4
"""Blocks have equal numbers of conversations. The first is split again, into growing blocks."""
_MAX_HISTORY_REQUESTS = 10_000


def predict_reads(log: Calls | Workload, reports_writes: Bools, provider: Provider) -> Floats:
    """Return the expected tokens that each request reads. `provider` billed all of `log`."""
    if isinstance(log, Calls):
        blocks = _infer_blocks(log, reports_writes, provider)
    else:
        blocks = _calibrate_blocks(log, provider.configure_cache(log.models))
    return np.concatenate([_simulate_block(*block, provider) for block in blocks])


def _list_blocks(conversation: Ints) -> Iterator[tuple[Ints, int]]:
    """Yield the rows of each block after those of its history, and the number of the latter.

    A block ends with the first request of a conversation, whose read shows its prefix.
    """
    is_first = (conversation == NONE) | (find_previous_rows(conversation + 1) == NONE)
    ends = np.flatnonzero(is_first) + 1
    step = -(-len(ends) // _EVEN_BLOCK_COUNT)
    warm_up = _WARM_UP_GROWTH ** np.arange(step.bit_length())
    indexes = np.append(warm_up[warm_up < step], np.arange(0, len(ends), step))
    for start, end in pairwise(np.unique([0, *ends[indexes], len(conversation)]).tolist()):
        history_count = min(start, _MAX_HISTORY_REQUESTS)
        yield np.arange(start - history_count, end), history_count


def _infer_blocks(
    calls: Calls, reports_writes: Bools, provider: Provider
) -> Iterator[tuple[Workload, int]]:
    """Yield the workload of each block after its history, and the length of that history."""
    rules = provider.rules
    bills = build_bills(calls, [rules] * len(calls.model.names))
    hides_writes = bills.hides_writes | ~reports_writes
    cached = np.where(hides_writes, bills.prompt, bills.cached)
    bills = replace(bills, cached=cached, hides_writes=hides_writes)
    for rows, history_count in _list_blocks(calls.conversation):
        history = None
        if history_count:
            known = take_calls(calls, rows[:history_count])
            history, _ = infer_workload(known, [rules] * len(known.model.names), rules)
            history = replace(history, alternative_sharings=())
            history = calibrate_workload(history, provider.configure_cache(history.models))
        hidden = hide_bills(bills, rows, history_count, rules)
        yield extend_workload(history, hidden, cached[rows], rules), history_count


def _calibrate_blocks(workload: Workload, cache: CacheConfig) -> Iterator[tuple[Workload, int]]:
    """Yield as `_infer_blocks` does, for a log whose prompts show what they share."""
    for rows, history_count in _list_blocks(workload.thread):
        block = workload.take_rows(rows)
        if history_count:
            history = calibrate_workload(workload.take_rows(rows[:history_count]), cache)
            assert block.billed and history.billed
            billed = replace(
                block.billed,
                stray_misses=history.billed.stray_misses,
                outside_traffic=history.billed.outside_traffic,
            )
            block = replace(block, billed=billed)
        yield block, history_count


def _find_replayed_reads(index: ReuseIndex) -> Ints:
    """Return the history of each turn that has its previous turn's timestamp, or 0.

    A forked session replays its turns with one timestamp, although each waited for the last.
    """
    contexts = index.contexts
    history = np.minimum(contexts.length[find_previous_rows(contexts.key)], contexts.length)
    is_replayed = contexts.gaps.since_previous == 0
    return index.cache.rules.round_reads(contexts.scatter_column(history * is_replayed))


def _simulate_block(workload: Workload, history_count: int, provider: Provider) -> Floats:
    """Return the reads after `history_count` rows, with stray misses and outside traffic."""
    horizon_us = workload.time[history_count] - provider.rules.tiers[-1].ttl_us
    first_row = int(np.searchsorted(workload.time, horizon_us))
    workload = workload.take_rows(np.arange(first_row, len(workload)))
    baseline = BilledBaseline(ReuseIndex(workload, provider.configure_cache(workload.models)))
    read, billed = simulate(baseline.index, baseline.plan.assignment).read, baseline.billed
    read = np.maximum(read, _find_replayed_reads(baseline.index))
    has_history = read > workload.shared
    stray_share = billed.stray_misses.compute_shares(has_history, baseline.gap_us, Bound.CENTRAL)
    missed = stray_share * (read - workload.shared * has_history)
    gained = count_warm_tokens(billed.outside_traffic, baseline.plan, read)
    expected: Floats = (read - missed + gained)[history_count - first_row :]
    return expected
