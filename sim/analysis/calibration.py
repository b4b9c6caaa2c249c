"""Measuring how a log's bills depart from the model's reads under the billed policy."""

from dataclasses import replace

from sim.analysis.baseline import estimate_billed_reads, get_billed_assignment
from sim.analysis.outside_traffic import measure_outside_traffic
from sim.analysis.stray_misses import measure_stray_misses
from sim.engines.plan import Plan
from sim.engines.reuse_index import CacheConfig, ReuseIndex
from sim.workload import Workload


def calibrate_workload(workload: Workload, cache: CacheConfig) -> Workload:
    """Return `workload` with the model's reads under its billed policy. Call it before scaling."""
    billed = workload.billed
    assert billed
    index = ReuseIndex(workload, cache)
    plan = Plan(index, get_billed_assignment(index))
    expected, alternatives = estimate_billed_reads(plan), []
    for sharing in workload.alternative_sharings:
        alternative_plan = Plan(index.with_sharing(sharing), plan.assignment)
        alternative_read = estimate_billed_reads(alternative_plan)
        alternatives.append(replace(sharing, expected_read=alternative_read))
    billed = replace(
        billed,
        expected_read=expected,
        stray_misses=measure_stray_misses(plan, billed.read, expected),
        outside_traffic=measure_outside_traffic(plan, billed.read, expected),
    )
    return replace(workload, billed=billed, alternative_sharings=tuple(alternatives))
