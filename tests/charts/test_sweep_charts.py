"""The charts of a sweep show its curves, its crossings and the winners of `compare`."""

import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_hex
from msgspec.structs import replace

import sim
from sim import charts
from sim.results.sweep import OptimalInterval
from tests.support.charts import (
    PHONE_SIZE,
    draw_chart,
    get_title,
    list_collisions,
    list_legend_labels,
    list_texts,
)

ONE_PREFIX = {"rate": "6/h", "prefix_tokens": "10k", "model": "sonnet-4.5", "first_token": "0s"}
SUPPORT_BOT = {"source": "support-bot", "duration": "5d", "runs": 2}
PING_LABEL = "1h prefix with pings, 5m conversation (1h+ping/5m)"


@pytest.fixture(scope="module")
def exact():
    """Poisson traffic, whose roots are 0.5477, 0.7472 and 2.9415 an hour."""
    return sim.sweep(**ONE_PREFIX, rates="0.1/h..100/h", engine="exact")


@pytest.fixture(scope="module")
def searched():
    return sim.sweep(**SUPPORT_BOT, rates="0.12/h,12/h,600/h")


def find_line(ax, policy):
    return next(line for line in ax.lines if line.get_color() == charts.policy_color(policy))


def get_strip_color(ax, value):
    (patch,) = (p for p in ax.patches if p.get_x() <= value <= (p.get_x() + p.get_width()) * 1.001)
    return to_hex(patch.get_facecolor())


def test_curves_equal_the_closed_form(exact):
    rates, costs = find_line(draw_chart(charts.break_even, exact), "5m").get_data()
    hit_rate = 1 - np.exp(-np.array(rates) / 12)
    assert costs == pytest.approx(0.1 * hit_rate + 1.25 * (1 - hit_rate))


def test_default_marks_the_source_and_only_the_deciding_crossing(exact):
    ax = draw_chart(charts.break_even, exact)
    texts = set(list_texts(ax))
    assert get_title(ax) == "The best policy is no caching below 0.747/h, then 1h"
    assert {"no caching = 1h 0.747/h", "you are here: 6/h", "10/h", "100%"} <= texts
    assert not [text for text in texts if "0.548/h" in text or "2.94/h" in text]


def test_all_crossings_marks_those_between_losing_policies(exact):
    texts = set(list_texts(draw_chart(charts.break_even, exact, all_crossings=True)))
    assert {"5m = 1h 0.548/h", "no caching = 1h 0.747/h", "no caching = 5m 2.94/h"} <= texts


def test_crossing_of_a_requested_unsold_ttl_is_marked():
    result = sim.sweep(**ONE_PREFIX, ttls="15m", engine="exact")
    (crossing,) = (crossing for crossing in result.break_even if "15m" in crossing.between)
    assert f"15m* {crossing.value:.3g}/h" in list_texts(draw_chart(charts.break_even, result))


def test_simulated_curves_have_intervals_and_the_closed_form(results):
    ax = draw_chart(charts.break_even, results["sweep"])
    assert {"95% interval", "closed form"} <= set(list_texts(ax))
    dots = [list(line.get_ydata()) for line in ax.lines if line.get_marker() == "o"]
    assert [cell.exact_relative_cost for cell in results["sweep"].get_curve("1h")] in dots


def test_winning_ttl_that_was_not_requested_is_drawn():
    result = sim.sweep(**ONE_PREFIX, ttls="1m..6h", points=12, engine="exact")
    assert "1h" in list_legend_labels(draw_chart(charts.break_even, result))


def test_searched_winner_has_a_curve_and_words(searched):
    ax = draw_chart(charts.break_even, searched)
    cells = [cell for cell in searched.best_cells if cell.policy == "1h+ping/5m"]
    drawn = dict(zip(*find_line(ax, "1h+ping/5m").get_data(), strict=True))
    assert cells
    assert [drawn[c.value] for c in cells] == pytest.approx([c.relative_cost for c in cells])
    assert PING_LABEL in list_legend_labels(ax)
    assert any(f"Best at 12/h: {PING_LABEL}." in text for text in list_texts(ax))


