"""One policy on one slice: the simulation, reconciled with the bill where the log has one."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import cast

from propcache.api import cached_property

from sim.analysis.counterfactual import Counterfactual
from sim.analysis.slices import TrafficSlice
from sim.engines.plan import Assignment
from sim.engines.simulate import Engine, SimulationResult, simulate
from sim.policy import Part
from sim.uncertainty import CENTRAL, OUTER_BOUNDS, Assumption, Bound, Uncertainty
from sim.usage import Usage


@dataclass(frozen=True, eq=False)
class PolicyRun:
    traffic: TrafficSlice
    result: SimulationResult
    is_billed: bool = False
    """It is the log as it was billed."""
    counterfactual: Counterfactual | None = None

    @cached_property
    def usage(self) -> Usage:
        if self.is_billed:
            return self.traffic.billed_usage
        return self.result.usage

    def simulate_bounds(self) -> Iterator[tuple[Assumption, "PolicyRun"]]:
        """Yield the run with all that the input leaves open at each bound.

        The causes that a column would remove come alone too, to show what that column is worth.
        """
        plan, alternatives = self.result.plan, self.traffic.alternatives
        causes = self.counterfactual.list_uncertainties() if self.counterfactual else []
        has_ttl_range = plan.assignment and any(tier.ttl_range_us for tier in plan.tiers)
        if not (plan.tiers and (alternatives or causes or has_ttl_range)):
            return
        for bound in OUTER_BOUNDS:
            traffic, run = alternatives.get(bound), self
            if traffic and (self.counterfactual or not has_ttl_range):
                assumption = Assumption(Uncertainty.PREFIXES, bound)
                run = reconcile_result(
                    traffic, simulate(traffic.index, plan.assignment), assumption
                )
                yield assumption, run
            if Uncertainty.CONVERSATIONS in causes:
                assumption = Assumption(Uncertainty.CONVERSATIONS, bound)
                yield assumption, self._apply_assumption(assumption)
            if causes:
                run = run._apply_assumption(Assumption(None, bound))
            elif has_ttl_range and plan.assignment:
                run = run_policy(traffic or self.traffic, _set_ttl_bound(plan.assignment, bound))
            yield Assumption(None, bound), run

    def _apply_assumption(self, assumption: Assumption) -> "PolicyRun":
        assert self.counterfactual
        return replace(self, result=self.counterfactual.reconcile_reads(assumption))


def run_policy(
    traffic: TrafficSlice, assignment: Assignment | None, engine: str = "auto"
) -> PolicyRun:
    """Simulate `assignment` on `traffic`. Without one, requests keep their logged markers."""
    return reconcile_result(traffic, simulate(traffic.index, assignment, cast(Engine, engine)))


def reconcile_result(
    traffic: TrafficSlice, result: SimulationResult, assumption: Assumption = CENTRAL
) -> PolicyRun:
    if not traffic.workload.billed:
        return PolicyRun(traffic, result)
    counterfactual = Counterfactual(traffic.billed_baseline, result)
    return PolicyRun(
        traffic, counterfactual.reconcile_reads(assumption), counterfactual=counterfactual
    )


def run_billed_policy(traffic: TrafficSlice) -> PolicyRun:
    """Return the log's own usage, beside what the model's cache held under the billed policy.

    At another scale the requests meet another cache, so that policy is a what-if like any other.
    """
    if traffic.is_scaled:
        return run_policy(traffic, traffic.billed_baseline.plan.assignment)
    result = simulate(traffic.index, traffic.billed_baseline.plan.assignment)
    return PolicyRun(traffic, replace(result, read=traffic.billed_usage.read), is_billed=True)


def _set_ttl_bound(assignment: Assignment, bound: Bound) -> Assignment:
    """Return `assignment` with each TTL that is not guaranteed at one end of its range."""

    def set_part_ttl(part: Part) -> Part:
        if not (part.tier and part.tier.ttl_range_us):
            return part
        ttl_us = part.tier.ttl_range_us[bound == Bound.UPPER]
        return Part(replace(part.tier, ttl_us=ttl_us), part.ping)

    rules = [replace(rule, parts=tuple(map(set_part_ttl, rule.parts))) for rule in assignment.rules]
    return Assignment(rules, assignment.rule_index)
