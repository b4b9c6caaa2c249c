"""The winner for each traffic class and each model, from the runs of all the traffic."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from sim.analysis.candidates import Candidate, Effort
from sim.analysis.recommendation import Recommendation
from sim.analysis.routes import check_route
from sim.analysis.selection import compare_policies, select_policy
from sim.arrays import Floats
from sim.logs import MAIN, SUBAGENT
from sim.policy import BILLED
from sim.results.compare import ClassVerdict
from sim.routes import CLAUDE_CODE
from sim.rules import CLAUDE

_MAX_ROWS = 12
_MIN_SHARE_IN_USE = 0.99
"""A policy is in use if at least this share of the tokens was billed under it."""


def list_class_verdicts(answer: Recommendation) -> list[ClassVerdict]:
    """Select among the plain policies. Classes that share a prefix still depend on one another."""
    source, table = answer.source, answer.table
    max_effort = Effort.ONE_TTL if source.client.is_claude_code else Effort.TTL_BY_LAYER
    plain = [candidate for candidate in answer.listed if candidate.effort <= max_effort]
    if table.class_names != source.class_names or not any(c.is_runnable for c in plain):
        return []
    cost_usd = table.input_usd[0].sum(axis=2) + table.output_usd.sum(axis=2)
    indexes_by_kind = {
        "class": _group_indexes(table.class_names, cost_usd.sum(axis=1)),
        "model": _group_indexes(table.model_names, cost_usd.sum(axis=0)),
    }
    verdicts = []
    for kind, indexes_by_name in indexes_by_kind.items():
        # A lone class repeats the overall verdict, unless it has a setting to name.
        is_alone = len(indexes_by_name) == 1
        if not is_alone or (kind == "class" and source.client.has_bill):
            found = (_build_verdict(answer, plain, kind, *item) for item in indexes_by_name.items())
            verdicts += [verdict for verdict in found if verdict.needs_change or not is_alone]
    return verdicts


def _group_indexes(names: Sequence[str], cost_usd: Floats) -> dict[str, list[int]]:
    """Return the indexes of each name, the most expensive first. A log can name a model twice."""
    indexes = defaultdict(list)
    for index in np.flatnonzero(cost_usd).tolist():
        indexes[names[index]].append(index)
    return dict(sorted(indexes.items(), key=lambda item: -cost_usd[item[1]].sum())[:_MAX_ROWS])


def _build_verdict(
    answer: Recommendation,
    candidates: Sequence[Candidate],
    kind: str,
    name: str,
    indexes: list[int],
) -> ClassVerdict:
    is_class = kind == "class"
    table = (
        answer.table.take_cells(indexes) if is_class else answer.table.take_cells(models=indexes)
    )
    selection = select_policy(table, candidates, prefer_simple=True)
    assert selection
    best, runner_up = selection.best, selection.runner_up
    lead = compare_policies(table, best, runner_up) if runner_up else None
    has_setting = (
        answer.source.client.has_bill and answer.source.provider.rules.provider == CLAUDE.provider
    )
    route, _, can_run = check_route(answer.source, answer.candidates[best])
    has_setting &= can_run
    if route == CLAUDE_CODE:
        has_setting &= is_class and bool(answer.candidates[best].tiers)
        has_setting &= name in {MAIN, SUBAGENT} or not answer.source.client.is_claude_code
    return ClassVerdict(
        kind=kind,
        name=name,
        cost_usd={candidate.name: table.get_cost_usd(candidate.name) for candidate in candidates},
        best=best,
        runner_up=runner_up,
        saving_usd=lead.saving_usd if lead else None,
        saving_interval_usd=lead.interval_usd if lead else None,
        tie=bool(lead and lead.is_tie),
        needs_change=has_setting
        and not (BILLED in table and compare_policies(table, best, BILLED).is_negligible)
        and not _is_in_use(answer, answer.candidates[best], is_class, indexes),
        route=route,
    )


def _is_in_use(
    answer: Recommendation, candidate: Candidate, is_class: bool, indexes: list[int]
) -> bool:
    workload = answer.source.get_slice(0).workload
    billed = workload.billed
    if not (billed and candidate.policy):
        return True
    rows = np.isin(workload.class_index if is_class else workload.model, indexes)
    tokens = np.bincount(billed.policy[rows], workload.cached[rows], len(billed.policies))
    is_same = np.array(billed.policies) == str(candidate.policy)
    return bool(tokens[is_same].sum() >= _MIN_SHARE_IN_USE * tokens.sum())
