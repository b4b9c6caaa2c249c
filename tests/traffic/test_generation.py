import numpy as np
import pytest

from sim import InputError
from sim.arrays import is_constant
from sim.traffic import (
    Bursts,
    Exponential,
    Geometric,
    Layer,
    Lognormal,
    Periodic,
    Poisson,
    Profile,
    Scenario,
    Traffic,
    Uniform,
    bundled,
    generate,
)
from sim.units import DAY, HOUR, MINUTE
from sim.usage import Modifier
from sim.workload import COLUMNS, NONE

SYSTEM = Layer("system", 1000)
CHAT = Traffic(
    name="chat",
    arrivals=Poisson("20/h"),
    prefix=[SYSTEM, Layer("document", Uniform(100, 900), variants=5, zipf=1)],
    turns=Geometric(4),
    gap=Lognormal("3m", 2),
    input_tokens=Exponential(100),
    output_tokens=Exponential(50),
)
DAILY = Traffic(arrivals=Periodic("1/d"), prefix=[SYSTEM], input_tokens=10, output_tokens=100)


def generate_workload(*traffic, seed=0, start=0, end=DAY, warm_up=0):
    return generate(Scenario(traffic), seed, start, end, warm_up)


def test_turn_appends_the_previous_output_and_new_input():
    workload = generate_workload(
        DAILY.replace(turns=3, gap="1m", first_input_tokens=500, blocks_per_turn=4)
    )
    assert workload.time.tolist() == [0, MINUTE, 2 * MINUTE]
    assert workload.prompt.tolist() == workload.cached.tolist() == [1500, 1610, 1720]
    assert workload.blocks.tolist() == [1, 5, 9]
    assert [*workload.context, *workload.conversation, *workload.session] == [0] * 9


def test_compaction_adds_a_summary_call_and_a_new_context_to_the_same_conversation():
    workload = generate_workload(DAILY.replace(turns=7, gap="1m", compact_at=1230, compact_to=50))
    assert workload.prompt.tolist() == [1010, 1120, 1230, 1330, 1060, 1170, 1270, 1060, 1170]
    assert workload.output.tolist() == [100, 100, 100, 50, 100, 100, 50, 100, 100]
    assert workload.context.tolist() == [0, 0, 0, 0, 1, 1, 1, 2, 2]
    assert workload.blocks.tolist() == [1, 3, 5, 5, 1, 3, 3, 1, 3]
    assert set(workload.conversation) == {0}


