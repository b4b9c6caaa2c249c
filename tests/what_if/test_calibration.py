"""Stray misses by gap and outside traffic, on hand-solved logs and on logs with a known truth."""

import numpy as np
import pytest
from pytest import approx

from sim.analysis.shares import estimate_share
from sim.uncertainty import Bound
from sim.units import SECOND
from tests.support.billed_logs import (
    GroundTruth,
    estimate_input_cost,
    list_reads,
    load_workload,
    make_billed_table,
)

READ, WRITE_5M = 0.3e-6, 3.75e-6
RISING_SHARES = 0.002, 0.014, 0.059


def make_log(turns, ttl_seconds):
    """Return the bill of `turns`: a conversation, a gap in seconds and whether it missed."""
    time, rows, sizes = 0, [], {}
    for name, gap, is_stray in turns:
        previous = sizes.get(name, 0)
        sizes[name] = max(previous, 10_000) + 1
        read = previous * (gap <= ttl_seconds and not is_stray)
        rows.append((time := time + gap, str(name), read, sizes[name] - read))
    log = make_billed_table(*rows)
    is_long = ttl_seconds > 300
    return log.rename({"cache_write_5m_tokens": "cache_write_1h_tokens"}) if is_long else log


def draw_turns(shares, seed):
    """Return 100 conversations of 30 turns, whose three gaps miss with probabilities `shares`."""
    rng = np.random.default_rng(seed)
    gap_bin = rng.choice(3, 3000, p=[0.6, 0.25, 0.15])
    is_stray = rng.random(3000) < np.take(shares, gap_bin)
    return list(
        zip(np.arange(3000) // 30, np.take([10, 120, 900], gap_bin).tolist(), is_stray, strict=True)
    )


def compute_shares(log, gaps_seconds, bound=Bound.CENTRAL):
    strays, gap_us = load_workload(log).billed.stray_misses, np.array(gaps_seconds) * SECOND
    return strays.compute_shares(np.ones(len(gap_us), np.bool_), gap_us, bound)


def test_interval_of_independent_trials_is_wilsons():
    share = estimate_share(np.arange(100) < 10, np.ones(100), np.arange(100))
    assert share == approx((0.0552, 0.1, 0.1744), abs=1e-4)


def test_misses_in_one_session_give_a_wider_interval():
    missed, tokens = np.arange(100) < 10, np.ones(100)
    clustered = estimate_share(missed, tokens, np.arange(100) // 10)
    assert clustered == approx(estimate_share(missed[::10], tokens[::10], np.arange(10)))
    assert clustered.high > 2 * estimate_share(missed, tokens, np.arange(100) % 10).high


def test_stray_share_is_measured_for_each_gap():
    periods = {10: 100, 120: 20, 900: 5}
    turns = [("a", gap, n % period == 1) for gap, period in periods.items() for n in range(100)]
    log = make_log([("a", 0, False), *turns], 3600)
    assert compute_shares(log, [30, 200, 2000]) == approx([0.01, 0.05, 0.2], rel=0.01)


def test_unmeasured_gap_has_the_last_share_and_a_bound_that_rises():
    turns = [("a", 120, n % 20 == 1) for n in range(401)] + [("a", 10, False)] * 400
    log = make_log(turns, 300)
    assert compute_shares(log, [120, 900]) == approx([0.05, 0.05], rel=0.01)
    assert 0 < compute_shares(log, [900], Bound.UPPER)[0] < 0.05
    wilson_high = 0.076  # for 20 of 400
    assert compute_shares(log, [900], Bound.LOWER) == approx(wilson_high * 5.9 / 1.4, rel=0.02)


@pytest.mark.parametrize("shares", [RISING_SHARES, (0.04, 0.04, 0.04)])
def test_range_of_1h_covers_flat_and_rising_stray_misses(shares):
    covered_count = 0
    for seed in range(10):
        turns = draw_turns(shares, seed)
        true_usd = estimate_input_cost(make_log(turns, 3600), "billed").usd
        _, low_usd, high_usd = estimate_input_cost(make_log(turns, 300), "1h")
        covered_count += low_usd <= true_usd <= high_usd
    assert covered_count >= 9


def make_single_session(first_read):
    """Return a 1h bill with turns 10 minutes apart, and a first prompt of 20,000 tokens."""
    rows = [(0, "a", first_read, 20_000 - first_read)]
    rows += [(600 * n, "a", 19_900 + 100 * n, 100) for n in range(1, 5)]
    return make_billed_table(*rows).rename({"cache_write_5m_tokens": "cache_write_1h_tokens"})


def test_prefix_that_the_first_request_read_may_stay_warm_under_a_shorter_ttl():
    log = make_single_session(15_000)
    assert list_reads(log, "5m") == approx([15_000] + [7500] * 4, abs=1)
    _, low_usd, high_usd = estimate_input_cost(log, "5m")
    assert high_usd == approx(101_000 * WRITE_5M)
    assert low_usd == approx(75_000 * READ + 26_000 * WRITE_5M)


def test_history_that_the_first_request_read_is_not_outside_traffic():
    assert list_reads(make_single_session(19_900), "5m")[1:] == [0] * 4


def test_log_that_starts_cold_has_no_outside_traffic():
    assert not load_workload(make_single_session(0)).billed.outside_traffic


def test_log_cut_from_a_longer_one_stays_accurate():
    truth = GroundTruth("chat", duration="2d")
    start = len(truth.workload) // 2
    log, target_log = (truth.make_billed_log(ttl)[start:] for ttl in ("1h", "5m"))
    assert log["cache_read_tokens"][0] > 0
    true_usd = estimate_input_cost(target_log, "billed").usd
    assert estimate_input_cost(log, "5m").usd == approx(true_usd, rel=0.01)
