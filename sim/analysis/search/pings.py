"""The best interval and count of pings, from the traffic's own gaps.

A longer interval covers more time with no more pings, so the best is the longest that is safe.
With it, k pings act as a TTL that is k intervals longer, and one pass prices every count.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sim.analysis.policy_run import PolicyRun, run_policy
from sim.analysis.selection import compute_max_regrets
from sim.analysis.slices import TrafficSlice
from sim.arrays import Bools, Floats, Ints, take_rows
from sim.engines.plan import Assignment, PingSchedule, Plan
from sim.policy import UNTUNED, Ping, Rule
from sim.rules import Tier, is_expired
from sim.uncertainty import Bound
from sim.units import MINUTE, SECOND
from sim.workload import NONE

_MAX_PING_COUNT = 100
_MIN_MARGIN_US = MINUTE
"""Time for a slow scheduler or a retry. It gives Anthropic's advised interval of 4m (M18)."""


class TunedRules(NamedTuple):
    rules: list[Rule]
    regret_usd: float
    """The most that other counts could save in one period, if the true sharing were known."""


class _Expiries(NamedTuple):
    """Segments that expired before they were needed again."""

    previous_request: Ints
    end: Ints
    saving_usd: Floats
    """What a hit would have saved."""
    excess_us: Ints
    """The gap less the TTL."""
    is_context: Bools


