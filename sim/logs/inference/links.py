"""Linking each request to the turn that it continues, by the log's ids or by token counts."""

from dataclasses import dataclass

import numpy as np

from sim.arrays import Bools, Ints, argsort_stable, mark_run_starts
from sim.groups import broadcast_any, combine_keys, find_previous_rows, find_roots, rank_keys
from sim.logs.inference.bills import MAX_WRITE_DELAY_US, Bills
from sim.logs.inference.resumes import Resumes, infer_resumes
from sim.rules import is_expired
from sim.units import HOUR
from sim.workload import NONE

_MIN_LIMIT_SHARE, _MIN_COMPACTIONS = 0.9, 3
"""This many threads that end within this share of the longest prompt show a context limit."""


@dataclass(frozen=True, eq=False)
class Links:
    """A thread is a chain of turns on one model. The id of a thread or context is its first row."""

    previous: Ints
    """The row of the previous turn, or NONE."""
    thread: Ints
    context: Ints
    is_after_expiry: Bools
    """The gap since the previous turn exceeds that turn's TTL."""
    is_interleaved: Bools
    """The row's conversation id covers several concurrent threads."""
    is_uncertain: Bools
    """The link to the previous turn rests on likelihood, as opposed to an id or an exact count."""
    resumes: Resumes


class _Chains:
    """A doubly linked list for each thread, under construction."""

    def __init__(self, row_count: int) -> None:
        self.previous = np.full(row_count, NONE)
        self.next = np.full(row_count, NONE)

    def add_links(self, rows: Ints, sources: Ints) -> None:
        """Link `rows` to `sources` where both are free. For a repeated source, the first wins."""
        is_free = (self.previous[rows] == NONE) & (self.next[sources] == NONE)
        rows, sources = rows[is_free], sources[is_free]
        self.next[sources[::-1]] = rows[::-1]
        is_linked = self.next[sources] == rows
        self.previous[rows[is_linked]] = sources[is_linked]


def link_turns(bills: Bills) -> Links:
    """Return the links between turns, applying the strongest evidence first."""
    calls = bills.calls
    has_id = calls.conversation != NONE
    # Only rows of one partition can be linked by their counts.
    other_ids = (np.where(has_id, NONE, ids) for ids in (calls.session, calls.prefix))
    partition = rank_keys(combine_keys(calls.conversation, *other_ids, bills.scope))
    previous_by_id = np.where(has_id, find_previous_rows(partition), NONE)
    chains = _Chains(len(bills))

    children = np.flatnonzero((calls.parent != NONE) & (bills.scope[calls.parent] == bills.scope))
    # Forks are linked last, so that they do not take a turn from the original conversation.
    is_fork = partition[calls.parent[children]] != partition[children]
    chains.add_links(children[~is_fork], calls.parent[children[~is_fork]])
    rows = np.flatnonzero((previous_by_id != NONE) & (chains.previous == NONE))
    rows = rows[calls.read[rows] == bills.cached[previous_by_id[rows]]]
    chains.add_links(rows, previous_by_id[rows])

    has_grown = bills.cached // bills.read_step * bills.read_step > calls.read
    rows, sources = _match_reads_to_writes(bills, partition, chains, has_grown, has_grown)
    chains.add_links(rows, sources)
    # A summary call adds nothing to the cache. Nor does a one-shot request, which reads no turn.
    is_read_only, is_turn = ~has_grown & ~has_id, has_grown & (chains.previous != NONE)
    if is_read_only.any() and is_turn.any():
        chains.add_links(*_match_reads_to_writes(bills, partition, chains, is_read_only, is_turn))
    chains.add_links(*_match_concurrent_turns(bills, partition, chains, rows))
    skips_a_row = (chains.previous != NONE) & (chains.previous != previous_by_id)
    is_interleaved = has_id & broadcast_any(partition, skips_a_row)
    rows = np.flatnonzero((previous_by_id != NONE) & (chains.previous == NONE))
    rows = rows[~is_interleaved[rows] | (calls.parent[rows] != NONE) | calls.compacted[rows]]
    chains.add_links(rows, previous_by_id[rows])
    chains.add_links(children[is_fork], calls.parent[children[is_fork]])

    is_ambiguous = (is_interleaved | ~has_id) & (bills.cached > 0)
    was_unlinked = chains.previous == NONE
    resumes = infer_resumes(bills, partition, chains.previous, is_ambiguous)
    chains.add_links(resumes.rows, resumes.sources)
    chains.add_links(*_match_compactions(bills, partition, chains, is_ambiguous))

    previous = chains.previous
    gap_us, ttl_us = (
        calls.time - calls.time[previous],
        bills.get_retention_us(is_end=True)[previous],
    )
    is_after_expiry = (previous != NONE) & is_expired(gap_us, ttl_us)
    context = find_roots(np.where(_mark_rewrites(bills, previous, is_after_expiry), NONE, previous))
    thread = find_roots(np.where(context == np.arange(len(bills)), previous, context))
    is_uncertain = was_unlinked & (previous != NONE)
    return Links(previous, thread, context, is_after_expiry, is_interleaved, is_uncertain, resumes)


