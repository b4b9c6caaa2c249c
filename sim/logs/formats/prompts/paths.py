"""Requests as paths through a prefix tree."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from propcache.api import cached_property

from sim.arrays import Ints, expand_counts, expand_ranges, mark_run_starts
from sim.workload import NONE


@dataclass(frozen=True, eq=False)
class PromptPaths:
    """One step for each block of each request, with the requests in time order.

    Nodes are numbered in order of first appearance, so a parent precedes its children.
    """

    step_counts: Ints
    """For each request."""
    node: Ints
    """For each step."""
    first_step: Ints
    """For each node, the step that created it."""

    @classmethod
    def from_prefix_keys(cls, keys: Ints, step_counts: Ints) -> "PromptPaths":
        """Return the paths for steps whose `keys` each identify a whole prefix."""
        if not len(keys):
            return cls(step_counts, keys, keys)
        order = np.argsort(keys)
        is_run_start = mark_run_starts(keys[order])
        first_step = np.minimum.reduceat(order, np.flatnonzero(is_run_start))
        is_first = np.zeros(len(keys), dtype=np.bool_)
        is_first[first_step] = True
        node = np.empty(len(keys), dtype=np.int64)
        node[order] = (np.cumsum(is_first)[first_step] - 1)[np.cumsum(is_run_start) - 1]
        return cls(step_counts, node, np.flatnonzero(is_first))

    @classmethod
    def from_block_ids(cls, ids: Ints, step_counts: Ints) -> "PromptPaths":
        """Return the paths for steps whose `ids` each identify one block, whatever precedes it."""
        # A prefix's key is the sum of a 64-bit hash of each id with its depth.
        depth = expand_counts(step_counts)[1]
        hashes = _mix_bits(_mix_bits(ids.astype(np.uint64)) + depth.view(np.uint64))
        keys = accumulate_steps(hashes.view(np.int64), step_counts)
        return cls.from_prefix_keys(keys, step_counts)

    @cached_property
    def request_start(self) -> Ints:
        """For each request, the index of its first step."""
        return np.cumsum(self.step_counts) - self.step_counts

    @cached_property
    def request(self) -> Ints:
        """For each step."""
        return np.repeat(np.arange(len(self.step_counts)), self.step_counts)

    @cached_property
    def first_request(self) -> Ints:
        """For each node, the request that created it."""
        return self.request[self.first_step]

    @cached_property
    def depth(self) -> Ints:
        return self.first_step - self.request_start[self.first_request]

    @cached_property
    def parent(self) -> Ints:
        return np.where(self.depth > 0, self.node[self.first_step - 1], NONE)

    def get_nodes_after(self, step_counts: Ints) -> Ints:
        """Return the node that each request reaches after `step_counts` steps, or NONE for 0."""
        step = np.where(step_counts > 0, self.request_start + step_counts - 1, NONE)
        return np.append(self.node, NONE)[step]


def accumulate_steps(values: Ints, step_counts: Ints) -> Ints:
    """Return the cumulative sum of the steps' `values` within each request."""
    totals = np.cumsum(values)
    totals_before = np.append(totals, 0)[np.cumsum(step_counts) - step_counts - 1]
    totals -= np.repeat(totals_before, step_counts)
    return totals


def select_steps(requests: Ints, step_counts: Ints) -> Ints:
    """Return the indexes of the steps of `requests`, in the order of `requests`."""
    starts = np.cumsum(step_counts) - step_counts
    return expand_ranges(starts[requests], step_counts[requests])[1]


def _mix_bits(words: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Apply SplitMix64's mixing function to `words` in place, and return them."""
    words += np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words ^= words >> np.uint64(shift)
        words *= np.uint64(factor)
    words ^= words >> np.uint64(31)
    return words
