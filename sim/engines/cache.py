"""The prompt cache. Rule numbers, such as M5, refer to docs/provider-rules.md."""

import math
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import NamedTuple

import msgspec

from sim.errors import InputError
from sim.prompt import Block, check_blocks, check_count, compute_positions, find_breakpoints
from sim.rules import CLAUDE, CacheRules, Tier
from sim.units import SECOND

_Layout = list[tuple[int, Tier | None]]
"""Each block's lookback position, and the tier of its breakpoint."""
_MAX_CACHED_LAYOUTS = 256


class CacheSegment(msgspec.Struct, frozen=True, gc=False):
    """A prefix of a prompt, at whose end the cache may hold an entry."""

    key: Hashable
    tokens: int
    """From the start of the prompt."""
    position: int
    """As the lookback counts it."""
    tier: Tier | None = None
    """That of the request's breakpoint here, if it has one."""


class Tokens(NamedTuple):
    """How one prompt was billed."""

    read: int
    written: dict[str, int]
    uncached: int


class _Entry(msgspec.Struct, gc=False):
    readable_at: int
    expires_at: int
    tier: Tier


class PromptCache:
    """A provider's cache, driven one request at a time.

    >>> cache = PromptCache(minimum=512)
    >>> cache.send(0, [Block("system", 10_000, "5m"), Block("first question", 50)])
    Tokens(read=0, written={'5m': 10000}, uncached=50)
    >>> cache.send(60, [Block("system", 10_000, "5m"), Block("second question", 50)])
    Tokens(read=10000, written={}, uncached=50)
    """

    def __init__(
        self, rules: CacheRules = CLAUDE, *, minimum: int = 512, first_token: float = 2.0
    ) -> None:
        """`minimum` is the shortest cacheable prefix in tokens. `first_token` is in seconds."""
        check_count("minimum", minimum)
        if not _is_finite_seconds(first_token) or first_token < 0:
            raise InputError(f"first_token is seconds from 0 up, not {first_token!r}.")
        self.rules = rules
        self.minimum = minimum
        self._delay_us = round(first_token * SECOND)
        self._lookback = rules.lookback or math.inf
        self._entries: dict[Hashable, _Entry] = {}
        self._prefix_ids: dict[tuple[Hashable, Hashable], int] = {}
        self._tiers = {tier.name: tier for tier in rules.tiers}
        self._layouts: dict[Hashable, _Layout] = {}
        self._last_time = -math.inf

    def send(
        self,
        time: float,
        blocks: Sequence[Block],
        *,
        automatic: str | None = None,
        model: str = "",
        workspace: str = "",
    ) -> Tokens:
        """Bill a request that starts at `time` seconds. Raise InputError if the API rejects it.

        `automatic` is the TTL of a top-level `cache_control`, or the retention of a cache that
        takes no breakpoints.
        """
        if not _is_finite_seconds(time):
            raise InputError(f"A request's time is a finite number of seconds, not {time!r}.")
        check_blocks(blocks)
        layout = self._get_layout(blocks, automatic)
        if time < self._last_time:
            raise InputError(
                f"A request at {time} s follows one at {self._last_time} s. Sort them."
            )
        self._last_time = time

        segments, tier_ends, total = [], {}, 0
        key: Hashable = (model, workspace)  # M6, M16
        for block, (position, tier) in zip(blocks, layout, strict=True):
            key = self._prefix_ids.setdefault((key, block.id), len(self._prefix_ids))
            total += block.tokens
            if total >= self.minimum:  # M12
                segments.append(CacheSegment(key, total, position, tier))
                if tier:
                    tier_ends[tier.name] = total

        step = self.rules.read_step
        covered = read = self.serve_request(round(time * SECOND), segments) // step * step
        written = {}
        for name in reversed(self._tiers):  # M11
            if tier_ends.get(name, 0) > covered:
                written[name], covered = tier_ends[name] - covered, tier_ends[name]
        return Tokens(read, written, total - covered)

    def serve_request(
        self, now: int, segments: Sequence[CacheSegment], *, dry_run: bool = False
    ) -> int:
        """Return the tokens that a request reads at `now` microseconds, and refresh and write.

        `segments` are in prompt order, and need only include those that could have an entry. The
        longest entry that a breakpoint finds is read.
        """
        entries, rules = self._entries, self.rules
        read = max_ttl_us = 0
        lookback_limit, longest_tier = math.inf, None
        for segment in reversed(segments):
            tier = segment.tier
            min_visible_ttl_us = max_ttl_us if rules.longer_hides else 0  # M21
            if tier:
                lookback_limit = segment.position - self._lookback  # M8
                if tier.ttl_us >= max_ttl_us:
                    longest_tier, max_ttl_us = tier, tier.ttl_us
                    if rules.longer_rewrites:
                        min_visible_ttl_us = max_ttl_us
                else:
                    tier = longest_tier  # a longer write covers the breakpoints before it
            entry = entries.get(segment.key)
            if entry is None or entry.expires_at < now:
                if rules.chained:
                    read = 0
                if tier and not dry_run:  # M7
                    entries[segment.key] = _Entry(now + self._delay_us, now + tier.ttl_us, tier)
                continue
            held_tier, is_readable = entry.tier, entry.readable_at <= now  # M5
            if not is_readable:
                if rules.chained:
                    read = 0
            elif (
                segment.tokens > read
                and segment.position > lookback_limit
                and held_tier.ttl_us >= min_visible_ttl_us
            ):
                read = segment.tokens
            if dry_run:
                continue
            if read and held_tier.refreshes:  # M3, M19
                if not (longest_tier and rules.renews_as_asked and max_ttl_us < held_tier.ttl_us):
                    entry.expires_at = now + held_tier.ttl_us
                elif entry.expires_at < now + max_ttl_us:
                    entry.tier, entry.expires_at = longest_tier, now + max_ttl_us
            if tier and not (read and is_readable):
                # A second writer extends the expiry, but makes nothing readable sooner.
                entry.tier = tier if tier.ttl_us > held_tier.ttl_us else held_tier
                entry.expires_at = max(entry.expires_at, now + tier.ttl_us)
        return read

    def remove_entry(self, key: Hashable) -> None:
        self._entries.pop(key, None)

    def clear(self) -> None:
        """Remove every entry, as a change of model or a failover does."""
        self._entries.clear()

    def _get_layout(self, blocks: Sequence[Block], automatic: str | None) -> _Layout:
        """Return the layout of `blocks`. It is memoized, since most prompts repeat one."""
        shape = automatic, *[(block.ttl, block.type) for block in blocks]
        if (layout := self._layouts.get(shape)) is None:
            ttls = dict(find_breakpoints(blocks, automatic, self.rules))
            if (default := self._tiers[automatic] if automatic else self.rules.tiers[0]).automatic:
                ttls = dict.fromkeys(range(len(blocks)), default.name) | ttls
            tiers = (self._tiers.get(ttls.get(index, "")) for index in range(len(blocks)))
            if len(self._layouts) >= _MAX_CACHED_LAYOUTS:
                self._layouts.clear()
            layout = self._layouts[shape] = list(zip(compute_positions(blocks), tiers, strict=True))
        return layout


def _is_finite_seconds(value: object) -> bool:
    return isinstance(value, Real) and math.isfinite(float(value) * SECOND)
