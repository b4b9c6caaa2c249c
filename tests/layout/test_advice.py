"""Each layout mistake is reproduced and named, and its advice is priced like the fix itself."""

import pytest

import sim
from sim.traffic import Bursts, Layer, Poisson, Scenario, Traffic
from tests.support.worked_cases import OPUS, Step, write_steps

SYSTEM, CLOCK = Layer("system", 10_000), Layer("clock", 20, changes_every="request")
UNMARKED = SYSTEM.replace(breakpoint=False)
CHAT = {"turns": 4, "gap": "30s", "output_tokens": 500}
PLAIN_POLICIES = "none,5m,1h,1h/5m"
FIVE_MINUTES = '"cache_control": {"type": "ephemeral"}'
ONE_HOUR = '"cache_control": {"type": "ephemeral", "ttl": "1h"}'


def compare_traffic(policies=PLAIN_POLICIES, model=OPUS, **fields):
    fields = {"arrivals": Poisson("60/h"), "prefix": [SYSTEM], "input_tokens": 1000} | fields
    scenario = Scenario([Traffic(**fields)], duration="2d")
    return sim.compare(scenario, policies=policies, model=model, runs=1)


def get_min_cost(result):
    return min(row.cost_usd for row in result.policies)


MISTAKES = {
    "a breakpoint on the tail alone": (
        {"prefix": [UNMARKED], "breakpoint_on_tail": True},
        ("changed prefix", "tail"),
        "Take the breakpoint off the tail, which differs in every request, and put it on system.",
        {"prefix": [SYSTEM], "breakpoint_on_tail": False},
    ),
    "a breakpoint on the tail too": (
        {"breakpoint_on_tail": True},
        ("changed prefix", "tail"),
        "Take the breakpoint off the tail",
        {"breakpoint_on_tail": False},
    ),
    "an unmarked shared layer": (
        {"prefix": [UNMARKED], **CHAT},
        ("changed prefix", "conversation"),
        "Put a breakpoint on system",
        {"prefix": [SYSTEM]},
    ),
    "a clock first": (
        {"prefix": [CLOCK, SYSTEM]},
        ("changed prefix", "clock"),
        "Move clock, which changes on every request",
        {"prefix": [SYSTEM], "input_tokens": 1020},
    ),
    "a clock after a date": (
        {"prefix": [Layer("date", 10, changes_every="1d"), CLOCK, SYSTEM]},
        ("changed prefix", "clock"),
        "Move clock",
        {"prefix": [Layer("date", 10, changes_every="1d"), SYSTEM], "input_tokens": 1020},
    ),
    "news first": (
        {"prefix": [Layer("news", 600, changes_every="10m"), SYSTEM]},
        ("changed prefix", "news"),
        "Move news, which changes, after",
        {"prefix": [SYSTEM, Layer("news", 600, changes_every="10m")]},
    ),
    "just under the minimum": (
        {"prefix": [Layer("system", 4000)], "model": "haiku-4.5"},
        ("under the minimum", None),
        "Pad system with 96 tokens",
        {"prefix": [Layer("system", 4096)]},
    ),
    "turns longer than the lookback": (
        {"blocks_per_turn": 25, **CHAT},
        ("lookback", None),
        "Keep a breakpoint on the end of the previous turn",
        {"blocks_per_turn": 2},
    ),
    "many workspaces": (
        {"workspaces": 50},
        ("routing", None),
        "Send the traffic to one workspace",
        {"workspaces": 1},
    ),
    "workers that start together": (
        {"arrivals": Bursts("10/h", size=20, gap="10ms")},
        ("concurrent start", None),
        "Pre-warm the prefix",
        {"policies": "5m+prewarm,1h+prewarm"},
    ),
}


@pytest.mark.parametrize(
    ("mistake", "expected_cause", "message", "fix"), MISTAKES.values(), ids=MISTAKES
)
def test_mistake_is_named_and_its_fix_is_priced(mistake, expected_cause, message, fix):
    result, fixed = compare_traffic(**mistake), compare_traffic(**mistake | fix)
    most_expensive = next(row for row in result.policy("5m").causes if row.cause != "new content")
    assert (most_expensive.cause, most_expensive.layer) == expected_cause
    (advice,) = result.advice
    assert advice.change.startswith(message)
    assert advice.saving_usd == pytest.approx(get_min_cost(result) - get_min_cost(fixed))
    assert advice.monthly_saving_usd == pytest.approx(15 * advice.saving_usd)
    assert "A better layout saves about" in str(result).split("\n\n")[2]


def test_random_routing_is_made_sticky_before_workspaces_are_merged():
    random_routing = {"workspaces": 8, "routing": "random", **CHAT}
    result, sticky = (
        compare_traffic(**random_routing),
        compare_traffic(**random_routing | {"routing": "sticky"}),
    )
    assert result.policy("5m").causes[0].cause == "routing"
    assert "sticky routing" in result.advice[0].change
    assert result.advice[0].saving_usd == pytest.approx(get_min_cost(result) - get_min_cost(sticky))
    total = sum(advice.saving_usd for advice in result.advice)
    merged_saving = get_min_cost(result) - get_min_cost(compare_traffic(**CHAT))
    assert total == pytest.approx(merged_saving, rel=0.01)  # a negligible change is not advised


def test_volatile_layer_is_moved_after_the_conversation():
    result = compare_traffic(prefix=[CLOCK, SYSTEM], **CHAT)
    clock_usd = 20 * result.requests * 4e-6
    assert result.advice[0].saving_usd == pytest.approx(
        get_min_cost(result) - get_min_cost(compare_traffic(**CHAT)) - clock_usd
    )


