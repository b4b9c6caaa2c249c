"""Shared layers: which classes have them in common, and their variants, popularity and changes.

A prefix's cost depends on its reuse. So a layer's parameters are those under which the log's
arrivals would have found their variant recently used as often as they did.
"""

from collections.abc import Sequence
from functools import cache
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from sim.arrays import Floats, Ints, argsort_stable, mark_run_starts
from sim.engines.gaps import Gaps
from sim.rules import MAX_POLICY_LAYERS
from sim.stats import compute_zipf_shares
from sim.studies.fit.arrivals import to_scenario_time
from sim.studies.fit.classes import LogClass
from sim.studies.fit.summaries import round_significant, round_tokens
from sim.studies.fit.threads import Threads
from sim.traffic import Alternative, ByVariant, Layer
from sim.traffic.classes import NEVER
from sim.units import DAY, HOUR, MINUTE, SECOND, WEEK
from sim.workload import NONE

_LAYER_NAMES = "prefix", "second", "third"
_WINDOWS_US = np.array([MINUTE, 5 * MINUTE, 20 * MINUTE, HOUR, 4 * HOUR, DAY, WEEK, 520 * WEEK])
_WINDOW_WEIGHTS = np.array([1, 4, 4, 4, 4, 4, 1, 1])
"""Highest around the TTLs, and up to a day: at 10 times the rate, 1h has the reuse of 10h."""
_CHANGE_PERIODS_US = (0, 2 * WEEK, WEEK, *(HOUR * n for n in (72, 24, 12, 6, 3, 1)), 15 * MINUTE)
_VARIANT_COUNTS = np.unique([round(round_significant(n, 2)) for n in np.geomspace(1, 1e6, 90)])
_ZIPF_EXPONENTS = np.array([0, 0.4, 0.6, 0.8, 0.9, 1, 1.1, 1.2, 1.4, 1.7, 2, 2.5, 3, 4, 6])
_RECENT_COUNTS = np.unique(np.append(0, np.rint(np.geomspace(1, 1e8, 64))))
"""The numbers of earlier arrivals in a window for which the probability of reuse is tabulated."""
_MAX_SAMPLE_SIZE = 5000
_MAX_LISTED_SIZES, _MIN_LISTED_SHARE, _SIZE_TOLERANCE = 12, 0.01, 0.05
_FIRST_UNIQUE_KEY = 2**40


class _LayerArrivals(NamedTuple):
    """A row for each arrival that has one layer."""

    time: Ints
    parent_key: Ints
    key: Ints
    """Both keys identify a node in a workspace."""
    tokens: Ints


class _Population(NamedTuple):
    """The keys of a layer that decide which arrivals have the same text."""

    variants: int = 1
    zipf: float = 0
    changes_every: float | None = None


def fit_layers(classes: Sequence[LogClass], has_bursts: Sequence[bool]) -> list[list[Layer]]:
    """Return each class's prefix. Classes that keep a layer warm for one another share it.

    `has_bursts` says which of `classes` were fitted with `Bursts` arrivals.
    """
    prefixes: list[list[Layer]] = [[] for _ in classes]
    # A class has the central sharing, and then each alternative one.
    sharings = sorted(classes[0].threads.workload.alternative_sharings, key=attrgetter("bound"))
    options = [[c.threads, *map(c.threads.with_sharing, sharings)] for c in classes]
    for depth in range(MAX_POLICY_LAYERS):
        per_burst = {
            index: has_bursts[index] and _is_drawn_per_burst(log_class.threads, depth)
            for index, log_class in enumerate(classes)
            if log_class.layer_count > depth
        }
        arrivals = {i: _list_arrivals(options[i], depth, per_burst[i]) for i in per_burst}
        groups = _group_classes(classes, prefixes, {i: arrivals[i][0].key for i in arrivals})
        for layer_number, indexes in enumerate(groups, 1):
            by_sharing = zip(*(arrivals[index] for index in indexes), strict=True)
            merged = [_concatenate_arrivals(parts) for parts in by_sharing]
            layer = _fit_layer(f"{_LAYER_NAMES[depth]}-{layer_number}", *merged)
            has_variants = layer.variants > 1 or bool(layer.alternatives)
            for index in indexes:
                prefixes[index].append(layer.replace(per_burst=per_burst[index] and has_variants))
    return prefixes


def sum_layer_tokens(prefix: Sequence[Layer]) -> float:
    return sum(layer.mean_tokens for layer in prefix)


