"""An override gives what the edited file gives, in every study."""

import math

import polars as pl
import pytest

import sim
from sim.traffic import bundled
from tests.support.billed_logs import MODEL, load_workload, make_billed_table
from tests.support.command import run_ttlsim
from tests.support.request_tables import generate_request_table

SUPPORT_BOT = bundled()["support-bot"].read_text(encoding="utf-8")
QUICK = {"runs": 1, "duration": "5d"}


def list_bills(result):
    return {row.policy: row.cost_usd for row in result.policies}


def make_table(gap_seconds=200, prefix_tokens=4000):
    """Return two conversations of four turns, an hour and a half apart."""
    rows = [
        (start + turn * gap_seconds, f"c{start}", prefix_tokens + 1000 * (turn + 1))
        for start in (0, 5400)
        for turn in range(4)
    ]
    table = pl.DataFrame(rows, ["time", "conversation", "prompt_tokens"], orient="row")
    return table.with_columns(prefix_tokens=prefix_tokens, output_tokens=100)


@pytest.mark.parametrize(
    ("override", "edits"),
    [
        ("think-time=x2", {'"45s"': '"90s"'}),
        ("Think_Time = 0.5x", {'"45s"': '"22.5s"'}),
        ("prefix-tokens=100k", {"20000": "40000", "30000": "60000"}),
        ("rate=x3", {"12/h": "36/h"}),
        ("turns=6", {"mean = 3": "mean = 6"}),
        ("support.document.variants=50", {"variants = 20": "variants = 50"}),
        ("model=sonnet-4.5", {"claude-opus-5-5": MODEL}),
        ("response-cache-hit-rate=30%", {"= 200\n": "= 200\nresponse_cache_hit_rate = 0.3\n"}),
    ],
)
def test_override_equals_the_edited_scenario_file(override, edits, tmp_path):
    text = SUPPORT_BOT
    for old, new in edits.items():
        assert old in text
        text = text.replace(old, new)
    (path := tmp_path / "edited.toml").write_text(text)
    expected, actual = (
        sim.compare(path, **QUICK),
        sim.compare("support-bot", overrides=override, **QUICK),
    )
    assert list_bills(actual) == pytest.approx(list_bills(expected), rel=1e-9)
    assert actual.best == expected.best


def test_compaction_override_equals_the_edited_scenario_file(tmp_path):
    text = bundled()["coding-agent"].read_text(encoding="utf-8").replace("160000", "60000")
    (path := tmp_path / "edited.toml").write_text(text)
    actual = sim.compare("coding-agent", overrides={"compact-at": "60k"}, **QUICK)
    assert list_bills(actual) == list_bills(sim.compare(path, **QUICK))


@pytest.mark.parametrize(
    ("override", "edited"),
    [
        ("think-time=x2", make_table(gap_seconds=400)),
        ("think-time=1m", make_table(gap_seconds=60)),
        ("prefix-tokens=x2", make_table(prefix_tokens=8000)),
        ("prefix-tokens=300", make_table(prefix_tokens=300)),
    ],
)
def test_override_equals_the_edited_log(override, edited):
    policies = "none,5m,1h,1h/5m"
    actual = sim.compare(make_table(), overrides=override, policies=policies)
    assert list_bills(actual) == pytest.approx(list_bills(sim.compare(edited, policies=policies)))


def test_longer_think_time_turns_billed_hits_into_writes():
    log = make_billed_table((0, "a", 0, 5000), (200, "a", 5000, 1000), (260, "a", 6000, 1000))
    result = sim.compare(log, overrides="think-time=x2", policies="billed")
    tokens = result.policy("billed").tokens
    assert (tokens.read, tokens.write) == (6000, 5000 + 6000 + 1000)


