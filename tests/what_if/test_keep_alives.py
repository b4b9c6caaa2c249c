"""A log's own pings and pre-warming requests are billed, and no other policy replays them."""

import re

import numpy as np
import polars as pl
import pytest

import sim
from benchmarks.validation.estimates.billed_logs import build_log
from benchmarks.validation.estimates.traffic import generate_requests
from sim.rules import PING_FILLER_TOKENS
from tests.support.billed_logs import MODEL, load_workload

PREFIX, QUESTION = 10_000, 100
INPUT_USD, READ_USD, WRITE_USD = 3e-6, 0.3e-6, 3.75e-6


def make_log(rows):
    """Return a 5m bill from `rows` of seconds and uncached, read, written and output tokens."""
    names = "uncached_tokens", "cache_read_tokens", "cache_write_5m_tokens", "output_tokens"
    frame = pl.DataFrame(sorted(rows), schema=["time", *names], orient="row")
    return frame.with_columns(model=pl.lit(MODEL))


def list_pinged_rows(ping_tail=0, ping_output=0):
    """Return six customers about 17 minutes apart, with up to four pings after all but the last."""
    times = [0, 1000, 2030, 3050, 4090, 5100]
    rows = [(0, QUESTION, 0, PREFIX, 50)]
    rows += [(time, QUESTION + index, PREFIX, 0, 50) for index, time in enumerate(times[1:], 1)]
    for index, time in enumerate(times[:-1]):
        tail = QUESTION + index if ping_tail == "resent" else ping_tail
        rows += [(time + 240 * count, tail, PREFIX, 0, ping_output) for count in range(1, 5)]
    return rows


@pytest.mark.parametrize(("ping_tail", "ping_output"), [(0, 0), (8, 1), ("resent", 1)])
def test_pings_are_billed_and_not_replayed(ping_tail, ping_output):
    log = make_log(list_pinged_rows(ping_tail, ping_output))
    result = sim.compare(log, policies="billed,none,5m")
    billed, uncached, plain = result.policies
    question_usd = (6 * QUESTION + 15) * INPUT_USD
    assert (result.requests, billed.pings) == (6, 20)
    assert billed.cost_usd == pytest.approx(sim.audit(log).cost_usd)
    assert uncached.input_cost_usd == pytest.approx(6 * PREFIX * INPUT_USD + question_usd)
    assert plain.input_cost_usd == pytest.approx(6 * PREFIX * WRITE_USD + question_usd)
    assert "20 keep-alive pings" in str(result)


def test_schedule_of_the_pings_is_inferred_and_reproduces_the_bill():
    log = make_log(list_pinged_rows(ping_tail=PING_FILLER_TOKENS))
    (policy,) = load_workload(log).billed.policies
    assert policy.startswith("5m+ping:4m:4")
    billed, same = sim.compare(log, policies=["billed", policy]).policies
    assert same.cost_usd == pytest.approx(billed.cost_usd)


def test_pings_are_recognized_by_their_timer_without_output_counts():
    log = make_log(list_pinged_rows()).drop("output_tokens")
    assert sim.compare(log, policies="billed").policies[0].pings == 20


@pytest.mark.parametrize("has_output_counts", [True, False])
def test_fan_out_misses_without_its_prewarming_request(has_output_counts):
    rows = []
    for start in (0, 1000, 2100):
        rows.append((start, PING_FILLER_TOKENS, 0, PREFIX, 0))
        rows += [(start + 2, QUESTION + index, PREFIX, 0, 50) for index in range(4)]
    log = make_log(rows) if has_output_counts else make_log(rows).drop("output_tokens")
    result = sim.compare(log, policies="billed,5m,5m+prewarm")
    billed, plain, prewarmed = result.policies
    assert (plain.tokens.read, plain.tokens.write) == (0, 12 * PREFIX)
    assert prewarmed.cost_usd == pytest.approx(billed.cost_usd)
    assert "3 pre-warming requests" in str(result)


@pytest.mark.parametrize(("tail", "output"), [(QUESTION, 1), (0, 50), (QUESTION, 0), (0, 0)])
def test_job_on_a_timer_is_a_customer(tail, output):
    rows = [(240 * index, tail, PREFIX, 0, output) for index in range(1, 30)]
    assert sim.compare(make_log([(0, tail, 0, PREFIX, output), *rows])).requests == 30


def test_classifier_with_short_questions_and_its_own_prefix_is_a_customer():
    rng = np.random.default_rng(0)
    chat = [(600.0 * index, QUESTION, 0, PREFIX, 50) for index in range(20)]
    times = np.cumsum(rng.exponential(30, 300)).tolist()
    classifier = [(time, int(rng.integers(3, 10)), 5000, 0, 1) for time in times]
    assert sim.compare(make_log(chat + classifier), policies="5m").requests == 320


def test_pings_in_part_of_a_log_leave_other_policies_as_without_them():
    times = np.cumsum(np.random.default_rng(0).exponential(900, 200)).round().tolist()
    pings = np.arange(times[100], times[-1], 240) + 0.5

    def bill_rows(events):
        events = sorted(events)
        is_hit = np.diff([time for time, _ in events], prepend=-np.inf) <= 300
        return [
            (time, tail, PREFIX * hit, PREFIX * (not hit), 50 * bool(tail))
            for (time, tail), hit in zip(events, is_hit.tolist(), strict=True)
        ]

    customers = [(time, QUESTION) for time in times]
    plain, pinged = (
        sim.compare(make_log(bill_rows(events)), policies="5m,1h", first_token=0)
        for events in (customers, customers + [(time, 0) for time in pings.tolist()])
    )
    for expected, row in zip(plain.policies, pinged.policies, strict=True):
        assert row.cost_usd == pytest.approx(expected.cost_usd, rel=0.02)


def test_schedule_of_jittered_pings_is_inferred():
    requests = generate_requests("tenants_few", seed=0, day_count=7)
    log = build_log(requests, "1h+ping:58m:6/5m", "conv")
    jitter_ms = np.random.default_rng(0).integers(-10_000, 10_000, len(log))
    shift = pl.duration(milliseconds=pl.Series(jitter_ms) * (pl.col("output_tokens") == 0))
    (policy,) = load_workload(log.with_columns(pl.col("time") + shift)).billed.policies
    assert re.fullmatch(r"1h\+ping:5[78]m(\d+s)?:6/5m", policy)


def test_scaled_log_sends_its_own_schedule_of_pings():
    log = make_log(list_pinged_rows(ping_tail=PING_FILLER_TOKENS))
    (policy,) = load_workload(log).billed.policies
    billed, same = sim.compare(log, policies=["billed", policy], scale=3).policies
    assert billed.pings and (billed.pings, billed.cost_usd) == (same.pings, same.cost_usd)


def test_fitted_scenario_has_the_customers_alone():
    (traffic,) = sim.fit(make_log(list_pinged_rows())).scenario.traffic
    assert traffic.requests_per_hour == pytest.approx(6 / 5100 * 3600, rel=0.05)
    assert traffic.ttl is None
