"""The study as a whole: its agreement with `compare`, its peaks, its errors and its output."""

import pytest

import sim
from sim.results.capacity import MEASURES, Capacity
from sim.traffic import bundled
from sim.units import format_count
from tests.support.command import run_ttlsim


def assert_bills_are_those_of_compare(result, comparison):
    assert (result.best, result.best_single_ttl) == (comparison.best, comparison.best_single_ttl)
    rows = [row for row in comparison.policies if row.runnable or row.policy == "billed"]
    for load, row in zip(result.policies, rows, strict=True):
        assert (load.policy, load.resolved) == (row.policy, row.resolved)
        assert (load.cost_usd, load.monthly_usd) == (row.cost_usd, row.monthly_usd)
        month = row.forecast
        assert load.monthly_interval_usd == (month and (month.p5_usd, month.p95_usd))


def assert_peaks_are_consistent(result):
    for row in result.policies:
        assert row.peak_itpm <= row.cold_peak_itpm
        for pool in row.pools:
            assert pool.peak["itpm"] <= pool.cold_peak_itpm
            if result.assumptions.runs == 1:
                assert {name: max(getattr(pool.load, name)) for name in MEASURES} == pool.peak
                assert max(pool.cold_restart.itpm) == pool.cold_peak_itpm
    assert f" {format_count(result.featured.peak_itpm)} input " in result.verdict


@pytest.mark.parametrize("scale", [0.3, 1, 3])
@pytest.mark.parametrize("source", [*bundled(), ["support-bot", "chat"]], ids=str)
def test_scenario_has_the_bills_of_compare_and_one_peak(source, scale):
    options = {"scale": scale, "duration": "3d", "runs": 1 if scale == 1 else 3}
    result = sim.capacity(source, **options)
    assert_bills_are_those_of_compare(result, sim.compare(source, **options))
    assert_peaks_are_consistent(result)


@pytest.mark.parametrize("scale", [0.3, 1, 3])
def test_billed_log_has_the_bills_of_compare_and_one_peak(data, scale):
    source = data / "billed" / "entire-cli"
    result = sim.capacity(source, scale=scale)
    assert_bills_are_those_of_compare(result, sim.compare(source, scale=scale))
    assert_peaks_are_consistent(result)


@pytest.mark.parametrize("options", [{"expiry": "fixed"}, {"duration": "2m", "runs": 50}])
def test_cold_peak_is_at_least_the_peak_with_fixed_expiry_or_overlapping_restarts(options):
    options = {"duration": "1d", "runs": 1} | options
    assert_peaks_are_consistent(sim.capacity("chat", scale=10, policies="5m,1h", **options))


@pytest.mark.parametrize("runs", [1, 3])
def test_chart_titles_state_the_peaks_of_the_table(runs):
    result = sim.capacity("coding-agent", scale=3, duration="7d", runs=runs)
    peaks = result.featured.peak_itpm, result.featured.cold_peak_itpm
    for ax, peak in zip(sim.charts.figure(result).axes, peaks, strict=True):
        assert f"peaks at {format_count(peak)} input" in " ".join(ax.get_title("left").split())
        if runs == 1:
            assert max(ax.patches[0].get_data().values) == peak
        else:
            assert list(ax.lines[0].get_ydata()) == [peak, peak]
        assert format_count(peak) in str(result)


def test_verdict_gives_the_cheapest_single_ttl_before_the_best_policy():
    result = sim.capacity("support-bot", duration="2d", runs=3)
    assert result.verdict.startswith("Of no caching, 5m and 1h, 1h is the cheapest: about $")
    assert f"({result.best})" in result.verdict
    assert Capacity.from_dict(result.to_dict()) == result


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tier": "gold"}, "`tier=`: 'gold' is not a known"),
        ({"tier": "start", "model": "gpt-5"}, "are not known"),
        ({"itpm": "lots"}, "`itpm=`: 'lots' is not a count"),
        ({"rpm": 0}, "`rpm=`: A limit must be above 0"),
        ({"target": "5"}, "`target=`: '5' is not a share"),
        ({"engine": "exact"}, "no closed form"),
        ({"policies": "hindsight"}, "sends no requests"),
    ],
)
def test_invalid_option_raises_input_error(options, message):
    with pytest.raises(sim.InputError, match=message):
        sim.capacity(runs=1, **options)


def test_command_prints_a_page_or_json():
    command = ["capacity", "document-qa", "--policy", "none,5m", "--runs", "1", "--itpm", "200k"]
    page = run_ttlsim(*command).out
    assert "5m is the cheaper" in page and "Against 200k ITPM" in page
    assert max(map(len, page.splitlines())) <= 80
    row = run_ttlsim(*command, "--json").parse_json()["policies"][0]
    # Direct runs of `none` throttle 1.2% even at a hundredth of this traffic.
    assert row["throttled_share"] > 0.01 and row["max_scale"] == 0