@pytest.mark.parametrize("override", ["think-time=x2", "prefix-tokens=x2"])
def test_override_on_billed_log_is_close_to_that_on_its_scenario(override):
    log = generate_request_table(sim.Scenario.load("coding-agent"), days=20, is_billed=True)
    factors = [
        result.candidate.monthly_usd / result.baseline.monthly_usd
        for source in (log, "coding-agent")
        for result in [sim.diff(source, overrides=override, policies="5m")]
    ]
    assert factors[0] == pytest.approx(factors[1], rel=0.06)


@pytest.mark.parametrize("is_log", [False, True])
def test_response_cache_thins_poisson_traffic_and_cools_the_cache(is_log):
    scenario = sim.Scenario.from_single_prefix(rate="12/h", prefix_tokens=10_000)
    source = generate_request_table(scenario, days=90) if is_log else scenario
    result = sim.compare(
        source,
        overrides="response-cache-hit-rate=0.5",
        policies="none,5m",
        first_token=0,
        model=MODEL,
    )
    assert result.policy("5m").hit_rate == pytest.approx(1 - math.exp(-6 / 12), abs=0.015)
    none = result.policy("none")
    assert none.monthly_usd == pytest.approx(6 * 720 * 0.03, rel=0.03)
    assert none.forecast.p5_usd < 6 * 720 * 0.03 < none.forecast.p95_usd


def test_scale_multiplies_an_overridden_rate():
    result = sim.compare("support-bot", overrides="rate=6/h", scale=3, policies="5m", **QUICK)
    assert result.assumptions.rate_per_hour == pytest.approx(18)


def test_rate_on_a_log_equals_that_scale_and_is_the_base_of_max_scale():
    log = generate_request_table(sim.Scenario.load("support-bot"), days=2)
    options = {"policies": "5m", "rpm": 30}
    scaled, changed = (
        sim.capacity(log, scale=2, **options),
        sim.capacity(log, overrides="rate=x2", **options),
    )
    assert changed.assumptions.rate_per_hour == pytest.approx(scaled.assumptions.rate_per_hour)
    assert changed.featured.monthly_usd == scaled.featured.monthly_usd
    assert changed.featured.max_scale == pytest.approx(scaled.featured.max_scale / 2, rel=0.2)


def test_rate_is_set_in_each_of_several_scenarios():
    sources, options = (
        ["support-bot", "chat"],
        {"overrides": "rate=2/h", "policies": "5m", "runs": 1},
    )
    result = sim.compare(sources, **options)
    assert result.assumptions.rate_per_hour == pytest.approx(4)
    assert result.featured.monthly_usd == pytest.approx(
        sim.forecast(sources, months=1, **options).total_usd
    )


def test_override_applies_to_each_scenario_that_has_the_parameter():
    options = {"policies": "5m", "runs": 1}
    one_shot = sim.Scenario.from_single_prefix(rate="6/h", prefix_tokens=10_000)
    both = sim.compare(["support-bot", one_shot], overrides="think-time=10m", **options)
    alone = [
        sim.compare("support-bot", overrides="think-time=10m", **options),
        sim.compare(one_shot, **options),
    ]
    expected = [result.featured.monthly_usd for result in alone]
    assert [workload.monthly_usd for workload in both.workloads] == expected
    month = sim.forecast(["support-bot", one_shot], overrides="think-time=10m", months=1, **options)
    assert month.total_usd == pytest.approx(sum(expected))


def test_every_study_states_the_bill_of_compare_under_an_override(tmp_path):
    options = {"overrides": {"prefix-tokens": "x2"}, "policies": "5m", **QUICK}
    expected = sim.compare("support-bot", **options).policy("5m").monthly_usd
    report = sim.report("support-bot", **options)
    assert [
        sim.capacity("support-bot", **options).policy("5m").monthly_usd,
        sim.sweep("support-bot", rates="12/h", **options).own.cells[1].monthly_usd,
        sim.diff("support-bot", **options).candidate.monthly_usd,
        sim.forecast("support-bot", months=1, **options).total_usd,
        report.workloads[0].comparison.policy("5m").monthly_usd,
    ] == [expected] * 5
    assert "--set prefix-tokens=x2" in report.command


