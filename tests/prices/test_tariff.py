import pickle

import msgspec
import numpy as np
import pytest
from pytest import approx

from sim import InputError
from sim.arrays import is_constant, make_constant
from sim.prices import PriceBook, compute_cost
from sim.usage import Modifier, Usage
from tests.support.pricing import (
    build_tariff,
    get_price_row,
    make_book,
    make_column,
    parse_timestamp,
    price_request,
)


def test_tariff_of_many_requests_equals_single_request_tariffs():
    names = ["opus-4.6", "haiku-5.5", "deepseek-v4-pro", "gpt-5.6-sol", "opus-4.8", "unknown"]
    rng, size, book = np.random.default_rng(0), 400, PriceBook()
    columns = (
        rng.integers(len(names), size=size),
        rng.choice([0, 100_000, 100_001, 200_000, 200_001, 300_000], size),
        rng.integers(parse_timestamp("2026-01-01"), parse_timestamp("2027-01-01"), size),
        rng.choice([0, 0, 0, 1, 2, 3, 4, 8], size),
    )
    tariff = book.build_tariff(names, *columns)
    for index in range(size):
        single = book.build_tariff(names, *(column[index : index + 1] for column in columns))
        assert tariff.take_rows(make_column(index)).list_price_rows() == single.list_price_rows()
        np.testing.assert_equal(tariff.read[index], single.read[0])
    assert 0 < tariff.priced.sum() < size


def test_uniform_price_gives_a_constant_column():
    zeros = make_constant(0, 1000)
    tariff = make_book().build_tariff(["opus-5.5"], zeros, np.arange(1000), None, zeros)
    assert is_constant(tariff.input)
    assert len(tariff.list_price_rows()) == 1


def test_empty_tariff_has_no_rows_and_zero_cost():
    no_rows = np.zeros(0, dtype=np.int64)
    tariff = make_book().build_tariff(["opus-5.5"], no_rows, no_rows, no_rows, no_rows)
    assert tariff.list_price_rows() == []
    assert compute_cost(Usage(no_rows, no_rows, {}, no_rows), tariff).total.sum() == 0


def test_unsold_ttl_uses_the_covering_tier_or_the_stated_multiple():
    assert price_request(make_book(), "opus-5.5", written={"15m": 10**6}).write == approx(8)
    assert price_request(make_book(), "opus-5.5", written={"15m@1.5": 10**6}).write == approx(6)


def test_unknown_price_gives_nan_cost():
    five_minutes = make_book().model("opus-5.5").rules.parse_tier("5m")

    def compute_total(name, written):
        usage = Usage(
            make_column(0), make_column(0), {five_minutes: make_column(written)}, make_column(0)
        )
        return compute_cost(usage, build_tariff(make_book(), name)).total[0]

    assert compute_total("gpt-5", written=0) == 0
    assert np.isnan(compute_total("gpt-5", written=1))
    assert np.isnan(compute_total("unknown", written=0))


@pytest.mark.parametrize("multiple", [0, 0.3])
@pytest.mark.parametrize(
    "request_fields", [{}, {"prompt": 200_000}, {"modifiers": Modifier.BATCH}], ids=str
)
def test_read_multiple_changes_only_the_read_price(multiple, request_fields):
    book = make_book({"haiku-5.5": {"input": 0.2}}, discount=0.25)
    original = get_price_row(book, "haiku-5.5", **request_fields)
    changed = get_price_row(book.with_read_multiple(multiple), "haiku-5.5", **request_fields)
    assert changed == msgspec.structs.replace(original, read=multiple * original.input)
    assert get_price_row(book, "haiku-5.5", **request_fields) == original


def test_read_multiple_applies_to_price_row_and_cost_after_pickling():
    book = make_book().with_read_multiple(0.9).with_read_multiple(0.5)
    model = book.model("opus-5.5")
    restored = pickle.loads(pickle.dumps(book))
    assert restored.price_row(model).read == 2
    assert price_request(restored, "opus-5.5", read=10**6).read == approx(2)


def test_read_multiple_prices_an_unpublished_read_but_not_an_unknown_model():
    assert get_price_row(make_book(), "gpt-4").read is None
    book = make_book().with_read_multiple(0.5)
    assert get_price_row(book, "gpt-4").read == 15
    assert not build_tariff(book, "unknown").priced.any()


@pytest.mark.parametrize("multiple", [-0.1, float("nan"), float("inf")])
def test_invalid_read_multiple_raises_input_error(multiple):
    with pytest.raises(InputError, match="read multiple"):
        make_book().with_read_multiple(multiple)
