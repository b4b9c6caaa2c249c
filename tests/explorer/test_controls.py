"""What each control shows, and what an invalid value does."""

from pathlib import Path
from urllib.parse import quote

import pytest

import sim
from sim.config import ExploreConfig
from sim.errors import InputError
from sim.explorer.catalog import Catalog
from sim.explorer.exports import export_scenario, list_commands
from sim.explorer.forecast_options import parse_forecast_options
from sim.explorer.headline import build_headline
from sim.explorer.panels import build_verdict
from sim.explorer.questions import build_scenario
from sim.explorer.readouts import list_readouts
from sim.explorer.resolver import Resolver
from sim.explorer.state import Entry, State
from sim.parallel import SERIAL
from sim.studies.explore.stages import Stage, WorkloadResults
from sim.traffic import bundled
from tests.support.explorer_logs import format_week_log
from tests.support.report_inputs import format_billed_table

CASES = Path(__file__).parents[1] / "cases"


def read_controls(catalog, query):
    state = State.from_query(query)
    entries = Resolver(catalog).resolve_state(state)
    return list_readouts(state, entries, parse_forecast_options(state))


def add_log(catalog, path, text):
    path.write_text(text)
    (source_id,) = catalog.add_files([path], {})
    path.unlink()
    return source_id


def test_multiple_shows_its_amount_and_its_slider_stop(catalog):
    readouts = read_controls(catalog, "source=support-bot&rate=x2&prefix-tokens=25k")
    rate, prompt = readouts["rate"], readouts["prefix-tokens"]
    assert (rate.value, rate.stop_index, prompt.value, prompt.stop_index) == ("24/h", 7, "25k", 2)
    assert rate.message == "576 a day on average. 2x the original. Was 12/h."


@pytest.mark.parametrize("name", bundled())
def test_every_shown_value_can_be_typed_back(catalog, name):
    state = State.from_query(f"source={name}")
    shown = {n: r for n, r in read_controls(catalog, state.to_query()).items() if not r.is_disabled}
    for control_name, readout in shown.items():
        state = state.with_control(control_name, readout.value)
    typed = read_controls(catalog, state.to_query())
    assert [(typed[n].value, typed[n].is_invalid) for n in shown] == [
        (readout.value, False) for readout in shown.values()
    ]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("rate", "lots", "not a rate"),
        ("rate", "10,000", "like 10,000/day or 10,000/h"),
        ("think-time", "2", "like 2s or 2m"),
        ("prefix-tokens", "200%", "like x2"),
        ("rate", "x100000", "too many for a live page"),
        ("cv", "-1", "-1"),
        ("think-time", "soon", "not a duration"),
        ("turns", "x0.25", "at least 1 turn"),
        ("turns", "100000", "too many for a live page"),
        ("prefix-tokens", "1e30", "not a whole number"),
        ("model", "../../etc/passwd", "model"),
        ("compact-at", "5", "compact"),
        ("growth", "15", "percent sign"),
        ("budget", "0", "above 0"),
        ("budget", "nan", "above 0"),
    ],
)
def test_invalid_value_has_a_message_and_leaves_the_other_settings(catalog, name, value, message):
    readouts = read_controls(catalog, f"source=support-bot&output-tokens=x2&{name}={quote(value)}")
    assert [key for key, readout in readouts.items() if readout.is_invalid] == [name]
    assert message in readouts[name].message
    assert (readouts[name].value, readouts["output-tokens"].value) == (value, "400")


def test_invalid_value_of_another_workload_names_it(catalog):
    readouts = read_controls(catalog, "source=coding-agent&source=chat&turns=x0.25")
    assert readouts["turns"].message.startswith("chat: A conversation has at least 1 turn")


@pytest.mark.parametrize(
    ("query", "names", "reason"),
    [
        ("source=low-traffic&turns=x2", ["think-time", "turns", "compact-at"], "one-shot"),
        ("source=chat&model=gemini-2.5-flash", ["pings"], "not known to keep"),
    ],
)
def test_control_that_does_not_apply_says_why(catalog, query, names, reason):
    disabled = {name: r for name, r in read_controls(catalog, query).items() if r.is_disabled}
    assert list(disabled) == names
    assert all(reason in r.message and not r.is_invalid for r in disabled.values())


def test_short_log_has_no_forecast_controls(catalog, tmp_path):
    source_id = add_log(catalog, tmp_path / "short.csv", format_billed_table())
    readouts = read_controls(catalog, f"source={source_id}")
    assert "under a day" in readouts["growth"].message and readouts["budget"].is_disabled
    assert "A log fixes this" in readouts["turns"].message


def test_log_is_not_read_again_for_another_model(catalog, tmp_path):
    source_id = add_log(catalog, tmp_path / "week.csv", format_week_log())
    readouts = read_controls(catalog, f"source={source_id}&model=opus-5.5&think-time=x2")
    assert (readouts["model"].value, readouts["think-time"].value) == ("claude-opus-5-5", "8m")


