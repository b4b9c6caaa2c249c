"""The sentence for each change of layout."""

from sim.views.text.templates import Template


def _format_block_move(
    number: int, layer: str, version_count: int, stable_layers: list[str]
) -> str:
    return (
        f"Move block {number} ({layer}), which has {version_count:,} versions, after what follows "
        f"it ({', '.join(stable_layers)}), which has the same layers and sizes each time."
    )


def _format_breakpoints(on_shared: bool, on_last_block: bool, on_previous_turn: bool) -> str:
    locations = {
        "the end of what requests share": on_shared,
        "the last block of each turn": on_last_block,
        "the end of the previous turn where that is beyond the lookback": on_previous_turn,
    }
    if not (used := [location for location, is_used in locations.items() if is_used]):
        return "Remove the breakpoints, since requests share nothing."
    return f"Put the breakpoints on {', and on '.join(used)}, and nowhere else."


def _format_padding(layer: str, tokens: int, varies: bool) -> str:
    return (
        f"Pad {layer} with {'up to ' if varies else ''}{tokens:,} tokens, or merge other stable "
        "text into it, so that the prefix reaches the model's minimum."
    )


def _format_tail(layers: list[str]) -> str:
    ending = f", and put it on {' and '.join(layers)}." if layers else "."
    return f"Take the breakpoint off the tail, which differs in every request{ending}"


ADVICE_TEMPLATES = {
    "move_block": Template(_format_block_move),
    "move_layer_later": Template(
        "Move {layer}, which changes, after the layers that change less often."
    ),
    "move_layer_to_tail": Template(
        "Move {layer}, which changes on every request, to the end of the prompt, after the last "
        "breakpoint."
    ),
    "mark_before_layer": Template(
        "Put the last breakpoint before {layer}, which changes on every request."
    ),
    "mark_layer": Template("Put a breakpoint on {layer}, which requests share."),
    "mark_previous_turn": Template(
        "Keep a breakpoint on the end of the previous turn too, since some turns add {lookback} "
        "blocks or more."
    ),
    "place_breakpoints": Template(_format_breakpoints),
    "unmark_tail": Template(_format_tail),
    "pad_prefix": Template(_format_padding),
    "use_sticky_routing": Template(
        "Use sticky routing, so that a conversation's turns reach the same cache."
    ),
    "use_one_workspace": Template(
        "Send the traffic to one workspace or deployment, if it need not be kept apart."
    ),
    "prewarm": Template(
        "Pre-warm the prefix before a fan-out, or let one worker go first and start the rest at "
        "its first token."
    ),
}
