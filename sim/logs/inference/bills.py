"""What each bill shows directly: how much of the prompt was cached, and in which tier."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np

from sim.arrays import Bools, Ints, make_constant, take_rows
from sim.groups import combine_keys, find_nearest_known_rows, rank_keys
from sim.logs.log import UNSTATED, Calls
from sim.logs.selection import take_calls
from sim.policy import Ping
from sim.rules import CacheRules
from sim.units import SECOND
from sim.workload import NONE

MAX_WRITE_DELAY_US = 10 * SECOND
"""A write may not be readable for this long, so an earlier miss is not evidence."""
MAX_FRAMING_TOKENS = 16
"""More uncached tokens than this are content after a breakpoint, and not the API's framing."""


class PingPolicy(NamedTuple):
    """The extra requests that a client sends."""

    shared: Ping | None = None
    end: Ping | None = None
    prewarm: bool = False
    counts_by_size: Mapping[int, int] = {}
    """The pings to shared prefixes, by their tokens."""


@dataclass(frozen=True, eq=False)
class Bills:
    """A row for each call. A tier is an index into the tiers of the row's model."""

    calls: Calls
    written: dict[str, Ints]
    prompt: Ints
    cached: Ints
    """Tokens up to the last breakpoint, or 0 if nothing was cached."""
    hides_writes: Bools
    """The model's writes are not reported, so the whole prompt counts as `cached`."""
    read_step: Ints
    """Reads are multiples of this many tokens."""
    scope: Ints
    """Model and workspace. Only rows with one scope can read one another's entries."""
    cohort: Ints
    """Scope and traffic class. Rows of one cohort probably come from the same code."""
    phase: Ints
    """1 from a stated change of policy on, and otherwise 0. Each phase has its own policies."""
    end_tier: Ints
    shared_tier: Ints
    shared_end: Ints
    """The tokens after which a shorter TTL follows a longer one in this prompt, or 0."""
    ttl_table_us: Ints
    """By model and tier."""
    ping_policies: Mapping[int, PingPolicy] = field(default_factory=dict)
    """By `policy_scope`, for those whose keep-alive requests were taken out of the rows."""
    shared_ping_us: Ints | int = 0
    end_ping_us: Ints | int = 0
    """For how long those pinged each row's prefix, and its last entry."""

    def __len__(self) -> int:
        return len(self.prompt)

    @property
    def policy_scope(self) -> Ints:
        return _split_by_phase(self.scope, self.phase)

    @property
    def policy_cohort(self) -> Ints:
        return _split_by_phase(self.cohort, self.phase)

    def get_ttls_us(self, tier: Ints) -> Ints:
        return self.ttl_table_us[self.calls.model.codes, tier]

    def get_retention_us(self, is_end: bool) -> Ints:
        """Return how long each row's last entry, or else its prefix, lasts with its pings."""
        ttl_us = self.get_ttls_us(self.end_tier if is_end else self.shared_tier)
        return ttl_us + (self.end_ping_us if is_end else self.shared_ping_us)

    def take_rows(self, rows: Ints) -> "Bills":
        names = {column.name for column in fields(self)} - {"ttl_table_us"}
        columns: dict[str, Any] = {
            n: c[rows] for n in names if isinstance(c := getattr(self, n), np.ndarray)
        }
        written = {name: tokens[rows] for name, tokens in self.written.items()}
        return replace(self, calls=take_calls(self.calls, rows), written=written, **columns)

    def has_read(self, rows: Ints, tokens: Ints) -> Bools:
        """Return whether `rows` read `tokens`, less the last few that a blockwise cache omits."""
        return self.calls.read[rows] >= tokens - 4 * (take_rows(self.read_step, rows) - 1)