def test_traffic_in_office_hours_is_also_given_for_a_working_day(catalog):
    readouts = read_controls(catalog, "source=my-traffic&conversations=700&hours=office")
    assert readouts["rate"].message.strip() == "700 on a busy day, 500 a day over the week."


def test_totals_open_as_a_starter_scenario_that_says_so(catalog):
    (source_id,) = catalog.add_files([CASES / "console-overlap/first.csv"], {})
    (workload,) = catalog.find_source(Entry(source_id)).load_workloads()
    answers = [WorkloadResults().advance_to(Stage.SEARCHED, workload, SERIAL)]
    assert "which TTL wins is a guess" in build_headline(State(), answers, None).sentence
    assert (
        "arrivals, turns and pauses are guesses" in build_verdict(answers, *answers).parts[0].text
    )


def test_same_file_dropped_twice_is_one_source(catalog, tmp_path):
    names = "first.csv", "second.csv"
    first, second = (add_log(catalog, tmp_path / n, format_week_log("gpt-5.5")) for n in names)
    assert first == second


def test_setting_of_one_workload_keeps_one_forecast_command_if_no_other_has_it(catalog):
    def list_forecasts(query):
        state = State.from_query(f"{query}&budget=900")
        entries = Resolver(catalog).resolve_state(state)
        commands = list_commands(entries, parse_forecast_options(state), catalog.config)
        return [c.partition(" --prices-on")[0] for c in commands if " forecast " in c]

    assert list_forecasts("source=chat&turns=x2&source=low-traffic") == [
        "ttlsim forecast chat low-traffic --set turns=x2 --budget 900"
    ]
    assert list_forecasts("source=chat&turns=x2&source=support-bot") == [
        *("ttlsim forecast chat --set turns=x2", "ttlsim forecast support-bot")
    ]


def test_scenario_of_a_mixed_log_says_that_it_has_one_provider(catalog, tmp_path):
    other_rows = format_week_log("gpt-5.5").replace(",c", ",g").splitlines()[1:31]
    text = "\n".join([format_week_log(), *other_rows])
    entry = Entry(add_log(catalog, tmp_path / "mixed.csv", text)).with_setting("rate", "1/h")
    resolved = Resolver(catalog).resolve_entry(entry, True)
    assert "several providers" in resolved.errors["rate"]
    assert "252 of" in export_scenario(resolved).text.replace("\n#", "")


def test_totals_of_under_a_day_are_not_made_into_a_month(catalog, data):
    with pytest.raises(InputError, match="totals for under a day"):
        catalog.add_files([data / "exports/anthropic-usage/built_console_usage.csv"], {})


def test_source_is_never_a_path(catalog, tmp_path):
    (path := tmp_path / "mine.toml").write_text(bundled()["chat"].read_text())
    with pytest.raises(InputError, match="is not loaded"):
        catalog.find_source(Entry(str(path)))


def test_file_with_a_template_name_does_not_replace_the_template(catalog, tmp_path):
    source_id = add_log(catalog, tmp_path / "chat.toml", bundled()["low-traffic"].read_text())
    assert [catalog.list_names()[key] for key in ("chat", source_id)] == ["chat", "chat (2)"]


def test_command_options_are_the_first_state():
    config = ExploreConfig(["chat"], overrides=["turns=5"], growth="5%", budget=900, no_pings=True)
    query = Catalog(config).initial_state.to_query()
    assert query == "source=chat&turns=5&pings=no&growth=5%25&budget=900"
    with pytest.raises(InputError, match="no control for read-price"):
        Catalog(ExploreConfig(["chat"], overrides=["read-price=0.2"]))
    with pytest.raises(InputError, match="has any turns"):
        Catalog(ExploreConfig(["low-traffic"], overrides=["turns=2"]))


def test_answers_give_the_bill_that_is_solved_by_hand():
    answers = {"conversations": "70", "messages": "1", "prompt": "10k", "hours": "office"}
    scenario = build_scenario(answers | {"pause": "3m"})
    assert scenario.value("think-time") == pytest.approx(180)
    # 70 requests on 5 days in 7, each with 10,150 tokens in at $4 and 300 out at $20 a million.
    expected_usd = 70 * 30 * 5 / 7 * (10_150 * 4 + 300 * 20) / 1e6
    result = sim.compare(scenario, policies="none", prices_on="2027-01-01")
    assert result.policy("none").monthly_usd == pytest.approx(expected_usd, rel=0.01)


@pytest.mark.parametrize("name", ["conversations", "messages", "prompt", "pause", "hours"])
@pytest.mark.parametrize("value", ["", "-3", "many"])
def test_invalid_answer_names_its_question(name, value):
    with pytest.raises(InputError) as error:
        build_scenario({name: value})
    assert error.value.parameter == name
