"""Block logs: each request as a list of blocks, with its breakpoints as they were sent."""

from collections.abc import Sequence
from pathlib import Path

from sim.errors import quote_value
from sim.logs.formats.json_records import list_leading_keys
from sim.logs.formats.json_rows import JsonRows
from sim.logs.formats.prompts.blocks import BlockColumns, LoggedRequest
from sim.logs.formats.prompts.workload import build_workload
from sim.logs.log import Log, ReadOptions
from sim.logs.times import get_offset_unit_us, parse_time_column
from sim.notes import Note, make_note


def matches_head(head: bytes, options: ReadOptions) -> bool:
    return (
        b'"blocks"' in head
        and b'"tokens"' in head
        and any("blocks" in keys for keys in list_leading_keys(head))
    )


def read_log(paths: Sequence[Path], options: ReadOptions) -> Log:
    rows = JsonRows(paths, LoggedRequest)
    columns = BlockColumns.from_batches(rows.read_batches())
    times = parse_time_column(columns.times, rows.locate_row, get_offset_unit_us(options))
    workload = build_workload(columns, times, rows.locate_row, options)
    notes = (*_list_size_notes(columns.contents), *rows.errors.to_notes())
    return Log(workload, ("block-log",), rows.errors.count, note_codes=notes)


def _list_size_notes(contents: list[tuple[str | int, int]]) -> list[Note]:
    """Return a note on the first block id that has several sizes, if there is one."""
    last_sizes = dict(contents)
    if len(last_sizes) == len(contents):
        return []
    block_id, tokens = next(block for block in contents if block[1] != last_sizes[block[0]])
    sizes = {"tokens": tokens, "other_tokens": last_sizes[block_id]}
    return [make_note("block_size_varies", block=quote_value(block_id), **sizes)]
