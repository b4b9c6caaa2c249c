import pickle

import pytest

from sim import InputError
from tests.support.pricing import get_price_row, make_book


@pytest.fixture
def load_book(tmp_path):
    def load_text(text):
        (tmp_path / "my.toml").write_text(text, encoding="utf-8-sig")
        return make_book(tmp_path / "my.toml")

    return load_text


@pytest.mark.parametrize(
    "header", ['format = 1\n[models."Haiku 5.5"]', "[models.haiku-5.5]", "[claude-haiku-5-5]"]
)
def test_input_override_scales_cache_and_long_prompt_prices(load_book, header):
    book = load_book(f"{header}\ninput = 0.08\nwrite_1h = 0.12")
    short, long = get_price_row(book, "haiku-5.5"), get_price_row(book, "haiku-5.5", prompt=200_000)
    assert (short.read, short.output, short.write_by_ttl) == (0.008, 0.5, {"5m": 0.1, "1h": 0.12})
    assert (long.input, long.write_by_ttl["1h"]) == (0.4, 0.6)
    assert short.source.startswith("my.toml")


def test_new_model_is_listed_with_default_write_prices(load_book):
    book = load_book("[models.claude-opus-7]\ninput = 2\noutput = 9\nread = 0.1\nminimum = '2k'")
    row = get_price_row(book, "opus-7")
    assert (row.write_by_ttl, row.minimum) == ({"5m": 2.5, "1h": 4}, 2000)
    assert book.list_models()[0].id == "claude-opus-7"
    assert get_price_row(pickle.loads(pickle.dumps(book)), "opus-7") == row


def test_like_copies_the_prices_of_a_known_model():
    arn = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc123"
    book = make_book(
        {arn: {"like": "opus-4.8"}, "custom": {"like": "us.anthropic.claude-opus-4-8"}}
    )
    assert (get_price_row(book, arn).input, get_price_row(book, "custom").input) == (5, 5.5)


def test_storage_price_enables_the_explicit_cache_policy():
    assert "1h/none" not in make_book().model("gemini-3.5-flash").default_policies
    model = make_book({"gemini-3.5-flash": {"storage": 1}}).model("gemini-3.5-flash")
    assert "1h/none" in model.default_policies


def test_discount_applies_after_overrides():
    assert get_price_row(make_book({"opus-5": {"input": 4}}, discount=0.25), "opus-5").input == 3
    with pytest.raises(InputError, match="discount"):
        make_book(discount=20)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no prices"),
        ("input = = 1", "not valid TOML"),
        ("input = 1", "not a model's table"),
        ("format = 2", "format 2"),
        ("[opus-5]", "empty"),
        ("[opus-5]\ninptu = 1", "Did you mean input"),
        ("[opus-5]\nwrite_12h = 1", "not a key"),
        ("[opus-5]\ninput = -1", "not a price"),
        ("[opus-5]\ninput = nan", "not a price"),
        ("[opus-5]\ninput = true", "not a price"),
        ("[opus-5]\ninput = 5e-6", "one token"),
        ("[opus-5]\nread = 10", "costs more than input"),
        ("[opus-5]\nminimum = 1.5", "minimum"),
        ("[opus-5]\nprovider = 'acme'", "not a known provider"),
        ("[opus-5]\ninput = 1\n[claude-opus-5]\ninput = 2", "two tables"),
        ("[claude-opsu-5]\ninput = 1", "needs output and read.*claude-opus-5"),
        ("[custom]\ninput = 1\noutput = 1\nread = 0.1", "whose cache rules"),
    ],
)
def test_invalid_file_error_names_the_file_and_cause(load_book, text, message):
    with pytest.raises(InputError, match=f"my.toml.*{message}"):
        load_book(text)


def test_missing_file_raises_input_error(tmp_path):
    with pytest.raises(InputError, match=r"price file .*: Cannot read it"):
        make_book(tmp_path / "absent.toml")
