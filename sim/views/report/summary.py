"""The first section of a report: the answer for all its workloads, and how that could change."""

from collections.abc import Sequence
from dataclasses import replace

from sim.results.capacity import MEASURES
from sim.results.report import Report
from sim.units import format_count
from sim.views.blocks import Block, Table, Text
from sim.views.pages import layout, report, report_summary
from sim.views.pages.capacity import format_min_headroom
from sim.views.pages.common import build_table
from sim.views.pages.report_levels import format_bill_range
from sim.views.pages.report_what_ifs import build_what_ifs
from sim.views.report.components import Component, Section
from sim.views.report.key_figures import build_headroom_figure
from sim.views.report.slider import build_slider
from sim.views.report.workload import WHAT_IF_TITLE, build_workload_section
from sim.views.text.forecast import format_growth
from sim.views.text.report import TIE_CLAUSE
from sim.views.text.report_amounts import UNKNOWN
from sim.views.web import sections

_TERMS_NOTE = (
    "A TTL is how long the provider keeps a prompt, and a keep-alive ping is a small request that "
    "renews it. A tier sets the provider's rate limits and monthly spend cap."
)
_PEAK_NOTE = (
    "RPM, ITPM and OTPM are requests, input tokens and output tokens in the busiest minute."
)
_GROWTH_HINT = "No growth is assumed. To add one, make the report with an option like --growth 15%."


def build_summary_section(result: Report) -> Section:
    """Return the section on several workloads, or the only workload's with the same subsections."""
    shared: dict[str, Sequence[Component]] = {
        WHAT_IF_TITLE: build_what_ifs(result.what_ifs, result.own, result.workloads),
        "If traffic changes": build_slider(result),
        "The months ahead": _build_forecast(result),
    }
    budget = report.build_budget_text(result)
    if len(result.workloads) == 1:
        only = build_workload_section(result.workloads[0])
        remarks = [*budget, *only.remarks, Text(_TERMS_NOTE, "note")]
        return replace(only, remarks=remarks, subsections=shared | only.subsections)
    scale, title = result.assumptions.scale, f"{len(result.workloads)} workloads"
    notes = filter(None, [report_summary.explain_baseline(result.workloads), _TERMS_NOTE])
    return Section(
        title=title if scale == 1 else f"{title} at {scale:g} times the traffic",
        subject="Estimated bills, caching policies and rate limits.",
        decision=result.decision,
        key_figures=[],
        remarks=[
            report_summary.build_workload_table(result),
            *budget,
            *_describe_total(result),
            Text(" ".join(notes), "note"),
            *report.build_total_notes(result, verbose=False),
        ],
        subsections={
            **shared,
            "What each should do": [_build_instruction_table(result)],
            "The limits that they share": _build_pool_table(result),
        },
    )


def _describe_total(result: Report) -> list[Text]:
    """Return the total's range, and its headroom if the options gave limits."""
    total, sentences = result.own, []
    if bill_range := format_bill_range(total.bill):
        sentences.append(f"In 9 months of 10, the total will be {bill_range}.")
    if total.need and total.need.asked and total.need.min_headroom:
        figure = build_headroom_figure(total)
        sentences.append(f"Headroom: {figure.value}. {figure.detail}")
    return [Text(" ".join(sentences))] if sentences else []


def _build_forecast(result: Report) -> list[Component]:
    """Return the forecast or why there is none. One that an earlier release saved has neither."""
    if result.forecast is None:
        return [Text(reason)] if (reason := result.missing.get("forecast")) else []
    growth = result.forecast.growth
    assumption = f"Traffic is {format_growth(growth)}." if growth else _GROWTH_HINT
    return [Text(assumption), *sections.build_forecast(result.forecast)]


def _build_instruction_table(result: Report) -> Table:
    rows = []
    for workload in result.workloads:
        instruction = f"{workload.own.instruction}{TIE_CLAUSE if workload.own.tie else ''}."
        headline = layout.build_headline(workload.comparison)
        advice = (block.text for block in headline if isinstance(block, Text))
        rows.append([workload.name, " ".join([instruction, *advice])])
    return Table(["workload", "in plain words"], rows, text_columns=(0, 1))


def _build_pool_table(result: Report) -> list[Block]:
    if (total := result.own.need) is None:
        return [Text("A workload has no peaks, so the shared limits are not known.")]
    pools = total.pools
    columns = {
        "pool": [pool.pool for pool in pools],
        "used by": [", ".join(_list_workloads_in_pool(result, pool.pool)) for pool in pools],
        **{f"peak {m.upper()}": [format_count(pool.peak[m]) for pool in pools] for m in MEASURES},
        "headroom": [format_min_headroom(pool.headroom) or UNKNOWN for pool in pools],
    }
    text = "The models in a pool share their rate limits, and all pools share one monthly cap."
    if total.min_headroom:
        limits = "your limits" if total.asked else f"the {str(total.held_to).capitalize()} tier"
        text += f" Headroom is against {limits}."
    blocks: list[Block] = [
        Text(text),
        build_table(columns, ["pool", "used by"]),
        Text(_PEAK_NOTE, "note"),
    ]
    if unknown := [pool.pool for pool in pools if not pool.tiers_known]:
        note = f"The tiers of {', '.join(unknown)} are not known, so the tier leaves them out."
        blocks.append(Text(note, "note"))
    return blocks


def _list_workloads_in_pool(result: Report, pool_name: str) -> list[str]:
    return [
        workload.name
        for workload in result.workloads
        if workload.own.need and any(pool.pool == pool_name for pool in workload.own.need.pools)
    ]
