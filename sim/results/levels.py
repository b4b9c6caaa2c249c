"""The bill and the tier at one multiple of the traffic, as a forecast and a report state them."""

from sim.notes import Note
from sim.results.base import Record
from sim.results.capacity import SPEND


class Bill(Record, frozen=True, kw_only=True):
    usd: float
    monthly: bool
    """False for a log under a day long, where `usd` is the cost of the log."""
    range_usd: tuple[float, float] | None
    """The 5th to 95th percentile of one month."""
    complete: bool
    """False if it omits requests with no known price, or a workload with no monthly bill."""
    wide_range_usd: tuple[float, float] | None = None
    """The bills that the input allows, where no one figure stands for them."""


class PoolPeak(Record, frozen=True, kw_only=True):
    pool: str
    peak: dict[str, float]
    """By measure, in the busiest 60 s."""
    headroom: dict[str, float]
    """1 - peak / limit, for each measure that has a limit."""
    tiers_known: bool


class TierRequirement(Record, frozen=True, kw_only=True):
    """The usage tier that some traffic requires, and its headroom."""

    tier: str | None
    """The lowest tier with sufficient rate limits and spend cap, or None if tiers are unknown."""
    reason: str | None
    """What rules out the tier `below`: `spend`, `rpm`, `itpm` or `otpm`."""
    below: str | None
    caps_usd: dict[str, float]
    """The monthly cap of each tier that has one."""
    asked: bool
    """Headroom is against the limits in the options, and not against those of `tier`."""
    held_to: str | None
    """The tier that headroom is against, or None if the options give only explicit limits."""
    pools: list[PoolPeak]
    spend_headroom: float | None = None
    """1 - bill / cap, where `held_to` has a spend cap."""

    @property
    def min_headroom(self) -> tuple[float, str] | None:
        """The least headroom of any pool or of the spend cap, and its measure."""
        pairs = [(share, name) for pool in self.pools for name, share in pool.headroom.items()]
        pairs += [] if self.spend_headroom is None else [(self.spend_headroom, SPEND)]
        return min(pairs, default=None)

    def get_peak(self, measure: str) -> float:
        """Return the highest peak of `measure` in any pool."""
        return max(pool.peak[measure] for pool in self.pools)


class ScaleLevel(Record, frozen=True, kw_only=True):
    """One multiple of the traffic, under the policy that `compare` recommends for it."""

    factor: float
    best: str | None = None
    """None in a total, and for a level that is omitted."""
    resolved: str | None = None
    """`best` with its pings tuned."""
    instruction: str | None = None
    """`best` in words."""
    runner_up: str | None = None
    tie: bool = False
    uncertain: bool = False
    """The evidence allows `runner_up` to be cheaper, by an amount that matters."""
    bill: Bill | None = None
    need: TierRequirement | None = None
    note: str | None = None
    """Why the level is omitted."""
    note_code: Note | None = None
    """The same as `note`, as data."""
