"""Distributions of counts and durations. The unit is that of the field that holds one."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from propcache.api import cached_property

from sim.arrays import Floats, Ints, make_constant
from sim.errors import InputError
from sim.traffic.columns import make_read_only
from sim.traffic.spec import Codec, Spec, annotate_key_error, make_list_codec, make_number_codec

_UNPARSED = Codec(lambda value: value)
Quantity = Annotated[float | str, _UNPARSED]
"""A count or a duration. `5m` could be either, so the enclosing field's codec parses it."""
Cv = Annotated[float, make_number_codec(0.001, 100)]
Weights = Annotated[Sequence[float] | None, make_list_codec(make_number_codec())]


class Distribution(Spec, frozen=True):
    quantity_fields: ClassVar[tuple[str, ...]] = ("mean",)
    """The fields that have the unit of the samples."""

    @property
    def average(self) -> float:
        """The mean. Subclasses use the name `mean` for a field."""
        return float(getattr(self, self.quantity_fields[0]))

    def draw_samples(self, rng: Generator, size: int) -> Floats:
        """Return `size` independent samples."""
        raise NotImplementedError

    def draw_length_biased(self, rng: Generator, size: int) -> Floats:
        """Return `size` samples weighted by value, like the gap that contains a fixed instant."""
        raise NotImplementedError

    def draw_counts(self, rng: Generator, size: int, minimum: int = 0) -> Ints:
        """Return `size` integers from `least` up. Stochastic rounding preserves the mean."""
        values = self.draw_samples(rng, size)
        values += rng.random(size, dtype=np.float32)
        return np.clip(values, minimum, 2**36, out=values).astype(np.int64)

    def compute_mean_count(self) -> float:
        """Return the mean of `draw_counts` with `minimum=1`."""
        return self.average + self._clipping_bias

    @cached_property
    def _clipping_bias(self) -> float:
        """The increase in the mean from clipping at 1, estimated from a fixed sample."""
        sample = self.draw_samples(np.random.default_rng(0), 20_000)
        return float(np.maximum(1 - sample, 0).mean())

    def map_quantities(self, function: Callable[[Any], Any]) -> Self:
        """Return a copy with `function` applied to each of `quantity_fields`."""
        changes = {}
        for name in self.quantity_fields:
            with annotate_key_error(name):
                changes[name] = function(getattr(self, name))
        return self.replace(**changes)


class Constant(Distribution, frozen=True):
    kind = "constant"
    quantity_fields = ("value",)
    value: Quantity

    def draw_samples(self, rng: Generator, size: int) -> Floats:
        return np.full(size, self.average)

    def draw_length_biased(self, rng: Generator, size: int) -> Floats:
        return self.draw_samples(rng, size)

    def draw_counts(self, rng: Generator, size: int, minimum: int = 0) -> Ints:
        if self.average.is_integer():
            return make_constant(max(minimum, int(self.average)), size)
        return super().draw_counts(rng, size, minimum)

    def compute_mean_count(self) -> float:
        return max(1.0, self.average)


class Exponential(Distribution, frozen=True):
    kind = "exponential"
    mean: Quantity

    def draw_samples(self, rng: Generator, size: int) -> Floats:
        return rng.exponential(self.average, size)

    def draw_length_biased(self, rng: Generator, size: int) -> Floats:
        return rng.gamma(2, self.average, size)


class Geometric(Distribution, frozen=True):
    """The geometric distribution on 1, 2, 3 and so on."""

    kind = "geometric"
    mean: Quantity

    def check_fields(self) -> None:
        if isinstance(self.mean, int | float) and self.mean < 1:
            raise InputError(f"A geometric starts from 1, so `mean` cannot be {self.mean:g}.")

    def draw_samples(self, rng: Generator, size: int) -> Floats:
        return self.draw_counts(rng, size).astype(np.float64)

    def draw_length_biased(self, rng: Generator, size: int) -> Floats:
        return self.draw_samples(rng, size) + self.draw_samples(rng, size) - 1

    def draw_counts(self, rng: Generator, size: int, minimum: int = 0) -> Ints:
        return rng.geometric(1 / self.average, size)

    def compute_mean_count(self) -> float:
        return self.average


