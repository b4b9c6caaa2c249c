"""How far a first prompt reaches past its shared prefix, which relates the two sizes."""

import numpy as np
from propcache.api import cached_property

from sim.arrays import Floats, Ints

_BINS_PER_DOUBLING, _BIN_COUNT = 2, 50
_MIN_RESOLUTION_TOKENS = 8
_BIN_EDGES = _MIN_RESOLUTION_TOKENS * (2 ** (np.arange(_BIN_COUNT + 1) / _BINS_PER_DOUBLING) - 1)
_NEIGHBOR_BIN_SHARE = 0.1


class Overhangs:
    """Each cohort's distribution of the tokens between the two, from threads that show both."""

    def __init__(self, cohort: Ints, tokens: Ints, cohort_count: int) -> None:
        order = np.lexsort((tokens, cohort))
        self._cohort, self._tokens = cohort[order], np.maximum(tokens[order], 0)
        self.sample_counts = np.bincount(cohort, minlength=cohort_count)

    def find_quantiles(self, cohort: Ints, probability: Floats | float) -> Ints:
        """Return the quantile for each of `cohort`, or 0 where it has no sample."""
        counts = self.sample_counts[cohort]
        starts = np.cumsum(self.sample_counts)[cohort] - counts
        rows = starts + np.minimum(probability * counts, counts - 1).astype(np.int64)
        quantiles: Ints = np.append(self._tokens, 0)[rows] * (counts > 0)
        return quantiles

    def compute_density(self, cohort: Ints, tokens: Ints) -> Floats:
        """Return the probability per token of each overhang. A negative one has none."""
        density: Floats = self._density_table[cohort, _find_bins(tokens)] * (tokens >= 0)
        return density

    @cached_property
    def _density_table(self) -> Floats:
        cells = self._cohort * _BIN_COUNT + _find_bins(self._tokens)
        counts = np.bincount(cells, minlength=len(self.sample_counts) * _BIN_COUNT)
        table = counts.reshape(-1, _BIN_COUNT).astype(np.float64)
        table[:, 1:-1] += _NEIGHBOR_BIN_SHARE * (table[:, :-2] + table[:, 2:])
        table += 1 / _BIN_COUNT  # one more sample, of any magnitude
        density: Floats = table / table.sum(axis=1, keepdims=True) / np.diff(_BIN_EDGES)
        return density


def _find_bins(tokens: Ints) -> Ints:
    bins = _BINS_PER_DOUBLING * np.log2(np.maximum(tokens, 0) / _MIN_RESOLUTION_TOKENS + 1)
    indexes: Ints = np.minimum(bins.astype(np.int64), _BIN_COUNT - 1)
    return indexes
