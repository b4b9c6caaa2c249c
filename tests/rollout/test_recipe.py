"""The keep-alive recipe of docs/rollout.md, run with the real SDK against a loopback server."""

import os
import re
import sys
from collections import Counter
from types import ModuleType

import anthropic
import numpy as np
import pytest

import sim
from sim.units import SECOND
from sim.workload import NONE, PrefixTree
from tests.rollout.messages_server import REPLY_TOKENS, MessagesServer, make_text
from tests.rollout.virtual_clock import VirtualClock
from tests.support.workloads import make_workload
from tests.test_docs import CODE_BLOCK, PAGES, ROOT

FILES = {title: body for _, title, body in CODE_BLOCK.findall(PAGES[ROOT / "docs/rollout.md"])}
MODEL, SYSTEM_TOKENS, QUESTION_TOKENS = "claude-opus-5-5", 2000, 100
SYSTEM_PROMPT = make_text("handbook", SYSTEM_TOKENS)
TREE = PrefixTree.build([NONE], [SYSTEM_TOKENS])
USD_PER_MILLION = {"uncached": 4, "read": 0.2, "5m": 5, "1h": 8, "output": 20}
HOUR = 3600


@pytest.fixture
def clock():
    return VirtualClock()


@pytest.fixture
def server(clock):
    with MessagesServer(clock) as server:
        yield server
        clock.set_all_events()
        server.shutdown()


@pytest.fixture
def client(server, monkeypatch):
    for name in [name for name in os.environ if name.startswith("ANTHROPIC_")]:
        monkeypatch.delenv(name)
    with anthropic.Anthropic(
        api_key="dummy",
        base_url=f"http://127.0.0.1:{server.server_port}",
        http_client=anthropic.DefaultHttpxClient(trust_env=False),
        max_retries=0,
        open_telemetry=False,
    ) as client:
        yield client


def load_module(name):
    module = ModuleType(name)
    exec(compile(FILES[f"{name}.py"], f"{name}.py", "exec"), vars(module))
    return module


@pytest.fixture
def recipe(clock):
    module = load_module("keep_alive")
    module.time, module.threading = clock.time_module, clock.threading_module
    return module


@pytest.fixture
def chatbot(recipe, client, monkeypatch):
    monkeypatch.setitem(sys.modules, "keep_alive", recipe)
    return load_module("chatbot").Chatbot(client, SYSTEM_PROMPT)


def make_request(question="question", ttl="5m", **fields):
    marker = {"type": "ephemeral", "ttl": ttl}
    return {
        "model": MODEL,
        "max_tokens": 2000,
        "system": [{"type": "text", "text": SYSTEM_PROMPT, "cache_control": marker}],
        "messages": [{"role": "user", "content": make_text(question, QUESTION_TOKENS)}],
    } | fields


def draw_times(seed, gap_seconds, count):
    return np.cumsum(np.random.default_rng(seed).choice(gap_seconds, count)).tolist()


def make_conversation_workload(times, conversations, end):
    """Return the requests that `Chatbot` sends at `times`, in a window of `end` seconds."""
    turns = np.array([conversations[:index].count(c) for index, c in enumerate(conversations)])
    prompt = SYSTEM_TOKENS + QUESTION_TOKENS + turns * (QUESTION_TOKENS + REPLY_TOKENS)
    columns = {"conversation": conversations, "output": REPLY_TOKENS, "end": end * SECOND}
    return make_workload(times, prompt, prefix=0, tree=TREE, **columns)


def get_policy(chatbot):
    return re.fullmatch(r"Runs the policy (\S+)\.", chatbot.__doc__)[1]


def assert_bill_equals_simulation(server, workload, policy):
    billed = Counter()
    for usage in (request.usage for request in server.billed):
        billed["uncached"] += usage["input_tokens"]
        billed["read"] += usage["cache_read_input_tokens"]
        billed["output"] += usage["output_tokens"]
        for ttl in "5m", "1h":
            billed[ttl] += usage["cache_creation"][f"ephemeral_{ttl}_input_tokens"]
    billed_usd = sum(USD_PER_MILLION[name] * tokens for name, tokens in billed.items()) / 1e6
    assert server.ping_times and not server.errors
    for engine in "simpy", "numpy":
        options = {"model": MODEL, "prices_on": "2027-01-02", "engine": engine}
        (row,) = sim.compare(workload, policies=policy, **options).policies
        tokens = row.tokens
        simulated = {"uncached": tokens.uncached, "read": tokens.read, "output": tokens.output}
        assert dict(billed) == simulated | tokens.write_by_ttl
        assert row.pings == len(server.ping_times)
        assert row.cost_usd == pytest.approx(billed_usd)


