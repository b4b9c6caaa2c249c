"""A sample of traffic, with the changes made so far to how its prompts are sent."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from propcache.api import cached_property

from sim.analysis.candidates import Candidate, parse_candidates
from sim.analysis.cost_table import CostTable
from sim.analysis.evaluation import evaluate_slice
from sim.analysis.sampling import BATCH_COUNT, RequestBudget, Stream, assign_replicates_by_time
from sim.analysis.selection import select_policy
from sim.analysis.slices import TrafficSlice
from sim.analysis.source import TrafficSource
from sim.notes import Note
from sim.policy import AS_SENT, NO_CACHING
from sim.stats import Stratum
from sim.traffic import Scenario
from sim.workload import Workload

_MAX_CLOSED_FORM_RATE = 1000
"""A closed form accepts rates that are too high to generate, so its sample is scaled down."""

Edit = Callable[[TrafficSlice], TrafficSlice]


@dataclass(frozen=True, eq=False)
class LayoutVariant:
    """All variants of one source have the same requests at the same times."""

    source: TrafficSource
    edits: tuple[Edit, ...] = ()
    prewarms: bool = False
    marks_previous_turn: bool = False

    def with_edit(self, edit: Edit) -> "LayoutVariant":
        return replace(self, edits=(*self.edits, edit))

    def with_workload_edit(self, edit: Callable[[Workload], Workload]) -> "LayoutVariant":
        return self.with_edit(lambda sample: replace(sample, workload=edit(sample.workload)))

    def with_scenario(self, scenario: Scenario) -> "LayoutVariant":
        return replace(self, source=self.source.with_scenario(scenario))

    @cached_property
    def sample(self) -> TrafficSlice:
        sample = _draw_sample(self.source)
        workload = replace(sample.workload, billed=None)  # no bill shows another layout
        span_us = workload.end - workload.start + 1
        sample = replace(
            sample,
            workload=workload,
            replicate_index=assign_replicates_by_time(
                workload.time, workload.start, span_us, BATCH_COUNT
            ),
            stratum=Stratum(BATCH_COUNT, BATCH_COUNT * sample.weight),
        )
        for edit in self.edits:
            sample = edit(sample)
        return sample

    @cached_property
    def best(self) -> tuple[Candidate, CostTable]:
        """The cheapest policy without pings, and the table that has its costs."""
        suffix, markers = "+prewarm" if self.prewarms else "", self.sample.workload.markers
        default_names = self.source.provider.model.default_policies
        names = [name if name == NO_CACHING else name + suffix for name in default_names]
        if self.source.client.as_sent and (markers is None or markers.ttls):
            names.append(AS_SENT)
        candidates = parse_candidates(self.source, names)
        table = evaluate_slice(self.sample, candidates)
        selection = select_policy(table, candidates, prefer_simple=False)
        assert selection
        return candidates[table.get_row(selection.best)], table


class LayoutChange(NamedTuple):
    kind: str
    edits: list[Note]
    variant: LayoutVariant


def _draw_sample(source: TrafficSource) -> TrafficSlice:
    if source.engine == "exact":
        source = source.scaled(min(_MAX_CLOSED_FORM_RATE / source.rate_per_hour, 1))
    elif source.simulated_request_count <= RequestBudget.LAYOUT_ADVICE:
        # On the evaluated requests, a saving equals the difference between two comparisons.
        return source.get_slice(0)
    return source.draw_sample(RequestBudget.LAYOUT_ADVICE, Stream.LAYOUT_ADVICE)
