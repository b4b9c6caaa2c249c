"""Pre-warming: one empty request ahead of a fan-out, so that its members read and do not write."""

from dataclasses import dataclass, replace

import numpy as np

from sim.arrays import Ints, argsort_stable, make_constant
from sim.engines.output import EngineOutput, Pings
from sim.engines.plan import Plan
from sim.engines.reuse_index import ReuseIndex
from sim.rules import is_expired
from sim.workload import NONE

MIN_FAN_OUT = 3
"""This many requests, started on a cold prefix before the first has a response, are a fan-out."""


@dataclass(frozen=True, eq=False)
class PrewarmedPlan:
    """A plan with one more request ahead of each fan-out."""

    plan: Plan
    original_row: Ints
    """For each of its requests, the real request that it is or that it precedes."""
    added_rows: Ints
    first_counted_row: int
    """That of the original workload."""

    def split_output(self, output: EngineOutput) -> EngineOutput:
        """Return the output of the real requests, with the added ones among the pings."""
        workload = self.plan.workload
        rows = self.added_rows[self.original_row[self.added_rows] >= self.first_counted_row]
        ones = np.ones_like(rows)
        added = Pings(
            rows, workload.time[rows], ones, ones, workload.prompt[rows], output.read[rows]
        )
        pings = Pings.concatenate([output.pings, added])
        pings = replace(pings, request=self.original_row[pings.request])
        return EngineOutput(np.delete(output.read, self.added_rows), pings)


def find_fan_outs(plan: Plan) -> Ints:
    """Return the prefix accesses at which a fan-out finds its deepest shared breakpoint cold."""
    prefixes = plan.prefixes
    is_cold = is_expired(prefixes.gaps.since_previous, plan.prefix_ttl_us)
    is_fan_out = prefixes.gaps.concurrent_count >= MIN_FAN_OUT - 1
    rows = np.flatnonzero((plan.prefix_tier != NONE) & is_cold & is_fan_out)
    deepest_rows: Ints = rows[np.diff(prefixes.request[rows], append=NONE) != 0]
    return deepest_rows


def add_prewarm_requests(plan: Plan) -> PrewarmedPlan | None:
    """Return `plan` with its pre-warming requests, or None if it has none."""
    assignment, workload, prefixes = plan.assignment, plan.workload, plan.prefixes
    if assignment is None or not any(rule.prewarm for rule in assignment.rules):
        return None
    rows = find_fan_outs(plan)
    prewarms = np.array([rule.prewarm for rule in assignment.rules])
    rows = rows[prewarms[assignment.rule_index[prefixes.request[rows]]]]
    if not len(rows):
        return None
    leaders, no_id = prefixes.request[rows], make_constant(NONE, len(rows))
    added_columns = {
        "time": workload.time[leaders] - plan.cache.first_token_delay_us,
        "prompt": prefixes.length[rows],
        "prefix": prefixes.node[rows],
        "context": no_id,
        "conversation": no_id,
    }
    columns = {
        name: np.concatenate([values, getattr(workload, name)])
        for name, values in added_columns.items()
    }
    order = argsort_stable(columns["time"] - columns["time"].min())
    original_row = np.concatenate([leaders, np.arange(len(workload))])[order]
    workload = replace(workload, alternative_sharings=())
    prewarmed = workload.take_rows(original_row, **{k: v[order] for k, v in columns.items()})
    return PrewarmedPlan(
        Plan(ReuseIndex(prewarmed, plan.cache), assignment.take_rows(original_row)),
        original_row,
        np.flatnonzero(order < len(rows)),
        workload.first_counted_row,
    )
