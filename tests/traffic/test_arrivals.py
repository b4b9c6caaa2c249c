import numpy as np
import pytest

from sim.traffic import (
    Bursts,
    EmpiricalGaps,
    Exponential,
    GammaGaps,
    Geometric,
    OnOff,
    Periodic,
    Poisson,
    Profile,
    Renewal,
    Scenario,
    Traffic,
    Uniform,
    WeibullGaps,
    generate,
)
from sim.units import DAY, HOUR, MINUTE, SECOND, WEEK

PROCESSES = [
    Poisson("30/h"),
    GammaGaps("30/h", 2),
    WeibullGaps("30/h", 2),
    OnOff("30/h", on="10m", off="30m"),
    Bursts("30/h", size=Geometric(4), gap=Exponential("10m")),
    Periodic("30/h", jitter="5m"),
    EmpiricalGaps(rate="30/h", values=["1s", "1h"], weights=[4, 1]),
]
parametrize_processes = pytest.mark.parametrize(
    "process", PROCESSES, ids=lambda process: process.kind
)
OFFICE_HOURS = Profile(hours=[0] * 9 + [1] * 4 + [3] * 4 + [0] * 7, days=[1] * 5 + [0] * 2)


def draw_times(process, start, end, seed=0):
    return process.times(np.random.default_rng(seed), start, end)


@parametrize_processes
def test_long_window_has_the_stated_rate(process):
    times = draw_times(process.scaled(2), -DAY, 199 * DAY)
    assert len(times) == pytest.approx(60 * 24 * 200, rel=0.03)
    assert np.all(np.diff(times) >= 0) and times[0] >= -DAY and times[-1] < 199 * DAY


@parametrize_processes
def test_short_window_has_the_equilibrium_count(process):
    rng = np.random.default_rng(3)
    counts = [len(process.times(rng, 0, 4 * MINUTE)) for _ in range(500)]
    assert np.mean(counts) == pytest.approx(2, abs=4 * np.std(counts) / np.sqrt(500))


@parametrize_processes
def test_profile_redistributes_arrivals_and_preserves_the_rate(process):
    # Burst gaps and jitter would move arrivals outside the profile's hours.
    changes = {"bursts": {"gap": 0}, "periodic": {"jitter": 0}}.get(process.kind, {})
    times = draw_times(
        process.replace(profile=OFFICE_HOURS, **changes), 3 * DAY, 3 * DAY + 30 * WEEK
    )
    hour, day = times // HOUR % 24, times // DAY % 7
    assert len(times) == pytest.approx(30 * 168 * 30, rel=0.05)
    assert set(hour) == set(range(9, 17)) and set(day) == set(range(5))
    assert np.mean(hour >= 13) == pytest.approx(0.75, abs=0.02)


def test_long_poisson_gaps_are_not_truncated():
    gaps = np.diff(draw_times(Poisson("1/90s"), 0, 200 * DAY))
    assert np.mean(gaps > 5 * MINUTE) == pytest.approx(np.exp(-300 / 90), rel=0.04)


def test_on_off_has_the_variance_of_its_markov_chain():
    rate, on, off, window = 30, 1 / 6, 1 / 2, 1
    counts = np.bincount(draw_times(OnOff(rate, "10m", "30m"), 0, 20_000 * HOUR) // HOUR)
    switch_rate = 1 / on + 1 / off
    integrated_decay = window + np.expm1(-switch_rate * window) / switch_rate
    excess_variance = 2 * rate**2 * (off / on) / switch_rate * integrated_decay
    assert counts.var() == pytest.approx(rate * window + excess_variance, rel=0.04)


def test_periodic_arrivals_share_one_grid_across_windows():
    process, start = Periodic("1/7m", offset="1m"), 10**17
    times = np.append(
        draw_times(process, start, start + DAY, 1),
        draw_times(process, start + DAY, start + WEEK, 2),
    )
    assert set(np.diff(times)) == {7 * MINUTE}
    assert set(times % (7 * MINUTE)) == {MINUTE}


def test_empirical_gaps_take_only_the_given_values():
    process = EmpiricalGaps(values=["5m", "0.1s", "1h"])
    assert process.per_hour == pytest.approx(3 * 3600 / 3900.1)
    assert set(np.diff(draw_times(process, 0, WEEK))) == {5 * MINUTE, SECOND // 10, HOUR}


def test_scaled_bursts_keep_their_size_and_gaps():
    gaps = np.diff(draw_times(Bursts("10/d", size=10, gap="50ms").scaled(3), 0, 100 * DAY))
    assert np.mean(gaps == SECOND // 20) == pytest.approx(0.9, abs=0.002)


def test_object_with_times_method_is_accepted_as_arrivals():
    class OnTheHour:
        def times(self, rng, start, end):
            return np.arange(start // HOUR, end // HOUR + 1) * HOUR

    scenario = Scenario([Traffic(arrivals=OnTheHour())])
    assert scenario.rate_per_hour == 1
    assert generate(scenario, 0, 0, 3 * HOUR, HOUR).time.tolist() == [-HOUR, 0, HOUR, 2 * HOUR]


@pytest.mark.parametrize("factor", [0.5, 2, 2.5, 200])
def test_scaled_custom_process_keeps_its_schedule(factor):
    class AtNoon:
        def times(self, rng, start, end):
            return (np.arange(start // HOUR // 24, end // HOUR // 24 + 1) * 24 + 12) * HOUR

    scenario = Scenario([Traffic(arrivals=AtNoon())]).scaled(factor)
    times = generate(scenario, 0, 0, 200 * WEEK, 0).time
    assert len(times) == pytest.approx(1400 * factor, rel=0.08)
    assert len(np.unique(times)) == len(times)
    assert np.abs(times / HOUR % 24 - 12).max() <= 0.5


def test_subclass_with_kind_is_readable_from_a_table():
    class UniformGaps(Renewal, frozen=True):
        kind = "uniform-gaps"

        @property
        def gaps(self):
            return Uniform(1800 / self.per_hour, 5400 / self.per_hour)

    scenario = Scenario([{"arrivals": {"kind": "uniform-gaps", "rate": "1/h"}}])
    gaps = np.diff(generate(scenario, 0, 0, WEEK, 0).time)
    assert isinstance(scenario.traffic[0].arrivals, UniformGaps)
    assert gaps.min() >= HOUR / 2 and gaps.max() <= 1.5 * HOUR
