"""Checks of `sim.compare` and `sim.fit`, through the public library. Costs are of input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import sim
from benchmarks.validation.estimates.billed_logs import COLUMN_SETS, build_log
from benchmarks.validation.estimates.targets import Check, Target
from benchmarks.validation.estimates.traffic import DAY_COUNT
from benchmarks.validation.estimates.true_costs import (
    SINGLE_TTLS,
    TTLS,
    Sample,
    compute_cost_ratios,
    list_plain_policies,
    sends_extra_requests,
)
from benchmarks.validation.estimates.workloads import WORKLOADS

if TYPE_CHECKING:
    from sim.results.compare import Comparison, PolicyCost

IDENTIFYING_COLUMN_SETS = "conv_id", "full"
SCALES = 0.3, 3, 10
MIN_PING_SAVING = 0.02
"""Pings that truly save less than this over the best policy without them may be dropped."""
MONTH_SEED_COUNT = 10

_BUNDLED_SCENARIOS = (
    *("batch-fan-out", "chat", "coding-agent", "document-qa"),
    *("low-traffic", "multi-tenant-rag", "support-bot"),
)
_PRODUCT_SCENARIOS = sorted(Path(__file__).with_name("scenarios").glob("*.toml"))
MONTH_SCENARIOS: dict[str, tuple[str | Path, float]] = {
    **{name: (name, 1) for name in _BUNDLED_SCENARIOS},
    **{path.stem: (path, 1) for path in _PRODUCT_SCENARIOS},
    **{f"{path.stem}-x10": (path, 10) for path in _PRODUCT_SCENARIOS},
}
"""The source and scale of each scenario whose monthly range is measured."""


@dataclass(frozen=True)
class Design:
    """Which logs of a workload are measured."""

    seeds: Sequence[int]
    day_count: int = DAY_COUNT
    column_sets: Sequence[str] = tuple(COLUMN_SETS)
    scaled_request_count: int = 100_000
    """The least behind each true cost at another scale."""

    def get_column_set(self, seed: int) -> str:
        """Return the one column set that the slower measures use for `seed`."""
        return self.column_sets[seed % len(self.column_sets)]


class Estimate(NamedTuple):
    usd: float
    low_usd: float
    high_usd: float

    @classmethod
    def from_row(cls, row: "PolicyCost", bounds_usd: tuple[float, float] | None) -> "Estimate":
        """Return the input cost of `row`. `bounds_usd` include output, and None is no range."""
        output_usd = row.cost_usd - row.input_cost_usd
        low_usd, high_usd = bounds_usd or (row.cost_usd, row.cost_usd)
        return cls(row.input_cost_usd, low_usd - output_usd, high_usd - output_usd)

    def compute_error(self, true_usd: float) -> float:
        return abs(self.usd / true_usd - 1)

    def compute_distance(self, true_usd: float) -> float:
        """Return how far `true_usd` is outside the range, as a fraction of it."""
        return max(self.low_usd - true_usd, true_usd - self.high_usd, 0) / true_usd

    def __str__(self) -> str:
        return f"${self.usd:.2f} (${self.low_usd:.2f} to ${self.high_usd:.2f})"


def check_what_ifs(workload_name: str, design: Design) -> Iterator[Check]:
    """Yield the checks of the default comparison, for each seed, billed TTL and column set."""
    for seed in design.seeds:
        sample = Sample(workload_name, seed, design.day_count)
        for (billed_ttl, other_ttl), column_set in product((TTLS, TTLS[::-1]), design.column_sets):
            result = sim.compare(build_log(sample.requests, billed_ttl, column_set))
            label = _format_log_label(seed, billed_ttl, column_set)
            yield from _check_ranges(sample, result, other_ttl, column_set, label)
            yield from _check_recommendation(sample, result, column_set, label)
            yield from _check_hindsight(sample, result, label)


def check_scaling(workload_name: str, design: Design) -> Iterator[Check]:
    """Yield the checks of each TTL's cost at `SCALES`, from a log and from its fitted scenario."""
    ratios = {
        scale: compute_cost_ratios(
            workload_name, scale, design.day_count, design.scaled_request_count
        )
        for scale in SCALES
    }
    for seed in design.seeds:
        sample = Sample(workload_name, seed, design.day_count)
        column_set = design.get_column_set(seed)
        # The workload's index pairs each column set with both TTLs, over the workloads.
        billed_ttl = TTLS[(seed + list(WORKLOADS).index(workload_name)) % len(TTLS)]
        log = build_log(sample.requests, billed_ttl, column_set)
        routes = (
            (Target.DIRECT_SCALE_ERROR, log, None),
            (Target.FITTED_SCALE_ERROR, sim.fit(log).scenario, f"{design.day_count}d"),
        )
        for (target, source, duration), scale in product(routes, SCALES):
            result = sim.compare(source, policies=TTLS, scale=scale, duration=duration)
            label = f"{_format_log_label(seed, billed_ttl, column_set)}, scale {scale}"
            for ttl, ratio in ratios[scale].items():
                true_usd = ratio * scale * sample.compute_cost("none")
                yield _check_scaled_cost(target, workload_name, result.policy(ttl), true_usd, label)


def check_followed_advice(workload_name: str, design: Design) -> Iterator[Check]:
    """Yield the checks of `check_pinged_log` for each recommendation that has extra requests."""
    for seed in design.seeds:
        sample = Sample(workload_name, seed, design.day_count)
        column_set = design.get_column_set(seed)
        for output_tokens, billed_ttl in enumerate(TTLS):
            result = sim.compare(build_log(sample.requests, billed_ttl, column_set))
            if sends_extra_requests(policy := get_recommendation(result)):
                yield from check_pinged_log(sample, policy, column_set, output_tokens)


