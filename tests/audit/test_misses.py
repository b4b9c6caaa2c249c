"""Causes of misses, on logs that are solved by hand."""

import pytest
from pytest import approx

import sim
from tests.support import billed_samples as samples
from tests.support.audit_logs import (
    INPUT,
    READ,
    WRITE_5M,
    audit_rows,
    count_misses,
    format_unwrapped,
    get_miss,
    make_row,
)
from tests.support.billed_samples import Request, write_lines

FIRST_TURN = make_row(0, write=10_000)
FIRST_AND_NEW = {"first use": (1, 10_000), "new content": (1, 1000)}


@pytest.mark.parametrize(
    ("second", "cause", "is_avoidable"),
    [
        (make_row(301, write=11_000), "expiry within 1h", True),
        (make_row(3600, write=11_000), "expiry within 1h", True),
        (make_row(3601, write=11_000), "expiry past 1h", False),
        (make_row(300, write=11_000), "unexplained", False),
        (make_row(1, write=11_000), "concurrent start", True),
        (make_row(60, write=11_000, model="claude-opus-4-7"), "model switch", True),
    ],
)
def test_missed_turn_gets_its_cause_and_avoidable_cost(tmp_path, second, cause, is_avoidable):
    result = audit_rows(tmp_path, FIRST_TURN, second)
    assert count_misses(result) == FIRST_AND_NEW | {cause: (1, 10_000)}
    assert get_miss(result, cause).cost_usd == approx(10_000 * WRITE_5M)
    expected_usd = 10_000 * (WRITE_5M - READ) if is_avoidable else 0
    assert get_miss(result, cause).avoidable_usd == approx(expected_usd)
    assert (get_miss(result, cause).remedy is not None) == is_avoidable
    assert sum(miss.cost_usd for miss in result.misses) == approx(result.cost_by_class["write_5m"])


def test_hit_misses_only_new_content(tmp_path):
    assert (
        count_misses(audit_rows(tmp_path, FIRST_TURN, make_row(60, 10_000, 1000))) == FIRST_AND_NEW
    )


@pytest.mark.parametrize(("hours", "expected"), [(8, "pings"), (21, None)])
def test_expiry_is_avoidable_only_if_pings_cost_less_than_the_miss(tmp_path, hours, expected):
    result = audit_rows(
        tmp_path, make_row(0, write_1h=10_000), make_row(hours * 3600, write_1h=11_000)
    )
    assert get_miss(result, "expiry past 1h").remedy == expected


def test_shorter_prompt_is_a_changed_prefix(tmp_path):
    result = audit_rows(tmp_path, FIRST_TURN, make_row(60, write=9000))
    assert count_misses(result) == {"first use": (1, 10_000), "changed prefix": (1, 9000)}


def test_shorter_prompt_after_the_ttl_is_an_expiry(tmp_path):
    result = audit_rows(tmp_path, FIRST_TURN, make_row(900, write=9000))
    assert count_misses(result) == {"first use": (1, 10_000), "expiry within 1h": (1, 9000)}


def test_pings_are_counted_at_the_ttl_of_the_expired_entry(tmp_path):
    result = audit_rows(tmp_path, make_row(0, write_1h=10_000), make_row(8 * 3600, write=11_000))
    assert get_miss(result, "expiry past 1h").remedy == "pings"


def test_stray_miss_is_unexplained_in_json_and_has_compares_name_in_text(tmp_path):
    result = audit_rows(tmp_path, FIRST_TURN, make_row(60, write=11_000))
    assert get_miss(result, "unexplained").code == "stray miss"
    assert "stray miss 1 10k" in format_unwrapped(result)
    assert format_unwrapped(result).count("unexplained") == 1


def test_each_providers_requests_are_classified_under_its_ttl(tmp_path):
    """A gap of 10 minutes exceeds Claude's 5m, and not the 30m assumed for GPT-5.5."""
    options = {"model": "gpt-5.5", "conversation": "b"}
    other_provider = make_row(1, uncached=4096, **options), make_row(601, uncached=5096, **options)
    result = audit_rows(tmp_path, FIRST_TURN, *other_provider, make_row(602, write=11_000))
    assert count_misses(result) == {
        "first use": (2, 14_096),
        "new content": (2, 2000),
        "expiry within 1h": (1, 10_000),
        "unexplained": (1, 4096),
    }
    assert sum(result.gaps.missed_tokens) == 14_096


def test_model_with_explicit_caching_and_no_reads_has_no_breakpoint(tmp_path):
    rows = (make_row(seconds, uncached=5000, model="gpt-5.6-sol") for seconds in (0, 600))
    assert count_misses(audit_rows(tmp_path, *rows)) == {"no breakpoint": (2, 10_000)}


@pytest.mark.parametrize("model", ["x1", ""])
def test_misses_of_an_unpriced_model_are_classified(tmp_path, model):
    rows = make_row(0, write=10_000, model=model), make_row(900, write=11_000, model=model)
    assert count_misses(audit_rows(tmp_path, *rows)) == FIRST_AND_NEW | {
        "expiry within 1h": (1, 10_000)
    }


def test_uncached_request_is_under_the_minimum_or_has_no_breakpoint(tmp_path):
    short = make_row(0, uncached=900, conversation="b")
    result = audit_rows(tmp_path, short, make_row(9, uncached=5000), make_row(60, uncached=6000))
    assert count_misses(result) == {"under the minimum": (1, 900), "no breakpoint": (2, 11_000)}
    assert get_miss(result, "no breakpoint").avoidable_usd == approx(5000 * (INPUT - READ))
    assert result.backtest is None


def test_write_after_a_compact_boundary_is_compaction(tmp_path):
    boundary = samples.make_transcript_line("system", "cut", "a", 50, subtype="compact_boundary")
    lines = *samples.make_turn(Request("a", 0, write=90_000)), boundary
    lines += (*samples.make_turn(Request("b", 60, write=8000), "cut"),)
    result = sim.audit(write_lines(tmp_path / "session.jsonl", lines))
    assert count_misses(result) == {"first use": (1, 90_000), "compaction": (1, 8000)}


def test_provider_diagnosis_overrides_the_gap(tmp_path):
    lines = samples.make_transcript(
        [Request("a", 0, write=10_000), Request("b", 900, write=11_000)]
    )
    lines[-1]["message"]["diagnostics"] = {"cache_miss_reason": {"type": "tools_changed"}}
    result = sim.audit(write_lines(tmp_path / "session.jsonl", lines))
    assert count_misses(result) == FIRST_AND_NEW | {"changed prefix": (1, 10_000)}
    assert get_miss(result, "changed prefix").diagnosed == {"tools_changed": 1}


def test_prefix_expires_between_one_shot_requests(tmp_path):
    rows = [
        make_row(seconds, read, 8000 - read, uncached=50, conversation="")
        for seconds, read in [(0, 0), (60, 8000), (900, 0), (990, 8000)]
    ]
    assert count_misses(audit_rows(tmp_path, *rows)) == {
        "first use": (1, 8000),
        "expiry within 1h": (1, 8000),
    }


def test_gaps_are_weighted_by_tokens(tmp_path):
    gaps = audit_rows(
        tmp_path, FIRST_TURN, make_row(300, 10_000, 1000), make_row(900, write=12_000)
    ).gaps
    read, missed = (
        {edge: tokens for edge, tokens in zip(gaps.edges_seconds[1:], bins, strict=True) if tokens}
        for bins in (gaps.read_tokens, gaps.missed_tokens)
    )
    assert (read, missed) == ({300: 10_000}, {900: 11_000})
    assert gaps.ttl_seconds == {"5m": 300, "1h": 3600}
