"""The bill, its breakdowns, and the thresholds from token totals."""

import json

import pytest
from pytest import approx

import sim
from sim.analysis.loading import read_log
from sim.config import SourceConfig
from sim.results.audit import Audit
from sim.studies.audit.study import audit_log
from sim.views.display import add_text
from tests.support import billed_samples as samples
from tests.support.audit_logs import (
    INPUT,
    MODEL,
    OUTPUT,
    READ,
    WRITE_1H,
    WRITE_5M,
    audit_rows,
    format_unwrapped,
    get_miss,
    make_row,
    write_table,
)
from tests.support.billed_samples import LOG_BUILDERS, REQUESTS, Request, write_lines
from tests.support.command import run_ttlsim

DAY = 86_400


def write_usage_report(directory, model="claude-sonnet-4-6", uncached=0, read=0, write=0):
    counts = {"uncached_input_tokens": uncached, "cache_read_input_tokens": read}
    counts |= {"cache_creation": {"ephemeral_5m_input_tokens": write}, "model": model}
    bucket = {"starting_at": "2026-06-01T00:00:00Z", "results": [counts]}
    return write_lines(directory / "usage.json", [{"data": [bucket]}])


def write_transcript(directory, model, *usages):
    lines = samples.make_transcript([Request(f"m{n}", 60 * n) for n in range(len(usages))])
    for reply, usage in zip(lines[1::2], usages, strict=True):
        reply["message"] |= {"model": model, "usage": usage}
    return write_lines(directory / "session.jsonl", lines)


def test_each_billing_class_is_charged_at_its_price(tmp_path):
    result = audit_rows(
        tmp_path, make_row(0, 0, 3000, write_1h=2000, uncached=10), make_row(9, 5000, output=70)
    )
    assert result.cost_by_class == approx(
        {
            "uncached": 10 * INPUT,
            "read": 5000 * READ,
            "write_5m": 3000 * WRITE_5M,
            "write_1h": 2000 * WRITE_1H,
            "output": 70 * OUTPUT,
        }
    )
    assert result.cost_usd == approx(sum(result.cost_by_class.values()))
    assert result.input_cost_usd == approx(result.cost_usd - 70 * OUTPUT)
    assert (result.requests, result.complete, result.hit_rate) == (2, True, 5000 / 10_010)


@pytest.mark.parametrize("name", LOG_BUILDERS)
def test_every_format_gives_the_same_bill(tmp_path, name):
    result = sim.audit(write_lines(tmp_path / "log.jsonl", LOG_BUILDERS[name](REQUESTS)))
    assert result.cost_usd == approx(21 * INPUT + 5000 * READ + 8200 * WRITE_5M + 600 * OUTPUT)
    assert Audit.from_dict(json.loads(result.to_json())) == result


def test_requests_pay_the_prices_of_their_dates(tmp_path):
    """Sonnet 4.6 cost double above 200,000 tokens until 2026-03-13."""
    rows = [make_row(days * DAY, uncached=300_000, model="claude-sonnet-4-6") for days in (-90, 0)]
    assert audit_rows(tmp_path, *rows).cost_usd == approx(1.8 + 0.9)
    assert audit_rows(tmp_path, *rows, prices_on="2026-06-01").cost_usd == approx(0.9 + 0.9)


def test_mixed_providers_are_all_priced(tmp_path):
    other = make_row(5, read=10_000, uncached=1000, model="gpt-5.5", conversation="b")
    result = audit_rows(tmp_path, make_row(0, write=20_000), other)
    assert {spend.name: spend.cost_usd for spend in result.by_model} == approx(
        {MODEL: 20_000 * WRITE_5M, "gpt-5.5": 0.01}
    )


def test_unknown_model_is_listed_and_excluded_from_amounts(tmp_path):
    result = audit_rows(
        tmp_path, make_row(0, write=4000), *(make_row(t, write=9000, model="x1") for t in (1, 9))
    )
    assert (result.cost_usd, result.complete) == (approx(4000 * WRITE_5M), False)
    assert [(u.model, u.requests, u.tokens) for u in result.unpriced] == [("x1", 2, 18_000)]
    assert [(spend.name, spend.cost_usd) for spend in result.by_model][1] == ("x1", None)
    assert "Incomplete" in format_unwrapped(result) and "x1 (2 requests)" in format_unwrapped(
        result
    )


