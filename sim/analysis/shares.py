"""The share of tokens that had some outcome, with an interval for trials that cluster."""

import math
from statistics import NormalDist

import numpy as np

from sim.arrays import Floats, Ints
from sim.calibration import ShareEstimate
from sim.groups import factorize_sessions
from sim.stats import CONFIDENCE

_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


def estimate_share(
    part: Floats | Ints, total: Ints, session: Ints, future_count: float = math.inf
) -> ShareEstimate:
    """Return the sum of `part` over that of `total`, with Wilson's interval.

    Each row is a trial. They count as fewer if their `total`s differ, or if outcomes cluster by
    `session`. The interval is on the share in `future_count` further trials.
    """
    weights = total / total.sum()
    share, trial_count = float(part.sum() / total.sum()), 1 / float(weights @ weights)
    residuals = np.bincount(factorize_sessions(session)[1], part / total.sum() - share * weights)
    if 0 < share < 1 and (variance := float(residuals @ residuals)):
        trial_count = min(trial_count, share * (1 - share) / variance)
    ratio = _Z**2 * (1 / trial_count + 1 / future_count)
    center, margin = share + ratio / 2, math.sqrt(ratio * share * (1 - share) + ratio**2 / 4)
    low, high = (center - margin) / (1 + ratio), (center + margin) / (1 + ratio)
    return ShareEstimate(max(low, 0), share, min(high, 1))
