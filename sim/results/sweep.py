"""The result of `sweep`. Every cost is of input, and relative to `none` on the same requests."""

from typing import Any, Literal

from msgspec import field

from sim.results.base import Record, Result
from sim.traffic.values import LEVER_CODECS

Unit = Literal["per hour", "seconds", "number"]
Interval = tuple[float, float]


class WinnerBill(Record, frozen=True, kw_only=True):
    """The best policy and its bill at one value of a parameter, as `compare` gives them."""

    value: float
    best: str
    monthly_usd: float | None
    """None for a log under a day long."""
    wide_range_usd: Interval | None = None


class NearbyBills(Record, frozen=True, kw_only=True):
    """At a parameter's own value, at half and at double. None is invalid or too large to run."""

    half: WinnerBill | None
    own: WinnerBill | None
    double: WinnerBill | None


class Axis(Record, frozen=True, kw_only=True):
    name: str
    """`rate`, `read-price`, or a scenario's value such as `think-time`."""
    unit: Unit
    values: list[float]
    """Ascending."""
    own: float
    """Where the source itself is, which may be outside `values`."""
    bills: NearbyBills | None = None
    """Around `own`, if the sweep was given `vary`."""

    @property
    def logarithmic(self) -> bool:
        return self.values[0] > 0


class SweepPoint(Record, frozen=True, kw_only=True):
    """A point of the sweep. On the axis `rate`, `value` is the rate."""

    rate_per_hour: float
    axis: str
    value: float
    second_axis: str | None = None
    second_value: float | None = None


class Cell(SweepPoint, frozen=True, kw_only=True):
    policy: str
    resolved: str | None
    """The policy with its pings tuned for this cell."""
    hit_rate: float
    relative_cost: float
    relative_cost_interval: Interval | None
    """95%, at the extremes of what the input allows. None for a closed form."""
    monthly_usd: float | None
    """Output included. It is an estimate from the cell's sample, except in a `TrafficLevel`."""
    wide_range_usd: Interval | None = None
    """The monthly bills that the input allows, where no one figure stands for them."""
    exact_relative_cost: float | None
    """The closed form, where there is one and the grid is small."""


class Crossing(SweepPoint, frozen=True, kw_only=True):
    between: tuple[str, str]
    """Cheaper below, and cheaper above."""
    interval: Interval | None
    """The same, on `value`. None for a closed form."""
    relative_cost: float


class OptimalInterval(Record, frozen=True, kw_only=True):
    """A part of the axis over which one policy is the best that can be run."""

    policy: str
    low: float
    high: float


class TrafficLevel(Record, frozen=True, kw_only=True):
    """A value of the axis at which the winner and the bills are those of `compare`."""

    best: str
    best_single_ttl: str | None = None
    ties: list[str]
    cells: list[Cell]
    """In the order of `policies`, and then the other policies that were compared."""


class HeatMap(Record, frozen=True, kw_only=True):
    """One TTL on every breakpoint, by TTL and by the values of the axis."""

    ttls: list[str]
    """From the shortest."""
    ttl_seconds: list[float]
    hypothetical: list[bool]
    relative_cost: list[list[float]]
    """A row for each TTL."""
    requested: bool = True
    """The sweep was asked for the map, or for TTLs that are not sold."""


class Assumption(Record, frozen=True, kw_only=True):
    """One value moved down to `low` and up to `high`, with all else as it is."""

    name: str
    unit: Unit
    own: float
    low: float
    high: float
    best: str
    best_at_low: str
    best_at_high: str
    flips_below: float | None
    """The nearest value under `own` at which another policy becomes the best."""
    flips_above: float | None
    best_below: str | None
    """The policy that takes over there."""
    best_above: str | None
    bills: NearbyBills | None = None


class Sweep(Result, frozen=True, kw_only=True, tag="sweep"):
    axis: Axis
    second_axis: Axis | None
    policies: list[str]
    """Those in `cells`, with `none` first."""
    hypothetical: list[str]
    """Those of them that are not sold."""
    samples: int | None
    """Requests asked for in each cell. None for a closed form."""
    cells: list[Cell]
    """By second value, then by value, then by policy."""
    break_even: list[Crossing]
    best: list[OptimalInterval]
    """They cover the axis, in order. Empty with two axes."""
    own: TrafficLevel | None
    """None with two axes, and where the source is outside an axis that is not a setting."""
    levels: list[TrafficLevel] = field(default_factory=list)
    """Ascending: `own`, `axis.bills` in the range, and the values listed without `samples`."""
    best_cells: list[Cell] = field(default_factory=list)
    """The curve of the best policy that the search finds at each of some values."""
    best_single_ttl: list[OptimalInterval] = field(default_factory=list)
    """The same as `best`, among `none` and the single sold TTLs."""
    heat_map: HeatMap | None
    """None with two axes."""
    winners: list[list[str]] | None
    """With two axes, the best policy: a row for each second value."""
    sensitivity: list[Assumption]

    @property
    def varies_setting(self) -> bool:
        """Whether the one axis is the client's choice, so that its bills are the main result."""
        return self.second_axis is None and self.axis.name in LEVER_CODECS

    def list_best_cells(self) -> list[Cell]:
        """Return the winner's cell at each of `levels` that is on the axis and has a month."""
        return [
            cell
            for level in self.levels
            for cell in level.cells
            if cell.policy == level.best
            and cell.monthly_usd is not None
            and self.axis.values[0] <= cell.value <= self.axis.values[-1]
        ]

    def get_curve(self, policy: str) -> list[Cell]:
        return [cell for cell in self.cells if cell.policy == policy]

    def list_deciding_crossings(self) -> list[Crossing]:
        """Return the break-even points at which the best policy or the best single TTL changes."""
        boundaries = {interval.high for interval in [*self.best, *self.best_single_ttl]}
        return [crossing for crossing in self.break_even if crossing.value in boundaries]

    def list_rows(self) -> list[dict[str, Any]]:
        return [_flatten_cell(cell) for cell in self.cells]


def _flatten_cell(cell: Cell) -> dict[str, Any]:
    coordinates = {cell.axis: cell.value, cell.second_axis: cell.second_value}
    low, high = cell.relative_cost_interval or (None, None)
    return {
        "rate_per_hour": cell.rate_per_hour,
        **{name: value for name, value in coordinates.items() if name and name != "rate"},
        "policy": cell.policy,
        "hit_rate": cell.hit_rate,
        "relative_cost": cell.relative_cost,
        "relative_cost_low": low,
        "relative_cost_high": high,
        "exact_relative_cost": cell.exact_relative_cost,
        "monthly_usd": cell.monthly_usd,
        "resolved": cell.resolved,
    }
