"""Array types, and the few grouping steps that numpy lacks."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
_Value = TypeVar("_Value", bound=np.generic)


def make_constant(value: int, row_count: int) -> Ints:
    """Return a column of `row_count` copies of `value`, which takes no memory."""
    return _repeat_scalar(np.int64(value), (row_count,))


def _repeat_scalar(scalar: Any, shape: tuple[int, ...]) -> NDArray[Any]:
    """Return `np.broadcast_to(scalar, shape)`, which takes ten times as long."""
    return np.ndarray(shape, scalar.dtype, scalar, strides=(0,) * len(shape))


def is_constant(column: NDArray[Any]) -> bool:
    """Return whether `column` is a broadcast of one value, without reading its contents."""
    return len(column) > 0 and column.strides == (0,)


def take_rows(column: NDArray[_Value], rows: Ints) -> NDArray[_Value]:
    """Return `column[rows]`. A constant column stays constant."""
    if is_constant(column):
        return _repeat_scalar(column[0], rows.shape)
    if is_constant(rows):
        return _repeat_scalar(column[rows[0]], rows.shape)
    return column[rows]


def argsort_stable(keys: Ints) -> Ints:
    """Return the stable sorting order of non-negative `keys`."""
    row_count = len(keys)
    if is_constant(keys) or not np.any(keys[1:] < keys[:-1]):
        return np.arange(row_count)
    index_bits = row_count.bit_length()
    if (excess_bits := int(keys.max()).bit_length() + index_bits - 63) > 0:
        # Sorting by the leading bits first leaves little work for numpy's merge sort.
        coarse_order = argsort_stable(keys >> excess_bits)
        return coarse_order[np.argsort(keys[coarse_order], kind="stable")]
    # A plain sort of key and index in one word is vectorized, and several times faster.
    packed = keys.astype(np.int64) << index_bits
    packed |= np.arange(row_count)
    packed.sort()
    packed &= (1 << index_bits) - 1
    return packed


def factorize(ids: Ints) -> tuple[Ints, Ints]:
    """Return the distinct `ids` in ascending order, and each row's index among them."""
    min_id = int(ids.min(initial=0))
    if (id_range := int(ids.max(initial=0)) - min_id) > 4 * len(ids):
        return np.unique(ids, return_inverse=True)
    # Most ids are small, and marking them is several times faster than sorting.
    offsets, is_used = ids - min_id, np.zeros(id_range + 1, dtype=np.bool_)
    is_used[offsets] = True
    distinct = np.flatnonzero(is_used) + min_id
    return distinct, offsets if is_used.all() else (np.cumsum(is_used) - 1)[offsets]


def mark_run_starts(keys: NDArray[Any]) -> Bools:
    """Return a mask of the rows at which a run of equal `keys` begins."""
    starts = np.zeros(len(keys), dtype=np.bool_)
    starts[:1] = True
    if not is_constant(keys):
        np.not_equal(keys[1:], keys[:-1], out=starts[1:])
    return starts


def sum_runs(column: Ints, starts: Ints) -> Ints:
    """Return the sum of `column` from each of the rows `starts` up to the next."""
    if is_constant(column):
        sums: Ints = np.diff(starts, append=len(column)) * column[0]
        return sums
    return np.add.reduceat(column, starts)


def expand_counts(counts: Ints) -> tuple[Ints, Ints]:
    """Return each index `i` repeated `counts[i]` times, and each copy's offset from 0."""
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]


def expand_ranges(starts: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Return each index `i` repeated `counts[i]` times, and the rows from `starts[i]` on."""
    index, offset = expand_counts(counts)
    return index, starts[index] + offset
