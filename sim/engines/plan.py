"""What the client sends under a policy: its breakpoints, their TTLs, and its pings.

Both engines start from the same Plan, and differ only in how they compute the reads.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from propcache.api import cached_property

from sim.arrays import Bools, Ints, is_constant, make_constant, take_rows
from sim.engines.reuse_index import ReuseIndex
from sim.policy import Part, Policy, Rule
from sim.rules import PING_FILLER_TOKENS, Tier
from sim.workload import NONE, Workload


@dataclass(frozen=True, eq=False)
class Assignment:
    """A rule for each request."""

    rules: Sequence[Rule]
    rule_index: Ints

    @classmethod
    def from_rule(cls, rule: Rule, workload: Workload) -> "Assignment":
        return cls([rule], make_constant(0, len(workload)))

    @classmethod
    def from_policy(cls, policy: Policy, workload: Workload) -> "Assignment":
        rules = [policy.get_rule(name) for name in workload.class_names]
        if len(set(rules)) == 1:
            return cls.from_rule(rules[0], workload)
        return cls(rules, workload.class_index)

    def take_rows(self, rows: Ints) -> "Assignment":
        return Assignment(self.rules, take_rows(self.rule_index, rows))


@dataclass(frozen=True, eq=False)
class PingSchedule:
    """The pings that may follow each of some requests, to one entry of its prompt."""

    request: Ints
    part_index: Ints
    """The part of the request's rule that has the pings."""
    prefix_row: Ints | None
    """The pinged row of `PrefixAccesses`, or None where the pings are to the context."""
    prompt: Ints
    ttl_us: Ints
    interval_us: Ints
    max_count: Ints


