"""Finding a log's bursts: arrivals that a client started together.

The gaps on a prefix are split at a threshold. Poisson traffic is memoryless, so its hazard is the
same on both sides. With bursts, the hazard below the threshold is far higher.
"""

import numpy as np

from sim.arrays import (
    Bools,
    Floats,
    Ints,
    argsort_stable,
    factorize,
    make_constant,
    mark_run_starts,
    take_rows,
)
from sim.groups import combine_keys, find_roots
from sim.units import HOUR, MINUTE, SECOND
from sim.workload import NONE, Workload

_THRESHOLDS_US = SECOND // 2 * 4 ** np.arange(5)
"""The candidates for the longest gap inside a burst, from 0.5 to 128 seconds."""
_MAX_GAP_US = HOUR
"""Longer gaps are censored, since nights and weekends say nothing about the rate in between."""
_MIN_HAZARD_RATIO, _MIN_LOG_LIKELIHOOD_RATIO = 20, 5
_RATE_WINDOW_US, _MIN_RATE_RATIO = 4 * HOUR, 3
"""A burst is also faster than its whole class around that time. A busy day or version is not."""


def find_bursts(workload: Workload, first_rows: Ints) -> Ints:
    """Return, for each arrival, the index of the first arrival of its burst, or its own index.

    `first_rows` holds each arrival's first request, in ascending order. Bursts are sought on each
    prefix, on each first layer and in each class, as a batch may span several prefixes.
    """
    if len(first_rows) < 2:
        return np.arange(len(first_rows))
    tree, time = workload.tree, workload.time[first_rows]
    prefix, class_index = (
        take_rows(column, first_rows) for column in (workload.prefix, workload.class_index)
    )
    shared_nodes = np.append(find_roots(tree.parent, tree.private), NONE)[prefix]
    roots = np.append(find_roots(tree.parent), NONE)[prefix]
    class_rates = _measure_class_rates(time, class_index, workload.end - workload.start)
    previous, last_key_count = np.full(len(time), NONE), 0
    # Each grouping is coarser than the one before, and its links take precedence.
    for nodes in (shared_nodes, roots, make_constant(NONE, len(time))):
        distinct_keys, keys = factorize(combine_keys(nodes, class_index))
        if len(distinct_keys) != last_key_count:
            links = _link_arrivals(time, keys, class_rates, workload.end)
            previous, last_key_count = np.where(links == NONE, previous, links), len(distinct_keys)
    return find_roots(previous)


def _measure_class_rates(time: Ints, class_index: Ints, span_us: int) -> Floats:
    """Return the arrivals per microsecond of each arrival's class, in its window of time."""
    window_us = span_us // max(span_us // _RATE_WINDOW_US, 1) + 1
    cell = factorize(combine_keys((time - time[0]) // window_us, class_index))[1]
    return (np.bincount(cell) / window_us)[cell]


def _link_arrivals(time: Ints, keys: Ints, class_rates: Floats, end: int) -> Ints:
    """Return the index of the previous arrival with the same key and burst, or NONE."""
    order = argsort_stable(keys)
    time, is_first = time[order], mark_run_starts(keys[order])
    key_index, is_last = np.cumsum(is_first) - 1, np.roll(is_first, -1)
    gaps_us = np.where(is_last, max(end, time.max()), np.roll(time, -1)) - time
    mean_rates = np.bincount(key_index, class_rates[order]) / np.bincount(key_index)
    thresholds_us = _choose_thresholds(gaps_us, is_last, key_index, mean_rates)
    rows = np.flatnonzero((gaps_us <= thresholds_us[key_index]) & ~is_last)
    previous = np.full(len(time), NONE)
    previous[order[rows + 1]] = order[rows]
    return previous


def _choose_thresholds(gaps_us: Ints, is_open: Bools, key_index: Ints, class_rates: Floats) -> Ints:
    """Return each key's likeliest threshold in microseconds, or NONE if it has no bursts.

    A gap that `is_open` lasts until the end of the log. `class_rates` has one value for each key.
    """
    # Coarse timestamps give ties, which are no evidence of gaps below their resolution.
    resolution_us = min(int(np.gcd.reduce(gaps_us[~is_open][:1000])), MINUTE)
    thresholds_us = _THRESHOLDS_US[resolution_us <= _THRESHOLDS_US]
    edges_us = np.append(thresholds_us, _MAX_GAP_US)
    shape = len(edges_us) + 1, len(class_rates)
    cell = np.searchsorted(edges_us, gaps_us) * shape[1] + key_index
    gap_counts, event_counts, sums_us = (
        np.bincount(cell, weights, shape[0] * shape[1]).reshape(shape).cumsum(axis=0)
        for weights in (None, ~is_open, gaps_us)
    )
    exposures_us = sums_us[:-1] + (gap_counts[-1] - gap_counts[:-1]) * edges_us[:, None]
    short_counts, short_us = event_counts[:-2], exposures_us[:-1] + 1
    long_counts, long_us = event_counts[-2] - short_counts, exposures_us[-1] - exposures_us[:-1] + 1
    short_hazard, long_hazard = np.maximum(short_counts, 1) / short_us, (long_counts + 1) / long_us
    ratio = short_hazard / long_hazard
    is_burst = (
        (ratio > _MIN_HAZARD_RATIO)
        & (short_counts * (np.log(ratio) - 1) > _MIN_LOG_LIKELIHOOD_RATIO)
        & (short_hazard > _MIN_RATE_RATIO * class_rates)
    )
    log_likelihood = short_counts * np.log(short_hazard) + long_counts * np.log(long_hazard)
    likeliest = np.where(is_burst, log_likelihood, -np.inf).argmax(axis=0)
    return np.where(is_burst.any(axis=0), thresholds_us[likeliest], NONE)