def test_fit_describes_the_changed_log():
    fitted = sim.fit(make_table(), overrides="prefix-tokens=9k")
    assert fitted.scenario.value("prefix-tokens") == 9000


def test_output_names_the_overrides():
    run = run_ttlsim(
        "compare", "chat", "--set", "turns=x2", "--set", "cv=2", "--policy", "5m", "--runs", 1
    )
    assert run.out.startswith("chat with turns=x2 and cv=2:")


@pytest.mark.parametrize(
    ("source", "overrides", "message"),
    [
        ("chat", "think-time", "'think-time' is not NAME=VALUE"),
        ("chat", "thinktime=x2", "Did you mean think-time"),
        ("chat", "think-time=soon", "think-time: 'soon' is not a duration"),
        ("chat", "think-time=x-2", "is not a number from 0"),
        ("chat", ["turns=2", "Turns=3"], "given twice"),
        ("chat", "ttl=1h", "Name policies with"),
        ("chat", "compact-at=x2", "no value here to multiply"),
        ("chat", "response-cache-hit-rate=100%", "is not a share"),
        (None, "compact-at=100k", "has no conversations"),
        (make_table(), "turns=x2", "A log has no parameter 'turns'"),
        (make_table().drop("conversation"), "think-time=x2", "shows no conversations"),
        (make_table().drop("prefix_tokens"), "prefix-tokens=x2", "shows no shared prefix"),
        (make_table(), "think-time=x1e9", "100 years"),
        (make_table(), "prefix-tokens=x1e6", "A prefix would pass"),
    ],
)
def test_invalid_override_names_its_cause(source, overrides, message):
    with pytest.raises(sim.InputError, match=message) as error:
        sim.compare(source, overrides=overrides)
    assert error.value.parameter == "overrides"


def test_audit_takes_an_override_of_the_model_only():
    log = make_billed_table((0, "a", 0, 5000), (200, "a", 5000, 1000))
    assert sim.audit(log, overrides="model=opus-4.5") == sim.audit(log, model="opus-4.5")
    with pytest.raises(sim.InputError, match="an audit shows what happened"):
        sim.audit(log, overrides="think-time=x2")


@pytest.mark.parametrize(
    ("log", "overrides"),
    [
        ("billed/session-share", "prefix-tokens=x3"),
        ("billed/cc-backend", "prefix-tokens=x3"),
        ("billed/cc-backend", "prefix-tokens=x0.3"),
        ("billed/cc-backend", "compact-before-expiry=50k"),
        ("agents/pi", ["compact-at=20k", "compact-to=5k"]),
    ],
)
def test_every_prefix_and_read_fits_its_changed_prompt(data, log, overrides):
    edited = load_workload(data / log, overrides=overrides)
    for workload in edited, *map(edited.with_sharing, edited.alternative_sharings):
        billed = workload.billed
        assert (workload.shared <= workload.cached).all()
        assert (workload.cached <= workload.prompt).all()
        assert (billed.read + sum(billed.written.values()) <= workload.prompt).all()


def test_shorter_think_time_never_starts_a_turn_before_the_previous_reply():
    log = make_billed_table((0, "a", 0, 5000), (4, "a", 5000, 1000), (404, "a", 0, 7000))
    result = sim.compare(log, overrides="think-time=x0.1", policies="billed")
    assert result.policy("billed").tokens.read == 5000 + 6000


def test_rate_that_a_small_log_cannot_reach_is_reported():
    result = sim.compare(make_table(), overrides="rate=x1.2", policies="5m")
    assert "scale_inexact" in [note.code for note in result.assumptions.note_codes]


def test_sweep_takes_multiples():
    result = sim.sweep(make_table(), vary="think-time=x0.5,x2", policies="5m")
    assert result.axis.values == [100, 400]
