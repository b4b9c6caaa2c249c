import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim import InputError
from sim.notes import make_note
from sim.traffic import (
    Bursts,
    Geometric,
    Layer,
    Lognormal,
    Poisson,
    Profile,
    Scenario,
    Traffic,
    compute_arrival_rate,
    generate,
    list_scale_notes,
    scale_log,
)
from sim.units import DAY, HOUR, MINUTE, SECOND
from sim.workload import NONE, Billed, Markers, PrefixTree, Workload

OFFICE_HOURS = Profile(hours=[0] * 9 + [1] * 8 + [0] * 7, days=[1] * 5 + [0] * 2)
CHAT = Traffic(
    arrivals=Poisson("4/h"),
    prefix=[Layer("system", 1000)],
    turns=Geometric(4),
    gap=Lognormal("2m", 1),
    input_tokens=100,
)


def generate_log(traffic=CHAT, start=0, end=30 * DAY):
    workload = generate(Scenario([traffic]), 0, start, end, 0)
    return workload.take_rows(np.arange(workload.first_counted_row, len(workload)))


def compute_turn_deltas(workload):
    """Return the gap and the added tokens of each counted turn that has a predecessor."""
    order = np.argsort(workload.context, kind="stable")
    is_same_context = np.diff(workload.context[order]) == 0
    rows = np.flatnonzero(is_same_context & (order[1:] >= workload.first_counted_row))
    return np.diff(workload.time[order])[rows], np.diff(workload.prompt[order])[rows]


def test_factor_of_one_returns_the_same_workload():
    original = generate_log()
    assert scale_log(original, 1, 0) is original
    assert compute_arrival_rate(original) == len(set(original.conversation)) / 720


@pytest.mark.parametrize("factor", [0.1, 0.5, 1.3, 3, 4.7])
def test_scaling_multiplies_totals_and_keeps_conversations_intact(factor):
    original = generate_log()
    scaled = scale_log(original, factor, 1)
    assert scaled.request_count == pytest.approx(factor * original.request_count, rel=0.015)
    assert compute_arrival_rate(scaled) == pytest.approx(
        factor * compute_arrival_rate(original), rel=0.01
    )
    gaps, added_tokens = compute_turn_deltas(scaled)
    assert set(gaps) <= set(compute_turn_deltas(original)[0]) and set(added_tokens) == {100}
    assert (scaled.start, scaled.end, len(scaled.tree)) == (original.start, original.end, 1)
    assert np.all(np.diff(scaled.time) >= 0) and scaled.time[-1] <= scaled.end


@pytest.mark.parametrize(("window", "gap"), [(HOUR, "10m"), (84 * HOUR, "9h")])
def test_wrapping_preserves_every_gap(window, gap):
    traffic = CHAT.replace(arrivals=Poisson(300 * HOUR / window), gap=Lognormal(gap, 1))
    original = generate_log(traffic, end=window)
    scaled = scale_log(original, 4, 2)
    assert scaled.first_counted_row > 0 and scaled.request_count == 4 * original.request_count
    gaps, added_tokens = compute_turn_deltas(scaled)
    assert sorted(gaps) == sorted(np.repeat(compute_turn_deltas(original)[0], 4))
    assert set(added_tokens) == {100} and scaled.time[-1] <= window
    assert compute_arrival_rate(scaled) == pytest.approx(4 * compute_arrival_rate(original))