class Lognormal(Distribution, frozen=True):
    kind = "lognormal"
    quantity_fields = ("median",)
    median: Quantity
    sigma: Annotated[float, make_number_codec(0, 6)]

    @property
    def average(self) -> float:
        return float(self.median) * math.exp(self.sigma**2 / 2)

    def draw_samples(self, rng: Generator, size: int) -> Floats:
        values = rng.normal(0, self.sigma, size)
        return float(self.median) * np.exp(values, out=values)

    def draw_length_biased(self, rng: Generator, size: int) -> Floats:
        return self.draw_samples(rng, size) * math.exp(self.sigma**2)


class Gamma(Distribution, frozen=True):
    kind = "gamma"
    mean: Quantity
    cv: Cv

    @property
    def shape(self) -> float:
        return 1 / self.cv**2

    def draw_samples(self, rng: Generator, size: int) -> Floats:
        return rng.gamma(self.shape, self.average / self.shape, size)

    def draw_length_biased(self, rng: Generator, size: int) -> Floats:
        return rng.gamma(self.shape + 1, self.average / self.shape, size)


class Weibull(Distribution, frozen=True):
    kind = "weibull"
    mean: Quantity
    cv: Cv

    @property
    def shape(self) -> float:
        return _solve_weibull_shape(self.cv)

    @property
    def scale(self) -> float:
        return self.average / math.gamma(1 + 1 / self.shape)

    def draw_samples(self, rng: Generator, size: int) -> Floats:
        return self.scale * np.power(rng.standard_exponential(size), 1 / self.shape)

    def draw_length_biased(self, rng: Generator, size: int) -> Floats:
        return self.scale * np.power(rng.standard_gamma(1 + 1 / self.shape, size), 1 / self.shape)


class Uniform(Distribution, frozen=True):
    kind = "uniform"
    quantity_fields = ("low", "high")
    low: Quantity
    high: Quantity

    @property
    def average(self) -> float:
        return (float(self.low) + float(self.high)) / 2

    def draw_samples(self, rng: Generator, size: int) -> Floats:
        return rng.uniform(float(self.low), float(self.high), size)

    def draw_length_biased(self, rng: Generator, size: int) -> Floats:
        return np.sqrt(rng.uniform(float(self.low) ** 2, float(self.high) ** 2, size))

    def check_fields(self) -> None:
        low, high = self.low, self.high
        if isinstance(low, int | float) and isinstance(high, int | float) and low > high:
            raise InputError("`low` is above `high`. Swap them.")


class Empirical(Distribution, frozen=True):
    """A discrete distribution on `values`, with probabilities proportional to `weights`."""

    kind = "empirical"
    quantity_fields = ("values",)
    values: Annotated[Sequence[Any], make_list_codec(_UNPARSED)]
    weights: Weights = None

    def check_fields(self) -> None:
        if not self.values:
            raise InputError("`values` is empty. Give at least one.")
        if self.weights is not None and len(self.weights) != len(self.values):
            raise InputError(
                f"There are {len(self.weights)} weights for {len(self.values)} values. "
                "Give one weight per value."
            )
        if self.weights is not None and not any(self.weights):
            raise InputError("Every weight is zero. Make at least one positive.")

    @property
    def shares(self) -> Floats:
        """The probability of each of `values`, as a new array that the caller may modify."""
        weights = np.array(self.weights or [1] * len(self.values), dtype=np.float64)
        return weights / float(weights.sum())

    @cached_property
    def means(self) -> Floats:
        """The mean of each of `values`."""
        return make_read_only(np.array(self.values, dtype=np.float64))

    @cached_property
    def average(self) -> float:
        return float(self.shares @ self.means)

    def draw_samples(self, rng: Generator, size: int) -> Floats:
        return self.means[draw_indexes(rng, self.shares, size)]

    def draw_length_biased(self, rng: Generator, size: int) -> Floats:
        return self.means[draw_indexes(rng, self.shares * self.means, size)]

    def compute_mean_count(self) -> float:
        return float(self.shares @ np.maximum(self.means, 1))

    def map_quantities(self, function: Callable[[Any], Any]) -> Self:
        return super().map_quantities(make_list_codec(Codec(function)).read)


class ByVariant(Empirical, frozen=True):
    """The tokens of a layer's variants, from the most popular. Further ones take the last value."""

    kind = "by-variant"

    def check_fields(self) -> None:
        if self.weights is not None:
            raise InputError("`weights` does not apply. The layer's `zipf` weights its variants.")
        super().check_fields()