def check_pinged_log(
    sample: Sample, policy: str, column_set: str, output_tokens: int
) -> Iterator[Check]:
    """Yield the checks of a log billed under `policy`, whose pings have `output_tokens`."""
    name = sample.workload_name
    result = sim.compare(build_log(sample.requests, policy, column_set, output_tokens))
    label = f"{_format_log_label(sample.seed, policy, column_set)}, output {output_tokens}"
    usd, true_usd = result.policy("none").input_cost_usd, sample.compute_cost("none")
    text = f"{label}: none ${usd:.2f}, true ${true_usd:.2f}"
    yield Check(Target.PINGED_BASELINE_ERROR, name, abs(usd / true_usd - 1), text)
    saving = 1 - sample.compute_cost(policy) / sample.compute_min_cost(list_plain_policies(name))
    if saving >= MIN_PING_SAVING:
        recommended = get_recommendation(result)
        lost_saving = 0 if sends_extra_requests(recommended) else saving
        yield Check(Target.PINGS_RETAINED, name, lost_saving, f"{label}: recommends {recommended}")


def check_month_width(scenario_name: str, seed_count: int = MONTH_SEED_COUNT) -> Iterator[Check]:
    """Yield, for each TTL, how much the width of a month's range varies over `seed_count` seeds."""
    source, scale = MONTH_SCENARIOS[scenario_name]
    results = [sim.compare(source, policies=TTLS, scale=scale, seed=s) for s in range(seed_count)]
    for ttl in TTLS:
        forecasts = [result.policy(ttl).forecast for result in results]
        widths_usd = [f.p95_usd - f.p5_usd if f else 0 for f in forecasts]
        min_usd, max_usd = min(widths_usd), max(widths_usd)
        spread = max_usd / min_usd - 1 if min_usd else float("inf")
        text = f"{ttl}: widths from ${min_usd:.2f} to ${max_usd:.2f}"
        yield Check(Target.MONTH_WIDTH_SPREAD, scenario_name, spread, text)


def get_recommendation(result: "Comparison") -> str:
    return result.featured.resolved or result.featured.policy


def _format_log_label(seed: int, billed_policy: str, column_set: str) -> str:
    return f"seed {seed}, billed {billed_policy}, {column_set}"


def _check_ranges(
    sample: Sample, result: "Comparison", other_ttl: str, column_set: str, label: str
) -> Iterator[Check]:
    name = sample.workload_name
    for target, row in (
        (Target.RECOMMENDED_COVERAGE, result.featured),
        (Target.OTHER_TTL_COVERAGE, result.policy(other_ttl)),
    ):
        policy = row.resolved or row.policy
        estimate, true_usd = Estimate.from_row(row, row.cost_range_usd), sample.compute_cost(policy)
        width = (estimate.high_usd - estimate.low_usd) / true_usd
        text = f"{label}: {policy} {estimate}, true ${true_usd:.2f}"
        yield Check(target, name, estimate.compute_distance(true_usd), text, range_width=width)
        if column_set in IDENTIFYING_COLUMN_SETS:
            yield Check(Target.IDENTIFIED_ERROR, name, estimate.compute_error(true_usd), text)
            yield Check(Target.IDENTIFIED_WIDTH, name, width, text)


def _check_recommendation(
    sample: Sample, result: "Comparison", column_set: str, label: str
) -> Iterator[Check]:
    name, policy, columns = (
        sample.workload_name,
        get_recommendation(result),
        COLUMN_SETS[column_set],
    )
    rivals: dict[Target, Sequence[str]] = {Target.SINGLE_TTL_EXCESS: SINGLE_TTLS}
    if "prefix_id" in columns and "prefix_tokens" not in columns:
        rivals[Target.ID_REGRET] = sample.list_grid_policies()
    if "prefix_id" not in columns and name == "rag_varied":
        rivals[Target.RAG_VARIED_REGRET] = sample.list_grid_policies()
    for target, policies in rivals.items():
        best = min([policy, *policies], key=sample.compute_cost)
        true_usd, best_usd = sample.compute_cost(policy), sample.compute_cost(best)
        text = f"{label}: {policy} costs ${true_usd:.2f}, and {best} ${best_usd:.2f}"
        yield Check(target, name, true_usd / best_usd - 1, text)


def _check_hindsight(sample: Sample, result: "Comparison", label: str) -> Iterator[Check]:
    name, hindsight_usd = sample.workload_name, result.policy("hindsight").input_cost_usd
    rows = [row for row in result.policies if row.policy != "hindsight"]
    policies = [get_recommendation(result), *sample.list_grid_policies()]
    limits_usd = {
        Target.HINDSIGHT_BELOW_TRUTH: sample.compute_min_cost(policies),
        Target.HINDSIGHT_BELOW_RANGES: min(
            Estimate.from_row(row, row.cost_range_usd).low_usd for row in rows
        ),
    }
    for target, limit_usd in limits_usd.items():
        text = f"{label}: hindsight ${hindsight_usd:.2f}, limit ${limit_usd:.2f}"
        yield Check(target, name, max(hindsight_usd / limit_usd - 1, 0), text)


def _check_scaled_cost(
    target: Target, workload_name: str, row: "PolicyCost", true_usd: float, label: str
) -> Check:
    estimate = Estimate.from_row(row, row.cost_range_usd)
    interval = Estimate.from_row(row, row.cost_interval_usd)
    is_in_range = any(e.compute_distance(true_usd) == 0 for e in (estimate, interval))
    text = f"{label}: {row.policy} {estimate}, interval {interval}, true ${true_usd:.2f}"
    return Check(target, workload_name, estimate.compute_error(true_usd), text, is_in_range)
