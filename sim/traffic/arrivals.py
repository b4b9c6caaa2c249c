"""Arrival processes: the start times of conversations and one-shot requests.

To add one, subclass `Renewal` and define `gaps`, or subclass `Arrivals` and define `steady_times`.
Setting `kind` makes it available to scenario files.
"""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Protocol, runtime_checkable

import msgspec
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, NDArray
from propcache.api import cached_property

from sim.arrays import Ints, argsort_stable
from sim.errors import InputError
from sim.traffic.chains import check_request_count, draw_chains, round_to_microseconds
from sim.traffic.distributions import (
    Cv,
    Distribution,
    Empirical,
    Exponential,
    Gamma,
    Mixture,
    ValueOrDistribution,
    Weibull,
    Weights,
    as_distribution,
    make_distribution_codec,
)
from sim.traffic.profile import HOURS_PER_WEEK, Profile
from sim.traffic.spec import (
    DURATION,
    POSITIVE_DURATION,
    RATE,
    Codec,
    Spec,
    make_count_codec,
    make_list_codec,
    make_number_codec,
    make_spec_codec,
    to_microseconds,
)
from sim.units import HOUR, SECOND, WEEK

_MAX_COPY_JITTER = HOUR // 2
_MAX_COPY_DRAWS = 168
"""Calls to a custom process for its copies. Any further copies reuse these draws."""
_MIN_MEASURED_ARRIVALS = 20_000


@runtime_checkable
class Process(Protocol):
    """The interface that a user-defined object needs to serve as `arrivals`.

    Its rate is measured from a sample, unless it has a `rate_per_hour` attribute.
    """

    def times(self, rng: Generator, start: int, end: int) -> ArrayLike:
        """Return the arrival times in [`start`, `end`) microseconds. `start` may be negative."""


class _Profiled(Spec, frozen=True, kw_only=True):
    """A base class that makes `profile` keyword-only, so that subclasses can add positionals."""

    profile: Annotated[Profile | None, make_spec_codec(Profile)] = None


class Arrivals(_Profiled, frozen=True):
    rate: Annotated[float | str, RATE]
    """The long-run mean rate."""

    @property
    def per_hour(self) -> float:
        return float(self.rate)

    def scaled(self, factor: float) -> "Arrivals":
        """Return a copy with `factor` times the rate."""
        return self.replace(rate=self.per_hour * factor)

    @property
    def seasonality(self) -> Profile | None:
        """The variation of the rate over a week."""
        return self.profile

    def remove_seasonality(self) -> "Arrivals":
        """Return a copy with the same mean rate in every hour of the week."""
        return self.replace(profile=None)

    def times(self, rng: Generator, start: int, end: int) -> Ints:
        """Return the sorted arrival times in [`start`, `end`) microseconds, in steady state."""
        if not self.profile:
            return self.steady_times(rng, start, end)
        steady_times = self.steady_times(rng, *self.profile.to_steady_time([start, end]).tolist())
        return np.clip(self.profile.from_steady_time(steady_times), start, end - 1)

    def draw_arrivals(self, rng: Generator, start: int, end: int) -> tuple[Ints, Ints | None]:
        """Return `times`, and the index of each one's burst, or None if there are no bursts."""
        return self.times(rng, start, end), None

    def steady_times(self, rng: Generator, start: int, end: int) -> Ints:
        """Return the sorted arrival times in [`start`, `end`) microseconds, ignoring `profile`."""
        raise NotImplementedError


class Renewal(Arrivals, frozen=True):
    """Arrivals with independent, identically distributed gaps."""

    @property
    def gaps(self) -> Distribution:
        """The distribution of the gaps, in seconds."""
        raise NotImplementedError

    def steady_times(self, rng: Generator, start: int, end: int) -> Ints:
        gaps, window = self.gaps, end - start
        # In equilibrium, the window starts at a uniform point of a length-biased gap.
        residual = gaps.draw_length_biased(rng, 1) * rng.random()
        chunks = [round_to_microseconds(residual, window + HOUR)]
        drawn_count = 0
        while (last_time := int(chunks[-1][-1])) < window:
            expected = (window - last_time) / HOUR * self.per_hour
            chunk_size = int(expected + 4 * math.sqrt(expected)) + 4 ** min(len(chunks) + 1, 10)
            drawn_count += chunk_size
            check_request_count(drawn_count)
            gaps_us = round_to_microseconds(gaps.draw_samples(rng, chunk_size), window + HOUR)
            gaps_us[0] += last_time
            times = np.cumsum(gaps_us, out=gaps_us)
            first_outside = int(np.argmax(times >= window))
            chunks.append(times[: first_outside + 1] if times[first_outside] >= window else times)
        arrivals = np.concatenate(chunks)[:-1]
        arrivals += start
        return arrivals


class Poisson(Renewal, frozen=True):
    kind = "poisson"

    @property
    def gaps(self) -> Distribution:
        return Exponential(3600 / self.per_hour)