@pytest.mark.parametrize(("model", "hint"), [("x1", "--prices"), ("", "--model")])
def test_fully_unpriced_log_has_null_amounts(tmp_path, model, hint):
    rows = make_row(0, write=4000, model=model), make_row(900, write=5000, model=model)
    result = audit_rows(tmp_path, *rows)
    assert (result.cost_usd, result.input_cost_usd, result.backtest) == (None, None, None)
    assert {record.cost_usd for record in (*result.misses, *result.by_model)} == {None}
    assert (result.tokens.write, hint in format_unwrapped(result)) == (9000, True)
    assert audit_rows(tmp_path, *rows, model=MODEL, prices_on="2026-06-01").cost_usd == approx(
        0.05625
    )


def test_writes_without_a_ttl_are_priced_at_both_tiers(tmp_path):
    usage = {"input_tokens": 0, "cache_creation_input_tokens": 8000, "output_tokens": 0}
    result = sim.audit(write_transcript(tmp_path, MODEL, usage))
    unsplit = result.unsplit_writes
    assert (unsplit.tokens, unsplit.priced_as, unsplit.longer_tier) == (8000, "5m", "1h")
    assert (result.cost_usd, unsplit.cost_at_longer_usd) == approx((0.05, 0.08))
    assert (result.tiers, "At 1h they would cost $0.08" in format_unwrapped(result)) == ([], True)


def test_tier_change_starts_a_new_period(tmp_path):
    rows = (
        make_row(0, write_1h=5000),
        make_row(2 * DAY, write_1h=5000),
        make_row(3 * DAY, write=6000, write_1h=2000),
    )
    periods = audit_rows(tmp_path, *rows).tiers
    assert [(p.tier, p.first_day, p.last_day, p.write_by_ttl) for p in periods] == [
        ("1h", "2026-05-28", "2026-05-30", {"5m": 0, "1h": 10_000}),
        ("5m", "2026-05-31", "2026-05-31", {"5m": 6000, "1h": 2000}),
    ]


def test_totals_give_the_share_of_writes_that_1h_must_convert_to_reads(tmp_path):
    result = sim.audit(write_usage_report(tmp_path, write=220_000_000))
    break_even = result.break_even
    assert (result.requests, result.backtest, result.gaps, result.misses) == (None, None, None, [])
    assert (result.cost_usd, break_even.long_write_usd, break_even.all_rescued_usd) == approx(
        (825, 1320, 66)
    )
    assert break_even.rescue_share == approx(0.75 / 1.9)
    assert "more than 39.5% of the 5m writes" in format_unwrapped(result)


def test_totals_give_the_hit_rate_against_break_even(tmp_path):
    break_even = sim.audit(
        write_usage_report(tmp_path, read=6_000_000, write=94_000_000)
    ).break_even
    assert break_even.hit_rate_needed == approx({"5m": 0.25 / 1.15, "1h": 1 / 1.9})
    assert (break_even.cached_hit_rate, break_even.relative_cost) == approx((0.06, 1.181))


def test_totals_without_caching_or_a_price_are_reported_as_such(tmp_path):
    assert "Nothing was cached" in format_unwrapped(
        sim.audit(write_usage_report(tmp_path, uncached=5000))
    )
    result = sim.audit(write_usage_report(tmp_path, model="x1", write=5000))
    assert (result.cost_usd, result.break_even, result.unpriced[0].requests) == (None, None, None)


def test_1h_writes_are_not_priced_as_5m(tmp_path):
    usage = {"input_tokens": 9, "output_tokens": 2086, "cache_read_input_tokens": 240_177}
    usage |= {"cache_creation_input_tokens": 46_404}
    usage |= {"cache_creation": {"ephemeral_1h_input_tokens": 46_404}}
    assert sim.audit(write_transcript(tmp_path, "claude-sonnet-4-6", usage)).cost_usd == approx(
        0.3817941
    )


def test_written_tokens_are_not_charged_as_input_too(tmp_path):
    record = samples.make_litellm_record(Request("r", 0, 3, 0, 12_304, 550))
    path = write_lines(tmp_path / "spend.jsonl", [record | {"model": "claude-3-7-sonnet-20250219"}])
    assert sim.audit(path).cost_usd == approx(0.054399)


def test_inclusive_prompt_total_is_split_into_classes(tmp_path):
    span = samples.make_span(Request("r", 0, read=128_955, write=1253), prompt=130_213)
    tokens = sim.audit(
        write_lines(tmp_path / "spans.json", [samples.make_span_export(span)])
    ).tokens
    assert (tokens.uncached, tokens.read, tokens.write) == (5, 128_955, 1253)


