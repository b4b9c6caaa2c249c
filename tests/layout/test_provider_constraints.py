"""Studies accept what the provider accepts, and recommend nothing that it rejects."""

import json

import pytest

import sim
from sim.traffic import Layer, Poisson, Scenario, Traffic

SOL = "gpt-6.1-sol"


@pytest.fixture
def write_log(tmp_path):
    def write_lines(*lines):
        (path := tmp_path / "log.json").write_text("\n".join(lines))
        return path

    return write_lines


def format_request(time, *blocks, **fields):
    """Return a line of a block log. Each of `blocks` is `id:tokens[:ttl[:type]]`."""
    records = []
    for block in blocks:
        values = dict(zip(("id", "tokens", "ttl", "type"), block.split(":"), strict=False))
        records.append({k: v for k, v in values.items() if v} | {"tokens": int(values["tokens"])})
    return json.dumps({"time": time, "blocks": records, **fields})


def make_api_call(time, read_tokens, written_tokens):
    """Return a request body with a 5m breakpoint on its system prompt, and the response's usage."""
    marker = {"type": "ephemeral", "ttl": "5m"}
    request = {
        "model": "claude-opus-5-5",
        "max_tokens": 99,
        "system": [{"type": "text", "text": "Be kind. " * 500, "cache_control": marker}],
        "messages": [{"role": "user", "content": f"q{time}"}],
    }
    usage = {
        "input_tokens": 9,
        "output_tokens": 7,
        "cache_read_input_tokens": read_tokens,
        "cache_creation_input_tokens": written_tokens,
    }
    return {"time": time, "request": request, "response": {"usage": usage}}


def format_questions(ttl, **fields):
    return [format_request(n * 60, f"S:2000:{ttl}", f"q{n}:50", **fields) for n in range(3)]


@pytest.mark.parametrize(("logged", "requested"), [(SOL, None), (None, SOL)])
def test_block_log_follows_its_models_rules(write_log, logged, requested):
    path = write_log(
        *(format_request(t, "S:2000:30m", "D:3000:12h", model=logged) for t in (0, 7200))
    )
    tokens = sim.compare(path, model=requested, policies="as-sent").policies[0].tokens
    assert (tokens.read, tokens.write_by_ttl["12h"], tokens.write) == (5000, 5000, 5000)


def test_another_providers_ttl_is_rejected(write_log):
    with pytest.raises(sim.InputError, match=r"line 1.*'5m', and the API takes 30m or 12h"):
        sim.compare(write_log(*format_questions("5m", model=SOL)))


@pytest.mark.parametrize(("ttl", "model"), [("5m", SOL), ("", "gpt-4o")])
def test_as_sent_is_unavailable_where_markers_do_not_apply(write_log, ttl, model):
    path = write_log(*format_questions(ttl))
    assert "as-sent" not in [row.policy for row in sim.compare(path, model=model).policies]
    with pytest.raises(sim.InputError, match="does not follow the markers"):
        sim.compare(path, model=model, policies="as-sent")


@pytest.mark.parametrize(
    ("first_blocks", "shared_count"),
    [
        (["S:2000"], 1),
        (["tools:900", "system:2000", "context:50"], 2),
        (["S:900", "handbook:2000:5m"], 2),
        (["call:2000::tool_use"], 0),
        ([], 0),
    ],
)
def test_copies_of_a_single_conversation_share_its_first_blocks(
    write_log, first_blocks, shared_count
):
    turns = [
        format_request(t * 60, *first_blocks, *(f"U{n}:100" for n in range(t + 1)))
        for t in range(3)
    ]
    private = sim.logs.read(write_log(*turns)).content.tree.private.tolist()
    assert private == [index >= shared_count for index in range(len(private))]


