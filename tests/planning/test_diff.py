"""The difference between two bills, its interval, and the gate."""

import polars as pl
import pytest

import sim
from sim.traffic import bundled
from tests.support.billed_logs import MODEL, make_billed_table
from tests.support.command import run_ttlsim
from tests.support.request_tables import generate_request_table

QUICK = {"runs": 1, "duration": "5d"}
EVEN = (
    "--rate",
    "1/min",
    "--cv",
    "0",
    "--prefix-tokens",
    "10k",
    "--model",
    MODEL,
    "--policy",
    "none",
)
"""43,200 requests a month at $0.03 each, or $1,296."""
SHORT_LOG = make_billed_table((0, "a", 0, 5000), (200, "a", 5000, 1000))


@pytest.fixture(scope="module")
def billed_log(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "billed.csv"
    generate_request_table(sim.Scenario.load("support-bot"), days=3, is_billed=True).write_csv(path)
    return path


def test_diff_of_source_with_its_copy_is_exactly_zero(billed_log, tmp_path):
    for source in bundled()["chat"], billed_log:
        (copy := tmp_path / source.name).write_bytes(source.read_bytes())
        result = sim.diff(source, copy, fail_above=0)
        assert (result.delta_usd, result.delta_interval_usd) == (0, (0, 0))
        assert not (result.best_changed or result.gate.exceeded)
        assert result.verdict.startswith("The bill does not change")


@pytest.mark.parametrize(
    ("limit", "exit_code"),
    [("9%", 3), ("10%", 0), ("150%", 0), ("129", 3), ("$129.60", 0), ("0", 3)],
)
def test_gate_exits_3_only_past_its_threshold(limit, exit_code):
    run = run_ttlsim("diff", *EVEN, "--set", "prefix-tokens=11k", "--fail-above", limit)
    assert run.code == exit_code
    assert "rises by $129.60 a month" in run.out


def test_saving_passes_the_gate():
    assert run_ttlsim("diff", *EVEN, "--set", "prefix-tokens=5k", "--fail-above", 0).code == 0


def test_each_side_runs_todays_policy_or_else_its_best(billed_log):
    on_log, on_scenario = sim.diff(billed_log), sim.diff("support-bot", overrides="rate=x0.001")
    assert (on_log.baseline.policy, on_log.candidate.policy) == ("billed", "billed")
    assert on_log.baseline.monthly_usd == sim.compare(billed_log).policy("billed").monthly_usd
    for side, scale in (on_scenario.baseline, 1), (on_scenario.candidate, 0.001):
        expected = sim.compare("support-bot", scale=scale)
        assert (side.policy, side.best) == (expected.best, expected.best)
        assert side.monthly_usd == pytest.approx(expected.featured.monthly_usd)
    assert on_scenario.best_changed
    assert "The best policy changes from" in on_scenario.verdict


def test_two_policies_give_the_saving_that_compare_states():
    result, expected = (
        sim.diff("support-bot", policies="1h,5m"),
        sim.compare("support-bot", policies="1h,5m"),
    )
    assert result.delta_usd == pytest.approx(expected.saving_usd)
    assert result.delta_interval_usd == pytest.approx(expected.saving_interval_usd)


def test_model_override_changes_only_the_candidate():
    result = sim.diff(SHORT_LOG, overrides="model=opus-4.5")
    assert (result.baseline.model, result.candidate.model) == (MODEL, "claude-opus-4-5")
    assert result.candidate.cost_usd == pytest.approx(result.baseline.cost_usd * 5 / 3)


def test_token_classes_add_up_and_the_largest_change_is_named():
    result = sim.diff("chat", overrides="think-time=x4", policies="5m", **QUICK)
    by_class = result.delta_by_class_usd
    assert sum(by_class.values()) == pytest.approx(result.delta_usd)
    assert by_class["read"] < 0 < by_class["write"]
    assert "The largest change is in cache writes" in result.verdict


def test_common_random_numbers_narrow_the_interval_on_think_time(tmp_path):
    sim.compare("coding-agent", policies="1h").save(saved := tmp_path / "baseline.json")
    options = {"overrides": "think-time=x1.2", "policies": "1h"}
    paired, unpaired = (
        sim.diff("coding-agent", **options),
        sim.diff(saved, "coding-agent", **options),
    )
    assert paired.delta_usd == pytest.approx(unpaired.delta_usd)
    (low, high), (wide_low, wide_high) = paired.delta_interval_usd, unpaired.delta_interval_usd
    assert 0 < low < paired.delta_usd < high < low + (wide_high - wide_low) / 5


@pytest.mark.parametrize("override", ["prefix-tokens=x2", "rate=x1.5"])
def test_interval_covers_the_closed_form(override):
    options = {"rate": "6/h", "overrides": override, "policies": "5m"}
    expected = sim.diff(engine="exact", **options).delta_usd
    intervals = [sim.diff(seed=seed, runs=3, **options).delta_interval_usd for seed in range(20)]
    assert sum(low <= expected <= high for low, high in intervals) >= 17


def test_saved_results_serve_as_the_baseline(billed_log, tmp_path):
    for source in billed_log, "chat":
        for result in sim.compare(source), sim.diff(source):
            result.save(path := tmp_path / "saved.json")
            assert sim.diff(path, source).delta_usd == sim.diff([result, source]).delta_usd == 0


def test_saved_baseline_with_other_prices_is_flagged():
    result = sim.diff(sim.compare(SHORT_LOG, discount="50%"), SHORT_LOG)
    assert "other prices for the same model" in str(result)


def test_mixed_log_includes_every_provider():
    other = make_billed_table((50, "b", 0, 0), model="gpt-5.1", uncached_tokens=1000)
    log = pl.concat([SHORT_LOG, other], how="vertical_relaxed")
    assert sim.diff(log).baseline.cost_usd == pytest.approx(sim.audit(log).cost_usd)


def test_logs_under_a_day_are_compared_by_their_own_cost():
    longer = make_billed_table((0, "a", 0, 10_000), (200, "a", 10_000, 2000))
    result = sim.diff(SHORT_LOG, longer, fail_above="50%")
    assert (result.baseline.monthly_usd, result.gate.exceeded) == (None, True)
    assert result.delta_usd == pytest.approx(6000 * 3.75e-6 + 5000 * 0.3e-6)
    assert "a month" not in result.verdict


def test_markdown_has_the_table_and_keeps_names_as_text(tmp_path):
    name = "<img src=x> @team [a](http://b) | *c*"
    path = tmp_path / "a.toml"
    path.write_text(f'name = "{name}"\n' + bundled()["chat"].read_text(encoding="utf-8"))
    run = run_ttlsim(
        "diff", path, "--set", "turns=x2", "--runs", 1, "--markdown", "--fail-above", "5%"
    )
    assert run.code == 3
    assert "| a month | baseline | candidate | change |\n| :-- | --: | --: | --: |" in run.out
    assert "\\<img src=x\\> @\u2060team \\[a\\](http\u2060://b) \\| \\*c\\*" in run.out


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        (["chat"] * 3, {}, "at most one candidate"),
        (["chat"], {"policies": "none,5m,1h"}, "one for each"),
        (["chat"], {"fail_above": "lots"}, "is not a share like 5%"),
        (["chat"], {"fail_above": -5}, "is not a share like 5%"),
        ([SHORT_LOG], {"fail_above": 200}, "no monthly bill"),
        ([SHORT_LOG, "chat"], {}, "under a day long"),
        ([sim.compare(SHORT_LOG)], {"overrides": "think-time=x2"}, "holds no traffic"),
        ([sim.audit(SHORT_LOG), SHORT_LOG], {}, "lacks the bill to compare"),
    ],
)
def test_invalid_diff_names_its_cause(sources, options, message):
    with pytest.raises(sim.InputError, match=message):
        sim.diff(sources, **options)


