"""The scale at which a policy's bill reaches a spend cap.

Hit rates rise with traffic, so the bill is not proportional to the scale. It is simulated at
powers of two times the source's scale, on samples that all policies share, and interpolated.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from sim.analysis.candidates import Candidate
from sim.analysis.evaluation import evaluate_policies
from sim.analysis.recommendation import Recommendation
from sim.analysis.sampling import RequestBudget
from sim.analysis.source import TrafficSource

_MAX_STEP = 30
"""Step `n` is `2 ** n` times the source's traffic."""


class BillCurve:
    """The bill of each of `candidates` by scale: a month's or, without a month, the period's."""

    def __init__(self, answer: Recommendation, candidates: Sequence[Candidate]) -> None:
        self._source, self._candidates = answer.source, candidates
        # Step 0 is the stated bill, so the result never contradicts the headroom.
        months = answer.source.months or 1
        self._bills_usd = {
            0: {c.name: answer.table.get_cost_usd(c.name) / months for c in candidates}
        }

    def find_scale(self, policy: str, cap_usd: float) -> float | None:
        """Return the scale at which the bill of `policy` is `cap_usd`, or None if it is free."""
        if not (usd := self._get_bill_usd(policy, 0)):
            return None
        direction = 1 if usd <= cap_usd else -1
        step = self._clip_step(math.trunc(math.log2(cap_usd / usd)))
        while step and (self._get_bill_usd(policy, step) <= cap_usd) != (usd <= cap_usd):
            step -= direction
        while self._can_simulate(step + direction):
            near_usd, far_usd = (self._get_bill_usd(policy, n) for n in (step, step + direction))
            if not far_usd:
                break
            if (far_usd <= cap_usd) != (near_usd <= cap_usd):
                fraction = math.log(cap_usd / near_usd) / math.log(far_usd / near_usd)
                return self._source.scale * math.pow(2, step + direction * fraction)
            step += direction
        # Past the last step that can be simulated, the cost of a request is held constant.
        return self._source.scale * 2.0**step * cap_usd / self._get_bill_usd(policy, step)

    def _clip_step(self, step: int) -> int:
        """Return the step nearest to `step`, between it and 0, that can be simulated."""
        while step and not self._can_simulate(step):
            step -= 1 if step > 0 else -1
        return step

    def _can_simulate(self, step: int) -> bool:
        if abs(step) > _MAX_STEP:
            return False
        sample = self._build_sample(step)
        if step < 0:
            return sample.rate_per_hour >= sample.rate_bounds[0]
        return sample.simulated_request_count <= RequestBudget.SMALL_SLICE

    def _build_sample(self, step: int) -> TrafficSource:
        source = replace(self._source.scaled(2.0**step), engine="auto")
        # Draws from one log repeat its requests, so fewer of them give the same precision.
        is_drawn = source.has_independent_samples
        return source.with_request_budget(
            RequestBudget.ALL_RUNS if is_drawn else RequestBudget.CURVE_POINT
        )

    def _get_bill_usd(self, policy: str, step: int) -> float:
        if step not in self._bills_usd:
            sample = self._build_sample(step)
            table, months = evaluate_policies(sample, self._candidates), sample.months or 1
            self._bills_usd[step] = {
                name: table.get_cost_usd(name) / months for name in table.policies
            }
        return self._bills_usd[step][policy]
