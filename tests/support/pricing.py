"""Helpers that price a single request."""

from datetime import UTC, date, datetime

import numpy as np

from sim.prices import PriceBook, compute_cost
from sim.units import SECOND
from sim.usage import Usage

PRICE_DATE = date(2027, 1, 2)


def make_book(prices=None, on=PRICE_DATE, **options):
    return PriceBook(prices, on=on, **options)


def parse_timestamp(text):
    """Return the ISO 8601 UTC time `text` in microseconds since 1970."""
    return int(datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()) * SECOND


def make_column(value):
    return np.array([value], dtype=np.int64)


def build_tariff(book, model_name, prompt=1000, time=None, modifiers=0):
    """Return the Tariff of one request of `prompt` tokens at the ISO 8601 `time`."""
    when = make_column(parse_timestamp(time)) if time else None
    return book.build_tariff(
        [model_name], make_column(0), make_column(prompt), when, make_column(modifiers)
    )


def get_price_row(book, model_name, **request):
    (row,) = build_tariff(book, model_name, **request).list_price_rows()
    return row


def price_request(book, model_name, *, uncached=0, read=0, written=None, output=0, **request):
    """Return the Cost of one request. `written` maps a TTL string to tokens."""
    rules = book.model(model_name).rules
    writes = {rules.parse_tier(ttl): make_column(tokens) for ttl, tokens in (written or {}).items()}
    usage = Usage(make_column(uncached), make_column(read), writes, make_column(output))
    return compute_cost(usage, build_tariff(book, model_name, usage.prompt[0], **request))
