"""The benchmarks run, on tiny inputs. Their times are not judged here."""

import subprocess
import sys

import pytest

from benchmarks import baseline, targets
from benchmarks.harness import ROOT, BenchmarkError, Command, Harness, Target, Timing


@pytest.fixture
def harness(tmp_path):
    return Harness(tmp_path, repeat_count=1, size_divisor=1000, with_peers=False)


def make_python_command(code, label="peer", **fields):
    return Command(label, [sys.executable, "-c", code], **fields)


def test_benchmark_times_ttlsim_and_names_the_omitted_peer(tmp_path):
    options = ["--work", tmp_path, "--shrink", "10000", "--repeats", "1", "--no-peers"]
    command = [sys.executable, "-m", "benchmarks.run", "table", *options]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert "ttlsim compare --policy none,5m,1h --json 1000-table.csv" in process.stdout
    assert "NO RESULT: libcachesim==0.3.5 was left out" in process.stdout
    assert (process.returncode, process.stderr) == (1, "")


@pytest.mark.parametrize("name", ["simpy", "blocks", "closed-loop"])
def test_engine_benchmark_processes_its_whole_input(harness, name):
    assert {type(row) for row in targets.BENCHMARKS[name](harness)} == {Timing, Target}


def test_program_that_fails_or_stops_early_has_no_timing(harness):
    with pytest.raises(BenchmarkError, match="peer exited with 1: no binary"):
        harness.time_command(make_python_command("raise SystemExit('no binary')"))
    timing = harness.time_command(make_python_command("print(900)"))
    with pytest.raises(BenchmarkError, match="counted 900 requests, and not 1,000"):
        timing.check_count("requests", timing.json, 1000)


def test_interleaved_commands_alternate(tmp_path):
    harness, path = Harness(tmp_path, 3, 1, with_peers=False), tmp_path / "order"
    commands = [make_python_command(f"open({str(path)!r}, 'a').write({n!r})", n) for n in "ab"]
    assert [timing.label for timing in harness.time_interleaved(commands)] == ["a", "b"]
    assert path.read_text() == "ababab"


def test_baseline_runs_the_installed_release_and_not_the_checkout(tmp_path, monkeypatch):
    # A stand-in for the installed release, which prints its PYTHONPATH.
    release = tmp_path / "peers" / f"ttlsim-{baseline.COMMIT}"
    (release / "bin").mkdir(parents=True)
    (release / "installed").touch()
    (python := release / "bin/python").write_text(
        '#!/bin/sh\necho "{\\"path\\": \\"$PYTHONPATH\\"}"'
    )
    python.chmod(0o755)
    monkeypatch.setattr(baseline, "LOG_SIZES", {"chat.csv": 100})
    monkeypatch.setattr(baseline, "SCENARIOS", ())
    monkeypatch.setattr(baseline, "STUDIES", ["compare --json"])
    old, new, ratio = baseline.measure_against_baseline(Harness(tmp_path, 1, 1, with_peers=True))
    assert (old.label, old.json) == (f"0.1.0: {new.label}", {"path": ""})
    assert new.json["requests"] == 100
    assert ratio.value == new.seconds / old.seconds


def test_target_is_met_only_within_its_bound():
    speeds = [Target("speed", value, "x", minimum=2).is_met for value in (1.9, 2, 3)]
    times = [Target("time", value, "s", maximum=2).is_met for value in (1, 2, 2.1)]
    assert (speeds, times) == ([False, True, True], [True, True, False])
