"""The rule of each later request: as billed, under the old policy and under the intended one."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from propcache.api import cached_property

from sim.analysis.candidates import Candidate
from sim.analysis.shares import estimate_share
from sim.analysis.slices import TrafficSlice
from sim.arrays import Bools, Floats, Ints, factorize
from sim.engines.plan import Assignment, Plan
from sim.groups import combine_keys, factorize_sessions, rank_keys
from sim.logs.inference.trials import list_groups
from sim.policy import BILLED, Ping, Rule
from sim.workload import NONE

MIN_SHARE = 0.02
"""A smaller share of the traffic is within the error of the inferred rules."""
_EVIDENT_SHIFT = 0.5
"""A rule whose share grew by more than this is a change, however few the sessions."""


@dataclass(frozen=True, eq=False)
class AssignedCandidate(Candidate):
    """A rule for each request of one slice, which no policy string can express."""

    assignment: Assignment | None = None

    def assign_rules(self, traffic: TrafficSlice) -> Assignment | None:
        return self.assignment


class Rollout:
    """The billed rules of `traffic`, whose warm-up is the log before the change."""

    def __init__(self, traffic: TrafficSlice, seed: int) -> None:
        self.traffic, self._workload, self._seed = traffic, traffic.workload, seed
        billed = traffic.billed_baseline.plan.assignment
        assert billed
        self.billed = _merge_rules(billed)
        self.is_later = np.arange(len(self._workload)) >= self._workload.first_counted_row

    def compute_shares(self, rows: Ints | Bools) -> Floats:
        """Return the share of the prompt tokens of `rows` that each billed rule has."""
        rule_index, prompt = self.billed.rule_index[rows], self._workload.prompt[rows]
        tokens = np.bincount(rule_index, np.maximum(prompt, 1), len(self.billed.rules))
        return tokens / float(tokens.sum())

    def find_usual_rules(self, is_selected: Bools) -> dict[str, Rule]:
        """Return the billed rule with the most tokens in each class of the selected requests."""
        return {name: self._find_usual_rule(rows) for name, rows in self._list_classes(is_selected)}

    def is_mixed(self, is_selected: Bools) -> bool:
        """Return whether many of the selected requests' tokens lack their class's usual rule."""
        prompt = self._workload.prompt
        unusual_tokens = sum(
            (1 - self.compute_shares(rows).max()) * prompt[rows].sum()
            for _, rows in self._list_classes(is_selected)
        )
        return bool(unusual_tokens > MIN_SHARE * prompt[is_selected].sum())

    @cached_property
    def old(self) -> Assignment:
        """The billed rules, with the change undone."""
        workload, rule_index = self._workload, self.billed.rule_index.copy()
        sessions, session_index = factorize_sessions(workload.session)
        uniforms = np.random.default_rng(self._seed).random((len(sessions), 2))[session_index]
        cohort = rank_keys(combine_keys(workload.class_index, workload.scope))
        for rows in list_groups(cohort, self.is_later):
            earlier, later = self._find_earlier_rows(rows), rows[self.is_later[rows]]
            old_shares, new_shares = self.compute_shares(earlier), self.compute_shares(later)
            lost_shares = np.cumsum(np.maximum(old_shares - new_shares, 0))
            for index in np.flatnonzero(new_shares - old_shares >= MIN_SHARE):
                if self._has_grown(int(index), earlier, later):
                    # Whole sessions revert, until the rules have their earlier shares.
                    reverted = later[self.billed.rule_index[later] == index]
                    reverted = reverted[
                        uniforms[reverted, 0] * new_shares[index] >= old_shares[index]
                    ]
                    draws = uniforms[reverted, 1] * lost_shares[-1]
                    rule_index[reverted] = np.searchsorted(lost_shares, draws, "right")
        return Assignment(self.billed.rules, rule_index)

    @cached_property
    def new_rules(self) -> dict[str, Rule]:
        """The rule that each class changed to, for those that changed."""
        is_changed, prompt = self.old.rule_index != self.billed.rule_index, self._workload.prompt
        return {
            name: self._find_usual_rule(rows[is_changed[rows]])
            for name, rows in self._list_classes(self.is_later)
            if prompt[rows] @ is_changed[rows] > MIN_SHARE * prompt[rows].sum()
        }

    @property
    def old_candidate(self) -> Candidate:
        """The old policy, which is `billed` itself if nothing changed."""
        if not self.new_rules:
            return Candidate(BILLED)
        return AssignedCandidate("old", assignment=_merge_rules(self.old))

    @cached_property
    def late_ping_count(self) -> int:
        """The later pings that found their entry expired, or 0 if they are too few to count."""
        billed = self._workload.billed
        if not (billed and (pings := billed.pings)):
            return 0
        # A pre-warming request writes by design.
        may_prewarm = np.array([rule.prewarm for rule in self.billed.rules])[self.billed.rule_index]
        is_ping = (self.is_later & ~may_prewarm)[pings.request]
        count = np.count_nonzero(is_ping & (sum(pings.written.values()) > 0))
        return int(count) if count >= MIN_SHARE * is_ping.sum() else 0

    @cached_property
    def hides_history(self) -> bool:
        """Whether the old policy cached conversations that the later requests do not identify.

        Turns without a conversation id are linked by their reads, which uncached ones lack.
        """
        workload, billed = self._workload, self.billed
        has_turns = self.traffic.billed_baseline.is_continuation[~self.is_later].mean() > MIN_SHARE
        is_off = np.array([not rule.tiers for rule in billed.rules])[billed.rule_index]
        is_hidden = (
            is_off & (workload.conversation == NONE) & (self.old.rule_index != billed.rule_index)
        )
        return bool(has_turns and is_hidden[self.is_later].mean() > MIN_SHARE)

    def apply_rules(self, by_class: dict[str, Rule]) -> Assignment:
        """Return the billed rules, with those of `by_class` on its classes, warm-up included."""
        workload, billed = self._workload, self.billed
        indexes = {name: index for index, name in enumerate(by_class, len(billed.rules))}
        index_by_class = np.array([indexes.get(name, NONE) for name in workload.class_names])
        new_index = index_by_class[workload.class_index]
        rule_index = np.where(new_index == NONE, billed.rule_index, new_index)
        return _merge_rules(Assignment([*billed.rules, *by_class.values()], rule_index))

    def measure_share(self, intended: Assignment) -> float | None:
        """Return the share of the requests that `intended` alters which were billed under it."""
        old = self.old if self.new_rules else self.billed
        old_extras, billed_extras, extras = _index_extra_requests(old, self.billed, intended)
        has_new_extras = (old_extras != extras) & self.is_later
        is_altered = self.mark_other_ttls(old, intended) | has_new_extras
        # Pings on any new schedule count, since `shortfalls` prices a wrong one.
        has_old_extras = (billed_extras == old_extras) | ((billed_extras > 0) != (extras > 0))
        is_behind = self.mark_other_ttls(self.billed, intended) | (has_new_extras & has_old_extras)
        return 1 - float(is_behind[is_altered].mean()) if is_altered.any() else None

    def mark_other_ttls(self, first: Assignment, second: Assignment) -> Bools:
        """Return the later requests that `first` and `second` cache with different TTLs.

        Different rules may not differ on a request, such as `1h` and `1h/5m` without a history.
        """
        ends = [Plan(self.traffic.index, assignment).tier_ends for assignment in (first, second)]
        is_different = np.zeros(len(self._workload), dtype=np.bool_)
        for tier in ends[0].keys() | ends[1].keys():
            is_different |= ends[0].get(tier, 0) != ends[1].get(tier, 0)
        return is_different & self.is_later

    def _find_usual_rule(self, rows: Ints) -> Rule:
        return self.billed.rules[int(self.compute_shares(rows).argmax())]

    def _list_classes(self, is_selected: Bools) -> Iterator[tuple[str, Ints]]:
        for index, name in enumerate(self._workload.class_names):
            if len(rows := np.flatnonzero(is_selected & (self._workload.class_index == index))):
                yield name, rows

    def _find_earlier_rows(self, cohort_rows: Ints) -> Ints:
        """Return the earlier rows of the cohort, or else of its class, or else all of them."""
        if len(rows := cohort_rows[~self.is_later[cohort_rows]]):
            return rows
        class_index = self._workload.class_index
        is_same_class = ~self.is_later & (class_index == class_index[cohort_rows[0]])
        return np.flatnonzero(is_same_class if is_same_class.any() else ~self.is_later)

    def _has_grown(self, rule_index: int, earlier: Ints, later: Ints) -> bool:
        """Return whether the rule's share grew by more than a steady mix of sessions would vary."""
        shares = []
        for rows in earlier, later:
            tokens = np.maximum(self._workload.prompt[rows], 1)
            has_rule = self.billed.rule_index[rows] == rule_index
            shares.append(estimate_share(tokens * has_rule, tokens, self._workload.session[rows]))
        old, new = shares
        return not old.central or new.central - old.central > _EVIDENT_SHIFT or new.low > old.high


def _merge_rules(assignment: Assignment) -> Assignment:
    """Return `assignment` without repeated or unused rules."""
    used, used_index = factorize(assignment.rule_index)
    used_rules = [assignment.rules[index] for index in used]
    rules = list(dict.fromkeys(used_rules))
    return Assignment(rules, np.array(list(map(rules.index, used_rules)))[used_index])


def _index_extra_requests(*assignments: Assignment) -> list[Ints]:
    """Return a key for each request's pings and pre-warming in each assignment, or 0 for none."""
    keys: dict[tuple[tuple[Ping, ...], bool], int] = {((), False): 0}

    def get_key(rule: Rule) -> int:
        pings = tuple(part.ping for part in rule.parts if part.ping)
        return keys.setdefault((pings, rule.prewarm), len(keys))

    return [np.array(list(map(get_key, a.rules)))[a.rule_index] for a in assignments]