class GammaGaps(Renewal, frozen=True):
    kind = "gamma"
    cv: Cv

    @property
    def gaps(self) -> Distribution:
        return Gamma(3600 / self.per_hour, self.cv)


class WeibullGaps(Renewal, frozen=True):
    kind = "weibull"
    cv: Cv

    @property
    def gaps(self) -> Distribution:
        return Weibull(3600 / self.per_hour, self.cv)


class EmpiricalGaps(Renewal, frozen=True, kw_only=True):
    """Gaps drawn from `values`. If `rate` is given, all of them are rescaled to match it."""

    kind = "empirical"
    rate: Annotated[float | str | None, RATE] = None  # type: ignore[assignment]
    values: Annotated[Sequence[float | str], make_list_codec(DURATION)]
    weights: Weights = None

    def check_fields(self) -> None:
        if not self._unscaled_mean_gap:
            raise InputError("Every gap in `values` is zero. Make at least one positive.")
        if self.rate is None:
            msgspec.structs.force_setattr(self, "rate", RATE.read(3600 / self._unscaled_mean_gap))

    @cached_property
    def _unscaled_mean_gap(self) -> float:
        return Empirical(self.values, self.weights).average

    @cached_property
    def gaps(self) -> Distribution:
        factor = 3600 / self._unscaled_mean_gap / self.per_hour
        return Empirical([float(value) * factor for value in self.values], self.weights)


class OnOff(Renewal, frozen=True):
    """An interrupted Poisson process. `on` and `off` are the means of its exponential periods."""

    kind = "on-off"
    on: Annotated[float | str, POSITIVE_DURATION]
    off: Annotated[float | str, POSITIVE_DURATION]

    @cached_property
    def gaps(self) -> Distribution:
        # The process is a renewal process with hyperexponential gaps, so off periods need no draws.
        stop_rate, resume_rate = 1 / float(self.on), 1 / float(self.off)
        on_rate = self.per_hour / 3600 * (1 + stop_rate / resume_rate)
        rate_difference = math.sqrt(
            (on_rate + stop_rate - resume_rate) ** 2 + 4 * stop_rate * resume_rate
        )
        fast_rate = (on_rate + stop_rate + resume_rate + rate_difference) / 2
        slow_rate = on_rate * resume_rate / fast_rate
        fast_weight = min(1.0, max(0.0, (on_rate - slow_rate) / rate_difference))
        phases = [Exponential(1 / fast_rate), Exponential(1 / slow_rate)]
        return Mixture(phases, [fast_weight, 1 - fast_weight])

    def times(self, rng: Generator, start: int, end: int) -> Ints:
        if not self.profile:
            return self.steady_times(rng, start, end)
        # Thin from the peak rate, since a time change would distort the on and off periods.
        peak_process = self.replace(rate=self.per_hour * self.profile.levels.max())
        times = peak_process.steady_times(rng, start, end)
        return times[self.profile.draw_thinning_mask(rng, times)]


class Bursts(Arrivals, frozen=True):
    """Batches of `size` arrivals, `gap` apart, whose start times are a Poisson process."""

    kind = "bursts"
    size: Annotated[ValueOrDistribution, make_distribution_codec(make_count_codec())]
    gap: Annotated[ValueOrDistribution, make_distribution_codec(DURATION)] = 0

    def check_fields(self) -> None:
        if as_distribution(self.size).average < 1:
            raise InputError("`size` is under 1. A burst has at least one arrival.")

    def times(self, rng: Generator, start: int, end: int) -> Ints:
        return self.draw_arrivals(rng, start, end)[0]

    def draw_arrivals(self, rng: Generator, start: int, end: int) -> tuple[Ints, Ints]:
        size = as_distribution(self.size)
        batch_arrivals = Poisson(self.per_hour / size.compute_mean_count(), profile=self.profile)
        chains = draw_chains(batch_arrivals, size, as_distribution(self.gap), rng, start, end)
        rows = np.flatnonzero((chains.time >= start) & (chains.time < end))
        rows = rows[argsort_stable(chains.time[rows] - start)]
        return chains.time[rows], np.repeat(np.arange(len(chains.sizes)), chains.sizes)[rows]


class Periodic(Arrivals, frozen=True):
    """Evenly spaced arrivals from `offset`, each shifted uniformly by up to ±`jitter`."""

    kind = "periodic"
    jitter: Annotated[float | str, DURATION] = 0
    offset: Annotated[float | str, DURATION] = 0

    @property
    def interval(self) -> float:
        """The spacing in microseconds, rounded to 14 digits to remove floating-point error."""
        return float(f"{HOUR / self.per_hour:.14g}")

    def times(self, rng: Generator, start: int, end: int) -> Ints:
        jitter, offset = to_microseconds(self.jitter), to_microseconds(self.offset)
        times = super().times(rng, start - offset - jitter, end - offset + jitter) + offset
        times += rng.integers(-jitter, jitter + 1, len(times))
        return np.sort(_select_window(times, start, end))

    def steady_times(self, rng: Generator, start: int, end: int) -> Ints:
        interval = self.interval
        check_request_count((end - start) / interval)
        ticks = np.arange(math.floor(start / interval) - 1, math.ceil(end / interval) + 1)
        integer_part, fraction = divmod(interval, 1)
        times = ticks * int(integer_part) + round_to_microseconds(ticks * fraction / SECOND)
        return _select_window(times, start, end)


