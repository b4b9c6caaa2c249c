"""The values that a sweep gives a parameter."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from sim.analysis.sampling import RequestBudget
from sim.analysis.source import RATE, READ_PRICE, Parameter, TrafficSource
from sim.config import Values
from sim.errors import InputError

_MIN_LATTICE_STEPS = 4
_RANGE_FACTORS = (10, 5, 4, 3, 2, 1.5, 1.2)
_USUAL_RATES = 0.1, 1000.0
"""Caching one prefix starts to pay near the first, and caching thousands has by the second."""


@dataclass(frozen=True)
class ValueRange:
    """A range that is logarithmic, unless it starts at zero."""

    low: float
    high: float
    listed: tuple[float, ...] = ()
    """The values themselves, where they were given one by one."""

    @classmethod
    def parse(cls, values: Values, parse_value: Callable[[Any], float]) -> "ValueRange":
        if isinstance(values, str) and ".." in values:
            first, last = (end.strip() for end in values.split("..", 1))
            if "/" in last and first.replace(".", "", 1).isdecimal():  # as in 1..9/min
                first += last[last.index("/") :]
            low, high = float(parse_value(first)), float(parse_value(last))
            if low > high:
                raise InputError(f"{values!r} runs backwards. Put the lower end first.")
            return cls(low, high)
        listed = sorted({float(parse_value(value)) for value in split_values(values)})
        return cls(listed[0], listed[-1], tuple(listed))

    def __contains__(self, value: float) -> bool:
        return self.low <= value <= self.high

    def to_position(self, value: float) -> float:
        return math.log(value) if self.low else value / self.high

    def to_value(self, position: float) -> float:
        """Return the value, rounded so that two ways of computing a point give the same number."""
        return float(f"{math.exp(position) if self.low else position * self.high:.12g}")

    def interpolate_value(self, low: float, high: float, fraction: float) -> float:
        if fraction in {0, 1}:
            return high if fraction else low
        return self.to_value(
            self.to_position(low) * (1 - fraction) + self.to_position(high) * fraction
        )

    def space_evenly(self, count: int) -> list[float]:
        if count == 1 or self.low == self.high:
            return [self.low]
        return [self.interpolate_value(self.low, self.high, i / (count - 1)) for i in range(count)]

    def build_lattice(self, points_per_decade: int) -> list[float]:
        """Return the ends, and between them the points of a grid through the powers of ten."""
        if not self.low or self.low == self.high:
            return self.space_evenly(2 * points_per_decade + 1)
        low, high = (math.log10(end) * points_per_decade for end in (self.low, self.high))
        if high - low < _MIN_LATTICE_STEPS:
            return self.space_evenly(_MIN_LATTICE_STEPS + 1)
        steps = range(math.ceil(low + 0.3), math.floor(high - 0.3) + 1)
        inner = (self.to_value(step / points_per_decade * math.log(10)) for step in steps)
        return [self.low, *inner, self.high]


def split_values(values: Values) -> list[Any]:
    if isinstance(values, str):
        return [value.strip() for value in values.split(",")]
    if not (listed := list(values) if isinstance(values, Iterable) else [values]):
        raise InputError("The list is empty. Give a value, several, or a range like A..B.")
    return listed


def parse_range(source: TrafficSource, parameter: Parameter, values: Values) -> ValueRange:
    """Return the range in `values`. Raise InputError if `source` cannot take one of its ends."""
    value_range = ValueRange.parse(values, parameter.read_value)
    for end in (value_range.low, value_range.high):
        source.with_overrides({parameter.name: end})
    return value_range


def build_range_around(
    source: TrafficSource, parameter: Parameter, factor: float = 10
) -> ValueRange:
    """Return from the value over `factor` to the value times it, or as far as the value can go."""

    def find_first_valid(ends: Iterable[float]) -> float:
        for end in ends:
            try:
                return parse_range(source, parameter, [end]).low
            except InputError:
                continue
        return parameter.value

    factors = [candidate for candidate in _RANGE_FACTORS if candidate <= factor]
    low = find_first_valid(parameter.value / factor for factor in factors)
    return ValueRange(low, find_first_valid(parameter.value * factor for factor in factors))


def build_default_rate_range(source: TrafficSource, is_any_rate_cheap: bool) -> ValueRange:
    """Return a range around the source's rate and the usual crossings that is quick to simulate."""
    rate, (min_rate, max_rate) = source.rate_per_hour, source.rate_bounds
    low = max(10 ** math.floor(math.log10(min(rate / 10, _USUAL_RATES[0]))), min(rate, 1e-4))
    if min_rate:
        low = max(low, min(_round_to_quarter_decade(min_rate, math.ceil), rate / 2))
    high = min(10 ** math.ceil(math.log10(max(rate * 10, _USUAL_RATES[1]))), max(max_rate, rate))
    if not is_any_rate_cheap:
        affordable = (
            rate
            * RequestBudget.LARGEST_DEFAULT_POINT
            / source.with_request_budget(1).simulated_request_count
        )
        high = min(high, max(_round_to_quarter_decade(affordable, math.floor), rate * 2))
    return ValueRange(float(low), float(high))


def round_values(source: TrafficSource, name: str, values: Sequence[float]) -> list[float]:
    """Return the distinct `values`, rounded if the parameter `name` takes only whole numbers."""
    is_whole = name not in {RATE, READ_PRICE} and all(
        source.with_overrides({name: value}).get_parameter(name).value.is_integer()
        for value in values
    )
    return sorted({float(round(value)) if is_whole else value for value in values})


def _round_to_quarter_decade(rate: float, rounding: Callable[[float], int]) -> float:
    return float(f"{10 ** (rounding(4 * math.log10(rate)) / 4):.12g}")
