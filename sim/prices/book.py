"""The PriceBook, which looks up models, prices and rate limits."""

import copy
import math
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from sim.arrays import Ints, make_constant, take_rows
from sim.errors import InputError, format_suggestion
from sim.prices.catalog import load_catalog
from sim.prices.cells import Axis, factorize_cells
from sim.prices.facts import LatencyFit, RateLimits, ReservedTerms, list_providers, load_data
from sim.prices.listing import EXCLUSIVE_MODIFIERS, Listing, Model, PriceRow, UnpricedModifiers
from sim.prices.names import (
    REGIONAL_SUFFIX,
    list_lookup_keys,
    make_key,
    make_undated_key,
    parse_version,
)
from sim.prices.price_file import read_prices
from sim.prices.tariff import Tariff
from sim.prices.throughput_keys import list_required_keys
from sim.prices.upstream import get_source_name
from sim.units import DAY, WEEK
from sim.usage import Modifier

_EPOCH = date(1970, 1, 1)
_UNDATED = -1


class PriceBook:
    """List prices, overridden by `prices`: a price file or the equivalent mapping.

    `on` fixes the date of all prices. `discount` is a fraction, such as 0.2, off every price.
    `modifiers` apply to every request, in addition to the request's modifiers.
    """

    def __init__(
        self,
        prices: str | Path | Mapping[str, Any] | None = None,
        *,
        on: date | None = None,
        discount: float = 0.0,
        modifiers: Modifier = Modifier(0),  # noqa: B008
    ) -> None:
        if not 0 <= discount < 1:
            raise InputError(f"{discount:.0%} is not from 0% to under 100%.", "discount")
        for pair in EXCLUSIVE_MODIFIERS:
            if pair in Modifier(modifiers):
                raise InputError(f"{_format_options(pair)} are mutually exclusive. Choose one.")
        self.on = on.date() if isinstance(on, datetime) else on
        self.discount = discount
        self.modifiers = Modifier(modifiers)
        self.day = self.on or datetime.now(UTC).date()
        self._overrides = {} if prices is None else read_prices(prices)
        self._read_multiple: float | None = None
        self._listing_cache: dict[str, Listing | None] = {}

    def with_read_multiple(self, multiple: float) -> "PriceBook":
        """Return a copy that prices every cache read at `multiple` times the input price."""
        if not 0 <= multiple < math.inf:
            raise InputError(f"The read multiple {multiple} is not a finite number from 0 up.")
        book = copy.copy(self)
        book._read_multiple = multiple
        return book

    def find_model(self, name: str) -> Model | None:
        """Return the model that `name` refers to, or None if it is unknown."""
        listing = self._find_listing(name)
        return listing.model if listing else None

    def model(self, name: str) -> Model:
        """Return the model that `name` refers to. Raise InputError if it is unknown."""
        return self._get_listing(name).model

    def list_models(self) -> list[Model]:
        """Return the main models and those of the price file, by provider and newest first."""
        entries = {entry.id: entry for entry in load_catalog().values()}
        ids = [model_id for model_id, entry in entries.items() if entry.facts.main]
        ids += [listing.id for listing in self._overrides.values()]
        models = filter(None, map(self.find_model, dict.fromkeys(ids)))
        newest_first = sorted(models, key=lambda model: parse_version(model.id), reverse=True)
        providers = list_providers()
        return sorted(newest_first, key=lambda model: providers.index(model.provider))

    def list_limit_tiers(self, model: Model) -> list[RateLimits]:
        """Return the usage tiers of `model` in ascending order, or [] if they are unknown."""
        return self._get_listing(model.id).facts.list_limit_tiers()

    def get_limits(self, model: Model, tier: str) -> RateLimits:
        """Return the rate limits of `model` in the usage tier named `tier`."""
        tiers = {limits.name: limits for limits in self.list_limit_tiers(model)}
        if not tiers:
            raise InputError(
                f"The rate limits of {model.id} are not known. "
                "Give your limits with `rpm=`, `itpm=` and `otpm=`."
            )
        if (limits := tiers.get(tier.strip().lower())) is None:
            raise InputError(
                f"{tier!r} is not a known rate-limit tier. Choose from {', '.join(tiers)}, "
                "or give your limits with `rpm=`, `itpm=` and `otpm=`."
            )
        return limits

    def get_reserved_terms(self, name: str, cloud: str) -> ReservedTerms:
        """Return the weights of the model `name` on `cloud`. Raise InputError if it has none."""
        listing = self._get_listing(name)
        if terms := listing.facts.reserved.get(cloud):
            return terms
        sold = filter(None, map(self.find_model, load_data().reserved[cloud].models))
        ids = [model.id for model in sold if model.provider == listing.facts.provider]
        alternative = f", or set `model=` to one of {', '.join(ids)}" if ids else ""
        raise InputError(
            f"{listing.id} has no known weights for reserved capacity on {cloud}. Give "
            f"{', '.join(list_required_keys(cloud, listing.facts))} and optionally {cloud}_minimum "
            f'and {cloud}_increment under [models."{listing.id.removesuffix(REGIONAL_SUFFIX)}"] '
            f"in `prices=FILE`{alternative}."
        )

    def find_latency_fit(self, name: str) -> LatencyFit | None:
        """Return the fit for the model `name` from the price file or the bundled data, if any."""
        listing = self._find_listing(name)
        return listing.facts.latency if listing else None

    def price_row(self, model: Model) -> PriceRow:
        """Return the off-peak, short-prompt prices of `model` with this book's options applied."""
        return self._get_row(self._get_listing(model.id), self.day, 0, None)

    def build_tariff(
        self, names: Sequence[str], model: Ints, prompt: Ints, when: Ints | None, modifiers: Ints
    ) -> Tariff:
        """Return each request's prices. `model` indexes `names`, and `prompt` is in tokens.

        `when` is in microseconds since 1970. Without it, the prices are those of `self.day`. A
        request is unpriced if its model is unknown, or is not sold with the request's `modifiers`.
        """
        if not len(model):
            return Tariff([], np.zeros(0, dtype=np.int64))
        listings = [self._find_listing(name) for name in names]
        periods = [period for listing in listings if listing for period in listing.periods]
        date_axis = Axis.from_constant(_to_timestamp(self.day), len(model))
        if when is not None and self.on is None:
            date_axis = Axis.from_edges(when, (_to_timestamp(period.since) for period in periods))
        peaks = [period.peak for period in periods if period.peak]
        peak_edges = {edge for peak in peaks for span in peak.spans for edge in span}
        week_axis = Axis.from_constant(_UNDATED, len(model))
        if when is not None and peak_edges:
            week_axis = Axis.from_edges((when + _EPOCH.weekday() * DAY) % WEEK, peak_edges)
        size_edges = (band.above + 1 for period in periods for band in period.bands if band.above)
        size_axis = Axis.from_edges(prompt, size_edges)
        cells, cell_index = factorize_cells(
            Axis.from_codes(model), date_axis, size_axis, week_axis, Axis.from_codes(modifiers)
        )
        rows = [self._price_cell(listings[code], *values) for code, *values in cells]
        return _deduplicate_rows(rows, cell_index)

    def _price_cell(
        self, listing: Listing | None, when: int, prompt: int, time_of_week: int, modifiers: int
    ) -> PriceRow | UnpricedModifiers | None:
        if listing is None:
            return None
        request = _to_date(when), prompt, None if time_of_week == _UNDATED else time_of_week
        # An unsold modifier of the book is an error. One of a request only leaves it unpriced.
        row = self._get_row(listing, *request)
        if not modifiers:
            return row
        combined = self.modifiers | modifiers
        return self._find_row(listing, *request, combined) or UnpricedModifiers(
            listing.id, self._find_unsold(listing, *request[:2], combined)
        )

    def _find_unsold(
        self, listing: Listing, day: date, prompt: int, modifiers: Modifier
    ) -> Modifier:
        """Return those of `modifiers` that have no price alone or, if each has one, all of them."""
        unsold = (
            flag for flag in modifiers if not self._find_row(listing, day, prompt, None, flag)
        )
        return Modifier(sum(unsold)) or modifiers

    def _get_row(
        self, listing: Listing, day: date, prompt: int, time_of_week: int | None
    ) -> PriceRow:
        """Return the prices with the book's modifiers. Raise InputError if those are not sold."""
        if row := self._find_row(listing, day, prompt, time_of_week, self.modifiers):
            return row
        unsold = self._find_unsold(listing, day, prompt, self.modifiers)
        raise InputError(
            f"{listing.id} has no known price with {_format_options(unsold)} on {day}. "
            "Drop the option, or choose another `model=` or `prices_on=` date."
        )

    def _find_row(
        self,
        listing: Listing,
        day: date,
        prompt: int,
        time_of_week: int | None,
        modifiers: Modifier,
    ) -> PriceRow | None:
        row = listing.build_row(day, prompt, time_of_week, modifiers, self.discount)
        if row is None or self._read_multiple is None:
            return row
        return msgspec.structs.replace(row, read=row.input * self._read_multiple)

    def _get_listing(self, name: str) -> Listing:
        if listing := self._find_listing(name):
            return listing
        if any(key in load_catalog() for key in list_lookup_keys(name)):
            raise InputError(
                f"{get_source_name()} gives the prices of {name[:200]!r} in a form that this "
                "version does not read. Upgrade ttlsim, or give them with `prices=FILE`."
            )
        key = make_undated_key(name)
        ids = [model.id for model in self.list_models()]
        matches = [model_id for model_id in ids if key and key in model_id][:3]
        hint = f"Did you mean {' or '.join(matches)}?" if matches else format_suggestion(key, ids)
        raise InputError(
            f"{name[:200]!r} is not a known model. {hint} "
            "`ttlsim models` lists them, and `prices=FILE` adds one."
        )

    def _find_listing(self, name: str) -> Listing | None:
        if name not in self._listing_cache:
            keys = list_lookup_keys(name)
            key = next((k for k in keys if k in self._overrides or k in load_catalog()), None)
            listing = None if key is None else self._find_by_key(key)
            if listing and listing.has_regional_premium(name):
                listing = msgspec.structs.replace(
                    listing, id=listing.id + REGIONAL_SUFFIX, implied_modifiers=Modifier.REGIONAL
                )
            self._listing_cache[name] = listing
        return self._listing_cache[name]

    def _find_by_key(self, key: str) -> Listing | None:
        """Return the listing for `key`. A model's override also applies to its aliases."""
        if key in self._overrides or not (entry := load_catalog().get(key)):
            return self._overrides.get(key)
        return self._overrides.get(make_key(entry.id)) or entry.build_listing()


def _deduplicate_rows(rows: list[PriceRow | UnpricedModifiers | None], index: Ints) -> Tariff:
    """Return the Tariff of the distinct `rows`, given each request's `index` into `rows`."""
    table: list[PriceRow | UnpricedModifiers | None] = []
    for row in rows:
        if row not in table:
            table.append(row)
    if len(table) == 1:
        return Tariff(table, make_constant(0, len(index)))
    if len(table) < len(rows):
        index = take_rows(np.array([table.index(row) for row in rows]), index)
    return Tariff(table, index)


def _to_timestamp(day: date) -> int:
    """Return the start of `day` in microseconds since 1970."""
    return (day - _EPOCH).days * DAY


def _to_date(timestamp_us: int) -> date:
    """Return the date of `timestamp_us`, clipped to the range that `date` supports."""
    clipped = min(max(timestamp_us, _to_timestamp(date.min)), _to_timestamp(date.max))
    return _EPOCH + timedelta(clipped // DAY)


def _format_options(modifiers: Modifier) -> str:
    return " and ".join(f"`{name}=True`" for name in modifiers.list_names())
