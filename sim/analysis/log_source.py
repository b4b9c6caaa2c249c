"""A log as a TrafficSource. It is scaled by dropping or copying whole sessions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import date
from typing import Self

import numpy as np
from propcache.api import cached_property

from sim import limits
from sim.analysis.hourly_load import HourlySample, PeakHour, limit_steady_scale
from sim.analysis.log_parameters import CODECS, RATE_FACTOR, LogParameters
from sim.analysis.period.observed import ObservedPeriod
from sim.analysis.sampling import RequestBudget, Stream, assign_log_replicates
from sim.analysis.slices import TrafficSlice
from sim.analysis.source import Client, TrafficSource
from sim.arrays import Ints, factorize, make_constant, take_rows
from sim.errors import InputError
from sim.notes import Note
from sim.policy import AS_SENT, BILLED
from sim.stats import Interval, Stratum
from sim.traffic import Profile, compute_arrival_rate, spec
from sim.traffic.scaling import (
    index_scaling_units,
    list_scale_notes,
    overlay_windows,
    scale_with_sources,
)
from sim.units import HOUR, MAX_DURATION, format_count
from sim.usage import Modifier
from sim.workload import NONE, Workload

MIN_ARRIVALS = 10
"""A log that is thinned to fewer is mostly its cold start."""
_BLOCKS_PER_REQUEST = 3
"""SimPy may visit each block of a prompt, so this many blocks count as a request in a budget."""
_MIN_SAMPLE_REQUESTS = 1000
_MAX_SCALED_DRAWS, _MAX_THINNED_DRAWS = 4, 32
_MAX_OVERLAID_WINDOWS = 1_000_000


@dataclass(frozen=True, eq=False)
class LogIndex:
    """A log's workload, with what every scale of it needs computed once."""

    workload: Workload
    original: "LogIndex | None" = None
    """The log as it was read, where this one has overrides."""
    source_rows: Ints | None = None
    """The row of `original` that each row comes from."""

    @cached_property
    def parameters(self) -> LogParameters:
        return LogParameters(self.workload)

    @cached_property
    def rate_per_hour(self) -> float:
        """Over the workload's window, whatever part of a week that is."""
        return compute_arrival_rate(self.workload)

    @cached_property
    def sessions(self) -> tuple[Ints, Ints]:
        """The distinct ids and each row's index, where a burst counts as one session."""
        return factorize(index_scaling_units(self.workload))

    @cached_property
    def cost_per_request(self) -> float:
        """The work of simulating one of its requests, in short requests."""
        log = self.workload
        depths = take_rows(np.append(log.tree.depth, 0), log.prefix[:: len(log) // 1000 + 1])
        return max((float(depths.mean()) + 1) / _BLOCKS_PER_REQUEST, 1)

    @cached_property
    def batched_classes(self) -> frozenset[str]:
        log = self.workload
        if not log.modifiers.any():
            return frozenset()
        indexes = np.unique(log.class_index[(log.modifiers & int(Modifier.BATCH)) > 0])
        return frozenset(log.class_names[index] for index in indexes)

    @cached_property
    def has_prefix_and_context(self) -> bool:
        log = self.workload
        if log.markers:
            return bool(log.markers.closing.any())
        return bool((log.context != NONE).any() and (log.prefix != NONE).any())


@dataclass(frozen=True, eq=False, kw_only=True)
class LogSource(TrafficSource):
    log: LogIndex
    period: ObservedPeriod
    is_dated: bool
    is_claude_code: bool = False
    parameter_values: Mapping[str, float] = field(default_factory=dict)
    """The overrides that `log` has."""

    @cached_property
    def client(self) -> Client:
        markers, billed = self.log.workload.markers, self.log.workload.billed
        tiers = self.provider.rules.tiers
        follows_markers = bool(
            markers
            and {tier.name for tier in tiers} >= set(markers.ttls)
            and not tiers[0].automatic
        )
        is_all_batch = Modifier.BATCH in self.provider.book.modifiers
        batched = frozenset(self.class_names) if is_all_batch else self.log.batched_classes
        as_sent = AS_SENT if follows_markers else None
        return Client(
            has_bill=billed is not None,
            has_markers=markers is not None,
            as_sent=as_sent,
            current_policy=BILLED if billed else as_sent,
            is_claude_code=self.is_claude_code,
            batched_classes=batched,
            has_prefix_and_context=self.log.has_prefix_and_context,
        )

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.log.workload.class_names

    @property
    def model_names(self) -> tuple[str, ...]:
        return self.log.workload.models

    @property
    def rate_per_hour(self) -> float:
        return self._unscaled_rate_per_hour * self.scale

    @property
    def rate_bounds(self) -> tuple[float, float]:
        max_scale = max(limits.MAX_LOG_REQUESTS // len(self.log.workload), 1)
        return MIN_ARRIVALS * HOUR / self.period.steady_us, self._unscaled_rate_per_hour * max_scale

    @property
    def period_us(self) -> int:
        return self.log.workload.end - self.log.workload.start

    @property
    def start_time(self) -> int:
        return self.log.workload.start

    @property
    def months(self) -> float | None:
        return self.period.months

    @property
    def observed_us(self) -> int:
        return self.period.observed_us

    @property
    def month_factors(self) -> Interval:
        return self.period.seasonality.rate_factors if self.period.seasonality else (1, 1)

    @property
    def class_profiles(self) -> tuple[Profile | None, ...]:
        seasonality = self.period.seasonality
        return (seasonality.profile if seasonality else None,) * len(self.class_names)

    @property
    def price_date(self) -> date | None:
        book = self.provider.book
        return book.on if self.is_dated and self.log.workload.origin is not None else book.day

    @property
    def simulated_request_count(self) -> float:
        return len(self.log.workload) * self.scale * self.log.cost_per_request

    def get_slice(self, slice_index: int) -> TrafficSlice:
        return self._first_slice

    def draw_sample(self, request_budget: int, stream: Stream, draw: int = 0) -> TrafficSlice:
        if self.client.has_markers:
            affordable = round(RequestBudget.BLOCK_LOG_SAMPLE / self.log.cost_per_request)
            request_budget = min(request_budget, max(affordable, _MIN_SAMPLE_REQUESTS))
        return self._first_slice.take_middle(request_budget)

    def draw_tuning_sample(self) -> TrafficSlice:
        return self.draw_sample(RequestBudget.LOG_TUNING, Stream.TUNING)

    def draw_hourly_sample(self) -> HourlySample:
        # Copies average out chance, and stay close to their originals' times of day.
        scale = max(RequestBudget.LOG_HOURLY_LOAD / len(self.log.workload), 1)
        sample = replace(replace(self, scale=scale).get_slice(0), weight=self.scale / scale)
        workload, hour_count = sample.workload, math.ceil(self.period_us / HOUR)
        fraction = (workload.time - workload.start) / self.period_us
        hour = np.clip((fraction * hour_count).astype(np.int64), 0, hour_count - 1)
        counts = np.bincount(hour[workload.first_counted_row :], minlength=hour_count)
        return HourlySample(sample, hour, counts / counts.sum())

    def draw_steady_sample(self, peak: PeakHour, warm_up_us: int) -> tuple[TrafficSlice, float]:
        log = self.log.workload
        mean_rate = log.request_count * HOUR / self.period_us
        peak_rate = mean_rate * peak.peak_to_mean
        rate = peak_rate * limit_steady_scale(self.scale, peak_rate, warm_up_us)
        span_us = min(math.ceil(RequestBudget.STEADY_WINDOW / rate * HOUR), MAX_DURATION)
        window_count = math.ceil(rate / mean_rate * (1 + span_us / self.period_us))
        window_count = min(window_count, _MAX_OVERLAID_WINDOWS)
        seed = self.seed, Stream.LOAD_PROBE
        overlay = overlay_windows(log, window_count, span_us, warm_up_us, seed)
        scale = max(overlay.request_count, 1) * HOUR / span_us / peak_rate
        # It gets no interval, so all of it is in the replicate of the log's first row.
        return self.build_slice(overlay, make_constant(0, len(overlay))), scale

    @property
    def max_whole_scale(self) -> float:
        return max(RequestBudget.WHOLE_LOG_PROBE / len(self.log.workload), 1)

    @property
    def throttling_budget(self) -> int:
        return RequestBudget.LOG_THROTTLING

    def with_request_budget(self, request_budget: int) -> "LogSample":
        shared = {entry.name: getattr(self, entry.name) for entry in fields(LogSource)}
        return LogSample(**shared, request_budget=request_budget)

    def list_notes(self) -> list[Note]:
        scaled = self._first_slice.workload
        return [
            *self.notes,
            *self._original.parameters.list_notes(self.parameter_values),
            *list_scale_notes(self.log.workload, scaled, self.scale),
        ]

    def build_slice(self, workload: Workload, source_rows: Ints | None) -> TrafficSlice:
        """Return the slice of `workload`, whose rows are copies of the log's `source_rows`."""
        replicate_index, replicate_count = self._replicates
        if source_rows is not None:  # a copy is not independent of its original
            replicate_index = take_rows(replicate_index, source_rows)
        cache = self.provider.configure_cache(workload.models)
        if workload.tree.blockwise and self.provider.expiry == "fixed":
            # Only without refresh can a trace's block outlive one before it.
            cache = replace(cache, rules=replace(cache.rules, chained=True))
        return TrafficSlice(
            workload,
            cache,
            self.provider.book,
            replicate_index,
            Stratum(replicate_count, replicate_count),
            is_dated=self.is_dated,
            clock=self.period.clock,
            is_scaled=source_rows is not None or self.log.original is not None,
        )

    @property
    def hides_writes(self) -> bool:
        billed = self.log.workload.billed
        is_noted = any(note.code == "write_counts_missing" for note in self.notes)
        return billed is not None and (is_noted or (not billed.written and bool(billed.read.any())))

    def with_replayed_bill(self) -> Self:
        if self.log.original:
            return self
        return replace(self, log=LogIndex(self.log.workload, self.log))

    def rebase_scale(self) -> Self:
        factor = self.scale * self.parameter_values.get(RATE_FACTOR, 1)
        notes = (
            *self.notes,
            *list_scale_notes(self.log.workload, self._first_slice.workload, self.scale),
        )
        return replace(self, scale=1.0, notes=notes)._edit_log(
            {**self.parameter_values, RATE_FACTOR: factor}
        )

    def _find_traffic_parameter(self, name: str) -> tuple[float, spec.Codec]:
        logged_value = self._original.parameters.get_logged_value(name)
        return self.parameter_values.get(name, logged_value), CODECS[name]

    def _set_traffic_parameter(self, name: str, value: float) -> Self:
        _, codec = self._find_traffic_parameter(name)
        return self._edit_log({**self.parameter_values, name: codec.read(value)})

    def _edit_log(self, parameter_values: Mapping[str, float]) -> Self:
        log = self._original
        if edited := log.parameters.edit_log(
            parameter_values, self.seed, self.provider.first_token_delay_us
        ):
            log = LogIndex(edited.workload, log, edited.source_rows)
        return replace(self, log=log, parameter_values=parameter_values)

    @property
    def _original(self) -> LogIndex:
        return self.log.original or self.log

    @property
    def _unscaled_rate_per_hour(self) -> float:
        log = self._original.workload
        rate = self._original.rate_per_hour * ((log.end - log.start) / self.period.steady_us)
        return rate * self.parameter_values.get(RATE_FACTOR, 1)

    @cached_property
    def _replicates(self) -> tuple[Ints, int]:
        """A request keeps its replicate under any overrides, so that their effects are paired."""
        log, rows = self._original, self.log.source_rows
        index, count = assign_log_replicates(log.workload, self.period, lambda: log.sessions)
        return (index if rows is None else take_rows(index, rows)), count

    @cached_property
    def _first_slice(self) -> TrafficSlice:
        return self.build_slice(*scale_with_sources(self.log.workload, self.scale, self.seed))


@dataclass(frozen=True, eq=False, kw_only=True)
class LogSample(LogSource):
    """The mean of several random thinnings of the log, or of several ways of adding copies."""

    request_budget: int

    @property
    def slice_count(self) -> int:
        if self.scale <= 1:
            return 1
        draw_count = round(self.request_budget / super().simulated_request_count)
        return min(max(draw_count, 1), _MAX_SCALED_DRAWS)

    @property
    def simulated_request_count(self) -> float:
        return max(super().simulated_request_count, self.request_budget)

    def get_slice(self, slice_index: int) -> TrafficSlice:
        return self._draw_slice(slice_index) if slice_index else self._first_slice

    def draw_tuning_sample(self) -> TrafficSlice:
        cost_per_request = self.log.cost_per_request if self.client.has_markers else 1
        # A fixed count would cover only minutes of a large log, too few to tune pings on.
        evaluated = max(self.request_budget / cost_per_request, len(self.log.workload) * self.scale)
        request_count = max(round(evaluated / 5), _MIN_SAMPLE_REQUESTS)
        return self.draw_sample(min(request_count, RequestBudget.LOG_TUNING), Stream.TUNING)

    @cached_property
    def _first_slice(self) -> TrafficSlice:
        return self._draw_slice(0)

    def _draw_slice(self, slice_index: int) -> TrafficSlice:
        log, seed = self.log.workload, (self.seed, slice_index)
        if self.scale >= 1:
            workload, source_rows = scale_with_sources(log, self.scale, seed)
        else:
            workload, source_rows = self._thin_repeatedly(seed)
        # Weighting by tokens removes the variance from which sessions were drawn.
        weight = log.total_prompt_tokens * self.scale / max(workload.total_prompt_tokens, 1)
        return replace(self.build_slice(workload, source_rows), weight=weight / self.slice_count)

    def _thin_repeatedly(self, seed: tuple[int, int]) -> tuple[Workload, Ints]:
        """Return many thinnings at once, each in its own workspace, and each row's source row.

        One random partition of the sessions gives `1 / scale` thinnings. A small log is
        partitioned several times.
        """
        log, (sessions, session_index) = self.log.workload, self.log.sessions
        if self.request_budget > limits.MAX_LOG_REQUESTS:
            raise InputError(
                f"One cell would hold {format_count(self.request_budget)} requests, past the limit "
                f"of {format_count(limits.MAX_LOG_REQUESTS)}. Use fewer `samples=`."
            )
        thinning_count = math.ceil(self.request_budget / super().simulated_request_count)
        part_count = min(int(1 / self.scale), thinning_count)
        draw_count = min(max(round(thinning_count / part_count), 1), _MAX_THINNED_DRAWS)
        uniforms = np.random.default_rng(seed).random((len(sessions), draw_count))
        uniforms.flat[uniforms.argmin()] = 0  # so that some part has a session
        part = (uniforms / self.scale).astype(np.int64)
        rows, draw = np.nonzero((part < part_count)[session_index])
        cache_index = factorize(part[session_index[rows], draw] * draw_count + draw)[1]

        def renumber_ids(ids: Ints) -> Ints:
            ids = take_rows(ids, rows)
            return np.where(ids == NONE, NONE, ids * draw_count + draw)

        thinned = log.take_rows(
            rows,
            workspace=take_rows(log.workspace, rows) * (int(cache_index.max()) + 1) + cache_index,
            conversation=renumber_ids(log.conversation),
            context=renumber_ids(log.context),
        )
        return thinned, rows
