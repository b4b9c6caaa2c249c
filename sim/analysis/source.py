"""TrafficSource: a scenario or a log, behind one interface."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Any, Literal, NamedTuple, Self

from propcache.api import cached_property

from sim import limits
from sim.analysis.hourly_load import HourlySample, PeakHour
from sim.analysis.latency import LatencyModels
from sim.analysis.sampling import Stream
from sim.analysis.slices import TrafficSlice
from sim.engines.reuse_index import CacheConfig
from sim.errors import InputError
from sim.notes import Note, make_note
from sim.prices import Model, PriceBook
from sim.rules import CacheRules
from sim.stats import Interval
from sim.traffic import Profile, Scenario, spec
from sim.units import HOUR, parse_rate

RATE, READ_PRICE = "rate", "read-price"
Unit = Literal["per hour", "seconds", "number"]
_MULTIPLE = re.compile(r"[x\u00d7*]\s*(.+)|(.+?)\s*[x\u00d7]")
_UNITS: dict[spec.Codec, Unit] = {spec.RATE: "per hour", spec.DURATION: "seconds"}


@dataclass(frozen=True, eq=False)
class Provider:
    """The cache and the prices that the traffic meets."""

    book: PriceBook
    model: Model
    """The model with the most traffic. Policies are those of its cache."""
    rules: CacheRules
    first_token_delay_us: int
    expiry: str = "sliding"

    def configure_cache(self, model_names: Sequence[str]) -> CacheConfig:
        models = (self.book.find_model(name) or self.model for name in model_names)
        minimums = tuple(model.minimum for model in models)
        return CacheConfig(self.rules, minimums, self.first_token_delay_us)


@dataclass(frozen=True)
class Client:
    """What the sender of the traffic does today, and what it can be made to do."""

    has_bill: bool = False
    """The log has billed usage, so there is a `billed` policy."""
    has_markers: bool = False
    """The log has each request's blocks and breakpoints."""
    as_sent: str | None = None
    """The policy string of `as-sent`, which is `as-sent` itself for logged markers."""
    current_policy: str | None = None
    """The name of the policy in use, if the source shows one."""
    is_claude_code: bool = False
    """Its settings give one TTL for a whole prompt, and no pings."""
    batched_classes: frozenset[str] = frozenset()
    """A request in a batch cannot be timed, and cannot be empty (M17)."""
    may_fan_out: bool = True
    """False where requests start together only by chance, which a client cannot foresee."""
    has_prefix_and_context: bool = False
    """Prompts have a shared prefix and a breakpoint after it, so `A/B` can differ from `A`."""


def is_multiple(value: str) -> bool:
    """Return whether `value` is relative, such as `x2`."""
    return bool(_MULTIPLE.fullmatch(value.strip().lower()))


class Parameter(NamedTuple):
    """A value of a source that can be overridden."""

    name: str
    unit: Unit
    value: float
    parse: Callable[[Any], float]

    def read_value(self, value: Any) -> float:
        """Return `value`, which is absolute, or a multiple of the current one such as `x2`."""
        if not (match := _MULTIPLE.fullmatch(str(value).strip().lower())):
            return float(self.parse(value))
        factor = spec.make_number_codec().read(match[1] or match[2])
        if not self.value:
            raise InputError("It has no value here to multiply. Give an absolute one.")
        return float(self.parse(self.value * factor))


