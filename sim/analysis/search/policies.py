"""The search over TTLs by layer and by class, with and without extra requests."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np
from propcache.api import cached_property

from sim.analysis.candidates import FOLD_COUNT, Candidate, assign_by_fold, parse_candidates
from sim.analysis.pricing import SlicePricer
from sim.analysis.sampling import RequestBudget, Stream
from sim.analysis.search.pings import PingTuner
from sim.analysis.selection import select_by_cost
from sim.analysis.slices import TrafficSlice
from sim.analysis.source import TrafficSource
from sim.arrays import Floats, take_rows
from sim.engines.plan import Assignment, Plan
from sim.engines.prewarm import find_fan_outs
from sim.logs import SUBAGENT
from sim.policy import EVERY_CLASS, UNTUNED, Part, Policy, Rule
from sim.rules import MAX_POLICY_LAYERS
from sim.workload import NONE

_MAX_CLASSES = 12

_RuleCosts = dict[Rule, Floats]
"""Each rule's input cost by class, where every class runs it."""


def search_policies(
    source: TrafficSource, candidates: Sequence[Candidate], include_unsettable: bool = False
) -> list[Candidate]:
    """Return `candidates` and the best policies without and with extra requests, all tuned.

    `include_unsettable` also searches among the policies that the client has no setting for.
    """
    search, is_claude_code = _PolicySearch(source), source.client.is_claude_code
    policies = [search.find_best_single_ttls()] if is_claude_code else []
    if include_unsettable or not is_claude_code:
        policies += search.find_best_policies()
    names = {candidate.name for candidate in candidates}
    new = parse_candidates(source, [name for name in map(str, policies) if name not in names])
    candidates = [*candidates, *(replace(candidate, is_optional=True) for candidate in new)]
    if is_claude_code:
        candidates = [replace(c, is_settable=has_one_ttl_per_class(c)) for c in candidates]
    return list(map(search.tune_candidate, candidates))


