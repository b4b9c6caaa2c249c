"""The explorer's stages end at the figures of `compare`, `forecast` and `diff`."""

import threading
from contextvars import copy_context

import pytest

import sim
from sim.cancellation import StudyCancelledError, cancel_on_exit
from sim.config import ReportConfig
from sim.parallel import SERIAL, Workers
from sim.studies.explore.stages import Stage, WorkloadResults
from sim.studies.explore.totals import compute_change, sum_answers
from sim.studies.forecast.growth import list_scales
from sim.studies.forecast.study import build_growth_forecast
from sim.studies.levels.workloads import load_workloads
from tests.support.explorer_logs import format_week_log
from tests.support.report_inputs import format_billed_table


def load_workload(source, **options):
    (workload,) = load_workloads(ReportConfig(source, **options))
    return workload


def search_workload(source, **options):
    return WorkloadResults().advance_to(Stage.SEARCHED, load_workload(source, **options), SERIAL)


def list_bills(comparison):
    return {row.policy: row.monthly_usd for row in comparison.policies}


@pytest.fixture(params=["support-bot", "coding-agent", "log"])
def source(request, tmp_path):
    (path := tmp_path / "week.csv").write_text(format_week_log())
    return path if request.param == "log" else request.param


def test_every_stage_states_the_bills_of_compare(source):
    expected, results, workload = sim.compare(source), WorkloadResults(), load_workload(source)
    for stage in Stage:
        comparison = results.advance_to(stage, workload, Workers()).comparison
        bills = list_bills(comparison)
        assert {"none", "5m", "1h"} <= bills.keys()
        assert bills == pytest.approx({name: list_bills(expected)[name] for name in bills})
        assert comparison.best_single_ttl == expected.best_single_ttl
        assert comparison.best == expected.best or stage == Stage.SINGLE_TTLS
    assert comparison.setup == expected.setup


def test_large_scenario_is_sampled_first_and_then_equals_compare():
    overrides = {"rate": "x20"}
    results, workload = WorkloadResults(), load_workload("chat", overrides=overrides)
    sampled, final = (results.advance_to(Stage(n), workload, Workers()) for n in (2, 3))
    expected_usd = sim.compare("chat", overrides=overrides, policies="1h").policy("1h").monthly_usd
    assert (sampled.stage, final.stage) == (Stage.SAMPLE_SEARCHED, Stage.SEARCHED)
    assert sampled.bills["1h"].bill.usd == pytest.approx(expected_usd, rel=0.05)
    assert final.bills["1h"].bill.usd == pytest.approx(expected_usd)


def test_months_are_previewed_closely_and_end_at_the_forecast(source):
    results, workload, scales = WorkloadResults(), load_workload(source), list_scales(1.0, 0.5, 3)
    results.advance_to(Stage.SEARCHED, workload, SERIAL)
    preview = results.preview_months(workload, scales, SERIAL)
    final = build_growth_forecast([results.run_months(workload, scales, Workers())], 0.5, 900)
    assert final.months == sim.forecast(source, growth="50%", months=3, budget=900).months
    previewed_usd = build_growth_forecast([preview], 0.5, None).total_usd
    assert previewed_usd == pytest.approx(final.total_usd, rel=0.15)


def test_previewed_curves_name_no_best_policy():
    results, workload = WorkloadResults(), load_workload("support-bot")
    results.advance_to(Stage.SINGLE_TTLS, workload, SERIAL)
    preview = results.preview_sweep(workload)
    assert (preview.policies, preview.best, preview.own) == (["none", "5m", "1h"], [], None)
    assert [interval.policy for interval in preview.best_single_ttl] == ["5m", "1h"]


def test_change_equals_diff():
    overrides = {"think-time": "x2"}
    expected = sim.diff("support-bot", overrides=overrides)
    sides = [search_workload("support-bot")], [search_workload("support-bot", overrides=overrides)]
    change = compute_change(*sides)
    assert change.usd == pytest.approx(expected.delta_usd)
    assert change.interval_usd == pytest.approx(expected.delta_interval_usd)


def test_change_with_todays_settings_equals_diff_on_a_log(tmp_path):
    (path := tmp_path / "week.csv").write_text(format_week_log())
    overrides = {"think-time": "x2"}
    change = compute_change([search_workload(path)], [search_workload(path, overrides=overrides)])
    assert change.current_usd == pytest.approx(sim.diff(path, overrides=overrides).delta_usd)
    assert 0 < change.usd < change.current_usd


def test_log_with_a_skipped_row_gives_a_lower_bound(tmp_path):
    rows = format_week_log().splitlines()
    (path := tmp_path / "week.csv").write_text("\n".join([*rows, rows[1][:40]]))
    answers = [search_workload(path)]
    assert not sum_answers(answers).best.complete
    assert not compute_change(answers, answers).is_complete


def test_curves_are_previewed_for_a_variant_that_skipped_the_first_stage():
    results, workload = WorkloadResults(), load_workload("low-traffic")
    results.advance_to(Stage.SEARCHED, workload, SERIAL)
    assert results.preview_sweep(workload).policies == ["none", "5m", "1h"]


def test_total_equals_compare_on_both_scenarios():
    expected = sim.compare(["chat", "low-traffic"])
    totals = sum_answers([search_workload("chat"), search_workload("low-traffic")])
    assert totals.best.usd == pytest.approx(expected.featured.monthly_usd)
    assert totals.single_ttls["5m"].usd == pytest.approx(expected.policy("5m").monthly_usd)


def test_short_log_makes_a_total_incomplete_and_has_no_monthly_change(tmp_path):
    (path := tmp_path / "short.csv").write_text(format_billed_table())
    short, monthly = search_workload(path), search_workload("low-traffic")
    total = sum_answers([monthly, short]).best
    assert (total.usd, total.complete) == (sum_answers([monthly]).best.usd, False)
    assert compute_change([monthly], [short]) is None


@pytest.mark.parametrize(("name", "best"), [("support-bot", "1h/5m"), ("batch-fan-out", "5m")])
def test_no_pings_leaves_extra_requests_out_of_the_search(name, best):
    result = sim.compare(name, no_pings=True)
    assert (result.best, result.featured.pings) == (best, 0)
    assert "Pings and pre-warming were left out" in result.to_text()


def test_cancelled_study_stops_in_its_worker_threads():
    started, cancelled, finished = threading.Event(), threading.Event(), []

    def run_step(_):
        started.set()
        cancelled.wait()
        finished.append(sim.compare("low-traffic"))

    def run_study():
        with pytest.raises(StudyCancelledError):
            list(Workers().map(run_step, range(4)))
        finished.append("cancelled")

    with cancel_on_exit():
        thread = threading.Thread(target=copy_context().run, args=[run_study])
        thread.start()
        started.wait()
    cancelled.set()
    thread.join()
    assert finished == ["cancelled"]
