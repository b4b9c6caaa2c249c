"""The advised setting is in the syntax of the API that the log used."""

import json

import pytest

import sim
from sim.views.text.markers import format_setting
from tests.support.billed_samples import format_time


def write_bedrock_log(directory, operations):
    """Write a conversation whose turns are 20 minutes apart, and each rewrite it at 5m."""
    records = [
        {
            "schemaType": "ModelInvocationLog",
            "timestamp": format_time(1200 * turn),
            "requestId": f"request-{turn}",
            "operation": operation,
            "modelId": "global.anthropic.claude-opus-5-5",
            "requestMetadata": {"session_id": "a"},
            "input": {"inputTokenCount": 3, "cacheWriteInputTokenCount": 40_000 + 1000 * turn},
            "output": {"outputTokenCount": 50},
        }
        for turn, operation in enumerate(operations)
    ]
    path = directory / "bedrock.jsonl"
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def test_converse_log_is_advised_cache_point_blocks(tmp_path):
    path = write_bedrock_log(tmp_path, ["Converse", "ConverseStream"] * 5)
    result = sim.compare(path, policies="billed,5m,1h")
    block = '{"cachePoint": {"type": "default", "ttl": "1h"}}'
    assert block in result.classes[0].setting and block in result.markers[0].send
    pinged = sim.compare(path, policies="5m+ping")
    assert '"maxTokens": 1' in pinged.markers[-2].send
    assert "cache_control" not in result.to_json() + pinged.to_json()


def test_log_with_few_converse_requests_is_advised_cache_control(tmp_path):
    path = write_bedrock_log(tmp_path, ["Converse"] + ["InvokeModel"] * 9)
    text = sim.compare(path, policies="billed,5m,1h").to_json()
    assert "cache_control" in text and "cachePoint" not in text


@pytest.mark.parametrize(("class_name", "has_scope"), [("main", False), ("subagent", True)])
def test_claude_code_setting_states_its_version_and_scope(class_name, has_scope):
    setting = format_setting(class_name, "1h", "claude-code")
    assert "2.1.242" in setting and ("compaction and title" in setting) == has_scope