@pytest.mark.parametrize("changes_every", [None, "1d", "7d"])
def test_copies_keep_the_seasonality_and_the_current_layer_version(changes_every):
    layer = Layer("system", 1000, changes_every=changes_every)
    traffic = CHAT.replace(arrivals=Poisson("4/h", profile=OFFICE_HOURS), prefix=[layer], turns=1)
    original = generate_log(traffic, start=13 * HOUR, end=29 * DAY + 11 * HOUR)
    scaled = scale_log(original, 5, 3)
    minute = scaled.time // MINUTE % 1440
    assert np.mean((minute >= 8.5 * 60) & (minute <= 17.5 * 60)) > 0.995
    assert np.mean(scaled.time // DAY % 7 >= 5) < 0.01
    expected_prefix = original.prefix[
        np.searchsorted(original.time, scaled.time).clip(max=len(original) - 1)
    ]
    assert np.mean(expected_prefix == scaled.prefix) > 0.99


def compute_hit_rate(workload):
    """Return the fraction of requests whose prefix was used in the preceding hour."""
    order = np.argsort(workload.prefix, kind="stable")
    is_hit = (np.diff(workload.time[order]) <= HOUR) & (np.diff(workload.prefix[order]) == 0)
    return is_hit.sum() / len(workload)


@pytest.mark.parametrize("factor", [0.4, 3])
@pytest.mark.parametrize(
    ("arrivals", "changes_every", "variants", "days"),
    [
        (Poisson("40/h"), None, 200, 20),
        (Poisson("40/h"), "1d", 200, 20),
        (Poisson("800/h"), None, 4000, 1),
        (Poisson("8/d"), "1d", 1, 1000),
    ],
)
def test_scaled_log_has_the_hit_rate_of_traffic_generated_at_that_rate(
    arrivals, changes_every, variants, days, factor
):
    prefix = [Layer("system", 1000, changes_every=changes_every), Layer("document", 9, variants)]
    logs = [
        generate_log(Traffic(arrivals=arrivals.scaled(scale), prefix=prefix), end=days * DAY)
        for scale in (1, factor)
    ]
    scaled = scale_log(logs[0], factor, 4)
    assert compute_hit_rate(scaled) == pytest.approx(compute_hit_rate(logs[1]), abs=0.025)
    assert set(scaled.session) == {NONE}


def test_copies_of_a_burst_stay_together():
    original = generate_log(Traffic(arrivals=Bursts("400/d", size=100, gap="1s")))
    scaled = scale_log(original, 3, 6)
    assert np.mean(np.diff(scaled.time) <= SECOND) > 0.98


def test_one_day_log_keeps_its_peak_hours():
    original = generate_log(
        CHAT.replace(arrivals=Poisson("40/h", profile=OFFICE_HOURS), turns=1), end=DAY
    )
    hours = scale_log(original, 3, 7).time // HOUR
    assert np.mean((hours >= 9) & (hours < 17)) > 0.99


def test_copies_clone_private_nodes_and_keep_markers_and_billed_usage():
    tree = PrefixTree.build([NONE, 0, 1], [100, 150, 180], private=[False, True, True])
    zeros, closing = np.zeros(4, dtype=np.int64), np.array([False, True] * 2)
    original = Workload.build(
        [0, 1],
        [150, 180],
        prefix=[1, 2],
        session=7,
        end=HOUR,
        tree=tree,
        markers=Markers(np.array([0, 0, 1, 1]), np.array([0, 1, 0, 2]), zeros, closing, ("5m",)),
        billed=Billed(np.array([0, 150]), {"5m": np.array([150, 30])}, zeros[:2], ("5m",)),
    )
    scaled = scale_log(original, 3, 5)
    assert scaled.shared.tolist() == scaled.prompt.tolist() == [150, 180] * 3
    assert len(scaled.tree) == 7 and len(set(scaled.prefix)) == 6 and len(set(scaled.session)) == 3
    assert scaled.tree.parent[scaled.prefix[::2]].tolist() == [0, 0, 0]
    assert scaled.tree.parent[scaled.prefix[1::2]].tolist() == scaled.prefix[::2].tolist()
    assert scaled.markers.node.reshape(6, 2).tolist() == [[0, node] for node in scaled.prefix]
    assert scaled.billed.read.tolist() == [0, 150] * 3


def test_single_request_log_scales_but_has_no_rate():
    original = Workload.build([5], 100)
    assert [scale_log(original, factor, 0).request_count for factor in (0.01, 3)] == [1, 3]
    with pytest.raises(InputError, match="spans no time"):
        compute_arrival_rate(original)


@pytest.mark.parametrize("factor", [0, -1, float("nan"), float("inf"), 1e9])
def test_invalid_factor_raises_input_error(factor):
    with pytest.raises(InputError, match="scale"):
        scale_log(Workload.build([0, 1], 100), factor, 0)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(st.floats(0, 1), st.integers(NONE, 3), st.integers(NONE, 11)), min_size=1),
    st.sampled_from([1, HOUR, 2 * DAY, 2 * DAY + 1, 20 * DAY + HOUR]),
    st.integers(2, 5),
)
def test_integer_factor_scales_any_log_exactly(rows, window, factor):
    fractions, conversation, prefix = map(np.array, zip(*rows, strict=True))
    tree = PrefixTree.build(np.arange(12) - 1, np.arange(12), private=np.arange(12) > 9)
    time = np.sort(fractions * window).astype(np.int64)
    original = Workload.build(
        time, 100 + np.arange(len(time)), conversation=conversation, prefix=prefix, tree=tree
    )
    scaled = scale_log(original, factor, 0)
    counted = slice(scaled.first_counted_row, None)
    assert sorted(scaled.prompt[counted]) == sorted(np.repeat(original.prompt, factor))
    assert scaled.shared[counted].sum() == factor * original.shared.sum()
    assert scaled.time[-1] <= scaled.end
    for conversation_id in set(scaled.conversation) - {NONE}:
        assert np.all(np.diff(scaled.prompt[scaled.conversation == conversation_id]) > 0)


def test_inexact_scale_gives_a_note_with_the_achieved_scale():
    small_log = Workload.build(np.arange(4) * HOUR, 1000, conversation=[0, 0, 1, 1])
    (note,) = list_scale_notes(small_log, scale_log(small_log, 0.1, 0), 0.1)
    assert note == make_note("scale_inexact", achieved=0.5, requested=0.1)
    assert str(note).startswith("The scale achieved is 0.5 in prompt tokens, and not 0.1")
    assert list_scale_notes(small_log, scale_log(small_log, 3, 0), 3) == ()
    large_log = generate_log()
    assert list_scale_notes(large_log, scale_log(large_log, 1.5, 0), 1.5) == ()
