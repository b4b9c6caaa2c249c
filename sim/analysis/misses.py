"""`classify_misses`: the cause and the cost of each cacheable token that was not read.

Bills and simulations share it, so `audit` and `compare` give the same tokens the same cause.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from propcache.api import cached_property

from sim.analysis.cost_table import MissTotals
from sim.analysis.miss_rules import PRIVATE_LAYERS, History, MissCause, SpanClassifier, Spans
from sim.analysis.policy_run import PolicyRun
from sim.analysis.slices import TrafficSlice
from sim.arrays import Bools, Floats, Ints, make_constant, take_rows
from sim.engines.gaps import NEVER
from sim.engines.plan import Plan
from sim.engines.reuse_index import ReuseIndex
from sim.prices import compute_cost
from sim.rules import CLAUDE
from sim.usage import Usage
from sim.workload import NONE

NEVER_SENT_BEFORE = MissCause.FIRST_USE, MissCause.NEW_CONTENT, MissCause.COMPACTION
_DIAGNOSED_CAUSES = {
    "model_changed": MissCause.MODEL_SWITCH,
    "tools_changed": MissCause.CHANGED_PREFIX,
    "system_changed": MissCause.CHANGED_PREFIX,
    "messages_changed": MissCause.CHANGED_PREFIX,
}
_SAMPLED_SHARE, _SAMPLED_RUN_COUNT = 0.25, 50


class Misses(NamedTuple):
    """A row for each span of missed tokens."""

    request: Ints
    cause: Ints
    layer: Ints
    """Indexes the tree's layers and then `PRIVATE_LAYERS`. NONE unless a named layer changed."""
    gap_us: Ints
    """Since the tokens were last sent, or NEVER."""
    ttl_us: Ints
    """The TTL with which they were cached then, or NONE."""
    tokens: Ints
    cost_usd: Floats
    """What was paid for them. NaN if that has no known price."""


class _Band(NamedTuple):
    """For each request, the tokens that it missed at one TTL and price."""

    start: Ints
    end: Ints
    ttl_us: Ints
    """NONE where the band is empty."""
    price: Floats


