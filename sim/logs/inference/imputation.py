"""Imputing the prefix of each thread that missed, and so shows none, from its first prompt.

That prompt is a prefix plus an overhang, so the sizes in a cohort are a mixture with a component
for each layer. Where the layers are those of many tenants, one more component is for the tenants
whose prefix no request happened to read. Their threads are then grouped by size.
"""

from dataclasses import replace

import numpy as np
from propcache.api import cached_property

from sim.arrays import Bools, Floats, Ints
from sim.groups import combine_keys
from sim.logs.inference.layers import TOKEN_STRIDE, Layers
from sim.logs.inference.overhangs import Overhangs
from sim.logs.inference.threads import DAY_MS, MAX_WRITE_DELAY_MS, Threads
from sim.uncertainty import Bound
from sim.workload import NONE

_SIZE_CANDIDATES, _TIME_CANDIDATES = 10, 6
_EM_ITERATIONS, _MAX_EM_ROWS = 20, 20_000
_CONFLICT_ROUNDS = 3
"""Each round of imputation avoids the layers that the previous round put in the cache."""
_CONFLICT_ODDS, _OUTDATED_ODDS = 0.01, 1e-4
_MIN_POPULATION_LAYERS, _MIN_POPULATION_THREADS = 3, 20
"""Fewer known layers, or threads with one, are no evidence of a population with unseen members."""
_CLUSTER_QUANTILE = 0.9