def _group_classes(
    classes: Sequence[LogClass], prefixes: Sequence[Sequence[Layer]], keys: dict[int, Ints]
) -> list[list[int]]:
    """Return the indexes of the classes that share each next layer, by their arrivals' `keys`."""
    paths = [
        (c.model, [layer.name for layer in prefix])
        for c, prefix in zip(classes, prefixes, strict=True)
    ]
    groups, remaining = [], list(keys)
    while remaining:
        first = remaining[0]
        groups.append(
            [
                index
                for index in remaining
                if paths[index] == paths[first] and np.isin(keys[index], keys[first]).mean() > 0.5
            ]
        )
        remaining = [index for index in remaining if index not in groups[-1]]
    return groups


def _is_drawn_per_burst(threads: Threads, depth: int) -> bool:
    """Return whether a burst's arrivals differ at `depth` under half as often as two bursts do."""
    order = np.lexsort((threads.first_rows, threads.first_rows[threads.burst_leaders]))
    differs = np.diff(threads.nodes[order, depth]) != 0
    is_boundary = np.diff(threads.burst_leaders[order]) != 0
    if not is_boundary.any():
        return False
    return bool(2 * differs[~is_boundary].mean() < differs[is_boundary].mean())


def _list_arrivals(options: Sequence[Threads], depth: int, per_burst: bool) -> list[_LayerArrivals]:
    """Return the arrivals that draw a text at `depth`, under each sharing in `options`."""
    central = options[0]
    indexes = np.flatnonzero(central.nodes[:, depth] != NONE)
    if per_burst:
        # The last member stands for its burst: it read the prefix, so a bill shows which it was.
        indexes = indexes[np.argsort(-central.first_rows[indexes])]
        indexes = indexes[np.unique(central.burst_leaders[indexes], return_index=True)[1]]
    rows, ends = central.first_rows[indexes], central.layer_ends[indexes]
    time = to_scenario_time(central.workload, central.workload.time[rows])
    tokens = ends[:, depth] - (ends[:, depth - 1] if depth else 0)
    arrivals = []
    for threads in options:
        node_count, nodes = len(threads.workload.tree), threads.nodes[indexes]
        keys = threads.workload.workspace[rows, None] * node_count + nodes
        # A thread that lacks the layer in this sharing has a text of its own.
        keys = np.where(nodes == NONE, _FIRST_UNIQUE_KEY + rows[:, None], keys)
        parent_key = keys[:, depth - 1] if depth else np.zeros_like(rows)
        arrivals.append(_LayerArrivals(time, parent_key, keys[:, depth], tokens))
    return arrivals


def _concatenate_arrivals(parts: Sequence[_LayerArrivals]) -> _LayerArrivals:
    return _LayerArrivals(*map(np.concatenate, zip(*parts, strict=True)))


def _fit_layer(name: str, arrivals: _LayerArrivals, *others: _LayerArrivals) -> Layer:
    """Return the layer of `arrivals`, with alternatives for `others` unless they fit the same."""
    population = _fit_population(arrivals)
    tokens = _fit_sizes(arrivals, compute_zipf_shares(population.zipf, population.variants))
    layer = Layer(name, tokens, *population)
    populations = [_fit_population(other, len(layer.size_run_starts)) for other in others]
    while populations and populations[-1] == population:
        populations.pop()
    return layer.replace(alternatives=[_subtract_population(p, population) for p in populations])


def _subtract_population(other: _Population, central: _Population) -> Alternative:
    """Return the keys in which `other` differs from `central`."""
    pairs = zip(other._asdict().items(), central, strict=True)
    changes = {key: value for (key, value), stated in pairs if value != stated}
    return Alternative.read(
        {key: NEVER if value is None else value for key, value in changes.items()}
    )


def _fit_sizes(arrivals: _LayerArrivals, shares: Floats) -> ByVariant | int:
    """Return the size of each variant with one of `shares`, or one size if they are all alike.

    A variant has the mean size of the arrivals at the same quantiles of popularity.
    """
    _, key_index, counts = np.unique(arrivals.key, return_inverse=True, return_counts=True)
    tokens = arrivals.tokens[np.lexsort((key_index, -counts[key_index]))]
    # The rare variants are in no reliable order, so they share the last size.
    listed_count = np.count_nonzero(shares[: _MAX_LISTED_SIZES - 1] >= _MIN_LISTED_SHARE)
    starts = (np.cumsum(shares) - shares)[: listed_count + 1]
    edges = np.append(starts, 1) * len(tokens)
    totals = np.interp(edges, np.arange(len(tokens) + 1), np.append(0, np.cumsum(tokens)))
    sizes, mean = np.diff(totals) / np.diff(edges), float(tokens.mean())
    if np.abs(sizes - mean).max() <= _SIZE_TOLERANCE * mean:
        return round_tokens(mean)
    listed = list(map(round_tokens, sizes))
    return ByVariant(listed[: np.flatnonzero(mark_run_starts(np.array(listed)))[-1] + 1])


