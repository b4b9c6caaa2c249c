"""The other models that a workload could move to."""

import re

from sim.analysis.source import TrafficSource
from sim.errors import InputError
from sim.prices import Model, PriceBook

_MAX_MODEL_COUNT = 4


def list_other_models(source: TrafficSource) -> list[str]:
    """Return the ids of the provider's current models, except one that `source` wholly uses."""
    book, provider = source.provider.book, source.provider.model.provider
    ids = [model.id for model in list_current_models(book, provider)]
    return [model_id for model_id in ids if {model_id} != set(source.model_names)]


def list_current_models(book: PriceBook, provider: str) -> list[Model]:
    """Return the newest model of each of `provider`'s newest families, one for each set of prices.

    A family is the words of an id without its version, such as `claude sonnet`.
    """
    by_family: dict[tuple[str, ...], Model] = {}
    for model in book.list_models():
        if model.provider == provider:
            by_family.setdefault(tuple(re.findall(r"[a-z]+", model.id.lower())), model)
    by_prices: dict[tuple[float | None, ...], Model] = {}
    for model in by_family.values():
        try:
            row = book.price_row(model)
        except InputError:  # it is not sold with the book's modifiers, such as fast mode
            continue
        by_prices.setdefault((row.input, row.read, row.output, *row.write_by_ttl.values()), model)
    return list(by_prices.values())[:_MAX_MODEL_COUNT]
