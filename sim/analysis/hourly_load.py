"""How a source's load varies by hour. Rate limits must cover the busiest hour."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sim.analysis.sampling import RequestBudget
from sim.analysis.slices import TrafficSlice
from sim.arrays import Floats, Ints, take_rows
from sim.traffic import Traffic, as_distribution
from sim.units import HOUR, MINUTE, SECOND, WEEK

_HOURS_PER_WEEK = WEEK // HOUR


class PeakHour(NamedTuple):
    hour_index: int
    peak_to_mean: float
    """The load in that hour, divided by the mean load."""


@dataclass(frozen=True, eq=False)
class HourlySample:
    """A slice from which the load in each hour of a source's cycle can be estimated."""

    traffic: TrafficSlice
    group_index: Ints
    """For each request, its row of `profiles` or, without those, its hour."""
    request_shares: Floats
    """The share of all requests in each hour."""
    profiles: Floats | None = None
    """By group and hour, the request rate as a multiple of the group's rate in `traffic`."""

    def estimate_hourly_rates(self, requests: Ints, amounts: Ints) -> Floats:
        """Return the amount per minute in each hour, where rows `requests` have `amounts`."""
        workload, groups = self.traffic.workload, take_rows(self.group_index, requests)
        rates = amounts * (self.traffic.weight * MINUTE / (workload.end - workload.start))
        if self.profiles is None:
            hour_count = len(self.request_shares)
            return np.bincount(groups, rates * hour_count, hour_count).astype(np.float64)
        by_hour: Floats = np.bincount(groups, rates, len(self.profiles)) @ self.profiles
        return by_hour


def compute_request_profile(traffic: Traffic) -> Floats:
    """Return the request rate of `traffic` in each hour of the week, as a multiple of its mean.

    It is the arrival profile convolved with the age of a turn, so long conversations flatten it.
    """
    if not (profile := traffic.process.seasonality):
        return np.ones(_HOURS_PER_WEEK)
    if traffic.turns is None or traffic.gap is None:
        return profile.levels
    rng, turns = np.random.default_rng(0), as_distribution(traffic.turns)
    conversation_count = math.ceil(RequestBudget.STEADY_WINDOW / turns.compute_mean_count())
    turn_counts = turns.draw_counts(rng, conversation_count, minimum=1)
    gaps = as_distribution(traffic.gap).draw_samples(rng, int(turn_counts.sum()))
    clock_hours = np.cumsum(gaps) * SECOND / HOUR
    first_turns = np.cumsum(turn_counts) - turn_counts
    age_hours = clock_hours - np.repeat(clock_hours[first_turns], turn_counts)
    lags = ((age_hours + rng.random(len(age_hours))) % _HOURS_PER_WEEK).astype(np.int64)
    hours = np.arange(_HOURS_PER_WEEK)
    lagged_levels = profile.levels[np.subtract.outer(hours, hours) % _HOURS_PER_WEEK]
    levels: Floats = lagged_levels @ np.bincount(lags, minlength=_HOURS_PER_WEEK) / len(lags)
    return levels


def limit_steady_scale(scale: float, requests_per_hour: float, warm_up_us: int) -> float:
    """Return `scale`, or less where its multiple of `requests_per_hour` needs a slow warm-up."""
    max_rate = RequestBudget.STEADY_WARM_UP * HOUR / max(warm_up_us, 2 * MINUTE)
    return min(scale, max_rate / requests_per_hour)
