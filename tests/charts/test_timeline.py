"""The numbers of `sim.timeline`."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sim


def make_table(times, **columns):
    return pl.DataFrame({"time": times}).with_columns(prefix_tokens=10_000, **columns)


def simulate_lane(source, policy, **options):
    return sim.timeline(source, policies=policy, first_token="0s", **options).lanes[-1]


def test_read_renews_the_entry_and_a_long_gap_expires_it():
    lane = simulate_lane(make_table([0, 300, 1000, 2000]), "5m")
    assert lane.alive == [(0, 600), (1000, 1300), (2000, 2000)]
    assert lane.times == {
        "writes": [0, 1000, 2000],
        "reads": [300],
        "pings": [],
        "unmarked": [],
        "expiries": [600, 1300],
    }


def test_pings_renew_the_entry_up_to_their_count():
    lane = simulate_lane(make_table([0, 700, 2000]), "5m+ping:4m:2")
    assert lane.times["pings"] == [240, 480, 940, 1180]
    assert lane.alive == [(0, 1480), (2000, 2000)]


def test_ping_after_expiry_is_a_write():
    lane = simulate_lane(make_table([0, 1000]), "5m+ping:6m:1")
    assert lane.times["writes"] == [0, 360, 1000]
    assert lane.times["expiries"] == [300, 660]


def test_each_turn_renews_a_conversation_even_under_fixed_expiry():
    turns = make_table([0, 200, 400, 1000], conversation=1, prompt_tokens=11_000 + pl.col("time"))
    prefix, conversation = sim.timeline(turns, policies="5m", expiry="fixed").lanes
    assert (prefix.entry, prefix.times["expiries"]) == ("prefix", [300, 700])
    assert (conversation.times["reads"], conversation.times["expiries"]) == ([200, 400], [700])


def test_window_includes_an_entry_written_before_its_start():
    lane = simulate_lane(make_table([0, 500, 2000]), "5m+ping:4m:1", start="6m", window="10m")
    assert lane.alive == [(360, 960)]
    assert lane.counts == {"writes": 0, "reads": 1, "pings": 1, "unmarked": 0, "expiries": 0}


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sets(st.integers(1, 3000), min_size=1), st.sampled_from(["sliding", "fixed"]))
def test_the_engine_reads_exactly_where_an_entry_is_drawn_alive(later_times, expiry):
    lane = simulate_lane(make_table([0, *sorted(later_times)]), "5m", expiry=expiry)
    alive = [time for time in sorted(later_times) if any(a < time <= b for a, b in lane.alive)]
    assert lane.times["reads"] == alive


def test_dense_traffic_is_counted_in_full_and_downsampled_for_drawing():
    lane = simulate_lane(make_table(range(5000)), "5m")
    assert lane.counts["reads"] == 4999
    assert 400 < len(lane.times["reads"]) <= 500


def test_result_saves_loads_and_prints(results, tmp_path):
    result = results["timeline"]
    result.save(tmp_path / "timeline.json")
    assert sim.load(tmp_path / "timeline.json") == result
    assert result.to_frame().height == 4 * 3
    assert f"These entries take {result.count_events('5m', 'writes')} writes under 5m" in str(
        result
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policies": "hindsight"}, "no entries to follow"),
        ({"entries": 9}, "from 1 to 8"),
        ({"start": "1h"}, "past the end of the traffic, at 10m"),
        ({"start": "1m", "window": "1m"}, "Nothing in .* can be cached from 1m to 2m"),
        ({"window": 0}, "1s or more"),
        ({"engine": "exact"}, "needs requests"),
    ],
)
def test_invalid_option_raises_input_error(options, message):
    with pytest.raises(sim.InputError, match=message):
        sim.timeline(make_table([0, 600]), **options)
