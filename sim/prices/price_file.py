"""The user's price file: negotiated prices, and those of models that are not in the catalog."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from sim.errors import InputError, format_suggestion
from sim.files import expand_user_path, read_toml, sanitize_name
from sim.limits import MAX_TOKENS
from sim.prices import throughput_keys
from sim.prices.catalog import build_flat_listing, link_fast_and_priority, load_catalog
from sim.prices.facts import collect_facts, list_providers
from sim.prices.listing import WEB_SEARCH, WRITE_PREFIX, Listing, Period, Prices
from sim.prices.names import is_regional, list_lookup_keys, make_key, make_undated_key
from sim.units import parse_count
from sim.usage import Modifier

_REQUIRED_PRICE_KEYS = ("input", "output", "read")
_NON_PRICE_KEYS = ("provider", "like", "minimum")
_MODIFIERS_BY_KEY = {modifier.list_names()[0]: modifier for modifier in Modifier}
_PROVIDERS_BY_BRAND = {
    "claude": "anthropic",
    "gpt": "openai",
    "gemini": "google",
    "deepseek": "deepseek",
}
_MAX_PRICE = 100_000
_MIN_PRICE = 1e-4
_MIN_SEARCH_FEE = 0.1
_MAX_MULTIPLE = 20
_SYNTAX_HINT = (
    'Write a table for each model, like [models."claude-opus-5-5"], with input = 3.2 below it.'
)


def read_prices(prices: str | Path | Mapping[str, Any]) -> dict[str, Listing]:
    """Return the listings that `prices`, a file or a mapping, overrides or adds, by lookup key."""
    if isinstance(prices, Mapping):
        source, document = "your prices", dict(prices)
    else:
        source, document = sanitize_name(str(prices)), _load_file(expand_user_path(prices))
    if (version := document.pop("format", 1)) not in (1, "1"):
        raise InputError(f"{source}: format {version!r} is not known. This version reads format 1.")
    listings: dict[str, Listing] = {}
    for name, table in _list_model_tables(document, source):
        try:
            listing = _build_listing(name, table, Path(source).name)
            if (key := make_key(listing.id)) in listings:
                raise InputError(f"{listing.id} has two tables. Keep one.")
        except InputError as error:
            raise InputError(f"{source}, model {name!r}: {error}") from None
        listings[key] = listing
    if not listings and not isinstance(prices, Mapping):
        raise InputError(f"{source} has no prices. {_SYNTAX_HINT}")
    return listings


def _load_file(path: Path) -> dict[str, Any]:
    try:
        return read_toml(path, syntax_hint=_SYNTAX_HINT, size_hint="Remove the unused models.")
    except InputError as error:
        raise InputError(f"The price file {path}: {error}") from None


def _list_model_tables(
    document: Mapping[str, Any], source: str
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each model's name and table, rejoining the unquoted names that TOML splits at dots."""
    queue = list(document.items())
    for name, table in queue:
        if not isinstance(table, Mapping):
            raise InputError(f"{source}: {name!r} is not a model's table. {_SYNTAX_HINT}")
        if name == "models":
            queue += table.items()
            continue
        subtables = {key: value for key, value in table.items() if isinstance(value, Mapping)}
        queue += [(f"{name}.{key}", value) for key, value in subtables.items()]
        scalars = {str(key).lower(): value for key, value in table.items() if key not in subtables}
        if scalars or not subtables:
            yield name, scalars


