"""The figures that are always in view: each single TTL, the best policy, and the change."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sim.explorer.catalog import STARTER_NOTE
from sim.explorer.state import State
from sim.policy import NO_CACHING
from sim.results.compare import Comparison
from sim.studies.explore.stages import Answer, Stage
from sim.studies.explore.totals import Change, compute_change, sum_answers
from sim.views.text.capacity import name_cheapest_ttl
from sim.views.text.completeness import list_incompleteness
from sim.views.text.policies import format_instruction, is_self_explanatory, summarize_policy
from sim.views.text.report_amounts import UNKNOWN, describe_single_ttls, format_stated_bill
from sim.views.text.wording import (
    capitalize_first,
    format_models,
    format_rank,
    format_signed_usd,
    join_words,
)

_PENDING = "…"
_TTL_LABELS = {"5m": "5-minute cache", "1h": "1-hour cache", NO_CACHING: "No caching"}


@dataclass(frozen=True)
class Figure:
    kind: Literal["ttl", "best", "change"]
    label: str
    value: str
    detail: str = ""
    is_cheapest: bool = False


@dataclass(frozen=True)
class Headline:
    sentence: str
    figures: Sequence[Figure] = ()
    is_provisional: bool = False
    is_error: bool = False


def build_headline(
    state: State, answers: Sequence[Answer], baseline: Sequence[Answer] | None
) -> Headline:
    """Return the headline of `answers`. `baseline` is None at first, and empty if it failed."""
    totals, comparisons = sum_answers(answers), [answer.comparison for answer in answers]
    cheapest, *others = {(c.best_single_ttl, _format_ttl_rank(c)) for c in comparisons}
    ranks = {} if others else dict([cheapest])
    figures = [
        Figure("ttl", label_ttl(name), format_stated_bill(bill), ranks.get(name, ""), name in ranks)
        for name, bill in totals.single_ttls.items()
    ]
    if len(figures) == 1:  # the providers sell different TTLs
        bill = format_stated_bill(totals.cheapest_single_ttls)
        figures.append(Figure("ttl", "Cheapest TTLs", bill, "One for each workload."))
    stage = min(answer.stage for answer in answers)
    if stage == Stage.SINGLE_TTLS:
        figures += [
            Figure("best", "Best policy", _PENDING, "Searching."),
            Figure("change", "Change from baseline", _PENDING),
        ]
    else:
        best = str(comparisons[0].best)
        words = format_instruction(best) if is_self_explanatory(best) else summarize_policy(best)
        detail = f"{capitalize_first(words)}." if len(answers) == 1 else "Each under its own."
        if totals.today:
            detail += f" With today's settings: {format_stated_bill(totals.today)}."
        figures += [
            Figure("best", "Best policy", format_stated_bill(totals.best), detail),
            _build_change_figure(state, answers, baseline),
        ]
    sentences = [_describe_single_ttls(comparisons), *_describe_amounts(comparisons)]
    return Headline(" ".join(sentences), figures, is_provisional=stage < Stage.SEARCHED)


def label_ttl(name: str) -> str:
    return _TTL_LABELS.get(name, f"{capitalize_first(name.replace('_', '-'))} cache")


def format_change(change: Change | None) -> str:
    return format_signed_usd(change.usd, zero="none") if change else UNKNOWN


def _format_ttl_rank(comparison: Comparison) -> str:
    saving = comparison.single_ttl_saving
    if saving and saving.tie:
        return f"Ties with {summarize_policy(saving.over)}."
    count = sum(row.single_ttl for row in comparison.policies)
    return f"{capitalize_first(format_rank(count, saving))} single TTL."


def _build_change_figure(
    state: State, answers: Sequence[Answer], baseline: Sequence[Answer] | None
) -> Figure:
    label = "Change from baseline"
    if state.plan == state.baseline:
        return Figure("change", label, "none", "This is the baseline. Move a control.")
    if baseline is None:
        return Figure("change", label, _PENDING)
    if not baseline:
        return Figure("change", label, UNKNOWN, "The baseline cannot be priced. Pin another.")
    change = compute_change(baseline, answers)
    detail = f"From {format_stated_bill(sum_answers(baseline).best)}"
    ends = [format_signed_usd(end) for end in (change and change.interval_usd) or ()]
    if change and not change.is_complete:
        detail += ", in the known costs"
    elif len(set(ends)) > 1:
        detail += f" (95% interval {' to '.join(ends)})"
    if change and change.current_usd is not None:
        detail += f". With today's settings: {format_signed_usd(change.current_usd, zero='none')}"
    return Figure("change", label, format_change(change), f"{detail}.")


def _describe_single_ttls(comparisons: Sequence[Comparison]) -> str:
    first = comparisons[0]
    if len(comparisons) == 1:
        names = [row.policy for row in first.policies if row.single_ttl and row.runnable]
        saving = first.single_ttl_saving
        text = name_cheapest_ttl(names, str(first.best_single_ttl), saving)
        if saving and saving.tie:
            text += f", and ties with {summarize_policy(saving.over)}"
        return f"{text}."
    return " ".join(describe_single_ttls(comparisons))


def _describe_amounts(comparisons: Sequence[Comparison]) -> list[str]:
    """Return what the figures cover, and what they leave out."""
    short = [c.source for c in comparisons if not c.periods_per_month]
    if len(comparisons) == 1:
        kind = "Costs of a log under a day long" if short else "Monthly estimates"
        text = f"{kind}, on {format_models(comparisons[0])}."
    elif short:
        text = f"The monthly totals leave out {join_words(short)}, under a day long."
    else:
        text = "Totals are monthly estimates."
    notes = [note for comparison in comparisons for note in comparison.assumptions.note_codes]
    if any(note.code == STARTER_NOTE for note in notes):
        text += " The source has totals only, so which TTL wins is a guess."
    return [text, *list_incompleteness(notes)]
