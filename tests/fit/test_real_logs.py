"""Fits of the public logs."""

import pytest

import sim


def compute_cost_ratios(source):
    short, long = sim.compare(source, policies="5m,1h").policies
    return long.cost_usd / short.cost_usd, long.input_cost_usd / short.input_cost_usd


@pytest.mark.parametrize("name", ["entire-cli", "cc-backend"])
def test_claude_code_log_keeps_its_ratio_of_1h_to_5m(data, name):
    log = data / "billed" / name
    fitted = sim.fit(log)
    assert compute_cost_ratios(fitted.scenario) == pytest.approx(compute_cost_ratios(log), abs=0.03)
    assert fitted.close


def test_hash_trace_keeps_its_hit_rates(data):
    fitted = sim.fit(data / "traces/mooncake/conversation_trace.jsonl")
    for policy, published in (("5m", 0.293), ("1h", 0.374)):
        assert fitted.get_match("hit_rate", policy).scenario == pytest.approx(published, abs=0.02)
    assert "too short to show a daily cycle" in fitted.cautions[0]
