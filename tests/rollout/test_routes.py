"""The change to make is written for the route that the user names or the source shows."""

import json

import pytest

import sim
from sim.traffic import Layer, Poisson, Traffic
from tests.support.billed_logs import make_billed_table
from tests.support.command import run_ttlsim
from tests.what_if.test_markers import write_bedrock_log

CACHE_CONTROL = '"cache_control": {"type": "ephemeral", "ttl": "1h"}'
CACHE_POINT = '{"cachePoint": {"type": "default", "ttl": "1h"}}'
INJECTION_POINTS = '"cache_control_injection_points": '
CHAT = Traffic(
    name="chat", arrivals=Poisson("1/h"), prefix=[Layer("system", "20k")], turns=3, gap="10m"
)
SLOW_TURNS = [(600 * turn, "a", 0, 50_000 + turn) for turn in range(6)]


def compare_chat(policies="1h", traffic=(CHAT,), scenario_keys=None, **options):
    scenario = sim.Scenario(list(traffic), **scenario_keys or {})
    return sim.compare(scenario, policies=policies, runs=1, duration="2d", **options)


def get_text(result, verbose=False):
    """Return the output of `result` without its line breaks."""
    return " ".join(result.to_text(verbose=verbose).split())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, f"in the Messages API: send {CACHE_CONTROL} on the system layer and the newest"),
        ({"route": "messages"}, CACHE_CONTROL),
        ({"route": "bedrock"}, f"in Bedrock Converse: send a {CACHE_POINT} block after"),
        ({"route": "litellm"}, INJECTION_POINTS),
        ({"route": "claude-code"}, 'set "promptCacheTtl": "1h" in settings.json'),
        ({"route": "claude-code", "policies": "none"}, "DISABLE_PROMPT_CACHING=1"),
        ({"route": "bedrock", "policies": "none"}, "send no cachePoint block"),
        ({"route": "openai", "model": "gpt-4.1", "policies": "24h"}, '_retention": "24h"'),
        ({"route": "litellm", "model": "gpt-5.6-sol", "policies": "12h"}, '"ttl": "12h"} on'),
        ({"model": "gpt-5.6-sol", "policies": "12h"}, "Use the Responses API"),
        ({"model": "global.anthropic.claude-opus-5-5"}, CACHE_POINT),
        ({"model": "bedrock/us.anthropic.claude-opus-5-5"}, INJECTION_POINTS),
        ({"model": "global.anthropic.claude-opus-5-5", "route": "messages"}, CACHE_CONTROL),
        ({"scenario_keys": {"model": "eu.anthropic.claude-opus-5-5"}}, CACHE_POINT),
        ({"scenario_keys": {"client": "claude-code"}}, "CLAUDE_CODE_PROMPT_CACHE_TTL=1h"),
    ],
)
def test_default_output_states_the_change_in_the_syntax_of_the_route(options, expected):
    assert expected in get_text(compare_chat(**options))


def test_route_changes_no_cost():
    plain, *routed = (compare_chat(None, route=r) for r in (None, "bedrock", "claude-code"))
    assert [result.policies for result in routed] == [plain.policies] * 2


@pytest.mark.parametrize(
    ("model", "route", "expected"),
    [
        ("claude-opus-5-5", None, CACHE_CONTROL),
        ("anthropic/claude-opus-5.5", None, CACHE_CONTROL),
        ("claude-opus-5-5", "bedrock", CACHE_POINT),
        ("us.anthropic.claude-opus-5-5", None, CACHE_POINT),
        ("claude-opus-5-5", "claude-code", '"promptCacheTtl": "1h"'),
    ],
)
def test_billed_table_gets_the_route_of_its_model_ids_or_the_option(model, route, expected):
    log = make_billed_table(*SLOW_TURNS, model=model)
    assert expected in get_text(sim.compare(log, policies="billed,5m,1h", route=route))