def get_safe_interval(tier: Tier) -> int:
    """Return 4m for 5m, and 58m for 1h. A TTL that is not guaranteed counts at its minimum."""
    ttl_us = tier.ttl_bounds_us[0]
    margin_us = min(max(_MIN_MARGIN_US, ttl_us // 30), ttl_us // 2)
    return max(ttl_us - margin_us, SECOND)


class PingTuner:
    """Tunes pings on `sample`, so that they end within `horizon_us` of a request."""

    def __init__(self, sample: TrafficSlice, horizon_us: int | None) -> None:
        self._sample, self._horizon_us = sample, horizon_us
        self._runs: dict[Rule, PolicyRun] = {}
        self._expiries: dict[PolicyRun, _Expiries] = {}
        self._alternatives = [PingTuner(s, horizon_us) for s in sample.alternatives.values()]

    def run_assignment(self, assignment: Assignment) -> PolicyRun:
        """Return the run on the sample. One with a single rule is memoized, as a baseline."""
        if len(set(assignment.rules)) > 1:
            return run_policy(self._sample, assignment)
        rule = assignment.rules[0]
        if len(set(rule.parts)) == 1 and not rule.end.ping:
            rule = replace(rule, parts=rule.parts[:1])
        if rule not in self._runs:
            uniform = Assignment.from_rule(rule, self._sample.workload)
            self._runs[rule] = run_policy(self._sample, uniform)
        return self._runs[rule]

    def tune_rules(self, assignment: Assignment) -> TunedRules:
        """Return the assignment's rules, each with the pings that save most on its requests.

        The shared layers are tuned first, and then the conversations given those.
        """
        rules, regret_usd = [_drop_untuned_pings(rule) for rule in assignment.rules], 0.0
        for is_end in (False, True):
            part_indexes = [_find_untuned_part(rule, is_end) for rule in assignment.rules]
            if all(index == NONE for index in part_indexes):
                continue
            maximal = list(map(self._add_max_pings, rules, part_indexes))
            baseline, pinged = (replace(assignment, rules=option) for option in (rules, maximal))
            tuners = [self, *self._alternatives]
            gains = np.array([t._tabulate_gains(baseline, pinged, part_indexes) for t in tuners])
            for index, part_index in enumerate(part_indexes):
                if part_index != NONE and (ping := maximal[index].parts[part_index].ping):
                    count, regret = _find_best_count(gains[:, index, : ping.max_count + 1])
                    regret_usd += regret * self._sample.weight
                    tuned = Ping(ping.interval_us, count) if count else None
                    rules[index] = rules[index].with_ping(part_index, tuned)
        return TunedRules(rules, regret_usd)

    def _tabulate_gains(
        self, baseline: Assignment, pinged: Assignment, part_indexes: Sequence[int]
    ) -> Floats:
        """Return the dollars that the pings of `pinged` save, by rule and by the number allowed."""
        expiries = self._find_expiries(self.run_assignment(baseline))
        plan = Plan(self._sample.index, pinged)
        gains = np.zeros((len(part_indexes), _MAX_PING_COUNT + 1))
        for schedule in plan.ping_schedules:
            gains += self._compute_gains(plan, schedule, np.array(part_indexes), expiries)
        return gains

    def _add_max_pings(self, rule: Rule, part_index: int) -> Rule:
        if part_index == NONE or not (tier := rule.parts[part_index].tier) or not tier.refreshes:
            return rule
        interval_us, count = get_safe_interval(tier), _MAX_PING_COUNT
        if self._horizon_us is not None:
            count = min(self._horizon_us // interval_us, count)
        return rule.with_ping(part_index, Ping(interval_us, count))

    def _find_expiries(self, baseline: PolicyRun) -> _Expiries:
        if baseline not in self._expiries:
            self._expiries[baseline] = _list_expiries(baseline)
        return self._expiries[baseline]

    def _compute_gains(
        self, plan: Plan, schedule: PingSchedule, part_indexes: Ints, expiries: _Expiries
    ) -> Floats:
        """Return the dollars that `schedule` saves, by rule and by the number of pings allowed."""
        assert plan.assignment
        sample, rule_count = self._sample, len(part_indexes)
        rule_index = take_rows(plan.assignment.rule_index, schedule.request)
        is_tuned = schedule.part_index == take_rows(part_indexes, rule_index)

        # The n-th ping is paid for if it falls inside the window and before the next real request.
        counts = plan.count_pings(schedule)
        rows = np.flatnonzero(is_tuned & (counts > 0))
        skipped = plan.count_warm_up_pings(schedule, counts)[rows]
        ping_usd = self._price_pings(plan, schedule.request[rows], schedule.prompt[rows])
        ping_rule = take_rows(rule_index, rows)
        steps = [(ping_rule, skipped + 1, ping_usd), (ping_rule, counts[rows] + 1, -ping_usd)]
        costs = _accumulate_by_count(steps, rule_count).cumsum(axis=1)

        schedule_row = np.full(len(sample.workload), NONE)
        schedule_row[schedule.request[rows]] = rows
        rows = schedule_row[expiries.previous_request]
        is_covered = (rows != NONE) & (expiries.end <= schedule.prompt[rows])
        if schedule.prefix_row is not None:
            is_covered &= ~expiries.is_context
        rows = rows[is_covered]
        required_counts = -(-expiries.excess_us[is_covered] // schedule.interval_us[rows])
        savings = [(rule_index[rows], required_counts, expiries.saving_usd[is_covered])]
        gains: Floats = _accumulate_by_count(savings, rule_count) - costs
        return gains

    def _price_pings(self, plan: Plan, request: Ints, prefix_tokens: Ints) -> Floats:
        """Return the dollars of one ping that reads `prefix_tokens`, for each `request`."""
        tariff = self._sample.tariff.take_rows(request)
        tail_usd = plan.count_ping_tail_tokens(request, prefix_tokens) * tariff.input
        output_usd = plan.cache.rules.ping_output_tokens * tariff.output
        return prefix_tokens * tariff.read + tail_usd + output_usd


def _find_best_count(gains_usd: Floats) -> tuple[int, float]:
    """Return the lowest count of least maximum regret, and that regret.

    `gains_usd` is by sharing and count.
    """
    regrets = compute_max_regrets(-gains_usd)
    count = int(np.argmax(regrets <= regrets.min() + 1e-9 * (gains_usd.max() + 1)))
    return count, float(regrets[count])


def _drop_untuned_pings(rule: Rule) -> Rule:
    parts = (replace(part, ping=None) if part.ping == UNTUNED else part for part in rule.parts)
    return replace(rule, parts=tuple(parts))


def _find_untuned_part(rule: Rule, is_end: bool) -> int:
    last = len(rule.parts) - 1
    indexes = [last] if is_end else range(last)
    return next((index for index in indexes if rule.parts[index].ping == UNTUNED), NONE)


def _accumulate_by_count(steps: Sequence[tuple[Ints, Ints, Floats]], rule_count: int) -> Floats:
    """Return, by rule and count, the sum of the amounts at that count or below."""
    width = _MAX_PING_COUNT + 2
    table = np.zeros(rule_count * width)
    for rule_index, count, amount in steps:
        cell = rule_index * width + np.minimum(count, width - 1)
        table += np.bincount(cell, np.where(np.isnan(amount), 0, amount), len(table))
    return table.reshape(rule_count, width).cumsum(axis=1)[:, :-1]


def _list_expiries(baseline: PolicyRun) -> _Expiries:
    """Return the segments that the baseline's counted requests wrote again after an expiry."""
    traffic, result = baseline.traffic, baseline.result
    workload, plan, usage = traffic.workload, result.plan, result.usage
    has_expiry = np.zeros(len(workload), dtype=np.bool_)
    min_ttl_us = min((tier.ttl_us for tier in plan.tiers), default=0)
    for accesses in (plan.prefixes, plan.contexts):
        has_expiry[accesses.request[is_expired(accesses.gaps.effective, min_ttl_us)]] = True
    has_expiry[: workload.first_counted_row] = False
    requests = np.flatnonzero(has_expiry & ~workload.stray)

    # A logged breakpoint holds everything before it, wherever this request has its breakpoints.
    segments = result.get_segments(requests, breakpoints_only=not workload.markers)
    request, ttl_us = segments.request, segments.ttl_us
    if workload.markers:
        ttl_us = plan.prefixes.find_max_by_request(np.maximum(plan.prefix_ttl_us, 0))[request]
    missed = segments.reusable_end - np.maximum(segments.start, usage.read[request])
    missed[segments.context_part] *= plan.index.is_within_lookback[segments.context_rows]
    has_entry = (segments.previous_request != NONE) & (ttl_us > 0)
    rows = np.flatnonzero(has_entry & (missed > 0) & is_expired(segments.gap_us, ttl_us))

    usage, tariff = usage.take_rows(request[rows]), traffic.tariff.take_rows(request[rows])
    write_usd = sum(tokens * tariff.get_write_price(tier) for tier, tokens in usage.written.items())
    premium = write_usd / np.maximum(usage.write, 1) - tariff.read
    saving_usd, is_context = missed[rows] * premium, rows >= len(segments.prefix_rows)
    if workload.billed and (strays := workload.billed.stray_misses):
        saving_usd *= 1 - strays.compute_shares(is_context, segments.gap_us[rows], Bound.CENTRAL)
    return _Expiries(
        segments.previous_request[rows],
        segments.reusable_end[rows],
        saving_usd,
        segments.gap_us[rows] - ttl_us[rows],
        is_context,
    )
