"""Throttling and the maximum scale, against worked cases and direct runs."""

import numpy as np
import pytest

import sim
from sim.traffic import generate
from sim.units import DAY
from sim.workload import NONE, Billed
from tests.support.capacity import build_log, measure_policy


def build_billed(read, written):
    return Billed(np.array(read), {"5m": np.array(written)}, np.zeros(len(read), int), ("5m",))


@pytest.mark.parametrize(
    ("policy", "billed"),
    [
        ("5m", None),
        ("5m", build_billed([0, 0, 10_000], [10_000, 0, 0])),
        ("billed", build_billed([0, 0, 10_000], [10_000, 0, 0])),
    ],
)
def test_delay_past_the_ttl_adds_the_cost_of_a_write(policy, billed):
    log = build_log([0, 280, 290], prefix=[0, NONE, 0], billed=billed)
    row = measure_policy(log, policy, rpm=1, prices_on="2026-12-31")
    assert row.throttled_share == 1 / 3
    assert 50 <= row.throttling.mean_wait_seconds <= 75
    assert row.throttling.extra_cost_usd == pytest.approx(10_000 * (5 - 0.2) / 1e6)


@pytest.mark.parametrize("policy", ["billed", "5m"])
def test_billed_miss_counts_against_the_limit(policy):
    log = build_log([0, 10, 200], billed=build_billed([0, 0, 10_000], [10_000, 10_000, 0]))
    row = measure_policy(log, policy, itpm="15k")
    assert (row.peak_itpm, row.throttled_share) == (22_000, 1 / 3)


def test_sampled_throttling_is_near_that_of_all_requests():
    options = {"scale": 10, "duration": "5d", "runs": 1, "itpm": "120k"}
    sampled, whole = (
        measure_policy("document-qa", "5m", engine=engine, **options)
        for engine in ("auto", "simpy")
    )
    assert (sampled.throttling.sampled, whole.throttling.sampled) == (True, False)
    assert sampled.throttled_share == pytest.approx(whole.throttled_share, rel=0.15)


@pytest.mark.parametrize(
    ("source", "policy", "limits", "duration"),
    [
        ("support-bot", "5m", {"tier": "start"}, "10m"),
        ("support-bot", "none", {"itpm": "1M"}, "1d"),
        ("multi-tenant-rag", "5m", {"itpm": "100k"}, "1d"),
    ],
)
def test_direct_runs_cross_the_target_near_max_scale(source, policy, limits, duration):
    row = measure_policy(source, policy, duration="1d", runs=1, **limits)
    max_scale = row.max_scale_by_limit["throttling"]
    below, above = (
        measure_policy(source, policy, scale=max_scale * f, duration=duration, runs=1, **limits)
        for f in (0.85, 1.3)
    )
    assert below.throttled_share <= 0.01 < above.throttled_share


def test_max_scale_of_a_generated_log_is_near_that_of_its_scenario():
    limits = {"rpm": "4k", "itpm": "2M", "otpm": "400k"}
    expected = measure_policy("support-bot", "5m", duration="1d", runs=1, **limits).max_scale
    assert expected > 2000
    log = generate(sim.Scenario.load("support-bot"), 1, 0, 30 * DAY, 0)
    assert measure_policy(log, "5m", **limits).max_scale == pytest.approx(expected, rel=0.25)


def test_max_scale_is_near_the_target_where_few_large_requests_are_rejected(data):
    options = {"source": data / "billed" / "entire-cli", "policy": "5m", "itpm": "200k"}
    max_scale = measure_policy(**options).max_scale
    assert 0.002 < measure_policy(**options, scale=max_scale).throttled_share < 0.02


@pytest.mark.parametrize("policy", ["none", "5m", "1h"])
def test_max_scale_of_a_tiny_throttled_log_is_below_one(policy):
    row = measure_policy(build_log([0, 30, 60, 900]), policy, rpm=1)
    assert row.throttled_share == 0.25
    assert 0.25 <= row.max_scale < 1


def test_max_scale_is_zero_where_one_burst_exceeds_the_limit():
    row = measure_policy("batch-fan-out", "none", tier="start", duration="2d", runs=1)
    assert row.throttled_share > 0.3
    assert row.max_scale == 0


@pytest.mark.parametrize("itpm", ["100k", "300k"])
def test_max_scale_is_zero_where_one_conversation_exceeds_the_limit(itpm):
    assert measure_policy("coding-agent", "none", itpm=itpm, runs=1).max_scale == 0


def test_max_scale_is_none_where_the_limited_measure_is_unused():
    row = measure_policy(None, "5m", otpm=1000, runs=1)
    assert (row.throttled_share, row.max_scale) == (0, None)
