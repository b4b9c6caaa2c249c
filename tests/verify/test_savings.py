"""`verify` against the reference cache, on traffic that grows by half at the change."""

import polars as pl
import pytest

import sim
from benchmarks.validation.estimates.billed_logs import build_log
from tests.verify.changed_logs import (
    CHANGED_AT,
    IS_LATER,
    build_changed_log,
    compute_true_saving,
    generate_growing_requests,
    make_log,
    scale_to_month,
)

PINGS = "5m+ping:4m:3"


def assert_near_truth(monthly_usd, true_period_usd, result):
    assert monthly_usd == pytest.approx(scale_to_month(true_period_usd, result), rel=0.05)


def list_causes(result):
    return [shortfall.cause for shortfall in result.shortfalls]


@pytest.mark.parametrize(
    ("workload_name", "old", "new", "column_set"),
    [
        ("daily_deploy", "5m", "1h", "bare"),
        ("rag_varied", "5m", "1h", "bare"),
        ("tenants_varied", "5m", "1h", "conv_id"),
        ("tenants_varied", "1h", "5m", "conv_id"),
        ("sparse", "1h", "5m", "conv"),
        ("rag_varied", "none", "5m", "bare"),
        ("sparse", "5m", "none", "conv"),
        ("sparse", "5m", "1h/5m", "conv"),
        ("sparse", "5m/none", "1h", "conv"),
        ("sparse", "5m", "1h+ping:58m:3/5m", "bare"),
        ("tenants_varied", "5m", PINGS, "conv_id"),
        ("compaction", PINGS, "5m", "conv"),
        ("compaction", "5m+ping:4m30s:1", "5m+ping:4m30s:6", "conv"),
    ],
)
def test_realized_saving_is_within_5_percent_of_the_truth(workload_name, old, new, column_set):
    requests = generate_growing_requests(workload_name)
    result = sim.verify(build_changed_log(requests, old, new, column_set), changed_at=CHANGED_AT)
    true_usd, (low, high) = compute_true_saving(requests, old, new), result.realized_interval_usd
    assert (result.before.policy, result.after.policy, result.effect) == (old, new, "full")
    assert_near_truth(result.realized_saving_usd, true_usd, result)
    assert_near_truth(result.predicted_saving_usd, true_usd, result)
    assert low <= scale_to_month(true_usd, result) <= high
    assert ("saved" if true_usd > 0 else "raised the bill") in result.verdict


def test_bills_of_both_periods_equal_those_of_compare():
    log = build_changed_log(generate_growing_requests("sparse"), "5m", "1h+ping:58m:6/5m")
    result = sim.verify(log, changed_at=CHANGED_AT, discount="20%")
    for period, bound in (result.before, "until"), (result.after, "since"):
        (billed,) = sim.compare(
            log, policies="billed", discount="20%", **{bound: CHANGED_AT}
        ).policies
        assert (period.monthly_usd, period.hit_rate) == (billed.monthly_usd, billed.hit_rate)
    assert result.old_policy_usd - result.after.monthly_usd == pytest.approx(
        result.realized_saving_usd
    )
    assert "1h prefix with pings, 5m conversation" in result.verdict


def test_unchanged_bills_save_nothing_and_get_the_advice_of_compare():
    log = build_log(generate_growing_requests("sparse"), "5m", "conv_id")
    result, comparison = sim.verify(log, changed_at=CHANGED_AT), sim.compare(log, since=CHANGED_AT)
    assert (result.changed, result.effect, result.realized_saving_usd) == (False, "none", 0)
    assert result.intended_policy == comparison.featured.resolved
    assert result.predicted_saving_usd == pytest.approx(
        comparison.policy("billed").monthly_usd - comparison.featured.monthly_usd
    )
    assert result.verdict.startswith("No change of policy took effect")


def test_same_pings_on_both_sides_are_no_change():
    log = build_log(generate_growing_requests("compaction"), PINGS, "conv")
    result = sim.verify(log, changed_at=CHANGED_AT, policies="5m+ping")
    assert (result.changed, result.realized_saving_usd) == (False, 0)


@pytest.mark.parametrize(("intended", "cause"), [("1h", "other TTL"), (PINGS, "missing pings")])
def test_change_that_never_took_effect_has_its_prediction_as_shortfall(intended, cause):
    requests = generate_growing_requests("compaction")
    result = sim.verify(build_log(requests, "5m", "conv"), changed_at=CHANGED_AT, policies=intended)
    assert (result.effect, result.realized_saving_usd, list_causes(result)) == ("none", 0, [cause])
    assert_near_truth(
        result.predicted_saving_usd, compute_true_saving(requests, "5m", intended), result
    )
    assert result.shortfalls[0].usd == pytest.approx(result.predicted_saving_usd)
    assert "did not take effect" in result.verdict
    assert ("gateway" in result.verdict) == (cause == "other TTL")


@pytest.mark.parametrize("intended", [None, PINGS, "5m+ping"])
def test_late_pings_are_the_cause_of_the_shortfall(intended):
    requests, late = generate_growing_requests("compaction"), "5m+ping:5m30s:3"
    log = build_changed_log(requests, "5m", late, "conv")
    result = sim.verify(log, changed_at=CHANGED_AT, policies=intended)
    assert (result.after.policy, result.intended_policy) == (late, PINGS)
    assert [(part.cause, part.count) for part in result.shortfalls] == [
        ("late pings", (log["output_tokens"] == 0).sum())
    ]
    assert_near_truth(result.realized_saving_usd, compute_true_saving(requests, "5m", late), result)
    assert_near_truth(
        result.predicted_saving_usd, compute_true_saving(requests, "5m", PINGS), result
    )


