"""The range of the sum of a forecast's months."""

import math
from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np

from sim.stats import Interval, PredictiveDistribution
from sim.studies.forecast.series import WorkloadSeries


def compute_total_range(
    workloads: Sequence[WorkloadSeries], month_indexes: Sequence[int], total_usd: float
) -> Interval | None:
    """Return the 5th to 95th percentile of the bills in `month_indexes`, which sum to `total_usd`.

    It is None if a month has no range.
    """
    totals = [total for w in workloads if (total := _predict_total(w, month_indexes))]
    if len(totals) < len(workloads):
        return None
    low, high = reduce(add, totals).compute_range()
    # A scenario's range is centered on its expected request count, and not on the simulated one.
    return min(low, total_usd), max(high, total_usd)


def _predict_total(
    workload: WorkloadSeries, month_indexes: Sequence[int]
) -> PredictiveDistribution | None:
    """Return the sum of the months of `workload`.

    Chance is independent from month to month, so its variances add. Every month is estimated from
    one log or one seed, so the estimate's error is common to all, and its standard deviations add.
    """
    months = {i: month for i in month_indexes if (month := workload.results[i].month)}
    if len(months) < len(month_indexes):
        return None
    if len(months) == 1:
        return months[month_indexes[0]]
    independent_variance = common_deviation = 0.0
    for index, month in months.items():
        chance_variance = min(_compute_chance_variance(workload, index), month.variance)
        independent_variance += chance_variance + float(np.var(month.calendar_shifts))
        common_deviation += math.sqrt(month.variance - chance_variance)
    below, above = map(sum, zip(*(month.offsets for month in months.values()), strict=True))
    return PredictiveDistribution(
        mean=sum(month.mean for month in months.values()),
        variance=independent_variance + common_deviation**2,
        degrees_of_freedom=min(month.degrees_of_freedom for month in months.values()),
        offsets=(below, above),
    )


def _compute_chance_variance(workload: WorkloadSeries, month_index: int) -> float:
    """Return the variance that a month's bill would have if its mean were known.

    That part of a prediction's variance is linear in the horizon, and the rest is quadratic.
    """
    point, period_months = (
        workload.results[month_index].point,
        workload.get_source(month_index).months,
    )
    assert point and point.best and period_months
    one, two = (point.table.predict_cost(point.best, count / period_months) for count in (1, 2))
    assert one and two
    return max(2 * one.variance - two.variance / 2, 0)
