"""Peaks, occupancy, cold restarts, pools and tiers, on logs that are solved by hand."""

import numpy as np
import pytest

import sim
from sim.workload import NONE
from tests.support.capacity import OPUS, build_log, measure_policy


def test_peak_is_the_busiest_sliding_minute():
    # 50, 70 and 100 s straddle a clock minute. 110 s is 60 s after 50 s, so it is outside.
    result = sim.capacity(build_log([0, 50, 70, 100, 110, 1000]), policies="none,5m")
    uncached, cached = result.policies
    assert (uncached.peak_rpm, uncached.peak_itpm, uncached.peak_otpm) == (3, 33_000, 300)
    assert cached.peak_itpm == 12_000  # the write at 0 s and two tails
    assert (uncached.throttled_share, uncached.max_scale) == (None, None)
    assert uncached.tier_needed == "start"
    assert max(cached.binding.load.itpm) == 12_000


def test_curve_includes_the_last_request_of_a_log():
    row = measure_policy(build_log([0, 360, 360]), "none")
    assert max(row.binding.load.rpm) == row.peak_rpm == 2


def test_reads_count_as_input_where_the_provider_counts_them():
    row = measure_policy(build_log([0, 10, 20]), "5m", model="claude-3-5-haiku")
    assert row.peak_itpm == row.cold_peak_itpm == 33_000


def test_p99_includes_idle_minutes():
    # Of 200 minutes, the two busiest may be above it.
    seconds = [0] * 9 + [600] * 7 + [1200] * 4 + [1800] * 2 + [200 * 60 - 1]
    assert measure_policy(build_log(seconds), "none").p99_rpm == 4


def test_pings_add_to_the_peak_and_to_the_cached_tokens():
    log = build_log([0, 250, 2000], prefix=[0, NONE, 0])
    plain, pinged = sim.capacity(log, policies="5m,5m+ping:4m:1").policies
    assert (plain.peak_rpm, pinged.peak_rpm) == (1, 2)
    assert plain.mean_cached_tokens == 10_000 * 300 / 2000
    assert pinged.mean_cached_tokens == 10_000 * 540 / 2000


def test_shared_prefix_counts_once_in_the_cached_tokens():
    log = build_log([0, 10, 20], [11_000, 12_000, 13_000], conversation=[0, 1, 0])
    assert measure_policy(log, "5m").peak_cached_tokens == 10_000 + 2000 + 3000


@pytest.mark.parametrize(("expiry", "cached_seconds"), [("sliding", 500), ("fixed", 300)])
def test_read_extends_the_time_in_the_cache_only_with_sliding_expiry(expiry, cached_seconds):
    row = measure_policy(build_log([0, 200, 1000]), "5m", expiry=expiry)
    assert row.mean_cached_tokens == 10_000 * cached_seconds / 1000


def test_cold_restart_rewrites_the_prefix_in_the_minute_with_the_most_prompt_tokens():
    row = measure_policy(build_log([0, 200, 210, 220], [11_000, 12_000, 12_000, 12_000]), "5m")
    assert (row.peak_itpm, row.cold_peak_itpm) == (11_000, 10_000 + 3 * 2000)


def test_cold_restart_is_in_the_minute_of_the_itpm_peak_where_that_is_worse():
    # Five requests have the most prompt tokens, and would need 15,000 on an empty cache.
    log = build_log([0, 10, 20, 30, 40, 200], [11_000] * 5 + [40_000])
    row = measure_policy(log, "5m")
    assert (row.peak_itpm, row.cold_peak_itpm) == (30_000, 40_000)
    curve = row.binding.cold_restart
    assert curve.itpm[curve.seconds.index(0)] == max(curve.itpm) == 40_000


def test_cold_restart_includes_the_write_of_a_prewarming_request():
    log = build_log([0, 200, 200, 200], [11_000, 12_000, 12_000, 12_000])
    plain, prewarmed = sim.capacity(log, policies="5m,5m+prewarm").policies
    assert (plain.cold_peak_itpm, prewarmed.cold_peak_itpm) == (3 * 12_000, 10_000 + 3 * 2000)


def test_pools_have_separate_limits_and_the_row_is_that_of_the_binding_pool():
    models = (OPUS, "claude-opus-4-5", "claude-opus-4-6")
    log = build_log([0] * 7, model=[0, 0, 0, 1, 1, 2, 2], models=models)
    row = measure_policy(log, "none", rpm=3)
    assert (row.pool, row.peak_rpm, row.throttled_share) == ("claude-opus-4.x", 4, 1 / 7)
    assert [pool.headroom["rpm"] for pool in row.pools] == pytest.approx([0, -1 / 3])


def test_tier_does_not_limit_batches():
    result = sim.capacity(build_log([0] * 400), policies="none", tier="start", batch=True)
    assert (result.policies[0].pool, result.limits[0].itpm) == (f"{OPUS} (batch)", None)
    assert "--tier does not limit it" in " ".join(str(result).split())


@pytest.mark.parametrize(
    ("log", "tier", "below", "reason"),
    [
        (build_log([0] * 181), "start", None, None),
        (build_log([0] * 182), "build", "start", "itpm"),  # 182 x 11k is just over 2M
        (build_log([0] * 1000), "custom", "scale", "itpm"),
        (build_log(np.linspace(0, 86_400, 500)), "build", "start", "spend"),  # $23 a day
    ],
)
def test_required_tier_covers_the_peaks_and_the_bill(log, tier, below, reason):
    row = measure_policy(log, "none")
    assert (row.tier_needed, row.tier_below, row.tier_reason) == (tier, below, reason)


def test_explicit_limit_overrides_that_of_the_tier():
    limits = sim.capacity(build_log([0, 9]), policies="5m", tier="Start", itpm="1.5M").limits[0]
    assert (limits.tier, limits.rpm, limits.itpm) == ("start", 4000, 1_500_000)
