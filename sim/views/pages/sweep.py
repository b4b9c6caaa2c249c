"""A sweep: which policy is best where, then the break-even points and a short grid."""

import math
from collections.abc import Sequence
from typing import TypeVar

from sim.results.sweep import Assumption, Axis, Cell, Sweep, Unit, WinnerBill
from sim.units import format_usd
from sim.views.blocks import Block, Table, Text
from sim.views.pages.common import build_footnotes, build_policy_legend, build_table, format_source
from sim.views.text.completeness import list_incompleteness
from sim.views.text.policies import format_meaning, name_policy, summarize_policy, wrap_policy
from sim.views.text.sweep import (
    format_axis_value,
    format_interval,
    format_named_value,
    format_value,
    format_verdict,
)
from sim.views.text.wording import format_models, format_usd_range, join_words

_Item = TypeVar("_Item")
_MAX_ROWS, _MAX_COLUMNS, _MAX_CROSSINGS = 10, 6, 12
_NOT_RUN = "not run"


def build_blocks(result: Sweep, verbose: bool) -> list[Block]:
    if result.second_axis:
        body = _build_winner_map(result, result.second_axis)
    else:
        body = [
            Text(
                " ".join(
                    [format_verdict(result), *list_incompleteness(result.assumptions.note_codes)]
                ),
                "lead",
            ),
            *build_best_policy_table(result),
            *build_break_even_table(result, verbose),
            *_build_grid(result),
        ]
    body += [*build_sensitivity_table(result), *build_nearby_table(result)]
    return [Text(_format_subject(result)), *body, *build_footnotes(result, verbose)]


def build_best_policy_table(result: Sweep) -> list[Block]:
    """Return the best policy along the axis, where that is not just the cheapest single TTL."""
    intervals = result.best
    if (
        not result.best_single_ttl
        or len(result.axis.values) == 1
        or intervals == result.best_single_ttl
    ):
        return []
    columns = {
        result.axis.name: [format_interval(i, intervals, result.axis.unit) for i in intervals],
        "best policy": [wrap_policy(interval.policy) for interval in intervals],
        "meaning": [format_meaning(interval.policy) for interval in intervals],
    }
    return [build_table(columns, list(columns))]


def build_break_even_table(result: Sweep, verbose: bool = False) -> list[Block]:
    """Return the crossings that change a winner and those of unsold TTLs or, if `verbose`, all."""
    unit = result.axis.unit
    unsold = [
        crossing for crossing in result.break_even if set(crossing.between) & {*result.hypothetical}
    ]
    sold = [crossing for crossing in result.break_even if crossing not in unsold]
    if not verbose and result.best_single_ttl:
        sold = result.list_deciding_crossings()
    listed = [*sold, *_take_evenly(unsold, max(_MAX_CROSSINGS - len(sold), 2))]
    listed.sort(key=lambda crossing: crossing.value)
    if not result.break_even and len(result.axis.values) > 1:
        return [Text("No two curves clearly cross in this range.")]
    columns = {
        "break-even": [format_value(crossing.value, unit) for crossing in listed],
        "cheaper below": [crossing.between[0] for crossing in listed],
        "cheaper above": [crossing.between[1] for crossing in listed],
        "95% interval": [
            " to ".join(format_value(end, unit) for end in c.interval or ()) for c in listed
        ],
    }
    blocks: list[Block] = (
        [build_table(columns, ["cheaper below", "cheaper above"])] if listed else []
    )
    if omitted := len(result.break_even) - len(listed):
        flag = "--json" if verbose else "--verbose"
        blocks.append(Text(f"{flag} lists {omitted} more, between other policies.", "note"))
    return blocks if listed else []


def build_sensitivity_table(result: Sweep) -> list[Block]:
    if not (assumptions := result.sensitivity):
        return []
    text = "None of these assumptions changes the verdict by itself, within the range tried."
    if flipping := [row.name for row in assumptions if row.best_below or row.best_above]:
        text = f"The verdict could change with {join_words(flipping, 'or')}."
    rows = [
        [
            row.name,
            format_value(row.own, row.unit),
            f"{format_value(row.low, row.unit)}: {wrap_policy(row.best_at_low)}",
            f"{format_value(row.high, row.unit)}: {wrap_policy(row.best_at_high)}",
            _format_flips(row),
        ]
        for row in assumptions
    ]
    header = ["assumption", "now", "best if lower", "best if higher", "flips to"]
    names = [
        name
        for r in assumptions
        for name in (r.best_at_low, r.best_at_high, r.best_below, r.best_above)
        if name
    ]
    return [
        Text(text, "lead"),
        Table(header, rows, text_columns=(0, 2, 3, 4)),
        *build_policy_legend(names),
    ]


def build_nearby_table(result: Sweep) -> list[Block]:
    """Return the winner's bill at half and at double each varied value and each assumption."""
    varied = [result.axis, result.second_axis, *result.sensitivity]
    rows = {
        row.name: (row.unit, [row.bills.half, row.bills.own, row.bills.double])
        for row in varied
        if row and row.bills and (row.bills.half or row.bills.double)
    }
    bills = [bill for _, row_bills in rows.values() for bill in row_bills if bill]
    if not (own := next((row_bills[1] for _, row_bills in rows.values() if row_bills[1]), None)):
        return []
    others = [bill.best for bill in bills if bill.best != own.best]
    text = f"With one value halved or doubled, the best policy is {name_policy(own.best)}"
    text += ", unless another is named." if others else " in each case."
    if own.monthly_usd is not None:
        text += " Bills are a month's."
    table = Table(
        ["assumption", "at half", "now", "at double"],
        [
            [name, *(_format_winner_bill(bill, unit, own.best) for bill in row_bills)]
            for name, (unit, row_bills) in rows.items()
        ],
        text_columns=range(4),
    )
    blocks: list[Block] = [Text(text, "lead"), table, *build_policy_legend(others)]
    if len(bills) < 3 * len(rows):
        blocks.append(Text(f"{_NOT_RUN}: the value is 0, invalid, or beyond a size limit.", "note"))
    return blocks


