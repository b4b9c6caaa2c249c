"""The providers' price lists as they stood on 2027-01-02, and bills that users reported."""

from datetime import date

import pytest
from pytest import approx

from sim import InputError
from sim.policy import Policy
from sim.prices import PriceBook, RateLimits
from sim.units import HOUR, MINUTE
from sim.usage import Modifier
from tests.support.pricing import build_tariff, get_price_row, make_book, price_request

CLAUDE_PRICES = [  # input, 5m write, 1h write, read, output, minimum
    ("opus-5.6 opus-5.5", 4, 5, 8, 0.2, 20, 512),
    ("sonnet-5.6 sonnet-5.5", 2, 2.5, 4, 0.1, 10, 512),
    ("fable-5.2 mythos-5.2", 8, 10, 16, 0.2, 40, 512),
    ("fable-5.1 mythos-5.1", 10, 12.5, 20, 0.25, 50, 512),
    ("haiku-5.5", 0.1, 0.125, 0.2, 0.01, 0.5, 512),
    ("fable-5 mythos-5", 10, 12.5, 20, 1, 50, 512),
    ("opus-5", 5, 6.25, 10, 0.5, 25, 512),
    ("opus-4.8", 5, 6.25, 10, 0.5, 25, 1024),
    ("opus-4.7", 5, 6.25, 10, 0.5, 25, 2048),
    ("opus-4.6 opus-4.5", 5, 6.25, 10, 0.5, 25, 4096),
    ("opus-4.1 opus-4", 15, 18.75, 30, 1.5, 75, 1024),
    ("sonnet-5", 2, 2.5, 4, 0.2, 10, 1024),
    ("sonnet-4.6 sonnet-4.5 sonnet-4", 3, 3.75, 6, 0.3, 15, 1024),
    ("haiku-4.5", 1, 1.25, 2, 0.1, 5, 4096),
    ("haiku-3.5", 0.8, 1, 1.6, 0.08, 4, 2048),
]
OTHER_PRICES = [  # input, read, output
    ("gpt-5.6-sol", 5, 0.5, 30),
    ("gpt-5.6-terra", 2, 0.2, 12),
    ("gpt-5.6-luna", 0.2, 0.02, 1.2),
    ("gpt-6-luna", 0.1, 0.01, 0.5),
    ("gpt-6.1-terra", 1, 0.05, 5),
    ("gpt-6.1-sol gpt-6.2-sol", 2, 0.1, 10),
    ("gpt-6.2-astra gpt-6.3-astra", 8, 0.4, 40),
    ("gpt-4o", 2.5, 1.25, 10),
    ("gpt-4.1", 2, 0.5, 8),
    ("gpt-5", 1.25, 0.125, 10),
    ("gemini-3.1-pro-preview", 2, 0.2, 12),
    ("gemini-3.8-flash", 1.5, 0.15, 7.5),
    ("gemini-2.5-flash", 0.3, 0.03, 2.5),
    ("gemini-4-argon gemini-4-carbon", 4, 0.2, 20),
    ("gemini-4-neon", 3, 0.15, 15),
    ("gemini-4-hydrogen", 1.5, 0.075, 7.5),
    ("deepseek-flash", 0.15, 0.003, 0.6),
    ("deepseek-v4-pro", 0.66, 0.022, 1.98),
]


def expand_names(table):
    return [(name, tuple(values)) for names, *values in table for name in names.split()]


@pytest.mark.parametrize(("name", "expected"), expand_names(CLAUDE_PRICES))
def test_claude_prices_match_the_published_list(name, expected):
    row = get_price_row(make_book(), name)
    writes = row.write_by_ttl["5m"], row.write_by_ttl["1h"]
    assert (row.input, *writes, row.read, row.output, row.minimum) == expected
    model = make_book().model(name)
    assert model in make_book().list_models()
    note_codes = [note.code for note in model.notes]
    assert ("minimum_prefix_assumed" in note_codes) == name.endswith("5.6")
    assert model.reads_count_against_limits == (name == "haiku-3.5")


@pytest.mark.parametrize(("name", "expected"), expand_names(OTHER_PRICES))
def test_other_providers_prices_match_the_published_lists(name, expected):
    row = get_price_row(make_book(), name)
    assert (row.input, row.read, row.output) == expected


