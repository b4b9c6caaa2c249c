"""A part of a log: the requests between two times, or any other rows."""

from dataclasses import fields, replace
from datetime import date
from typing import Any, TypeVar

import numpy as np

from sim.arrays import Bools, Ints, take_rows
from sim.errors import InputError, annotate_option_error, quote_value
from sim.logs.log import Calls, Caveat, Labels, Log, Totals
from sim.logs.times import MAX_DATE_US, MIN_DATE_US, format_time, parse_time
from sim.notes import make_note
from sim.workload import NONE, Workload

_Table = TypeVar("_Table", Calls, Totals)


def parse_window(since: Any, until: Any) -> tuple[int | None, int | None]:
    """Return the options `since` and `until` in microseconds since 1970, or None for each unset."""
    since_us, until_us = parse_bound("since", since), parse_bound("until", until)
    if since_us is not None and until_us is not None and since_us >= until_us:
        raise InputError(
            f"`since=` ({format_time(since_us)}) must be before `until=` ({format_time(until_us)})."
            " A date means its start, so for one day give the next as `until=`."
        )
    return since_us, until_us


def select_window(log: Log, since_us: int | None, until_us: int | None) -> Log:
    """Return the requests of `log` from `since_us` to just before `until_us`, both since 1970."""
    content = log.content
    if (since_us is None and until_us is None) or not len(content.time):
        return log
    origin = content.origin if isinstance(content, Workload) else 0
    is_dated = origin is not None and (not isinstance(content, Calls) or content.dated)
    time = content.time + (origin or 0)
    rows = np.flatnonzero(mark_window(time if is_dated else None, since_us, until_us))
    notes = log.note_codes
    if count := len(time) - len(rows):
        notes += (make_note("rows_outside_window", count=count, total=len(time)),)
    if isinstance(content, Workload):
        start, end = content.time[rows[[0, -1]]].tolist()
        content = content.take_rows(rows, start=start, end=end)
        models = Labels.from_values(content.models, content.model)
        content = replace(content, model=models.codes, models=models.names)
    elif isinstance(content, Calls):
        content = take_calls(content, rows)
    else:
        content = _take_columns(content, rows)
    return replace(log, content=content, note_codes=notes, since_us=since_us, until_us=until_us)


def mark_window(time_us: Ints | None, since_us: int | None, until_us: int | None) -> Bools:
    """Return which of the dates `time_us` are in the window. Raise `InputError` if none is."""
    if time_us is None:
        raise InputError(
            "`since=` and `until=` need a log with dates, and this log's times count from zero. "
            "Write them like 2026-03-01T09:30:00Z, or drop the option."
        )
    is_inside = (time_us >= (since_us or -np.inf)) & (time_us < (until_us or np.inf))
    if not is_inside.any():
        raise InputError(
            "No request is between `since=` and `until=`. The log runs from "
            f"{format_time(int(time_us.min()))} to {format_time(int(time_us.max()))}."
        )
    return is_inside


def count_requests(calls: Calls) -> Ints:
    """Return 1 for each row, or 0 if it is the remainder of a session's total."""
    return np.where(calls.caveats & Caveat.UNLOGGED_REQUESTS, 0, 1)


def drop_unsimulated(log: Log) -> Log:
    """Return `log` with `select_simulated` applied, and a note on any cost that this leaves out."""
    if not isinstance(calls := log.content, Calls):
        return log
    notes = log.note_codes
    if not count_requests(calls).any():
        raise InputError(
            "The log has only each session's totals, and a what-if needs its requests. Use the "
            "transcripts, or the `stream-json` output. `ttlsim audit` prices it as it is."
        )
    if count := int(np.count_nonzero(calls.caveats & Caveat.NO_TIME)):
        if count == len(calls):
            raise InputError(
                "The log has no times, and a what-if needs the start of each request. Log "
                '{"time": ..., "response": ...} around each response. `ttlsim audit` needs none.'
            )
        notes += (make_note("untimed_requests_left_out", count=count),)
    if np.any(calls.caveats & Caveat.UNLOGGED_REQUESTS):
        notes += (make_note("unlogged_usage_left_out"),)
    if not len(simulated := select_simulated(calls)):
        raise InputError("The log has no billed request with a time. `ttlsim audit` takes it.")
    return replace(log, content=simulated, note_codes=notes)


def select_simulated(calls: Calls) -> Calls:
    """Return `calls` without those that no cache can replay."""
    flags = Caveat.NO_TIME | Caveat.UNBILLED_REFUSAL | Caveat.UNLOGGED_REQUESTS
    is_simulated = calls.caveats & flags == 0
    return calls if is_simulated.all() else take_calls(calls, np.flatnonzero(is_simulated))


def take_calls(calls: Calls, rows: Ints) -> Calls:
    """Return the ascending `rows` of `calls`. A request whose parent is left out has none."""
    new_row = np.full(len(calls) + 1, NONE)
    new_row[rows] = np.arange(len(rows))
    return replace(_take_columns(calls, rows), parent=new_row[calls.parent[rows]])


def _take_columns(table: _Table, rows: Ints) -> _Table:
    columns: dict[str, Any] = {}
    for field in fields(table):
        if isinstance(column := getattr(table, field.name), Labels):
            columns[field.name] = Labels.from_values(column.names, column.codes[rows])
        elif isinstance(column, np.ndarray):
            columns[field.name] = take_rows(column, rows)
    written = {tier: take_rows(tokens, rows) for tier, tokens in table.written.items()}
    return replace(table, written=written, **columns)


def parse_bound(name: str, value: str | float | date | None) -> int | None:
    """Return `value`, that of the option `name`, in microseconds since 1970, or None if unset."""
    if value is None:
        return None
    text = str(value).strip().replace("/", "-")
    is_number = text.replace(".", "", 1).isdecimal()
    if is_number and len(text) == len("YYYYMMDD"):
        text, is_number = f"{text[:4]}-{text[4:6]}-{text[6:]}", False
    with annotate_option_error(name):
        time_us = parse_time(text)
        # A small number is more likely a year or an offset than a time in 1970.
        if not (MIN_DATE_US if is_number else 1) <= time_us < MAX_DATE_US:
            raise InputError(
                f"{quote_value(text)} is out of range. Write it like 2026-03-01 or "
                "2026-03-01T09:30:00Z."
            )
    return time_us
