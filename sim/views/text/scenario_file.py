"""The fitted scenario as a commented file. Each key is explained where it first appears."""

import textwrap
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from sim.results.fit import Fit, FittedClass
from sim.traffic import Empirical, Traffic
from sim.traffic.scenario import FORMAT
from sim.traffic.scenario_file import format_entry, order_entries
from sim.units import format_count, format_number
from sim.views.text.notes import append_headline_notes

_INTRODUCTION = (
    "Written by `ttlsim fit`. Edit any figure, and run `ttlsim compare` on this file. An empirical "
    "distribution takes each of its `values` as often as its `weights` say, which are percentages."
)
_EXPLANATIONS = {
    "duration": "The period that a cost covers. It holds as much traffic as the log.",
    "client": "Only what this client can set is recommended.",
    "ttl": "`ttl` is what the log sends today, which `compare` lists as `as-sent`.",
    "batch": "Priced as the Batch API.",
    "arrivals": "When conversations or one-shot requests begin. `rate` is the long-run mean.",
    "empirical arrivals": "These arrivals are not Poisson: `values` are the gaps between them.",
    "bursts arrivals": "They come in batches of `size`, whose members are `gap` apart.",
    "profile": (
        "The profile has the relative rate in each hour from 00:00 and on each day from Monday, "
        "in UTC where the log has dates. One of the two is left out if it shows no cycle."
    ),
    "prefix": "What requests share, in the order of the prompt. One name is one text.",
    "variants": (
        "Each arrival has one of a layer's `variants`, the nth with a chance in proportion to "
        "1 / n^zipf. These give the reuse that the log shows, and are not a count of its prefixes."
    ),
    "changes_every": "`changes_every` is how long a text lasts before another replaces it.",
    "per_burst": "With `per_burst`, all the arrivals of a batch have one variant.",
    "alternatives": (
        "The log also allows the `alternatives`, so each cost has a range. Remove them if you know "
        "the true values."
    ),
    "turns": "Requests in a conversation.",
    "gap": (
        "From the start of one turn to the start of the next. Each gap is weighted by the tokens "
        "that wait through it, since a long gap on a large prompt costs the most."
    ),
    "first_input_tokens": "What the first prompt holds after the shared prefix.",
    "input_tokens": "New input in each request. A later turn also appends the reply before it.",
    "output_tokens": "Each reply.",
    "output_kept": "The share of a reply that is still there in the next prompt.",
    "compact_at": "A prompt that would pass this size has its history replaced by a summary.",
    "compact_to": "The tokens that replace it.",
    "compact_summary": "The output of the summary call. With 0, only the log's own calls are paid.",
    "breakpoint_on_tail": "Each request also writes its own input to the cache.",
    "stray_misses": "The share of requests that miss inside their TTL.",
}
_STARTER_EXPLANATIONS = {
    "arrivals": (
        "When conversations or one-shot requests begin. The totals fix `rate` times their tokens, "
        "and show neither factor, nor any bursts."
    ),
    "prefix": "What requests share. Half of each prompt is taken to be one text.",
    "turns": "Requests in a conversation. With `gap`, this gives the billed hit rate.",
    "gap": (
        "From the start of one turn to the start of the next. The share of gaps between 5m and 1h "
        "decides between those TTLs, and is set to where they cost the same."
    ),
    "first_input_tokens": "The first prompt. Move any shared part of it to a `prefix`.",
    "ttl": (
        "`ttl` is what was billed, which `compare` lists as `as-sent`. A model's reads are divided "
        "between TTLs as its writes are."
    ),
}
_CALIBRATED = (
    "Calibrated: its input sizes, spread of turns, gap weights and stray misses were adjusted "
    "towards the log's mean prompt and hit rates."
)


def format_scenario_file(result: Fit) -> str:
    """Return the scenario of `result` as TOML, under its verdict and its cautions."""
    scenario, unexplained = result.scenario, dict(_EXPLANATIONS)
    unexplained |= _STARTER_EXPLANATIONS if result.from_totals else {}
    header = {
        "format": FORMAT,
        "model": scenario.model,
        "duration": scenario.to_table().get("duration", "30d"),
    } | ({"client": scenario.client} if scenario.client else {})
    verdict = append_headline_notes(result.verdict, result.assumptions)
    sections = [
        "\n#\n".join(map(_format_comment, (_INTRODUCTION, verdict, *result.cautions))),
        "\n".join(_format_entries(header, unexplained)),
    ]
    for traffic, fitted in zip(scenario.traffic, result.classes, strict=True):
        summary = " ".join(_summarize_class(traffic, fitted, result.gaps.ttl_seconds))
        entries = _format_entries(traffic.to_table(), unexplained, fitted.guesses)
        sections.append("\n".join([_format_comment(summary), "[[traffic]]", *entries]))
    return "\n\n".join(sections) + "\n"


def _format_entries(
    table: Mapping[str, Any], unexplained: dict[str, str], guessed_keys: Collection[str] = ()
) -> Iterator[str]:
    """Yield the lines of `table`, and remove each explanation that they use from `unexplained`."""
    for key, value in order_entries(table):
        topics = _list_topics(key, value)
        if explanations := [unexplained.pop(topic) for topic in topics if topic in unexplained]:
            yield "\n" + _format_comment(" ".join(explanations))
        yield format_entry(key, value) + ("  # guess" if key in guessed_keys else "")


def _list_topics(key: str, value: Any) -> list[str]:
    if key == "arrivals":
        return [key, f"{value['kind']} arrivals", *value]
    return [key, *(subkey for layer in value for subkey in layer)] if key == "prefix" else [key]


def _summarize_class(
    traffic: Traffic, fitted: FittedClass, ttl_seconds: Mapping[str, float]
) -> Iterator[str]:
    daily_count = format_count(24 * fitted.rate_per_hour)
    if fitted.turns is None:
        yield f"{daily_count} one-shot requests a day."
        return
    turns = format_number(fitted.turns)
    yield f"{daily_count} conversations a day, of {turns} requests on average."
    if isinstance(gap := traffic.gap, Empirical):
        shares = (
            f"{gap.shares[gap.means > seconds].sum():.1%} exceed {name}"
            for name, seconds in ttl_seconds.items()
        )
        yield f"Of its gaps, {' and '.join(shares)}."
    if fitted.calibrated:
        yield _CALIBRATED


def _format_comment(text: str) -> str:
    return textwrap.fill(text, 100, initial_indent="# ", subsequent_indent="# ")
