"""Confidence intervals and predictive ranges, from amounts by replicate, and Zipf's law.

A replicate is a run, a day or a group of conversations: the unit that is assumed independent.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from propcache.api import cached_property

from sim.arrays import Floats

CONFIDENCE = 0.95
_MIN_REPLICATES_FOR_SKEW = 10
MIN_REPLICATES_FOR_QUANTILES = 100
_TAIL = 0.05
_PROBABILITIES = np.arange(1, 1000) / 1000
_MAX_EXPONENT = 100

Interval = tuple[float, float]


class Stratum(NamedTuple):
    """Consecutive replicates with one distribution. Each independent workload is a stratum."""

    replicate_count: int
    replicates_per_period: float


def estimate_interval(amounts: Floats, strata: Sequence[Stratum] = ()) -> Interval | None:
    """Return the confidence interval on the sum of `amounts`, or None with too few replicates."""
    if any(part.shape[-1] < 2 for part in _split_strata(amounts, strata)):
        return None
    total, (below, above) = float(amounts.sum()), compute_margins(amounts, strata)
    return total - float(below), total + float(above)


def compute_margins(
    amounts: Floats, strata: Sequence[Stratum] = (), confidence: float = CONFIDENCE
) -> tuple[Floats, Floats]:
    """Return how far the interval on each sum along the last axis reaches below and above it."""
    margins = [
        _compute_stratum_margins(part, confidence) for part in _split_strata(amounts, strata)
    ]
    below, above = np.sqrt(np.square(margins).sum(axis=0))
    return below, above


def _split_strata(amounts: Floats, strata: Sequence[Stratum]) -> Iterator[Floats]:
    start = 0
    for count in [stratum.replicate_count for stratum in strata] or [amounts.shape[-1]]:
        yield amounts[..., start : start + count]
        start += count


def _compute_stratum_margins(amounts: Floats, confidence: float) -> tuple[Floats, Floats]:
    """Return Student's margin, widened on the side of the longer tail, since savings are skewed."""
    count = amounts.shape[-1]
    deviations = amounts - amounts.mean(axis=-1, keepdims=True)
    sum_of_squares = np.square(deviations).sum(axis=-1)
    if count < 2 or not sum_of_squares.any():
        return np.zeros_like(sum_of_squares), np.zeros_like(sum_of_squares)
    t = _compute_t_quantile((1 + confidence) / 2, count - 1)
    margin = t * np.sqrt(sum_of_squares * count / (count - 1))
    if count < _MIN_REPLICATES_FOR_SKEW:
        return margin, margin
    total = np.abs(amounts.sum(axis=-1))
    with np.errstate(divide="ignore", invalid="ignore"):
        skewness_of_sum = (deviations * deviations * deviations).sum(axis=-1) / sum_of_squares**1.5
        # An interval on the log scale: amounts that all have one sign give a total of that sign.
        toward_zero = np.nan_to_num(total * -np.expm1(-margin / total))
    stretch = np.nan_to_num(skewness_of_sum) * (t**2 - 1) / (6 * t)  # Cornish-Fisher
    below = np.where(amounts.min(axis=-1) >= 0, toward_zero, margin * np.maximum(1 - stretch, 1))
    above = np.where(amounts.max(axis=-1) <= 0, toward_zero, margin * np.maximum(1 + stretch, 1))
    return below, above


def _compute_t_quantile(probability: float, degrees_of_freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(degrees_of_freedom, probability))


@lru_cache(maxsize=64)
def _tabulate_t_quantiles(degrees_of_freedom: int) -> Floats:
    from scipy.special import stdtrit

    return np.asarray(stdtrit(degrees_of_freedom, _PROBABILITIES))


