"""The published keep-alive costs, and the benchmarks behind docs/validation.md."""

import pytest
from pytest import approx

import sim
from benchmarks.validation import keep_alive, transcripts
from sim.prices import PriceBook


@pytest.mark.parametrize(
    ("idle_seconds", "policy", "includes_first_write", "measured_usd"),
    [
        (600, "5m", True, 0.667),
        (600, "5m+ping:30s:19", True, 0.867),
        (600, "5m+ping:4m:2", True, 0.414),
        (1800, "5m", False, 0.333),
        (1800, "5m+ping:4m:7", False, 0.214),
    ],
)
def test_simulated_keep_alive_cost_is_within_2_percent_of_the_measured(
    tmp_path, idle_seconds, policy, includes_first_write, measured_usd
):
    """From Khailo, arXiv 2607.19214."""
    (path := tmp_path / "trial.csv").write_text(
        f"time,prefix_tokens\n0,88920\n{idle_seconds},88920\n"
    )
    result = sim.compare(path, model=keep_alive.MODEL, prices_on=keep_alive.DATE, policies=policy)
    excluded_usd = 0 if includes_first_write else 88_920 * 3.75 / 1e6
    assert result.policy(policy).cost_usd - excluded_usd == approx(measured_usd, rel=0.02)


def test_simulated_keep_alive_trials_match_their_bills(data):
    paths = sorted((data / "billed/keepalive-experiment").glob("v2int*.jsonl"))
    trials = list(keep_alive.simulate_trials(paths))
    assert {trial.policy for trial in trials} >= {"5m", "5m+ping:240s:2", "5m+ping:30s:19"}
    assert [t.predicted_usd for t in trials] == approx([t.billed_usd for t in trials], rel=0.002)


def test_published_backtest_is_that_of_audit(data):
    directory = data / "billed/cc-backend"
    published = transcripts.LogPredictions.from_path(directory, PriceBook())
    backtest = sim.audit(directory).backtest
    assert published.predicted_usd.sum() == approx(backtest.predicted_usd)
    assert backtest.predicted_usd == approx(backtest.billed_usd, rel=0.02)
    assert backtest.median_error < 0.05
