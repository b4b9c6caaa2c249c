"""Reserved capacity: the units of provisioned throughput that a policy's busiest minute needs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from sim.analysis.source import TrafficSource
from sim.arrays import Bools, Floats, Ints, take_rows
from sim.errors import InputError
from sim.notes import Note, make_note
from sim.prices.facts import ReservedTerms, load_data
from sim.results.capacity import Deployment, Reservation
from sim.rules import Tier
from sim.studies.capacity.offered_load import ITPM, OfferedLoad, find_maxima
from sim.units import MINUTE, parse_duration
from sim.usage import Modifier, Usage

_FIXED_POINT_SCALE = 1000
"""Weighted tokens are summed as integer thousandths, so float error never adds an increment."""


@dataclass(frozen=True, eq=False)
class WeightedLoad:
    """One model's weighted tokens. Adding those of two slices gives those of both."""

    peaks: Floats
    """By run, in the busiest sliding 60 s."""
    total: float
    oversized_count: int
    """The requests whose prompt is longer than reserved capacity serves."""

    def __add__(self, other: "WeightedLoad") -> "WeightedLoad":
        return WeightedLoad(
            np.maximum(self.peaks, other.peaks),
            self.total + other.total,
            self.oversized_count + other.oversized_count,
        )


class ReservationSizer:
    """Sizes a deployment on `cloud` for each model of `source`."""

    def __init__(self, source: TrafficSource, cloud: str) -> None:
        book, self._cloud = source.provider.book, cloud
        self._terms = {name: book.get_reserved_terms(name, cloud) for name in source.model_names}
        self._modifiers = book.modifiers
        self._minute_count = max(source.observed_us * source.run_count / MINUTE, 1)

    def describe_terms(self) -> Reservation:
        catalog = load_data().reserved[self._cloud]
        return Reservation(
            cloud=self._cloud, unit=catalog.unit, period=catalog.period, terms=self._terms
        )

    def measure_load(self, load: OfferedLoad, run_edges: Ints) -> dict[str, WeightedLoad]:
        """Return the weighted load by model, pings included. Batches use no reserved capacity."""
        workload, by_model = load.workload, {}
        is_online = ((workload.modifiers | int(self._modifiers)) & int(Modifier.BATCH)) == 0
        for name, terms in self._terms.items():
            is_served = is_online & (np.array(workload.models) == name)[workload.model]
            prompts = workload.prompt[workload.first_counted_row :]
            if not len(prompts := prompts[is_served[workload.first_counted_row :]]):
                continue
            traffic = load.merge_requests_and_pings(partial(_weigh_tokens, terms, is_served))
            by_model[name] = WeightedLoad(
                find_maxima(traffic.load[ITPM], traffic.time, run_edges) / _FIXED_POINT_SCALE,
                float(traffic.cumulative[ITPM, -1]) / _FIXED_POINT_SCALE,
                int(np.count_nonzero(prompts > (terms.max_prompt or np.inf))),
            )
        return by_model

    def size_deployments(self, loads: Mapping[str, WeightedLoad]) -> list[Deployment]:
        """Return a deployment for each model in `loads`, for the mean of its runs' peaks."""
        if not loads:
            raise InputError(
                "Every request is in a batch, which reserved capacity does not serve.", "reserved"
            )
        period_us = parse_duration(f"1 {load_data().reserved[self._cloud].period}")
        deployments = []
        for name, load in sorted(loads.items()):
            terms = self._terms[name]
            tokens_per_unit = terms.throughput * MINUTE // period_us
            peak_units = float(load.peaks.mean()) / tokens_per_unit
            rounded = math.ceil(peak_units / terms.increment) * terms.increment
            deployments.append(
                Deployment(
                    model=name,
                    units=max(rounded, terms.minimum),
                    peak_units=peak_units,
                    mean_units=load.total / self._minute_count / tokens_per_unit,
                )
            )
        return deployments

    def list_notes(self, loads: Mapping[str, WeightedLoad], request_count: int) -> list[Note]:
        """Return a note for each model in `loads` with prompts that reserved capacity rejects."""
        return [
            make_note(
                "reserved_prompt_too_long",
                model=name,
                share=load.oversized_count / request_count,
                max_prompt=self._terms[name].max_prompt,
            )
            for name, load in loads.items()
            if load.oversized_count
        ]


def _weigh_tokens(
    terms: ReservedTerms, is_served: Bools, request: Ints, prompt: Ints, usage: Usage
) -> Ints:
    """Return each row's thousandths of an input token, or 0 unless its `request` `is_served`."""
    weighted_input = usage.uncached + terms.read * usage.read
    for tier, tokens in usage.written.items():
        weighted_input = weighted_input + _get_write_weight(terms, tier) * tokens
    weighted_output = terms.output * usage.output
    if long_context := terms.long_context:
        is_long = prompt > long_context.above
        weighted_input = weighted_input * np.where(is_long, long_context.input, 1)
        weighted_output = weighted_output * np.where(is_long, long_context.output, 1)
    weighted = np.rint((weighted_input + weighted_output) * _FIXED_POINT_SCALE)
    return np.where(take_rows(is_served, request), weighted, 0).astype(np.int64)


def _get_write_weight(terms: ReservedTerms, tier: Tier) -> float:
    """Return the weight of `tier` or, if it is not sold, of its stated multiple or pricing tier."""
    if tier.write_multiple is not None:
        return tier.write_multiple
    return terms.write.get(tier.priced_as or tier.name, 1)
