"""The result of `report`."""

from datetime import date
from pathlib import Path
from typing import Any

from msgspec import field

from sim.files import replace_atomically
from sim.results.audit import Audit
from sim.results.base import Record, Result
from sim.results.capacity import MEASURES, Capacity
from sim.results.compare import Comparison
from sim.results.forecast import GrowthForecast
from sim.results.levels import Bill, ScaleLevel
from sim.results.sweep import Sweep

FACTORS = (0.1, 0.2, 0.5, 1.0, 2.0, 3.0, 5.0, 10.0)
"""The slider's levels, as multiples of the report's traffic, which includes its `scale`."""
BASE_LEVEL_INDEX = FACTORS.index(1)


class WhatIf(Record, frozen=True, kw_only=True):
    """The answer of `compare` with one assumption changed."""

    parameter: str
    """`rate`, `think-time`, `prefix-tokens`, `model` or `compact-at`."""
    value: str
    """As `overrides` takes it: a multiple such as `x2`, a model's id or a number of tokens."""
    best: str | None = None
    """None in a total, and where `bill` is."""
    bill: Bill | None = None
    """None where the change is invalid, cannot be priced or is beyond a size limit."""
    change_usd: float | None = None
    """From the bill at 1x, which is also under its best policy."""


class WorkloadReport(Record, frozen=True, kw_only=True):
    name: str
    decision: tuple[str, str] = ("", "")
    comparison: Comparison
    stops: list[ScaleLevel]
    """A level for each of `FACTORS`."""
    sweep: Sweep | None
    capacity: Capacity | None
    audit: Audit | None
    """For a log with billed usage."""
    missing: dict[str, str] = field(default_factory=dict)
    """The error message for each of `sweep`, `sensitivity`, `capacity` and `audit` that failed."""
    priced_on: date | None
    """None where each request pays the prices of its date."""
    requested_model: str | None = None
    """The model that an option set, in place of the source's."""
    what_ifs: list[WhatIf] = field(default_factory=list)
    """Only those that apply to this workload."""

    @property
    def own(self) -> ScaleLevel:
        """The level at 1x."""
        return self.stops[BASE_LEVEL_INDEX]


class Report(Result, frozen=True, kw_only=True, tag="report"):
    """Its `model` and `assumptions` are those of the first workload."""

    decision: tuple[str, str] = ("", "")
    workloads: list[WorkloadReport]
    total: list[ScaleLevel]
    """The levels of all workloads together. With one workload, they are its `stops`."""
    budget_usd: float | None
    command: str | None = None
    """None where no one command gives this report, as for a source that is a Python object."""
    what_ifs: list[WhatIf] = field(default_factory=list)
    """Of all workloads together. One to which a what-if does not apply keeps its bill."""
    forecast: GrowthForecast | None = None
    missing: dict[str, str] = field(default_factory=dict)
    """The error message for `forecast`, if that failed."""

    @property
    def own(self) -> ScaleLevel:
        """The total at 1x."""
        return self.total[BASE_LEVEL_INDEX]

    def to_html(self) -> str:
        """Return the whole page."""
        from sim.views.report.page import render_page

        return render_page(self)

    def write(self, path: str | Path) -> None:
        """Write the page to `path` atomically."""
        with replace_atomically(path) as temporary:
            temporary.write_text(self.to_html(), encoding="utf-8")

    def list_rows(self) -> list[dict[str, Any]]:
        return [
            _flatten_level(workload.name, level)
            for workload in self.workloads
            for level in workload.stops
        ]


def _flatten_level(workload_name: str, level: ScaleLevel) -> dict[str, Any]:
    bill, requirement = level.bill, level.need
    return {
        "workload": workload_name,
        "factor": level.factor,
        "best": level.best,
        "monthly_usd": bill.usd if bill and bill.monthly else None,
        **{f"peak_{name}": requirement and requirement.get_peak(name) for name in MEASURES},
        "tier_needed": requirement and requirement.tier,
    }