def _fit_population(arrivals: _LayerArrivals, min_variants: int = 1) -> _Population:
    """Return the population whose expected reuse by window is nearest to that of `arrivals`."""
    if len(np.unique(arrivals.key)) == len(np.unique(arrivals.parent_key)):
        return _Population(min_variants)
    order = argsort_stable(arrivals.time - arrivals.time.min())
    order = order[argsort_stable(arrivals.parent_key[order])]
    time, parent_key, key = (column[order] for column in arrivals[:3])
    rows = np.arange(0, len(time), 1 + len(time) // _MAX_SAMPLE_SIZE)
    weights = np.full(len(rows), 1 / len(rows))
    observed = (Gaps(key, time).since_previous[rows] <= _WINDOWS_US[:, None]) @ weights

    periods_us = [period_us for period_us in _CHANGE_PERIODS_US if 3 * period_us <= np.ptp(time)]
    expected = np.array(
        [
            _tabulate_reuse() @ _bin_recent_counts(time, parent_key, rows, weights, period_us)
            for period_us in periods_us
        ]
    )
    errors = _stabilize_variance(expected) - _stabilize_variance(observed)
    loss = 4 * len(rows) * errors**2 @ _WINDOW_WEIGHTS
    # The penalties admit a parameter only where it explains more than noise would.
    loss[1:] += 3 * _WINDOW_WEIGHTS.sum()
    loss[:, :, 1:] += _WINDOW_WEIGHTS.sum()
    loss += np.log(_VARIANT_COUNTS)[:, None]  # breaks ties towards fewer variants
    loss[:, min_variants > _VARIANT_COUNTS] = np.inf
    period_index, count_index, exponent_index = np.unravel_index(loss.argmin(), loss.shape)
    variants, zipf = int(_VARIANT_COUNTS[count_index]), float(_ZIPF_EXPONENTS[exponent_index])
    return _Population(variants, zipf, periods_us[period_index] / SECOND or None)


def _stabilize_variance(shares: Floats) -> Floats:
    """Return `shares` on the arcsine scale, where their noise does not depend on their size."""
    angles: Floats = np.arcsin(np.sqrt(np.clip(shares, 0, 1)))
    return angles


def _bin_recent_counts(
    time: Ints, parent_key: Ints, rows: Ints, weights: Floats, change_period_us: int
) -> Floats:
    """Return the `weights` of `rows` by `_RECENT_COUNTS` and window.

    A row's count is the number of earlier arrivals in the window with its parent and version.
    """
    is_start = mark_run_starts(parent_key)
    if change_period_us:
        is_start |= mark_run_starts(time // change_period_us)
    run_start = np.maximum.accumulate(np.arange(len(time)) * is_start)[rows]
    clock = np.cumsum(np.where(is_start, 0, np.diff(time, prepend=0)))
    histograms = []
    for window_us in _WINDOWS_US:
        counts = rows - np.maximum(np.searchsorted(clock, clock[rows] - window_us), run_start)
        fraction, lower = np.modf(np.interp(counts, _RECENT_COUNTS, np.arange(len(_RECENT_COUNTS))))
        bin_index = np.append(lower, lower + (fraction > 0)).astype(np.int64)
        split_weights = np.append(weights * (1 - fraction), weights * fraction)
        histograms.append(np.bincount(bin_index, split_weights, len(_RECENT_COUNTS)))
    return np.column_stack(histograms)


@cache
def _tabulate_reuse() -> Floats:
    """Return the probability that a recent arrival had a new one's variant.

    The axes are `_VARIANT_COUNTS`, `_ZIPF_EXPONENTS` and `_RECENT_COUNTS`.
    """
    edges = np.unique(np.append(0, _VARIANT_COUNTS))
    bin_sizes, mean_ranks = np.diff(edges), (edges[:-1] + edges[1:] + 1) / 2
    table = []
    for bin_count in range(1, len(edges)):
        weights, sizes = mean_ranks[:bin_count] ** -_ZIPF_EXPONENTS[:, None], bin_sizes[:bin_count]
        shares = weights / (weights @ sizes)[:, None]
        miss_probability = (1 - shares[:, :, None]) ** _RECENT_COUNTS
        table.append(1 - np.einsum("zv,zvc->zc", shares * sizes, miss_probability))
    return np.array(table)
