"""The evidence on whether prefixes of one size are one text.

A trial is a thread that starts while another thread's prefix of that size is cached. It hits if
the two are the same text.
"""

from dataclasses import dataclass, replace

import numpy as np
from propcache.api import cached_property

from sim.arrays import Bools, Ints, argsort_stable, mark_run_starts
from sim.groups import combine_keys, find_previous_rows, rank_keys
from sim.logs.inference.threads import Threads
from sim.workload import NONE

MIN_TRIALS = 20
"""A layer with fewer is judged together with the others that follow the same layer."""


@dataclass(frozen=True, eq=False)
class Trials:
    """The threads' hits and misses on their `layer` at one depth."""

    threads: Threads
    layer: Ints
    length: Ints
    """The tokens up to the layer's end."""
    family: Ints
    """Equal for layers that follow the same layer in one scope."""
    key: Ints
    """Equal for threads with the same layer and the same text before it, or NONE."""
    is_hit: Bools
    is_eligible: Bools
    """The thread read everything before the layer."""
    has_id: Bools
    """The log identifies the layer's text, as the thread's deepest."""

    @cached_property
    def concurrent_counts(self) -> Ints:
        """How many threads held each thread's `key` at its start, or 0 if it is no trial."""
        threads, key = self.threads, self.key
        is_trial = self.is_eligible & (threads.count_readable_holders(key) > 0)
        return threads.count_holders(key, key, threads.start_ms) * is_trial

    @cached_property
    def is_trial(self) -> Bools:
        return self.concurrent_counts > 0

    @cached_property
    def is_miss(self) -> Bools:
        """Whether the thread is a trial that missed."""
        return self.is_trial & ~self.is_hit

    @cached_property
    def previous(self) -> Ints:
        """The previous thread with the same key, or NONE."""
        return find_previous_rows(self.key + 1)

    @cached_property
    def pool(self) -> Ints:
        """Equal for the threads whose trials are counted together."""
        is_tested = np.bincount(self.layer + 1, self.is_trial)[self.layer + 1] >= MIN_TRIALS
        own_layer = np.where(is_tested, self.layer, NONE)
        return rank_keys(combine_keys(self.family, own_layer, self.has_id, self.key == NONE))

    def split_keys(self, version: Ints) -> "Trials":
        """Return the trials in which threads of different versions do not meet."""
        if not version.any():
            return self
        key = rank_keys(combine_keys(self.key, version))
        return replace(self, key=np.where(self.key == NONE, NONE, key))


def list_groups(keys: Ints, mask: Bools) -> list[Ints]:
    """Return all rows of each of the `keys` that has a row in `mask`."""
    rows = np.flatnonzero(np.isin(keys, keys[mask]))
    rows = rows[argsort_stable(keys[rows])]
    return np.split(rows, np.flatnonzero(mark_run_starts(keys[rows])))[1:]
