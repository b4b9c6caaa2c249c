"""The schema and loader of data.toml: provider data that genai-prices lacks."""

import re
from datetime import date, time, timedelta
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from sim.arrays import Floats, Ints
from sim.rules import CacheRules, Tier
from sim.units import parse_duration
from sim.usage import Modifier


class _Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class RateLimits(_Record, frozen=True):
    """One usage tier: the limits on requests, input tokens and output tokens per minute."""

    name: str
    rpm: int
    itpm: int
    otpm: int
    monthly_cap_usd: float | None


class TierSpec(_Record, frozen=True):
    name: str
    ttl: str
    ttl_range: tuple[str, str] | None = None
    refreshes: bool = True
    renewal_known: bool = True
    automatic: bool = False
    stored: bool = False
    premium: float = 1
    price_field: str = ""

    def build_tier(self) -> Tier:
        bounds = self.ttl_range
        return Tier(
            self.name,
            parse_duration(self.ttl),
            refreshes=self.refreshes,
            automatic=self.automatic,
            ttl_range_us=bounds and (parse_duration(bounds[0]), parse_duration(bounds[1])),
            stored=self.stored,
            renewal_known=self.renewal_known,
        )


class CacheSpec(_Record, frozen=True):
    policies: tuple[str, ...]
    tiers: tuple[TierSpec, ...]
    rules: dict[str, Any] = {}
    limited_lookback: bool = True
    notes: tuple[str, ...] = ()


class LongContext(_Record, frozen=True):
    """Multiples of the base prices for over `above` prompt tokens. Cache prices use `input`."""

    above: int
    input: float
    output: float


class StoragePrice(_Record, frozen=True):
    price: float
    since: date = date.min


class PeakHours(_Record, frozen=True):
    since: date
    hours: tuple[tuple[time, time], ...]
    multiple: float
    days: int


class TierMultiple(_Record, frozen=True):
    """A service tier's multiples of the standard prices. Any other class uses `input`."""

    input: float
    read: float | None = None
    storage: float | None = None
    since: date = date.min


class DatedPrices(_Record, frozen=True):
    """Prices by billing class that replace genai-prices' from `first_day` through `last_day`."""

    first_day: date
    last_day: date
    prices: dict[str, float]


class ReservedTerms(_Record, frozen=True):
    """One model's reserved capacity on one cloud. Weights are in uncached input tokens."""

    throughput: int
    """The weighted tokens that one unit serves in the cloud's period."""
    output: float
    read: float
    source: str
    write: dict[str, float] = {}
    """By tier name. A tier that is absent has no price premium, and weight 1."""
    minimum: int = 1
    increment: int = 1
    """Both are in units."""
    long_context: LongContext | None = None
    max_prompt: int | None = None
    """The longest prompt that reserved capacity serves, in tokens."""


class LatencyFit(_Record, frozen=True):
    """The median seconds to the first token: `base`, plus a time for each `TOKEN_UNIT` tokens."""

    TOKEN_UNIT: ClassVar = 100_000

    base: float
    uncached: float
    """Includes written tokens."""
    read: float
    prompt_range: tuple[int, int] | None = None
    """The shortest and the longest measured prompt, in tokens."""
    max_uncached: int | None = None
    source: str = ""
    host: str = ""
    """Who served the measured requests, if not the model's provider."""

    def predict_seconds(self, prompt: Ints, read: Ints) -> Floats:
        uncached_units, read_units = (prompt - read) / self.TOKEN_UNIT, read / self.TOKEN_UNIT
        seconds: Floats = self.base + self.uncached * uncached_units + self.read * read_units
        return seconds


