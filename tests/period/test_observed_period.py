"""A log's month comes from the time that it observed, weighted by hour of the week."""

import numpy as np
import polars as pl
import pytest
from pytest import approx

import sim
from sim.analysis.period.observed import find_observed_period
from sim.logs import Log
from sim.units import DAY, HOUR, MINUTE, MONTH, SECOND
from sim.workload import Workload
from tests.support.billed_logs import load_traffic
from tests.support.period_logs import (
    CONSUMER,
    MONDAY_US,
    OFFICE,
    REQUEST_USD,
    compute_true_month,
    draw_sporadic_times,
    draw_times,
    make_log,
    price_uncached,
)

RATE = 20
REGULAR = MONDAY_US + np.arange(109) * 40 * MINUTE
OFFICE_WEEK = MONDAY_US + np.add.outer(np.arange(5) * DAY, np.arange(18, 35) * 30 * MINUTE).ravel()
OUTLIERS = {
    "1970": [0],
    "far future": [MONDAY_US + 25_000 * DAY],
    "ten days earlier": [MONDAY_US - 10 * DAY],
    "several": [0, 0, 9000 * DAY, MONDAY_US - 40 * DAY, MONDAY_US + 90 * DAY],
}


def find_period(times_us):
    return find_observed_period(Log(Workload.build(times_us, 1000, origin=0), ()))


def remove_days(times_us, start_day, end_day):
    days = (times_us - MONDAY_US) / DAY
    return times_us[(days < start_day) | (days >= end_day)]


def compare_ttls(times_us, **options):
    return sim.compare(make_log(times_us), policies="none,5m,1h", **options)


@pytest.mark.parametrize("outliers", OUTLIERS.values(), ids=OUTLIERS)
def test_outliers_stay_in_the_bill_and_leave_the_month_and_the_verdict_unchanged(outliers):
    expected, result = compare_ttls(REGULAR), compare_ttls(np.append(REGULAR, outliers))
    for row, expected_row in zip(result.policies, expected.policies, strict=True):
        assert row.monthly_usd == approx(expected_row.monthly_usd, rel=0.01)
    assert result.policy("none").cost_usd == approx((109 + len(outliers)) * REQUEST_USD)
    assert (result.best, result.tie) == ("1h", False)
    assert result.assumptions.rate_per_hour == approx(1.5, rel=0.01)
    assert result.assumptions.period_seconds == 3 * DAY / SECOND
    assert "dated far from the rest" in result.verdict
    assert " ".join(result.to_text(verbose=True).split()).count("dated far from the rest") == 1


def test_outlier_days_before_a_two_day_log_is_left_out():
    assert find_period(np.append(MONDAY_US - 5 * DAY, REGULAR[:72])).outlier_count == 1


def test_idle_wednesday_and_thursday_in_one_round_the_clock_week_are_a_hole():
    week = MONDAY_US + np.arange(7 * 36) * 40 * MINUTE
    assert find_period(remove_days(week, 2, 4)).observed_us == approx(5 * DAY, rel=0.02)


