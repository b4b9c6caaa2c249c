"""What the estimates must achieve, and the checks that count towards it."""

import enum
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Target(enum.Enum):
    """A `limit` on each check's deviation, and the percentage of checks that must pass."""

    RECOMMENDED_COVERAGE = "The range covers the recommended policy's true cost", 0.005, 90, True
    OTHER_TTL_COVERAGE = "The range covers the other TTL's true cost", 0.005, 90, True
    IDENTIFIED_ERROR = "Error, where the log identifies the answer", 0.02
    IDENTIFIED_WIDTH = "Width of the range there", 0.05
    SINGLE_TTL_EXCESS = "The recommendation's true cost above the best single TTL's", 0.05, 95
    ID_REGRET = "Regret with `prefix_id` and no `prefix_tokens`", 0.03
    RAG_VARIED_REGRET = "Regret on `rag_varied` without `prefix_id`", 0.10
    DIRECT_SCALE_ERROR = "Error at scale 0.3, 3 and 10", 0.05
    FITTED_SCALE_ERROR = "The same through `fit`", 0.05
    MONTH_WIDTH_SPREAD = "Width of a month's range, over seeds", 0.5
    PINGED_BASELINE_ERROR = "Error in the cost of `none`, on a log with pings", 0.02
    PINGS_RETAINED = "Pings that pay are still recommended on that log", 0
    HINDSIGHT_BELOW_TRUTH = "`hindsight` is at most every true cost", 0
    HINDSIGHT_BELOW_RANGES = "`hindsight` is at most the low end of every range", 0

    def __init__(
        self, description: str, limit: float, min_percent: int = 100, is_per_workload: bool = False
    ) -> None:
        self.description, self.limit = description, limit
        self.min_percent, self.is_per_workload = min_percent, is_per_workload


class Check(NamedTuple):
    target: Target
    workload_name: str
    deviation: float
    """A fraction, which passes up to the target's limit."""
    description: str
    """The log and the figures compared, for debugging."""
    is_in_range: bool = False
    """The truth is inside a stated range, which this target accepts at any deviation."""
    range_width: float = 0
    """As a fraction of the true cost."""

    @property
    def is_within_limit(self) -> bool:
        return round(self.deviation, 9) <= self.target.limit

    @property
    def passes(self) -> bool:
        return self.is_within_limit or self.is_in_range


class Score(NamedTuple):
    """One or more checks of one target."""

    target: Target
    checks: Sequence[Check]

    @property
    def pass_count(self) -> int:
        return sum(check.passes for check in self.checks)

    @property
    def pass_share(self) -> float:
        return self.pass_count / len(self.checks)

    @property
    def max_deviation(self) -> float:
        return max(check.deviation for check in self.checks)

    @property
    def is_met(self) -> bool:
        scores = self.split_by_workload().values() if self.target.is_per_workload else [self]
        return all(100 * s.pass_count >= self.target.min_percent * len(s.checks) for s in scores)

    def split_by_workload(self) -> dict[str, "Score"]:
        groups = defaultdict(list)
        for check in self.checks:
            groups[check.workload_name].append(check)
        return {name: Score(self.target, checks) for name, checks in groups.items()}

    def list_failures(self) -> list[str]:
        return [
            f"{self.target.name} {check.deviation:.1%}: {check.workload_name}, {check.description}"
            for check in self.checks
            if not check.passes
        ]


def score_checks(checks: Iterable[Check]) -> dict[Target, Score]:
    """Return the score of each target that has a check, in the order of `Target`."""
    groups: dict[Target, list[Check]] = {target: [] for target in Target}
    for check in checks:
        groups[check.target].append(check)
    return {target: Score(target, group) for target, group in groups.items() if group}
