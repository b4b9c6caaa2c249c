"""The partition of requests into the few grid cells within which prices are constant."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from sim.arrays import Ints, factorize, make_constant
from sim.prices.columns import collapse_constant


class Axis(msgspec.Struct, frozen=True):
    """The partition of one column into intervals."""

    index: Ints
    """Each request's interval."""
    values: Sequence[int]
    """A representative value for each interval."""

    @classmethod
    def from_constant(cls, value: int, size: int) -> "Axis":
        return cls(make_constant(0, size), [value])

    @classmethod
    def from_codes(cls, column: Ints) -> "Axis":
        """Return the axis with one interval for each small non-negative integer in `column`."""
        codes = collapse_constant(column)
        low, high = int(codes.min()), int(codes.max())
        return cls.from_constant(low, len(column)) if low == high else cls(column, range(high + 1))

    @classmethod
    def from_edges(cls, column: Ints, edges: Iterable[int]) -> "Axis":
        """Return the axis on which a new interval of `column` starts at each of `edges`."""
        if not (sorted_edges := sorted(set(edges))):
            return cls.from_constant(int(column[0]), len(column))
        values = collapse_constant(column)
        low, high = int(values.min()), int(values.max())
        if not (inner_edges := [edge for edge in sorted_edges if low < edge <= high]):
            return cls.from_constant(low, len(column))
        # With so few edges, one comparison per edge is faster than `np.searchsorted`.
        index = np.zeros(len(column), dtype=np.min_scalar_type(len(inner_edges)))
        for edge in inner_edges:
            index += column >= edge
        return cls(index, [low, *inner_edges])


def factorize_cells(*axes: Axis) -> tuple[list[tuple[int, ...]], Ints]:
    """Return the combinations of values on `axes` that occur, and each request's index in them."""
    varying_axes = [axis for axis in axes if len(axis.values) > 1]
    if not varying_axes:
        return [tuple(axis.values[0] for axis in axes)], make_constant(0, len(axes[0].index))
    flat_index = varying_axes[0].index.astype(np.int64)
    for axis in varying_axes[1:]:
        flat_index *= len(axis.values)
        flat_index += axis.index
    used_cells, cell_index = factorize(flat_index)
    coordinates = np.unravel_index(used_cells, [len(axis.values) for axis in axes])
    columns = [
        [axis.values[index] for index in indexes]
        for axis, indexes in zip(axes, coordinates, strict=True)
    ]
    return list(zip(*columns, strict=True)), cell_index