@dataclass(frozen=True, eq=False)
class PredictiveDistribution:
    """A future period's cost, including the error of the estimated mean.

    It is a log-t with this mean and variance, which unlike a normal cannot give a negative bill.
    """

    mean: float
    variance: float
    degrees_of_freedom: int
    observed: Floats | None = None
    """The costs of whole periods, where there are enough to take quantiles directly."""
    offsets: Interval = (0.0, 0.0)
    """How much lower and higher the mean could be, for causes that more data would not remove."""
    calendar_shifts: Floats | float = 0.0
    """The change in the mean for each equally likely start: 30 days hold 20 to 22 weekdays."""

    @classmethod
    def from_replicates(
        cls,
        amounts: Floats,
        strata: Sequence[Stratum],
        periods: float,
        offsets: Interval,
        residuals: Floats | None = None,
    ) -> "PredictiveDistribution | None":
        """Predict `periods` periods, from `amounts` and `offsets` that describe one period.

        `residuals` is the part of `amounts` that still moves the mean, after a control variate.
        """
        if any(stratum.replicate_count < 2 for stratum in strata):
            return None
        total = cls(0, 0, 0, offsets=(offsets[0] * periods, offsets[1] * periods))
        columns = np.array([amounts, amounts if residuals is None else residuals])
        for (count, per_period), part in zip(strata, _split_strata(columns, strata), strict=True):
            (costs, errors), horizon = part * count / per_period, per_period * periods
            variance = float(costs.var(ddof=1) * horizon + errors.var(ddof=1) * horizon**2 / count)
            is_direct = (
                math.isclose(horizon, 1, rel_tol=0.01) and count >= MIN_REPLICATES_FOR_QUANTILES
            )
            mean = float(costs.mean()) * horizon
            total += cls(mean, variance, count - 1, costs * horizon if is_direct else None)
        return total

    def __add__(self, other: "PredictiveDistribution") -> "PredictiveDistribution":
        """Add an independent cost, with the Welch-Satterthwaite degrees of freedom."""
        parts = [part for part in (self, other) if part.degrees_of_freedom]
        variance = self.variance + other.variance
        spread = sum(part.variance**2 / part.degrees_of_freedom for part in parts)
        return PredictiveDistribution(
            self.mean + other.mean,
            variance,
            round(variance**2 / spread) if spread else 1,
            parts[0].observed if len(parts) == 1 else None,
            (self.offsets[0] + other.offsets[0], self.offsets[1] + other.offsets[1]),
            self.calendar_shifts + other.calendar_shifts,
        )

    def compute_range(self) -> Interval:
        """Return the 5th and 95th percentiles."""
        return self.compute_quantile(_TAIL), self.compute_quantile(1 - _TAIL)

    def compute_quantile(self, probability: float) -> float:
        return float(np.interp(probability, _PROBABILITIES, self._quantiles))

    def compute_probability_above(self, amount: float) -> float:
        quantiles = self._quantiles
        if not quantiles[0] <= amount < quantiles[-1]:
            return float(amount < quantiles[0])
        return 1 - float(np.interp(amount, quantiles, _PROBABILITIES))

    @cached_property
    def _quantiles(self) -> Floats:
        """The cost at each of `_PROBABILITIES`. `offsets` apply in full to both tails."""
        if self.observed is None:
            median, sigma = self._match_lognormal()
            exponents = sigma * _tabulate_t_quantiles(self.degrees_of_freedom)
            costs = median * np.exp(np.minimum(exponents, _MAX_EXPONENT))
        else:
            costs = np.quantile(self.observed, _PROBABILITIES)
        if np.any(self.calendar_shifts):
            mixture = np.sort(np.add.outer(costs, self.calendar_shifts), axis=None)
            costs = np.interp(_PROBABILITIES * len(mixture) - 0.5, np.arange(len(mixture)), mixture)
        below, above = self.offsets
        knots = 2 * _TAIL, 0.5, 1 - 2 * _TAIL
        widened: Floats = costs + np.interp(_PROBABILITIES, knots, (below, 0, above))
        return np.maximum(widened, 0)

    def _match_lognormal(self) -> tuple[float, float]:
        """Return the median and the sigma of the lognormal with this mean and variance."""
        if self.mean <= 0:
            return 0.0, 0.0
        log_variance = math.log1p(self.variance / self.mean**2)
        return self.mean * math.exp(-log_variance / 2), math.sqrt(log_variance)


def compute_zipf_shares(exponent: float, count: int) -> Floats:
    """Return the probability of each of `count` ranks under Zipf's law."""
    weights: Floats = np.arange(1.0, count + 1) ** -exponent
    return weights / float(weights.sum())
