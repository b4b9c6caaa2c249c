"""The parts that every page has."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from itertools import accumulate

from sim.prices import PriceRow
from sim.results.base import Result
from sim.units import SECOND, format_duration, format_quantity, format_usd
from sim.views.blocks import Table, Text
from sim.views.terminal import WIDTH
from sim.views.text.notes import is_warning
from sim.views.text.policies import is_self_explanatory, summarize_policy, wrap_policy
from sim.views.text.prices import format_price_sources
from sim.views.text.wording import format_overrides

_MAX_PRICE_ROWS = 3


def format_source(result: Result) -> str:
    scale, overrides = result.assumptions.scale, result.assumptions.overrides
    text = result.source if scale == 1 else f"{result.source} at {scale:g}x"
    return f"{text} with {format_overrides(overrides)}" if overrides else text


def build_table(
    columns: dict[str, list[str]],
    text_titles: Sequence[str],
    best: int | None = None,
    faint: Sequence[int] = (),
) -> Table:
    """Return a table of the `columns` that are not empty. Those in `text_titles` hold words."""
    filled = {title: cells for title, cells in columns.items() if any(cells)}
    text_columns = [index for index, title in enumerate(filled) if title in text_titles]
    return Table(list(filled), list(zip(*filled.values(), strict=True)), text_columns, best, faint)


def build_policy_legend(policy_strings: Iterable[str]) -> list[Text]:
    """Return a note with the words for each of the policy strings that needs them."""
    names = [name for name in dict.fromkeys(policy_strings) if not is_self_explanatory(name)]
    entries = [f"{wrap_policy(name)} is {summarize_policy(name)}." for name in names]
    return [Text(" ".join(entries), "note")] if entries else []


def build_footnotes(
    result: Result, verbose: bool, max_warning_lines: float = math.inf
) -> list[Text]:
    """Return the warnings or, if `verbose`, all the notes, assumptions and prices."""
    if not verbose:
        basis = "Estimates, from simulated traffic. " if is_estimate(result) else ""
        warnings = list_warnings(result)
        line_counts = accumulate(len(textwrap.wrap(warning, WIDTH)) for warning in warnings)
        shown_count = max(sum(count <= max_warning_lines for count in line_counts), 1)
        hint = f"{basis}--verbose adds the details and assumptions."
        if (omitted := len(warnings) - shown_count) > 0:
            more = format_quantity(str(omitted), "more warning")
            hint = f"{basis}--verbose adds {more}, the details and assumptions."
        return [Text(note, "note") for note in [*warnings[:shown_count], hint]]
    prices = [format_prices(row) for row in result.prices]
    if len(prices) > _MAX_PRICE_ROWS:
        prices = [f"--json lists the {len(prices)} sets of prices."]
    if result.prices:
        prices.append(format_price_sources(result.prices))
    notes = _drop_stated(result, result.assumptions.notes)
    return [Text(note, "note") for note in (*notes, format_method(result), *prices)]


def list_warnings(result: Result) -> list[str]:
    """Return the notes that are always shown. In a result without codes, that is all of them."""
    notes, codes = result.assumptions.notes, result.assumptions.note_codes
    if len(codes) != len(notes):
        return notes
    warnings = [note for note, code in zip(notes, codes, strict=True) if is_warning(code)]
    return _drop_stated(result, warnings)


def _drop_stated(result: Result, notes: Iterable[str]) -> list[str]:
    """Return `notes` without those that the verdict of `result` holds."""
    return [note for note in notes if note not in getattr(result, "verdict", "")]


def is_estimate(result: Result) -> bool:
    return result.assumptions.simulated and result.assumptions.engine != "exact"


def format_method(result: Result) -> str:
    assumptions = result.assumptions
    delay = format_duration(round(assumptions.first_token_seconds * SECOND))
    renewal = "" if assumptions.expiry == "sliding" else ", and reads do not renew it"
    text = f"A new cache entry is readable after {delay}{renewal}."
    if assumptions.engine == "exact":
        return f"Expected values, from the closed form. {text}"
    return (
        f"Estimates, from simulated traffic (seed {result.seed}). {text}"
        if is_estimate(result)
        else text
    )


def format_prices(row: PriceRow) -> str:
    writes = {f"{name} write": price for name, price in row.write_by_ttl.items()}
    prices = {"input": row.input, **writes, "read": row.read, "output": row.output}
    listed = ", ".join(f"{name} {format_usd(price)}" for name, price in prices.items())
    conditions = {
        f"{row.discount:.0%} off": row.discount,
        f"prompts from {row.min_prompt:,} tokens": row.min_prompt,
        f"until {row.last_day}": row.last_day,
    }
    terms = [
        *row.modifiers,
        *filter(None, [row.hours]),
        *(t for t, holds in conditions.items() if holds),
    ]
    name = f"{row.model} ({', '.join(terms)})" if terms else row.model
    return f"{name}, per million tokens: {listed}."
