"""A comparison: the verdict above one table of policies."""

import textwrap

from sim.policy import BILLED, HINDSIGHT
from sim.results.compare import Comparison, PolicyCost
from sim.units import format_count, format_quantity, format_usd
from sim.views.blocks import Block, Table, Text
from sim.views.pages import layout
from sim.views.pages.common import build_footnotes, build_table, format_source
from sim.views.pages.first_token import build_latency_table, format_latency_summary
from sim.views.pages.providers import build_provider_text, format_chance
from sim.views.pages.rollout import build_settings
from sim.views.terminal import WIDTH
from sim.views.text.policies import (
    format_meaning,
    is_self_explanatory,
    summarize_policy,
    wrap_policy,
)
from sim.views.text.wording import (
    format_models,
    format_signed_usd,
    format_span,
    format_usd_range,
    list_stated_costs,
)

_MAX_LABEL_LENGTH = 24
"""A longer string of a policy by class is left to --verbose."""
_MAX_WARNING_LINES = 6
"""This keeps the default output within 30 lines."""


def build_blocks(result: Comparison, verbose: bool) -> list[Block]:
    blocks: list[Block] = [Text(format_subject(result)), Text(result.verdict, "lead")]
    if result.bounds:
        return [*blocks, _build_bounds_table(result), *build_footnotes(result, verbose)]
    if result.by_model:
        notes = dict.fromkeys(
            note for part in result.by_model for note in build_footnotes(part, verbose)
        )
        latencies = [block for part in result.by_model for block in build_latency_table(part)]
        return [*blocks, _build_model_table(result), *(latencies if verbose else []), *notes]
    blocks += [
        *layout.build_headline(result),
        build_policy_table(result, verbose),
        *_build_workload_table(result),
    ]
    if not verbose:
        # These share the forecast's paragraph, and take their lines from the warnings.
        extras = [
            format_latency_summary(result),
            *(t.text for t in layout.build_compaction(result)),
        ]
        extras = list(filter(None, extras))
        paragraph = " ".join([*(text.text for text in build_forecast(result)), *extras])
        extra_lines = len(textwrap.wrap(" ".join(extras), WIDTH))
        warning_lines = 0 if result.whole_bill else _MAX_WARNING_LINES - extra_lines
        return [
            *blocks,
            *([Text(paragraph)] if paragraph else []),
            *build_settings(result, extra_lines),
            *build_provider_text(result),
            *build_footnotes(result, False, warning_lines),
        ]
    return [
        *blocks,
        *build_table_notes(result),
        *build_forecast(result),
        *build_latency_table(result),
        *build_class_table(result),
        *layout.build_markers(result),
        *layout.build_causes(result),
        *layout.build_advice(result),
        *layout.build_compaction(result),
        *build_footnotes(result, True),
        *(block for part in result.other_providers for block in build_blocks(part, True)),
        *build_provider_text(result),
    ]


def build_policy_table(result: Comparison, verbose: bool = True) -> Table:
    """Return a row for each policy. Only `verbose` shows those that the client cannot set."""
    rows = [
        row
        for row in result.policies
        if verbose or row.runnable or row.hypothetical or row.policy in {BILLED, HINDSIGHT}
    ]
    periods, best = result.periods_per_month or 1, result.featured

    def format_column(amounts: list[float]) -> list[str]:
        return [format_usd(usd * periods) for usd in amounts]

    ranges = [format_usd_range([end * periods for end in row.cost_range_usd or ()]) for row in rows]
    columns = {
        "policy": [wrap_policy(row.policy) for row in rows],
        "meaning": list(map(_format_meaning, rows)),
        "a month" if result.periods_per_month else "cost": format_column(
            [row.cost_usd for row in rows]
        ),
        "vs best": [
            format_signed_usd((row.cost_usd - best.cost_usd) * periods, zero="") for row in rows
        ],
        "could be": ranges,
        "hit rate": [f"{row.hit_rate:.1%}" for row in rows],
    }
    if any(ranges):
        del columns["vs best"]
    if verbose:
        del columns["meaning"]
        if not any(ranges):
            columns["input"] = format_column([row.input_cost_usd for row in rows])
        if periods != 1:
            title = (
                format_span(result.assumptions.period_seconds)
                if result.assumptions.simulated
                else "this log"
            )
            columns[title] = [format_usd(row.cost_usd) for row in rows]
        columns["pings"] = [
            format_count(row.pings * periods) if row.pings and row.policy != HINDSIGHT else ""
            for row in rows
        ]
    elif any(len(row.policy) > _MAX_LABEL_LENGTH and ";" in row.policy for row in rows):
        # The words alone tell the rows apart, unless the user named several such policies.
        words = [
            meaning or row.policy for meaning, row in zip(columns["meaning"], rows, strict=True)
        ]
        if len(set(words)) == len(words):
            columns["policy"], columns["meaning"] = words, []
    faint = [index for index, row in enumerate(rows) if not row.runnable and row.policy != BILLED]
    return build_table(
        columns, ["policy", "meaning"], rows.index(best) if result.best else None, faint
    )