class LayerMixture:
    """The likely layers of the threads whose deepest one is not known."""

    def __init__(self, threads: Threads, layers: Layers, seeds: Ints | None = None) -> None:
        """`seeds` has a layer or NONE for each thread, which gives the components and weights."""
        self._threads, self._layers, known = threads, layers, layers.known_layer
        self._seeds, self._allows_unseen = (known, True) if seeds is None else (seeds, False)
        self._is_complete = np.append(layers.is_terminal, False)[known]
        is_given = threads.has_stated_size | (threads.prefix_id != NONE)
        is_given |= (threads.prefix_end == threads.max_shared) & (known != NONE)
        self._rows = np.flatnonzero(~self._is_complete & ~is_given)
        if (self._seeds == NONE).all():
            self._rows = self._rows[:0]
        self._is_complete |= is_given & (known != NONE)

    def impute_layers(self, bound: Bound) -> Layers:
        """Return the layers, with each thread's deepest as its `known_layer`."""
        if not len(self._rows):
            return self._layers
        mixture = self._with_unseen_layers or self
        return replace(mixture._layers, known_layer=mixture._choose_layers(bound))

    @cached_property
    def _overhangs(self) -> Overhangs:
        threads, layers, rows = self._threads, self._layers, np.flatnonzero(self._is_complete)
        tokens = threads.max_shared[rows] - layers.length[layers.known_layer[rows]]
        return Overhangs(threads.cohort[rows], tokens, threads.cohort_count)

    @cached_property
    def _components(self) -> tuple[Ints, Ints, Ints]:
        """The cohort and layer of each, in order of size, and each thread's component or NONE."""
        cohort, seeds = self._threads.cohort, self._seeds
        rows, component = np.flatnonzero(seeds != NONE), np.full(len(seeds), NONE)
        keys = combine_keys(cohort[rows], self._layers.length[seeds[rows]], seeds[rows])
        _, first, component[rows] = np.unique(keys, return_index=True, return_inverse=True)
        return cohort[rows[first]], seeds[rows[first]], component

    @cached_property
    def _candidates(self) -> Ints:
        """For each row, the components that are nearest in size and in time, or NONE."""
        threads, rows, (cohort, layer, component) = self._threads, self._rows, self._components
        keys = cohort * TOKEN_STRIDE + self._layers.length[layer]
        queries = threads.cohort[rows] * TOKEN_STRIDE + threads.max_shared[rows]
        max_count = int(np.bincount(cohort).max())
        steps = np.arange(1, min(max_count, _SIZE_CANDIDATES) + 1)
        table = np.maximum(np.searchsorted(keys, queries, "right")[:, None] - steps, NONE)
        if max_count > _SIZE_CANDIDATES:
            donors = np.flatnonzero(component != NONE)
            order = combine_keys(threads.cohort, np.arange(len(threads)))
            donors = donors[np.argsort(order[donors])]
            steps = np.arange(_TIME_CANDIDATES) - _TIME_CANDIDATES // 2
            indexes = np.searchsorted(order[donors], order[rows])[:, None] + steps
            nearest = component[donors[np.clip(indexes, 0, len(donors) - 1)]]
            table = np.sort(np.hstack([table, nearest, component[rows, None]]))
            table[:, 1:][table[:, 1:] == table[:, :-1]] = NONE
        is_valid = cohort[table] == threads.cohort[rows, None]
        is_valid &= self._layers.is_extension_of(layer[table], self._layers.known_layer[rows, None])
        return np.where(is_valid, table, NONE)

    @cached_property
    def _posterior(self) -> Floats:
        """Proportional to the probability of each candidate and, last, of an unseen layer."""
        threads, rows, (_, layer, component) = self._threads, self._rows, self._components
        table, row_cohort = self._candidates, threads.cohort[rows, None]
        overhang = threads.max_shared[rows, None] - self._layers.length[layer[table]]
        likelihood = self._overhangs.compute_density(row_cohort, overhang) * (table != NONE)
        likelihood[self._mark_outdated(table)] *= _OUTDATED_ODDS
        likelihood = np.hstack([likelihood, self._unseen_density[row_cohort]])
        table = np.hstack([np.maximum(table, 0), len(layer) + row_cohort])

        size, stride = len(layer) + threads.cohort_count, len(rows) // _MAX_EM_ROWS + 1
        weights = fixed = np.bincount(component[self._is_complete], minlength=size) + 0.5
        for _ in range(_EM_ITERATIONS):
            joint = likelihood[::stride] * weights[table[::stride]]
            joint /= joint.sum(axis=1, keepdims=True) + 1e-300
            weights = fixed + stride * np.bincount(table[::stride].ravel(), joint.ravel(), size)
        posterior: Floats = likelihood * weights[table]
        return posterior

    @cached_property
    def _lifespans(self) -> tuple[Ints, Ints, Bools]:
        """Each component's first and last start, and whether it existed only around those."""
        threads, (cohort, layer, component) = self._threads, self._components
        first_row, last_row = _find_first_and_last(component, len(layer))
        # Time is counted in the cohort's threads, so that idle days do not shorten a lifespan.
        rank = np.argsort(np.argsort(threads.cohort, kind="stable"))
        share = (rank[last_row] - rank[first_row] + 1) / np.bincount(threads.cohort)[cohort]
        counts = np.bincount(component + 1)[1:] * self._layers.is_terminal[layer]
        is_edited = 2 * np.bincount(cohort, counts * share) < np.bincount(cohort, counts)
        episodes = np.maximum(counts / 2, 1)  # a read and its write come together
        is_transient = is_edited[cohort] | (episodes * share ** (episodes - 1) < 0.01)
        return threads.start_ms[first_row], threads.start_ms[last_row], is_transient

    def _mark_outdated(self, table: Ints) -> Bools:
        """Prompts get edited, so a size may belong to the days on which it was seen."""
        first_ms, last_ms, is_transient = (column[table] for column in self._lifespans)
        start_ms = self._threads.start_ms[self._rows, None]
        is_outside: Bools = (start_ms < first_ms - DAY_MS) | (start_ms > last_ms + DAY_MS)
        return is_outside & is_transient.astype(np.bool_)

    @cached_property
    def _unseen_density(self) -> Floats:
        """For each cohort, the probability per token of the first prompt of an unseen layer."""
        threads, (cohort, layer, _) = self._threads, self._components
        is_member = self._layers.is_terminal[layer] & ~self._lifespans[2]
        has_population = (
            np.bincount(cohort, is_member, threads.cohort_count) >= _MIN_POPULATION_LAYERS
        ) & (self._overhangs.sample_counts >= _MIN_POPULATION_THREADS)
        max_tokens = np.ones(threads.cohort_count, dtype=np.int64)
        np.maximum.at(max_tokens, cohort, self._layers.length[layer])
        density: Floats = self._allows_unseen * has_population / max_tokens
        return density

    @cached_property
    def _with_unseen_layers(self) -> "LayerMixture | None":
        """The mixture with a layer for each cluster of first prompts that no known one explains."""
        threads, posterior = self._threads, self._posterior
        rows = self._rows[2 * posterior[:, -1] > posterior.sum(axis=1)]
        if not len(rows):
            return None
        keys = threads.cohort[rows] * 2 * TOKEN_STRIDE + threads.max_shared[rows]
        rows, keys = rows[np.argsort(keys)], np.sort(keys)
        width, min_overhang = (
            self._overhangs.find_quantiles(threads.cohort[rows], probability)
            for probability in (_CLUSTER_QUANTILE, 0.0)
        )
        next_index, starts = np.searchsorted(keys, keys + width, "right").tolist(), [0]
        while next_index[starts[-1]] < len(rows):
            starts.append(next_index[starts[-1]])
        first = np.repeat(starts, np.diff(starts, append=len(rows)))
        length = np.maximum(threads.max_shared[rows] - min_overhang, 1)[first]
        added = self._layers.add_layers(threads, rows, length, is_unseen=True)
        layers = replace(added, known_layer=self._layers.known_layer)
        return LayerMixture(threads, layers, seeds=added.known_layer)

    def _choose_layers(self, bound: Bound) -> Ints:
        """Return a draw of each thread's layer or, for the most sharing, the likeliest."""
        threads, known, rows = self._threads, self._layers.known_layer, self._rows
        posterior = self._posterior[:, :-1]
        choices = np.where(posterior > 0, self._components[1][self._candidates], known[rows, None])
        deepest = known.copy()
        deepest[rows] = choices[np.arange(len(rows)), posterior.argmax(axis=1)]
        ambiguous = np.flatnonzero(np.count_nonzero(posterior, axis=1) > 1)
        rows, choices, scores = rows[ambiguous], choices[ambiguous], posterior[ambiguous]
        if bound != Bound.UPPER:
            scores = scores / np.random.default_rng(0).exponential(size=scores.shape)
        # A thread would have read a cached layer, and would have left its own for the next.
        missed_layer = np.where(threads.read < self._layers.get_lengths(known), known, NONE)
        precedes_miss = _has_start_within_ttl(threads, missed_layer, choices, rows)
        is_missed = threads.read[rows, None] < self._layers.get_lengths(choices)
        holders, start_ms = known, threads.start_ms[rows, None]
        for _ in range(_CONFLICT_ROUNDS if len(rows) else 0):
            is_held = threads.count_holders(holders, choices, start_ms, MAX_WRITE_DELAY_MS) > 0
            odds = np.where((is_held & is_missed) | precedes_miss, _CONFLICT_ODDS, 1)
            deepest[rows] = choices[np.arange(len(rows)), (scores * odds).argmax(axis=1)]
            holders = deepest.copy()
        return deepest


def _find_first_and_last(keys: Ints, key_count: int) -> tuple[Ints, Ints]:
    """Return the first and the last row with each of `key_count` keys. NONE is ignored."""
    first_row, last_row = np.zeros((2, key_count + 1), dtype=np.int64)
    last_row[keys], first_row[keys[::-1]] = np.arange(len(keys)), np.arange(len(keys))[::-1]
    return first_row[:-1], last_row[:-1]


def _has_start_within_ttl(threads: Threads, layer: Ints, targets: Ints, rows: Ints) -> Bools:
    """Return whether a thread with each of the layers `targets` starts within a TTL of `rows`."""
    stride = int(threads.start_ms[-1] + threads.ttl_ms.max()) + MAX_WRITE_DELAY_MS + 1
    starts = np.sort((layer * stride + threads.start_ms)[layer != NONE])
    start = targets * stride + threads.start_ms[rows, None]
    low, high = start + MAX_WRITE_DELAY_MS, start + threads.ttl_ms[rows, None]
    return np.searchsorted(starts, high, "right") > np.searchsorted(starts, low, "right")
