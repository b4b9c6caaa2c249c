"""Labels stay apart and literal, and colors are distinguishable."""

from itertools import combinations
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from msgspec.structs import replace

import sim
from sim import charts
from sim.views.charts import ticks
from tests.support.charts import PHONE_SIZE, draw_chart, list_collisions, list_texts

SCENARIOS = sorted(path.stem for path in (Path(__file__).parents[2] / "scenarios").glob("*.toml"))
MANY_POLICIES = "none,5m,1h,1h/5m,5m/none,5m+ping:4m:3,5m+ping:4m:11,1h+ping:58m:2/5m,15m@1.5"
MARKUP_NAME = "_$\\frac{$ <b>&\x1b[1m"
COLOR_VISION_MATRICES = {
    "typical": np.eye(3),
    # Machado, Oliveira and Fernandes (2009), at full severity, on linear RGB.
    "protanopia": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deuteranopia": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_no_label_collides_on_a_bundled_scenario(scenario):
    three_days = {"duration": "3d", "runs": 1}
    comparison = sim.compare(scenario, policies="none,5m,1h,1h/5m", **three_days)
    sweep = sim.sweep(scenario, rates="0.1/h..100/h", points=4, samples=300)
    for result in comparison, sweep, sim.timeline(scenario, **three_days):
        assert list_collisions(charts.figure(result)) == []
    assert list_collisions(charts.figure(sweep, [charts.break_even, charts.heat_map])) == []
    assert list_collisions(charts.figure(sweep, size=PHONE_SIZE)) == []


@pytest.mark.parametrize(
    "options",
    [
        {"policies": MANY_POLICIES},
        {"policies": "none", "rates": "5/h"},
        {"model": "gemini-2.5-pro"},
    ],
    ids=["many policies", "one point", "no priced TTL"],
)
def test_no_label_collides_on_an_edge_case_sweep(options):
    result = sim.sweep("chat", **{"rates": "1/h,10/h", "samples": 300} | options)
    assert list_collisions(charts.figure(result)) == []
    if result.heat_map and result.heat_map.ttls:
        assert list_collisions(charts.figure(result, [charts.break_even, charts.heat_map])) == []


def test_figure_grows_to_fit_long_policy_labels():
    result = sim.compare("support-bot", policies=MANY_POLICIES, duration="2d", runs=1)
    figure = charts.figure(result, [charts.cost_by_class], PHONE_SIZE)
    assert figure.get_figwidth() == PHONE_SIZE[0] and figure.get_figheight() > PHONE_SIZE[1]
    assert list_collisions(figure) == []


def test_headers_stay_apart_on_a_users_figure_of_fixed_size(results):
    figure = Figure((9, 4.5), layout="constrained")
    for kind, ax in zip(["sweep", "compare"], figure.subplots(1, 2), strict=True):
        results[kind].plot(ax)
    assert list_collisions(figure) == []
    assert figure.get_figheight() == 4.5


@pytest.mark.filterwarnings("error")
@pytest.mark.skipif(matplotlib.__version_info__ < (3, 11), reason="needs the bundled fallback font")
@pytest.mark.parametrize("suffix", ["png", "svg", "pdf"])
def test_name_with_missing_glyphs_saves_without_a_warning(suffix, results, tmp_path, caplog):
    result = results["timeline"]
    lanes = [replace(lane, entry="日本", policy="日本") for lane in result.lanes[::3]]
    result = replace(result, source="日本", policies=["日本"], lanes=lanes)
    charts.save(result, path := tmp_path / f"a.{suffix}")
    assert caplog.messages == []
    assert suffix != "svg" or ">日本<" in path.read_text(encoding="utf-8")


def test_name_with_markup_stays_literal_text(results):
    result = results["timeline"]
    lanes = [replace(lane, entry=MARKUP_NAME, policy=MARKUP_NAME) for lane in result.lanes[::3]]
    result = replace(result, source=MARKUP_NAME + "日本" * 200, policies=[MARKUP_NAME], lanes=lanes)
    svg = ElementTree.fromstring(charts.svg(charts.timeline, result))
    texts, expected = (
        [element.text for element in svg.iter("text")],
        MARKUP_NAME.replace("\x1b", "\ufffd"),
    )
    assert texts.count(expected) == 1 + len(lanes)
    assert max(map(len, texts)) < 150


def test_ticks_are_durations_and_short_dollar_amounts(results):
    assert {"10s", "5m", "1h", "1d"} <= set(list_texts(draw_chart(charts.gaps, results["fit"])))
    assert [*map(ticks.format_dollars, (0, 0.5, 0.005, 1500))] == ["$0", "$0.50", "$0.005", "$1.5k"]


@pytest.mark.parametrize(
    "policy_strings",
    [
        ("1h", "60m", "1H", "1h/1h", "a=1h;b=1h"),
        ("5m+ping", "5m+ping:4m:11", "300s + ping"),
        ("1h/5m", "1h/1h/5m", "60m/5m"),
    ],
)
def test_equivalent_policy_strings_have_one_color(policy_strings):
    assert len(set(map(charts.policy_color, policy_strings))) == 1


@pytest.mark.parametrize("vision", COLOR_VISION_MATRICES)
def test_common_policies_differ_in_color_under_color_blindness(vision):
    def simulate_color(policy):
        linear = np.array(to_rgb(charts.policy_color(policy))) ** 2.2
        return np.clip(COLOR_VISION_MATRICES[vision] @ linear, 0, 1) ** (1 / 2.2)

    common = "none", "5m", "1h", "1h/5m", "5m/none", "5m+ping", "1h+ping", "1h+ping/5m", "billed"
    distances = {
        (a, b): np.linalg.norm(simulate_color(a) - simulate_color(b))
        for a, b in combinations(common, 2)
    }
    assert {pair: distance for pair, distance in distances.items() if distance < 0.18} == {}
