"""Reserved-capacity weights and latency fits, in the bundled data and in a price file."""

import pytest

from sim.errors import InputError
from sim.prices import PriceBook
from sim.prices.facts import load_data

FIT = {"ttft_base": 1, "ttft_uncached": 2, "ttft_read": 0.5}


@pytest.mark.parametrize("cloud", load_data().reserved)
def test_bundled_weights_name_catalog_ids_and_cover_every_write_with_a_premium(cloud):
    book = PriceBook()
    for name in load_data().reserved[cloud].models:
        row = book.price_row(book.model(name))
        assert row.model == name
        with_premium = {tier for tier, price in row.write_by_ttl.items() if price > row.input}
        assert book.get_reserved_terms(name, cloud).write.keys() == with_premium


def test_override_keeps_the_other_weights_and_the_source_of_the_prices():
    book = PriceBook({"sonnet-5": {"vertex_minimum": 50, "vertex_write_1h": 3}})
    terms = book.get_reserved_terms("sonnet-5", "vertex")
    assert (terms.throughput, terms.minimum, terms.write) == (350, 50, {"5m": 1.25, "1h": 3})
    assert terms.source.startswith("your prices and Google's")
    model = book.model("sonnet-5")
    assert book.price_row(model) == PriceBook().price_row(model)
    assert PriceBook().get_reserved_terms("sonnet-5", "vertex").write["1h"] == 2


def test_like_copies_the_weights_and_not_the_latency_fit():
    book = PriceBook({"ours": {"like": "sonnet-4.5"}})
    assert book.get_reserved_terms("ours", "vertex").throughput == 350
    assert book.find_latency_fit("ours") is None


def test_latency_keys_replace_the_bundled_fit_and_a_price_keeps_it():
    assert PriceBook({"sonnet-4.5": FIT}).find_latency_fit("sonnet-4.5").uncached == 2
    repriced = PriceBook({"sonnet-4.5": {"input": 2}})
    assert repriced.find_latency_fit("sonnet-4.5") == PriceBook().find_latency_fit("sonnet-4.5")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"azure_output": 5}, "also needs azure_tokens_per_minute, azure_read, azure_write_5m"),
        ({"vertex_tokens_per_second": 0}, "not a whole number from 1"),
        ({"vertex_increment": 2.5}, "not a whole number from 1"),
        ({"vertex_read": -1}, "not a weight"),
        ({"vertex_output": "nan"}, "not a weight"),
        ({"vertex_tokens_per_minute": 5}, "vertex_tokens_per_second"),
        ({"ttft_base": 1}, "ttft_uncached is missing"),
        (FIT | {"ttft_base": 1200}, "not a number of seconds"),
    ],
)
def test_invalid_key_or_value_raises_input_error(table, message):
    with pytest.raises(InputError, match=message):
        PriceBook({"sonnet-5": table})
