"""Charts. Each takes a result and an optional `ax`, and returns the Axes.

Without `ax`, a chart opens a pyplot figure. `figure`, `save` and `svg` never use pyplot.
"""

from sim.views.charts.billing import predicted_against_billed, tiers_in_use
from sim.views.charts.changes import bill_change, bill_curve
from sim.views.charts.colors import policy_color
from sim.views.charts.costs import cost_by_cause, cost_by_class
from sim.views.charts.curves import break_even
from sim.views.charts.figures import check_format, figure, list_charts, save, svg
from sim.views.charts.growth import monthly_bills
from sim.views.charts.lanes import timeline
from sim.views.charts.maps import heat_map, winner_map
from sim.views.charts.peaks import cold_restart, load
from sim.views.charts.reuse import gaps

__all__ = [
    "bill_change",
    "bill_curve",
    "break_even",
    "check_format",
    "cold_restart",
    "cost_by_cause",
    "cost_by_class",
    "figure",
    "gaps",
    "heat_map",
    "list_charts",
    "load",
    "monthly_bills",
    "policy_color",
    "predicted_against_billed",
    "save",
    "svg",
    "tiers_in_use",
    "timeline",
    "winner_map",
]
