"""A fit of the median time to first token to measured requests' cached and uncached tokens."""

from dataclasses import dataclass

import numpy as np
from propcache.api import cached_property

from sim.arrays import Floats, Ints
from sim.prices.facts import LatencyFit

MIN_MEASUREMENTS = 30
MIN_HITS_AND_MISSES = 5
"""Of each. Without both, a read's time cannot be told from that of an uncached token."""
_ITERATION_COUNT = 50
_MIN_RESIDUAL_SECONDS = 1e-3


@dataclass(frozen=True, eq=False)
class Measurements:
    """One model's requests that have a measured time to first token."""

    prompt: Ints
    read: Ints
    seconds: Floats

    def __len__(self) -> int:
        return len(self.seconds)

    @cached_property
    def fit(self) -> LatencyFit | None:
        """The fit with the least absolute error, or None if the measurements are too few.

        Least squares would follow the few requests that waited in the provider's queue.
        """
        hit_count = int(np.count_nonzero(2 * self.read >= self.prompt))
        miss_count = len(self) - hit_count
        if len(self) < MIN_MEASUREMENTS or min(hit_count, miss_count) < MIN_HITS_AND_MISSES:
            return None
        from scipy.optimize import nnls

        # With non-negative coefficients on these columns, a read is never slower than a miss.
        uncached = self.prompt - self.read
        tokens = np.column_stack([self.prompt, uncached]) / LatencyFit.TOKEN_UNIT
        design, weights = np.column_stack([np.ones(len(self)), tokens]), np.ones(len(self))
        for _ in range(_ITERATION_COUNT):  # iteratively reweighted least squares
            coefficients, _ = nnls(design * weights[:, None], self.seconds * weights)
            residuals = np.abs(self.seconds - design @ coefficients)
            weights = np.maximum(residuals, _MIN_RESIDUAL_SECONDS) ** -0.5
        base, read, miss_penalty = coefficients.tolist()
        prompt_range = int(self.prompt.min()), int(self.prompt.max())
        return LatencyFit(base, read + miss_penalty, read, prompt_range, int(uncached.max()))
