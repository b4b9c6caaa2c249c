"""A large slice in partitions that share no cache entry.

Their costs add up to the slice's under any policy. Each needs a fraction of the memory, and they
can run on several cores.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sim.analysis.sampling import RequestBudget
from sim.analysis.slices import TrafficSlice
from sim.arrays import Ints, factorize, is_constant
from sim.groups import find_roots
from sim.workload import NONE

_MAX_PARTITIONS = 8
"""Gathering a partition takes a pass over the whole slice."""


def partition_slice(traffic: TrafficSlice) -> list[Callable[[], TrafficSlice]]:
    """Return a function that builds each partition, or none if `traffic` is small or connected."""
    workload = traffic.workload
    count = min(len(workload) // RequestBudget.PARTITION, _MAX_PARTITIONS)
    # Bills, markers and stray misses are interpreted against the whole log.
    is_whole = workload.billed or workload.markers or workload.stray_share
    if count < 2 or is_whole or workload.alternative_sharings:
        return []
    by_node = (np.append(find_roots(workload.tree.parent), 0) % count).astype(np.uint8)
    partition = by_node[workload.prefix]
    if any(_spans_partitions(ids, partition) for ids in (workload.context, workload.thread)):
        return []

    def take_partition(index: int) -> TrafficSlice:
        return traffic.take_rows(np.flatnonzero(partition == index))

    used = [partial(take_partition, index) for index in range(count) if index in partition]
    return [*used] if len(used) > 1 else []


def _spans_partitions(ids: Ints, partition: NDArray[np.uint8]) -> bool:
    """Return whether any of `ids`, except NONE, occurs in more than one partition."""
    if is_constant(ids) and ids[0] == NONE:
        return False
    distinct, index = factorize(ids)
    last_partition = np.zeros(len(distinct), dtype=np.uint8)
    last_partition[index] = partition
    return bool(np.any((last_partition[index] != partition) & (ids != NONE)))