def build_table_notes(result: Comparison) -> list[Text]:
    notes = []
    for row in result.policies:
        if not is_self_explanatory(row.policy) or row.policy == HINDSIGHT:
            tuned = f", tuned to {wrap_policy(row.resolved)}" if row.resolved else ""
            notes.append(f"{wrap_policy(row.policy)} is {summarize_policy(row.policy)}{tuned}.")
    if any("+ping:" in (row.resolved or row.policy) for row in result.policies):
        notes.append("+ping:I:N pings an idle entry every I, up to N times.")
    if any(row.cost_range_usd for row in result.policies):
        is_billed = any(row.policy == BILLED for row in result.policies)
        cause = "what is unidentifiable from the log" if is_billed else "the TTLs that might apply"
        notes.append(f'"could be" spans {cause}.')
    return [Text(" ".join(notes), "note")] if notes else []


def build_forecast(result: Comparison) -> list[Text]:
    if result.best is None or (month := result.featured.forecast) is None:
        unknown = "There is too little traffic here to tell the chance of passing the budget."
        return [Text(unknown)] if result.budget_usd else []
    bill_range = format_usd_range((month.p5_usd, month.p95_usd))
    text = f"With the best policy, 9 months in 10 will cost {bill_range}."
    if (chance := month.chance_over_budget) is not None:
        odds = format_chance(chance)
        text += f" The chance of passing {format_usd(result.budget_usd)} is {odds}."
    return [Text(text)]


def build_class_table(result: Comparison) -> list[Block]:
    if not result.classes:
        return []
    periods, rows = result.periods_per_month or 1, []
    for verdict in result.classes:
        lead = f"{format_usd((verdict.saving_usd or 0) * periods)} vs {verdict.runner_up}"
        if verdict.tie or not verdict.runner_up:
            lead = f"ties with {verdict.runner_up}" if verdict.tie else ""
        rows.append(
            [verdict.name, verdict.best, format_usd(verdict.cost_usd[verdict.best] * periods), lead]
        )
    header = [
        "class or model",
        "best without pings",
        "a month" if result.periods_per_month else "cost",
        "saves",
    ]
    settings = [Text(f"{row.name}: {row.setting}", "note") for row in result.classes if row.setting]
    return [Table(header, rows, text_columns=(0, 1, 3)), *settings]


def _build_bounds_table(result: Comparison) -> Table:
    rows, periods = result.policies, result.periods_per_month

    def format_costs(factor: float) -> list[str]:
        return [" to ".join(map(format_usd, list_stated_costs(row, factor))) for row in rows]

    columns = {
        "policy": [summarize_policy(row.policy) for row in rows],
        "a month": format_costs(periods) if periods else [],
        "this period": format_costs(1) if periods != 1 else [],
        "hit rate": ["" if row.wide_range else f"{row.hit_rate:.1%}" for row in rows],
    }
    best_index = rows.index(result.featured) if result.best else None
    return build_table(columns, ["policy"], best_index)


def _build_workload_table(result: Comparison) -> list[Table]:
    workloads = result.workloads
    columns = {
        "alone": [workload.name for workload in workloads],
        "best policy": [wrap_policy(workload.best) for workload in workloads],
        "meaning": [format_meaning(workload.best) for workload in workloads],
        "a month": [format_usd(workload.monthly_usd) for workload in workloads],
    }
    return [build_table(columns, ["alone", "best policy", "meaning"])] if workloads else []


def _build_model_table(result: Comparison) -> Table:
    entries = [(part, row) for part in result.by_model for row in part.policies]
    columns = {
        "model": [part.model if row is part.policies[0] else "" for part, row in entries],
        "policy": [wrap_policy(row.policy) for _, row in entries],
        "meaning": [_format_meaning(row) for _, row in entries],
        "a month" if result.periods_per_month else "cost": [
            format_usd(row.cost_usd * (part.periods_per_month or 1)) for part, row in entries
        ],
        "": ["best" if row.policy == part.best else "" for part, row in entries],
    }
    is_best = [part.model == result.model and row.policy == result.best for part, row in entries]
    return build_table(
        columns, ["model", "policy", "meaning", ""], is_best.index(True) if any(is_best) else None
    )


def format_subject(result: Comparison) -> str:
    assumptions = result.assumptions
    span, models = format_span(assumptions.period_seconds), format_models(result)
    if result.requests is None:
        return f"{format_source(result)}: totals for {span}, {models}"
    count = format_count(result.requests) if assumptions.simulated else f"{result.requests:,.0f}"
    requests = f"{'totals of ' if result.bounds else ''}{format_quantity(count, 'request')}"
    return f"{format_source(result)}: {requests} in {span}, {models}"


def _format_meaning(row: PolicyCost) -> str:
    return ", ".join(
        filter(None, [format_meaning(row.policy), "hypothetical" if row.hypothetical else ""])
    )