def test_chart_has_a_bar_of_each_bill():
    result = sim.diff(SHORT_LOG, overrides="model=opus-4.5")
    bars = sim.charts.figure(result).axes[0].patches
    widths = [sum(bar.get_width() for bar in bars[row::2]) for row in (0, 1)]
    assert widths == pytest.approx([result.baseline.cost_usd, result.candidate.cost_usd])


def test_saved_result_of_named_policies_is_compared_under_its_own():
    saved = sim.compare("support-bot", policies="5m,1h", **QUICK)
    for baseline in saved, sim.diff("support-bot", policies="1h", **QUICK):
        result = sim.diff(baseline, "support-bot", **QUICK)
        assert (result.candidate.policy, result.delta_usd, result.best_changed) == ("1h", 0, False)


def test_move_to_another_cache_compares_the_best_policies(billed_log):
    result = sim.diff(billed_log, overrides="model=gpt-5.1")
    for side in result.baseline, result.candidate:
        assert side.policy == side.best != "billed"


def test_headline_names_a_change_of_policy():
    result = sim.diff(SHORT_LOG, policies="5m,1h")
    assert "That includes a change of policy, from 5m to 1h." in result.verdict


def test_negligible_override_on_a_log_without_write_counts_moves_nothing(data):
    result = sim.diff(data / "billed/codex-cyspbot", overrides="think-time=x1.0001")
    assert max(map(abs, result.delta_by_class_usd.values())) < 1e-3 * result.baseline.bill_usd


def test_saved_result_can_be_the_candidate():
    result = sim.diff(SHORT_LOG, sim.compare(SHORT_LOG, discount="50%"))
    assert result.delta_usd == pytest.approx(-result.baseline.cost_usd / 2)