def build_bills(
    calls: Calls, rules: Sequence[CacheRules], changed_at_us: int | None = None
) -> Bills:
    """Return the bills of `calls`. `rules` has one entry for each model.

    `changed_at_us` is the time at which the client's policy may have changed.
    """
    model, written = calls.model.codes, _map_writes_to_sold_tiers(calls, rules)
    write = sum(written.values(), np.zeros_like(calls.read))
    prompt = calls.uncached + calls.read + write
    hides_writes = _mark_models_hiding_writes(calls, rules, write)[model]
    scope = rank_keys(combine_keys(model, calls.workspace))
    cohort = rank_keys(combine_keys(scope, calls.traffic_class.codes))
    phase = make_constant(0, len(calls))
    if changed_at_us is not None:
        phase = (calls.time >= changed_at_us).astype(np.int64)
    policy_cohort = _split_by_phase(cohort, phase)
    shortest_tier, longest_tier, shortest_write = _find_written_tiers(model, rules, written)

    # A request that wrote nothing is assumed to use the same TTL as its neighbours.
    end_tier = shortest_tier
    for keys in (combine_keys(policy_cohort, calls.conversation), policy_cohort, cohort):
        if (is_unknown := end_tier == NONE).any():
            end_tier = np.append(end_tier, NONE)[find_nearest_known_rows(keys, ~is_unknown)]
    end_tier = shared_tier = np.maximum(end_tier, 0)
    if (is_mixed := longest_tier > shortest_tier).any():
        is_informative = is_mixed | ((calls.read == 0) & (longest_tier == 0))
        nearest_rows = find_nearest_known_rows(policy_cohort, is_informative)
        shared_tier = np.maximum(end_tier, np.append(longest_tier, 0)[nearest_rows])

    ttls_us = [[tier.ttl_us for tier in cache.tiers] for cache in rules]
    tier_count = max(map(len, ttls_us))
    return Bills(
        calls=calls,
        written=written,
        prompt=prompt,
        cached=np.where(hides_writes, prompt, calls.read + write),
        hides_writes=hides_writes,
        read_step=np.array([cache.read_step for cache in rules])[model],
        scope=scope,
        cohort=cohort,
        phase=phase,
        end_tier=end_tier,
        shared_tier=shared_tier,
        shared_end=(calls.read + write - shortest_write) * is_mixed,
        ttl_table_us=np.array([np.pad(row, (0, tier_count - len(row)), "edge") for row in ttls_us]),
    )


def _split_by_phase(keys: Ints, phase: Ints) -> Ints:
    return 2 * keys + phase


def _map_writes_to_sold_tiers(calls: Calls, rules: Sequence[CacheRules]) -> dict[str, Ints]:
    """Return the writes by tier. `UNSTATED` and unsold tiers map to the model's shortest TTL."""
    written: dict[str, Ints] = {}
    for name, tokens in calls.written.items():
        sold_names = [
            name
            if name != UNSTATED and any(tier.name == name for tier in cache.tiers)
            else cache.tiers[0].name
            for cache in rules
        ]
        for sold_name in dict.fromkeys(sold_names):
            is_in_tier = (np.array(sold_names) == sold_name)[calls.model.codes]
            written[sold_name] = written.get(sold_name, 0) + tokens * is_in_tier
    return {name: tokens for name, tokens in written.items() if tokens.any()}


def _mark_models_hiding_writes(calls: Calls, rules: Sequence[CacheRules], write: Ints) -> Bools:
    """Return whether each model writes without reporting it, as reads of many sizes imply."""
    hides_writes = np.array([cache.tiers[0].automatic for cache in rules])
    total_writes = np.bincount(calls.model.codes, write, len(rules))
    for model in np.flatnonzero(~hides_writes & (total_writes == 0)):
        reads = calls.read[(calls.model.codes == model) & (calls.read > 0)]
        hides_writes[model] = len(np.unique(reads)) > max(2, len(reads) // 5)
    return hides_writes


def _find_written_tiers(
    model: Ints, rules: Sequence[CacheRules], written: dict[str, Ints]
) -> tuple[Ints, Ints, Ints]:
    """Return the shortest and longest tier that each row wrote, and its tokens in the shortest."""
    shortest = longest = np.full(len(model), NONE)
    shortest_write = np.zeros(len(model), dtype=np.int64)
    tier_indexes = [{tier.name: index for index, tier in enumerate(cache.tiers)} for cache in rules]
    for name, tokens in written.items():
        tier_by_model = np.array([indexes.get(name, NONE) for indexes in tier_indexes])
        tier = np.where(tokens > 0, tier_by_model[model], NONE)
        is_shorter = (tier != NONE) & ((shortest == NONE) | (tier < shortest))
        shortest, longest = np.where(is_shorter, tier, shortest), np.maximum(longest, tier)
        shortest_write = np.where(is_shorter, tokens, shortest_write)
    return shortest, longest, shortest_write
