"""A report whose figures are computed by hand.

Each periodic scenario sends 3 requests an hour at 3x, or 2,160 a month. Under 1h, a request reads
100k tokens at $0.20 a million and outputs 10k at $20, which costs $0.22.
"""

import shlex

import pytest
from pytest import approx

import sim
from sim.limits import MAX_REPORT_WORKLOADS
from sim.results.report import FACTORS
from sim.units import format_usd
from sim.views.blocks import Table
from sim.views.pages.report_summary import build_workload_table
from sim.views.report.workload import build_workload_section
from tests.support.command import run_ttlsim
from tests.support.report_inputs import MARKUP_NAME, PRICES_ON

MONTHLY_USD = 2160 * 0.22
UNCACHED_MONTHLY_USD = 2160 * 0.60


def index_by_factor(levels):
    return dict(zip(FACTORS, levels, strict=True))


def test_workload_has_its_policy_bill_and_tier(report):
    assert [workload.name for workload in report.workloads] == ["quiet", MARKUP_NAME, "short.csv"]
    level = report.workloads[0].own
    assert (level.best, level.bill.usd, level.need.tier) == ("1h", approx(MONTHLY_USD), "start")
    assert report.workloads[0].decision == (
        "Cache prompts for 1 hour: the bill comes to about $475 a month at 3 times the traffic.",
        "That is $821 less than without caching, and it needs the provider's Start rate-limit "
        "tier.",
    )


def test_level_multiplies_the_scale_and_selects_its_policy(report):
    levels = index_by_factor(report.workloads[0].stops)
    assert [levels[f].bill.usd for f in (2, 3, 10)] == approx([MONTHLY_USD * f for f in (2, 3, 10)])
    assert [levels[f].need.tier for f in (1, 2, 3)] == ["start", "build", "scale"]
    assert [levels[f].best for f in (0.1, 1, 10)] == ["1h+ping", "1h", "5m"]


def test_base_level_equals_the_policy_table_and_the_capacity_table(report):
    for workload in report.workloads:
        level = workload.own
        row, load = workload.comparison.policy(level.best), workload.capacity.policy(level.best)
        assert level.best == workload.comparison.best
        assert level.bill.usd == (row.monthly_usd or row.cost_usd)
        assert (level.need.tier, level.need.get_peak("itpm")) == (load.tier_needed, load.peak_itpm)


def test_total_can_require_a_higher_tier_than_any_workload(report):
    total = report.own.need
    assert {workload.own.need.tier for workload in report.workloads} == {"start"}
    assert (total.tier, total.reason) == ("build", "spend")
    peaks = {pool.pool: pool.peak["otpm"] for pool in total.pools}
    assert peaks["claude-opus-5-5"] == 20_000
    assert peaks["claude-sonnet-5-5"] == report.workloads[2].own.need.get_peak("otpm")
    assert total.pools[0].headroom["otpm"] == approx(1 - 20_000 / 1_000_000)


def test_log_under_a_day_has_no_monthly_bill_and_makes_the_total_incomplete(report):
    log = report.workloads[2]
    assert not log.own.bill.monthly and "for this log" in log.decision[0]
    assert log.sweep and log.capacity and log.audit
    assert (report.own.bill.usd, report.own.bill.complete) == (approx(2 * MONTHLY_USD), False)
    assert "at least $950 a month" in report.decision[0]
    saving_usd = 2 * (UNCACHED_MONTHLY_USD - MONTHLY_USD)
    assert f"${saving_usd:,.0f} less than without" in report.decision[1]
    text = " ".join(str(report).split())
    assert "short.csv is under a day long" in text
    assert "at least $50.40 over the budget" in text


def test_level_with_too_few_conversations_is_omitted(report):
    levels = index_by_factor(report.workloads[2].stops)
    assert levels[0.1].bill is None and "too few conversations" in levels[0.1].note
    assert index_by_factor(report.total)[0.1].bill is None
    assert levels[0.5].bill.usd == approx(levels[1].bill.usd / 2)


def test_level_with_too_many_requests_is_omitted(monkeypatch):
    monkeypatch.setattr("sim.limits.MAX_LEVEL_REQUESTS", 20_000)
    levels = index_by_factor(sim.report(rate="6/h", runs=1, policies="5m,1h").total)
    assert levels[3].bill and levels[10].bill is None
    assert levels[10].note.endswith("Make a report with --scale 10.")


def test_command_is_quoted_and_has_no_absolute_path(report):
    assert shlex.split(report.command) == [
        *("ttlsim", "report", "quiet.toml", "my 'app'.toml", "short.csv", "--budget", "900"),
        *("--prices-on", PRICES_ON, "--scale", "3", "--runs", "3", "-o", "report.html"),
    ]


def test_page_is_small_and_has_no_absolute_path(page_file, input_directory):
    assert page_file.stat().st_size < 3e6 * 3 / MAX_REPORT_WORKLOADS
    assert str(input_directory) not in page_file.read_text(encoding="utf-8")