class Plan:
    """The breakpoints of an `assignment`, or without one, the workload's logged markers.

    `prefix_tier` and `context_tier` have a row for each access. They index `tiers`, and are NONE
    where there is no breakpoint.
    """

    def __init__(self, index: ReuseIndex, assignment: Assignment | None) -> None:
        self.index, self.assignment = index, assignment
        self.workload, self.cache = index.workload, index.cache
        self.prefixes, self.contexts = index.prefixes, index.contexts
        if assignment is None:
            markers = self.workload.markers
            assert markers
            self.tiers = [self.cache.rules.parse_tier(name) for name in markers.ttls]
            self.prefix_tier = np.append(markers.ttl, NONE)[self.prefixes.marker_row]
            self.context_tier = make_constant(NONE, len(self.contexts))
            return
        self.tiers = list(dict.fromkeys(tier for rule in assignment.rules for tier in rule.tiers))
        end_tiers = np.array([self._get_tier_index(rule.end) for rule in assignment.rules])
        self.context_tier = take_rows(end_tiers, self.contexts.gather_column(assignment.rule_index))
        self.prefix_tier = self._drop_excess_breakpoints(self._assign_prefix_tiers(assignment))

    @cached_property
    def prefix_ttl_us(self) -> Ints:
        """NONE, which every gap exceeds, where there is no breakpoint."""
        return take_rows(self._ttls_us, self.prefix_tier)

    @cached_property
    def context_ttl_us(self) -> Ints:
        return take_rows(self._ttls_us, self.context_tier)

    @cached_property
    def has_uniform_breakpoints(self) -> bool:
        """Whether all accesses to one entry give it the same tier."""
        return self.prefixes.gaps.is_uniform(self.prefix_tier) and self.contexts.gaps.is_uniform(
            self.context_tier
        )

    @cached_property
    def tier_ends(self) -> dict[Tier, Ints]:
        """For each tier, the tokens up to each request's last breakpoint of that tier."""
        contexts, ends = self.contexts, {}
        for tier_index, tier in enumerate(self.tiers):
            is_on_context = self.context_tier == tier_index
            if len(contexts) == len(self.workload) and is_on_context.all():
                ends[tier] = contexts.length
                continue
            ends[tier] = self.prefixes.find_deepest_length(self.prefix_tier == tier_index)
            if is_on_context.any():
                context_ends = contexts.scatter_column(contexts.length * is_on_context)
                ends[tier] = np.maximum(ends[tier], context_ends)
        return ends

    @cached_property
    def ping_schedules(self) -> list[PingSchedule]:
        rules = self.assignment.rules if self.assignment else ()
        if not any(part.ping for rule in rules for part in rule.parts):
            return []
        schedules = [self._schedule_prefix_pings(closing=False), self._schedule_context_pings()]
        if self.workload.markers:
            schedules.append(self._schedule_prefix_pings(closing=True))
        return [schedule for schedule in schedules if len(schedule.request)]

    @cached_property
    def is_closing(self) -> Bools:
        """For each prefix access, whether it has a logged marker that ends a conversation."""
        if (markers := self.workload.markers) is None:
            return np.zeros(len(self.prefixes), dtype=np.bool_)
        is_closing: Bools = np.append(markers.closing, False)[self.prefixes.marker_row]
        return is_closing

    @property
    def max_ping_span_us(self) -> int:
        """The longest that pings can continue after a request."""
        spans = (pings.interval_us * pings.max_count for pings in self.ping_schedules)
        return max((int(span.max()) for span in spans), default=0)

    @property
    def max_retention_us(self) -> int:
        """The longest that an entry can last after a request."""
        return max((tier.ttl_us for tier in self.tiers), default=0) + self.max_ping_span_us

    def count_pings(self, schedule: PingSchedule) -> Ints:
        """Return the pings that fit between each request and its entry's next real request."""
        if schedule.prefix_row is None:
            idle_us = self.contexts.scatter_column(self.contexts.idle_us)[schedule.request]
        else:
            idle_us = self.prefixes.gaps.until_next[schedule.prefix_row]
        idle_us = np.minimum(idle_us, self.workload.end - self.workload.time[schedule.request])
        counts: Ints = np.clip((idle_us - 1) // schedule.interval_us, 0, schedule.max_count)
        return counts

    def count_warm_up_pings(self, schedule: PingSchedule, counts: Ints) -> Ints:
        """Return how many of each request's `counts` pings come before the window's start."""
        lead_us = self.workload.start - self.workload.time[schedule.request]
        early_counts: Ints = np.clip((lead_us - 1) // schedule.interval_us, 0, counts)
        return early_counts

    def count_ping_tail_tokens(self, request: Ints, prefix_tokens: Ints) -> Ints:
        """Return the uncached tokens of a ping to the first `prefix_tokens` of each `request`.

        A filler message replaces the rest of the request, unless the rest is shorter.
        """
        rest_tokens = take_rows(self.workload.prompt, request) - prefix_tokens
        tail_tokens: Ints = np.clip(rest_tokens, 0, PING_FILLER_TOKENS)
        return tail_tokens

    @cached_property
    def _ttls_us(self) -> Ints:
        return np.array([*(tier.ttl_us for tier in self.tiers), NONE])

    def _get_tier_index(self, part: Part) -> int:
        return self.tiers.index(part.tier) if part.tier else NONE

    @cached_property
    def _has_context_breakpoint(self) -> Ints:
        """For each prefix access, 1 if its request also has a breakpoint on its context."""
        is_marked = (self.context_tier != NONE).astype(np.int64)
        return self.prefixes.gather_column(self.contexts.scatter_column(is_marked))

    def _look_up_parts(self, assignment: Assignment, table: list[list[int]]) -> Ints:
        """Return `table[rule][part]` for the rule and part that govern each prefix access."""
        prefixes, depth = self.prefixes, self.workload.tree.depth
        if len({value for row in table for value in row}) == 1:
            return make_constant(table[0][0], len(prefixes))
        rule_index, width = prefixes.gather_column(assignment.rule_index), max(map(len, table))
        layers = [row[:-1] or row for row in table]
        padded = np.array([row + row[-1:] * (width - len(row)) for row in layers])
        if np.all(padded == padded[:, :1]):
            values: Ints = take_rows(padded[:, 0], rule_index)
        else:
            values = padded[rule_index, np.minimum(take_rows(depth, prefixes.node), width - 1)]
        if self.workload.markers:
            end_values = np.array([row[-1] for row in table])
            return np.where(self.is_closing, end_values[rule_index], values)
        return values

    def _assign_prefix_tiers(self, assignment: Assignment) -> Ints:
        table = [[self._get_tier_index(part) for part in rule.parts] for rule in assignment.rules]
        tier_index, is_marked = self._look_up_parts(assignment, table), self.prefixes.is_marked
        if is_marked.all():
            return tier_index
        is_automatic = np.array([*(tier.automatic for tier in self.tiers), False])
        return np.where(is_marked | is_automatic[tier_index], tier_index, NONE)

    def _drop_excess_breakpoints(self, tier_index: Ints) -> Ints:
        """Drop the breakpoints past the provider's limit (M10), the shallowest first."""
        tree, prefixes, limit = self.workload.tree, self.prefixes, self.cache.rules.max_breakpoints
        max_count = int(tree.depth.max(initial=0)) + 1 + bool(len(self.contexts))
        if max_count <= limit or tree.blockwise or all(tier.automatic for tier in self.tiers):
            return tier_index
        running_count = np.cumsum(tier_index != NONE)
        deeper_count = (
            prefixes.gather_column(prefixes.find_max_by_request(running_count)) - running_count
        )
        return np.where(deeper_count + self._has_context_breakpoint < limit, tier_index, NONE)

    def _schedule_context_pings(self) -> PingSchedule:
        assert self.assignment
        contexts, rules = self.contexts, self.assignment.rules
        rule_index = contexts.gather_column(self.assignment.rule_index)
        has_pings = np.array([bool(rule.end.ping) for rule in rules])
        rows = np.flatnonzero(take_rows(has_pings, rule_index))
        last_parts = np.array([len(rule.parts) - 1 for rule in rules])
        return self._build_schedule(
            contexts.request[rows],
            take_rows(last_parts, take_rows(rule_index, rows)),
            None,
            take_rows(contexts.length, rows),
            take_rows(self.context_ttl_us, rows),
        )

    def _schedule_prefix_pings(self, closing: bool) -> PingSchedule:
        """Ping the deepest breakpoint of the pinged part. `closing` selects conversations' ends."""
        assert self.assignment
        prefixes, rules = self.prefixes, self.assignment.rules
        table = [[i if part.ping else NONE for i, part in enumerate(rule.parts)] for rule in rules]
        part_index = self._look_up_parts(self.assignment, table)
        rule_index = prefixes.gather_column(self.assignment.rule_index)
        has_one_part = take_rows(np.array([len(rule.parts) == 1 for rule in rules]), rule_index)
        is_pinged = (part_index != NONE) & (self.prefix_tier != NONE)
        # A rule of one part pings only the deepest of all its breakpoints.
        is_pinged &= ~(has_one_part & (self._has_context_breakpoint == 1))
        if self.workload.markers:
            is_pinged &= (self.is_closing & ~has_one_part) == closing
        rows = np.flatnonzero(is_pinged)
        rows = rows[np.diff(prefixes.request[rows], append=NONE) != 0]
        return self._build_schedule(
            prefixes.request[rows],
            take_rows(part_index, rows),
            rows,
            take_rows(prefixes.length, rows),
            take_rows(self.prefix_ttl_us, rows),
        )

    def _build_schedule(
        self, request: Ints, part_index: Ints, prefix_row: Ints | None, prompt: Ints, ttl_us: Ints
    ) -> PingSchedule:
        assert self.assignment
        rules = self.assignment.rules
        pings = np.zeros((2, len(rules), max(len(rule.parts) for rule in rules)), dtype=np.int64)
        for row, rule in enumerate(rules):
            for column, part in enumerate(rule.parts):
                if part.ping:
                    pings[:, row, column] = part.ping.interval_us, part.ping.max_count
        rule_index = take_rows(self.assignment.rule_index, request)
        if is_constant(rule_index) and is_constant(part_index):
            values = pings[:, rule_index[0], part_index[0]]
            interval_us, max_count = (make_constant(value, len(request)) for value in values)
        else:
            interval_us, max_count = pings[:, rule_index, part_index]
        return PingSchedule(request, part_index, prefix_row, prompt, ttl_us, interval_us, max_count)
