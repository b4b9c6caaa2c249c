"""What an input can leave unidentified, however long it is. Sampling noise is in `stats`."""

import enum
from typing import NamedTuple


class Uncertainty(enum.StrEnum):
    """A cause of a range on a cost. All policies are priced under the same bounds of these."""

    PREFIXES = "prefixes"
    """Which requests share a prefix, and when its text changes."""
    CONVERSATIONS = "conversations"
    """Which request that missed continues an earlier one."""
    OUTSIDE_TRAFFIC = "outside traffic"
    STRAY_MISSES = "stray misses"
    LIFETIME = "lifetime"
    """A TTL that the provider does not guarantee."""
    PING_TUNING = "ping tuning"
    """Pings that were tuned on the same log, or on its other half."""


class Bound(enum.IntEnum):
    """Selects the plausible case in which longer caching gains least or most, or the likeliest.

    For `LIFETIME`, the bounds are the shortest and the longest lifetime.
    """

    LOWER = -1
    CENTRAL = 0
    UPPER = 1


OUTER_BOUNDS = Bound.LOWER, Bound.UPPER


class Assumption(NamedTuple):
    """One `cause` at a bound and the others at their estimates or, without a cause, all at it."""

    cause: Uncertainty | None = None
    bound: Bound = Bound.CENTRAL

    def get_bound(self, cause: Uncertainty) -> Bound:
        return self.bound if self.cause in {None, cause} else Bound.CENTRAL


CENTRAL = Assumption()
