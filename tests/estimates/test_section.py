"""The verdicts of the validation section follow from its checks."""

import subprocess
import sys

import pytest

from benchmarks.harness import ROOT
from benchmarks.validation.estimates.measures import Design
from benchmarks.validation.estimates.section import render_section, summarize_checks
from benchmarks.validation.estimates.targets import Check, Score, Target


def make_checks(target, workload_name, pass_count, failure_count):
    deviations = [target.limit] * pass_count + [target.limit + 0.001] * failure_count
    return [Check(target, workload_name, deviation, "") for deviation in deviations]


@pytest.mark.parametrize(
    ("target", "failure_count", "expected"),
    [
        (Target.OTHER_TTL_COVERAGE, 2, True),
        (Target.OTHER_TTL_COVERAGE, 3, False),
        (Target.SINGLE_TTL_EXCESS, 5, True),
        (Target.SINGLE_TTL_EXCESS, 6, False),
        (Target.ID_REGRET, 0, True),
        (Target.ID_REGRET, 1, False),
    ],
)
def test_target_is_met_up_to_its_allowed_failures(target, failure_count, expected):
    checks = make_checks(target, "sparse", 20 - failure_count, failure_count)
    checks += make_checks(target, "slow_chat", 80, 0)
    assert Score(target, checks).is_met == expected


def test_section_shows_each_verdict_and_lists_held_out_workloads_last():
    checks = make_checks(Target.OTHER_TTL_COVERAGE, "slow_chat", 3, 1)
    checks += [Check(Target.DIRECT_SCALE_ERROR, "sparse", 0.2, "", is_in_range=True)]
    text = render_section(summarize_checks(checks, Design(range(5))))
    assert "| 3 of 4 pass; 75% on the worst workload | **missed** |" in text
    assert "| 1 of 1 pass, 0 by error alone | met |" in text
    assert text.index("`sparse`") < text.index("**Held out**") < text.index("| `slow_chat`")


def test_command_measures_only_the_requested_subset():
    options = ["--workload", "sparse", "--measure", "what-if", "--seeds", "1"]
    command = [sys.executable, "-m", "benchmarks.validation.estimates", *options]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (0, "")
    assert " of 10 pass" in process.stdout
    assert "`rag_equal`" not in process.stdout
    assert "Error at scale" not in process.stdout
