"""Each study's options. Its function's keywords, their checks and its flags derive from these."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import KW_ONLY, Field, dataclass, field, fields
from datetime import date, datetime
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from annotated_types import Gt, Interval

from sim import limits
from sim.errors import InputError
from sim.parallel import Progress, Workers

Source = Any
"""A scenario's name, a path, several of them, a `Scenario`, a `Workload` or a data frame."""
Policies = Any
"""Policy strings, separated by commas or in a list, which may also hold custom policies."""
Values = str | float | Sequence[str | float] | None
"""`A..B`, `A,B,C` or a list."""
Time = str | int | float | datetime | date | None
BudgetUsd = Annotated[float, Interval(gt=0, le=1e15)] | None

Route = Literal["claude-code", "messages", "bedrock", "litellm", "openai"] | None
_ROUTE_HELP = "Write the change for claude-code, messages, bedrock, litellm or openai."

TRAFFIC, LOGS, PRICES = "Traffic without a source", "Logs", "Prices"
SIMULATION, RATE_LIMITS = "Simulation", "Rate limits"

_Value = TypeVar("_Value")
_Config = TypeVar("_Config", bound="SourceConfig")


def _define_option(
    default: _Value, metavar: str | None, description: str, panel: str | None = None
) -> _Value:
    """Return a field. One without a `metavar` holds a Python object, and has no flag."""
    return field(
        default=default, metadata={"metavar": metavar, "help": description, "panel": panel}
    )


@dataclass(frozen=True, kw_only=True)
class PriceConfig:
    model: str | None = _define_option(None, "ID", "Price as this model, like opus-5.5.", PRICES)
    prices: str | Path | Mapping[str, Any] | None = _define_option(
        None, "FILE", "Negotiated or missing prices.", PRICES
    )
    prices_on: str | date | None = _define_option(None, "DATE", "Use this day's prices.", PRICES)
    discount: str | float | None = _define_option(
        None, "SHARE", "A discount on every price, like 20%.", PRICES
    )
    batch: bool = _define_option(False, "", "Batch API prices.", PRICES)
    fast: bool = _define_option(False, "", "Fast mode prices.", PRICES)
    us_only: bool = _define_option(False, "", "US-only inference prices.", PRICES)
    regional: bool = _define_option(False, "", "Regional Bedrock or Vertex prices.", PRICES)


@dataclass(frozen=True)
class SourceConfig(PriceConfig):
    source: Source = None
    _: KW_ONLY
    format: str | None = _define_option(None, "NAME", "The format, if it is not recognized.", LOGS)
    columns: Mapping[str, str] | Sequence[str] | str | None = _define_option(
        None, "OURS=THEIRS", "Map a table's headers, like time=TIMESTAMP.", LOGS
    )
    input_includes: Literal["none", "reads", "writes", "both"] | None = _define_option(
        None, "KIND", "The cached tokens in the input count: none, reads, writes or both.", LOGS
    )
    since: Time = _define_option(
        None, "TIME", "The log covers from this date or time, in UTC by default.", LOGS
    )
    until: Time = _define_option(
        None, "TIME", "The log covers up to, and not including, this date or time.", LOGS
    )
    prefix_tokens: str | int | None = _define_option(
        None, "N", "The shared prefix, like 10k. Also for a table that lacks it.", TRAFFIC
    )
    first_token: str | float | None = _define_option(
        None, "D", "The delay until a new entry is readable. As logged, or 2s.", SIMULATION
    )
    seed: Annotated[int, Interval(ge=0)] = _define_option(
        0, "N", "The same seed gives the same output.", SIMULATION
    )
    progress: Progress | None = _define_option(
        None, None, "Called with the number of completed steps and the total."
    )
    overrides: Mapping[str, str | int | float] | Sequence[str] | str | None = _define_option(
        None,
        "NAME=VALUE",
        "Change an assumption, like think-time=x2, prefix-tokens=20k, model=sonnet-5.5, "
        "compact-at=100k or response-cache-hit-rate=10%. Repeatable.",
    )

    def __post_init__(self) -> None:
        """Move an override of `model` to that option, which applies as the source is read."""
        if "model" in (overrides := self.parse_overrides()):
            object.__setattr__(self, "model", str(overrides.pop("model")))
            object.__setattr__(self, "overrides", overrides or None)

    def parse_overrides(self) -> dict[str, Any]:
        pairs = parse_pairs(self.overrides, "overrides", "NAME=VALUE, like think-time=x2")
        overrides = {name.strip().lower().replace("_", "-"): value for name, value in pairs}
        if len(overrides) < len(pairs):
            raise InputError("A name is given twice. Set each one once.", "overrides")
        return overrides

    def reject_overrides(self, reason: str) -> None:
        if overrides := self.parse_overrides():
            message = f"{reason}, so only model can be set, and not {next(iter(overrides))}."
            raise InputError(message, "overrides")


