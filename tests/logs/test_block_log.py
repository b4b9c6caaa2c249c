"""Block logs."""

import pytest

from benchmarks.inputs.tables import write_block_log
from sim import InputError
from sim.logs import ReadOptions, is_log_file, read
from sim.units import SECOND
from sim.workload import NONE
from tests.support.prompt_samples import make_block_line


@pytest.fixture
def read_lines(tmp_path):
    def read_lines(*lines):
        path = tmp_path / "blocks.jsonl"
        path.write_text("\n".join(lines))
        return read([path], ReadOptions(format="block-log"))

    return read_lines


def list_markers(workload):
    """Return the request, prefix length, TTL and `closing` flag of each marker."""
    table, lengths = workload.markers, workload.tree.length
    rows = zip(table.request, table.node, table.ttl, table.closing, strict=True)
    return [(row, lengths[node], table.ttls[ttl], closing) for row, node, ttl, closing in rows]


def test_truncated_first_line_is_detected_and_nested_keys_are_not(tmp_path):
    (path := tmp_path / "log").write_text(make_block_line(0, "a:1", "b:2")[:50])
    with pytest.raises(InputError, match="no request that can be read"):
        read([path])
    path.write_text('{"x": {"blocks": [{"tokens": 1}]}}')
    assert not is_log_file(path)


def test_blocks_become_nodes_and_markers_are_kept_as_sent(read_lines):
    workload = read_lines(
        make_block_line(60, "system:300:1h", "doc:2000:5m", "q2:50", output_tokens=9),
        make_block_line(0, "system:300:1h", "doc:2000", "q1:40"),
    ).content
    tree = workload.tree
    assert (workload.time.tolist(), workload.origin) == ([0, 60 * SECOND], None)
    assert (workload.prompt.tolist(), workload.output.tolist()) == ([2340, 2350], [0, 9])
    assert (tree.parent.tolist(), workload.prefix.tolist()) == ([NONE, 0, 1, 1], [2, 3])
    assert [tree.layers[layer] for layer in tree.layer] == ["system", "doc", "q1", "q1"]
    assert not tree.marked.any()
    assert tree.private.tolist() == [False, False, True, True]
    assert list_markers(workload) == [(0, 300, "1h", 0), (1, 300, "1h", 0), (1, 2300, "5m", 0)]


def test_log_without_markers_has_no_marker_rows(read_lines):
    assert list_markers(read_lines(make_block_line(0, "a:5")).content) == []


def test_run_of_tool_blocks_has_one_position(read_lines):
    kinds = "tool_use", "tool_result"
    tools = [f"{kind}{index}:40::{kind}" for kind in kinds for index in range(3)]
    tree = read_lines(make_block_line(0, "S:2000::system", "U:100", *tools, "A:5")).content.tree
    assert tree.position.tolist() == [0, 1, 2, 2, 2, 3, 3, 3, 4]
    assert [tree.layers[layer] for layer in tree.layer] == ["system", "U", *["messages"] * 7]


def test_changed_names_the_layer_that_was_replaced(read_lines):
    workload = read_lines(
        make_block_line(0, "T:1", "S:3", "D:6"),
        make_block_line(1, "T:1", "S:3", "D2:6"),
        make_block_line(2, "T:1", "S2:3", "D:6"),
        make_block_line(3, "T2:1", "S:3", "D:6"),
        make_block_line(4, "T2:1", "S:3", "D:6", "more:1"),
        make_block_line(5, "other:1", model="another"),
    ).content
    changed = workload.tree.changed[workload.prefix]
    names = [None if layer == NONE else workload.tree.layers[layer] for layer in changed]
    assert names == [None, "D", "S", "T2", None, None]


def test_conversations_get_sessions_and_closing_markers(read_lines):
    workload = read_lines(
        make_block_line(0, "S:2000:1h", "U1:100", ttl="5m"),
        make_block_line(1, "S:2000:1h", "V1:100"),
        make_block_line(
            2, "S:2000", "U1:100", "A1:300", "U2:100", cache_control={"type": "ephemeral"}
        ),
        make_block_line(3, "S:2000", "U1:100", "A1:300:5m", "edited:70"),
    ).content
    assert workload.session.tolist() == [0, 1, 0, 0]
    assert workload.tree.private.tolist() == [False] + [True] * 5
    assert list_markers(workload) == [
        *((0, 2000, "1h", False), (0, 2100, "5m", True), (1, 2000, "1h", False)),
        *((2, 2500, "5m", True), (3, 2400, "5m", True)),
    ]


def test_request_fields_set_time_output_model_and_workspace(read_lines):
    workload = read_lines(
        make_block_line("2026-03-14T14:30:05Z", "S:9", max_tokens=0, output_tokens=4, model="a"),
        make_block_line("2026-03-14T15:30:06+01:00", "S:9", output_tokens=4, workspace="w"),
    ).content
    assert (workload.origin, workload.time.tolist()) == (1773498605 * SECOND, [0, SECOND])
    assert workload.output.tolist() == [0, 4]
    assert [workload.models[code] for code in workload.model] == ["a", ""]
    assert (workload.workspace.tolist(), len(workload.tree)) == ([0, 1], 1)


def test_id_with_two_sizes_is_two_blocks(read_lines):
    log = read_lines(make_block_line(0, "S:9"), make_block_line(1, "S:8"))
    assert log.content.prompt.tolist() == [9, 8]
    assert "'S' has 9 tokens and also 8" in log.notes[0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (make_block_line(0, "a:1:5m", "b:1:1h"), "1h breakpoint follows"),
        (make_block_line(0, *(f"{index}:1:5m" for index in range(5))), "5 breakpoints"),
        (
            make_block_line(0, *(f"{index}:1:5m" for index in range(4)), "q:1", ttl="5m"),
            "automatic",
        ),
        (make_block_line(0, "a:1:5m", ttl="1h"), "Automatic"),
        (make_block_line(0, "a:1:10m"), "'10m'"),
        (make_block_line(0, "a:99999999", "b:9"), "past the limit"),
        (make_block_line("soon", "a:1"), "'soon' is not a time"),
    ],
)
def test_invalid_request_raises_with_its_line(read_lines, line, cause):
    first_line = make_block_line(1773498605 if "soon" in line else 5, "a:1")
    with pytest.raises(InputError, match=rf"blocks\.jsonl line 4: .*{cause}"):
        read_lines(first_line, "", "malformed", line)


def test_malformed_lines_are_skipped_and_an_empty_result_raises(read_lines):
    log = read_lines(make_block_line(0, "a:-1"), make_block_line(1, "a:1"), make_block_line(2))
    assert (len(log.content), log.skipped_lines) == (1, 2)
    with pytest.raises(InputError, match=r"no request that can be read.*line 1"):
        read_lines(make_block_line(0, "a:-1"))


def test_many_unique_questions_form_few_layers(tmp_path):
    write_block_log(tmp_path / "log", requests=2000, seed=1)
    workload = read([tmp_path / "log"]).content
    assert len(workload.markers.node) == 4000
    assert workload.tree.layers[0] == "system"
    assert len(workload.tree.layers) <= 51
