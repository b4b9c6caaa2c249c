"""Compaction: where a conversation's history is replaced, and the summary call that does it.

Scenarios and logs both state their turns as they would be without it, and apply `compact_turns`.
"""

from typing import NamedTuple

import numpy as np

from sim.arrays import Bools, Ints
from sim.errors import InputError
from sim.units import SECOND

DEFAULT_SUMMARY_TOKENS = 5_000
DEFAULT_REPLACEMENT_TOKENS = DEFAULT_SUMMARY_TOKENS + 20_000
"""The summary, and what the agent then reads again."""
DEFAULT_IDLE_US = 270 * SECOND
"""Just inside a 5-minute TTL."""
SHRINK_RATIO = 0.6
"""A logged prompt under this share of the previous one has had its history replaced."""
_SUMMARY_DURATION_US = 10 * SECOND


class Compaction(NamedTuple):
    """When a client compacts. A threshold of 0 is off."""

    max_tokens: int = 0
    """A longer prompt is compacted first."""
    max_idle_tokens: int = 0
    """A longer conversation is compacted once it has been idle for `idle_us`."""
    idle_us: int = DEFAULT_IDLE_US
    replacement_tokens: int = DEFAULT_REPLACEMENT_TOKENS
    summary_tokens: int = DEFAULT_SUMMARY_TOKENS
    """The output of the summary call. With 0, no call is made."""

    @property
    def is_enabled(self) -> bool:
        return bool(self.max_tokens or self.max_idle_tokens)

    def check_thresholds(self) -> None:
        for threshold in filter(None, (self.max_tokens, self.max_idle_tokens)):
            if threshold <= self.replacement_tokens:
                raise InputError(
                    f"Compacting at {threshold:,} tokens frees none, since "
                    f"{self.replacement_tokens:,} replace the history. Lower `compact_to`, "
                    "as with `overrides=compact-to=5k`."
                )


class Turns(NamedTuple):
    """Requests, grouped by conversation and then in time order."""

    time: Ints
    prompt: Ints
    prefix: Ints
    history: Ints
    """The tokens of `prompt` that earlier turns added. A summary can replace these."""
    reply: Ints
    """The tokens of output that stay in the conversation."""
    is_first: Bools
    """The row starts a conversation, or a history that the log itself replaced."""
    is_last: Bools
    """No turn of the conversation follows."""


class CompactedTurns(NamedTuple):
    removed: Ints
    """By turn, the tokens that compaction has taken from its prompt."""
    is_compacted: Bools
    """By turn, whether it is the first after a compaction."""
    summarized_rows: Ints
    """The turns that a summary call follows, in ascending order. It extends their prompt."""
    summary_time: Ints
    summary_prompt: Ints


def compact_turns(turns: Turns, compaction: Compaction) -> CompactedTurns:
    """Return the effect of `compaction` on `turns`, whose later turns add what they did before."""
    end_tokens, gap_us = turns.prompt + turns.reply, np.diff(turns.time, prepend=0)
    removable = np.where(turns.is_first, 0, turns.history - compaction.replacement_tokens)
    # A trigger's excess is the number of removed tokens below which it fires.
    size_excess = idle_excess = np.zeros_like(removable)
    if compaction.max_tokens:
        size_excess = turns.prompt - compaction.max_tokens
    if compaction.max_idle_tokens:
        is_idle = gap_us > compaction.idle_us
        idle_excess = (np.roll(end_tokens, 1) - compaction.max_idle_tokens) * is_idle
    excess = np.minimum(np.maximum(size_excess, idle_excess), removable)
    is_compacted = _mark_compactions(excess, removable, turns.is_first)

    latest_rows = np.maximum.accumulate(np.arange(len(excess)) * (is_compacted | turns.is_first))
    # A logged history can shrink, and still holds the summary.
    removed = np.minimum(removable[latest_rows], np.maximum(removable, 0))
    rows = np.flatnonzero(is_compacted)
    lead_us = np.where(
        idle_excess[rows] > removed[rows - 1],
        gap_us[rows] - compaction.idle_us,
        np.minimum(gap_us[rows] // 2, _SUMMARY_DURATION_US),
    )
    rows, time = rows - 1, turns.time[rows] - lead_us
    if compaction.max_idle_tokens:  # a client cannot tell the last pause from any other
        min_tokens = np.maximum(
            turns.prefix + compaction.replacement_tokens, compaction.max_idle_tokens
        )
        is_large = end_tokens - removed > min_tokens
        last_rows = np.flatnonzero(turns.is_last & is_large)
        rows, time = (
            np.append(rows, last_rows),
            np.append(time, turns.time[last_rows] + compaction.idle_us),
        )
    order = np.argsort(rows)[: len(rows) if compaction.summary_tokens else 0]
    rows = rows[order]
    return CompactedTurns(removed, is_compacted, rows, time[order], (end_tokens - removed)[rows])


def _mark_compactions(excess: Ints, removable: Ints, is_first: Bools) -> Bools:
    """Return the rows whose `excess` passes the `removable` tokens of the previous compaction."""
    is_compacted, rows = np.zeros(len(excess), dtype=np.bool_), np.flatnonzero(is_first)
    # With an offset for each conversation, one sorted array serves the searches of all.
    offset = np.cumsum(is_first) * (int(removable.max(initial=0)) + 1)
    running_max = np.maximum.accumulate(np.maximum(excess, 0) + offset)
    end_rows = np.append(rows[1:], len(excess))
    while len(rows):
        rows = np.searchsorted(running_max, removable[rows] + offset[rows], "right")
        rows, end_rows = rows[rows < end_rows], end_rows[rows < end_rows]
        is_compacted[rows] = True
    return is_compacted
