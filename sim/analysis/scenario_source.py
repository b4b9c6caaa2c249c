"""A scenario as a TrafficSource. Its runs are consecutive periods of one generated stream."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from propcache.api import cached_property

from sim import limits
from sim.analysis.hourly_load import (
    HourlySample,
    PeakHour,
    compute_request_profile,
    limit_steady_scale,
)
from sim.analysis.sampling import BATCH_COUNT, RequestBudget, Stream, assign_replicates_by_time
from sim.analysis.scenario_replicates import (
    MIN_RUNS,
    assign_scenario_replicates,
    count_replicates,
    get_conversation_us,
)
from sim.analysis.slices import TrafficSlice
from sim.analysis.source import Client, TrafficSource
from sim.arrays import Floats, Ints, make_constant
from sim.errors import InputError
from sim.policy import AS_SENT
from sim.stats import Stratum
from sim.traffic import (
    EVERY_REQUEST,
    Profile,
    Scenario,
    Traffic,
    generate,
    spec,
    values,
)
from sim.traffic.arrivals import CustomArrivals
from sim.units import DAY, HOUR, MAX_DURATION, MINUTE, MONTH, WEEK, format_count
from sim.usage import Modifier
from sim.workload import NONE, Workload

_MAX_DEFAULT_RUNS, _STEADY_STATE_SPAN_US = 1000, 365 * DAY
"""More runs are allowed where that many would cover less than this span."""
_MONTH_TOLERANCE = 1e-3
_FULL_WARM_UP_US = DAY + HOUR
_MAX_SPAN_US = 2**58
"""Some 9,000 years, for the lowest rates."""
_MAX_CYCLE_BUDGETS = 7
"""A sample covers a whole seasonal cycle if that takes at most this many times its budget."""
_STEADY_START_US = 12 * HOUR + 7 * MINUTE
"""Just after the round times at which layers change, which a short window would overweight."""
_MIN_RATE_PER_HOUR = 1e-5
"""For a class that is idle in some hour, since a scenario's rates must be positive."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ScenarioSource(TrafficSource):
    unscaled: Scenario
    """Every class names its model."""
    parts: tuple[Scenario, ...] = ()
    """The scenarios that `unscaled` combines, if there are several."""
    requested_runs: int | None = None

    @property
    def scenario(self) -> Scenario:
        return self.unscaled

    @cached_property
    def scaled_scenario(self) -> Scenario:
        return self.unscaled if self.scale == 1 else self.unscaled.scaled(self.scale)

    @cached_property
    def client(self) -> Client:
        classes, as_sent = self.unscaled.traffic, self.unscaled.as_sent
        is_all_batch = Modifier.BATCH in self.provider.book.modifiers
        return Client(
            as_sent=as_sent,
            current_policy=AS_SENT if as_sent else None,
            is_claude_code=self.unscaled.client == "claude-code",
            batched_classes=frozenset(c.name for c in classes if c.batch or is_all_batch),
            may_fan_out=self.unscaled.has_bursts,
            has_prefix_and_context=any(c.marks_end for c in classes)
            and any(c.prefix for c in classes),
        )

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(traffic.name for traffic in self.unscaled.traffic)

    @property
    def model_names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(str(traffic.model) for traffic in self.unscaled.traffic))

    @property
    def rate_per_hour(self) -> float:
        return self.scaled_scenario.rate_per_hour

    @property
    def period_us(self) -> int:
        return self.unscaled.period

    @cached_property
    def months(self) -> float:
        """The runs may hold more than their share of weekdays, or of busy hours."""
        if self.engine == "exact" or self.parts:
            return self.period_us / MONTH
        levels = [
            int(profile.to_steady_time(self._span_us)) / self._span_us if profile else 1
            for profile in self.class_profiles
        ]
        level = float(
            np.average(levels, weights=[c.requests_per_hour for c in self.unscaled.traffic])
        )
        return self.period_us / MONTH * (level if abs(level - 1) > _MONTH_TOLERANCE else 1)

    @property
    def monthly_request_counts(self) -> tuple[float, ...]:
        classes = self.scaled_scenario.traffic
        # The rates of a custom process and of summary calls are only measured.
        if any(isinstance(c.process, CustomArrivals) or c.makes_summary_calls for c in classes):
            return ()
        return tuple(
            c.requests_per_hour * (1 - c.response_cache_hit_rate) * MONTH / HOUR for c in classes
        )

    @property
    def class_profiles(self) -> tuple[Profile | None, ...]:
        return tuple(traffic.process.seasonality for traffic in self.unscaled.traffic)

    @cached_property
    def run_count(self) -> int:
        if self.engine == "exact":
            return 1
        if self.requested_runs:
            return self.requested_runs
        request_count = self._estimate_request_count(self.period_us)
        if request_count > RequestBudget.LARGE_SLICE:
            return 1
        count = max(min(round(RequestBudget.ALL_RUNS / request_count), self._max_runs), MIN_RUNS)
        # Short periods must add up to a whole seasonal cycle, or they might all be at night.
        max_requests = _MAX_CYCLE_BUDGETS * RequestBudget.ALL_RUNS
        if self._estimate_request_count(self.cycle_us) <= max_requests:
            return max(count, math.ceil(self.cycle_us / self.period_us))
        return count

    @property
    def simulated_request_count(self) -> float:
        if self.engine == "exact":
            return 0
        return self._estimate_request_count(self._span_us + self.warm_up_us)

    @cached_property
    def slice_count(self) -> int:
        total = self._estimate_request_count(self._span_us)
        if total > limits.MAX_SCENARIO_REQUESTS:
            raise InputError(
                f"That is about {format_count(total)} requests, past the limit of "
                f"{format_count(limits.MAX_SCENARIO_REQUESTS)}. Use a shorter `duration=` or fewer "
                "`runs=`: the monthly cost is extrapolated."
            )
        profiles = (traffic.process.profile for traffic in self.unscaled.traffic)
        peak = max((float(profile.levels.max()) for profile in profiles if profile), default=1)
        # A slice at the busiest hour holds `peak` times the mean, and may be twice the usual size.
        peak_factor = max(peak / 2, 1) if total > 2 * RequestBudget.LARGE_SLICE else 1
        size = np.clip(
            self._estimate_request_count(4 * HOUR),
            RequestBudget.SMALL_SLICE,
            RequestBudget.LARGE_SLICE,
        )
        return math.ceil(total * peak_factor / float(size))

    @cached_property
    def warm_up_us(self) -> int:
        """Over a day where that is cheap, so that results do not depend on the list of policies."""
        return max(
            self.retention_us, min(_FULL_WARM_UP_US, self._estimate_span(RequestBudget.WARM_UP))
        )

    @property
    def ping_horizon_us(self) -> int:
        return self.warm_up_us

    @cached_property
    def cycle_us(self) -> int:
        cycles = [0]
        for traffic in self.unscaled.traffic:
            if profile := traffic.process.seasonality:
                cycles.append(WEEK if profile.days or len(profile.hours or ()) > 24 else DAY)
            periods = {layer.changes_every for layer in traffic.prefix} - {EVERY_REQUEST}
            cycles += [min(spec.to_microseconds(period), MONTH) for period in periods if period]
        return max(cycles)

    def get_slice(self, slice_index: int) -> TrafficSlice:
        is_kept = self.slice_count == 1 and self.simulated_request_count <= RequestBudget.KEPT_SLICE
        return self._only_slice if is_kept else self._generate_slice(slice_index)

    def __getstate__(self) -> dict[str, Any]:
        """A worker generates the slice faster than it would receive it."""
        return {name: value for name, value in vars(self).items() if name != "_only_slice"}

    @cached_property
    def _only_slice(self) -> TrafficSlice:
        return self._generate_slice(0)

    def _generate_slice(self, slice_index: int) -> TrafficSlice:
        scenario, span_us = self.scaled_scenario, self._span_us
        workload = self._generate_workload(span_us, (Stream.EVALUATION, slice_index), slice_index)
        count = count_replicates(scenario, self.run_count)
        replicate_index = assign_scenario_replicates(workload, scenario, span_us, count)
        return self._build_slice(workload, span_us, replicate_index, count)

    def draw_sample(self, request_budget: int, stream: Stream, draw: int = 0) -> TrafficSlice:
        span_us = min(self._estimate_span(request_budget), self.period_us * self._max_runs)
        if 0 < self.cycle_us <= _MAX_CYCLE_BUDGETS * span_us:
            span_us = self._round_to_cycles(span_us)
        sample = self._generate_sample(span_us, (stream, draw))
        return sample.take_middle(RequestBudget.LARGE_SLICE)

    def draw_tuning_sample(self) -> TrafficSlice:
        return self.draw_sample(RequestBudget.SCENARIO_TUNING, Stream.TUNING)

    def draw_hourly_sample(self) -> HourlySample:
        classes, profiles = self.unscaled.traffic, self._request_profiles
        sample = self._generate_steady_slice(
            np.full(len(classes), self.scale), RequestBudget.SCENARIO_HOURLY_LOAD, 0
        )
        rates = np.array([traffic.requests_per_hour for traffic in classes]) @ profiles
        return HourlySample(sample, sample.workload.class_index, rates / rates.sum(), profiles)

    def draw_steady_sample(self, peak: PeakHour, warm_up_us: int) -> tuple[TrafficSlice, float]:
        factors = self._request_profiles[:, peak.hour_index]
        rate = float(factors @ [traffic.requests_per_hour for traffic in self.unscaled.traffic])
        scale = limit_steady_scale(self.scale, rate, warm_up_us)
        return self._generate_steady_slice(
            factors * scale, RequestBudget.STEADY_WINDOW, warm_up_us
        ), scale

    @property
    def throttling_budget(self) -> int:
        return RequestBudget.SCENARIO_THROTTLING // self.slice_count

    @property
    def has_independent_samples(self) -> bool:
        return True

    def with_request_budget(self, request_budget: int) -> "ScenarioSample":
        shared = {field.name: getattr(self, field.name) for field in fields(ScenarioSource)}
        return ScenarioSample(**shared, request_budget=request_budget * (self.requested_runs or 1))

    def with_scenario(self, scenario: Scenario) -> Self:
        return replace(self, unscaled=scenario, parts=())

    def with_warm_up(self, retention_us: int) -> Self:
        if retention_us <= self.retention_us:
            return self
        return replace(self, retention_us=retention_us)

    def rebase_scale(self) -> Self:
        return replace(self, unscaled=self.scaled_scenario, scale=1.0)

    def _find_traffic_parameter(self, name: str) -> tuple[float, spec.Codec]:
        parameter = values.find_parameter(self.scaled_scenario.traffic, name)
        return parameter.value, parameter.unit

    def _set_traffic_parameter(self, name: str, value: float) -> Self:
        if self.get_parameter(name).unit == "per hour":
            value /= self.scale
        return replace(self, unscaled=self.unscaled.with_value(name, value))

    @cached_property
    def components(self) -> Mapping[str, "ScenarioSource"]:
        """Each is the source that its scenario gives alone, with this source's overrides."""
        components, remaining = {}, iter(self.unscaled.traffic)
        for part in self.parts:
            classes = [_copy_names(traffic, next(remaining)) for traffic in part.traffic]
            busiest = max(classes, key=lambda traffic: traffic.requests_per_hour)
            model = self.provider.book.model(str(busiest.model))
            components[part.name] = replace(
                self,
                name=part.name,
                provider=replace(self.provider, model=model),
                unscaled=part.replace(traffic=classes),
                parts=(),
            )
        return components

    def with_components(self, components: Sequence[TrafficSource]) -> Self:
        parts = tuple(filter(None, (component.scenario for component in components)))
        combined = combine_scenarios(parts).replace(duration=self.unscaled.duration)
        return replace(self, unscaled=combined, parts=parts)

    def get_combined_class_name(self, component_name: str, class_name: str) -> str:
        part = next(part for part in self.parts if part.name == component_name)
        return _name_combined_class(part, class_name)

    @property
    def _span_us(self) -> int:
        return self.period_us * self.run_count

    @property
    def _max_runs(self) -> int:
        count = max(_MAX_DEFAULT_RUNS, _STEADY_STATE_SPAN_US // self.period_us)
        return min(count, MAX_DURATION // self.period_us)

    def _estimate_request_count(self, span_us: int) -> float:
        return self.scaled_scenario.requests_per_hour * span_us / HOUR

    def _estimate_span(self, request_count: int) -> int:
        span_us = math.ceil(request_count / self.scaled_scenario.requests_per_hour * HOUR)
        return min(span_us, _MAX_SPAN_US)

    def _round_to_cycles(self, span_us: int) -> int:
        return max(round(span_us / self.cycle_us), 1) * self.cycle_us

    def _generate_workload(
        self, span_us: int, stream: tuple[int, int], slice_index: int | None = None
    ) -> Workload:
        """Return the traffic from time 0 to `span_us`, or one of its `slice_count` equal parts."""
        start, end = 0, span_us
        if slice_index is not None:
            start, end = (span_us * i // self.slice_count for i in (slice_index, slice_index + 1))
        return generate(self.scaled_scenario, (self.seed, *stream), start, end, self.warm_up_us)

    def _build_slice(
        self, workload: Workload, span_us: int, replicate_index: Ints, replicate_count: int
    ) -> TrafficSlice:
        return TrafficSlice(
            workload,
            self.provider.configure_cache(workload.models),
            self.provider.book,
            replicate_index,
            Stratum(replicate_count, replicate_count * self.period_us / span_us),
            self.period_us / span_us,
        )

    def _generate_sample(
        self, span_us: int, stream: tuple[int, int], slice_index: int | None = None
    ) -> TrafficSlice:
        """Return a slice whose few replicates serve to compare policies, and not to forecast."""
        workload = self._generate_workload(span_us, stream, slice_index)
        replicate_index = assign_replicates_by_time(workload.time, 0, span_us, BATCH_COUNT)
        if span_us < min(self.period_us, 4 * BATCH_COUNT * get_conversation_us(self.unscaled)):
            # Parts of so short a span would share their conversations, and so be correlated.
            ids = workload.conversation
            replicate_index = np.where(ids == NONE, replicate_index, ids % BATCH_COUNT)
        return self._build_slice(workload, span_us, replicate_index, BATCH_COUNT)

    @property
    def _request_profiles(self) -> Floats:
        return np.array([compute_request_profile(traffic) for traffic in self.unscaled.traffic])

    def _generate_steady_slice(
        self, factors: Floats, request_budget: int, warm_up_us: int
    ) -> TrafficSlice:
        """Return traffic without seasonality, in which each class has its rate times its factor."""
        classes = []
        for traffic, factor in zip(self.unscaled.traffic, factors.tolist(), strict=True):
            arrivals = traffic.process.remove_seasonality()
            min_factor = _MIN_RATE_PER_HOUR / traffic.process.per_hour
            classes.append(traffic.replace(arrivals=arrivals.scaled(max(factor, min_factor))))
        scenario = self.unscaled.replace(traffic=classes)
        span_us = min(math.ceil(request_budget / scenario.requests_per_hour * HOUR), MAX_DURATION)
        seed, end = (self.seed, Stream.LOAD_PROBE), _STEADY_START_US + span_us
        workload = generate(scenario, seed, _STEADY_START_US, end, warm_up_us)
        cache, book = self.provider.configure_cache(workload.models), self.provider.book
        return TrafficSlice(workload, cache, book, make_constant(0, len(workload)), Stratum(1, 1))


@dataclass(frozen=True, eq=False, kw_only=True)
class ScenarioSample(ScenarioSource):
    """About `request_budget` requests: at least an hour, and whole seasonal cycles."""

    request_budget: int

    @cached_property
    def run_count(self) -> int:
        return 1

    @cached_property
    def warm_up_us(self) -> int:
        affordable_us = self._estimate_span(self.request_budget // 2)
        return max(self.retention_us, min(_FULL_WARM_UP_US, affordable_us))

    def get_slice(self, slice_index: int) -> TrafficSlice:
        # Samples share random numbers only where their replicates coincide, as intervals assume.
        stream = zlib.crc32(f"{self._span_us:.9g} {self.rate_per_hour:.9g}".encode())
        return self._generate_sample(self._span_us, (stream, slice_index), slice_index)

    def draw_tuning_sample(self) -> TrafficSlice:
        budget = min(self.request_budget // 5, RequestBudget.SCENARIO_TUNING)
        return self.draw_sample(budget, Stream.TUNING)

    @property
    def _span_us(self) -> int:
        span_us = self._estimate_span(self.request_budget)
        return self._round_to_cycles(span_us) if self.cycle_us else max(span_us, HOUR)


def combine_scenarios(scenarios: Sequence[Scenario]) -> Scenario:
    """Return one scenario in which `scenarios` run together for a month, sharing no prefix."""
    classes = [
        traffic.replace(
            name=_name_combined_class(scenario, traffic.name),
            prefix=[
                layer.replace(name=f"{scenario.name}-{layer.name}") for layer in traffic.prefix
            ],
        )
        for scenario in scenarios
        for traffic in scenario.traffic
    ]
    return Scenario(classes, name=" + ".join(scenario.name for scenario in scenarios))


def _name_combined_class(scenario: Scenario, class_name: str) -> str:
    return f"{scenario.name}-{class_name}" if len(scenario.traffic) > 1 else scenario.name


def _copy_names(original: Traffic, combined: Traffic) -> Traffic:
    """Return `combined` with the names of `original`, which seed its random streams."""
    layers = zip(original.prefix, combined.prefix, strict=True)
    prefix = [layer.replace(name=named.name) for named, layer in layers]
    return combined.replace(name=original.name, prefix=prefix)