def test_change_that_pays_only_with_padding_is_found():
    fields = {"model": "haiku-4.5", "input_tokens": 0}
    result = compare_traffic(prefix=[CLOCK, Layer("system", 4000)], **fields)
    fixed = compare_traffic(prefix=[Layer("system", 4096)], **fields | {"input_tokens": 20})
    total = sum(advice.saving_usd for advice in result.advice)
    assert total == pytest.approx(get_min_cost(result) - get_min_cost(fixed))


def test_stray_misses_are_named_and_get_no_advice():
    result = compare_traffic(stray_misses=0.2)
    assert result.policy("1h").causes[0].cause == "stray miss"
    assert result.advice == []


def test_correct_layout_gets_markers_and_no_advice():
    result = compare_traffic("1h+ping:58m:3/5m", **CHAT)
    assert result.advice == []
    assert [(marker.place, marker.send) for marker in result.markers[:-1]] == [
        ("system", ONE_HOUR),
        ("newest message", FIVE_MINUTES),
        (
            "ping",
            'after 58m idle, resend up to system with "max_tokens": 0, at most 3 times in a row',
        ),
    ]
    assert result.markers[-1].place == "in a ping"


EXPLICIT = '"prompt_cache_options": {"mode": "explicit"}'
TWELVE_HOURS = '"prompt_cache_breakpoint": {"mode": "explicit", "ttl": "12h"}'
RESPONSES_API = "use the Responses API, since Chat Completions has only 30m"


@pytest.mark.parametrize(
    ("model", "policy", "expected"),
    [
        ("gpt-5.6-sol", "12h", [EXPLICIT, TWELVE_HOURS, RESPONSES_API]),
        ("gpt-5.6-sol", "none", [EXPLICIT]),
        ("gpt-4.1", "24h", ['"prompt_cache_retention": "24h"']),
        ("gpt-4o", "in_memory", ["no marker: caching is automatic"]),
        ("gemini-2.5-flash", "1h/none", ["an explicit cache up to here, with a TTL of 1h"]),
    ],
)
def test_other_providers_get_markers_in_their_syntax(model, policy, expected):
    assert [marker.send for marker in compare_traffic(policy, model).markers] == expected


def test_closed_form_gets_markers_at_any_rate():
    result = sim.compare(rate="100000/s", engine="exact", policies="1h")
    assert [marker.send for marker in result.markers] == [ONE_HOUR]


def test_best_caching_policy_is_explained_where_none_wins():
    result = compare_traffic(arrivals=Poisson("4/d"))
    assert (result.best, result.explained, result.markers) == ("none", "5m", [])


def compare_prompts(directory, prompts, policies="as-sent"):
    steps = [Step(30 * index, prompt) for index, prompt in enumerate(prompts)]
    return sim.compare(write_steps(directory, steps), policies=policies)


def generate_conversations(blocks_per_turn, marker="*"):
    """Yield the prompts of five consecutive conversations of four turns."""
    for conversation in range(5):
        for turn in range(4):
            history = (f"M{conversation}.{n} 100" for n in range(1 + turn * blocks_per_turn))
            yield ", ".join(["S 5000" + marker, *history]) + marker


def test_logged_marker_on_the_question_is_moved_to_the_shared_part(tmp_path):
    result = compare_prompts(tmp_path, ["S 10000, Q 50*"] * 10)
    (advice,) = result.advice
    assert (
        advice.change == "Put the breakpoints on the end of what requests share, and nowhere else."
    )
    assert [(marker.place, marker.send) for marker in advice.markers] == [
        ("block 1 (S)", FIVE_MINUTES)
    ]
    assert advice.input_cost_usd == pytest.approx(0.0502 + 9 * 0.0022)
    assert (advice.policy_before, advice.saving_usd) == ("none", pytest.approx(0.402 - 0.07))


def test_logged_turn_past_the_lookback_gets_a_second_marker(tmp_path):
    (advice,) = compare_prompts(tmp_path, generate_conversations(blocks_per_turn=25)).advice
    locations = ["block 1 (S)", "end of the previous turn", "newest message"]
    assert [marker.place for marker in advice.markers] == locations
    assert advice.saving_usd == pytest.approx(5 * (100 + 2600 + 5100) * (5 - 0.2) / 1e6)


def test_logged_block_that_changes_ahead_of_stable_ones_is_named(tmp_path):
    result = compare_prompts(tmp_path, [f"now{n} 20, T 4000, S 6000*, Q 50" for n in range(10)])
    (advice,) = result.advice
    assert advice.change.startswith(
        "Move block 1 (now0), which has 10 versions, after what follows it (T, S)"
    )
    assert advice.input_cost_usd == pytest.approx((10000 * (5 + 9 * 0.2) + 10 * 70 * 4) / 1e6)


def test_log_without_markers_is_priced_with_placed_markers(tmp_path):
    marked = compare_prompts(tmp_path, generate_conversations(blocks_per_turn=2))
    unmarked = compare_prompts(
        tmp_path, generate_conversations(blocks_per_turn=2, marker=""), policies=None
    )
    assert marked.advice == unmarked.advice == []
    assert unmarked.policy("as-sent").cost_usd == unmarked.policy("none").cost_usd
    assert unmarked.policy("5m").cost_usd == marked.policy("as-sent").cost_usd
    assert any("no cache markers" in note for note in unmarked.assumptions.notes)


def test_marker_placement_ignores_which_document_is_reused_later(tmp_path):
    prompts = [f"S 1000, D{name} 5000, Q 50" for name in "aaabbbc"]
    assert compare_prompts(tmp_path, prompts, "5m").policy("5m").tokens.write == 1000 + 3 * 5000
