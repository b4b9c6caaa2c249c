"""The page's one slider, which shows every workload and their total at each level of traffic."""

from sim.results.report import Report
from sim.views.blocks import Block, Table, Text
from sim.views.pages import report_levels
from sim.views.pages.common import build_table
from sim.views.report.components import Component, Slider, SliderPanel
from sim.views.report.key_figures import build_level_figures
from sim.views.text.policies import format_instruction
from sim.views.text.report_amounts import format_stated_bill
from sim.views.text.wording import lowercase_first

_SCENARIO_METHOD = "Each level of a scenario is simulated in full."
_LOG_METHOD = (
    "A log's other levels are estimates, made by dropping or copying whole conversations, so they "
    "are rough where it has few."
)


def build_slider(result: Report) -> list[Component]:
    """Return the slider with its introduction and its notes."""
    introduction = "1x is the traffic in the rest of this report"
    if (scale := result.assumptions.scale) != 1:
        introduction += f", which is already {scale:g} times the source's"
    methods = dict.fromkeys(
        _SCENARIO_METHOD if workload.comparison.assumptions.simulated else _LOG_METHOD
        for workload in result.workloads
    )
    panels = [_build_panel(result, index) for index in range(len(result.total))]
    return [
        Text(f"{introduction}. The best policy is chosen again at each level."),
        Slider(panels, _build_static_blocks(result)),
        *report_levels.build_headroom_note(result.total),
        Text(" ".join(methods), "note"),
    ]


def _build_panel(result: Report, index: int) -> SliderPanel:
    total, scale = result.total[index], result.assumptions.scale
    label = report_levels.format_factor(total)
    caption = f"At {label}"
    if scale != 1:
        caption += f" ({total.factor * scale:g} times the source's traffic)"
    if total.instruction:
        caption += f", {lowercase_first(total.instruction)}."
    else:
        caption += f": {total.note}" if total.note else ", all workloads together:"
    blocks = [_build_workload_rows(result, index)] if len(result.workloads) > 1 else []
    return SliderPanel(label, caption, build_level_figures(total), blocks)


def _build_workload_rows(result: Report, index: int) -> Table:
    """Return a row for each workload at the level `index`. An omitted one says why."""
    levels = [workload.stops[index] for workload in result.workloads]
    columns = {
        "workload": [workload.name for workload in result.workloads],
        "best policy": [format_instruction(v.best) if v.best else v.note or "" for v in levels],
        "monthly bill": [
            format_stated_bill(level.bill if level.bill and level.bill.monthly else None)
            for level in levels
        ],
        "tier needed": [report_levels.format_tier(level.need) for level in levels],
    }
    return build_table(columns, ["workload", "best policy"])


def _build_static_blocks(result: Report) -> list[Block]:
    """Return a table of the total's levels and, of several workloads, one for each."""
    groups = [(workload.name, workload.stops) for workload in result.workloads]
    if len(groups) > 1:
        groups.insert(0, ("All workloads together", result.total))
    blocks: list[Block] = []
    for title, levels in groups:
        if len(groups) > 1:
            blocks.append(Text(title, "heading"))
        blocks.append(report_levels.build_level_table(levels))
        blocks += report_levels.build_level_policies(levels)
        blocks += report_levels.build_level_notes(levels)
    return blocks
