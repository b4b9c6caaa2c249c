"""Parsing and formatting of durations, rates, counts, policies and dollars."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim import InputError
from sim.policy import Policy
from sim.rules import CLAUDE
from sim.units import (
    DAY,
    HOUR,
    SECOND,
    format_duration,
    format_usd,
    parse_count,
    parse_duration,
    parse_rate,
)


def parse_policy(text):
    return Policy.parse(text, CLAUDE)


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        (parse_duration, "5m", 300 * SECOND),
        (parse_duration, "1h30m", 5400 * SECOND),
        (parse_duration, " 1.5 Hours ", 5400 * SECOND),
        (parse_duration, "0.1s", 100_000),
        (parse_duration, 90, 90 * SECOND),
        (parse_duration, "0s", 0),
        (parse_rate, "6/h", 6),
        (parse_rate, "2,400 per day", 100),
        (parse_rate, "1/90s", 40),
        (parse_rate, "2k/min", 120_000),
        (parse_rate, 0.5, 0.5),
        (parse_count, "10k", 10_000),
        (parse_count, "1.5M", 1_500_000),
        (parse_count, "12,345", 12_345),
        (parse_count, 1e6, 1_000_000),
    ],
)
def test_valid_text_parses_to_its_value(parse, text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        *((parse_duration, text) for text in ["", "-5m", "5x", "1h30", "nan", "1e99d", "1,5h"]),
        *((parse_rate, text) for text in ["0/h", "-1/h", "6/0s", "6/fortnight", "inf", "1,5/h"]),
        *((parse_count, text) for text in ["1.5", "-1", "10kb", "1,23", "1e30"]),
        *((parse_policy, text) for text in ["", "5", "5m/1h", "none+ping", "5m+ping:4m", "0s"]),
        *((parse_policy, text) for text in ["5m+ping:0s:3", "15m@x", "1h+ping/5m+ping/5m"]),
    ],
)
def test_invalid_text_raises_an_error_that_quotes_it(parse, text):
    with pytest.raises(InputError) as error:
        parse(text)
    assert repr(text) in str(error.value)


@settings(max_examples=500)
@pytest.mark.parametrize("parse", [parse_duration, parse_rate, parse_count, parse_policy])
@given(st.lists(st.sampled_from([*"0159.,e-+/:;=@ kmhsd٣²\0", "ping", "none", "5m"])).map("".join))
def test_arbitrary_text_parses_or_raises_input_error(parse, text):
    try:
        value = parse(text)
    except InputError:
        return
    assert value == parse_policy(str(value)) if parse is parse_policy else value >= 0


@given(st.integers(0, 400 * DAY))
def test_formatted_duration_round_trips(microseconds):
    assert parse_duration(format_duration(microseconds)) == microseconds


@pytest.mark.parametrize(
    ("text", "canonical"),
    [("60m", "1h"), ("1H / 300s", "1h/5m"), ("5m+ping:270s:11", "5m+ping:4m30s:11")],
)
def test_policy_formats_to_its_canonical_string(text, canonical):
    assert str(parse_policy(text)) == canonical


@pytest.mark.parametrize(("ttl", "priced_as"), [("1m", "5m"), ("15m", "1h"), ("4h", "1h")])
def test_unsold_ttl_is_hypothetical_and_priced_as_the_tier_that_covers_it(ttl, priced_as):
    tier = CLAUDE.parse_tier(ttl)
    assert (tier.hypothetical, tier.priced_as) == (True, priced_as)
    assert CLAUDE.parse_tier("60m").ttl_us == HOUR and not CLAUDE.parse_tier("60m").hypothetical


@pytest.mark.parametrize(
    ("amount", "text"),
    [(1234.5, "$1,234"), (4.091, "$4.09"), (0.3, "$0.30"), (2e-5, "$0.00002"), (None, "unknown")],
)
def test_nonzero_dollars_never_format_as_zero(amount, text):
    assert format_usd(amount) == text
