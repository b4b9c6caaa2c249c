"""Adjusts a scenario towards the log that it was fitted to.

A scenario draws lengths, growth and gaps independently, while in real conversations they are
correlated. A few factors for each class compensate, and are found by simulating the scenario.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sim import limits
from sim.analysis.candidates import Candidate
from sim.analysis.policy_run import PolicyRun
from sim.analysis.slices import TrafficSlice
from sim.arrays import Ints
from sim.studies.fit.classes import LogClass
from sim.studies.fit.layers import sum_layer_tokens
from sim.studies.fit.summaries import round_length, round_percentages, round_share, round_tokens
from sim.traffic import Empirical, Scenario, Traffic
from sim.traffic.distributions import map_values
from sim.units import SECOND

_ITERATION_COUNT = 3
_MIN_HISTORY_SHARE = 1 / 3
"""Where history is less of the prompt than this, the factors would only fit noise."""
_MAX_TOTAL_FACTOR = 2.0


class _ClassStatistics(NamedTuple):
    mean_prompt: float
    converted_share: float
    """The share of prompt tokens that the longest TTL reads and the shortest does not."""
    unread_share: float
    """The share that even the longest TTL does not read."""

    @classmethod
    def from_runs(cls, runs: Sequence[PolicyRun], rows: Ints) -> "_ClassStatistics":
        """Measure the requests `rows` in `runs`, which have the shortest and the longest TTL."""
        prompt = int(runs[0].traffic.workload.prompt[rows].sum())
        short, long = (run.usage.read[rows].sum() / max(prompt, 1) for run in runs)
        return cls(prompt / max(len(rows), 1), long - short, 1 - long)


def calibrate_scenario(
    scenario: Scenario,
    classes: Sequence[LogClass],
    log_run: PolicyRun,
    candidates: tuple[Candidate, Candidate],
    draw_sample: Callable[[Scenario, int], TrafficSlice],
) -> tuple[Scenario, list[int]]:
    """Return the adjusted scenario, and the indexes of the classes that were adjusted.

    `candidates` are the shortest and the longest TTL, and `log_run` is the log under the longest.
    `draw_sample` takes a scenario and the number of the draw, from 1.
    """
    pairs = enumerate(zip(scenario.traffic, classes, strict=True))
    if not (indexes := [index for index, pair in pairs if _has_long_history(*pair)]):
        return scenario, []
    log_runs = candidates[0].run_on(log_run.traffic), log_run
    targets = {i: _ClassStatistics.from_runs(log_runs, classes[i].threads.rows) for i in indexes}
    ttls_seconds = [candidate.tiers[0].ttl_us / SECOND for candidate in candidates]
    for draw in range(1, _ITERATION_COUNT + 1):
        sample, traffic = draw_sample(scenario, draw), list(scenario.traffic)
        runs = [candidate.run_on(sample) for candidate in candidates]
        first_row = sample.workload.first_counted_row
        for index, target in targets.items():
            rows = first_row + np.flatnonzero(sample.workload.class_index[first_row:] == index)
            if len(rows):
                actual = _ClassStatistics.from_runs(runs, rows)
                traffic[index] = _adjust_class(traffic[index], actual, target, ttls_seconds)
        scenario = scenario.replace(traffic=traffic)
    return scenario, indexes


def _has_long_history(traffic: Traffic, log_class: LogClass) -> bool:
    threads = log_class.threads
    max_prefix = (1 - _MIN_HISTORY_SHARE) * float(threads.workload.prompt[threads.rows].mean())
    return traffic.turns is not None and sum_layer_tokens(traffic.prefix) < max_prefix


def _adjust_class(
    traffic: Traffic,
    actual: _ClassStatistics,
    target: _ClassStatistics,
    ttls_seconds: Sequence[float],
) -> Traffic:
    prefix = sum_layer_tokens(traffic.prefix)
    history_factor = _compute_factor(target.mean_prompt - prefix, actual.mean_prompt - prefix)
    # Inputs grow only as far as the log's writes allow, and longer conversations supply the rest.
    target_unread = target.mean_prompt * target.unread_share
    read_share_without_strays = (1 - actual.unread_share) / max(1 - traffic.stray_misses, 0.01)
    unavoidable = actual.mean_prompt * (1 - read_share_without_strays)
    size_factor = min(history_factor, _compute_factor(target_unread, unavoidable))
    unavoidable *= size_factor
    stray_share = (target_unread - unavoidable) / max(target.mean_prompt - unavoidable, 1)
    changes: dict[str, Any] = {
        key: map_values(value, lambda tokens: round_tokens(tokens * size_factor))
        for key in ("first_input_tokens", "input_tokens", "compact_to")
        if (value := getattr(traffic, key)) is not None
    }
    if traffic.compact_at is not None:
        max_history = int(traffic.compact_at) - prefix
        changes["compact_at"] = round_tokens(prefix + max_history * history_factor)
    if isinstance(traffic.turns, Empirical) and size_factor < history_factor:
        changes["turns"] = _widen_turns(traffic.turns, history_factor / size_factor)
    if isinstance(traffic.gap, Empirical):
        # The bins after the shortest TTL, up to the longest, are those that the longest converts.
        start, end = np.searchsorted(traffic.gap.means, ttls_seconds, side="right")
        shares = traffic.gap.shares
        shares[start:end] *= _compute_factor(target.converted_share, actual.converted_share)
        changes["gap"] = traffic.gap.replace(weights=round_percentages(shares))
    return traffic.replace(stray_misses=round_share(stray_share), **changes)


def _widen_turns(turns: Empirical, factor: float) -> Empirical:
    """Return `turns` with the same mean, and `factor` times the length-biased mean."""
    later_turns = (turns.means - 1) ** np.linspace(1, 1.5, 51)[:, None]
    options = 1 + later_turns * ((turns.average - 1) / (later_turns @ turns.shares))[:, None]
    second_moments = options**2 @ turns.shares
    best = options[np.abs(second_moments - factor * second_moments[0]).argmin()]
    return turns.replace(values=list(map(round_length, np.minimum(best, limits.MAX_TURNS))))


def _compute_factor(target: float, actual: float) -> float:
    """Return `target / actual`, clipped so that all iterations stay within `_MAX_TOTAL_FACTOR`."""
    limit: float = _MAX_TOTAL_FACTOR ** (1 / _ITERATION_COUNT)
    return min(max(target / actual, 1 / limit), limit) if actual > 0 else 1