def _build_listing(name: str, table: dict[str, Any], source: str) -> Listing:
    if not table:
        raise InputError("its table is empty. Give a price, like input = 3.2.")
    regional_listing = _find_catalog_listing(name) if is_regional(name) else None
    if regional_listing and regional_listing.facts.provider == "anthropic":
        raise InputError(
            f"this is a regional name. Give the global prices under {make_undated_key(name)}, "
            "and the regional premium is added to them."
        )
    base = _select_base_listing(name, table)
    # Format 1 has always taken another provider's prices under a regional name as final.
    facts = replace(base.facts, regional=1) if regional_listing else base.facts
    price_keys = [*_REQUIRED_PRICE_KEYS, *(WRITE_PREFIX + tier.name for tier in facts.tiers)]
    if any(tier.stored for tier in facts.tiers):
        price_keys.append("storage")
    valid_keys = [*price_keys, WEB_SEARCH, *_MODIFIERS_BY_KEY, *_NON_PRICE_KEYS]
    other_keys = throughput_keys.list_keys(facts)
    for key in table:
        if key not in valid_keys and key not in other_keys:
            similar = [other for other in other_keys if other.partition("_")[0] in key]
            hint = format_suggestion(key, similar or valid_keys)
            raise InputError(f"{key!r} is not a key for this model. {hint}")
    facts = throughput_keys.override_facts(facts, table, source)
    if table.keys() <= set(other_keys):  # the prices keep their source
        return replace(base, facts=facts)
    overrides = {key: _parse_price(key, table[key]) for key in price_keys if key in table}
    is_partial = bool(base.source) and len(overrides) < len(price_keys)
    if WEB_SEARCH in table:
        overrides[WEB_SEARCH] = _parse_search_fee(table[WEB_SEARCH])
    multiples = _parse_multiples(table, facts.fast_is_priority)
    if "minimum" in table:
        facts = replace(facts, minimum=_parse_minimum(table["minimum"]), minimum_known=True)
    periods = tuple(_override_prices(period, overrides, multiples) for period in base.periods)
    _check_read_price(periods[-1].bands[0].prices)
    listing = replace(base, facts=facts, periods=periods)
    if is_partial:
        return replace(listing, source=f"{source}, {base.source}")
    return replace(listing, source=source, data_date=None, unknown_keys=())


def _find_catalog_listing(name: str) -> Listing | None:
    entry = next(filter(None, map(load_catalog().get, list_lookup_keys(name))), None)
    return entry.build_listing() if entry else None


def _select_base_listing(name: str, table: dict[str, Any]) -> Listing:
    """Return the listing that `table` overrides: that of `like`, that of `name`, or a new one."""
    listing = _find_catalog_listing(name)
    provider = _parse_provider(table["provider"]) if "provider" in table else None
    model_id = listing.id if listing else name.strip()
    if "like" in table:
        like_name = str(table["like"])
        if not (like := _find_catalog_listing(like_name)):
            raise InputError(f"like = {table['like']!r} is not known. {_suggest_models(like_name)}")
        if provider not in {None, like.facts.provider}:
            raise InputError(f"{like.id} is not a model of {provider}. Remove provider or like.")
        if like.has_regional_premium(like_name):
            like = replace(like, implied_modifiers=Modifier.REGIONAL)
        # Equal prices do not imply equal speed, so the model keeps its own latency fit, if any.
        facts = replace(like.facts, latency=listing.facts.latency if listing else None)
        return replace(like, id=model_id, facts=facts)
    if listing and provider in {None, listing.facts.provider}:
        return listing
    if missing_keys := " and ".join(key for key in _REQUIRED_PRICE_KEYS if key not in table):
        cause = f"it is not a known model of {provider}" if listing else "it is not a known model"
        hint = "" if listing else f" {_suggest_models(name)}"
        raise InputError(f'{cause}, so it needs {missing_keys}, or like = "MODEL".{hint}')
    facts = collect_facts(provider or _infer_provider(name, table), model_id)
    prices = {key: _parse_price(key, table[key]) for key in _REQUIRED_PRICE_KEYS}
    return build_flat_listing(model_id, replace(facts, minimum_known=False), prices, source="")


def _infer_provider(name: str, table: dict[str, Any]) -> str:
    """Return the provider that the brand in `name` implies, or that a `write_5m` price implies."""
    if provider := _PROVIDERS_BY_BRAND.get(make_undated_key(name).partition("-")[0]):
        return provider
    if "write_5m" in table:
        return "anthropic"
    raise InputError(
        f"set provider to the one whose cache rules apply: {', '.join(list_providers())}."
    )


