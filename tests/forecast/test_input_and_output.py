import pytest

import sim
from sim import charts
from sim.studies.forecast.growth import parse_growth
from tests.support.charts import (
    PHONE_SIZE,
    draw_chart,
    get_title,
    list_collisions,
    list_legend_labels,
)
from tests.support.command import run_ttlsim
from tests.support.report_inputs import MARKUP_NAME, format_billed_table

SHORT = {"duration": "2d", "runs": 1}


@pytest.mark.parametrize(
    ("text", "expected"),
    [("15%", 0.15), (0.15, 0.15), ("-5%", -0.05), (" +7 %", 0.07), ("250%", 2.5), (0, 0)],
)
def test_growth_is_a_percentage_or_a_fraction(text, expected):
    assert parse_growth(text) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({"growth": value}, "percent sign") for value in (15, "1.15", 1, "-5")),
        *(({"growth": value}, "not a month's growth") for value in ("nan", "inf%", "fast", "")),
        ({"growth": "-100%"}, "above -100%"),
        ({"growth": "100%", "months": 60}, "Month 41 would have"),
        ({"policies": "hindsight,15m"}, "Add a policy that is sold"),
        ({"scale": 1e-4, **SHORT}, "No request arrives"),
    ],
)
def test_invalid_option_raises_input_error(options, message):
    with pytest.raises(sim.InputError, match=message):
        sim.forecast("low-traffic", **options)


def test_log_under_a_day_is_rejected_by_name(tmp_path):
    (path := tmp_path / "short.csv").write_text(format_billed_table())
    run = run_ttlsim("forecast", "chat", path)
    assert run.code == 2
    assert "short.csv covers under a day" in run.err


def test_month_with_an_invalid_rate_is_omitted():
    result = sim.forecast("low-traffic", growth="-99.9999%", months=2, runs=2)
    assert (result.months[1].monthly_usd, result.complete) == (None, False)


@pytest.mark.parametrize(
    ("edit_text", "cause"),
    [
        (lambda text: text.replace("claude-opus-5-5", "mystery", 20), "no known price"),
        (lambda text: text + "9,claude", "malformed lines"),
    ],
)
def test_incomplete_log_makes_the_forecast_incomplete(billed_log, tmp_path, edit_text, cause):
    (path := tmp_path / "edited.csv").write_text(edit_text(billed_log.read_text()))
    result = sim.forecast(["low-traffic", path], months=2, policies="5m", **SHORT)
    assert result.complete is False
    assert "at least $" in result.verdict
    assert cause in result.verdict
    assert "edited.csv: " in str(result)


def test_verdict_names_the_cheapest_single_ttl_of_each_month_first():
    result = sim.forecast(rate="0.1/h", growth="900%", months=3, engine="exact")
    assert result.verdict.startswith(
        "Of no caching, 5m and 1h, no caching is the cheapest in month 1, and 1h in months 2 to 3."
    )


def test_policy_string_comes_with_its_words():
    result = sim.forecast("support-bot", months=2, policies="5m,1h,1h+ping/5m", **SHORT)
    assert "is 1h prefix with pings, 5m conversation (1h+ping/5m)" in result.verdict


def test_command_prints_json_that_loads_and_writes_the_chart(tmp_path):
    arguments = "--growth", "-5%", "--months", 2, "--runs", 2, "--plot", tmp_path / "year.png"
    run = run_ttlsim("forecast", "low-traffic", *arguments, "--json")
    (path := tmp_path / "forecast.json").write_text(run.out)
    result = sim.load(path)
    assert result == sim.forecast("low-traffic", growth=-0.05, months=2, runs=2)
    assert result.to_frame()["scale"].to_list() == [1, 0.95]
    assert (tmp_path / "year.png").read_bytes().startswith(b"\x89PNG")


def test_chart_stacks_workloads_and_names_stay_text(write_hourly_scenario):
    sources = [write_hourly_scenario(name) for name in ("_$a$ [bold]", MARKUP_NAME)]
    result = sim.forecast(sources, growth="100%", months=3, policies="none", budget=1500, runs=2)
    ax = draw_chart(charts.monthly_bills, result)
    tops = [bar.get_y() + bar.get_height() for bar in ax.containers[1]]
    assert tops == pytest.approx([month.monthly_usd for month in result.months])
    assert {"_$a$ [bold]", "budget ($1,500)"} <= set(list_legend_labels(ax))
    assert get_title(ax).endswith("over budget in month 2")
    assert list_collisions(charts.figure(result, size=PHONE_SIZE)) == []
    assert "[bold]" in str(result)
    assert "<script>" not in result._repr_html_()
