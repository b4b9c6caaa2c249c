"""The size of each prefix that the log names but never reads, from its threads' first prompts."""

import numpy as np

from sim.arrays import Ints
from sim.groups import broadcast_any, broadcast_min
from sim.logs.inference.layers import Layers
from sim.logs.inference.overhangs import Overhangs
from sim.logs.inference.threads import Threads
from sim.uncertainty import Bound
from sim.workload import NONE

_OVERHANG_PROBABILITIES = {Bound.LOWER: 0.8, Bound.CENTRAL: 0.5, Bound.UPPER: 0.2}
_MAX_OVERHANG_PROBABILITY = 0.999


def add_id_layers(threads: Threads, layers: Layers, bound: Bound) -> Layers:
    """Return `layers`, with one for each prefix id whose first prompts all pass its known layer.

    An id that was cached when one of its threads began has shown its size, and is left as it is.
    """
    key, known, cohort = threads.id_key, layers.known_layer, threads.cohort
    is_sized = (key == NONE) | threads.has_stated_size | (threads.prefix_end == threads.max_shared)
    if is_sized.all():
        return layers
    is_tested = broadcast_any(key + 1, threads.count_readable_holders(key) > 0) & (key != NONE)
    if not len(rows := np.flatnonzero(~is_sized & ~is_tested)):
        return layers
    known_length, thread_counts = layers.get_lengths(known), np.bincount(key + 1)[key + 1]
    max_length = broadcast_min(key + 1, threads.max_shared)

    # Where no id has shown its size, the spread of one id's prompts stands in for the overhang.
    is_blind = ~broadcast_any(cohort, is_tested)
    sample = np.flatnonzero(is_tested | (is_blind & (key != NONE) & (thread_counts > 1)))
    overhang = threads.max_shared - np.where(is_blind, max_length, known_length)
    overhangs = Overhangs(cohort[sample], overhang[sample], threads.cohort_count)

    def estimate_length(probability: float) -> Ints:
        """Return the shortest first prompt, less that quantile of the least of its overhangs."""
        quantile = 1 - (1 - probability) ** (1 / thread_counts[rows])
        length: Ints = max_length[rows] - overhangs.find_quantiles(cohort[rows], quantile)
        return length

    length = estimate_length(_OVERHANG_PROBABILITIES[bound])
    passes_known = estimate_length(_MAX_OVERHANG_PROBABILITY) > known_length[rows]
    is_new = np.where(known[rows] == NONE, length > 0, passes_known)
    if bound == Bound.LOWER:
        is_new &= ~is_blind[rows]
    return layers.add_layers(threads, rows[is_new], length[is_new])
