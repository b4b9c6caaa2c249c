"""Simulate each change of layout on the same requests, and keep those that clearly pay."""

from collections.abc import Iterator
from itertools import islice

from sim.analysis.cost_table import stack_tables
from sim.analysis.selection import TOLERANCE, PairedDifference, compare_policies
from sim.results.compare import Advice
from sim.studies.advice.changes import list_changes, list_padding_changes
from sim.studies.advice.client_setup import describe_setup
from sim.studies.advice.variant import LayoutChange, LayoutVariant

_MAX_ADVICE, _MAX_TRIALS = 4, 24
MIN_SAVING = 2 * TOLERANCE
"""As a share of the input cost. Changing a prompt takes more effort than changing a TTL."""


def find_layout_advice(variant: LayoutVariant) -> list[Advice]:
    """Return the changes that pay. Each is made before the next is tried, so the savings add up."""
    source = variant.source
    if source.engine == "exact" or (source.client.has_bill and not source.client.has_markers):
        return []  # a bill does not show how its prompts were laid out
    advice: list[Advice] = []
    trial_count = 0
    # The whole of a log has no sampling error.
    is_whole_log = not source.has_independent_samples and variant.sample.weight == 1
    while len(advice) < _MAX_ADVICE and variant.sample.workload.request_count:
        for change in islice(_list_trials(variant), _MAX_TRIALS - trial_count):
            trial_count += 1
            difference = _compare_variants(variant, change.variant)
            if not (difference.is_negligible or (difference.is_uncertain and not is_whole_log)):
                advice.append(_build_advice(variant, change, difference.saving_usd))
                variant = change.variant
                break
        else:
            break
    return advice


def _list_trials(variant: LayoutVariant) -> Iterator[LayoutChange]:
    """Yield each change alone, then with padding, without which a short prefix hides its gain."""
    changes = []
    for change in list_changes(variant):
        changes.append(change)
        yield change
    for change in changes:
        if change.kind in {"order", "breakpoints"}:
            for padding in list_padding_changes(change.variant):
                yield LayoutChange(change.kind, change.edits + padding.edits, padding.variant)


def _compare_variants(before: LayoutVariant, after: LayoutVariant) -> PairedDifference:
    variants = {"before": before.best, "after": after.best}
    tables = [table.take_policies([best.name], [name]) for name, (best, table) in variants.items()]
    return compare_policies(stack_tables(tables), "after", "before", MIN_SAVING)


def _build_advice(before: LayoutVariant, change: LayoutChange, saving_usd: float) -> Advice:
    (best, table), months = change.variant.best, before.source.months
    return Advice(
        kind=change.kind,
        edits=change.edits,
        policy=best.name,
        policy_before=before.best[0].name,
        saving_usd=saving_usd,
        monthly_saving_usd=saving_usd / months if months else None,
        input_cost_usd=table.get_input_usd(best.name),
        setup=describe_setup(change.variant, best),
    )