def _format_winner_bill(bill: WinnerBill | None, unit: Unit, own_best: str) -> str:
    if bill is None:
        return _NOT_RUN
    value, policy = format_value(bill.value, unit), wrap_policy(bill.best)
    if bill.monthly_usd is None:
        return f"{value}: {policy}"
    amount = format_usd_range(bill.wide_range_usd) or format_usd(bill.monthly_usd)
    return f"{value}: {amount}" + ("" if bill.best == own_best else f" with {policy}")


def _build_grid(result: Sweep) -> list[Block]:
    """Return some of the values, with the levels at which `compare` was run among them."""
    axis, width = result.axis, len(result.policies)
    by_value = {
        result.cells[i].value: result.cells[i : i + width]
        for i in range(0, len(result.cells), width)
    }
    levels = {
        level.cells[0].value: level for level in [*result.levels, *filter(None, [result.own])]
    }
    rows: dict[float, Sequence[Cell]] = {
        value: by_value[value] for value in _take_every_nth(axis.values)
    }
    rows = dict(sorted((rows | {value: level.cells for value, level in levels.items()}).items()))
    sold = [name for name in result.policies[1:] if name not in result.hypothetical]
    shown = {*sold[:_MAX_COLUMNS], *_take_evenly(result.hypothetical, _MAX_COLUMNS - len(sold))}

    columns = {
        axis.name: [
            format_axis_value(axis, value) + (" (yours)" if value == axis.own else "")
            for value in rows
        ]
    }
    for index, name in enumerate(result.policies):
        if name in shown:
            columns[wrap_policy(name)] = [
                f"{cells[index].relative_cost:.1%}" for cells in rows.values()
            ]
    best = {cell.value: cell for cell in result.best_cells}
    if any(cell.policy not in result.policies for cell in best.values()):
        columns["best"] = [
            f"{best[value].relative_cost:.1%}" if value in best else "" for value in rows
        ]
    bills = {
        value: cell.monthly_usd
        for value, level in levels.items()
        for cell in level.cells
        if cell.policy == level.best
    }
    columns["best, a month"] = [
        format_usd(bills[v]) if bills.get(v) is not None else "" for v in rows
    ]
    note = "Percentages are input cost as a share of the cost without caching."
    if len(rows) < len(axis.values) or len(shown) < width - 1:
        note += " --csv FILE has every cell."
    table = build_table(
        columns, [axis.name], list(rows).index(axis.own) if axis.own in rows else None
    )
    return [
        table,
        Text(note, "note"),
        *build_policy_legend(name for name in result.policies if name in shown),
    ]


def _build_winner_map(result: Sweep, second: Axis) -> list[Block]:
    axis, winners = result.axis, result.winners or []
    columns = _take_evenly(range(len(axis.values)), _MAX_COLUMNS + 1)
    rows = [
        [
            format_value(second.values[row], second.unit),
            *(wrap_policy(winners[row][c]) for c in columns),
        ]
        for row in _take_evenly(range(len(second.values)), _MAX_ROWS)
    ]
    header = [second.name, *(format_value(axis.values[column], axis.unit) for column in columns)]
    names = list(dict.fromkeys(name for row in winners for name in row))
    outcome = (
        f"{len(names)} policies each win somewhere"
        if names[1:]
        else f"{summarize_policy(names[0])} wins everywhere"
    )
    text = (
        f"The best policy by {axis.name} (across) and {second.name} (down): {outcome}. You are at "
        f"{format_named_value(axis, axis.own)} and {format_named_value(second, second.own)}."
    )
    note = "--csv FILE has every cell, and --json the break-even points of each row."
    table = Table(header, rows, text_columns=range(len(header)))
    return [Text(text, "lead"), table, *build_policy_legend(names), Text(note, "note")]


def _format_flips(row: Assumption) -> str:
    sides = (row.best_below, "below", row.flips_below), (row.best_above, "above", row.flips_above)
    return ", ".join(
        f"{wrap_policy(policy)} {side} {format_value(value, row.unit)}"
        for policy, side, value in sides
        if policy and value
    )


def _format_subject(result: Sweep) -> str:
    ranges = [
        f"{axis.name} "
        + " to ".join(format_value(v, axis.unit) for v in sorted({axis.values[0], axis.values[-1]}))
        for axis in (result.axis, result.second_axis)
        if axis
    ]
    return f"{format_source(result)}: {', '.join(ranges)}, {format_models(result)}"


def _take_every_nth(values: Sequence[float]) -> list[float]:
    """The stride is a power of two, which keeps a default grid on its powers of ten."""
    stride = 2 ** max(math.ceil(math.log2(max(len(values) - 1, 1) / _MAX_ROWS)), 0)
    return [*values[:-1:stride], values[-1]]


def _take_evenly(items: Sequence[_Item], max_count: int) -> list[_Item]:
    """Return at most `max_count` of `items`, evenly spaced from the first to the last."""
    if len(items) <= max_count or max_count < 2:
        return list(items[: max(max_count, 0)])
    return [items[round(index * (len(items) - 1) / (max_count - 1))] for index in range(max_count)]
