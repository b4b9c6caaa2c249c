"""The requests of one traffic class: their times, token counts and routing."""

import zlib
from collections.abc import Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator, SeedSequence

from sim.arrays import Bools, Ints, make_constant, mark_run_starts, take_rows
from sim.traffic.chains import Chains, draw_chains
from sim.traffic.classes import EVERY_REQUEST, Layer, Traffic
from sim.traffic.columns import add_columns
from sim.traffic.compaction import Compaction, Turns, compact_turns
from sim.traffic.distributions import (
    Distribution,
    ValueOrDistribution,
    as_distribution,
    draw_indexes,
)
from sim.traffic.spec import to_microseconds
from sim.workload import NONE

Seed = int | Sequence[int]


class LayerTexts(NamedTuple):
    """Which text of one layer each row has."""

    layer: Layer
    variant: Ints
    version: Ints
    tokens: Ints

    def take_rows(self, rows: Ints) -> "LayerTexts":
        return LayerTexts(self.layer, *(take_rows(column, rows) for column in self[1:]))


class ClassRequests(NamedTuple):
    traffic: Traffic
    columns: dict[str, Any]
    """Workload columns. Ids start at zero in each class."""
    texts: list[list[LayerTexts]]
    """By layer, the texts as stated and then under each of the layer's `alternatives`."""

    @property
    def row_count(self) -> int:
        return len(self.columns["time"])

    def get_texts(self, alternative_index: int | None) -> list[LayerTexts]:
        """Return the texts of each layer: under that alternative if it has one, else as stated."""
        index = 0 if alternative_index is None else alternative_index + 1
        return [options[index if index < len(options) else 0] for options in self.texts]


def draw_requests(traffic: Traffic, seed: Seed, start: int, end: int) -> ClassRequests:
    """Return the requests in [`start`, `end`), and the preceding turn of each conversation."""
    sampler = _ColumnSampler(traffic, seed)
    rng = sampler.make_rng("times")
    if traffic.turns is None:
        return _draw_one_shot_requests(sampler, *traffic.process.draw_arrivals(rng, start, end))
    turns, gap = as_distribution(traffic.turns), as_distribution(traffic.gap or 0)
    chains = draw_chains(traffic.process, turns, gap, rng, start, end)
    return _draw_conversations(sampler, chains, start, end)


class _ColumnSampler(NamedTuple):
    """A sampler with a random stream per column, so that changing one column affects no other."""

    traffic: Traffic
    seed: Seed

    def make_rng(self, stream_name: str) -> Generator:
        """Return the generator for `stream_name`. Renaming a stream changes seeded results."""
        key = [zlib.crc32(name.encode()) for name in (self.traffic.name, stream_name)]
        return np.random.default_rng(SeedSequence(self.seed, spawn_key=key))

    def draw_counts(self, field_name: str, size: int, minimum: int = 0) -> Ints:
        """Return `size` values of the Traffic field `field_name`."""
        value: ValueOrDistribution = getattr(self.traffic, field_name)
        if isinstance(value, Distribution):
            return value.draw_counts(self.make_rng(field_name), size, minimum)
        return make_constant(int(value), size)

    def draw_variants(self, layer: Layer, size: int) -> Ints:
        if layer.variants == 1:
            return make_constant(0, size)
        rng = self.make_rng(f"variant of {layer.key}")
        if layer.zipf:
            return draw_indexes(rng, layer.shares, size)
        return rng.integers(layer.variants, size=size)

    def draw_texts(self, layer: Layer, times: Ints, burst_index: Ints | None) -> list[LayerTexts]:
        """Return the texts of the arrivals at `times`, as stated and under each alternative."""
        draw_index = burst_index if layer.per_burst else None
        draw_count = len(times) if draw_index is None else int(draw_index.max(initial=-1)) + 1
        options = [layer, *map(layer.apply_alternative, range(len(layer.alternatives)))]
        variants = [self.draw_variants(layer, draw_count)]
        for other in options[1:]:
            rng = self.make_rng(f"alternative of {layer.key}")
            variants.append(_couple_variants(layer, other, variants[0], rng))
        if draw_index is not None:
            variants = [take_rows(column, draw_index) for column in variants]
        tokens = take_rows(layer.sizes, variants[0])
        return [
            LayerTexts(option, variant, _compute_versions(option, times), tokens)
            for option, variant in zip(options, variants, strict=True)
        ]

    def draw_prefixes(
        self, times: Ints, burst_index: Ints | None
    ) -> tuple[list[list[LayerTexts]], Ints]:
        """Return the texts by layer, and the prefix tokens, of the arrivals at `times`."""
        texts = [self.draw_texts(layer, times, burst_index) for layer in self.traffic.prefix]
        tokens = [options[0].tokens for options in texts] or [make_constant(0, len(times))]
        return texts, reduce(add_columns, tokens)

    def draw_workspaces(self, size: int) -> Ints:
        if self.traffic.workspaces == 1:
            return make_constant(0, size)
        return self.make_rng("workspaces").integers(self.traffic.workspaces, size=size)

    def draw_unanswered_rows(self, size: int) -> Ints:
        """Return the rows that the response cache passes on to the provider."""
        uniforms = self.make_rng("response_cache").random(size)
        return np.flatnonzero(uniforms >= self.traffic.response_cache_hit_rate)

    def draw_stray_misses(self, size: int) -> Bools:
        if not self.traffic.stray_misses:
            return np.broadcast_to(False, (size,))
        return self.make_rng("stray_misses").random(size) < self.traffic.stray_misses


