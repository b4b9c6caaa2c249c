"""Column operations that neither scan nor materialize a constant column."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sim.arrays import Ints, is_constant, make_constant

_Value = TypeVar("_Value", bound=np.generic)


def add_columns(first: Ints, second: Ints) -> Ints:
    if is_constant(first) and is_constant(second):
        return make_constant(first[0] + second[0], len(first))
    return first + second


def add_offset(ids: Ints, offset: int) -> Ints:
    return add_columns(ids, make_constant(offset, len(ids))) if offset else ids


def concatenate_columns(columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    nonempty = [column for column in columns if len(column)] or [columns[0]]
    if len(nonempty) == 1:
        return nonempty[0]
    value = nonempty[0][0]
    if all(is_constant(column) and column[0] == value for column in nonempty):
        return np.broadcast_to(value, (sum(map(len, nonempty)),))
    return np.concatenate(nonempty)


def find_range(column: Ints) -> tuple[int, int]:
    """Return the minimum and the maximum of `column`, or zeros if it is empty."""
    if is_constant(column):
        return int(column[0]), int(column[0])
    return (int(column.min()), int(column.max())) if len(column) else (0, 0)


def make_read_only(array: NDArray[_Value]) -> NDArray[_Value]:
    """Return `array` with writes disabled, so that it is safe to cache."""
    array.flags.writeable = False
    return array
