"""Linking turns by likelihood. Without ids, a turn that missed looks like a new conversation.

Such a row either starts a conversation, at a steady rate and with a typical size, or follows a turn
that nothing else continued, after a typical gap and with a typical growth. Growth is known from
the certain links. The rest is a Hawkes process, which expectation-maximization fits to the log.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sim.arrays import Bools, Floats, Ints, argsort_stable, expand_counts, mark_run_starts
from sim.groups import broadcast_min, combine_keys, rank_keys
from sim.logs.inference.bills import Bills
from sim.units import HOUR, MINUTE
from sim.workload import NONE

_GAP_EDGES_US = np.array([0, 1, 5, 7, 10, 15, 22, 30, 45, 60, 85, 120]) * MINUTE
"""Bin edges. Longer gaps exceed any TTL that these links could inform."""
_MAX_CANDIDATES = 12
"""For each row, hour and growth band. Where there are more, an even sample represents them."""
_MAX_BINS, _EM_ITERATIONS, _MATCHING_ROUNDS = 24, 60, 8
_PROPAGATION_ROUNDS = 10
_MIN_PROBABILITY = 1e-4
_OUTLIER_SHARE = 0.02
"""The share of growth that is unlike any observed."""


class Resumes(NamedTuple):
    rows: Ints
    sources: Ints
    """The row that each of `rows` continues."""
    error_probability: Floats
    """For every row of the log, the probability that linking it, or not, was wrong."""


@dataclass(frozen=True)
class _Histogram:
    """Bins that hold equal shares of a sample of integers."""

    edges: Ints

    @classmethod
    def from_sample(cls, sample: Ints) -> "_Histogram":
        bin_count = min(_MAX_BINS, int(np.sqrt(len(sample))))
        edges = np.quantile(sample, np.linspace(0, 1, bin_count + 1), method="nearest")
        point_masses = edges[1:][np.diff(edges) == 0]  # each gets a separate bin
        return cls(np.unique(np.concatenate([edges[:-1], point_masses + 1, edges[-1:] + 1])))

    def find_bins(self, values: Ints) -> Ints:
        """Return the bin of each value. The first and last bins are outside the sample's range."""
        return np.searchsorted(self.edges, values, side="right")

    def compute_density(self, bins: Ints, weights: Floats | None = None) -> Floats:
        """Return the weighted count of `bins` per unit of width, for each bin."""
        widths = np.concatenate([[np.inf], np.diff(self.edges), [np.inf]])
        density: Floats = np.bincount(bins, weights, len(widths)) / widths
        return density


