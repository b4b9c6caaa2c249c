"""The sizes and gaps of a class: turns, growth, compaction and stray misses."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from propcache.api import cached_property

from sim import limits
from sim.analysis.policy_run import PolicyRun
from sim.arrays import Bools, Floats, Ints
from sim.rules import DEFAULT_FIRST_TOKEN_DELAY_US
from sim.studies.fit.classes import LogClass
from sim.studies.fit.summaries import (
    round_share,
    round_tokens,
    summarize_gaps,
    summarize_lengths,
    summarize_sizes,
)
from sim.studies.fit.threads import Threads
from sim.traffic import Empirical, as_distribution
from sim.traffic.compaction import SHRINK_RATIO


class RequestFitter:
    """Fits the requests of each class. `run` is the log under the longest of `ttls_us`."""

    def __init__(self, run: PolicyRun, ttls_us: Sequence[int]) -> None:
        self._run, self._ttls_us = run, ttls_us
        self._workload, self._index = run.traffic.workload, run.traffic.index

    def fit_class(self, log_class: LogClass, prefix_tokens: float) -> dict[str, Any]:
        """Return the keywords of `Traffic` that describe what follows `prefix_tokens`."""
        threads, prompt = log_class.threads, self._workload.prompt
        keywords = {"output_tokens": summarize_sizes(self._workload.output[threads.rows])}
        previous_rows, next_rows = threads.turn_pairs
        if not (log_class.marks_end and len(next_rows)):
            shared = np.repeat(threads.shared, threads.turn_counts)
            return keywords | {
                "input_tokens": _fit_inputs(prompt[threads.rows], shared, prefix_tokens),
                "breakpoint_on_tail": log_class.marks_end,
                "stray_misses": self._measure_stray_share(
                    threads.rows, self._run.result.output.read
                ),
            }
        is_compacted = prompt[next_rows] < SHRINK_RATIO * prompt[previous_rows]
        first_prompt = prompt[threads.first_rows]
        keywords |= {
            "first_input_tokens": _fit_inputs(first_prompt, threads.shared, prefix_tokens),
            "turns": summarize_lengths(np.minimum(threads.turn_counts, limits.MAX_TURNS)),
            "gap": self._fit_gaps(threads, is_compacted),
            "stray_misses": self._measure_stray_share(next_rows, self._unexpired_tokens),
        }
        if not is_compacted.all():
            keywords |= _fit_growth(threads, ~is_compacted)
        if is_compacted.any():
            input_tokens = as_distribution(keywords.get("input_tokens", 0)).average
            keywords |= _fit_compaction(threads, is_compacted, prefix_tokens + input_tokens)
        return keywords

    @cached_property
    def _unexpired_tokens(self) -> Ints:
        """For each request, the tokens up to the end of its last segment that had not expired."""
        segments, tokens = self._run.result.get_segments(), self._run.result.output.read.copy()
        np.maximum.at(tokens, segments.request, segments.reusable_end * ~segments.has_expired)
        return tokens

    @cached_property
    def _prefix_idle_us(self) -> Ints:
        prefixes = self._index.prefixes
        return prefixes.find_max_by_request(prefixes.gaps.since_previous)

    def _fit_gaps(self, threads: Threads, is_compacted: Bools) -> Empirical | float:
        """Return the gaps between turns, each weighted by the tokens that an expiry would lose.

        Those are the history, and the prefix as far as no other thread keeps it warm.
        """
        workload, (previous_rows, next_rows) = self._workload, threads.turn_pairs
        gaps_us = workload.time[next_rows] - workload.time[previous_rows]
        if workload.billed:  # a turn waits for the previous reply, whatever the timestamps say
            delay_us = max(self._index.cache.first_token_delay_us, DEFAULT_FIRST_TOKEN_DELAY_US)
            gaps_us = np.maximum(gaps_us, delay_us)
        reusable = np.minimum(workload.prompt[previous_rows], workload.prompt[next_rows])
        reusable *= ~is_compacted
        history = np.maximum(reusable - np.repeat(threads.shared, threads.turn_counts - 1), 0)
        idle_share = np.average(
            self._prefix_idle_us[next_rows] >= gaps_us,
            weights=np.minimum(gaps_us, np.quantile(gaps_us, 0.99)) + 1,
        )
        weights: Floats = history + idle_share * (reusable - history) + 1
        return summarize_gaps(gaps_us, weights, self._ttls_us)

    def _measure_stray_share(self, rows: Ints, readable_tokens: Ints) -> float:
        """Return the share of `readable_tokens` that the requests `rows` did not read."""
        readable = readable_tokens[rows]
        is_cacheable = readable >= self._index.min_tokens[rows]
        readable = self._index.cache.rules.round_reads(readable) * is_cacheable
        missed = np.maximum(readable - self._run.usage.read[rows], 0)
        return round_share(missed.sum() / max(readable.sum(), 1))


def _fit_inputs(prompt: Ints, shared: Ints, prefix_tokens: float) -> Empirical | float:
    """Return the tokens after `shared`, scaled to keep the mean prompt with `prefix_tokens`."""
    return summarize_sizes(prompt - shared, float(prompt.mean()) - prefix_tokens)


def _fit_growth(threads: Threads, is_extension: Bools) -> dict[str, Any]:
    workload = threads.workload
    previous_rows, next_rows = (rows[is_extension] for rows in threads.turn_pairs)
    growth = workload.prompt[next_rows] - workload.prompt[previous_rows]
    output = workload.output[previous_rows]
    mean_output = float(workload.output[threads.rows].mean())
    mean_growth = max(float(growth.mean()), 0)
    # Reasoning is billed as output, and may be omitted from the next prompt.
    mean_kept = min(float(np.minimum(np.maximum(growth, 0), output).mean()), mean_growth)
    keeps_all = mean_kept >= 0.9 * output.mean() and mean_growth >= mean_output
    kept_share = 1 if keeps_all else min(round(mean_kept / mean_output, 2), 1)
    inputs = growth - np.rint(kept_share * output).astype(np.int64)
    mean_input = mean_growth - kept_share * mean_output
    return {"output_kept": kept_share, "input_tokens": summarize_sizes(inputs, mean_input)}


def _fit_compaction(threads: Threads, is_compacted: Bools, other_tokens: float) -> dict[str, int]:
    """Return the limit that compacts `threads` as often as the log did, and the summary's size.

    `other_tokens` is what a compacted prompt holds besides the summary.
    """
    prompt, (previous_rows, next_rows) = threads.workload.prompt, threads.turn_pairs
    sizes_before = prompt[previous_rows[is_compacted]]
    mean_after = float(prompt[next_rows[is_compacted]].mean())
    thread_index = np.repeat(np.arange(len(threads)), threads.turn_counts - 1)
    growth = (prompt[next_rows] - prompt[previous_rows]) * ~is_compacted
    uncompacted = prompt[threads.first_rows] + np.bincount(thread_index, growth, len(threads))
    min_limit = max(np.median(sizes_before), max(mean_after, other_tokens) / SHRINK_RATIO)
    options = np.geomspace(min_limit, max(min_limit, prompt[threads.rows].max()), 40)
    uncompacted = uncompacted[uncompacted > min_limit]
    counts = [
        np.ceil(np.maximum(uncompacted - limit, 0) / (limit - mean_after)).sum()
        for limit in options
    ]
    return {
        "compact_at": round_tokens(options[np.abs(np.array(counts) - len(sizes_before)).argmin()]),
        "compact_to": round_tokens(mean_after - other_tokens),
        "compact_summary": 0,  # a log omits the summary call, or has it as one of the turns
    }
