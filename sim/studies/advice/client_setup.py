"""Where a client puts its breakpoints to run a policy."""

from collections.abc import Iterator

import numpy as np

from sim.analysis.candidates import Candidate
from sim.analysis.routes import check_route
from sim.arrays import Bools, Ints, take_rows
from sim.engines.plan import Assignment, Plan
from sim.results.compare import Breakpoint, ClassSetup, ClientSetup
from sim.routes import CLAUDE_CODE
from sim.studies.advice.variant import LayoutVariant
from sim.workload import NONE

_MAX_CLASSES, _MAX_LAYER_NAMES = 6, 3


def describe_setup(variant: LayoutVariant, candidate: Candidate) -> ClientSetup | None:
    """Return the setup of the busiest classes.

    It is None for a custom policy, and on a Claude Code log, whose class verdicts name settings.
    """
    route, route_notes, can_run = check_route(variant.source, candidate)
    client = variant.source.client
    has_class_settings = route == CLAUDE_CODE and client.is_claude_code and client.has_bill
    if candidate.policy is None or (has_class_settings and can_run and candidate.tiers):
        return None
    workload, rules = variant.sample.workload, variant.source.provider.rules
    plan = Plan(variant.sample.index, Assignment.from_policy(candidate.policy, workload))
    classes = []
    for class_index in sorted(_rank_by_frequency(workload.class_index)[:_MAX_CLASSES]):
        name, is_member = workload.class_names[class_index], workload.class_index == class_index
        breakpoints = [
            *_list_shared_breakpoints(plan, is_member),
            *_list_conversation_breakpoints(plan, is_member, variant.marks_previous_turn),
        ]
        rule = str(candidate.policy.get_rule(name))
        classes.append(ClassSetup(name=name, policy=rule, breakpoints=breakpoints))
    tiers = list(dict.fromkeys([*rules.tiers, *candidate.tiers]))
    return ClientSetup(
        provider=rules.provider,
        sold_ttls=[tier.name for tier in rules.tiers],
        automatic_ttls=[tier.name for tier in tiers if tier.automatic],
        stored_ttls=[tier.name for tier in tiers if tier.stored],
        classes=classes,
        route=route,
        can_run=can_run,
        notes=route_notes,
    )


def _list_shared_breakpoints(plan: Plan, is_member: Bools) -> Iterator[Breakpoint]:
    """Yield the first breakpoint of the `is_member` requests, then the second, and so on."""
    prefixes, tree = plan.prefixes, plan.workload.tree
    rows = np.flatnonzero(
        (plan.prefix_tier != NONE) & is_member[prefixes.request] & ~plan.is_closing
    )
    node, tier_index = take_rows(prefixes.node, rows), take_rows(plan.prefix_tier, rows)
    if tree.blockwise:
        for location in ("shared prefix", "newest message") if len(rows) else ():
            yield Breakpoint(location=location, ttl=plan.tiers[tier_index[0]].name)
        return
    offset = np.arange(len(rows)) - np.searchsorted(prefixes.request[rows], prefixes.request[rows])
    for index in range(min(plan.cache.rules.max_breakpoints, offset.max(initial=NONE) + 1)):
        nodes = node[offset == index]
        layers, depths = (
            _rank_by_frequency(take_rows(tree.layer, nodes)),
            np.unique(tree.depth[nodes]),
        )
        yield Breakpoint(
            location="layer",
            ttl=plan.tiers[_rank_by_frequency(tier_index[offset == index])[0]].name,
            layers=[tree.layers[layer] for layer in layers[:_MAX_LAYER_NAMES]],
            block_number=int(depths[0]) + 1 if plan.workload.markers and len(depths) == 1 else None,
        )


def _list_conversation_breakpoints(
    plan: Plan, is_member: Bools, marks_previous_turn: bool
) -> Iterator[Breakpoint]:
    prefixes = plan.prefixes
    is_closing = plan.is_closing & (plan.prefix_tier != NONE) & is_member[prefixes.request]
    tiers = np.append(
        plan.prefix_tier[is_closing], plan.context_tier[is_member[plan.contexts.request]]
    )
    if len(tiers := tiers[tiers != NONE]):
        ttl = plan.tiers[tiers[0]].name
        if marks_previous_turn or 0 in np.diff(prefixes.request[is_closing]):
            yield Breakpoint(location="previous turn", ttl=ttl)
        yield Breakpoint(location="newest message", ttl=ttl)


def _rank_by_frequency(codes: Ints) -> list[int]:
    counts = np.bincount(codes)
    ranked: list[int] = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    return ranked