def _match_reads_to_writes(
    bills: Bills, partition: Ints, chains: _Chains, may_read: Bools, may_write: Bools
) -> tuple[Ints, Ints]:
    """Return the rows that read exactly what a row left cached, and the latest free such row."""
    read, time_us = bills.calls.read, bills.calls.time
    readable = bills.cached // bills.read_step * bills.read_step
    readers = np.flatnonzero((chains.previous == NONE) & (read > 0))
    writers = np.flatnonzero((chains.next == NONE) & may_write)
    rows = np.append(readers, writers)
    order = argsort_stable(rows)
    rows, is_write = rows[order], order >= len(readers)
    tokens = np.where(is_write, readable[rows], read[rows])
    size_key = rank_keys(combine_keys(partition[rows], tokens))

    # One successor reads a turn. A size that is read far more often is a shared prefix.
    is_shared = np.bincount(size_key, ~is_write) > 1.5 * np.bincount(size_key, is_write) + 1
    kept = np.flatnonzero(~is_shared[size_key] & (is_write | may_read[rows]))
    kept = kept[argsort_stable(size_key[kept])]
    rows, is_write, size_key = rows[kept], is_write[kept], size_key[kept]

    # As in bracket matching, writes open and reads close, so pairs are adjacent at one depth.
    depth = np.cumsum(np.where(is_write, 1, -1)) + ~is_write
    depth_key = combine_keys(size_key, depth - depth.min(initial=0))
    order = argsort_stable(depth_key)
    rows, is_write = rows[order], is_write[order]
    matches = np.flatnonzero(~is_write & np.roll(is_write, 1) & ~mark_run_starts(depth_key[order]))
    rows, sources = rows[matches], rows[matches - 1]
    max_ttl_us = bills.ttl_table_us.max(axis=1)[bills.calls.model.codes[rows]]
    if bills.ping_policies:
        max_ttl_us = np.maximum(max_ttl_us, bills.get_retention_us(is_end=True)[rows])
    is_plausible = ~is_expired(time_us[rows] - time_us[sources], 2 * max_ttl_us)
    return rows[is_plausible], sources[is_plausible]


def _match_concurrent_turns(
    bills: Bills, partition: Ints, chains: _Chains, matched_rows: Ints
) -> tuple[Ints, Ints]:
    """Return the turns sent before their previous turn was readable, and those previous turns.

    Both turns of such a pair read the same number of tokens.
    """
    read, time_us = bills.calls.read, bills.calls.time
    is_matched = np.zeros(len(bills), dtype=np.bool_)
    is_matched[matched_rows] = True
    rows = np.flatnonzero(is_matched | ((chains.previous == NONE) & (bills.cached > read)))
    same_read = find_previous_rows(combine_keys(partition[rows], read[rows]))
    gap_us = time_us[rows] - time_us[rows[same_read]]
    is_concurrent = (same_read != NONE) & ~is_matched[rows] & (gap_us < MAX_WRITE_DELAY_US)
    first_of_burst = rows[find_roots(np.where(is_concurrent, same_read, NONE))]
    indexes = np.flatnonzero(is_concurrent & is_matched[first_of_burst])
    return rows[indexes], rows[same_read[indexes]]


def _match_compactions(
    bills: Bills, partition: Ints, chains: _Chains, is_ambiguous: Bools
) -> tuple[Ints, Ints]:
    """Return the short prompts that follow threads which end at a common limit, and those ends.

    Such a link reuses no token, but it ends the pings to the history that was compacted.
    """
    prompt, time_us = bills.prompt, bills.calls.time
    rows = np.flatnonzero(is_ambiguous & (chains.next == NONE) & (chains.previous != NONE))
    limit = np.zeros(int(bills.cohort.max()) + 1, dtype=np.int64)
    np.maximum.at(limit, bills.cohort[rows], prompt[rows])
    rows = rows[prompt[rows] >= _MIN_LIMIT_SHARE * limit[bills.cohort[rows]]]
    rows = rows[np.bincount(bills.cohort[rows])[bills.cohort[rows]] >= _MIN_COMPACTIONS]
    if len(rows):
        rows = rows[prompt[rows] > 2 * prompt[find_roots(chains.previous)[rows]]]
    is_start = is_ambiguous & (chains.previous == NONE) & (2 * prompt < limit[bills.cohort])
    events = np.union1d(rows, np.flatnonzero(is_start)) if len(rows) else rows
    previous = find_previous_rows(combine_keys(partition[events], bills.cohort[events]))
    targets, sources = events[previous != NONE], events[previous[previous != NONE]]
    is_match = is_start[targets] & ~is_start[sources] & (time_us[targets] - time_us[sources] < HOUR)
    return targets[is_match], sources[is_match]


def _mark_rewrites(bills: Bills, previous: Ints, is_after_expiry: Bools) -> Bools:
    """Return whether each row's history was rewritten, so that no TTL would have kept it."""
    prompt, previous_prompt = bills.prompt, bills.prompt[previous]
    has_shrunk = (prompt < previous_prompt) & (is_after_expiry | (bills.cached == 0))
    is_candidate = bills.calls.compacted | has_shrunk | (2 * prompt < previous_prompt)
    rows = np.flatnonzero(is_candidate & (previous != NONE))
    common = np.minimum(bills.cached[rows], bills.cached[previous[rows]])
    is_rewrite = np.zeros(len(bills), dtype=np.bool_)
    is_rewrite[rows] = ~bills.has_read(rows, np.maximum(common, 1)) | (bills.calls.read[rows] == 0)
    return is_rewrite