@pytest.mark.parametrize("indent", [None, 2])
def test_json_array_gives_the_same_result_as_json_lines(write_log, indent):
    calls = [make_api_call(0, 0, 1000), make_api_call(60, 1000, 0)]
    blocks = [json.loads(line) for line in format_questions("5m")]
    table = [{"time": n, "prompt_tokens": 900, "prefix_tokens": 800} for n in (0, 60)]
    for records in (calls, blocks, table):
        expected = sim.compare(write_log(*map(json.dumps, records))).policies
        assert sim.compare(write_log(json.dumps(records, indent=indent))).policies == expected
    blocks[1]["ttl"] = "2h"
    with pytest.raises(sim.InputError, match="request 2: the API would reject"):
        sim.compare(write_log(json.dumps(blocks, indent=indent)))


def test_every_study_adds_missing_markers(write_log):
    path = write_log(*(format_request(n * 10, "S:2000", f"q{n}:50") for n in range(3)))
    peaks = {row.policy: row.peak_itpm for row in sim.capacity(path).policies}
    assert (peaks["none"], peaks["5m"]) == (3 * 2050, 2000 + 3 * 50)
    cells = sim.sweep(path, ttls="5m").to_dict()["cells"]
    assert max(cell["hit_rate"] for cell in cells) > 0.5


@pytest.mark.parametrize(("gap", "cause"), [(60, "longer TTL"), (600, "expiry")])
def test_switch_to_1h_writes_the_prefix_again(write_log, gap, cause):
    path = write_log(
        format_request(0, "S:2000", "U:100:5m"), format_request(gap, "S:2000", "U:100", "V:50:1h")
    )
    row = sim.compare(path, policies="as-sent").policies[0]
    assert (row.tokens.read, row.tokens.write_by_ttl["1h"]) == (0, 2150)
    assert {miss.cause: miss.tokens for miss in row.causes}[cause] == 2100


def test_switch_to_1h_reads_the_prefix_with_cross_ttl_read(write_log):
    path = write_log(
        format_request(0, "S:2000", "U:100:5m"), format_request(60, "S:2000", "U:100", "V:50:1h")
    )
    tokens = sim.compare(path, policies="as-sent", cross_ttl="read").policies[0].tokens
    assert (tokens.read, tokens.write_by_ttl["1h"]) == (2100, 50)


def test_conversation_that_switches_to_1h_writes_again(write_log):
    class SwitchTo1h:
        name = "switch"

        def decide(self, request):
            return "1h" if request.turn else "5m"

    turns = [{"time": n * 60, "conversation": 1, "prompt_tokens": 2000 + n} for n in range(3)]
    row = sim.compare(write_log(*map(json.dumps, turns)), policies=[SwitchTo1h()]).policies[0]
    assert row.tokens.read == 2001
    assert {miss.cause: miss.tokens for miss in row.causes}["longer TTL"] == 2000


def make_sparse_traffic(name, **fields):
    return Traffic(name=name, arrivals=Poisson("1/h"), prefix=[Layer(name, 20_000)], **fields)


def test_batches_are_never_pinged():
    scenario = Scenario([make_sparse_traffic("live")])
    assert "+ping" in sim.compare(scenario).best
    assert not any("+" in row.policy for row in sim.compare(scenario, batch=True).policies)
    for policy in ("5m+ping:4m:3", "5m+prewarm"):
        with pytest.raises(sim.InputError, match="go in batches"):
            sim.compare(scenario, batch=True, policies=policy)


def test_class_without_batches_is_pinged_beside_a_batched_one():
    best = sim.compare(
        Scenario([make_sparse_traffic("live"), make_sparse_traffic("nightly", batch=True)])
    ).best
    assert ["+ping" in clause for clause in best.split(";")] == [True, False]


def test_search_does_not_ping_a_tier_whose_refresh_is_undocumented():
    result = sim.compare(rate="0.1/h", model=SOL)
    assert not any("12h+ping" in row.policy for row in result.policies)
    assert any("does not promise" in note for note in result.assumptions.notes)