class MissClassifier:
    """Classifies the misses of any policy on `traffic`, for its counted, non-foreign requests."""

    def __init__(self, traffic: TrafficSlice, request_budget: int | None = None) -> None:
        self._traffic, self._request_budget = traffic, request_budget
        self._history = History(traffic.index)

    def classify_misses(self, run: PolicyRun) -> Misses:
        writers, uncached = self._find_requests(run)
        parts = self._classify_writes(run, writers), self._classify_uncached(run, uncached)
        return concatenate_misses(parts)

    def summarize_misses(self, run: PolicyRun) -> tuple[MissTotals, bool]:
        """Return the weighted totals by cause and layer, and whether they come from a sample."""
        if not (run.result.plan.tiers or run.is_billed):
            return {}, False
        writers, uncached = self._find_requests(run)
        sampled_writers, sampled_uncached = map(self._sample_requests, (writers, uncached))
        writes = self._classify_writes(run, sampled_writers)
        write_weight = 1.0
        if len(sampled_writers) < len(writers):
            missed = (self._get_cached_end(run) - run.usage.read)[writers]
            write_weight = missed.sum() / writes.tokens.sum()
        totals = dict(self._sum_by_cause(writes, write_weight))
        uncached_weight = len(uncached) / max(len(sampled_uncached), 1)
        totals |= self._sum_by_cause(
            self._classify_uncached(run, sampled_uncached), uncached_weight
        )
        return totals, len(sampled_writers) + len(sampled_uncached) < len(writers) + len(uncached)

    def _find_requests(self, run: PolicyRun) -> tuple[Ints, Ints]:
        """Return the requests that missed cacheable tokens, and those that cached nothing."""
        end, traffic = self._get_cached_end(run), self._traffic
        is_included = np.arange(len(end)) >= traffic.workload.first_counted_row
        if traffic.is_foreign is not None:
            is_included &= ~traffic.is_foreign
        has_miss = end > run.usage.read
        return np.flatnonzero(is_included & has_miss), np.flatnonzero(is_included & (end == 0))

    def _get_cached_end(self, run: PolicyRun) -> Ints:
        prompt = self._traffic.workload.prompt
        end = prompt - run.usage.uncached
        return np.where(self._has_unreported_writes, prompt, end) if run.is_billed else end

    @cached_property
    def _has_unreported_writes(self) -> Bools:
        """The cached requests to a model that bills a miss as plain input, and not as a write."""
        traffic, workload = self._traffic, self._traffic.workload
        reports_writes = np.bincount(workload.model, traffic.billed_usage.write) > 0
        reports_writes |= traffic.cache.rules.provider == CLAUDE.provider
        is_cached = workload.prompt >= traffic.index.min_tokens
        if assignment := traffic.billed_baseline.plan.assignment:
            is_cached &= np.array([bool(r.tiers) for r in assignment.rules])[assignment.rule_index]
        return ~reports_writes[workload.model] & is_cached

    def _sample_requests(self, rows: Ints) -> Ints:
        """Return evenly spaced runs of `rows`, which keep concurrent requests together."""
        if (budget := self._request_budget) is None or len(rows) <= budget:
            return rows
        length = max(round(budget * _SAMPLED_SHARE / _SAMPLED_RUN_COUNT), 1)
        starts = np.linspace(0, len(rows) - length, min(_SAMPLED_RUN_COUNT, budget)).astype(
            np.int64
        )
        return take_rows(rows, (starts[:, None] + np.arange(length)).ravel())

    def _classify_writes(self, run: PolicyRun, requests: Ints) -> Misses:
        if not len(requests):
            return _make_empty_misses()
        bands = list(self._list_bands(run, requests))
        classifier = SpanClassifier(
            self._history,
            run.result,
            requests,
            bands[0].start,
            bands[-1].end,
            [(band.start, band.ttl_us) for band in bands],
        )
        parts = [_price_spans(spans, requests, bands) for spans in classifier.find_spans()]
        misses = concatenate_misses(parts)
        billed = self._traffic.workload.billed
        if billed is None or billed.diagnosis is None:
            return misses
        # The provider's own reason overrides the inferred one.
        causes = np.array([_DIAGNOSED_CAUSES.get(name, NONE) for name in billed.diagnoses])
        diagnosed = causes[billed.diagnosis[misses.request]]
        is_diagnosed = (diagnosed != NONE) & ~np.isin(misses.cause, NEVER_SENT_BEFORE)
        return misses._replace(
            cause=np.where(is_diagnosed, diagnosed, misses.cause),
            layer=np.where(is_diagnosed & (diagnosed != misses.cause), NONE, misses.layer),
        )

    def _list_bands(self, run: PolicyRun, requests: Ints) -> Iterator[_Band]:
        """Yield the bands of `requests` in prompt order, which is from the longest TTL."""
        usage, tariff = run.usage.take_rows(requests), self._traffic.tariff.take_rows(requests)
        start, zeros = usage.read, make_constant(0, len(requests))
        for tier in sorted(usage.written, key=lambda tier: -tier.ttl_us):
            tokens = usage.written[tier]
            usd = compute_cost(Usage(zeros, usage.read, {tier: tokens}, zeros), tariff).write
            ttl_us = np.where(tokens > 0, tier.ttl_us, NONE)
            yield _Band(start, start + tokens, ttl_us, usd / np.maximum(tokens, 1))
            start = start + tokens
        if run.is_billed:
            tokens = usage.uncached * self._has_unreported_writes[requests]
            ttl_us = np.where(tokens > 0, self._traffic.cache.rules.tiers[0].ttl_us, NONE)
            yield _Band(start, start + tokens, ttl_us, tariff.input)

    def _classify_uncached(self, run: PolicyRun, requests: Ints) -> Misses:
        if not len(requests):
            return _make_empty_misses()
        traffic, workload = self._traffic, self._traffic.workload
        gap_us = make_constant(NEVER, len(requests))
        if workload.billed:  # a bill does not show where the breakpoints would be
            segments = run.result.get_segments(requests)
            tokens = take_rows(workload.prompt, requests).copy()
            np.subtract.at(
                tokens, np.searchsorted(requests, segments.request), segments.reusable_tokens
            )
            requests, gap_us = (
                np.append(requests, segments.request),
                np.append(gap_us, segments.gap_us),
            )
            tokens = np.append(tokens, segments.reusable_tokens)
            is_short = workload.prompt[requests] < take_rows(traffic.index.min_tokens, requests)
            cause = np.where(is_short, MissCause.UNDER_THE_MINIMUM, MissCause.NO_BREAKPOINT)
        else:  # the tokens up to the last breakpoint, if the model had no minimum
            cache = replace(traffic.cache, min_prefix_tokens=(1,) * len(workload.models))
            assignment = run.result.plan.assignment
            index = ReuseIndex(workload.take_rows(requests), cache)
            plan = Plan(index, assignment and assignment.take_rows(requests))
            tokens = np.maximum.reduce(list(plan.tier_ends.values()))
            cause = make_constant(MissCause.UNDER_THE_MINIMUM, len(requests))
        cost_usd = tokens * take_rows(traffic.tariff.input, requests)
        none = make_constant(NONE, len(requests))
        columns = requests, cause, none, gap_us, none, tokens, cost_usd
        return Misses._make(column[tokens > 0] for column in columns)

    def _sum_by_cause(
        self, misses: Misses, weight: float
    ) -> Iterator[tuple[tuple[MissCause, str | None], Floats]]:
        traffic = self._traffic
        layers = (None, *traffic.workload.tree.layers, *PRIVATE_LAYERS)
        premium_usd = misses.cost_usd - misses.tokens * take_rows(
            traffic.tariff.read, misses.request
        )
        keys = (misses.layer + 1) * len(MissCause) + misses.cause
        totals: dict[tuple[MissCause, str | None], Floats] = {}
        for key in np.flatnonzero(np.bincount(keys)).tolist():
            rows, (layer, cause) = np.flatnonzero(keys == key), divmod(key, len(MissCause))
            request_count = np.count_nonzero(np.bincount(misses.request[rows]))
            amounts = np.array(
                [request_count, misses.tokens[rows].sum(), np.nansum(premium_usd[rows])]
            )
            name = MissCause(cause), layers[layer]
            totals[name] = totals.get(name, 0) + amounts * weight * traffic.weight
        yield from totals.items()


def _price_spans(spans: Spans, requests: Ints, bands: list[_Band]) -> Misses:
    """Return the part of each span that lies in the bands."""
    rows = np.flatnonzero(spans.end > spans.start)
    owner, start, end, cause, layer, gap_us, ttl_us = (take_rows(column, rows) for column in spans)
    tokens, cost_usd = np.zeros(len(rows), dtype=np.int64), np.zeros(len(rows))
    for band in bands:
        overlap = np.minimum(end, band.end[owner]) - np.maximum(start, band.start[owner])
        tokens += np.maximum(overlap, 0)
        cost_usd += np.where(overlap > 0, overlap * take_rows(band.price, owner), 0)
    layer = np.where(cause == MissCause.CHANGED_PREFIX, layer, NONE)
    columns = requests[owner], cause, layer, gap_us, ttl_us, tokens, cost_usd
    return Misses._make(column[tokens > 0] for column in columns)


def concatenate_misses(parts: Sequence[Misses]) -> Misses:
    return Misses._make(map(np.concatenate, zip(*parts, strict=True)))


def _make_empty_misses() -> Misses:
    empty = np.arange(0)
    return Misses(empty, empty, empty, empty, empty, empty, np.zeros(0))