def tune_candidates(source: TrafficSource, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return `candidates` with the best interval and count for pings that have none."""
    return list(map(_PolicySearch(source).tune_candidate, candidates))


class _PolicySearch:
    def __init__(self, source: TrafficSource) -> None:
        self._source = source

    @cached_property
    def _sample(self) -> TrafficSlice:
        return self._source.draw_tuning_sample()

    @cached_property
    def _pricer(self) -> SlicePricer:
        return SlicePricer(self._sample)

    @cached_property
    def _tuner(self) -> PingTuner:
        return PingTuner(self._sample, self._source.ping_horizon_us)

    @cached_property
    def _class_groups(self) -> list[list[int]]:
        if self._source.has_independent_samples:
            return _group_classes(self._sample, self._source.client.is_claude_code)
        # Classes may share a prefix only outside the part of the log that is tuned on.
        sample = self._source.draw_sample(RequestBudget.LARGE_SLICE, Stream.TUNING)
        return _group_classes(sample, self._source.client.is_claude_code)

    def find_best_single_ttls(self) -> Policy:
        """Return the best policy for a client that has one TTL for a whole prompt, and no pings."""
        rules = [rule for rule in _list_plain_rules(self._sample) if len(rule.parts) == 1]
        return self._select_by_class({rule: self._price_rule(rule) for rule in rules})

    def find_best_policies(self) -> list[Policy]:
        """Return the best policy without extra requests, and the best with them, pings untuned."""
        sample, client = self._sample, self._source.client
        plain = {rule: self._price_rule(rule) for rule in _list_plain_rules(sample)}
        if not self._source.allows_extra_requests:
            return [self._select_by_class(plain)]
        costs, class_names = dict(plain), sample.workload.class_names
        for rule in _list_pinged_rules(sample, plain):
            untuned = Assignment([rule] * len(class_names), sample.workload.class_index)
            tuned = self._tuner.tune_rules(untuned).rules
            if (effective_rule := _drop_unused_pings(rule, tuned)) not in costs:
                policy = Policy(dict(zip(class_names, tuned, strict=True)))
                costs[effective_rule] = self._price_policy(policy)
        for rule in plain if client.may_fan_out else ():
            if len(find_fan_outs(Plan(sample.index, Assignment.from_rule(rule, sample.workload)))):
                prewarmed = replace(rule, prewarm=True)
                costs[prewarmed] = self._price_rule(prewarmed)
        if client.batched_classes:
            is_batched = np.array([name in client.batched_classes for name in class_names])
            for rule in costs.keys() - plain.keys():
                costs[rule] = np.where(is_batched & rule.sends_extra_requests, np.inf, costs[rule])
        options = [plain, costs]
        extra = {rule: cost for rule, cost in costs.items() if rule.sends_extra_requests}
        if sample.alternatives and extra and not client.batched_classes:
            # Extra requests that lose under the likeliest sharing may still have the least regret.
            options.append(extra)
        return list(map(self._select_by_class, options))

    def tune_candidate(self, candidate: Candidate) -> Candidate:
        if not (candidate.policy and candidate.needs_tuning):
            return candidate
        sample, class_names = self._sample, self._source.class_names
        rules = [candidate.policy.get_rule(name) for name in class_names]
        rules, regret_usd = self._tuner.tune_rules(Assignment(rules, sample.workload.class_index))
        policy = Policy.from_rules(dict(zip(class_names, rules, strict=True)))
        tuned = replace(candidate, is_tuned=True, policy=policy, tuning_regret_usd=regret_usd)
        if self._source.has_independent_samples or sample.stratum.replicate_count < FOLD_COUNT:
            return tuned
        # The sample is part of the evaluated traffic, so each half runs the other half's pings.
        rules, _ = self._tuner.tune_rules(assign_by_fold(sample, [candidate.policy] * FOLD_COUNT))
        swapped = (dict(zip(class_names, rules[fold::FOLD_COUNT], strict=True)) for fold in (1, 0))
        return replace(tuned, fold_policies=tuple(map(Policy, swapped)))

    def _price_rule(self, rule: Rule) -> Floats:
        return self._price_policy(Policy({EVERY_CLASS: rule}))

    def _price_policy(self, policy: Policy) -> Floats:
        """Return the input cost of each class."""
        run = self._tuner.run_assignment(Assignment.from_policy(policy, self._sample.workload))
        costs: Floats = self._pricer.price_run("", run).input_usd[0].sum(axis=(1, 2))
        return costs

    def _select_by_class(self, costs: _RuleCosts) -> Policy:
        """Return one rule for all classes, unless some of them clearly gain from their own."""
        overall = _select_rule({rule: float(cost.sum()) for rule, cost in costs.items()})
        names = self._sample.workload.class_names
        if not 1 < len(costs[overall]) <= _MAX_CLASSES:
            return Policy({EVERY_CLASS: overall})
        rules = dict.fromkeys(names, overall)
        for group in self._class_groups:
            # Classes that share a prefix must cache it alike, or one undoes the other's entries.
            options = [[overall] * len(group)]
            for layers in dict.fromkeys(rule.layers for rule in costs):
                matching = [rule for rule in costs if rule.layers == layers]
                options.append([_select_rule({r: costs[r][c] for r in matching}) for c in group])
            totals = [
                sum(costs[r][c] for r, c in zip(option, group, strict=True)) for option in options
            ]
            efforts = [
                (max(map(_get_rule_effort, option)), option != options[0]) for option in options
            ]
            selected = options[select_by_cost(totals, efforts)]
            rules |= {names[c]: rule for c, rule in zip(group, selected, strict=True)}
        return Policy.from_rules(rules)


def _select_rule(costs: dict[Rule, float]) -> Rule:
    rules = list(costs)
    return rules[select_by_cost(list(costs.values()), list(map(_get_rule_effort, rules)))]


def _get_rule_effort(rule: Rule) -> tuple[int, int]:
    return rule.prewarm + sum(part.ping is not None for part in rule.parts), len(rule.parts)


def has_one_ttl_per_class(candidate: Candidate) -> bool:
    """Return whether `candidate` mixes no TTLs in a prompt, and sends no extra requests."""
    rules = candidate.policy.by_class.values() if candidate.policy else ()
    return all(len(rule.parts) == 1 and not rule.sends_extra_requests for rule in rules)


def _list_plain_rules(sample: TrafficSlice) -> list[Rule]:
    """Return every sequence of TTLs that never grows along the prompt, the simplest first."""
    workload, index = sample.workload, sample.index
    max_depth = int(take_rows(workload.tree.depth, index.prefixes.node).max(initial=NONE))
    layer_count = min(max_depth + 1, MAX_POLICY_LAYERS)
    if workload.tree.blockwise or workload.markers:
        layer_count = min(layer_count, 1)
    elif workload.billed:  # a third inferred layer is seldom one that the client marks
        layer_count = min(layer_count, 2)
    has_end = bool(len(index.contexts) or workload.markers)
    # A stored cache is an object that the client manages, which a breakpoint cannot represent.
    tiers = [tier for tier in reversed(sample.cache.rules.tiers) if not tier.stored]
    choices = [*map(Part, tiers), Part(None)]
    rules = []
    for parts in combinations_with_replacement(choices, max(layer_count + has_end, 1)):
        layers, end = list(parts[:-1] if has_end else parts), parts[-1]
        while len(layers) > 1 and layers[-1] == layers[-2]:
            layers.pop()
        rules.append(Rule((end,) if set(parts) == {end} else (*layers, end)))
    rules.reverse()  # so that, among rules of equal length, the shorter TTLs come first
    return sorted(rules, key=lambda rule: len(rule.parts))


def _list_pinged_rules(sample: TrafficSlice, plain_rules: Iterable[Rule]) -> Iterator[Rule]:
    has_prefix_and_context = len(sample.index.prefixes) and len(sample.index.contexts)
    for rule in plain_rules:
        tier, end = rule.parts[0].tier, rule.end
        if not (tier and tier.can_be_pinged):
            continue
        if len(rule.parts) == 1:
            yield rule.with_ping(0, UNTUNED)
        if has_prefix_and_context and len(rule.parts) <= 2:
            yield Rule((Part(tier, UNTUNED), Part(end.tier, UNTUNED if end.tier else None)))


def _drop_unused_pings(rule: Rule, tuned_rules: Sequence[Rule]) -> Rule:
    """Return `rule` without the pings that were tuned to zero in every class."""
    for part_index in range(len(rule.parts)):
        if not any(tuned.parts[part_index].ping for tuned in tuned_rules):
            rule = rule.with_ping(part_index, None)
    return Rule((rule.end,)) if len(set(rule.parts)) == 1 and not rule.end.ping else rule


def _group_classes(sample: TrafficSlice, is_claude_code: bool) -> list[list[int]]:
    """Return the class indexes, in groups of those that share a prefix or a setting."""
    prefixes, class_count = sample.index.prefixes, len(sample.workload.class_names)
    class_index = prefixes.gaps.sort_by_key(prefixes.gather_column(sample.workload.class_index))
    is_linked = np.eye(class_count, dtype=np.bool_)
    is_same_key = ~prefixes.gaps.starts[1:]
    is_linked[class_index[:-1][is_same_key], class_index[1:][is_same_key]] = True
    if is_claude_code:
        is_subagent = np.char.startswith(sample.workload.class_names, SUBAGENT)
        is_linked |= np.equal.outer(is_subagent, is_subagent)
    is_connected = np.linalg.matrix_power(is_linked | is_linked.T, class_count)
    return [np.flatnonzero(row).tolist() for row in np.unique(is_connected, axis=0)]
