"""A report's usual what-ifs, for one workload or for the total of several."""

from collections.abc import Sequence

from sim.results.levels import ScaleLevel
from sim.results.report import WhatIf, WorkloadReport
from sim.units import format_count
from sim.views.blocks import Block, Text
from sim.views.pages.common import build_table
from sim.views.text.policies import format_instruction
from sim.views.text.report_amounts import format_stated_bill
from sim.views.text.wording import format_models, format_signed_usd, join_words, lowercase_first

_LABELS = {
    ("rate", "x0.5"): "Traffic halves",
    ("rate", "x2"): "Traffic doubles",
    ("think-time", "x0.5"): "Pauses between turns halve",
    ("think-time", "x2"): "Pauses between turns double",
    ("prefix-tokens", "x0.5"): "The shared prompt halves",
    ("prefix-tokens", "x2"): "The shared prompt doubles",
}
_NOT_RUN = "not run"
_POLICY_TITLE = "new best policy"


def build_what_ifs(
    what_ifs: Sequence[WhatIf], base: ScaleLevel, workloads: Sequence[WorkloadReport]
) -> list[Block]:
    """Return the table and the notes of `what_ifs`, which are of `workloads` together.

    `base` is their level at 1x. Several logs that are each under a day long have no table.
    """
    if not (what_ifs and base.bill):
        return []
    columns = {
        "what if": ["Nothing changes", *map(format_what_if, what_ifs)],
        "a month" if base.bill.monthly else "cost": [
            format_stated_bill(base.bill),
            *(format_stated_bill(row.bill) if row.bill else _NOT_RUN for row in what_ifs),
        ],
        "change": ["", *map(_format_change, what_ifs)],
        _POLICY_TITLE: ["", *(_describe_new_policies(row, workloads) for row in what_ifs)],
    }
    text = "Each row changes one thing, and has the bill under the best policy for it."
    if not any(columns[_POLICY_TITLE]):
        text += " No row changes the best policy."
    return [
        Text(text),
        build_table(columns, ["what if", _POLICY_TITLE], best=0),
        *(Text(note, "note") for note in _list_notes(what_ifs, workloads)),
    ]


def format_what_if(what_if: WhatIf) -> str:
    if what_if.parameter == "model":
        return f"Move to {what_if.value}"
    if what_if.parameter == "compact-at":
        return f"Compact conversations above {format_count(float(what_if.value))} tokens"
    return _LABELS[what_if.parameter, what_if.value]


def _format_change(what_if: WhatIf) -> str:
    if what_if.change_usd is None or what_if.bill is None:
        return ""
    text = format_signed_usd(what_if.change_usd, zero="none")
    return f"about {text}" if what_if.bill.wide_range_usd and text != "none" else text


def _find_what_if(workload: WorkloadReport, total: WhatIf) -> WhatIf | None:
    key = total.parameter, total.value
    return next((row for row in workload.what_ifs if (row.parameter, row.value) == key), None)


def _describe_new_policies(what_if: WhatIf, workloads: Sequence[WorkloadReport]) -> str:
    """Return the words for each best policy that `what_if` changes, or an empty string."""
    instructions = {
        workload.name: format_instruction(row.best)
        for workload in workloads
        if (row := _find_what_if(workload, what_if)) and row.best and row.best != workload.own.best
    }
    if len(workloads) == 1:
        return "".join(instructions.values())
    return " ".join(f"{name}: {lowercase_first(text)}." for name, text in instructions.items())


def _describe_current_models(workloads: Sequence[WorkloadReport]) -> str:
    names_by_model: dict[str, list[str]] = {}
    for workload in workloads:
        names_by_model.setdefault(format_models(workload.comparison), []).append(workload.name)
    clauses = [
        f"{model} for {join_words(names)}" if len(names_by_model) > 1 else model
        for model, names in names_by_model.items()
    ]
    return f"The move is from {'; '.join(clauses)}."


def _list_notes(what_ifs: Sequence[WhatIf], workloads: Sequence[WorkloadReport]) -> list[str]:
    parameters, notes = {row.parameter for row in what_ifs}, []
    if "model" in parameters:
        notes.append(
            "The models are the provider's newest of each family. Token counts and answer quality "
            f"are assumed to be the same on each. {_describe_current_models(workloads)}"
        )
    if "compact-at" in parameters:
        notes.append("Compaction replaces old turns by a summary. Answer quality is not modelled.")
    if not all(row.bill for row in what_ifs):
        notes.append(
            "A row is not run if it leaves too little or too much traffic to simulate, has no "
            "price, or would move only a part of a mixed log to another model."
        )
    if names := [w.name for w in workloads if not all(_find_what_if(w, row) for row in what_ifs)]:
        notes.append(
            f"Some rows do not apply to {join_words(names)}. A workload keeps its bill in those, "
            "and its section has its own rows."
        )
    return notes