def test_active_conversation_keeps_its_preceding_turn_and_layer_version():
    layer = SYSTEM.replace(changes_every="1h")
    traffic = DAILY.replace(turns=10, gap="2h", prefix=[layer])
    workload = generate_workload(traffic, start=7 * HOUR, end=11 * HOUR, warm_up=MINUTE)
    assert (workload.time // HOUR).tolist() == [6, 8, 10]
    assert workload.prompt.tolist() == [1340, 1450, 1560]
    assert (workload.first_counted_row, len(workload.tree)) == (1, 1)
    assert (workload.start, workload.end) == (7 * HOUR, 11 * HOUR)


@pytest.mark.parametrize(("window", "rate"), [(MINUTE, 60_000), (HOUR, 4000), (400 * DAY, 2)])
def test_counts_and_sizes_are_stationary_for_any_window_length(window, rate):
    # The mean gap is four hours, and one in 150 is over three days.
    traffic = DAILY.replace(arrivals=Poisson(rate), turns=Geometric(4), gap=Lognormal("20m", 2.2))
    runs = [generate_workload(traffic, seed=seed, end=window) for seed in range(4)]
    prompts = np.concatenate([run.prompt[run.first_counted_row :] for run in runs])
    assert len(prompts) == pytest.approx(4 * 4 * rate * window / HOUR, rel=0.025)
    assert prompts.mean() == pytest.approx(1010 + 3 * 110, abs=12)
    for run in runs:
        warm_up, counted = np.split(run.conversation, [run.first_counted_row])
        first_prompts = run.prompt[run.first_counted_row :][
            np.unique(counted, return_index=True)[1]
        ]
        assert len(set(warm_up)) == len(warm_up) == np.count_nonzero(first_prompts > 1010)


def test_conversations_continue_into_hours_without_arrivals():
    mornings = Poisson("20000/h", profile=Profile(hours=[1] * 12 + [0] * 12))
    traffic = DAILY.replace(arrivals=mornings, turns=2, gap=Exponential("6h"))
    workload = generate_workload(traffic, start=18 * HOUR, end=19 * HOUR)
    single_day_count = 40_000 * 6 * (1 - np.exp(-2)) * np.exp(-1) * (1 - np.exp(-1 / 6))
    assert workload.request_count == pytest.approx(single_day_count / (1 - np.exp(-4)), rel=0.04)


def test_one_shot_requests_have_no_ids_and_constant_columns():
    workload = generate(
        Scenario.from_single_prefix(rate="9/h", prefix_tokens="10k"), 0, 0, DAY, HOUR
    )
    assert all(is_constant(getattr(workload, name)) for name in COLUMNS if name != "time")
    assert [workload.context[0], workload.conversation[0], workload.session[0]] == [NONE] * 3
    assert (workload.prompt[0], workload.shared[0], workload.models) == (10_000, 10_000, ("",))


def test_breakpoint_on_tail_gives_every_request_a_distinct_context():
    workload = generate_workload(
        CHAT, DAILY.replace(name="tail", breakpoint_on_tail=True), end=5 * DAY
    )
    is_tail = workload.class_index == 1
    assert len(set(workload.context[is_tail]) - set(workload.context[~is_tail])) == 5
    assert set(workload.conversation[is_tail]) == set(workload.session[is_tail]) == {NONE}


def test_layer_is_shared_only_if_the_preceding_layers_match():
    tools, style = Layer("tools", 200), Layer("style", 30, breakpoint=False)
    prefixes = {"a": [SYSTEM, tools], "b": [SYSTEM, tools, style], "c": [style, tools], "d": []}
    workload = generate_workload(
        *(DAILY.replace(name=name, prefix=prefix) for name, prefix in prefixes.items())
    )
    tree = workload.tree
    assert workload.class_names == ("a", "b", "c", "d") and workload.prefix.tolist() == [
        1,
        2,
        4,
        NONE,
    ]
    assert tree.parent.tolist() == [NONE, 0, 1, NONE, 3]
    assert tree.length.tolist() == [1000, 1200, 1230, 30, 230]
    assert tree.depth.tolist() == tree.position.tolist() == [0, 1, 2, 0, 1]
    assert tree.marked.tolist() == [True, True, False, False, True]
    assert [tree.layers[i] for i in tree.layer] == ["system", "tools", "style", "style", "tools"]


def test_versions_follow_absolute_time():
    prefix = [Layer("tools", 5), SYSTEM.replace(changes_every="1d"), Layer("document", 7)]
    hourly = DAILY.replace(arrivals=Periodic("1/h"), prefix=prefix)
    workload = generate_workload(hourly, start=46 * HOUR, end=50 * HOUR)
    assert workload.prefix.tolist() == [3, 3, 4, 4]
    assert workload.tree.changed.tolist() == [NONE, 1, 1, 1, 1]


def test_per_request_layer_makes_all_later_nodes_private():
    prefix = [SYSTEM, Layer("clock", 10, changes_every="request"), Layer("document", 7)]
    workload = generate_workload(DAILY.replace(prefix=prefix, turns=3, gap="1m"))
    assert len(set(workload.prefix)) == len(set(workload.context)) == 3
    assert workload.tree.private.tolist() == [False] + [True] * 6


def test_variants_follow_zipf_and_keep_their_sizes_in_every_slice():
    one_shot = CHAT.replace(turns=None, gap=None, input_tokens=0)
    first, second = (generate_workload(one_shot, seed=[1, index], end=40 * DAY) for index in (0, 1))
    sizes, counts = np.unique(first.prompt, return_counts=True)
    assert sizes == pytest.approx([1180, 1340, 1500, 1660, 1820], abs=20)
    assert set(second.prompt) == set(sizes) and len(first) != len(second)
    assert np.sort(counts) / len(first) == pytest.approx(60 / 137 / np.arange(5, 0, -1), abs=0.01)


def test_sparse_variants_get_one_node_per_distinct_prefix():
    layers = [Layer("user", 9, variants=2000, changes_every="1s"), Layer("file", 5, variants=10**6)]
    workload = generate_workload(Traffic(arrivals=Bursts("2000/d", size=500), prefix=layers))
    pairs = set(zip(workload.time, workload.tree.parent[workload.prefix], strict=True))
    assert len(pairs) == np.count_nonzero(workload.tree.depth == 0) < len(workload)
    assert set(workload.shared) == {14}


@pytest.mark.parametrize(
    "change",
    [
        {"prefix": CHAT.prefix[::-1]},
        {"prefix": [SYSTEM.replace(changes_every="request"), CHAT.prefix[1]]},
        {"prefix": [SYSTEM.replace(changes_every="1h", breakpoint=False), CHAT.prefix[1]]},
        {"workspaces": 3, "routing": "random", "stray_misses": 0.1, "ttl": "1h"},
        {"blocks_per_turn": Geometric(9)},
    ],
)
def test_layout_change_preserves_times_and_sizes(change):
    before, after = generate_workload(CHAT), generate_workload(CHAT.replace(**change))
    for name in ("time", "prompt", "output", "shared", "conversation"):
        assert np.array_equal(getattr(before, name), getattr(after, name))


def test_added_class_does_not_change_existing_classes():
    merged = generate_workload(CHAT.replace(name="other"), CHAT)
    assert np.array_equal(merged.time[merged.class_index == 1], generate_workload(CHAT).time)
    assert not set(merged.conversation[merged.class_index == 0]) & set(
        merged.conversation[merged.class_index == 1]
    )


@pytest.mark.parametrize(("routing", "changes_workspace"), [("sticky", False), ("random", True)])
def test_only_random_routing_changes_workspace_within_a_conversation(routing, changes_workspace):
    workload = generate_workload(CHAT.replace(workspaces=3, routing=routing, stray_misses=0.2))
    pairs = set(zip(workload.conversation, workload.workspace, strict=True))
    assert (len(pairs) > len(set(workload.conversation))) == changes_workspace
    assert set(workload.workspace) == {0, 1, 2}
    assert workload.stray.mean() == pytest.approx(0.2, abs=0.03)


def test_model_and_batch_are_set_per_class():
    scenario = Scenario([DAILY.replace(name="a"), DAILY.replace(name="b", model="y", batch=True)])
    workload = generate(scenario.replace(model="x"), 0, 0, DAY, 0)
    assert [workload.models[i] for i in workload.model] == ["x", "y"]
    assert workload.modifiers.tolist() == [0, Modifier.BATCH]


@pytest.mark.parametrize("name", bundled())
def test_empty_window_has_no_requests(name):
    assert generate(Scenario.load(name), 0, DAY, DAY, 0).request_count == 0


@pytest.mark.parametrize(
    ("traffic", "cause"),
    [
        (DAILY.replace(arrivals=Poisson("1M/s")), "in memory at once"),
        (DAILY.replace(arrivals=Periodic("1/s", jitter="900w")), "requests at once"),
        (DAILY.replace(turns=3, gap=1, output_tokens="90M"), "tokens, and the limit"),
    ],
)
def test_traffic_over_a_limit_raises_input_error(traffic, cause):
    with pytest.raises(InputError, match=cause):
        generate_workload(traffic)


def test_output_kept_scales_the_output_in_the_history():
    workload = generate_workload(DAILY.replace(turns=3, gap="1m", output_kept=0.25))
    assert workload.prompt.tolist() == [1010, 1045, 1080]
    assert workload.output.tolist() == [100] * 3


def test_key_range_over_64_bits_gives_one_node_per_request():
    versioned = Layer("file", 5, variants=10**6, changes_every="0.001ms")
    layers = [Layer("user", 9, variants=10**6), versioned]
    workload = generate_workload(Traffic(arrivals="1/h", prefix=layers), end=900 * DAY)
    assert len(set(workload.prefix)) == len(workload)
    assert set(workload.shared) == {14}
