"""Workloads, the command line, instructions and shared limits, in isolation."""

import shlex
from pathlib import Path

import pytest
from pytest import approx

from sim import InputError, Scenario
from sim.config import ReportConfig
from sim.results.levels import Bill, ScaleLevel
from sim.studies.levels.tiers import build_requirement, sum_requirements
from sim.studies.levels.workloads import load_workloads, make_names_unique, split_workloads
from sim.views.blocks import Table, Text
from sim.views.html import render_fragment
from sim.views.pages.report_levels import build_level_notes
from sim.views.text.command_line import format_command
from sim.views.text.policies import format_instruction

OPUS = "claude-opus-5-5"


@pytest.fixture
def home(tmp_path, monkeypatch):
    for name in ("ann/work/a", "ann/work/b", "ann/logs"):
        (tmp_path / name).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "ann"))
    monkeypatch.chdir(tmp_path / "ann/work")
    return tmp_path / "ann"


def list_pools(model=OPUS, **limits):
    return list(load_workloads(ReportConfig(model=model, **limits))[0].pools)


def build_peaks(itpm, pool=OPUS):
    return {pool: {"rpm": 1, "itpm": itpm, "otpm": 0}}


def build_level(peaks, usd, pools, factor=1):
    bill = Bill(usd=usd, monthly=True, range_usd=None, complete=True)
    return ScaleLevel(factor=factor, bill=bill, need=build_requirement(peaks, usd, pools))


def test_log_files_are_one_workload_and_other_sources_are_separate(home):
    sources = ["chat", "x.csv", "a", "y.csv", "b", "mine.toml"]
    configs = split_workloads(ReportConfig(sources, duration="7d", prefix_tokens="10k"))
    assert [c.source for c in configs] == ["chat", ["x.csv", "y.csv"], "a", "b", "mine.toml"]
    assert [(c.duration, c.prefix_tokens) for c in configs[:2]] == [("7d", None), (None, "10k")]


def test_repeated_names_are_numbered():
    assert make_names_unique(["logs", "chat", "logs"]) == ["logs", "chat", "logs (2)"]


@pytest.mark.parametrize("sources", [["a", "./a"], ["a", "."], ["a/x.csv", "a"]])
def test_overlapping_sources_raise_input_error(home, sources):
    with pytest.raises(InputError, match="would count twice"):
        split_workloads(ReportConfig(sources))


def test_too_many_workloads_raise_input_error():
    with pytest.raises(InputError, match="past the limit of 10"):
        split_workloads(ReportConfig([f"{number}.toml" for number in range(1000)]))


def test_command_omits_the_home_directory(home, monkeypatch):
    def list_arguments(*sources, **options):
        return shlex.split(
            format_command("report", ReportConfig(list(sources), **options), [None])
        )[2:]

    assert list_arguments(home / "work/a/x.csv", "~/logs", "../logs", "-y") == [
        *("a/x.csv", "logs", "logs", "./-y")
    ]
    assert list_arguments(prices=home / "ours.toml", batch=True, columns={"time": "When sent"}) == [
        *("--prices", "ours.toml", "--batch", "--column", "time=When sent")
    ]
    monkeypatch.chdir(home.parent)
    assert list_arguments(Path("ann/logs")) == ["logs"]


def test_python_object_as_source_has_no_command():
    assert format_command("report", ReportConfig(Scenario.load("chat")), [None]) is None


@pytest.mark.parametrize(
    ("policy_string", "expected"),
    [
        ("none", "Do not cache prompts"),
        ("5m", "Cache prompts for 5 minutes"),
        ("1h/5m", "Cache the shared prefix for 1 hour and conversations for 5 minutes"),
        ("1h/none", "Cache only the shared prefix for 1 hour"),
        (
            "1h/5m/5m",
            "Cache layer 1 for 1 hour, later layers for 5 minutes and conversations for 5 minutes",
        ),
        ("a=1h;b=5m", "In a, cache prompts for 1 hour; in b, cache prompts for 5 minutes"),
        (
            "5m+prewarm",
            "Cache prompts for 5 minutes, and send one empty request before each fan-out",
        ),
        ("as-sent", "Keep caching as it is set today"),
    ],
)
def test_instruction_states_the_policy_in_words(policy_string, expected):
    assert format_instruction(policy_string) == expected


@pytest.mark.parametrize(
    ("limits", "itpm_limit"), [({}, 5e6), ({"tier": "start"}, 2e6), ({"itpm": "4M"}, 4e6)]
)
def test_headroom_is_against_the_given_limits_or_else_the_required_tier(limits, itpm_limit):
    requirement = build_requirement(build_peaks(3e6), 100, list_pools(**limits))
    assert requirement.min_headroom == (approx(1 - 3e6 / itpm_limit), "itpm")


def test_headroom_above_every_tier_is_against_the_highest():
    requirement = build_requirement(build_peaks(30e6), 100, list_pools())
    assert (requirement.tier, requirement.below) == ("custom", "scale")
    assert requirement.min_headroom == (-2, "itpm")


def test_bill_above_the_cap_of_the_given_tier_gets_a_note():
    levels = [
        build_level(build_peaks(1), 600, list_pools(tier=tier), factor)
        for factor, tier in enumerate(["build", "start", None])
    ]
    assert [note.text for note in build_level_notes(levels)] == [
        "1x: The bill is too high, as Start caps spending at $500 a month."
    ]


def test_peaks_add_within_a_pool_and_bills_within_a_provider():
    pools = [*list_pools(), *list_pools("sonnet-5.5"), *list_pools("gemini-2.5-pro", tier="build")]
    opus = build_level(build_peaks(1.5e6), 100, pools)
    sonnet = build_level(build_peaks(1.5e6, "claude-sonnet-5-5"), 100, pools)
    gemini = build_level(build_peaks(1.5e6, "gemini-2.5-pro"), 9000, pools)
    assert sum_requirements([opus, opus], pools).reason == "itpm"
    assert sum_requirements([opus, sonnet], pools).tier == "start"
    assert sum_requirements([opus, gemini], pools).tier == "start"
    assert gemini.need.tier is None


def test_fragment_escapes_text_and_has_no_global_styles():
    blocks = [Text("<b>\u202e", "lead"), Table(["<i>"], [["a & b"]]), Text("x\ny", "code")]
    html = render_fragment(blocks)
    assert "&lt;b&gt;\ufffd" in html and "&lt;i&gt;" in html and "a &amp; b" in html
    assert "x\ny</pre>" in html
    assert "<style" not in html and "color:#" not in html
