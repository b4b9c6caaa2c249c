"""`verify` on logs that are solved by hand, and on input that it rejects."""

from datetime import timedelta

import polars as pl
import pytest

import sim
from sim.errors import InputError
from tests.support.billed_logs import make_billed_table
from tests.support.command import run_ttlsim
from tests.test_stored import CASES
from tests.verify.changed_logs import (
    CHANGED_AT,
    READ_USD,
    WRITE_1H_USD,
    WRITE_5M_USD,
    make_log,
)

ROWS = (
    (-20, "a", 0, 20_000, 0),
    (-1, "a", 0, 21_000, 0),
    (1, "a", 21_000, 0, 1000),
    (21, "a", 22_000, 0, 1000),
)
"""One conversation spans the change from 5m to 1h. Under 5m, only its last turn would miss."""
SAVING_USD = 22_000 * (WRITE_5M_USD - READ_USD) - 2000 * (WRITE_1H_USD - WRITE_5M_USD)
LOG = make_log(*ROWS)


def test_conversation_that_spans_the_change_has_no_cold_start():
    result = sim.verify(LOG, changed_at=CHANGED_AT)
    assert result.realized_saving_usd == pytest.approx(SAVING_USD)
    assert (result.before.requests, result.after.requests) == (2, 2)


def test_later_period_under_a_day_has_no_month():
    result = sim.verify(LOG, changed_at=CHANGED_AT)
    assert (result.savings_period, result.after.monthly_usd) == ("later period", None)
    assert "under a day" in result.verdict
    assert "a month" not in str(result).replace("a month's", "")


def test_prefix_that_only_the_earlier_part_reads_is_replayed():
    earlier = [(-30 + 2 * index, f"a{index}", 20_000, 100, 0) for index in range(1, 6)]
    later = [(70 + 30 * index, f"b{index}", 0, 20_100, 0) for index in range(4)]
    rows = [(-30, "a0", 0, 20_100, 0), *earlier, *later]
    result = sim.verify(make_log(*rows), changed_at=CHANGED_AT, policies="1h")
    usd_1h = 3 * 20_000 * READ_USD + 20_400 * WRITE_1H_USD
    assert result.predicted_saving_usd == pytest.approx(4 * 20_100 * WRITE_5M_USD - usd_1h)


def test_prefix_with_two_ttls_is_replayed_without_the_hits_of_the_longer():
    rows = [(-99, "a", 0, 20_100, 0), (-98, "b", 20_000, 100, 0)]
    rows += [(0, "c", 0, 0, 20_100), (30, "d", 20_000, 100, 0)]
    result = sim.verify(make_log(*rows), changed_at=CHANGED_AT)
    assert result.effect == "partial"
    assert result.old_policy_usd == pytest.approx(2 * 20_100 * WRITE_5M_USD)


def test_each_provider_has_its_own_verification():
    rows = [(minutes, "g", 0, 0, 0) for minutes in (-15, -5, 5)]
    other = make_log(*rows, model="gpt-5.2", uncached_tokens=2000)
    log = pl.concat([LOG, other], how="vertical_relaxed").sort("time")
    result = sim.verify(log, changed_at=CHANGED_AT, policies="1h")
    (part,) = result.other_providers
    assert result.realized_saving_usd == pytest.approx(SAVING_USD)
    assert (part.model, part.changed, part.after.requests) == ("gpt-5.2", False, 1)
    assert "gpt-5.2" in str(result)


def test_provider_on_one_side_only_is_named():
    other = make_log((5, "g", 0, 0, 0), model="gpt-5.2", uncached_tokens=2000)
    result = sim.verify(pl.concat([LOG, other], how="vertical_relaxed"), changed_at=CHANGED_AT)
    assert "gpt-5.2 are on one side of the change only" in result.verdict


def test_unpriced_earlier_request_makes_the_result_incomplete():
    unknown = make_log((-30, "z", 0, 5000, 0), model="unreleased-model")
    result = sim.verify(pl.concat([unknown, LOG]), changed_at=CHANGED_AT)
    assert not result.complete
    assert str(result).count("1 request has no known price") == 1
    assert "incomplete" in result.verdict


def test_since_and_until_limit_both_periods():
    window = {"since": CHANGED_AT - timedelta(minutes=5), "until": CHANGED_AT + timedelta(days=2)}
    result = sim.verify(LOG, changed_at=CHANGED_AT, **window)
    assert (result.before.requests, result.after.period_seconds) == (1, 2 * 86_400)
    assert result.realized_saving_usd == pytest.approx(SAVING_USD * 15)


def test_command_prints_a_result_that_loads(tmp_path):
    LOG.write_csv(path := tmp_path / "calls.csv")
    run = run_ttlsim("verify", path, "--changed-at", CHANGED_AT.isoformat(), "--json")
    (saved := tmp_path / "result.json").write_text(run.out, encoding="utf-8")
    assert sim.load(saved).realized_saving_usd == pytest.approx(SAVING_USD)
    assert sim.load(saved).to_frame()["policy"].to_list() == ["5m", "1h"]
    assert "--changed-at" in run_ttlsim("verify", path).err


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (LOG, {"changed_at": None}, "Give `changed_at=`"),
        (LOG, {"changed_at": "soon"}, "changed_at"),
        (LOG, {"changed_at": "2020-01-01"}, "No request is before"),
        (LOG, {"changed_at": "2030-01-01"}, "No request is after"),
        (LOG, {"policies": "5m,1h"}, "the one policy"),
        (LOG, {"policies": "billed"}, "the one policy"),
        (LOG, {"policies": "2h"}, "does not sell"),
        (LOG, {"model": "gpt-5.2"}, "another cache"),
        (LOG.select("time", prefix_tokens=5000), {}, "no billed usage"),
        (make_billed_table((0, "a", 0, 5000), (60, "a", 5000, 100)), {}, "needs a log with dates"),
        (CASES / "console-web-search.csv", {}, "totals only"),
        ("support-bot", {}, "needs a log"),
        (
            make_log(*ROWS, model=["gpt-5.2"] * 2 + ["claude-sonnet-4-5"] * 2),
            {},
            "different providers",
        ),
    ],
)
def test_invalid_input_raises_input_error(source, options, message):
    with pytest.raises(InputError, match=message):
        sim.verify(source, **{"changed_at": CHANGED_AT} | options)
