"""Operations on groups and chains of rows. Where order matters, rows are in time order."""

import numpy as np

from sim.arrays import Bools, Ints, argsort_stable, factorize, is_constant, mark_run_starts
from sim.workload import NONE


def combine_keys(first: Ints | Bools, *others: Ints | Bools) -> Ints:
    """Return one non-negative key for columns whose values are NONE or above."""
    key = np.add(first, 1, dtype=np.int64)
    for column in others:
        if not is_constant(column):
            width = int(column.max(initial=0)) + 2
            if (int(key.max(initial=0)) + 1) * width >= 2**62:
                key = rank_keys(key)
            key = key * width + (column + 1)
    return key


def rank_keys(keys: Ints) -> Ints:
    """Return the rank of each non-negative key among the distinct ones."""
    order, ranks = argsort_stable(keys), np.empty(len(keys), dtype=np.int64)
    ranks[order] = np.cumsum(mark_run_starts(keys[order])) - 1
    return ranks


def factorize_sessions(session: Ints) -> tuple[Ints, Ints]:
    """Return `factorize(session)`, with a distinct negative id for each row that has none."""
    return factorize(np.where(session == NONE, -1 - np.arange(len(session)), session))


def find_previous_rows(keys: Ints) -> Ints:
    """Return the last earlier row with the same key, or NONE."""
    order, previous_rows = argsort_stable(keys), np.empty(len(keys), dtype=np.int64)
    previous_rows[order] = np.where(mark_run_starts(keys[order]), NONE, np.roll(order, 1))
    return previous_rows


def find_roots(parent: Ints, is_joined: Bools | bool = True) -> Ints:
    """Return each row's highest ancestor along the links to parents where `is_joined`."""
    root = np.where(is_joined & (parent != NONE), parent, np.arange(len(parent)))
    while not np.array_equal(ancestor := root[root], root):
        root = ancestor
    return root


def count_children(parent: Ints) -> Ints:
    """Return each row's number of children, and at index NONE the number of roots."""
    return np.roll(np.bincount(parent + 1, minlength=len(parent) + 1), -1)


def find_nearest_known_rows(keys: Ints, is_known: Bools) -> Ints:
    """Return the latest known row so far with the same key, or else the next, or else NONE."""
    row_count = len(keys)
    if is_known.all() or not is_known.any():
        return np.where(is_known, np.arange(row_count), NONE)
    order, rows = argsort_stable(keys), np.empty(row_count, dtype=np.int64)
    keys, is_known = keys[order], is_known[order]
    known_rows, known_count = np.flatnonzero(is_known), np.cumsum(is_known)
    before, after = (
        known_rows[np.maximum(known_count - 1, 0)],
        known_rows[np.minimum(known_count, len(known_rows) - 1)],
    )
    nearest = np.where(keys[before] == keys, before, after)
    rows[order] = np.where(keys[nearest] == keys, order[nearest], NONE)
    return rows


def broadcast_min(keys: Ints, values: Ints) -> Ints:
    """Return, for each row, the least of `values` in the rows with its non-negative key."""
    minima = np.full(int(keys.max(initial=0)) + 1, np.iinfo(np.int64).max)
    np.minimum.at(minima, keys, values)
    return minima[keys]


def broadcast_any(keys: Ints, flags: Bools) -> Bools:
    """Return, for each row, whether any row with its key has a flag. `keys` are small."""
    flagged = np.zeros(int(keys.max(initial=0)) + 1, dtype=np.bool_)
    flagged[keys[flags]] = True
    return flagged[keys]


def find_modes(keys: Ints, values: Ints, key_count: int) -> tuple[Ints, Ints]:
    """Return the most frequent value (or NONE) of each key below `key_count`, and its count."""
    _, rows, counts = np.unique(combine_keys(keys, values), return_index=True, return_counts=True)
    order = np.lexsort((-counts, keys[rows]))
    mode_index = order[mark_run_starts(keys[rows[order]])]
    value, count = np.full(key_count, NONE), np.zeros(key_count, dtype=np.int64)
    value[keys[rows[mode_index]]], count[keys[rows[mode_index]]] = (
        values[rows[mode_index]],
        counts[mode_index],
    )
    return value, count
