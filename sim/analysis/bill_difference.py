"""The interval on the difference between two bills, which may be of different traffic."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sim.analysis.cost_table import CostTable
from sim.arrays import Floats
from sim.stats import Interval, Stratum, estimate_interval
from sim.uncertainty import CENTRAL, Assumption


class Bill(NamedTuple):
    """The cost of `policy` in `periods` periods of `table`."""

    table: CostTable
    policy: str
    periods: float

    def list_amounts(self, assumption: Assumption) -> Floats:
        """Return the dollars by replicate."""
        table, row = self.table, self.table.get_row(self.policy)
        usd = table.input_usd[row] + table.output_usd
        if assumption in table.offsets_usd:
            usd = usd + table.offsets_usd[assumption][row]
        amounts: Floats = usd.sum(axis=(0, 1)) * self.periods
        return amounts


def estimate_difference(baseline: Sequence[Bill], candidate: Sequence[Bill]) -> Interval | None:
    """Return the interval on the total of `candidate` less that of `baseline`.

    Replicates are paired where the sides have equally many, which cancels the noise that they
    share. The interval spans every assumption that the input allows.
    """
    strata, other_strata = map(_list_strata, (baseline, candidate))
    is_paired = [count for count, _ in strata] == [count for count, _ in other_strata]
    assumptions = {CENTRAL}.union(*(bill.table.offsets_usd for bill in (*baseline, *candidate)))
    intervals = []
    for assumption in assumptions:
        before, after = (
            np.concatenate([bill.list_amounts(assumption) for bill in side])
            for side in (baseline, candidate)
        )
        if is_paired:
            interval = estimate_interval(after - before, strata)
        else:
            interval = estimate_interval(np.append(-before, after), strata + other_strata)
        if interval is None:
            return None
        intervals.append(interval)
    return min(low for low, _ in intervals), max(high for _, high in intervals)


def estimate_unpaired_difference(baseline_usd: float, candidate: Sequence[Bill]) -> Interval | None:
    """Return the same where only the baseline's total is known, with the candidate's precision."""
    amounts = np.concatenate([bill.list_amounts(CENTRAL) for bill in candidate])
    baseline = amounts * (baseline_usd / (amounts.sum() or 1))
    return estimate_interval(np.append(-baseline, amounts), _list_strata(candidate) * 2)


def _list_strata(bills: Sequence[Bill]) -> list[Stratum]:
    return [stratum for bill in bills for stratum in bill.table.strata]
