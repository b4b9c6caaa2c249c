"""The keys of a price file that give reserved-capacity weights and a time to first token."""

import math
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from sim.errors import InputError
from sim.prices.facts import Facts, LatencyFit, ReservedTerms, load_data
from sim.prices.listing import WRITE_PREFIX

LATENCY_KEYS = {f"ttft_{field}": field for field in ("base", "uncached", "read")}
"""The field of `LatencyFit` that each key sets."""
_MAX_VALUE = 1e9
_MAX_LATENCY_SECONDS = 300


def list_keys(facts: Facts) -> list[str]:
    """Return every such key that a model with `facts` accepts."""
    reserved_keys = (key for cloud in load_data().reserved for key in _map_keys(cloud, facts))
    return [*reserved_keys, *LATENCY_KEYS]


def list_required_keys(cloud: str, facts: Facts) -> list[str]:
    """Return the keys that a model with `facts` needs, if it has no weights on `cloud`."""
    writes = [WRITE_PREFIX + tier.name for tier in facts.tiers if tier.premium != 1]
    required = {"throughput", "output", "read", *writes}
    return [key for key, field in _map_keys(cloud, facts).items() if field in required]


def override_facts(facts: Facts, table: Mapping[str, Any], source: str) -> Facts:
    """Return `facts` with the values of such keys in `table`, which is from the file `source`."""
    reserved = dict(facts.reserved)
    for cloud in load_data().reserved:
        if table.keys() & _map_keys(cloud, facts):
            reserved[cloud] = _parse_terms(cloud, facts, table, source)
    latency = _parse_latency(table, source) if table.keys() & LATENCY_KEYS else facts.latency
    return replace(facts, reserved=reserved, latency=latency)


def _map_keys(cloud: str, facts: Facts) -> dict[str, str]:
    """Return the field of `ReservedTerms`, or the `write_TIER` weight, for each key of `cloud`."""
    writes = (WRITE_PREFIX + tier.name for tier in facts.tiers)
    fields = ("output", "read", *writes, "minimum", "increment")
    throughput_key = f"{cloud}_tokens_per_{load_data().reserved[cloud].period}"
    return {throughput_key: "throughput"} | {f"{cloud}_{field}": field for field in fields}


def _parse_terms(cloud: str, facts: Facts, table: Mapping[str, Any], source: str) -> ReservedTerms:
    values: dict[str, Any] = {"write": {}, "source": source}
    if known := facts.reserved.get(cloud):
        values = msgspec.to_builtins(replace(known, source=f"{source} and {known.source}"))
    elif missing := [key for key in list_required_keys(cloud, facts) if key not in table]:
        raise InputError(f"it has no weights on {cloud}, so it also needs {', '.join(missing)}.")
    for key, field in _map_keys(cloud, facts).items():
        if key not in table:
            continue
        number = _parse_number(table[key])
        if field in {"throughput", "minimum", "increment"}:
            if not (1 <= number <= _MAX_VALUE and number.is_integer()):
                raise InputError(f"{key} = {table[key]!r} is not a whole number from 1.")
            values[field] = int(number)
        elif not 0 <= number <= 1000:
            raise InputError(
                f"{key} = {table[key]!r} is not a weight. Give the number of input tokens that one "
                "such token counts as, from 0 to 1,000."
            )
        elif field.startswith(WRITE_PREFIX):
            values["write"][field.removeprefix(WRITE_PREFIX)] = number
        else:
            values[field] = number
    return msgspec.convert(values, ReservedTerms)


def _parse_latency(table: Mapping[str, Any], source: str) -> LatencyFit:
    """Return the fit in `table`. Its coefficients depend on each other, so all are required."""
    seconds = {}
    for key, field in LATENCY_KEYS.items():
        if key not in table:
            raise InputError(f"{key} is missing. Give all of {', '.join(LATENCY_KEYS)}.")
        seconds[field] = _parse_number(table[key])
        if not 0 <= seconds[field] <= _MAX_LATENCY_SECONDS:
            raise InputError(
                f"{key} = {table[key]!r} is not a number of seconds from 0 to "
                f"{_MAX_LATENCY_SECONDS}, like 1.2."
            )
    return LatencyFit(seconds["base"], seconds["uncached"], seconds["read"], source=source)


def _parse_number(value: Any) -> float:
    """Return the number in `value`, or NaN, which fails every range check."""
    try:
        return float(str(value))
    except ValueError:
        return math.nan