def _couple_variants(layer: Layer, other: Layer, variants: Ints, rng: Generator) -> Ints:
    """Return variants of `other` at the same quantiles of popularity as `variants` of `layer`.

    One text has one size, so where the sizes of `layer` change, so does the variant of `other`.
    """
    if (other.variants, other.zipf) == (layer.variants, layer.zipf):
        return variants
    shares, other_shares = layer.shares, other.shares
    starts, other_starts = np.cumsum(shares) - shares, np.cumsum(other_shares) - other_shares
    size_starts = starts[layer.size_run_starts]
    # Each change of size replaces the nearest boundary, so that it adds no variant.
    nearest = np.searchsorted(other_starts + other_shares / 2, size_starts)
    edges = np.union1d(np.delete(other_starts, nearest[nearest < other.variants]), size_starts)
    quantiles = starts[variants] + shares[variants] * rng.random(len(variants))
    return np.searchsorted(edges, quantiles, "right") - 1


def _compute_versions(layer: Layer, times: Ints) -> Ints:
    """Return the version of `layer` at each of `times`, or 0 unless it changes periodically."""
    if layer.changes_every is None or layer.changes_every == EVERY_REQUEST:
        return make_constant(0, len(times))
    return times // to_microseconds(layer.changes_every)


def _draw_one_shot_requests(
    sampler: _ColumnSampler, time: Ints, burst_index: Ints | None
) -> ClassRequests:
    size = len(time)
    texts, prefix_tokens = sampler.draw_prefixes(time, burst_index)
    no_ids = make_constant(NONE, size)
    columns: dict[str, Any] = {
        "time": time,
        "prompt": add_columns(prefix_tokens, sampler.draw_counts("input_tokens", size)),
        "output": sampler.draw_counts("output_tokens", size),
        "context": np.arange(size) if sampler.traffic.breakpoint_on_tail else no_ids,
        "blocks": make_constant(1, size),
        "conversation": no_ids,
        "workspace": sampler.draw_workspaces(size),
        "stray": sampler.draw_stray_misses(size),
    }
    if sampler.traffic.response_cache_hit_rate:
        rows = sampler.draw_unanswered_rows(size)
        columns = {name: take_rows(column, rows) for name, column in columns.items()}
        texts = [[option.take_rows(rows) for option in options] for options in texts]
    return ClassRequests(sampler.traffic, columns, texts)


