"""The PromptCache of a named model."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sim.engines.cache import PromptCache
from sim.prices.book import PriceBook


def cache_for(
    model: str, *, first_token: float = 2.0, prices: str | Path | Mapping[str, Any] | None = None
) -> PromptCache:
    """Return an empty cache with the rules and the minimum prefix of `model`.

    `first_token` is the seconds until a new entry is readable. A price file in `prices` can add a
    model.

    >>> cache_for("haiku-4.5").minimum
    4096
    """
    resolved = PriceBook(prices).model(model)
    return PromptCache(resolved.rules, minimum=resolved.minimum, first_token=first_token)