class Facts(_Record, frozen=True):
    """The merged [[facts]] entries that apply to one model."""

    provider: str
    cache: str
    minimum: int
    minimum_known: bool = True
    without_tier: str = ""
    notes: tuple[str, ...] = ()
    main: bool = False
    limits: str = ""
    limit_pool: str = ""
    reads_count_against_limits: bool = True
    batch: float = 0
    us_only: float = 0
    regional: float = 0
    fast: TierMultiple | None = None
    priority: TierMultiple | None = None
    flex: TierMultiple | None = None
    ultrafast: TierMultiple | None = None
    fast_ends: date = date.max
    fast_is_priority: bool = False
    """The two modifiers name one service tier."""
    variants_since: date = date.max
    """The multiples of genai-prices' first variants also hold from this earlier date."""
    web_search: float = 0
    dated_prices: tuple[DatedPrices, ...] = ()
    long_context: LongContext | None = None
    storage: tuple[StoragePrice, ...] = ()
    peaks: tuple[PeakHours, ...] = ()
    reserved: dict[str, ReservedTerms] = {}
    """By cloud."""
    latency: LatencyFit | None = None

    @property
    def cache_spec(self) -> CacheSpec:
        return load_data().caches[self.cache]

    @property
    def tiers(self) -> list[TierSpec]:
        return [tier for tier in self.cache_spec.tiers if tier.name != self.without_tier]

    def get_multiples(self, day: date) -> dict[Modifier, dict[str, float]]:
        """Return the multiples by billing class of each modifier that is stated for `day`."""
        uniform = {
            Modifier.BATCH: self.batch,
            Modifier.US_ONLY: self.us_only,
            Modifier.REGIONAL: self.regional,
        }
        multiples = {modifier: {"input": value} for modifier, value in uniform.items() if value}
        for modifier, tier in self._get_tier_multiples().items():
            if tier.since <= day:
                by_class = {"input": tier.input, "read": tier.read, "storage": tier.storage}
                multiples[modifier] = {kind: value for kind, value in by_class.items() if value}
        return multiples

    def list_change_dates(self) -> set[date]:
        """Return the dates on which a stated price starts or ends."""
        dates = {self.fast_ends, self.variants_since}
        dates |= {tier.since for tier in self._get_tier_multiples().values()}
        dates |= {storage.since for storage in self.storage} | {peak.since for peak in self.peaks}
        for override in self.dated_prices:
            dates |= {override.first_day, override.last_day + timedelta(1)}
        return dates

    def _get_tier_multiples(self) -> dict[Modifier, TierMultiple]:
        tiers = {
            Modifier.FAST: self.fast,
            Modifier.PRIORITY: self.priority,
            Modifier.FLEX: self.flex,
            Modifier.ULTRAFAST: self.ultrafast,
        }
        return {modifier: tier for modifier, tier in tiers.items() if tier}

    def build_rules(self) -> CacheRules:
        lookback: dict[str, Any] = {} if self.cache_spec.limited_lookback else {"lookback": None}
        tiers = tuple(tier.build_tier() for tier in self.tiers)
        return CacheRules(self.provider, tiers, **lookback, **self.cache_spec.rules)

    def list_limit_tiers(self) -> list[RateLimits]:
        return [RateLimits(*row) for row in load_data().limits.get(self.limits, ())]


class MissingModel(_Record, frozen=True):
    provider: str
    prices: dict[str, float]


class ReservedCatalog(_Record, frozen=True):
    """One cloud's reserved capacity. `defaults` and `models` hold fields of `ReservedTerms`."""

    unit: str
    period: str
    source: str
    defaults: dict[str, Any]
    models: dict[str, dict[str, Any]]


class LatencyData(_Record, frozen=True):
    source: str
    models: dict[str, dict[str, Any]]
    """The fields of `LatencyFit`, by model id."""


class ProviderData(_Record, frozen=True):
    checked: date
    caches: dict[str, CacheSpec]
    limits: dict[str, list[tuple[str, int, int, int, float]]]
    missing: dict[str, MissingModel]
    facts: list[dict[str, Any]]
    reserved: dict[str, ReservedCatalog]
    latency: LatencyData

    @property
    def source(self) -> str:
        return f"ttlsim's price data of {self.checked}"


@cache
def load_data() -> ProviderData:
    path = Path(__file__).with_name("data.toml")
    return msgspec.toml.decode(path.read_bytes(), type=ProviderData)


def list_providers() -> list[str]:
    """Return the providers that have a [[facts]] entry, in file order."""
    return list(dict.fromkeys(entry["provider"] for entry in load_data().facts))


def collect_facts(provider: str, model_id: str) -> Facts:
    """Return the merged entries of `provider` that match `model_id`. Later entries override."""
    data, merged = load_data(), dict[str, Any]()
    for entry in data.facts:
        if entry["provider"] == provider and re.fullmatch(entry.get("ids", ".*"), model_id):
            merged |= entry
    merged.pop("ids", None)
    merged["reserved"] = {
        cloud: catalog.defaults | catalog.models[model_id] | {"source": catalog.source}
        for cloud, catalog in data.reserved.items()
        if model_id in catalog.models
    }
    if fit := data.latency.models.get(model_id):
        merged["latency"] = fit | {"source": data.latency.source}
    return msgspec.convert(merged, Facts)