def test_strip_shows_the_winner_of_compare_at_each_level(searched):
    ax = draw_chart(charts.break_even, searched)
    winners = {rate: sim.compare(**SUPPORT_BOT, scale=rate / 12).best for rate in (0.12, 12, 600)}
    assert len(set(winners.values())) > 1
    for rate, winner in winners.items():
        assert get_strip_color(ax, rate) == charts.policy_color(winner)


def test_title_states_the_break_even_point_of_the_text(searched):
    title = get_title(draw_chart(charts.break_even, searched))
    verdict = re.fullmatch(r"(Of no caching, 5m and 1h, .* below [\d.]+/h), then 1h", title)[1]
    assert verdict in " ".join(str(searched).split())


def test_many_long_winners_are_counted_and_the_source_winner_is_named(searched):
    names = [f"support=1h+ping/5m;agents-{index}=5m+ping;retrieval=none" for index in range(7)]
    ends = np.geomspace(0.12, 600, 8).tolist()
    best = [OptimalInterval(policy=n, low=ends[i], high=ends[i + 1]) for i, n in enumerate(names)]
    own = replace(searched.own, best=names[3])
    result = replace(searched, best=best, own=own, levels=[own])
    labels = list_legend_labels(draw_chart(charts.break_even, result))
    assert "TTLs by class, with pings for support and agents-3" in labels
    assert "3 other policies" in labels
    assert list_collisions(charts.figure(result, size=PHONE_SIZE)) == []


def test_sweep_of_the_first_release_draws_its_winners_and_heat_map():
    result = sim.load(Path(__file__).parents[1] / "stored/results/sweep.json")
    curves, _ = charts.figure(result).axes
    assert get_title(curves).endswith("5m below 1.53/h, then 1h prefix, 5m conversation (1h/5m)")
    assert get_strip_color(curves, 12) == charts.policy_color(result.own.best)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [charts.break_even]),
        ({"heat_map": True}, [charts.break_even, charts.heat_map]),
        ({"ttls": "15m"}, [charts.break_even, charts.heat_map]),
    ],
)
def test_default_figure_has_the_heat_map_only_on_request(options, expected):
    assert charts.list_charts(sim.sweep(**ONE_PREFIX, engine="exact", **options)) == expected


def test_heat_map_contour_crosses_each_sold_ttl_at_its_root(exact):
    ax = draw_chart(charts.heat_map, exact)
    assert get_title(ax) == "5m pays above 2.94/h, and 1h pays above 0.747/h"
    rates, rows = ax.collections[-1].get_paths()[0].vertices.T
    for ttl, root in {"5m": 2.9415, "1h": 0.7472}.items():
        is_on_row = np.isclose(abs(rows - exact.heat_map.ttls.index(ttl)), 0.499)
        assert rates[is_on_row] == pytest.approx([root, root], rel=0.02)


def test_winner_map_has_each_winner_in_its_color(results):
    mesh = draw_chart(charts.winner_map, results["map"]).collections[0]
    drawn = mesh.to_rgba(mesh.get_array(), bytes=True)[..., :3].astype(int)
    names = results["map"].winners
    expected = [[list(bytes.fromhex(charts.policy_color(n)[1:])) for n in row] for row in names]
    assert {name for row in names for name in row} == {"none", "5m", "1h"}
    assert abs(drawn - expected).max() <= 1


def test_winner_map_tells_searched_policies_of_one_color_apart(results):
    names = ["1h+ping", "1h+ping", "1h+ping/1h", "1h+ping/1h", "5m"]
    ax = draw_chart(charts.winner_map, replace(results["map"], winners=[names] * 5))
    mesh = ax.collections[0]
    assert len({tuple(color) for color in mesh.to_rgba(mesh.get_array())[0]}) == 3
    assert set(list_legend_labels(ax)) == {
        "5m",
        "1h with pings (1h+ping)",
        "1h prefix with pings, 1h conversation (1h+ping/1h)",
    }
