"""The sections that the report and the explorer both show, as blocks and charts."""

from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup
from msgspec import structs

from sim.results.audit import Audit
from sim.results.base import Result
from sim.results.compare import Comparison
from sim.results.forecast import GrowthForecast
from sim.results.sweep import Sweep
from sim.views import charts
from sim.views.blocks import Block, Text
from sim.views.charts import figures
from sim.views.pages import audit, forecast, layout, sweep
from sim.views.pages.common import build_policy_legend
from sim.views.pages.rollout import keeps_current_settings
from sim.views.text.policies import format_instruction

_WIDE_INCHES, _NARROW_INCHES = 8.4, 3.9
_CURVE_CAPTION = (
    "The cost of input at other arrival rates, as a share of its cost without caching. Lower is "
    "cheaper, and the vertical line is your traffic."
)


@dataclass(frozen=True)
class WebChart:
    draw: figures.Chart
    result: Result
    height_inches: float

    def render_svg(self, is_narrow: bool) -> Markup:
        """Return the chart for a phone if `is_narrow`, where a wide one would be illegible."""
        size = _WIDE_INCHES, self.height_inches
        if is_narrow:
            size = _NARROW_INCHES, self.height_inches + 0.4
        return Markup(figures.svg(self.draw, self.result, size))  # matplotlib escapes its text


Part = Block | WebChart


def build_break_even(result: Sweep) -> list[Part]:
    crossings = result.list_deciding_crossings()
    deciding = structs.replace(result, break_even=crossings)
    return [
        Text(_CURVE_CAPTION),
        WebChart(charts.break_even, result, 4.5),
        *sweep.build_best_policy_table(result),
        *(sweep.build_break_even_table(deciding) if crossings else ()),
        *build_policy_legend(name for crossing in crossings for name in crossing.between),
    ]


def build_forecast(result: GrowthForecast) -> list[Part]:
    return [
        Text(result.verdict),
        WebChart(charts.monthly_bills, result, 4.0),
        *(Text(note, "note") for note in forecast.list_notes(result)),
    ]


def build_cost_chart(comparison: Comparison) -> WebChart:
    return WebChart(charts.cost_by_class, comparison, 1.7 + 0.3 * min(len(comparison.policies), 12))


def build_miss_causes(comparison: Comparison, billed: Audit | None = None) -> Sequence[Block]:
    """Return why requests miss: in the log's bill if `billed` shows that, or else as simulated."""
    if billed and billed.misses:
        title = "Why requests missed, over the whole log as it was billed"
        if comparison.assumptions.scale != 1:
            title += ", before scaling"
        return [Text(title, "heading"), *audit.build_miss_table(billed)]
    unknown = Text("No causes of misses are known for this traffic.", "note")
    return layout.build_causes(comparison) or [unknown]


def build_changes(comparison: Comparison) -> list[Block]:
    best = comparison.featured
    instruction = format_instruction(best.resolved or best.policy)
    blocks = [Text(f"{instruction}."), *layout.build_markers(comparison)]
    if keeps_current_settings(comparison):
        blocks = [Text("Keep today's settings: another policy would save little or nothing.")]
    if settings := [f"{row.name}: {row.setting}" for row in comparison.classes if row.setting]:
        opening = "Or, to" if comparison.markers else "To"
        title = f"{opening} give each kind of traffic its best single TTL"
        blocks += [Text(title, "heading"), *map(Text, settings)]
    return [*blocks, *layout.build_advice(comparison), *layout.build_compaction(comparison)]