def test_streamed_reply_counts_once(tmp_path):
    lines = [line for n in (9, 9, 159) for line in samples.make_turn(Request("m", 0, output=n))]
    result = sim.audit(write_lines(tmp_path / "session.jsonl", lines))
    assert (result.requests, result.tokens.output) == (1, 159)


def test_sidechain_copy_of_a_parent_request_counts_once(tmp_path):
    first, second = Request("m1", 0), Request("m2", 30)
    write_lines(tmp_path / "s.jsonl", samples.make_transcript([first], requestId="r1"))
    side = samples.make_transcript([first, second], requestId="r2", isSidechain=True, agentId="x")
    write_lines(tmp_path / "s/subagents/agent-x.jsonl", side)
    groups = sim.audit(tmp_path).by_group
    assert {spend.name: spend.requests for spend in groups} == {"main": 1, "subagent": 1}


def test_busy_sub_agent_does_not_hide_its_parents_expiry(tmp_path):
    parent = Request("p1", 0, write=20_000), Request("p2", 600, write=21_000)
    write_lines(tmp_path / "s.jsonl", samples.make_transcript(parent))
    child = [Request("c0", 10, write=5000)]
    child += [Request(f"c{n}", 10 + 100 * n, read=4900 + 100 * n, write=100) for n in range(1, 6)]
    lines = samples.make_transcript(child, isSidechain=True, agentId="x")
    write_lines(tmp_path / "s/subagents/agent-x.jsonl", lines)
    result = sim.audit(tmp_path)
    expiry = get_miss(result, "expiry within 1h")
    assert (result.requests, expiry.requests, expiry.tokens) == (8, 1, 20_000)
    assert [(spend.name, spend.requests) for spend in result.by_project] == [("shop", 8)]


def test_audit_of_a_loaded_log_equals_that_of_its_file(tmp_path):
    path = write_lines(tmp_path / "log.jsonl", samples.make_transcript(REQUESTS))
    loaded = add_text(audit_log(read_log(SourceConfig(path)), SourceConfig(), path.name))
    assert loaded == (direct := sim.audit(path))
    assert sim.compare(path, policies="billed").policy("billed").cost_usd == approx(direct.cost_usd)


def test_request_bodies_with_usage_are_audited(tmp_path):
    system = [{"type": "text", "text": "s" * 9000, "cache_control": {"type": "ephemeral"}}]
    requests = (
        Request("a", 0, write=3000),
        Request("b", 9, 3, 3000, 0),
        Request("c", 900, write=3000),
    )
    lines = [
        {
            "time": samples.format_time(request.start),
            "request": {
                "model": MODEL,
                "system": system,
                "messages": [{"role": "user", "content": request.id}],
            },
            "response": {"usage": samples.make_claude_usage(request)},
        }
        for request in requests
    ]
    result = sim.audit(write_lines(tmp_path / "bodies.jsonl", lines))
    assert {miss.cause: miss.tokens for miss in result.misses} == {
        "first use": 3000,
        "expiry within 1h": 3000,
    }
    assert result.backtest.close_share == 1


def test_command_prints_json_and_writes_the_plot(tmp_path):
    path, plot = (
        write_table(tmp_path, make_row(0, write=4000), make_row(900, write=5000)),
        tmp_path / "a.svg",
    )
    printed = run_ttlsim("audit", path, "--json", "--plot", plot).parse_json()
    assert (printed["requests"], printed["skipped_lines"], printed["format"]) == (2, 0, 1)
    assert printed["misses"][0].keys() >= {"cause", "requests", "cost_usd"}
    assert "<svg" in plot.read_text()
    assert run_ttlsim("audit", path, "--plot", path).code == 2


def test_source_without_a_bill_is_rejected_with_a_hint(tmp_path):
    (plain := tmp_path / "plain.csv").write_text("time,prompt_tokens\n0,5000\n60,5000\n")
    for source in (plain, "chat"):
        run = run_ttlsim("audit", source)
        assert (run.code, "ttlsim compare" in " ".join(run.err.split())) == (2, True)


def test_options_that_would_change_the_traffic_are_rejected(tmp_path):
    with pytest.raises(sim.InputError, match="scale"):
        audit_rows(tmp_path, make_row(0, write=4000), scale=2)
    with pytest.raises(sim.InputError, match=r"5m writes, which gpt-5\.5 does not sell"):
        audit_rows(tmp_path, make_row(0, write=4000), model="gpt-5.5")