@pytest.mark.parametrize(
    ("name", "on", "size", "expected"),
    [
        ("haiku-5.5", date(2027, 1, 2), 100_000, (0.5, 0.05, 2.5)),
        ("opus-4.6", date(2026, 3, 12), 200_000, (10, 1, 37.5)),
        ("opus-4.6", date(2026, 3, 13), 200_000, (5, 0.5, 25)),
        ("sonnet-4.5", date(2026, 4, 1), 200_000, (6, 0.6, 22.5)),
        ("gpt-6.1-sol", date(2027, 1, 2), 272_000, (4, 0.2, 15)),
        ("gemini-3.1-pro-preview", date(2027, 1, 2), 200_000, (4, 0.4, 18)),
    ],
)
def test_long_context_starts_one_token_past_the_threshold(name, on, size, expected):
    book = make_book(on=on)
    assert get_price_row(book, name, prompt=size) == book.price_row(book.model(name))
    long = get_price_row(book, name, prompt=size + 1)
    assert (long.input, long.read, long.output) == expected


def test_reads_count_towards_the_size_tier_and_modifiers_multiply():
    book = make_book()
    assert price_request(book, "haiku-5.5", read=99_000, uncached=1000).total == approx(0.00109)
    assert price_request(book, "haiku-5.5", read=99_000, uncached=1001).total == approx(0.0054505)
    batch_book = make_book(modifiers=Modifier.BATCH)
    cost = price_request(
        batch_book, "opus-5.5", written={"1h": 10_000}, uncached=50, modifiers=Modifier.US_ONLY
    )
    assert cost.total == approx(0.04411)


@pytest.mark.parametrize(
    ("name", "uncached", "read", "written", "output", "expected_usd"),
    [
        # github.com/rajbos/ai-engineering-fluency/issues/1589
        ("sonnet-4.6", 9, 240_177, {"1h": 46_404}, 2086, 0.3817941),
        # github.com/BerriAI/litellm/issues/9812
        ("sonnet-3.7", 3, 0, {"5m": 12_304}, 550, 0.054399),
        # github.com/inbrace-tech/tokenline/issues/102
        ("opus-5.5", 1000, 100_000, {"5m": 5000}, 2000, 0.089),
    ],
)
def test_cost_matches_a_reported_bill(name, uncached, read, written, output, expected_usd):
    cost = price_request(
        make_book(), name, uncached=uncached, read=read, written=written, output=output
    )
    assert cost.total == approx(expected_usd)


def test_long_context_applies_to_reads():
    # github.com/Helicone/helicone/pull/5730
    cost = price_request(make_book(), "sonnet-4", read=240_000, uncached=10_000)
    assert cost.read == approx(0.144)


@pytest.mark.parametrize(
    ("name", "modifiers", "on", "price"),
    [
        ("opus-5.5", Modifier.FAST | Modifier.US_ONLY, date(2027, 1, 2), 8.8),
        ("opus-4.8", Modifier.FAST, date(2026, 11, 29), 10),
        ("opus-4.8", Modifier.FAST, date(2026, 11, 30), None),
        ("sonnet-5.5", Modifier.FAST, date(2027, 1, 2), None),
        ("sonnet-4.5", Modifier.BATCH, date(2026, 1, 1), 1.5),
        ("sonnet-4.5", Modifier.US_ONLY, date(2027, 1, 2), None),
        ("sonnet-4.5", Modifier.REGIONAL, date(2027, 1, 2), 3.3),
        ("sonnet-4", Modifier.REGIONAL, date(2027, 1, 2), 3),
        ("gpt-5", Modifier.BATCH, date(2027, 1, 2), 0.625),
        ("deepseek-flash", Modifier.BATCH, date(2027, 1, 2), None),
    ],
)
def test_modifiers_are_priced_only_where_they_are_sold(name, modifiers, on, price):
    tariff = build_tariff(make_book(on=on), name, modifiers=modifiers)
    modified_book = make_book(on=on, modifiers=modifiers)
    if price:
        assert tariff.list_price_rows() == build_tariff(modified_book, name).list_price_rows()
        assert tariff.input * 1e6 == approx(price)
    else:
        assert not tariff.priced.any()
        keyword = modifiers.name.lower()
        with pytest.raises(InputError, match=f"no known price with `{keyword}=True`"):
            build_tariff(modified_book, name)