class CustomArrivals(Arrivals, frozen=True):
    """A user-defined `Process`. Scaling thins or copies it, like a log, to keep its schedule."""

    process: Annotated[Process, Codec(lambda process: process)]
    unscaled_rate: Annotated[float, make_number_codec()]
    measured_profile: Annotated[Profile | None, make_spec_codec(Profile)] = None
    """It describes the arrivals. Unlike `profile`, it does not shift them."""
    phase_spread_us: Annotated[float, make_number_codec()] = 0
    """The copies' phases are spread evenly over this interval of the schedule."""

    @classmethod
    def from_process(cls, process: Process) -> "CustomArrivals":
        measured_rate, measured_profile = _measure_process(process)
        rate = RATE.read(getattr(process, "rate_per_hour", None) or measured_rate)
        return cls(rate, process, rate, measured_profile)

    @property
    def seasonality(self) -> Profile | None:
        return self.measured_profile

    def remove_seasonality(self) -> Arrivals:
        return self.replace(measured_profile=None, phase_spread_us=WEEK)

    def steady_times(self, rng: Generator, start: int, end: int) -> Ints:
        factor = round(self.per_hour / self.unscaled_rate, 9)
        original = _call_process(self.process, rng, start, end)
        chunks = [original if factor >= 1 else original[rng.random(len(original)) < factor]]
        if factor > 1:
            chunks += self._draw_copies(rng, start, end, factor - 1)
        times = np.rint(np.concatenate(chunks)).astype(np.int64)
        return np.sort(_select_window(times, start, end))

    def _draw_copies(
        self, rng: Generator, start: int, end: int, factor: float
    ) -> list[NDArray[Any]]:
        """Return the times of `factor` copies, jittered so that fixed schedules do not coincide."""
        copy_count, chunks = math.ceil(factor), []
        check_request_count(max(copy_count, factor * self.unscaled_rate * (end - start) / HOUR))
        jitters = rng.integers(-_MAX_COPY_JITTER, _MAX_COPY_JITTER, copy_count)
        draw_count = min(copy_count, _MAX_COPY_DRAWS)
        for draw_index, draw_jitters in enumerate(np.array_split(jitters, draw_count)):
            phase = int(self.phase_spread_us * draw_index / draw_count)
            padded_window = start + phase - _MAX_COPY_JITTER, end + phase + _MAX_COPY_JITTER
            times = _call_process(self.process, rng, *padded_window) - phase
            check_request_count(len(draw_jitters) * len(times))
            times = _select_window(np.add.outer(draw_jitters, times), start, end)
            chunks.append(times[rng.random(len(times)) < factor / copy_count])
        return chunks

    def to_table(self) -> dict[str, Any]:
        raise InputError(
            f"A {type(self.process).__name__} cannot be written to a scenario file. "
            "Make it a subclass of Arrivals with a `kind`, or use EmpiricalGaps."
        )


def _read_arrivals(value: Any) -> Arrivals:
    if isinstance(value, str):
        return Poisson(value)
    if callable(value) and (isinstance(value, type) or not isinstance(value, Process)):
        raise InputError("Give an instance with a `times` method, not a class or a function.")
    if isinstance(value, Process) and not isinstance(value, Arrivals):
        return CustomArrivals.from_process(value)
    return Arrivals.read(value)


ARRIVALS = Codec(_read_arrivals, make_spec_codec(Arrivals).write)


def _select_window(times: NDArray[Any], start: int, end: int) -> NDArray[Any]:
    return times[(times >= start) & (times < end)]


def _call_process(process: Process, rng: Generator, start: int, end: int) -> NDArray[Any]:
    """Return `process.times(...)` as a flat array, or raise InputError if it is not numeric."""
    times = np.ravel(process.times(rng, start, end))
    if times.dtype.kind not in "iuf" or not np.isfinite(times).all():
        raise InputError(
            f"{type(process).__name__}.times must return finite numbers, in microseconds."
        )
    return times


def _measure_process(process: Process) -> tuple[float, Profile | None]:
    """Return the rate per hour and the weekly profile. A very high rate gets no profile."""
    for window in (HOUR, WEEK, 8 * WEEK, 64 * WEEK, 512 * WEEK):
        times = _call_process(process, np.random.default_rng(0), 0, window)
        times = _select_window(times.astype(np.int64), 0, window)
        if len(times) >= _MIN_MEASURED_ARRIVALS:
            break
    if not len(times):
        raise InputError(f"{type(process).__name__}.times returned no arrivals in 512 weeks.")
    hourly_counts = np.bincount(times // HOUR % HOURS_PER_WEEK, minlength=HOURS_PER_WEEK).tolist()
    return len(times) * HOUR / window, Profile(hourly_counts) if window >= WEEK else None
