"""The bills of several workloads together, and their change from a baseline."""

from collections.abc import Sequence
from typing import NamedTuple

from sim.analysis.bill_difference import estimate_difference
from sim.results.levels import Bill
from sim.stats import Interval
from sim.studies.explore.stages import Answer, Stage
from sim.studies.levels.evaluation import sum_bills


class Totals(NamedTuple):
    """A bill is None if several workloads are each under a day long."""

    single_ttls: dict[str, Bill | None]
    """For `none` and each TTL that all the workloads' providers sell."""
    cheapest_single_ttls: Bill | None
    """With each workload's own."""
    today: Bill | None
    """None also unless every workload shows its settings."""
    best: Bill | None
    """With each workload's best policy. None also before the search."""


class Change(NamedTuple):
    """From the baseline's best policies to the plan's."""

    usd: float
    interval_usd: Interval | None
    is_complete: bool
    current_usd: float | None
    """With today's settings on both sides instead, if they show them. `diff` gives this one."""


def is_searched(answers: Sequence[Answer]) -> bool:
    return all(answer.stage > Stage.SINGLE_TTLS for answer in answers)


def sum_answers(answers: Sequence[Answer]) -> Totals:
    def sum_policies(policies: Sequence[str | None]) -> Bill | None:
        if None in policies:
            return None
        bills = [answer.bills[str(name)] for answer, name in zip(answers, policies, strict=True)]
        return sum_bills(bills) if len(bills) > 1 else bills[0].bill

    comparisons = [answer.comparison for answer in answers]
    first, *others = ([row.policy for row in c.policies if row.single_ttl] for c in comparisons)
    shared = [name for name in first if all(name in names for names in others)]
    return Totals(
        {name: sum_policies([name] * len(answers)) for name in shared},
        sum_policies([comparison.best_single_ttl for comparison in comparisons]),
        sum_policies([c.current_saving.over if c.current_saving else None for c in comparisons]),
        sum_policies([c.best if is_searched(answers) else None for c in comparisons]),
    )


def compute_change(baseline: Sequence[Answer], plan: Sequence[Answer]) -> Change | None:
    """Return the change as `diff` estimates it, or None if the two bills are not comparable."""
    baseline_totals, totals = sum_answers(baseline), sum_answers(plan)
    before, after = baseline_totals.best, totals.best
    if before is None or after is None or before.monthly != after.monthly:
        return None
    # A monthly total leaves out a log that is under a day long.
    sides = (
        [a.best_costs for a in side if bool(a.comparison.periods_per_month) == after.monthly]
        for side in (baseline, plan)
    )
    interval = estimate_difference(*sides)
    answers, current_usd = [*baseline, *plan], None
    if baseline_totals.today and totals.today and not any(a.hides_writes for a in answers):
        current_usd = totals.today.usd - baseline_totals.today.usd
    is_complete = before.complete and after.complete and all(a.comparison.complete for a in answers)
    return Change(after.usd - before.usd, interval, is_complete, current_usd)
