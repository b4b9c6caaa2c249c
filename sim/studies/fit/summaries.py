"""Many measurements as a few rounded values that a person can read and edit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from sim.arrays import Floats, Ints
from sim.engines.gaps import NEVER
from sim.traffic import Empirical
from sim.units import DAY, HOUR, MINUTE, SECOND

GAP_EDGES_US = (
    *(SECOND * n for n in (1, 2, 5, 10, 20, 40)),
    *(MINUTE * n for n in (1, 2, 3, 4, 5, 7, 10, 15, 20, 30, 45, 60, 90)),
    *(HOUR * n for n in (2, 3, 6, 12, 24, 72)),
)
"""Finest where TTLs and keep-alive pings make a difference."""
_LENGTH_EDGES = np.unique(np.rint(1.5 ** np.arange(30)))
_SIZE_QUANTILES = (0.25, 0.5, 0.75, 0.9, 0.99)
_MAX_QUANTILE_SAMPLE = 50_000
_DURATION_STEPS = {
    10 * DAY: DAY,
    10 * HOUR: HOUR,
    2 * HOUR: 10 * MINUTE,
    10 * MINUTE: MINUTE,
    2 * MINUTE: 10 * SECOND,
}
"""The rounding step for durations from each length up."""


def round_significant(value: float, digits: int = 3) -> float:
    return float(f"{value:.{digits}g}")


def round_tokens(value: float) -> int:
    return round(round_significant(max(value, 0)))


def round_length(value: float) -> float:
    return round_significant(value, 2 if value < 10 else 3)


def round_share(value: float) -> float:
    return round(round_significant(min(max(value, 0), 1), 2), 4)


def round_duration(duration_us: float) -> int:
    """Return `duration_us` to about two significant digits of a conventional unit."""
    for min_us, step_us in _DURATION_STEPS.items():
        if duration_us >= min_us:
            return round(duration_us / step_us) * step_us
    return round(round_significant(duration_us, 2))


def round_percentages(weights: Floats) -> list[float]:
    """Return `weights` as percentages, none of which is rounded to 0."""
    percentages = 100 * weights / weights.sum()
    return [max(round(round_significant(percentage), 4), 1e-4) for percentage in percentages]


def summarize_sizes(tokens: Ints, target_mean: float | None = None) -> Empirical | float:
    """Return the distribution of `tokens`, scaled to `target_mean` if that is given."""
    tokens = np.maximum(tokens, 0)
    mean = float(tokens.mean())
    target_mean = mean if target_mean is None else max(target_mean, 0)
    if tokens.std() <= 0.05 * mean or not target_mean:
        return round_tokens(target_mean)
    edges = np.quantile(tokens[:: 1 + len(tokens) // _MAX_QUANTILE_SAMPLE], _SIZE_QUANTILES)
    _, sizes, weights = _bin_values(tokens, None, edges)
    return _build_distribution([round_tokens(size * target_mean / mean) for size in sizes], weights)


def summarize_lengths(counts: Ints) -> Empirical | float:
    """Return the distribution of `counts`. The largest stay apart, as they hold most tokens."""
    _, means, weights = _bin_values(counts, None, _LENGTH_EDGES)
    return _build_distribution(list(map(round_length, means)), weights)


def summarize_gaps(
    gaps_us: Ints, weights: Floats | None = None, extra_edges_us: Sequence[int] = ()
) -> Empirical | float:
    """Return the distribution in seconds. No gap crosses `GAP_EDGES_US` or `extra_edges_us`."""
    edges_us = np.array([-1, *sorted({*GAP_EDGES_US, *extra_edges_us}), NEVER])
    bin_index, means_us, bin_weights = _bin_values(gaps_us, weights, edges_us)
    rounded_us = [round_duration(mean_us) for mean_us in means_us]
    has_crossed = (rounded_us <= edges_us[bin_index - 1]) | (rounded_us > edges_us[bin_index])
    values_us = np.where(has_crossed, np.ceil(means_us / 1000) * 1000, rounded_us)
    seconds = np.minimum(values_us, edges_us[bin_index]) / SECOND
    return _build_distribution(seconds.tolist(), bin_weights)


def _bin_values(
    values: Ints, weights: Floats | None, edges: ArrayLike
) -> tuple[Ints, Floats, Floats]:
    """Return the index, mean and weight of each non-empty bin, which includes its upper edge."""
    bin_index = np.searchsorted(edges, values)
    bin_weights = np.bincount(bin_index, weights).astype(np.float64)
    sums = np.bincount(bin_index, values if weights is None else values * weights)
    used = np.flatnonzero(bin_weights)
    return used, sums[used] / bin_weights[used], bin_weights[used]


def _build_distribution(values: Sequence[float], weights: Floats) -> Empirical | float:
    distinct, value_index = np.unique(values, return_inverse=True)
    if len(distinct) == 1:
        return values[0]
    merged_weights = np.bincount(value_index, weights).astype(np.float64)
    return Empirical(distinct.tolist(), round_percentages(merged_weights))
