"""What a fitted scenario keeps of its log besides the traffic: bursts, settings and uncertainty."""

import json

import numpy as np
import pytest

import sim
from sim.traffic import (
    Bursts,
    ByVariant,
    Layer,
    Poisson,
    Profile,
    Scenario,
    Traffic,
    Uniform,
    generate,
)
from sim.units import DAY
from tests.support.billed_samples import Request, make_transcript, write_lines
from tests.support.request_tables import generate_request_table

DOCUMENT = Layer("document", "10k", variants=30, zipf=1)


def build_scenario(*layers, arrivals="25/h", **keys):
    traffic = Traffic(arrivals=arrivals, prefix=layers, input_tokens=100, **keys)
    return Scenario([traffic], model="sonnet-4.6")


def fit_scenario(scenario):
    return sim.fit(generate(scenario, 0, 0, 14 * DAY, 0)).scenario


def compute_relative_costs(scenario, scale):
    """Return the costs of 5m and 1h, relative to no caching."""
    rows = sim.compare(scenario, policies="none,5m,1h", scale=scale, runs=3).policies
    return [row.cost_usd / rows[0].cost_usd for row in rows[1:]]


@pytest.mark.parametrize("per_burst", [False, True])
def test_fan_outs_keep_their_variants_and_their_cost_at_ten_times(per_burst):
    bursts = Bursts("12/h", size=4, gap=Uniform(0, "2s"))
    scenario = build_scenario(DOCUMENT.replace(per_burst=per_burst), arrivals=bursts)
    fitted = fit_scenario(scenario)
    assert fitted.traffic[0].prefix[0].per_burst == per_burst
    # The log's own rate is a few percent off the scenario's.
    expected = compute_relative_costs(scenario, 10 * fitted.rate_per_hour / scenario.rate_per_hour)
    assert compute_relative_costs(fitted, 10) == pytest.approx(expected, rel=0.05)


def test_sizes_keep_their_relation_to_popularity():
    scenario = build_scenario(DOCUMENT.replace(tokens=ByVariant([2000, 3000, 20_000])))
    fitted = fit_scenario(scenario)
    assert fitted.traffic[0].prefix[0].sizes[0] == pytest.approx(2000, rel=0.1)
    expected = compute_relative_costs(scenario, 3)
    assert compute_relative_costs(fitted, 3) == pytest.approx(expected, rel=0.05)


def test_alternative_sharings_are_recovered():
    layer = DOCUMENT.replace(alternatives=[{"variants": 1000}, {"variants": 8, "zipf": 0}])
    (recovered,) = fit_scenario(build_scenario(layer)).traffic[0].prefix
    lower, upper = map(recovered.apply_alternative, (0, 1))
    assert (lower.variants, lower.zipf) == pytest.approx((1000, 1), rel=0.25)
    assert (upper.variants, upper.zipf) == (8, 0)


def test_bill_without_ids_gives_a_range_that_covers_the_cost_at_ten_times():
    scenario = build_scenario(DOCUMENT.replace(variants=200))
    fitted = sim.fit(generate_request_table(scenario, days=14, is_billed=True)).scenario
    uncached, row = sim.compare(fitted, policies="none,1h", scale=10, runs=1).policies
    low, high = np.divide(row.cost_range_usd, uncached.cost_usd)
    assert low < compute_relative_costs(scenario, 10)[1] < high


def test_log_with_ids_gives_no_alternatives_and_no_ttl():
    fitted = sim.fit(generate_request_table(build_scenario(DOCUMENT), days=3)).scenario
    assert (fitted.alternative_count, fitted.as_sent, fitted.client) == (0, None, None)


def test_billed_ttl_becomes_the_current_policy():
    scenario = build_scenario(Layer("system", "10k"), arrivals="4/h", turns=3, gap="1m")
    fitted = sim.fit(generate_request_table(scenario, days=7, is_billed=True)).scenario
    as_sent, short = sim.compare(fitted, policies="as-sent,5m", runs=1).policies
    assert as_sent.cost_usd == short.cost_usd


def test_monday_to_friday_log_keeps_its_month():
    office = Profile(hours=[0] * 9 + [1] * 8 + [0] * 7, days=[1] * 5 + [0] * 2)
    scenario = build_scenario(Layer("system", "10k"), arrivals=Poisson("20/h", profile=office))
    fitted = sim.fit(generate_request_table(scenario, days=5))
    assert fitted.close
    assert fitted.scenario.rate_per_hour == pytest.approx(20, rel=0.05)
    assert fitted.scenario.traffic[0].process.profile.days[5:] == pytest.approx([0, 0], abs=0.02)


def test_claude_code_log_gives_a_scenario_that_is_not_told_to_ping(tmp_path):
    """Turns are 70 minutes apart, so that only pings could keep the history cached."""
    requests = [Request(f"r{turn}", 4200 * turn, write=50_000 + 100 * turn) for turn in range(30)]
    fitted = sim.fit(write_lines(tmp_path / "log.jsonl", make_transcript(requests))).scenario
    assert fitted.client == "claude-code"
    assert "ping" not in sim.compare(fitted, runs=30).best
    assert "ping" in sim.compare(fitted.replace(client=None), runs=30).best


@pytest.mark.parametrize(("ttls", "expected"), [(("1h", "5m"), "all=1h/5m"), ((None, None), None)])
def test_markers_of_a_block_log_become_the_current_policy(ttls, expected, tmp_path):
    system, end = ({"ttl": ttl} if ttl else {} for ttl in ttls)
    lines = []
    for conversation in range(20):
        blocks = [{"id": "system", "tokens": 8000} | system]
        for turn in range(3):
            blocks.append({"id": f"{conversation}-{turn}", "tokens": 500})
            sent = [*blocks[:-1], blocks[-1] | end]
            lines.append(json.dumps({"time": conversation * 1000 + turn * 30, "blocks": sent}))
    assert sim.fit(write_lines(tmp_path / "log.jsonl", lines)).scenario.as_sent == expected


def test_named_tier_is_a_valid_ttl():
    scenario = build_scenario(DOCUMENT, ttl="in_memory").replace(model="gpt-5.1")
    as_sent, named = sim.compare(scenario, policies="as-sent,in_memory", runs=1).policies
    assert as_sent.cost_usd == named.cost_usd
