"""How a log's bills depart from the cache rules. `analysis.calibration` measures it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sim.arrays import Bools, Floats, Ints
from sim.uncertainty import Bound
from sim.units import MINUTE

_GAP_EDGES_US = np.array([MINUTE, 5 * MINUTE])
"""The inclusive upper edges of the gap bins. The last bin has none."""


class ShareEstimate(NamedTuple):
    """A share from 0 to 1, and the least and the most that the log allows."""

    low: float = 0.0
    central: float = 0.0
    high: float = 0.0


NO_MISSES = (ShareEstimate(),) * (len(_GAP_EDGES_US) + 1)


@dataclass(frozen=True)
class StrayMisses:
    """The share of the tokens that the rules would read, and that miss anyway, by gap bin."""

    history: tuple[ShareEstimate, ...] = NO_MISSES
    opening: tuple[ShareEstimate, ...] = NO_MISSES
    """For requests that have only a shared prefix to read. All bins have one central share."""

    def __bool__(self) -> bool:
        return any(share.high for share in (*self.history, *self.opening))

    @property
    def opening_share(self) -> float:
        return self.opening[0].central

    def compute_shares(self, is_continuation: Bools, gap_us: Ints, bound: Bound) -> Floats:
        """Return the share for requests that come `gap_us` after their entry's last real use."""
        table = np.array([self.opening, self.history])[:, :, 1 - bound]  # LOWER has the most misses
        shares: Floats = table[is_continuation.astype(np.int64), find_gap_bins(gap_us)]
        return shares


@dataclass(frozen=True)
class OutsideTraffic:
    """Requests that the log lacks, as the share of a prefix that they keep warm."""

    first_layer: ShareEstimate = ShareEstimate()
    later_layers: ShareEstimate = ShareEstimate()
    """Fewer clients share a document or a project's instructions than a system prompt."""

    def __bool__(self) -> bool:
        return bool(self.first_layer.high or self.later_layers.high)


def find_gap_bins(gap_us: Ints) -> Ints:
    return np.searchsorted(_GAP_EDGES_US, gap_us)
