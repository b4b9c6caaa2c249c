"""A forecast: the verdict, a row for each month, and each workload's policies."""

from operator import attrgetter

from msgspec.structs import replace

from sim.results.capacity import MEASURES, SPEND
from sim.results.forecast import BUDGET, ForecastMonth, GrowthForecast
from sim.units import format_number, format_usd
from sim.views.blocks import Block, Table, Text
from sim.views.pages.common import build_footnotes, build_policy_legend, build_table, format_source
from sim.views.terminal import WIDTH
from sim.views.text.forecast import (
    format_growth,
    format_month_numbers,
    group_months,
    is_lower_bound,
    name_months,
)
from sim.views.text.notes import format_note
from sim.views.text.policies import name_policy, summarize_policy
from sim.views.text.wording import capitalize_first, format_models, format_usd_range

_UNKNOWN = "unknown"
_LIMIT_LABELS = {BUDGET: "budget", SPEND: "cap", **{name: name.upper() for name in MEASURES}}


def build_blocks(result: GrowthForecast, verbose: bool) -> list[Block]:
    subject = f"{format_source(result)}: {format_growth(result.growth)}, {format_models(result)}"
    month_table = _build_month_table(result, has_policy_column=True)
    tables: list[Block] = [
        month_table,
        *build_policy_legend(m.policy for m in result.months if m.policy),
    ]
    # A policy string that has to wrap would do so in every month's row.
    if len(result.workloads) > 1 or _measure_width(month_table) > WIDTH:
        tables = [_build_month_table(result, has_policy_column=False), _build_policy_table(result)]
    return [
        Text(subject),
        Text(result.verdict, "lead"),
        *tables,
        *(Text(note, "note") for note in list_notes(result)),
        *build_footnotes(_attribute_notes(result), verbose),
    ]


def _build_month_table(result: GrowthForecast, has_policy_column: bool) -> Table:
    months, suffix = result.months, "+" if is_lower_bound(result) else ""
    columns = {
        "month": [str(month.month) for month in months],
        "traffic": [f"{format_number(month.scale)}x" for month in months],
        "best policy": [(has_policy_column and month.policy) or "" for month in months],
        "bill": [format_usd(m.monthly_usd) + ("" if m.note_code else suffix) for m in months],
        "9 months in 10": list(map(_format_month_range, months)),
        "tier": [month.tier.capitalize() if month.tier else _UNKNOWN for month in months],
        "first passes": _list_first_exceeded(result),
    }
    omitted_rows = [index for index, month in enumerate(months) if month.note_code]
    return build_table(columns, ["best policy", "tier", "first passes"], faint=omitted_rows)


def _measure_width(table: Table) -> int:
    """Return the characters in a line of `table`, with two between its columns."""
    return (
        sum(max(map(len, cells)) + 2 for cells in zip(table.header, *table.rows, strict=True)) - 2
    )


def _format_month_range(month: ForecastMonth) -> str:
    is_distinct = len(set(map(format_usd, month.interval_usd or ()))) > 1
    return format_usd_range(month.interval_usd) if is_distinct else ""


def _list_first_exceeded(result: GrowthForecast) -> list[str]:
    """Return, for each month, the limits that no earlier month exceeds."""
    cells, seen = [], set[str]()
    for month in result.months:
        cells.append(", ".join(_LIMIT_LABELS[name] for name in month.exceeded if name not in seen))
        seen.update(month.exceeded)
    return cells


def _build_policy_table(result: GrowthForecast) -> Table:
    """Return a row for each workload and each policy that is its best in some month."""
    titles = ["workload", "total", "months", "best single TTL", "best policy"]
    rows: list[list[str]] = []
    for workload in result.workloads:
        cells = ["", ""]
        if len(result.workloads) > 1:
            cells = [workload.name, format_usd(workload.total_usd)]
        for policy, numbers in group_months(workload.months, attrgetter("policy")).items():
            months = (workload.months[number - 1] for number in numbers)
            for ttl, ttl_numbers in group_months(
                months, lambda m: m.best_single_ttl or "-"
            ).items():
                texts = (
                    format_month_numbers(ttl_numbers),
                    summarize_policy(ttl),
                    name_policy(policy),
                )
                rows.append([*cells, *texts])
                cells = ["", ""]
    columns = dict(zip(titles, map(list, zip(*rows, strict=True)), strict=True))
    return build_table(columns, [title for title in titles if title != "total"])


def list_notes(result: GrowthForecast) -> list[str]:
    """Return why months are omitted, and what the figures assume."""
    is_several = len(result.workloads) > 1
    notes = [
        f"{f'{workload.name}, {months}' if is_several else capitalize_first(months)}: {note}"
        for workload in result.workloads
        for note, numbers in group_months(workload.months, attrgetter("note")).items()
        for months in [name_months(numbers)]
    ]
    if is_several and result.months[0].need:
        notes.append("The tier and the rate limits add the workloads' busiest minutes.")
    if len(result.months) > 1 and result.total_interval_usd:
        notes.append("The ranges take the growth as certain, and prices as constant.")
    return notes


def _attribute_notes(result: GrowthForecast) -> GrowthForecast:
    """Return `result` with the notes of each of several workloads, under that workload's name."""
    if len(result.workloads) == 1:
        return result
    named = [
        (note, f"{workload.name}: {format_note(note)}")
        for workload in result.workloads
        for note in workload.note_codes
    ]
    pairs = zip(result.assumptions.note_codes, result.assumptions.notes, strict=True)
    named += [pair for pair in pairs if pair[0] not in dict(named)]
    codes, notes = [note for note, _ in named], [text for _, text in named]
    return replace(result, assumptions=replace(result.assumptions, note_codes=codes, notes=notes))
