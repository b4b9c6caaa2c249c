"""Seeded logs whose requests all cost the same, so that the true month is a request count."""

import numpy as np
import polars as pl

import sim
from sim.traffic import Poisson
from sim.units import DAY, HOUR, MONTH

MONDAY_US = 20_605 * DAY
"""2026-06-01."""
REQUEST_USD = 0.03
"""Of 10,000 uncached tokens."""
OFFICE = {"hours": [0] * 9 + [1] * 8 + [0] * 7, "days": [1] * 5 + [0] * 2}
CONSUMER = {"hours": [2] * 7 + [6] * 11 + [10] * 6, "days": [1] * 5 + [2] * 2}


def draw_times(per_hour, start_day, end_day, profile=None, seed=0):
    """Return Poisson arrivals in microseconds since 1970. Day 0 is `MONDAY_US`."""
    arrivals, rng = Poisson(per_hour, profile=profile), np.random.default_rng(seed)
    return MONDAY_US + arrivals.times(rng, round(start_day * DAY), round(end_day * DAY))


def draw_sporadic_times(seed):
    """Return sessions of varied size, with gaps from hours to weeks between them."""
    rng = np.random.default_rng(seed)
    count = rng.integers(5, 60)
    starts = np.cumsum(rng.lognormal(np.log(rng.uniform(0.5, 3) * DAY), 1.2, count))
    sizes = np.ceil(rng.lognormal(3, 1, count)).astype(int)
    sessions = [
        start + np.cumsum(rng.exponential(2e8, n)) for start, n in zip(starts, sizes, strict=True)
    ]
    return MONDAY_US + np.sort(np.concatenate(sessions)).astype(np.int64)


def make_log(times_us):
    time = pl.Series(np.sort(times_us)).cast(pl.Datetime("us", "UTC"))
    return pl.DataFrame({"time": time, "prefix_tokens": 10_000, "model": "claude-sonnet-4-5"})


def price_uncached(times_us, **options):
    """Return the row of `none` for a log with requests at `times_us`."""
    return sim.compare(make_log(times_us), policies="none", **options).policies[0]


def compute_true_month(per_hour):
    return per_hour * MONTH / HOUR * REQUEST_USD


def make_mixed_log():
    """Return a week of Claude requests that miss every 30 minutes, and 20 OpenAI ones that hit."""
    claude = make_log(MONDAY_US + np.arange(337) * HOUR // 2).with_columns(
        cache_read_tokens=0, cache_write_5m_tokens=10_000, uncached_tokens=10
    )
    openai = make_log(MONDAY_US + DAY + np.arange(20) * HOUR // 60).with_columns(
        model=pl.lit("gpt-5.1"), cache_read_tokens=2048, cache_write_5m_tokens=0, uncached_tokens=10
    )
    return pl.concat([claude, openai]).drop("prefix_tokens")