def test_unix_time_zero_among_dates_is_an_outlier():
    log = pl.DataFrame({"time": np.append(0, REGULAR // SECOND), "prefix_tokens": 10_000})
    assert "1 request dated far from the rest" in sim.compare(log).verdict


def test_outlier_does_not_give_a_short_log_a_month():
    assert price_uncached(np.append(REGULAR[:5], 0)).monthly_usd is None


def test_hole_is_left_out_of_the_rate_and_still_expires_the_cache():
    result = compare_ttls(np.append(REGULAR, REGULAR + 17 * DAY))
    assert result.policy("1h").cost_usd == approx(2 * compare_ttls(REGULAR).policy("1h").cost_usd)
    assert result.policy("none").monthly_usd == approx(compute_true_month(1.5), rel=0.01)
    assert "a hole of 14 days" in result.verdict


@pytest.mark.parametrize("profile", [None, OFFICE, CONSUMER], ids=["flat", "office", "consumer"])
@pytest.mark.parametrize(
    ("days", "holes"),
    [
        *(((4, 8), []), ((0, 9), []), ((4, 13), []), ((0, 16), [])),
        *(((0, 35), [(9, 19)]), ((0, 30), [(8, 12)]), ((0, 70), [(10, 24), (40, 50)])),
    ],
    ids=str,
)
def test_month_is_right_for_any_window_and_holes(profile, days, holes):
    times = draw_times(RATE, *days, profile)
    for hole in holes:
        times = remove_days(times, *hole)
    assert price_uncached(times).monthly_usd == approx(compute_true_month(RATE), rel=0.04)


@pytest.mark.parametrize("utc_offset_hours", [0, -8, 9])
def test_office_week_has_idle_weekends_and_a_range_that_covers_busy_ones(utc_offset_hours):
    row = price_uncached(OFFICE_WEEK - utc_offset_hours * HOUR)
    daily_usd = 17 * REQUEST_USD
    assert row.monthly_usd == approx(daily_usd * 30 * 5 / 7, rel=0.01)
    assert row.forecast.p5_usd < row.monthly_usd < daily_usd * 30 <= row.forecast.p95_usd


def test_range_of_a_log_without_a_weekend_covers_an_idle_one():
    times = draw_times(RATE, 0, 3)
    row = price_uncached(times, budget=0.85 * compute_true_month(RATE))
    assert row.monthly_usd == approx(compute_true_month(RATE), rel=0.05)
    assert row.forecast.p5_usd <= row.monthly_usd * 5 / 7
    assert 0.5 < row.forecast.chance_over_budget < 0.9


def test_daily_job_counts_a_day_for_each_run():
    batch = np.arange(50) * 10 * SECOND
    times = MONDAY_US + 3 * HOUR + np.add.outer(np.arange(7) * DAY, batch).ravel()
    assert price_uncached(times).monthly_usd == approx(30 * 50 * REQUEST_USD)


def test_weekends_do_not_widen_the_range_beyond_the_calendar():
    month = price_uncached(draw_times(100, 0, 28, OFFICE)).forecast
    weekday_usd = compute_true_month(100) / 30 * 7 / 5
    assert (month.p5_usd, month.p95_usd) == approx((20 * weekday_usd, 22 * weekday_usd), rel=0.02)


def test_sporadic_logs_keep_their_time():
    logs = [draw_sporadic_times(seed) for seed in range(200)]
    kept = [find_period(times).months == approx(np.ptp(times) / MONTH) for times in logs]
    assert np.mean(kept) >= 0.99


@pytest.mark.parametrize("weekdays", [[0, 1, 2, 3, 4], [5, 6], [0, 1, 2, 3, 6], [2]], ids=str)
@pytest.mark.parametrize("week_count", [2, 5])
def test_days_that_are_idle_every_week_are_no_holes(weekdays, week_count):
    times = draw_times(RATE, 0, 7 * week_count)
    times = times[np.isin((times - MONDAY_US) // DAY % 7, weekdays)]
    period = find_period(times)
    assert period.observed_us == np.ptp(times)
    assert period.months == approx(7 * week_count / 30, rel=0.02)


def test_compact_clock_keeps_the_order_and_maps_back_to_the_logged_times():
    times = remove_days(draw_times(RATE, 0, 60), 10, 35)
    times = np.sort(np.append(times, [*OUTLIERS["several"], MONDAY_US + 22 * DAY]))
    period = find_period(times)
    compact = period.clock.shift_rows(times)
    assert period.outlier_count == 6
    assert np.all(np.diff(compact) > 0)
    assert np.array_equal(period.clock.to_logged_time(compact), times)
    assert (period.start, period.end) == (compact[0], compact[-1])
    assert np.ptp(compact) < 43 * DAY


def test_scaled_copies_stay_within_the_observed_period():
    times = draw_times(2, 0, 7)
    expected, result = (compare_ttls(t, scale=10) for t in (times, np.append(times, 0)))
    assert result.policy("5m").monthly_usd == approx(expected.policy("5m").monthly_usd, rel=0.05)


def test_replicates_of_a_log_with_a_hole_have_equal_sizes():
    log = make_log(np.append(remove_days(draw_times(RATE, 0, 30), 8, 18), 0))
    sizes = np.bincount(load_traffic(log).get_slice(0).replicate_index)
    assert sizes == approx(np.full(20, 24 * RATE), rel=0.15)


def test_other_studies_have_the_same_rate_and_state_the_outlier():
    log, options = make_log(np.append(REGULAR, 0)), {"policies": "5m,1h"}
    capacity, sweep = sim.capacity(log, **options), sim.sweep(log, points=2, **options)
    assert capacity.featured.monthly_usd == sim.compare(log, **options).featured.monthly_usd
    assert sweep.axis.own == approx(1.5, rel=0.01)
    for result in capacity, sweep, sim.timeline(log):
        assert "dated far from the rest" in " ".join(str(result).split())


def test_request_bills_keep_the_logged_dates(tmp_path):
    times = np.concatenate([[0], REGULAR, REGULAR + 17 * DAY])
    price_uncached(times, requests=tmp_path / "bills.csv")
    written = pl.read_csv(tmp_path / "bills.csv", try_parse_dates=True)["time"]
    assert written.dt.epoch("us").to_list() == times.tolist()


def test_requests_after_a_hole_pay_the_prices_of_their_own_date():
    # The price of o3 fell by four fifths on 2025-06-10.
    times = np.append(REGULAR, REGULAR + 17 * DAY) - 364 * DAY
    log = make_log(times).with_columns(model=pl.lit("o3"))
    assert sim.compare(log, policies="none").featured.cost_usd == approx(109 * (0.1 + 0.02))
