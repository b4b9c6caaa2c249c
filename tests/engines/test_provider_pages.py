"""Rules and examples from the providers' caching pages, beyond the worked cases."""

import math

import pytest

import sim
from sim import Block

SOL, OPUS, MINUTE, HOUR = "gpt-6.1-sol", "opus-5.5", 60, 3600


def make_prompt(head_ttl=None, tail_ttl=None):
    return [Block("head", 2000, head_ttl), Block("tail", 3000, tail_ttl)]


def make_head(ttl):
    return make_prompt(ttl)[:1]


CASES = {
    "a 1h miss after a 5m hit writes it all": (
        OPUS,
        [(0, make_head("5m")), (10, make_prompt(None, "1h"))],
        (0, {"1h": 5000}, 0),
    ),
    "a 1h miss upgrades a marked 5m entry": (
        OPUS,
        [(0, make_head("5m")), (10, make_prompt("1h", "1h")), (900, make_head("1h"))],
        (2000, {}, 0),
    ),
    "a 5m miss does not upgrade a marked 5m entry": (
        OPUS,
        [(0, make_head("5m")), (10, make_prompt("1h", "5m"))],
        (2000, {"5m": 3000}, 0),
    ),
    "an earlier 1h entry still counts": (
        OPUS,
        [(0, make_prompt("1h", "5m")), (10, [*make_prompt(), Block("more", 100, "1h")])],
        (2000, {"1h": 3100}, 0),
    ),
    "12h then 30m": (SOL, [(0, make_prompt("12h", "30m"))], (0, {"12h": 2000, "30m": 3000}, 0)),
    "30m then 12h": (SOL, [(0, make_prompt("30m", "12h"))], (0, {"12h": 5000}, 0)),
    "12h over 30m coverage": (
        SOL,
        [(0, make_head("30m")), (10, make_prompt("30m", "12h"))],
        (0, {"12h": 5000}, 0),
    ),
    "30m over 12h coverage": (
        SOL,
        [(0, make_head("12h")), (10, make_prompt(None, "30m"))],
        (2000, {"30m": 3000}, 0),
    ),
    "a 12h write covers earlier breakpoints": (
        SOL,
        [(0, make_prompt("30m", "12h")), (11 * HOUR, make_head("30m"))],
        (2000, {}, 0),
    ),
    "a 30m read keeps the later expiry": (
        SOL,
        [(0, make_head("12h")), (10, make_head("30m")), (12 * HOUR, make_head("30m"))],
        (2000, {}, 0),
    ),
    "a 30m read does not restart 12h": (
        SOL,
        [(0, make_head("12h")), (11 * HOUR, make_head("30m")), (13 * HOUR, make_head("30m"))],
        (0, {"30m": 2000}, 0),
    ),
    "a late 30m read gives 30m more": (
        SOL,
        [(0, make_head("12h")), (710 * MINUTE, make_head("30m")), (740 * MINUTE, make_head("30m"))],
        (2000, {}, 0),
    ),
    "a late 30m read is not 12h coverage": (
        SOL,
        [(0, make_head("12h")), (710 * MINUTE, make_head("30m")), (730 * MINUTE, make_head("12h"))],
        (0, {"12h": 2000}, 0),
    ),
    "only the last four breakpoints write": (
        SOL,
        [(0, [Block(n, 2000, "30m") for n in range(5)]), (10, [Block(0, 2000, "30m")])],
        (0, {"30m": 2000}, 0),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_last_request_is_billed_as_documented(name):
    model, requests, expected = CASES[name]
    cache = sim.cache_for(model)
    assert [cache.send(time, blocks) for time, blocks in requests][-1] == expected


def test_cache_for_applies_the_models_minimum():
    assert sim.cache_for("haiku-4.5").send(0, make_head("5m")) == (0, {}, 2000)
    with pytest.raises(sim.InputError, match="not a known model"):
        sim.cache_for("claude-nonesuch")


def test_automatic_cache_needs_no_breakpoint_and_reads_in_steps():
    cache = sim.cache_for("gpt-4o")
    cache.send(0, make_prompt())
    assert cache.send(60, [*make_head(None), Block("other", 10)]) == (1920, {"in_memory": 90}, 0)


@pytest.mark.parametrize(
    ("time", "blocks", "message"),
    [
        (math.nan, make_prompt(), "finite number of seconds"),
        (math.inf, make_prompt(), "finite number of seconds"),
        ("noon", make_prompt(), "finite number of seconds"),
        (0, [], "at least one Block"),
        (0, [("head", 10)], "Block 1 is not a Block"),
        (0, [Block([], 10)], "hashable id"),
        (0, [*make_prompt(), Block("x", -1)], "block 3 is a whole number"),
        (0, [Block("x", 1.5)], "whole number"),
        (0, [Block("x", math.nan)], "whole number"),
    ],
)
def test_invalid_request_raises_and_leaves_the_cache_unchanged(time, blocks, message):
    cache = sim.PromptCache()
    with pytest.raises(sim.InputError, match=message):
        cache.send(time, blocks)
    assert cache.send(0, make_head("5m")) == (0, {"5m": 2000}, 0)


@pytest.mark.parametrize("options", [{"minimum": -1}, {"first_token": math.nan}])
def test_invalid_cache_option_raises_input_error(options):
    with pytest.raises(sim.InputError, match=next(iter(options))):
        sim.PromptCache(**options)
