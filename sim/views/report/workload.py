"""One workload's section, made of the blocks and charts of its studies."""

from dataclasses import replace

from msgspec import structs

from sim.results.compare import Comparison
from sim.results.report import WorkloadReport
from sim.units import format_count
from sim.views import charts
from sim.views.blocks import Block, Table, Text
from sim.views.pages import capacity, compare, layout, sweep
from sim.views.pages.common import build_table
from sim.views.pages.report_what_ifs import build_what_ifs
from sim.views.report.assumptions import build_assumptions
from sim.views.report.components import Component, Section
from sim.views.report.key_figures import build_workload_figures
from sim.views.text.wording import format_span, format_usd_range
from sim.views.web import sections

WHAT_IF_TITLE = "The usual what-ifs"
_PARAMETER_LABELS = {
    "rate": "arrivals",
    "think-time": "time between turns",
    "turns": "turns in a conversation",
    "prefix-tokens": "shared prompt's tokens",
    "cv": "burstiness",
    "read-price": "read price over input price",
}
_COLUMN_NOTE = (
    "A policy is how long the provider keeps a prompt: 5m is five minutes. The hit rate is the "
    "share of prompt tokens that are read from the cache, at a much lower price."
)


def build_workload_section(workload: WorkloadReport) -> Section:
    comparison = workload.comparison
    return Section(
        title=workload.name,
        subject=_format_subject(comparison),
        decision=workload.decision,
        key_figures=build_workload_figures(workload),
        remarks=layout.build_headline(comparison),
        subsections={
            WHAT_IF_TITLE: build_what_ifs(workload.what_ifs, workload.own, [workload]),
            "What each policy costs": _build_policy_costs(comparison),
            "Where the answer flips": sections.build_break_even(workload.sweep)
            if workload.sweep
            else [Text(workload.missing["sweep"])],
            "Where the money goes": [
                sections.build_cost_chart(comparison),
                *sections.build_miss_causes(comparison, workload.audit),
            ],
            "Capacity": _build_capacity(workload),
            "The change to make": sections.build_changes(comparison),
            "What could change the verdict": _build_sensitivity(workload),
            "Assumptions and prices": build_assumptions(workload),
        },
    )


def _format_subject(comparison: Comparison) -> str:
    assumptions, model = comparison.assumptions, comparison.model
    kind = "Simulated traffic" if assumptions.simulated else "A log"
    if assumptions.scale != 1:
        kind += f", scaled {assumptions.scale:g} times"
    if (model_count := len({row.model for row in comparison.prices})) > 1:
        model += f" and {model_count - 1} more"
    span = format_span(assumptions.period_seconds)
    return f"{kind}: {format_count(comparison.requests or 0)} requests in {span}, on {model}."


def _build_policy_costs(comparison: Comparison) -> list[Component]:
    tables = [block for block in compare.build_class_table(comparison) if isinstance(block, Table)]
    return [
        Text(comparison.verdict),
        _insert_range_column(compare.build_policy_table(comparison), comparison),
        Text(_COLUMN_NOTE, "note"),
        *compare.build_table_notes(comparison),
        *(compare.build_forecast(comparison) if comparison.budget_usd else ()),
        *([Text("For each kind of traffic and each model", "heading"), *tables] if tables else ()),
    ]


def _insert_range_column(table: Table, comparison: Comparison) -> Table:
    """Return the policy `table` with each bill's range after the bill."""
    title, ranges = "9 periods in 10", [row.cost_interval_usd for row in comparison.policies]
    if comparison.periods_per_month:
        months = (row.forecast for row in comparison.policies)
        title, ranges = "9 months in 10", [(m.p5_usd, m.p95_usd) if m else None for m in months]
    if not any(ranges):
        return table
    cells = zip([table.header, *table.rows], [title, *map(format_usd_range, ranges)], strict=True)
    header, *rows = ([*row[:2], cell, *row[2:]] for row, cell in cells)
    return replace(table, header=header, rows=rows)


def _build_capacity(workload: WorkloadReport) -> list[Component]:
    if (result := workload.capacity) is None:
        return [Text(workload.missing["capacity"])]
    chart = sections.WebChart(charts.load, result, 3.5)
    return [Text(result.verdict), chart, *capacity.build_details(result, verbose=True)]


def _build_sensitivity(workload: WorkloadReport) -> list[Component]:
    result = workload.sweep
    if result is None or not result.sensitivity:
        reason = workload.missing.get("sensitivity") or workload.missing.get("sweep")
        return [Text(reason or "This traffic has no assumption to vary.")]
    stated = {what_if.parameter for what_if in workload.what_ifs}  # their bills have a table
    rows = [
        structs.replace(
            row,
            name=_PARAMETER_LABELS.get(row.name, row.name),
            bills=None if row.name in stated else row.bills,
        )
        for row in result.sensitivity
    ]
    result = structs.replace(result, sensitivity=rows)
    blocks = [*sweep.build_sensitivity_table(result), *sweep.build_nearby_table(result)]
    note = "Each value is moved down and up while the others stay the same."
    return [*map(_simplify_block, blocks), Text(note, "note")]


def _simplify_block(block: Block) -> Block:
    """Drop a table's empty columns, or make a lead plain, since it is under a heading."""
    if isinstance(block, Text):
        return replace(block, style="plain") if block.style == "lead" else block
    columns = dict(zip(block.header, map(list, zip(*block.rows, strict=True)), strict=True))
    return build_table(columns, [block.header[index] for index in block.text_columns])
