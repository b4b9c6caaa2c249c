import math

import numpy as np
import pytest

from sim.traffic import (
    Constant,
    Empirical,
    Exponential,
    Gamma,
    Geometric,
    Lognormal,
    Mixture,
    Uniform,
    Weibull,
)
from sim.traffic.distributions import draw_indexes

SAMPLE_SIZE = 100_000
MOMENTS = [
    (Constant(2.5), 2.5, 0),
    (Exponential(4), 4, 16),
    (Geometric(3), 3, 6),
    (Lognormal(10, 0.5), 10 * np.exp(0.125), 100 * np.exp(0.25) * np.expm1(0.25)),
    (Gamma(5, 2), 5, 100),
    (Weibull(5, 1.5), 5, 56.25),
    (Uniform(2, 8), 5, 3),
    (Empirical([1, 7, 11], [3, 0, 1]), 3.5, 18.75),
    (Mixture([2, Exponential(10)]), 6, 66),
]


@pytest.mark.parametrize(
    ("distribution", "mean", "variance"), MOMENTS, ids=lambda value: getattr(value, "kind", "")
)
def test_samples_match_the_analytic_moments(distribution, mean, variance):
    rng = np.random.default_rng(1)
    tolerance = 4 * np.sqrt((variance + 0.25) / SAMPLE_SIZE)
    assert distribution.average == pytest.approx(mean)
    assert distribution.draw_samples(rng, SAMPLE_SIZE).mean() == pytest.approx(mean, abs=tolerance)
    assert distribution.draw_samples(rng, SAMPLE_SIZE).var() == pytest.approx(variance, rel=0.06)
    assert distribution.draw_counts(rng, SAMPLE_SIZE).mean() == pytest.approx(mean, abs=tolerance)
    assert distribution.draw_length_biased(rng, SAMPLE_SIZE).mean() == pytest.approx(
        mean + variance / mean, rel=0.015
    )
    assert distribution.draw_counts(rng, SAMPLE_SIZE, minimum=1).mean() == pytest.approx(
        distribution.compute_mean_count(), abs=tolerance
    )


@pytest.mark.parametrize("size", [10, SAMPLE_SIZE])
def test_draw_indexes_never_selects_a_zero_weight(size):
    indexes = draw_indexes(np.random.default_rng(0), [0, 1, 0, 3, 0], size)
    assert set(indexes) <= {1, 3}
    assert np.mean(indexes == 3) == pytest.approx(0.75, abs=2 / np.sqrt(size))


@pytest.mark.parametrize("cv", [0.001, 0.5, 1, 2, 100])
def test_weibull_shape_gives_the_requested_cv(cv):
    shape = Weibull(1, cv).shape
    second_moment = math.gamma(1 + 2 / shape) / math.gamma(1 + 1 / shape) ** 2
    assert math.sqrt(second_moment - 1) == pytest.approx(cv)
