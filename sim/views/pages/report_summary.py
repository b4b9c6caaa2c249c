"""What a report says first: each workload's policy in words, bill, saving and tier."""

from collections.abc import Sequence

from sim.results.levels import Bill
from sim.results.report import Report, WorkloadReport
from sim.views.blocks import Table, Text
from sim.views.pages.common import build_table
from sim.views.pages.report_levels import format_tier
from sim.views.text.policies import format_instruction
from sim.views.text.report_amounts import (
    TODAY,
    UNCACHED,
    UNKNOWN,
    Baseline,
    format_saving,
    format_stated_bill,
    list_baselines,
)
from sim.views.text.wording import format_overrides, join_words

_NO_PINGS_CODE = "no_extra_requests"


def build_workload_table(result: Report, has_policy_column: bool = True) -> Table:
    """Return a row for each workload at 1x and, if there are several, one for their total."""
    workloads, is_several = result.workloads, len(result.workloads) > 1
    names, levels = [w.name for w in workloads], [w.own for w in workloads]
    groups = [[workload] for workload in workloads]
    if is_several:
        names, levels = [*names, "total"], [*levels, result.own]
        groups.append([w for w in workloads if w.own.bill and w.own.bill.monthly])
    # Each baseline has its own column, so that a column's total is the sum of its rows.
    baseline_names = {baseline.name for w in workloads if (baseline := find_baseline([w]))}
    savings = {
        f"saving vs {name}": [
            format_saving(level.bill, find_baseline(group, name))
            for level, group in zip(levels, groups, strict=True)
        ]
        for name in (TODAY, UNCACHED)
        if name in baseline_names
    }
    has_month = any(level.bill and level.bill.monthly for level in levels)
    columns = {
        "workload": names,
        "best policy": [
            format_instruction(level.best) if level.best and has_policy_column else ""
            for level in levels
        ],
        "monthly bill" if has_month else "cost": [_format_bill(level.bill) for level in levels],
        **(savings or {"saving": [UNKNOWN] * len(levels)}),
        "tier": [format_tier(level.need) for level in levels],
    }
    total_index = len(workloads) if is_several else None
    return build_table(columns, ["workload", "best policy"], best=total_index)


def find_baseline(workloads: Sequence[WorkloadReport], name: str | None = None) -> Baseline | None:
    """Return the baseline `name` of `workloads`, if known. The default is the first known."""
    baselines = list_baselines([workload.comparison for workload in workloads])
    return next((baseline for baseline in baselines if name in {None, baseline.name}), None)


def explain_baseline(workloads: Sequence[WorkloadReport]) -> str:
    """Return why a saving of `workloads` is not against today, or an empty string if all are."""
    baselines = {workload.name: find_baseline([workload]) for workload in workloads}
    if None in baselines.values():
        return "For a saving, add none or today's settings to --policy."
    if not (names := [name for name, b in baselines.items() if b and b.name != TODAY]):
        return ""
    scope = f" of {join_words(names)}" if len(names) < len(workloads) else ""
    return f"Today's settings{scope} were not in the input or not compared."


def build_option_notice(result: Report) -> list[Text]:
    """Return a notice if the options changed the source's traffic or model, or the search."""
    names_by_change: dict[str, list[str]] = {}
    names_without_pings = []
    for workload in result.workloads:
        assumptions, model = workload.comparison.assumptions, workload.requested_model
        if overrides := assumptions.overrides | ({"model": model} if model else {}):
            names_by_change.setdefault(format_overrides(overrides), []).append(workload.name)
        names_without_pings += [
            workload.name for note in assumptions.note_codes if note.code == _NO_PINGS_CODE
        ]

    def format_scope(names: Sequence[str]) -> str:
        return f" for {join_words(names)}" if len(names) < len(result.workloads) else ""

    sentences = []
    if changes := [text + format_scope(names) for text, names in names_by_change.items()]:
        sentences.append(f"These figures assume {'; '.join(changes)}.")
    if names_without_pings:
        scope = format_scope(names_without_pings)
        sentences.append(f"Policies with pings or pre-warming were left out{scope} (--no-pings).")
    return [Text(" ".join(sentences))] if sentences else []


def _format_bill(bill: Bill | None) -> str:
    return format_stated_bill(bill) + (" for this log" if bill and not bill.monthly else "")