def test_hourly_pings_through_a_gateway_that_drops_the_ttl_raise_the_bill():
    requests, billed = generate_growing_requests("sparse"), "5m+ping:58m:3/5m"
    log = build_changed_log(requests, "5m", billed, "conv")
    result = sim.verify(log, changed_at=CHANGED_AT, policies="1h+ping:58m:3/5m")
    assert (result.after.policy, result.effect, list_causes(result)) == (
        billed,
        "none",
        ["other TTL"],
    )
    assert_near_truth(
        result.realized_saving_usd, compute_true_saving(requests, "5m", billed), result
    )


def test_pings_for_only_some_conversations_are_missing_pings():
    requests = generate_growing_requests("compaction")
    pinged, plain = ([r for r in requests if int(r.conversation[-1]) % 2 == bit] for bit in (0, 1))
    log = pl.concat([build_changed_log(pinged, "5m", PINGS), build_log(plain, "5m", "conv_id")])
    result = sim.verify(log.sort("time"), changed_at=CHANGED_AT)
    assert (result.effect, list_causes(result)) == ("partial", ["missing pings"])


def split_by_tenant(workload_name):
    """Return the requests of the most popular tenant, and those of the others."""
    requests = generate_growing_requests(workload_name)
    return [
        [r for r in requests if r.layers[-1].key.endswith("-0") == flag] for flag in (True, False)
    ]


@pytest.mark.parametrize("has_route_column", [False, True])
def test_partial_rollout_is_the_cause_of_the_shortfall(has_route_column):
    reached, missed = split_by_tenant("tenants_varied")
    parts = {
        "direct": build_changed_log(reached, "5m", "1h"),
        "proxy": build_log(missed, "5m", "conv_id"),
    }
    log = pl.concat(part.with_columns(pl.lit(name).alias("class")) for name, part in parts.items())
    log = log.sort("time") if has_route_column else log.sort("time").drop("class")
    result = sim.verify(log, changed_at=CHANGED_AT, policies="1h" if has_route_column else None)
    (shortfall,) = result.shortfalls
    assert (result.effect, result.intended_policy, shortfall.cause) == (
        "partial",
        "1h",
        "other TTL",
    )
    assert shortfall.count == len(parts["proxy"].filter(IS_LATER))
    assert shortfall.groups == (["proxy"] if has_route_column else [])
    assert result.rollout_share == pytest.approx(1 - shortfall.count / result.after.requests)
    assert_near_truth(result.realized_saving_usd, compute_true_saving(reached, "5m", "1h"), result)
    assert_near_truth(shortfall.usd, compute_true_saving(missed, "5m", "1h"), result)


def test_change_in_one_class_is_taken_as_a_policy_by_class():
    changed, unchanged = split_by_tenant("tenants_varied")
    parts = {
        "a": build_changed_log(changed, "5m", "1h"),
        "b": build_log(unchanged, "5m", "conv_id"),
    }
    log = pl.concat(part.with_columns(pl.lit(name).alias("class")) for name, part in parts.items())
    result = sim.verify(log.sort("time"), changed_at=CHANGED_AT)
    assert (result.after.policy, result.effect, result.shortfalls) == ("a=1h;b=5m", "full", [])
    assert "from 5m to 1h for a and 5m for b took effect" in result.verdict


def test_steady_mix_of_ttls_is_no_change():
    first, second = split_by_tenant("tenants_varied")
    log = pl.concat([build_log(first, "1h", "conv_id"), build_log(second, "5m", "conv_id")])
    result = sim.verify(log.sort("time"), changed_at=CHANGED_AT)
    assert (result.changed, result.realized_saving_usd) == (False, 0)
    assert "a mix of 5m" in result.verdict


def test_entries_that_are_evicted_early_are_stray_misses():
    requests = generate_growing_requests("compaction")
    # The later writes pay for 1h, and last for 5 minutes.
    tokens = pl.col("cache_write_5m_tokens")
    log = build_log(requests, "5m", "conv_id").with_columns(
        cache_write_1h_tokens=tokens * IS_LATER, cache_write_5m_tokens=tokens * ~IS_LATER
    )
    result = sim.verify(log, changed_at=CHANGED_AT)
    assert (result.effect, list_causes(result)) == ("full", ["stray misses"])
    assert result.realized_saving_usd < 0
    assert_near_truth(
        result.predicted_saving_usd, compute_true_saving(requests, "5m", "1h"), result
    )


def test_uncached_turns_without_ids_give_no_interval():
    log = build_changed_log(generate_growing_requests("sparse"), "5m", "none", "bare")
    result = sim.verify(log, changed_at=CHANGED_AT)
    assert result.realized_interval_usd is None
    assert "A conversation column would settle it" in result.verdict


@pytest.mark.parametrize(("hit_counts", "is_changed"), [((9, 11), False), ((2, 18), True)])
def test_retention_inferred_from_hits_changes_only_on_evidence(hit_counts, is_changed):
    rows = []
    for side, hit_count in zip((-1, 1), hit_counts, strict=True):
        for index in range(20):
            start, name = side * 120 * (index + 1), f"{side}-{index}"
            rows += [(start, name, 0, 0, 0), (start + 20, name, 5120 * (index < hit_count), 0, 0)]
    uncached = [5120 + 1280 * (row % 2) - read for row, (_, _, read, _, _) in enumerate(rows)]
    log = make_log(*rows, model="gpt-5.1", uncached_tokens=uncached)
    assert sim.verify(log, changed_at=CHANGED_AT).changed == is_changed
