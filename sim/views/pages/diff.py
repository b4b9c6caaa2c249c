"""A diff: the verdict above the two bills, by token class."""

from sim.results.diff import Diff, DiffSide
from sim.units import format_usd
from sim.views.blocks import Block, Table, Text
from sim.views.pages.common import build_footnotes
from sim.views.text.diff import CLASS_NAMES
from sim.views.text.policies import name_policy
from sim.views.text.wording import format_overrides, format_signed_usd


def build_blocks(result: Diff, verbose: bool) -> list[Block]:
    return [
        Text(result.verdict, "lead"),
        _build_bill_table(result),
        Text(f"Baseline: {_describe_side(result.baseline)}", "note"),
        Text(f"Candidate: {_describe_side(result.candidate)}", "note"),
        *build_footnotes(result, verbose),
    ]


def _build_bill_table(result: Diff) -> Table:
    before, after = result.baseline, result.candidate
    classes_before, classes_after = before.cost_by_class_usd, after.cost_by_class_usd
    amounts = [
        (CLASS_NAMES.get(name, name), classes_before.get(name, 0), classes_after.get(name, 0))
        for name in result.delta_by_class_usd
        if classes_before.get(name) or classes_after.get(name)
    ]
    amounts.append(("total", before.bill_usd, after.bill_usd))
    total_index = len(amounts) - 1
    has_better = any(side.best != side.policy for side in (before, after))
    if has_better and before.best_usd is not None and after.best_usd is not None:
        amounts.append(("with the best policy", before.best_usd, after.best_usd))
    rows = [
        [name, format_usd(first), format_usd(second), format_signed_usd(second - first, zero="")]
        for name, first, second in amounts
    ]
    rows.append(["hit rate", f"{before.hit_rate:.1%}", f"{after.hit_rate:.1%}", ""])
    title = "these logs" if before.monthly_usd is None else "a month"
    header = [title, "baseline", "candidate", "change"]
    return Table(header, rows, faint=range(total_index + 1, len(rows)))


def _describe_side(side: DiffSide) -> str:
    overrides = f" with {format_overrides(side.overrides)}" if side.overrides else ""
    return f"{side.source}{overrides}, on {side.model}. It runs {name_policy(side.policy)}."