@pytest.mark.parametrize("options", [{"engine": "exact", "policies": "none,1h"}, {"runs": 3}])
def test_printed_command_writes_an_identical_page(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    first = sim.report(rate="6/h", output="first.html", **options)
    run = run_ttlsim(*shlex.split(first.command)[1:])
    assert (run.code, run.err.strip()) == (0, "Wrote report.html.")
    assert (tmp_path / "report.html").read_bytes() == (tmp_path / "first.html").read_bytes()


def test_closed_form_report_says_why_it_has_no_peaks():
    result = sim.report(rate="6/h", engine="exact", policies="none,1h")
    assert result.workloads[0].missing == {
        "capacity": "Peaks have no closed form. Use another --engine."
    }
    assert result.decision[1].endswith("the rate-limit tier is not known.")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["chat", "-o", "log.jsonl"], "End the name in .html"),
        (["chat", "-o", "nowhere/r.html"], "there is no directory"),
        (["chat", "chat", "-o", "r.html"], "named twice"),
        (["chat", "--tier", "gold", "-o", "r.html"], "not a known rate-limit tier"),
        (["chat", "--growth", "15", "-o", "r.html"], "with a percent sign"),
        (["chat", "--budget", "0", "-o", "r.html"], "--budget"),
        (["low-traffic", "--runs", "3", "--policy", "15m", "-o", "r.html"], "one that is sold"),
    ],
)
def test_invalid_input_exits_with_2_and_writes_nothing(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = run_ttlsim("report", *arguments)
    assert run.code == 2 and message in " ".join(run.err.split())
    assert list(tmp_path.iterdir()) == []


def test_sensitivity_rows_have_the_bills_of_the_what_ifs(report):
    workload = report.workloads[0]
    rows = {row.name: row for row in workload.sweep.sensitivity}
    what_ifs = {(row.parameter, row.value): row for row in workload.what_ifs}
    for name in ("rate", "prefix-tokens"):
        for bill, value in (rows[name].bills.half, "x0.5"), (rows[name].bills.double, "x2"):
            what_if = what_ifs[name, value]
            assert (bill.best, bill.monthly_usd) == (what_if.best, what_if.bill.usd)
    rate = rows["rate"]
    assert (rate.low, rate.high) == pytest.approx((0.2 * rate.own, 5 * rate.own))


def test_table_of_half_and_double_omits_the_parameters_of_the_what_ifs(report):
    subsections = build_workload_section(report.workloads[0]).subsections
    *_, table = (b for b in subsections["What could change the verdict"] if isinstance(b, Table))
    assert table.header == ["assumption", "at half", "now", "at double"]
    assert [row[0] for row in table.rows] == ["read price over input price"]
    what_if_table = subsections["The usual what-ifs"][1]
    assert ("The shared prompt halves", format_usd(2160 * 0.21), "-$21.60") in [
        row[:3] for row in what_if_table.rows
    ]


def test_headroom_is_against_the_tier_of_the_total_and_falls_as_traffic_grows(report):
    for levels in report.total, *(workload.stops for workload in report.workloads):
        requirements = [level.need for level in levels if level.need]
        assert {requirement.held_to for requirement in requirements} == {"build"}
        shares = [requirement.min_headroom[0] for requirement in requirements]
        assert shares == sorted(shares, reverse=True)
    levels = index_by_factor(report.workloads[0].stops)
    assert [levels[factor].need.min_headroom for factor in (1, 2, 10)] == [
        (approx(1 - factor * MONTHLY_USD / 1000), "spend") for factor in (1, 2, 10)
    ]


def test_log_under_a_day_leaves_the_forecast_out_with_a_reason(report, page_file):
    assert report.forecast is None
    assert report.missing["forecast"].startswith("short.csv covers under a day")
    assert "with --since and --until" in page_file.read_text()


def test_workload_table_names_the_baseline_of_each_saving(report):
    table = build_workload_table(report)
    assert table.header[2:5] == [
        "monthly bill",
        "saving vs today",
        "saving vs no caching",
    ]
    quiet, _, log, total = table.rows
    assert quiet == ("quiet", "Cache prompts for 1 hour", "$475.20", "unknown", "$820.80", "Start")
    assert log[2].endswith("for this log") and log[3] != "unknown"
    assert total == ("total", "", "$950.40+", "unknown", "$1,642", "Build")
    text = " ".join(str(report).split())
    assert "Today's settings of quiet and" in text and "quiet: cache prompts for 1 hour." in text


def test_saving_without_a_baseline_is_unknown():
    result = sim.report(rate="6/h", engine="exact", policies="5m,1h")
    (row,) = build_workload_table(result).rows
    assert row[3] == "unknown"
    assert "For a saving, add none" in str(result)
    assert "an option like --growth 15%" in result.to_html()
