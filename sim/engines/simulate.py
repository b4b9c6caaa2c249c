"""Run a policy on a workload and bill its tokens. This module alone chooses the engine."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from propcache.api import cached_property

from sim import limits
from sim.arrays import Ints, make_constant, take_rows
from sim.cancellation import check_cancelled
from sim.engines.kernel import get_unsupported_reason, run_kernel
from sim.engines.output import EngineOutput, Pings
from sim.engines.plan import Assignment, Plan
from sim.engines.prewarm import add_prewarm_requests
from sim.engines.reuse_index import ReuseIndex
from sim.engines.segments import SegmentTable
from sim.errors import InputError
from sim.units import format_count
from sim.usage import Usage

Engine = Literal["auto", "simpy", "numpy"]


class UnsupportedPlanError(InputError):
    """The numpy engine was required, and does not apply."""


@dataclass(frozen=True, eq=False)
class SimulationResult:
    """What a plan did to every request of a workload, warm-up included."""

    plan: Plan
    output: EngineOutput
    engine: str
    read: Ints
    """The tokens billed as read: those that the cache held, rounded and less stray misses."""

    @classmethod
    def from_output(cls, plan: Plan, output: EngineOutput, engine: str) -> "SimulationResult":
        read, workload = plan.cache.rules.round_reads(output.read), plan.workload
        return cls(plan, output, engine, read * ~workload.stray if workload.stray_share else read)

    @cached_property
    def usage(self) -> Usage:
        workload = self.plan.workload
        return Usage.from_reads(workload.prompt, self.read, self.plan.tier_ends, workload.output)

    @property
    def pings(self) -> Pings:
        return self.output.pings

    @cached_property
    def ping_usage(self) -> Usage:
        """The usage of one ping in each run. Pings have stray misses at the average rate."""
        pings, plan = self.pings, self.plan
        read = plan.cache.rules.round_reads(pings.read)
        if stray_share := plan.workload.stray_share:
            read = np.round(read * (1 - stray_share)).astype(np.int64)
        tier_ends = {
            tier: np.minimum(take_rows(ends, pings.request), pings.prompt)
            for tier, ends in plan.tier_ends.items()
        }
        prompt = pings.prompt + plan.count_ping_tail_tokens(pings.request, pings.prompt)
        output = make_constant(plan.cache.rules.ping_output_tokens, len(pings))
        return Usage.from_reads(prompt, read, tier_ends, output)

    def get_segments(
        self, requests: Ints | None = None, *, breakpoints_only: bool = False
    ) -> SegmentTable:
        """Return the segment table of the ascending rows `requests`, or of every request."""
        return SegmentTable(self.plan, self.read, self.pings, requests, breakpoints_only)


def simulate(
    index: ReuseIndex, assignment: Assignment | None, engine: Engine = "auto"
) -> SimulationResult:
    """Run `assignment` on the indexed workload. Without one, requests keep their logged markers."""
    check_cancelled()
    plan = Plan(index, assignment)
    prewarmed = add_prewarm_requests(plan)
    output, engine_name = _run_engine(prewarmed.plan if prewarmed else plan, engine)
    if prewarmed:
        output = prewarmed.split_output(output)
    return SimulationResult.from_output(plan, output, engine_name)


def is_kernel_exact(plan: Plan) -> bool:
    return get_unsupported_reason(plan) is None


def estimate_reads(plan: Plan) -> Ints:
    """Return the rounded reads of `plan` from the kernel, even where the kernel is not exact.

    Logged markers move from turn to turn, which the kernel cannot approximate, so they use SimPy.
    """
    output = run_kernel(plan) if plan.assignment else _run_simpy(plan)
    return plan.cache.rules.round_reads(output.read)


def _run_engine(plan: Plan, engine: Engine) -> tuple[EngineOutput, str]:
    if engine != "simpy":
        if (reason := get_unsupported_reason(plan)) is None:
            return run_kernel(plan), "numpy"
        if engine == "numpy":
            message = f"The numpy kernel does not apply: {reason}. Use `engine=auto`."
            raise UnsupportedPlanError(message)
    return _run_simpy(plan), "simpy"


def _run_simpy(plan: Plan) -> EngineOutput:
    from sim.engines.simpy_model import CacheModel

    ping_count = sum(int(plan.count_pings(schedule).sum()) for schedule in plan.ping_schedules)
    if ping_count > limits.MAX_PING_EVENTS:
        raise InputError(
            f"A policy needs about {format_count(ping_count)} pings simulated one by one, past the "
            f"limit of {format_count(limits.MAX_PING_EVENTS)}. Send fewer in a row, or less often."
        )
    return CacheModel(plan).run()
