import numpy as np
import polars as pl
from pytest import approx

import sim

DAY_SECONDS = 86_400


def forecast_poisson_log(seed, day_count, **options):
    """Return the forecast of a log of about 100 equal one-shot requests a day."""
    rng, seconds = np.random.default_rng(seed), day_count * DAY_SECONDS
    time = np.sort(rng.uniform(0, seconds, rng.poisson(100 * day_count)))
    log = pl.DataFrame({"time": time, "prompt_tokens": 10_000, "prefix_tokens": 0})
    return sim.forecast(log, policies="none", model="opus-5.5", engine="numpy", **options)


def get_width(interval):
    return interval[1] - interval[0]


def test_total_range_keeps_the_error_that_the_months_share():
    """From n days, h days have a variance in proportion to h + h * h / n."""
    result = forecast_poisson_log(0, 20)
    expected_ratio = np.sqrt((360 + 360**2 / 20) / (30 + 30**2 / 20))
    ratio = get_width(result.total_interval_usd) / get_width(result.months[0].interval_usd)
    assert ratio == approx(expected_ratio, rel=0.03)


def test_total_range_of_one_month_is_that_months():
    result = forecast_poisson_log(0, 20, months=1)
    assert result.total_interval_usd == result.months[0].interval_usd


def test_total_range_of_many_runs_approaches_that_of_independent_months():
    result = sim.forecast(rate="1/h", policies="none", runs=90)
    ratio = get_width(result.total_interval_usd) / get_width(result.months[0].interval_usd)
    assert ratio == approx(np.sqrt(12), rel=0.15)
    assert result.total_interval_usd[0] <= result.total_usd <= result.total_interval_usd[1]