@pytest.mark.parametrize("seed", range(3))
def test_bill_of_conversations_with_unknown_ends_equals_the_simulation(
    seed, clock, server, chatbot
):
    times = draw_times(seed, [20, 240, 310, 700, 1000, 2 * HOUR, 11 * HOUR], 24)
    conversations = np.random.default_rng(seed).integers(0, 2, 24) + np.arange(24) // 8 * 2
    replies = {
        conversation: chatbot.answer_questions(
            [make_text(f"q{conversation}", QUESTION_TOKENS)] * 24
        )
        for conversation in set(conversations)
    }
    for time, conversation in zip(times, conversations, strict=True):
        clock.advance_to(time)
        next(replies[conversation])
    clock.advance_to(end := times[-1] + 12 * HOUR)
    workload = make_conversation_workload(times, conversations.tolist(), end)
    assert_bill_equals_simulation(server, workload, get_policy(chatbot))


@pytest.mark.parametrize(
    ("ttl", "interval", "gap_seconds"),
    [("5m", 240, [60, 400, 700, 2 * HOUR]), ("1h", 58 * 60, [600, 5000, 9000, 40 * HOUR])],
)
def test_bill_of_tuned_prefix_pings_equals_the_simulation(
    ttl, interval, gap_seconds, clock, server, client, recipe
):
    times = draw_times(0, gap_seconds, 20)
    prompt = SYSTEM_TOKENS + QUESTION_TOKENS
    workload = make_workload(times, prompt, prefix=0, tree=TREE, output=REPLY_TOKENS)
    policy = sim.compare(workload, model=MODEL, policies=f"{ttl}+ping").policies[0].resolved
    assert policy.startswith(f"{ttl}+ping:{interval // 60}m:")
    pings = recipe.KeepAlive(client.messages.create, interval, int(policy.rpartition(":")[2]))
    for index, time in enumerate(times):
        clock.advance_to(time)
        request = make_request(f"q{index}", ttl)
        pings.restart(recipe.take_prefix(request))
        client.messages.create(**request)
    assert_bill_equals_simulation(server, workload, policy)


def test_interval_runs_from_the_start_of_a_slow_request(clock, server, chatbot):
    # Counted from the reply's end, the first ping would come at 390 s, after the entry expired.
    server.reply_seconds = 150
    replies = chatbot.answer_questions([make_text("q", QUESTION_TOKENS)] * 2)
    next(replies)
    clock.advance_to(700)
    assert next(replies).usage.cache_read_input_tokens == SYSTEM_TOKENS + QUESTION_TOKENS
    clock.advance_to(1000)
    assert server.ping_times == [240, 480, 940]


def test_ping_is_sent_during_a_reply_that_outlasts_the_interval(server, chatbot):
    server.reply_seconds = 400
    assert len(list(chatbot.answer_questions(["question"]))) == 1
    assert server.ping_times == [240]


def test_pings_stop_when_the_conversation_ends(clock, server, chatbot):
    def ask_questions():
        for time in 0, 500:
            clock.advance_to(time)
            yield make_text("q", QUESTION_TOKENS)

    assert len(list(chatbot.answer_questions(ask_questions()))) == 2
    clock.advance_to(3000)
    assert server.ping_times == [240, 480]
    workload = make_conversation_workload([0, 500], [0, 0], end=500)
    assert_bill_equals_simulation(server, workload, get_policy(chatbot))
    chatbot.prefix_pings.close()
    assert clock.waiting_count == 0


def test_ping_of_a_streamed_request_keeps_its_header_and_does_not_stream(
    clock, server, client, recipe
):
    headers = {"anthropic-beta": "example-feature"}
    request = make_request(stream=True, thinking={"type": "adaptive"}, extra_headers=headers)
    recipe.KeepAlive(client.messages.create, 240, 2).restart(request)
    assert [event.type for event in client.messages.create(**request)] == ["message_start"]
    clock.advance_to(HOUR)
    assert (server.ping_times, server.errors) == ([240, 480], [])
    assert {request.beta_header for request in server.billed} == {"example-feature"}
    with pytest.raises(anthropic.BadRequestError, match="stream"):
        client.messages.create(**request | {"max_tokens": 0})


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("thinking", {"type": "enabled", "budget_tokens": 1024}),
        ("tool_choice", {"type": "any"}),
        ("tool_choice", {"type": "tool", "name": "search"}),
        ("output_config", {"format": {"type": "json_schema", "schema": {"type": "object"}}}),
        ("compaction", {"type": "summarize"}),
    ],
)
def test_rejected_ping_is_logged_and_ends_its_series(
    field, value, clock, server, client, recipe, caplog
):
    request = make_request(extra_body={field: value})
    recipe.KeepAlive(client.messages.create, 240, 5).restart(request)
    client.messages.create(**request)
    clock.advance_to(HOUR)
    assert server.errors == [f"max_tokens: 0 does not allow {field}"]
    assert (server.ping_times, clock.waiting_count) == ([], 0)
    assert f"does not allow {field}" in caplog.text
