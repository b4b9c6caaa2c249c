"""The sentences for the notes on overridden assumptions."""

from sim.units import format_count
from sim.views.text.templates import Template
from sim.views.text.wording import format_counted


def _format_compaction_sizes(
    replacement_tokens: int, summary_tokens: int, observed_count: int | None
) -> str:
    text = (
        f"Each compaction pays for a summary of {format_count(summary_tokens)} tokens, and leaves "
        f"{format_count(replacement_tokens)} tokens of history, with what is read again"
    )
    if observed_count is None:
        return f"{text}."
    if observed_count:
        return f"{text}, as in the log's own {format_counted(observed_count, 'compaction')}."
    return f"{text}. That is assumed, since the log has none: --set compact-to changes it."


OVERRIDE_TEMPLATES = {
    "quality_not_modelled": Template(
        "Answer quality is not modelled: the same work is assumed to follow a compaction.", True
    ),
    "starter_scenario": Template(
        "{source} has totals only, so this is the starter scenario of `ttlsim fit`. It matches the "
        "billed tokens, but its arrivals, turns and pauses are guesses: set them to yours.",
        is_headline=True,
    ),
    "compaction_sizes": Template(_format_compaction_sizes, True),
    "response_cache_uniform": Template(
        "The response cache is assumed to answer every request with the same chance, and its own "
        "cost is left out.",
        True,
    ),
}
