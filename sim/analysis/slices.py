"""A slice of traffic: a Workload with its cache, prices, weight and replicates."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from propcache.api import cached_property

from sim.analysis.baseline import BilledBaseline
from sim.analysis.period.clock import CompactClock
from sim.arrays import Bools, Ints, take_rows
from sim.engines.plan import Assignment, Plan
from sim.engines.reuse_index import CacheConfig, ReuseIndex
from sim.policy import Part, Rule
from sim.prices import PriceBook, Tariff
from sim.rules import Tier
from sim.stats import Stratum
from sim.uncertainty import Bound
from sim.usage import Usage
from sim.workload import Workload


@dataclass(frozen=True, eq=False)
class TrafficSlice:
    workload: Workload
    cache: CacheConfig
    book: PriceBook
    replicate_index: Ints
    stratum: Stratum
    weight: float = 1.0
    """The weighted totals of a source's slices add up to one period."""
    is_dated: bool = False
    """Each request pays the prices of its own date."""
    clock: CompactClock | None = None
    """Maps a log's times back to its dates, where holes were closed."""
    is_scaled: bool = False
    """It has more or fewer requests than its log, so the log's bill is not what they would pay."""
    is_foreign: Bools | None = None
    """In an audit, the requests to another provider's cache, whose misses are not classified."""

    @cached_property
    def index(self) -> ReuseIndex:
        return ReuseIndex(self.workload, self.cache)

    @cached_property
    def alternatives(self) -> dict[Bound, "TrafficSlice"]:
        """The same requests, at each bound of `Uncertainty.PREFIXES` that differs from these."""
        slices = {}
        for sharing in self.workload.alternative_sharings:
            index = self.index.with_sharing(sharing)
            slices[sharing.bound] = alternative = replace(self, workload=index.workload)
            vars(alternative).update(index=index, tariff=self.tariff)
        return slices

    @cached_property
    def has_moving_breakpoints(self) -> bool:
        """Whether logged requests mark one prefix in different ways, which needs SimPy."""
        if not self.workload.markers:
            return False
        rule = Rule((Part(self.cache.rules.tiers[0]),))
        return not Plan(
            self.index, Assignment.from_rule(rule, self.workload)
        ).has_uniform_breakpoints

    @cached_property
    def tariff(self) -> Tariff:
        return self.build_tariff(self.workload.prompt)

    def get_logged_time(self, time: Ints) -> Ints:
        """Return the workload's `time` as its log has it: microseconds since 1970, if dated."""
        time = time + (self.workload.origin or 0)
        return self.clock.to_logged_time(time) if self.clock else time

    def build_tariff(self, prompt: Ints, rows: Ints | None = None) -> Tariff:
        """Return the prices of `prompt` tokens, sent in place of each request or of `rows`."""
        workload = self.workload
        columns = workload.model, workload.time, workload.modifiers
        model, time, modifiers = columns if rows is None else (take_rows(c, rows) for c in columns)
        is_dated = self.is_dated and workload.origin is not None
        date_us = self.get_logged_time(time) if is_dated else None
        return self.book.build_tariff(workload.models, model, prompt, date_us, modifiers)

    @cached_property
    def billed_usage(self) -> Usage:
        """What the provider charged the log for."""
        workload, billed = self.workload, self.workload.billed
        assert billed
        return self.build_usage(workload.prompt, billed.read, billed.written, workload.output)

    def build_usage(
        self, prompt: Ints, read: Ints, by_name: Mapping[str, Ints], output: Ints
    ) -> Usage:
        """Return the usage of billed token counts, whose writes are `by_name` of their tier."""
        sold = {tier.name: tier for tier in self.cache.rules.tiers}
        written = {sold.get(name, Tier(name, 0)): tokens for name, tokens in by_name.items()}
        return Usage(prompt - read - sum(written.values()), read, written, output)

    @cached_property
    def billed_baseline(self) -> BilledBaseline:
        return BilledBaseline(self.index)

    def take_rows(self, rows: Ints, **changes: Any) -> "TrafficSlice":
        """Return the slice of `workload.take_rows(rows, **changes)`."""
        return replace(
            self,
            workload=self.workload.take_rows(rows, **changes),
            replicate_index=take_rows(self.replicate_index, rows),
            is_foreign=None if self.is_foreign is None else self.is_foreign[rows],
        )

    def take_middle(self, request_budget: int) -> "TrafficSlice":
        """Return at most `request_budget` consecutive requests, weighted to stand for all."""
        workload = self.workload
        if (excess := workload.request_count - request_budget) <= 0:
            return self
        rows = np.arange(request_budget) + workload.first_counted_row + excess // 2
        start, end = workload.time[rows[[0, -1]]].tolist()
        weight = self.weight * workload.request_count / request_budget
        return replace(self.take_rows(rows, start=start, end=end), weight=weight)
