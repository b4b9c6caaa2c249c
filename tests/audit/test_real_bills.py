"""Audits of the public logs."""

import pytest
from pytest import approx

import sim
from tests.support.billed_samples import TRANSCRIPT_TOTALS

REFERENCE_USD = 0.5795915


@pytest.mark.parametrize(("directory", "expected"), TRANSCRIPT_TOTALS)
def test_transcript_totals_equal_the_sum_of_each_breakdown(data, directory, expected):
    result = sim.audit(data / "billed" / directory)
    tokens, written = result.tokens, result.tokens.write_by_ttl.values()
    assert (result.requests, tokens.uncached, tokens.read, *written, tokens.output) == expected
    for parts in (result.by_model, result.by_project, result.by_group):
        assert sum(part.cost_usd for part in parts) == approx(result.cost_usd)
    uncached_causes = {"under the minimum", "no breakpoint"}
    assert sum(m.tokens for m in result.misses if m.cause not in uncached_causes) == tokens.write


@pytest.mark.parametrize(
    "sample",
    [
        "anthropic-usage/built_analytics_usage.json",
        "anthropic-usage/built_console_usage.csv",
        "anthropic-usage/built_usage_report_messages.json",
        "claude-code-otel/built_api_request_logs_otlp.json",
        "langfuse/built_observations_v2.jsonl",
        "litellm/built_spend_logs.json",
        "litellm/emitted_standard_logging_payload.jsonl",
        "otel-genai/emitted_spans_otlp.json",
    ],
)
def test_each_export_of_the_reference_calls_has_their_cost(data, sample):
    assert sim.audit(data / "exports" / sample).cost_usd == approx(REFERENCE_USD)


def test_regional_bedrock_endpoint_adds_ten_percent(data):
    path = data / "exports/bedrock"
    assert sim.audit(path).cost_usd == approx(1.1 * REFERENCE_USD)
    assert sim.audit(path, model="opus-4.8", prices_on="2026-06-01").cost_usd == approx(
        REFERENCE_USD
    )
