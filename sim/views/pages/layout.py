"""The parts of a comparison that concern the prompt's layout."""

from collections.abc import Sequence

from sim.results.compare import Comparison, Marker
from sim.units import format_count, format_usd
from sim.views.blocks import Block, Table, Text
from sim.views.pages.rollout import RECIPE_POINTER, list_route_limits
from sim.views.text.markers import format_route, has_conversation_pings, sends_extra_requests
from sim.views.text.policies import name_policy, summarize_policy
from sim.views.text.wording import lowercase_first

_MIN_HEADLINE_SAVING = 0.05
"""A saving of this share of the best policy's bill goes right under the verdict."""
_MAX_CAUSES = 6


def build_headline(result: Comparison) -> list[Block]:
    if not result.advice:
        return []
    best, saving_usd = result.featured, sum(advice.saving_usd for advice in result.advice)
    if best.policy != result.advice[0].policy_before:  # it may already have part of the saving
        saving_usd = min(saving_usd, best.input_cost_usd - result.advice[-1].input_cost_usd)
    if saving_usd < _MIN_HEADLINE_SAVING * best.cost_usd:
        return []
    change = max(result.advice, key=lambda advice: advice.saving_usd).change
    count = "" if len(result.advice) == 1 else f" in {len(result.advice)} changes. The largest"
    amount = _format_amount(result, saving_usd)
    return [Text(f"A better layout saves about {amount}{count}: {lowercase_first(change)}", "lead")]


def build_compaction(result: Comparison) -> list[Text]:
    if (advice := result.compaction) is None:
        return []
    threshold = format_count(advice.threshold_tokens)
    return [
        Text(
            f"Compacting above {threshold} tokens (--set compact-at={threshold}) would save about "
            f"{_format_amount(result, advice.saving_usd)}. Answer quality is not modelled."
        )
    ]


def build_markers(result: Comparison) -> list[Block]:
    """Return the best policy's markers, with the limits of the route and of simulated pings."""
    setup = result.setup
    title = f"To run {summarize_policy(str(result.best))}{format_route(setup) if setup else ''}"
    blocks: list[Block] = [Text(" ".join(limits))] if (limits := list_route_limits(result)) else []
    blocks += _build_marker_table(title, result.markers)
    if setup and result.markers and sends_extra_requests(setup):
        caveat = (
            " The simulated client cannot know that a conversation has ended, so it pings on to "
            "the limit. Stop sooner where you can tell."
        )
        is_pinged = has_conversation_pings(setup)
        blocks.append(Text(RECIPE_POINTER + (caveat if is_pinged else ""), "note"))
    return blocks


def build_causes(result: Comparison) -> list[Block]:
    if result.explained is None:
        return []
    row, is_simulated = result.policy(result.explained), result.assumptions.simulated
    # A log's first uses do not come again each month.
    periods = (result.periods_per_month or 1) if is_simulated else 1
    rows = [
        [
            cause.cause if cause.layer is None else f"{cause.cause}: {cause.layer}",
            format_count(cause.requests * periods),
            format_count(cause.tokens * periods),
            format_usd(cause.cost_usd * periods),
        ]
        for cause in row.causes[:_MAX_CAUSES]
    ]
    period = "in a month" if is_simulated else "in this log"
    title = f"Misses {period}, with {summarize_policy(row.policy)}"
    notes = ["Estimated from a sample of the requests."] if row.causes_estimated else []
    if others := row.causes[_MAX_CAUSES:]:
        notes.append(f"Other causes cost {format_usd(sum(c.cost_usd for c in others) * periods)}.")
    table = Table(["cause", "requests", "tokens", "cost above a read"], rows)
    return [Text(title, "heading"), table, *(Text(note, "note") for note in notes)]


def build_advice(result: Comparison) -> list[Block]:
    if not result.advice:
        return []
    blocks: list[Block] = [Text("Layout advice, simulated without pings", "heading")]
    for index, advice in enumerate(result.advice):
        policy = f"with {name_policy(advice.policy)}"
        if advice.policy != advice.policy_before:
            policy += f" in place of {name_policy(advice.policy_before)}"
        saving = f"{'a further' if index else 'about'} {_format_amount(result, advice.saving_usd)}"
        blocks.append(Text(f"{advice.change} That saves {saving}, {policy}."))
    last = result.advice[-1]
    return blocks + _build_marker_table(
        f"To run {summarize_policy(last.policy)} on that layout", last.markers
    )


def _format_amount(result: Comparison, period_usd: float) -> str:
    if periods := result.periods_per_month:
        return f"{format_usd(period_usd * periods)} a month"
    return f"{format_usd(period_usd)} on this log"


def _build_marker_table(title: str, markers: Sequence[Marker]) -> list[Block]:
    rows = [[marker.place, marker.send] for marker in markers]
    return (
        [Text(title, "heading"), Table(["where", "send"], rows, text_columns=(0, 1))]
        if rows
        else []
    )