def test_litellm_log_and_its_extract_get_the_litellm_route(tmp_path):
    records = [
        {
            "id": f"call-{time}",
            "call_type": "acompletion",
            "startTime": 1_790_000_000 + time,
            "model": "us.anthropic.claude-opus-5-5",
            "trace_id": "a",
            "prompt_tokens": tokens,
            "completion_tokens": 50,
            "metadata": {
                "usage_object": {
                    "prompt_tokens": tokens,
                    "completion_tokens": 50,
                    "cache_creation_input_tokens": tokens,
                }
            },
        }
        for time, _, _, tokens in SLOW_TURNS
    ]
    (path := tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert run_ttlsim("extract", str(path), "-o", str(tmp_path / "log.parquet")).code == 0
    for source in path, tmp_path / "log.parquet":
        text = get_text(sim.compare(source, policies="billed,5m,1h"))
        assert f"To change, in LiteLLM: send {CACHE_CONTROL}" in text


@pytest.mark.parametrize("route", [None, "bedrock"])
def test_invoke_model_log_keeps_cache_control(tmp_path, route):
    path = write_bedrock_log(tmp_path, ["InvokeModel"] * 10)
    text = get_text(sim.compare(path, policies="billed,5m,1h", route=route))
    assert f"in Bedrock InvokeModel: send {CACHE_CONTROL}" in text


def test_litellm_injection_points_address_each_breakpoint():
    layers = [Layer("tools", "2k"), Layer("system", "20k")]
    result = compare_chat("1h/5m", [CHAT.replace(prefix=layers)], route="litellm")
    one_hour = {"type": "ephemeral", "ttl": "1h"}
    assert json.loads(result.markers[-1].send.removeprefix(INJECTION_POINTS)) == [
        {"location": "tool_config", "control": one_hour},
        {"location": "message", "role": "system", "control": one_hour},
        {"location": "message", "index": -1},
    ]


def test_litellm_gets_only_block_markers_for_a_layer_that_it_cannot_address():
    layers = [Layer("system", "2k"), Layer("document", "20k")]
    result = compare_chat("1h", [CHAT.replace(prefix=layers)], route="litellm")
    assert [marker.send for marker in result.markers] == [CACHE_CONTROL] * 3


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"route": "claude-code", "policies": "1h/5m"}, "Claude Code cannot run this policy"),
        ({"route": "claude-code", "policies": "5m+ping:4m:2"}, "sends no pings"),
        ({"route": "bedrock", "model": "claude-sonnet-4-20250514"}, "not sell the 1h TTL"),
        ({"route": "bedrock", "model": "gpt-5.6-sol", "policies": "12h"}, "--policy none,30m,"),
        ({"route": "bedrock", "batch": True}, "does not cache prompts in batch inference"),
    ],
)
def test_policy_that_the_route_cannot_run_gets_a_reason_and_no_markers(options, expected):
    result = compare_chat(**options)
    assert expected in get_text(result) and expected in get_text(result, verbose=True)
    assert result.markers == [] and "To change" not in get_text(result)


def test_claude_code_gets_the_best_single_ttl_instead_of_pings():
    result = compare_chat("5m,1h,1h+ping:58m:6", route="claude-code")
    assert (result.best, result.best_single_ttl) == ("1h+ping:58m:6", "1h")
    assert 'For the best single TTL, set "promptCacheTtl": "1h"' in get_text(result)


def test_route_of_another_provider_falls_back_to_the_api_of_the_model():
    text = get_text(compare_chat(route="openai"))
    assert "the OpenAI API do not apply to claude-opus-5-5" in text and CACHE_CONTROL in text


def test_only_a_policy_with_pings_points_to_the_recipe():
    plain, pinged = compare_chat("1h"), compare_chat("5m+ping:4m:2")
    assert "docs/rollout.md" not in get_text(plain) + get_text(plain, verbose=True)
    assert "docs/rollout.md" in get_text(pinged)
    assert "cannot know that a conversation has ended" in get_text(pinged, verbose=True)


def test_policy_by_class_points_to_the_table_of_markers():
    result = compare_chat("chat=1h;other=5m", [CHAT, CHAT.replace(name="other")], route="bedrock")
    assert "--verbose lists what to send, in Bedrock Converse." in get_text(result)
    assert CACHE_POINT in result.markers[0].send


def test_automatic_cache_without_a_setting_gets_no_change():
    assert "To change" not in get_text(compare_chat("implicit", model="gemini-2.5-flash"))


def test_log_that_runs_the_best_policy_gets_no_change():
    turns = [(0, "a", 0, 50_000), *((20 * n, "a", 49_999 + n, 1) for n in range(1, 6))]
    assert "To change" not in get_text(sim.compare(make_billed_table(*turns), route="bedrock"))


def test_saved_result_keeps_its_route_and_limits(tmp_path):
    result = compare_chat("1h/5m", route="claude-code")
    (path := tmp_path / "result.json").write_text(result.to_json())
    assert str(sim.load(path)) == str(result)
