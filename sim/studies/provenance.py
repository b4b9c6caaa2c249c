"""The parts of a result that every study fills in alike."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from sim.analysis.source import TrafficSource
from sim.notes import Note, is_complete
from sim.prices import PriceRow
from sim.results.base import Assumptions, TokenTotals
from sim.rules import Tier
from sim.units import SECOND


def describe_source(
    source: TrafficSource, prices: Iterable[PriceRow], engine: str, notes: Iterable[Note] = ()
) -> dict[str, Any]:
    """Return the fields of `Result` for a study of `source`."""
    assumptions = Assumptions(
        simulated=source.has_independent_samples,
        period_seconds=source.observed_us / SECOND,
        rate_per_hour=source.rate_per_hour if source.observed_us else None,
        scale=source.scale,
        overrides=dict(source.overrides),
        runs=source.run_count,
        engine=engine,
        first_token_seconds=source.provider.first_token_delay_us / SECOND,
        expiry=source.provider.expiry,
        note_codes=list(dict.fromkeys([*source.list_notes(), *notes])),
    )
    return {
        "source": source.name,
        "model": source.provider.model.id,
        "seed": source.seed,
        "prices": list_distinct_prices(prices),
        "assumptions": assumptions,
        "complete": is_complete(assumptions.note_codes),
    }


def list_distinct_prices(prices: Iterable[PriceRow]) -> list[PriceRow]:
    return list({msgspec.json.encode(row): row for row in prices}.values())


def build_token_totals(
    uncached: float, read: float, output: float, written: Mapping[str, float], sold: Iterable[Tier]
) -> TokenTotals:
    """Return the totals with every `sold` tier listed."""
    by_ttl = {tier.name: 0 for tier in sold} | dict(written)
    return TokenTotals(
        uncached=narrow_count(uncached),
        read=narrow_count(read),
        write=narrow_count(sum(by_ttl.values())),
        write_by_ttl={name: narrow_count(tokens) for name, tokens in by_ttl.items()},
        output=narrow_count(output),
    )


def narrow_count(count: float) -> float:
    """Return a whole `count` as an int, so that a log's totals are integers in JSON."""
    return int(count) if float(count).is_integer() else float(count)