def _draw_conversations(
    sampler: _ColumnSampler, chains: Chains, start: int, end: int
) -> ClassRequests:
    traffic, (time, turn_counts, burst_index) = sampler.traffic, chains
    first_rows = np.cumsum(turn_counts) - turn_counts
    conversation = np.repeat(np.arange(len(turn_counts)), turn_counts)
    # A conversation keeps the variants and versions of its first turn.
    texts, prefix_tokens = sampler.draw_prefixes(time[first_rows], burst_index)
    all_turns = _draw_turns(sampler, time, conversation, first_rows, prefix_tokens)
    if traffic.response_cache_hit_rate:
        rows = sampler.draw_unanswered_rows(len(all_turns["time"]))
        all_turns = {name: take_rows(column, rows) for name, column in all_turns.items()}
    time, conversation = all_turns["time"], all_turns.pop("conversation")

    is_kept = (time >= start) & (time < end)
    is_kept[:-1] |= is_kept[1:] & (conversation[:-1] == conversation[1:])
    rows = np.flatnonzero(is_kept)
    columns: dict[str, Any] = {name: take_rows(column, rows) for name, column in all_turns.items()}
    conversation = conversation[rows]
    if any(layer.changes_every == EVERY_REQUEST for layer in traffic.prefix):
        columns["context"] = np.arange(len(rows))  # No prompt extends the previous one.
    else:
        columns["context"] = _number_runs(columns["context"])
    columns["conversation"] = _number_runs(conversation)
    columns["stray"] = sampler.draw_stray_misses(len(rows))
    if traffic.routing == "sticky":
        columns["workspace"] = take_rows(sampler.draw_workspaces(len(turn_counts)), conversation)
    else:
        columns["workspace"] = sampler.draw_workspaces(len(rows))
    texts = [[option.take_rows(conversation) for option in options] for options in texts]
    return ClassRequests(traffic, columns, texts)


def _draw_turns(
    sampler: _ColumnSampler, time: Ints, conversation: Ints, first_rows: Ints, prefix_tokens: Ints
) -> dict[str, Ints]:
    """Return the columns of every turn. A turn appends the previous output and a new input."""
    traffic, size = sampler.traffic, len(time)
    input_tokens = sampler.draw_counts("input_tokens", size)
    output_tokens = kept_tokens = sampler.draw_counts("output_tokens", size)
    if traffic.first_input_tokens is not None:
        input_tokens = input_tokens.copy()
        input_tokens[first_rows] = sampler.draw_counts("first_input_tokens", len(first_rows))
    if traffic.output_kept != 1:
        kept_tokens = np.rint(output_tokens * traffic.output_kept).astype(np.int64)
    # One running total over all conversations becomes the prompt sizes in place.
    tokens = np.cumsum(add_columns(input_tokens, kept_tokens))
    tokens -= kept_tokens
    tokens -= (tokens[first_rows] - input_tokens[first_rows] - prefix_tokens)[conversation]
    blocks = np.cumsum(sampler.draw_counts("blocks_per_turn", size, minimum=1))
    columns = {"time": time, "prompt": tokens, "output": output_tokens}
    columns |= {"conversation": conversation, "context": conversation, "blocks": blocks}
    if not traffic.compaction.is_enabled:
        blocks -= (blocks[first_rows] - 1)[conversation]
        return columns
    is_first = mark_run_starts(conversation)
    prefix = take_rows(prefix_tokens, conversation)
    turns = Turns(
        time,
        tokens,
        prefix,
        tokens - input_tokens - prefix,
        kept_tokens,
        is_first,
        np.roll(is_first, -1),
    )
    return _compact_columns(columns, turns, traffic.compaction)


def _compact_columns(
    columns: dict[str, Ints], turns: Turns, compaction: Compaction
) -> dict[str, Ints]:
    """Return `columns` with a context after each compaction, and a row for each summary call."""
    compacted = compact_turns(turns, compaction)
    is_context_start = turns.is_first | compacted.is_compacted
    context, blocks = np.cumsum(is_context_start) - 1, columns["blocks"]
    prompt, rows = turns.prompt - compacted.removed, compacted.summarized_rows
    blocks = blocks - (blocks[is_context_start] - 1)[context]
    columns = columns | {"prompt": prompt, "cached": prompt, "context": context, "blocks": blocks}
    calls = {name: take_rows(column, rows) for name, column in columns.items()} | {
        "time": compacted.summary_time,
        "prompt": compacted.summary_prompt,
        "output": make_constant(compaction.summary_tokens, len(rows)),
    }
    return {name: np.insert(column, rows + 1, calls[name]) for name, column in columns.items()}


def _number_runs(ids: Ints) -> Ints:
    """Return the index of each row's run of equal `ids`."""
    return np.cumsum(mark_run_starts(ids), dtype=np.int64) - 1
