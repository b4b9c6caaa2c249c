"""Hash traces."""

import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from benchmarks.inputs.tables import write_hash_trace
from sim import InputError
from sim.logs import ReadOptions, read
from sim.units import HOUR, MINUTE, SECOND
from sim.workload import NONE


@pytest.fixture
def read_trace(tmp_path):
    def read_trace(*rows, extra_fields=None, **options):
        path = tmp_path / "trace.jsonl"
        lines = [
            {"timestamp": time, "input_length": tokens, "output_length": 7, "hash_ids": ids}
            for time, tokens, ids in rows
        ]
        pairs = zip(lines, extra_fields or [{}] * len(rows), strict=True)
        path.write_text("\n".join(json.dumps(line | fields) for line, fields in pairs))
        log = read([path], ReadOptions(**options))
        assert log.formats == ("hash-trace",)
        return log

    return read_trace


def replay_tree(workload, ttl_us):
    """Return the tokens that each request reads if every node has `ttl_us`."""
    parent, length = workload.tree.parent.tolist(), workload.tree.length.tolist()
    last_use_us, reads = {}, []
    for time_us, node in zip(workload.time.tolist(), workload.prefix.tolist(), strict=True):
        read_tokens = 0
        while node != NONE:
            if time_us - last_use_us.get(node, -np.inf) <= ttl_us:
                read_tokens = max(read_tokens, length[node])
            last_use_us[node], node = time_us, parent[node]
        reads.append(read_tokens)
    return reads


def test_blocks_that_are_only_used_together_become_one_node(read_trace):
    log = read_trace((0, 1600, [0, 1, 2, 3]), (1500, 600, [0, 4]), (9000, 2100, [0, 1, 2, 5, 6]))
    workload, tree = log.content, log.content.tree
    assert workload.time.tolist() == [0, 1_500_000, 9 * SECOND]
    assert (workload.origin, tree.blockwise) == (None, True)
    assert tree.parent.tolist() == [NONE, 0, 1, 0, 1]
    assert tree.length.tolist() == [512, 1536, 1600, 600, 2100]
    assert workload.prefix.tolist() == [2, 3, 4]
    assert workload.session.tolist() == [0, 1, 0]
    assert tree.private.tolist() == [False, True, True, True, True]
    assert (workload.conversation == NONE).all()
    assert (workload.context == NONE).all()
    assert "512 tokens and times in milliseconds" in log.notes[0]


def test_popular_prompt_with_short_questions_is_not_a_conversation(read_trace):
    sizes = [1030, 1100, 1090, 1200, 1050, 1040, 1300]
    rows = [(index, size, [0, 1, 2 + index]) for index, size in enumerate(sizes)]
    workload = read_trace(*rows).content
    assert workload.session.tolist() == list(range(7))
    assert not workload.tree.private[0]


def test_bailian_trace_uses_seconds_small_blocks_and_chat_ids(read_trace):
    turns = [{"chat_id": row, "parent_chat_id": parent} for row, parent in enumerate([-1, -1, 0])]
    log = read_trace(
        (0, 40, [1, 2, 3]), (2, 33, [9, 2, 3]), (61, 50, [1, 2, 4, 5]), extra_fields=turns
    )
    assert log.content.time.tolist() == [0, 2 * SECOND, 61 * SECOND]
    assert replay_tree(log.content, HOUR) == [0, 0, 32]
    assert log.content.session.tolist() == [0, 1, 0]
    assert "16 tokens and times in seconds" in log.notes[0]


def test_time_unit_follows_the_column_option_or_the_epoch_magnitude(read_trace):
    rows = (0, 600, [0, 1]), (5, 600, [0, 2])
    assert read_trace(*rows, columns={"time_s": "timestamp"}).content.end == 5 * SECOND
    dated = read_trace(("1773498605000", 600, [0, 1]), ("1773498606000", 600, [0, 2])).content
    assert (dated.origin, dated.end) == (1773498605 * SECOND, SECOND)


def test_last_block_filled_to_two_lengths_shares_the_shorter(read_trace):
    workload = read_trace((0, 700, [0, 1]), (1, 1100, [0, 1, 2]), (2, 700, [0, 1])).content
    assert workload.shared.tolist() == [700, 1100, 700]
    assert replay_tree(workload, HOUR) == [0, 700, 700]


def test_partial_block_without_an_id_is_not_cacheable(read_trace):
    log = read_trace((0, 130, [0, 1]), (1, 700, list(range(10))), (2, 20, []))
    assert log.content.shared.tolist() == [128, 640, 0]
    assert "not cacheable" in log.notes[1]


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(
        st.tuples(st.integers(0, 20), st.lists(st.integers(0, 2), min_size=1, max_size=6)),
        min_size=1,
        max_size=12,
    ),
    st.sampled_from(["chunks", "chained", "text", "wide"]),
)
def test_tree_reads_equal_a_replay_of_every_block(read_trace, requests, kind):
    prefix_ids = {}
    make_id = {
        "chunks": lambda prefix: prefix[-1],
        "chained": lambda prefix: prefix_ids.setdefault(prefix, len(prefix_ids)),
        "text": lambda prefix: f"x{prefix}",
        "wide": lambda prefix: 2**64 - 1 - prefix[-1],
    }[kind]
    prefixes = [
        (time, [tuple(ids[: depth + 1]) for depth in range(len(ids))]) for time, ids in requests
    ]
    rows = [(time, 512 * len(path), list(map(make_id, path))) for time, path in prefixes]
    workload = read_trace(*rows).content
    last_use, expected = {}, []
    for time, path in sorted(prefixes, key=lambda request: request[0]):
        expected.append(512 * sum(time - last_use.get(prefix, -99) <= 4 for prefix in path))
        last_use |= dict.fromkeys(path, time)
    assert replay_tree(workload, 4000) == expected


def test_chunk_groups_and_inconsistent_sizes_raise_with_their_line(read_trace):
    with pytest.raises(InputError, match="line 1: hash_ids names groups of chunks"):
        read_trace(("82", 3112, {"sys_prompt": [1], "history": []}))
    with pytest.raises(InputError, match="line 3: 5,000 tokens have 2 hash_ids"):
        read_trace((0, 600, [0, 1]), (1, 1100, [0, 2, 3]), (2, 5000, [0, 4]))


def test_generated_conversations_share_only_the_root(tmp_path):
    write_hash_trace(tmp_path / "trace", blocks=20_000, seed=1)
    workload = read([tmp_path / "trace"]).content
    assert 20_000 / len(workload) == pytest.approx(37, rel=0.2)
    assert np.flatnonzero(~workload.tree.private).tolist() == [0]


def test_mooncake_hit_rates_match_the_published_replay(data):
    path = data / "traces/mooncake/conversation_trace.jsonl"
    workload = read([path]).content
    rates = [sum(replay_tree(workload, ttl)) / workload.prompt.sum() for ttl in (5 * MINUTE, HOUR)]
    assert [round(100 * rate, 4) for rate in rates] == [29.3387, 37.3624]


def test_ragpulse_trace_raises_input_error(data):
    with pytest.raises(InputError, match="groups of chunks"):
        read([data / "traces/ragpulse/0_trace.jsonl"])