def _read_if_distribution(value: Any) -> Any:
    return Distribution.read(value) if isinstance(value, Mapping) else value


def _write_if_distribution(value: Any) -> Any:
    return value.to_table() if isinstance(value, Distribution) else value


class Mixture(Empirical, frozen=True):
    """A mixture whose components, `values`, are distributions or constants."""

    kind = "mixture"
    values: Annotated[
        Sequence[Any], make_list_codec(Codec(_read_if_distribution, _write_if_distribution))
    ]

    @property
    def parts(self) -> list[Distribution]:
        return [as_distribution(value) for value in self.values]

    @cached_property
    def means(self) -> Floats:
        return make_read_only(np.array([part.average for part in self.parts]))

    def draw_samples(self, rng: Generator, size: int) -> Floats:
        return _draw_mixture([part.draw_samples for part in self.parts], self.shares, rng, size)

    def draw_length_biased(self, rng: Generator, size: int) -> Floats:
        samplers = [part.draw_length_biased for part in self.parts]
        return _draw_mixture(samplers, self.shares * self.means, rng, size)

    def compute_mean_count(self) -> float:
        return float(self.shares @ [part.compute_mean_count() for part in self.parts])

    def map_quantities(self, function: Callable[[Any], Any]) -> Self:
        return super().map_quantities(lambda part: map_values(part, function))


ValueOrDistribution = float | str | Distribution
"""A constant or a distribution."""


def as_distribution(value: ValueOrDistribution) -> Distribution:
    return value if isinstance(value, Distribution) else Constant(value)


def map_values(value: ValueOrDistribution, function: Callable[[Any], Any]) -> Any:
    """Return `value` with `function` applied to the constant, or to a distribution's quantities."""
    return value.map_quantities(function) if isinstance(value, Distribution) else function(value)


def make_distribution_codec(unit: Codec, constant_unit: Codec | None = None) -> Codec:
    """Return the codec of a distribution in `unit`, or of a constant in `constant_unit` if set."""

    def read(value: Any) -> Any:
        value = _read_if_distribution(value)
        codec = unit if isinstance(value, Distribution) else constant_unit or unit
        return map_values(value, codec.read)

    return Codec(read, lambda value: _write_if_distribution(map_values(value, unit.write)))


def draw_indexes(rng: Generator, weights: ArrayLike, size: int) -> Ints:
    """Return `size` indexes into `weights`, with probabilities proportional to `weights`."""
    if not size:
        return np.empty(0, dtype=np.int64)
    edges = np.cumsum(weights, dtype=np.float64)
    bucket_count = min(2**16, 1 + size // 16)
    edges *= bucket_count / edges[-1]
    edges[edges == edges[-1]] = np.inf
    # Unlike `rng.choice`, a guide table needs a binary search only in buckets that contain an edge.
    first_indexes = np.searchsorted(edges, np.arange(bucket_count + 1), side="right")
    guide_table = np.where(first_indexes[:-1] == first_indexes[1:], first_indexes[:-1], -1)
    points = rng.uniform(0, bucket_count, size)
    indexes: Ints = guide_table[points.astype(np.int64)]
    unresolved = np.flatnonzero(indexes < 0)
    indexes[unresolved] = np.searchsorted(edges, points[unresolved], side="right")
    return indexes


def _draw_mixture(
    samplers: Sequence[Callable[[Generator, int], Floats]],
    weights: Floats,
    rng: Generator,
    size: int,
) -> Floats:
    components, values = draw_indexes(rng, weights, size), np.empty(size)
    for component, sampler in enumerate(samplers):
        rows = np.flatnonzero(components == component)
        values[rows] = sampler(rng, len(rows))
    return values


@lru_cache(maxsize=64)
def _solve_weibull_shape(cv: float) -> float:
    """Return the Weibull shape whose coefficient of variation is `cv`."""
    from scipy.optimize import brentq

    def compute_residual(shape: float) -> float:
        return math.lgamma(1 + 2 / shape) - 2 * math.lgamma(1 + 1 / shape) - math.log1p(cv**2)

    return brentq(compute_residual, 0.01, 10_000, xtol=1e-16)
