"""Column operations for costs that neither scan nor materialize a constant column."""

from functools import reduce
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from sim.arrays import Floats, Ints, is_constant

_Value = TypeVar("_Value", bound=np.generic)


def collapse_constant(column: NDArray[_Value]) -> NDArray[_Value]:
    """Return the first row of a constant `column`, or all rows of any other."""
    return column[:1] if is_constant(column) else column


def multiply_columns(tokens: Ints, prices: Floats) -> Floats:
    if is_constant(tokens) and is_constant(prices):
        return np.broadcast_to(tokens[0] * prices[0], len(tokens))
    return tokens * prices


def sum_columns(*columns: Floats) -> Floats:
    nonzero = [column for column in columns if not (is_constant(column) and column[0] == 0)]
    return reduce(np.add, nonzero or columns[:1])
