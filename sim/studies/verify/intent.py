"""The policy that a change was meant to be: the one that the user names, or that the bills show."""

from dataclasses import replace

from sim.analysis.candidates import Candidate, parse_candidates
from sim.analysis.search.pings import get_safe_interval
from sim.analysis.search.policies import tune_candidates
from sim.analysis.source import TrafficSource
from sim.config import Policies
from sim.errors import InputError, annotate_option_error
from sim.policy import UNTUNED, Part, Policy, Rule
from sim.studies.verify.rollout import Rollout

_MAX_TTL_SHARE = 0.97
"""Pings at a shorter interval are late through delays, and not through their schedule."""


def parse_intended_rules(
    source: TrafficSource, policies: Policies, rollout: Rollout
) -> dict[str, Rule]:
    """Return each class's rule in `policies`.

    Pings without a schedule take the one in the bills, or else the best for this traffic.
    """
    with annotate_option_error("policies"):
        candidates = parse_candidates(source, policies)
        if len(candidates) != 1 or not (policy := candidates[0].policy):
            raise InputError("Name the one policy that was rolled out, like 1h or 1h/5m.")
        if candidates[0].is_hypothetical:
            raise InputError(f"{policy} has a TTL that the provider does not sell.")
    rules = {name: policy.get_rule(name) for name in source.class_names}
    for name, billed_rule in infer_intended_rules(rollout).items():
        if _clear_schedules(billed_rule) == rules[name]:
            rules[name] = billed_rule
    (tuned,) = tune_candidates(source, [Candidate.from_policy(Policy(rules))])
    assert tuned.policy
    return {name: tuned.policy.get_rule(name) for name in rules}


def infer_intended_rules(rollout: Rollout) -> dict[str, Rule]:
    """Return the rule that each class changed to, with any late pings at a safe interval."""
    if not rollout.late_ping_count:
        return rollout.new_rules
    return {
        name: replace(rule, parts=tuple(map(_limit_interval, rule.parts)))
        for name, rule in rollout.new_rules.items()
    }


def _limit_interval(part: Part) -> Part:
    if not (part.tier and part.ping and part.ping.interval_us > _MAX_TTL_SHARE * part.tier.ttl_us):
        return part
    return Part(part.tier, replace(part.ping, interval_us=get_safe_interval(part.tier)))


def _clear_schedules(rule: Rule) -> Rule:
    return replace(rule, parts=tuple(Part(p.tier, UNTUNED if p.ping else None) for p in rule.parts))
