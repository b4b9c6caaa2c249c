"""A verification: the verdict, both periods as billed, and the later traffic's savings."""

from sim.results.verify import Verification
from sim.units import format_usd
from sim.views.blocks import Block, Table, Text
from sim.views.pages.common import build_footnotes, build_table
from sim.views.text.verify import describe_period, format_unit
from sim.views.text.wording import format_models, format_span

_METHOD = (
    "Savings are estimates. They replay the later traffic under the old policy, so a change in "
    "volume is no part of them."
)


def build_blocks(result: Verification, verbose: bool) -> list[Block]:
    blocks: list[Block] = [
        Text(f"{result.source}, on {format_models(result)}, around {result.changed_at}."),
        Text(result.verdict, "lead"),
        _build_period_table(result),
    ]
    if result.changed or result.shortfalls:
        blocks += [_build_saving_table(result), Text(_METHOD, "note")]
    if verbose:
        others = (block for part in result.other_providers for block in build_blocks(part, True))
        return [*blocks, *build_footnotes(result, True), *others]
    blocks += [Text(f"On {part.model}: {part.verdict}") for part in result.other_providers]
    return [*blocks, *build_footnotes(result, False)]


def _build_period_table(result: Verification) -> Table:
    periods = result.before, result.after
    columns = {
        "": ["before", "after"],
        "policy": list(map(describe_period, periods)),
        "period": [format_span(period.period_seconds) for period in periods],
        "requests": [f"{period.requests:,.0f}" for period in periods],
        "hit rate": [f"{period.hit_rate:.1%}" for period in periods],
        "billed": [format_usd(period.cost_usd) for period in periods],
        "a month": ["" if p.monthly_usd is None else format_usd(p.monthly_usd) for p in periods],
    }
    return build_table(columns, ["", "policy"])


def _build_saving_table(result: Verification) -> Table:
    rows = [
        ["bill under the old policy", format_usd(result.old_policy_usd)],
        ["predicted saving", format_usd(result.predicted_saving_usd)],
        *([f"effect of {part.cause}", format_usd(-part.usd)] for part in result.shortfalls),
        ["realized saving", format_usd(result.realized_saving_usd)],
    ]
    return Table(["the later traffic", format_unit(result)], rows, best=len(rows) - 1)