@dataclass(frozen=True, kw_only=True)
class AuditConfig(SourceConfig):
    """An audit shows what happened, so it has no option that would change the traffic."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reject_overrides("Unlike `ttlsim diff`, an audit shows what happened")


@dataclass(frozen=True, kw_only=True)
class ExtractConfig(SourceConfig):
    UNUSED: ClassVar = (
        "first_token",
        "seed",
        "overrides",
        *(option.name for option in fields(PriceConfig)),
    )

    output: str | Path | None = _define_option(None, "FILE.parquet", "The file to write.")
    append: bool = _define_option(False, "", "Add the new requests to that file, if it exists.")


@dataclass(frozen=True, kw_only=True)
class CacheRuleConfig(SourceConfig):
    expiry: Literal["sliding", "fixed"] = _define_option(
        "sliding", "KIND", "With fixed, a read does not refresh the TTL.", SIMULATION
    )
    cross_ttl: Literal["read", "rewrite"] | None = _define_option(
        None, "KIND", "Make a 1h marker always read, or rewrite, a live 5m entry.", SIMULATION
    )


@dataclass(frozen=True, kw_only=True)
class FitConfig(CacheRuleConfig):
    output: str | Path | None = _define_option(None, "FILE.toml", "Write the scenario file.")


@dataclass(frozen=True, kw_only=True)
class SimulationConfig(CacheRuleConfig):
    policies: Policies = _define_option(None, "A,B", "Only these, like none,5m,1h/5m,5m+ping.")
    no_pings: bool = _define_option(False, "", "Search only policies that send no extra requests.")
    rate: str | float | None = _define_option(
        None, "RATE", "The rate of one-shot requests, like 6/h.", TRAFFIC
    )
    cv: float | None = _define_option(
        None, "X", "Burstiness: 0 is even, 1 Poisson, 2 bursty.", TRAFFIC
    )
    input_tokens: str | int | None = _define_option(None, "N", "Tokens after the prefix.", TRAFFIC)
    output_tokens: str | int | None = _define_option(None, "N", "Tokens in each reply.", TRAFFIC)
    scale: Annotated[float, Interval(ge=1e-12, le=1e12)] = _define_option(
        1.0, "X", "X times as many conversations.", SIMULATION
    )
    duration: str | float | None = _define_option(
        None, "D", "A scenario's period, like 30d.", SIMULATION
    )
    runs: Annotated[int, Interval(ge=1, le=limits.MAX_RUNS)] | None = _define_option(
        None, "N", "Periods of a scenario to simulate.", SIMULATION
    )
    engine: Literal["auto", "simpy", "numpy", "exact"] = _define_option(
        "auto", "NAME", "auto, simpy, numpy or exact.", SIMULATION
    )
    executor: Executor | None = _define_option(
        None, None, "Where to run the work, if not on this machine's cores."
    )

    @property
    def workers(self) -> Workers:
        return Workers(self.executor, self.progress)


@dataclass(frozen=True, kw_only=True)
class CompareConfig(SimulationConfig):
    model: str | Sequence[str] | None = _define_option(  # type: ignore[assignment]
        None, "ID", "Price as this model, like opus-5.5. Several are set side by side.", PRICES
    )
    budget: BudgetUsd = _define_option(None, "USD", "Give the chance that a month costs more.")
    requests: str | Path | None = _define_option(
        None, "FILE.csv", "Write the bill of each request."
    )
    latency_like: str | None = _define_option(
        None, "MODEL", "Use this model's measured time to first token."
    )
    route: Route = _define_option(None, "NAME", _ROUTE_HELP)


@dataclass(frozen=True, kw_only=True)
class DiffConfig(SimulationConfig):
    policies: Policies = _define_option(
        None, "A[,B]", "The policy of both sides, or of each. By default today's, or else the best."
    )
    fail_above: str | float | None = _define_option(
        None, "LIMIT", "Exit with 3 past this increase: 5%, or 200 for dollars a month."
    )

    def __post_init__(self) -> None:
        """Keep `model` in `overrides`, which apply to the candidate alone."""


@dataclass(frozen=True, kw_only=True)
class VerifyConfig(CacheRuleConfig):
    changed_at: Time = _define_option(None, "TIME", "When the policy changed, in UTC by default.")
    policies: Policies = _define_option(
        None,
        "POLICY",
        "The policy that was rolled out. By default, the change that the bills show.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.reject_overrides("Unlike `ttlsim diff`, a verification shows what happened")


@dataclass(frozen=True, kw_only=True)
class SweepConfig(SimulationConfig):
    rates: Values = _define_option(None, "A..B", "Arrival rates: 0.1/h..1000/h, or a list.")
    ttls: Values = _define_option(None, "A,B", "TTLs: 5m,1h, or a range like 1m..4h.")
    vary: str | Sequence[str] | Mapping[str, Values] | None = _define_option(
        None,
        "NAME[=A..B]",
        "Another axis: think-time, turns, prefix-tokens, cv, read-price, compact-at or any "
        "value of the scenario. Two give a map of the best policy.",
    )
    points: Annotated[int, Interval(ge=1, le=limits.MAX_GRID_CELLS)] | None = _define_option(
        None, "N", "Log-spaced points in each range."
    )
    samples: int | str | None = _define_option(None, "N", "Requests to simulate in each cell.")
    sensitivity: bool = _define_option(False, "", "Show which assumption could change the verdict.")
    heat_map: bool = _define_option(False, "", "Also plot the cost of TTLs that are not sold.")
    csv: str | Path | None = _define_option(None, "FILE", "Write every cell.")


@dataclass(frozen=True, kw_only=True)
class TimelineConfig(SimulationConfig):
    start: str | float | None = _define_option(None, "D", "The window's offset in the period.")
    window: str | float | None = _define_option(None, "D", "The window's length, like 3h.")
    entries: Annotated[int, Gt(0)] | None = _define_option(None, "N", "Cache entries to follow.")


@dataclass(frozen=True, kw_only=True)
class RateLimitConfig(SimulationConfig):
    tier: str | None = _define_option(
        None, "NAME", "A usage tier: start, build or scale.", RATE_LIMITS
    )
    rpm: str | int | None = _define_option(
        None, "N", "Requests a minute, in place of the tier's.", RATE_LIMITS
    )
    itpm: str | int | None = _define_option(
        None, "N", "Input tokens a minute, like 2M.", RATE_LIMITS
    )
    otpm: str | int | None = _define_option(
        None, "N", "Output tokens a minute, like 400k.", RATE_LIMITS
    )


@dataclass(frozen=True, kw_only=True)
class CapacityConfig(RateLimitConfig):
    target: str | float = _define_option(
        "1%", "SHARE", "The share of requests that may be throttled: 1% by default.", RATE_LIMITS
    )
    reserved: Literal["azure", "vertex"] | None = _define_option(
        None, "CLOUD", "Size provisioned throughput on azure or vertex.", RATE_LIMITS
    )


@dataclass(frozen=True, kw_only=True)
class ForecastConfig(RateLimitConfig):
    growth: str | float = _define_option("0%", "SHARE", "The growth in each month, like 15%.")
    months: Annotated[int, Interval(ge=1, le=limits.MAX_FORECAST_MONTHS)] = _define_option(
        12, "N", "Months to forecast: 12 by default. The first has today's traffic."
    )
    budget: BudgetUsd = _define_option(None, "USD", "A monthly budget for all workloads.")


@dataclass(frozen=True, kw_only=True)
class ReportConfig(ForecastConfig):
    output: str | Path | None = _define_option(None, "FILE.html", "Write the page.")
    route: Route = _define_option(None, "NAME", _ROUTE_HELP)


@dataclass(frozen=True, kw_only=True)
class ExploreConfig(ForecastConfig):
    UNUSED: ClassVar = (
        *("rate", "cv", "input_tokens", "output_tokens", "scale", "policies", "months"),
        *("engine", "executor", "progress"),
    )

    overrides: Mapping[str, str | int | float] | Sequence[str] | str | None = _define_option(
        None, "NAME=VALUE", "A control's first value, like think-time=x2. Repeatable."
    )
    port: Annotated[int, Interval(ge=0, le=65535)] | None = _define_option(
        None, "N", "The port on 127.0.0.1. By default 8642, or any if that one is in use."
    )
    no_browser: bool = _define_option(False, "", "Print the address, and do not open it.")
    route: Route = _define_option(None, "NAME", _ROUTE_HELP)


def convert_config(config: SourceConfig, config_type: type[_Config], **changes: Any) -> _Config:
    """Return a `config_type` with `changes`, and with the options of `config` that it has."""
    names = (option.name for option in fields(config_type) if hasattr(config, option.name))
    return config_type(**{name: getattr(config, name) for name in names} | changes)


def list_options(config_type: Any) -> list[Field[Any]]:
    """Return the fields that are keywords, with the study's own first."""
    unused = getattr(config_type, "UNUSED", ())
    options = [o for o in fields(config_type) if o.metadata and o.name not in unused]
    return sorted(options, key=lambda option: option.metadata["panel"] is not None)


def as_list(value: Any) -> list[Any]:
    """Return an option that takes one value or several as a list, which is empty for None."""
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]


def parse_pairs(value: Any, parameter: str, syntax: str) -> list[tuple[str, Any]]:
    """Return the items of a mapping, or of strings such as `a=b`, given for `parameter`."""
    if isinstance(value, Mapping):
        return list(value.items())
    pairs = []
    for pair in as_list(value):
        name, _, text = (part.strip() for part in pair.partition("="))
        if not (name and text):
            raise InputError(f"{pair!r} is not {syntax}.", parameter)
        pairs.append((name, text))
    return pairs