def test_batch_with_fast_is_unpriced_or_raises_input_error():
    modifiers = Modifier.BATCH | Modifier.FAST
    assert not build_tariff(make_book(), "opus-5.5", modifiers=modifiers).priced.any()
    with pytest.raises(InputError, match="`batch=True` and `fast=True`"):
        make_book(modifiers=modifiers)


def test_request_date_selects_the_price_unless_the_book_has_a_date():
    before = get_price_row(PriceBook(), "gemini-3.8-flash", time="2026-12-31T23:59:59")
    after = get_price_row(PriceBook(), "gemini-3.8-flash", time="2027-01-01T00:00")
    assert (before.input, before.storage_per_hour) == (0.75, 0.5)
    assert (after.input, after.storage_per_hour) == (1.5, 1)
    assert (before.last_day, after.first_day) == (date(2026, 12, 31), date(2027, 1, 1))
    assert get_price_row(make_book(), "gemini-3.8-flash", time="2026-12-01T00:00") == after


@pytest.mark.parametrize(
    ("name", "time", "price"),
    [
        ("deepseek-v4-pro", "2026-12-07T00:59:59", 0.66),
        ("deepseek-v4-pro", "2026-12-07T01:00", 1.32),
        ("deepseek-v4-pro", "2026-12-07T04:00", 0.66),
        ("deepseek-v4-pro", "2026-12-11T09:00", 1.32),
        ("deepseek-v4-pro", "2026-12-12T09:00", 0.66),  # A Saturday
        ("deepseek-v4-pro", "2026-08-10T09:00", 0.435),  # Before there were peak hours
        ("deepseek-chat", "2025-06-01T09:00", 0.27),
        ("deepseek-chat", "2025-06-01T20:00", 0.135),
    ],
)
def test_deepseek_price_depends_on_the_time_of_week(name, time, price):
    assert get_price_row(PriceBook(), name, time=time).input == price


def test_openai_charges_for_writes_from_gpt_5_6():
    assert get_price_row(make_book(), "gpt-5.6-sol").write_by_ttl == {"30m": 6.25, "12h": 12.5}
    assert get_price_row(make_book(), "gpt-5.5").write_by_ttl == {"24h": 5}
    in_memory = make_book().model("gpt-5.1").rules.parse_tier("in_memory")
    assert in_memory.automatic
    assert in_memory.ttl_range_us == (5 * MINUTE, HOUR)
    assert make_book().model("gpt-6-astra-healthcare").default_policies == ("none",)


def test_gemini_write_includes_storage_of_the_whole_prefix():
    name = "gemini-3.1-pro-preview"
    cost = price_request(make_book(), name, read=60_000, written={"30m": 40_000})
    assert cost.write == approx(0.04 * 2 + 0.1 * 4.5 / 2)
    assert price_request(make_book(), name, read=100_000, written={"1h": 0}).write == 0
    assert make_book().model(name).default_policies == ("none", "implicit", "1h/none")
    assert make_book().model("gemini-4-argon").default_policies == ("none", "implicit")


def test_default_policies_round_trip_through_the_parser():
    for model in make_book().list_models():
        for policy_string in model.default_policies:
            assert str(Policy.parse(policy_string, model.rules)) == policy_string


def test_rate_limits_match_the_published_tiers():
    book = make_book()
    start = book.get_limits(book.model("opus-5.5"), "Start")
    assert start == RateLimits("start", 4000, 2_000_000, 400_000, 500)
    itpm = [tier.itpm for tier in book.list_limit_tiers(book.model("fable-5"))]
    assert itpm == [500_000, 1_500_000, 4_000_000]
    rpm = [tier.rpm for tier in book.list_limit_tiers(book.model("fable-5.1"))]
    assert rpm == [4000, 10_000, 13_000]
    pools = [book.model(f"fable-{version}").limit_pool for version in ("5", "5.1", "5.2")]
    assert pools[0] == pools[1] != pools[2]
    assert book.model("opus-4.5").limit_pool == book.model("opus-4.8").limit_pool
    with pytest.raises(InputError, match="start, build, scale"):
        book.get_limits(book.model("opus-5"), "4")
    with pytest.raises(InputError, match="not known"):
        book.get_limits(book.model("opus-5.6"), "start")
