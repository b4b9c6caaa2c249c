"""Generation of a Workload from a Scenario."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sim import limits
from sim.arrays import Ints, argsort_stable, make_constant, take_rows
from sim.errors import InputError
from sim.traffic.classes import Traffic
from sim.traffic.columns import add_offset, concatenate_columns, find_range
from sim.traffic.prefixes import build_prefix_tree
from sim.traffic.requests import Seed, draw_requests
from sim.traffic.scenario import Scenario
from sim.uncertainty import OUTER_BOUNDS
from sim.units import HOUR
from sim.usage import Modifier
from sim.workload import NONE, AlternativeSharing, Workload

_MAX_TIME = 2**61
"""About 70,000 years, so that sums of times fit in 64 bits."""


def generate(scenario: Scenario, seed: Seed, start: int, end: int, warm_up: int) -> Workload:
    """Return steady-state traffic in [`start`, `end`), after `warm_up` of uncounted requests.

    Times are absolute microseconds: windows with different seeds agree on the hour of the day, on
    the ticks of periodic arrivals and on when a layer changes. Times and token counts do not depend
    on the prompt layout.
    """
    warm_up_start, end = int(start - warm_up), int(end)
    _check_arguments(scenario, seed, warm_up_start, end)
    classes = [draw_requests(traffic, seed, warm_up_start, end) for traffic in scenario.traffic]
    tree, prefix_nodes = build_prefix_tree(classes)
    class_models = [traffic.model or scenario.model or "" for traffic in scenario.traffic]
    models = tuple(dict.fromkeys(class_models))
    # Only a class with summary calls has prompts that go on after their last breakpoint.
    has_tails = any("cached" in requests.columns for requests in classes)
    for class_index, requests in enumerate(classes):
        row_count = requests.row_count
        if has_tails:
            requests.columns.setdefault("cached", requests.columns["prompt"])
        requests.columns.update(
            prefix=prefix_nodes[class_index],
            class_index=make_constant(class_index, row_count),
            model=make_constant(models.index(class_models[class_index]), row_count),
            modifiers=make_constant(Modifier.BATCH if requests.traffic.batch else 0, row_count),
        )
    alternative_trees = {}
    for index, bound in enumerate(OUTER_BOUNDS[: scenario.alternative_count]):
        alternative_trees[bound], prefix_nodes = build_prefix_tree(classes, index)
        for requests, nodes in zip(classes, prefix_nodes, strict=True):
            requests.columns[bound.name] = nodes
    columns = _merge_tables([requests.columns for requests in classes])
    sharings = tuple(
        AlternativeSharing(bound, other_tree, columns.pop(bound.name))
        for bound, other_tree in alternative_trees.items()
    )
    _check_token_counts(scenario, columns["prompt"], columns["output"])
    class_names = tuple(traffic.name for traffic in scenario.traffic)
    return Workload.build(
        **columns,
        start=int(start),
        end=end,
        tree=tree,
        class_names=class_names,
        models=models,
        alternative_sharings=sharings,
    )


def _merge_tables(tables: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Move the columns of `tables` into one table, sorted by time and with distinct ids."""
    for name in ("context", "conversation"):
        next_id = 0
        for table in tables:
            ids = table[name]
            if len(ids) and ids[0] != NONE:
                table[name] = add_offset(ids, next_id)
                next_id += int(ids[-1]) + 1
    merged = {
        name: concatenate_columns([table.pop(name) for table in tables]) for name in list(tables[0])
    }
    time = merged["time"]
    # Sort one column at a time, so that memory never holds two copies of the table.
    if np.any(time[1:] < time[:-1]):
        order = argsort_stable(time - time.min())
        for name in merged:
            merged[name] = take_rows(merged[name], order)
    return merged


def _check_arguments(scenario: Scenario, seed: Seed, start: int, end: int) -> None:
    if any(part < 0 for part in (seed if isinstance(seed, Sequence) else [seed])):
        raise InputError(f"{seed} is negative. Use a non-negative integer.", "seed")
    if not -_MAX_TIME < start <= end < _MAX_TIME:
        raise InputError(
            "The simulated window must have start <= end, and lie within 70,000 years of time "
            "zero. Raise the rate, or simulate fewer requests."
        )
    expected_count = sum(_estimate_requests(traffic, start, end) for traffic in scenario.traffic)
    if expected_count > limits.MAX_SLICE_REQUESTS:
        raise InputError(
            f"{scenario.name}: about {expected_count:,.0f} requests would be in memory at once, "
            f"and the limit is {limits.MAX_SLICE_REQUESTS:,}. Lower the rate or the scale."
        )


def _estimate_requests(traffic: Traffic, start: int, end: int) -> float:
    """Return the expected number of requests of `traffic` in [`start`, `end`) microseconds."""
    if profile := traffic.process.profile:
        start, end = profile.to_steady_time([start, end]).tolist()
    return traffic.requests_per_hour * ((end - start) / HOUR)


def _check_token_counts(scenario: Scenario, *columns: Ints) -> None:
    for column in columns:
        _, max_tokens = find_range(column)
        if max_tokens > limits.MAX_TOKENS:
            raise InputError(
                f"{scenario.name}: a request has {max_tokens:,} tokens, and the limit is "
                f"{limits.MAX_TOKENS:,}. Lower the token counts or their variance, or set "
                "`compact_at`."
            )