def _suggest_models(name: str) -> str:
    model_ids = dict.fromkeys(entry.id for entry in load_catalog().values())
    return format_suggestion(make_undated_key(name), model_ids)


def _parse_provider(value: Any) -> str:
    name = str(value).strip().lower()
    if (provider := _PROVIDERS_BY_BRAND.get(name, name)) not in list_providers():
        raise InputError(
            f"{name!r} is not a known provider. {format_suggestion(name, list_providers())}"
        )
    return provider


def _parse_number(text: str) -> float:
    """Return the number in `text`, or -1, which no key accepts."""
    try:
        return float(text)
    except ValueError:
        return -1


def _parse_search_fee(value: Any) -> float:
    fee = _parse_number(str(value).strip().removeprefix("$"))
    if fee and not _MIN_SEARCH_FEE <= fee <= _MAX_PRICE:
        raise InputError(
            f"{WEB_SEARCH} = {value!r} is not a fee. Give dollars per thousand searches, like 10."
        )
    return fee


def _parse_multiples(table: Mapping[str, Any], fast_is_priority: bool) -> dict[Modifier, Prices]:
    """Return the multiple of the token prices for each modifier that `table` has as a key."""
    multiples: dict[Modifier, Prices] = {}
    for key, modifier in _MODIFIERS_BY_KEY.items():
        if key not in table:
            continue
        if not 0 < (multiple := _parse_number(str(table[key]).strip("x "))) <= _MAX_MULTIPLE:
            raise InputError(
                f"{key} = {table[key]!r} is not a multiple of the standard prices. Give a number "
                f"above 0 and up to {_MAX_MULTIPLE}, like 1.5."
            )
        multiples[modifier] = {"input": multiple}
    return link_fast_and_priority(multiples) if fast_is_priority else multiples


def _parse_price(key: str, value: Any) -> float:
    price = _parse_number(str(value).strip().removeprefix("$"))
    if 0 < price < _MIN_PRICE:
        raise InputError(
            f"{key} = {value!r} looks like the price of one token. Give dollars per million tokens."
        )
    if not 0 <= price <= _MAX_PRICE or (key == "input" and not price):
        lower_bound = "above 0" if key == "input" else "from 0"
        raise InputError(
            f"{key} = {value!r} is not a price. Give dollars per million tokens, {lower_bound} "
            f"up to {_MAX_PRICE:,}, like 3.75."
        )
    return price


def _parse_minimum(value: Any) -> int:
    try:
        minimum = parse_count(value)
    except InputError as error:
        raise InputError(f"minimum: {error}") from None
    if minimum > MAX_TOKENS:
        raise InputError(f"minimum = {value!r} is over the limit of {MAX_TOKENS:,} tokens.")
    return minimum


def _check_read_price(prices: Prices) -> None:
    if prices.get("read", 0) > prices["input"]:
        raise InputError(
            f"read ({prices['read']:g}) costs more than input ({prices['input']:g}). "
            "Give both in dollars per million tokens."
        )


def _override_prices(
    period: Period, overrides: Prices, multiples: Mapping[Modifier, Prices]
) -> Period:
    """Return `period` with `overrides` as its short-prompt prices, and with `multiples`.

    Other cache prices keep their ratio to the input price, and long prompts keep their premium.
    """
    old = period.bands[0].prices
    input_ratio = overrides.get("input", old["input"]) / old["input"]
    unchanged = {kind: old[kind] for kind in ("output", "storage", WEB_SEARCH) if kind in old}
    new = {kind: price * input_ratio for kind, price in old.items()} | unchanged | dict(overrides)

    def compute_premium(band_prices: Prices, kind: str) -> float:
        if old.get(kind):
            return band_prices[kind] / old[kind]
        return 1 if kind in ("storage", WEB_SEARCH) else band_prices["input"] / old["input"]

    bands = tuple(
        replace(
            band,
            prices={kind: new[kind] * compute_premium(band.prices, kind) for kind in new},
            multiples={**band.multiples, **multiples},
        )
        for band in period.bands
    )
    return replace(period, bands=bands)
