import shlex

import pytest

from sim.cli.app import app
from sim.traffic import Scenario, bundled
from tests.support.command import run_ttlsim

COMMANDS = [command.name for command in app.registered_commands]


def test_json_has_the_documented_keys():
    result = run_ttlsim("compare", "--rate", "6/h", "--prefix-tokens", "10k", "--json").parse_json()
    assert {"format", "requests", "best", "policies", "prices", "assumptions", "seed"} <= {*result}
    row = result["policies"][0]
    documented = (
        "policy cost_usd input_cost_usd monthly_usd hit_rate tokens pings cost_interval_usd"
    )
    assert {*documented.split()} <= {*row}
    assert {*row["tokens"]} == {"uncached", "read", "write", "write_by_ttl", "output"}
    assert (result["format"], row["tokens"]["write_by_ttl"]) == (1, {"5m": 0, "1h": 0})


@pytest.mark.parametrize("line", ["models", "scenarios", *(f"compare {n}" for n in bundled())])
def test_output_fits_80_columns(line):
    run = run_ttlsim(*line.split())
    assert run.code == 0
    assert max(map(len, run.out.splitlines())) <= 80


@pytest.mark.parametrize("command", COMMANDS)
def test_every_help_has_an_example(command):
    assert f"Example: ttlsim {command}" in run_ttlsim(command, "--help").out


def test_printed_scenario_loads_as_the_bundled_one(tmp_path):
    (tmp_path / "chat.toml").write_text(run_ttlsim("scenarios", "chat").out)
    assert Scenario.load(tmp_path / "chat.toml") == Scenario.load("chat")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("suport-bot", "Did you mean support-bot"),
        ("missing.csv", "missing.csv is not a file"),
        ("chat --model opus-9.9", "Did you mean claude-opus"),
        ("chat --policy 5m/1h", "1h cannot follow 5m"),
        ("chat --policy billed", "needs a log with usage"),
        ("chat --policy nobody=5m", "no class is 'nobody'"),
        ("chat --rate 6/h", "use --scale"),
        ("chat --engine exact", "closed form"),
        ("--rate fast", "--rate: 'fast' is not a rate"),
        ("--prefix-tokens -5", "--prefix-tokens"),
        ("--first-token soon", "--first-token"),
        ("--duration 0s", "--duration"),
        ("--scale 0", "--scale"),
        ("--scale nan", "--scale"),
        ("--runs 0", "--runs"),
        ("--seed -1", "--seed"),
        ("--cv -1", "cv"),
        ("--expiry never", "'sliding' or 'fixed'"),
        ("--discount 20", "like 20%"),
        ("--prices-on yesterday", "--prices-on"),
        ("--rate 1M/s", "the limit"),
        ("--rate 0.00001/h --duration 1m --runs 1", "No request arrives"),
        ("--column time", "--column needs a log"),
    ],
)
def test_invalid_input_exits_2_with_the_cause_and_overwrites_nothing(line, message, tmp_path):
    bill = tmp_path / "bill.csv"
    bill.write_text("kept")
    extra = [] if "exact" in line else ["--requests", bill]
    run = run_ttlsim("compare", *shlex.split(line), *extra)
    assert (run.code, run.out) == (2, "")
    assert message in run.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


@pytest.mark.parametrize("source", ["log.csv", "."])
def test_input_is_never_overwritten(source, tmp_path):
    log = tmp_path / "log.csv"
    log.write_text("time\n0\n")
    run = run_ttlsim("compare", tmp_path / source, "--prefix-tokens", "1k", "--requests", log)
    assert (run.code, log.read_text()) == (2, "time\n0\n")


def test_column_mapping_without_a_header_is_rejected(tmp_path):
    (tmp_path / "log.csv").write_text("time\n0\n")
    assert "OURS=THEIRS" in run_ttlsim("compare", tmp_path / "log.csv", "--column", "time").err


def test_names_from_a_log_stay_text(tmp_path):
    log, bill = tmp_path / "log.csv", tmp_path / "bill.csv"
    log.write_text("time,class\n0,[red]a\x1b[2J\n1,=b\n")
    run = run_ttlsim("compare", log, "--prefix-tokens", "1k", "--policy", "none,5m", "--verbose")
    assert "[red]a" in run.out and "\x1b" not in run.out
    run_ttlsim("compare", log, "--prefix-tokens", "1k", "--policy", "=5m", "--requests", bill)
    assert ",'=5m," in bill.read_text()