def infer_resumes(bills: Bills, partition: Ints, previous: Ints, is_ambiguous: Bools) -> Resumes:
    """Return likely links for the rows that are `is_ambiguous` and have no `previous` turn."""
    time_us, error_probability = bills.calls.time, np.zeros(len(bills))
    is_writer = is_ambiguous & (bills.cached > bills.calls.read)
    rows = np.flatnonzero(is_writer & (previous == NONE))
    if not (len(rows) and len(linked_rows := np.flatnonzero(previous != NONE))):
        return Resumes(rows[:0], rows[:0], error_probability)
    is_tail = is_writer.copy()
    is_tail[previous[linked_rows]] = False
    tails, total_tokens = np.flatnonzero(is_tail), bills.prompt + bills.calls.output
    growth = bills.prompt[linked_rows] - total_tokens[previous[linked_rows]]
    low, median, upper, high = np.quantile(growth, [0.002, 0.5, 0.9, 0.998], method="nearest")
    # Likely growth has separate narrow bands, so that unlikely pairs do not displace it.
    band_edges = np.unique([min(low, 0), median + 1, upper + 1, 3 * max(high, 0) + 1])

    row_index, sources, weights = _sample_candidates(bills, partition, rows, tails, band_edges)
    histogram = _Histogram.from_sample(growth)
    density = histogram.compute_density(histogram.find_bins(growth)) / len(growth)
    pair_growth = bills.prompt[rows[row_index]] - total_tokens[sources]
    pair_density = density[histogram.find_bins(pair_growth)]
    outlier_density = _OUTLIER_SHARE / (band_edges[-1] - band_edges[0])
    likelihood = weights * ((1 - _OUTLIER_SHARE) * pair_density + outlier_density)
    gap_bin = np.searchsorted(_GAP_EDGES_US, time_us[rows[row_index]] - time_us[sources]) - 1
    # A turn that a longer TTL kept is linked already, so each tier has its own rate of resumes.
    gap_bin += (len(_GAP_EDGES_US) - 1) * bills.end_tier[sources]
    exposure_us = HOUR * len(np.unique(combine_keys(partition[rows], time_us[rows] // HOUR)))
    # Each prefix id has its own size, and first prompts are alike only after it.
    shortest = broadcast_min(rank_keys(bills.calls.prefix[rows] + 1), bills.prompt[rows])
    pair_probability = _fit_link_probabilities(
        bills.prompt[rows] - shortest,
        row_index,
        likelihood,
        gap_bin,
        np.bincount(bills.end_tier[tails], minlength=1),
        exposure_us,
    )

    pair_probability = _exclude_rival_links(row_index, sources, pair_probability, len(tails))

    error_probability[rows] = np.bincount(row_index, pair_probability, len(rows))
    resume_probability = error_probability[rows]
    row_index, sources = _sample_links(row_index, sources, pair_probability, resume_probability)
    error_probability[rows[row_index]] = 1 - resume_probability[row_index]
    return Resumes(rows[row_index], sources, error_probability)


def _sample_candidates(
    bills: Bills, partition: Ints, rows: Ints, tails: Ints, band_edges: Ints
) -> tuple[Ints, Ints, Floats]:
    """Return pairs of an index into `rows` and one of `tails`, and each pair's sampling weight."""
    time_us, prompt = bills.calls.time, bills.prompt
    tail_tokens = prompt[tails] + bills.calls.output[tails]
    hour_count, band_count = _GAP_EDGES_US[-1] // HOUR + 1, len(band_edges) - 1
    query_rows, hours_back = np.repeat(rows, hour_count), np.tile(np.arange(hour_count), len(rows))
    hour = (time_us - time_us[0]) // HOUR + hour_count
    bucket = rank_keys(
        combine_keys(
            np.append(partition[tails], partition[query_rows]),
            np.append(hour[tails], hour[query_rows] - hours_back),
        )
    )
    stride = int(max(tail_tokens.max(initial=0), prompt.max())) + 2
    keys = bucket[: len(tails)] * stride + tail_tokens
    order = np.argsort(keys)
    token_edges = np.clip(prompt[query_rows, None] - band_edges + 1, 0, stride - 1)
    bounds = np.searchsorted(keys[order], bucket[len(tails) :, None] * stride + token_edges)
    starts, counts = bounds[:, 1:].ravel(), -np.diff(bounds).ravel()
    sample_sizes = np.minimum(counts, _MAX_CANDIDATES)
    query, offset = expand_counts(sample_sizes)
    weights = counts[query] / sample_sizes[query]
    sources = tails[order[starts[query] + ((offset + 0.5) * weights).astype(np.int64)]]
    row_index = query // (hour_count * band_count)
    targets = rows[row_index]
    gap_us, is_longer = time_us[targets] - time_us[sources], prompt[targets] > prompt[sources]
    is_valid = (gap_us > 0) & (gap_us <= _GAP_EDGES_US[-1]) & is_longer
    # Where the shared prefix outlasts the history, a resumed turn still reads that prefix.
    end_us, shared_us = (bills.get_retention_us(is_end)[sources] for is_end in (True, False))
    is_valid &= (bills.calls.read[targets] > 0) | (gap_us <= end_us) | (gap_us > shared_us)
    return row_index[is_valid], sources[is_valid], weights[is_valid]


def _fit_link_probabilities(
    prompt: Ints,
    row_index: Ints,
    likelihood: Floats,
    gap_bin: Ints,
    tail_counts: Ints,
    exposure_us: int,
) -> Floats:
    """Return the probability that each candidate pair is a link.

    `prompt` is by row, and `tail_counts` by tier. `gap_bin` counts on through the tiers.
    """
    histogram = _Histogram.from_sample(prompt)
    prompt_bin = histogram.find_bins(prompt)
    bin_exposures = np.outer(np.maximum(tail_counts, 1.0), np.diff(_GAP_EDGES_US)).ravel()
    bin_count = len(bin_exposures)
    # Pairs matter only through their sum for each row and gap bin.
    table = np.bincount(row_index * bin_count + gap_bin, likelihood, len(prompt) * bin_count)
    table = table.reshape(len(prompt), bin_count)
    start_probability = np.full(len(prompt), 0.5)
    next_hazard = np.tile(0.5 / (len(_GAP_EDGES_US) - 1) / np.diff(_GAP_EDGES_US), len(tail_counts))
    for _ in range(_EM_ITERATIONS):
        hazard = next_hazard
        start_density = histogram.compute_density(prompt_bin, start_probability)[prompt_bin]
        start_rate = start_density / exposure_us + 1e-100
        total_rate = start_rate + table @ hazard
        start_probability = start_rate / total_rate
        next_hazard = hazard * (1 / total_rate @ table) / bin_exposures
    probability: Floats = likelihood * hazard[gap_bin] / total_rate[row_index]
    return probability


def _exclude_rival_links(
    row_index: Ints, sources: Ints, probability: Floats, tail_count: int
) -> Floats:
    """Return each pair's `probability`, given that a turn has one successor at most.

    This is belief propagation on the matching. Each message is what the pair's rivals leave it.
    """
    start_probability = 1 - np.bincount(row_index, probability)[row_index]
    end_probability = max(1 - probability.sum() / max(tail_count, 1), _MIN_PROBABILITY)
    odds = probability / np.maximum(start_probability, _MIN_PROBABILITY) / end_probability
    to_row = odds
    for _ in range(_PROPAGATION_ROUNDS):
        to_source = odds / (1 + np.bincount(row_index, to_row)[row_index] - to_row)
        to_row = odds / (1 + np.bincount(sources, to_source)[sources] - to_source)
    exclusive: Floats = to_row / (1 + np.bincount(row_index, to_row)[row_index])
    return exclusive


def _sample_links(
    row_index: Ints, sources: Ints, pair_probability: Floats, resume_probability: Floats
) -> tuple[Ints, Ints]:
    """Return a random matching of the pairs. Taking the likeliest would favour short gaps."""
    rng = np.random.default_rng(0)
    is_resume = rng.random(len(resume_probability)) < resume_probability
    pairs = np.flatnonzero(is_resume[row_index] & (pair_probability > _MIN_PROBABILITY))
    pairs = pairs[np.argsort(rng.exponential(size=len(pairs)) / pair_probability[pairs])]
    rounds = [pairs[:0]]
    while len(pairs) and len(rounds) <= _MATCHING_ROUNDS:
        matched = pairs
        for column in (row_index, sources):
            order = argsort_stable(column[matched])
            matched = matched[np.sort(order[mark_run_starts(column[matched[order]])])]
        rounds.append(matched)
        is_row_matched = np.isin(row_index[pairs], row_index[matched])
        pairs = pairs[~is_row_matched & ~np.isin(sources[pairs], sources[matched])]
    pairs = np.concatenate(rounds)
    return row_index[pairs], sources[pairs]