@dataclass(frozen=True, eq=False, kw_only=True)
class TrafficSource(ABC):
    """Traffic as time-ordered slices. A source is immutable, and pickles."""

    name: str
    provider: Provider
    seed: int = 0
    engine: str = "auto"
    scale: float = 1.0
    notes: tuple[Note, ...] = ()
    overrides: tuple[tuple[str, str], ...] = ()
    """Each name and value that the user set, as it was written."""
    route: str | None = None
    """The API or the program that sends the requests, where the log or the user names it."""
    latency_models: LatencyModels | None = None
    allows_extra_requests: bool = True
    """Whether the search may add pings and pre-warming."""
    retention_us: int = HOUR
    """How long a request can affect later ones, under the policies to be run."""

    @property
    @abstractmethod
    def client(self) -> Client: ...

    @property
    @abstractmethod
    def class_names(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def model_names(self) -> tuple[str, ...]: ...

    @property
    @abstractmethod
    def rate_per_hour(self) -> float:
        """Arrivals: conversations and one-shot requests."""

    @property
    @abstractmethod
    def period_us(self) -> int:
        """The time that a `cost_usd` covers."""

    @property
    def start_time(self) -> int:
        """The start of the first period, on the clock of the slices."""
        return 0

    @property
    def observed_us(self) -> int:
        """The period, less any holes in a log."""
        return self.period_us

    @property
    @abstractmethod
    def months(self) -> float | None:
        """The period's traffic in average months, or None if it is too short to extrapolate."""

    @property
    def monthly_request_counts(self) -> tuple[float, ...]:
        """The expected requests a month of each class, if that is known exactly."""
        return ()

    @property
    def month_factors(self) -> Interval:
        """The lowest and highest monthly traffic that the input allows, over the estimate."""
        return 1, 1

    @property
    @abstractmethod
    def class_profiles(self) -> tuple[Profile | None, ...]:
        """The seasonality of each of `class_names`."""

    @property
    def price_date(self) -> date | None:
        """The day whose prices apply, or None where each request pays those of its date."""
        return self.provider.book.day

    @property
    def run_count(self) -> int:
        """The consecutive periods that the slices cover."""
        return 1

    @property
    def slice_count(self) -> int:
        return 1

    @property
    @abstractmethod
    def simulated_request_count(self) -> float:
        """About how many requests all the slices hold."""

    @property
    def is_affordable_level(self) -> bool:
        """Whether a sweep or a report may run `compare` on this traffic, as one of its levels."""
        count = self.simulated_request_count
        return (
            count <= limits.MAX_LEVEL_REQUESTS
            and count / self.slice_count <= limits.MAX_LEVEL_SLICE_REQUESTS
        )

    @property
    def cycle_us(self) -> int:
        """The longest known cycle of the arrival rates and of the prefixes' changes, or 0."""
        return 0

    @abstractmethod
    def get_slice(self, slice_index: int) -> TrafficSlice: ...

    def __iter__(self) -> Iterator[TrafficSlice]:
        return map(self.get_slice, range(self.slice_count))

    @abstractmethod
    def draw_sample(self, request_budget: int, stream: Stream, draw: int = 0) -> TrafficSlice:
        """Return one slice of about `request_budget` requests, weighted to one period."""

    @abstractmethod
    def draw_tuning_sample(self) -> TrafficSlice:
        """Return the traffic on which policies are searched for and tuned."""

    @abstractmethod
    def draw_hourly_sample(self) -> HourlySample:
        """Return the traffic from which the load in each hour is estimated."""

    @abstractmethod
    def draw_steady_sample(self, peak: PeakHour, warm_up_us: int) -> tuple[TrafficSlice, float]:
        """Return a short window at the constant load of `peak`, and the scale that it has.

        That is below `self.scale` where `warm_up_us` of so much traffic would be slow to simulate.
        """

    @property
    def max_whole_scale(self) -> float:
        """The scale up to which one whole slice, with its real bursts, can serve as a sample."""
        return 0

    @property
    @abstractmethod
    def throttling_budget(self) -> int:
        """The requests of one slice to simulate under rate limits."""

    @cached_property
    def needs_simpy(self) -> bool:
        """Whether plain policies run in SimPy, so that parallel steps need processes."""
        return self.engine == "simpy" or (
            self.client.has_markers and self.draw_tuning_sample().has_moving_breakpoints
        )

    @property
    def has_independent_samples(self) -> bool:
        """Whether a sample is new traffic, and not a part of the slices."""
        return False

    @abstractmethod
    def with_request_budget(self, request_budget: int) -> "TrafficSource":
        """Return a source of the same traffic whose slices hold about `request_budget` requests."""

    @property
    def rate_bounds(self) -> tuple[float, float]:
        """The lowest and highest `rate_per_hour` that scaling can represent."""
        return 0, float("inf")

    @property
    def scenario(self) -> Scenario | None:
        """The unscaled scenario, which closed forms and layout changes need. A log has none."""
        return None

    def with_scenario(self, scenario: Scenario) -> Self:
        """Return the source with `scenario` in place of its own."""
        raise NotImplementedError

    @property
    def components(self) -> Mapping[str, "TrafficSource"]:
        """The independent workloads that this source combines, by name. Empty if it is one."""
        return {}

    def with_components(self, components: Sequence["TrafficSource"]) -> Self:
        """Return the source that combines `components` in place of its own."""
        raise NotImplementedError

    def get_combined_class_name(self, component_name: str, class_name: str) -> str:
        """Return this source's name for a class of one of its components."""
        return class_name

    @property
    def ping_horizon_us(self) -> int | None:
        """How long pings may continue after a request, if the simulation limits that."""
        return None

    def with_warm_up(self, retention_us: int) -> Self:
        """Return the source with enough warm-up for entries that last `retention_us`."""
        return self

    def list_notes(self) -> list[Note]:
        return list(self.notes)

    def without_extra_requests(self) -> Self:
        notes = (*self.notes, make_note("no_extra_requests"))
        return replace(self, allows_extra_requests=False, notes=notes)

    def scaled(self, factor: float) -> Self:
        """Return the source with `factor` times as many conversations."""
        return replace(self, scale=self.scale * factor)

    @property
    def hides_writes(self) -> bool:
        """Whether the bill counts as plain input what a replay of `billed` counts as writes."""
        return False

    def with_replayed_bill(self) -> Self:
        """Return the source with `billed` simulated, as it is on changed traffic."""
        return self

    @abstractmethod
    def rebase_scale(self) -> Self:
        """Return the same traffic as a source whose `scale` is 1."""

    def get_parameter(self, name: str) -> Parameter:
        """Return the current value of `rate`, `read-price`, or a number of the traffic."""
        if name == RATE:
            return Parameter(RATE, "per hour", self.rate_per_hour, parse_rate)
        if name == READ_PRICE:
            row = self.provider.book.price_row(self.provider.model)
            multiple = round((row.read or 0) / (row.input or 1), 12)
            return Parameter(READ_PRICE, "number", multiple, spec.make_number_codec(0, 1).read)
        value, codec = self._find_traffic_parameter(name)
        return Parameter(name, _UNITS.get(codec, "number"), float(value), codec.read)

    def with_overrides(self, overrides: Mapping[str, float]) -> Self:
        """Return the source with each named parameter set to its value, in order."""
        source = self
        for name, value in overrides.items():
            # A value of 0 also stands for a setting that differs between classes.
            if not value or value != source.get_parameter(name).value:
                source = source._set_parameter(name, value)
        return source

    def _set_parameter(self, name: str, value: float) -> Self:
        if name == RATE:
            return self.scaled(value / self.rate_per_hour)
        if name == READ_PRICE:
            book = self.provider.book.with_read_multiple(value)
            return replace(self, provider=replace(self.provider, book=book))
        return self._set_traffic_parameter(name, value)

    @abstractmethod
    def _find_traffic_parameter(self, name: str) -> tuple[float, spec.Codec]:
        """Return the value and the codec of `name`. Raise NoParameterError if there is none."""

    @abstractmethod
    def _set_traffic_parameter(self, name: str, value: float) -> Self: ...
