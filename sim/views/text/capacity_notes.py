"""The sentences for the notes of `capacity`."""

from sim.units import format_count, format_share
from sim.views.text.templates import Template


def _format_unknown_tiers(pools: list[str], has_tier: bool) -> str:
    effect = "--tier does not limit it" if has_tier else "no tier is named for it"
    return (
        f"The usage tiers of {', '.join(pools)} are not known, so {effect}. "
        "Give its limits with --rpm, --itpm and --otpm."
    )


def _format_prompt_too_long(model: str, share: float, max_prompt: int) -> str:
    return (
        f"{format_share(share)} of requests are over the {format_count(max_prompt)} tokens that "
        f"reserved capacity serves on {model}. They are counted in its size all the same."
    )


CAPACITY_TEMPLATES = {
    "reserved_prompt_too_long": Template(_format_prompt_too_long, True),
    "unknown_tiers": Template(_format_unknown_tiers, True),
    "tier_from_short_log": Template(
        "The log is under a day long, so a month's bill could need a higher tier.", True
    ),
}
