"""Several scenarios side by side. Each gets the answer that it has alone, and the bills add up."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sim.analysis.candidates import Candidate, Effort
from sim.analysis.cost_table import CostTable, join_tables
from sim.analysis.recommendation import Recommendation
from sim.analysis.selection import Selection, drop_duplicates, select_policy
from sim.analysis.source import TrafficSource
from sim.policy import AS_SENT, HINDSIGHT, Policy


def project_candidate(source: TrafficSource, component: str, candidate: Candidate) -> Candidate:
    """Return `candidate` with the rules for one component, under that component's class names."""
    if (policy := candidate.policy) is None:
        return candidate
    rules = {
        name: policy.get_rule(source.get_combined_class_name(component, name))
        for name in source.components[component].class_names
    }
    return replace(candidate, policy=Policy.from_rules(rules))


def combine_recommendations(
    source: TrafficSource,
    components: Mapping[str, Recommendation],
    compared: Sequence[Candidate],
    extra: Sequence[Candidate],
    is_each_selected_alone: bool,
) -> Recommendation:
    """Return the sum of `components`, all of which have the rows `compared` and `extra`.

    With `is_each_selected_alone`, the best policy is the combination of the components' best.
    """
    rows: dict[str, Candidate] = {}
    component_rows: dict[str, list[str]] = {}

    def add_row(names: list[str], template: Candidate | None = None) -> str:
        candidate = _merge_candidates(source, components, names, template)
        rows[candidate.name], component_rows[candidate.name] = candidate, names
        return candidate.name

    for candidate in [*extra, *compared]:
        add_row([candidate.name] * len(components), candidate)
    compared_names, best = [candidate.name for candidate in compared], None
    if is_each_selected_alone:
        without_extra_requests = [_select_without_extra_requests(p) for p in components.values()]
        compared_names.append(add_row(without_extra_requests))
        best = add_row([str(part.best) for part in components.values()])
        compared_names.append(best)
        rows[best] = replace(rows[best], is_optional=False)
        if all(HINDSIGHT in part.table for part in components.values()):
            compared_names.append(add_row([HINDSIGHT] * len(components), Candidate(HINDSIGHT)))
    table = _join_component_tables(source, components, component_rows)
    listed = drop_duplicates(table, [rows[name] for name in dict.fromkeys(compared_names)])
    selection = select_policy(table, listed, prefer_simple=False)
    if best:
        simpler = [c for c in listed if c.name != best and c.effort <= rows[best].effort]
        runner_up = select_policy(table, simpler, prefer_simple=False)
        selection = Selection(best, runner_up.best if runner_up else None, None)
    source = source.with_warm_up(max(candidate.retention_us for candidate in rows.values()))
    return Recommendation(source, rows, listed, table, selection, components, component_rows)


def _join_component_tables(
    source: TrafficSource,
    components: Mapping[str, Recommendation],
    component_rows: Mapping[str, Sequence[str]],
) -> CostTable:
    tables = []
    for index, (name, part) in enumerate(components.items()):
        names = [row[index] for row in component_rows.values()]
        table = part.table.take_policies(names, list(component_rows))
        if table.class_names == part.source.class_names:
            class_names = tuple(source.get_combined_class_name(name, c) for c in table.class_names)
            table = replace(table, class_names=class_names)
        months, part_months = source.months, part.source.months
        tables.append(table.scaled(months / part_months if months and part_months else 1))
    return join_tables(tables)


def _select_without_extra_requests(part: Recommendation) -> str:
    candidates = [c for c in part.listed if c.effort < Effort.EXTRA_REQUESTS]
    selection = select_policy(part.table, candidates, prefer_simple=True)
    assert selection
    return selection.best


def _merge_candidates(
    source: TrafficSource,
    components: Mapping[str, Recommendation],
    names: Sequence[str],
    template: Candidate | None = None,
) -> Candidate:
    """Return the candidate that runs each component's row in `names`, named as `template` is."""
    if template and template.policy is None:
        return template
    untuned, tuned, is_tuned = {}, {}, False
    for (component_name, part), name in zip(components.items(), names, strict=True):
        candidate, component = part.candidates[name], part.source
        assert candidate.policy
        is_tuned |= candidate.is_tuned
        is_searched = candidate.is_tuned and not template
        requested = (
            Policy.parse(name, component.provider.rules) if is_searched else candidate.policy
        )
        for class_name in component.class_names:
            combined_name = source.get_combined_class_name(component_name, class_name)
            untuned[combined_name] = requested.get_rule(class_name)
            tuned[combined_name] = candidate.policy.get_rule(class_name)
    name = AS_SENT if set(names) == {AS_SENT} else str(Policy.from_rules(untuned))
    template = template or Candidate(name, is_optional=any(mark in name for mark in "/;+"))
    return replace(template, policy=Policy.from_rules(tuned), is_tuned=is_tuned)
