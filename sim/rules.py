"""What a provider's cache offers, as plain data that the engines follow."""

import math
from dataclasses import dataclass, replace

import numpy as np

from sim.arrays import Bools, Ints
from sim.errors import InputError
from sim.units import HOUR, MINUTE, SECOND, format_duration, parse_duration

DEFAULT_FIRST_TOKEN_DELAY_US = 2 * SECOND
MAX_POLICY_LAYERS = 3
"""The shared layers that studies distinguish. A conversation's end takes the fourth breakpoint."""
PING_FILLER_TOKENS = 8
"""A one-word user message with its framing, as billed in Anthropic's pre-warming example (M17)."""


@dataclass(frozen=True)
class Tier:
    """One way of caching a prefix, such as Claude's `5m` or Gemini's `implicit`."""

    name: str
    ttl_us: int
    refreshes: bool = True
    """A read restarts the TTL."""
    automatic: bool = False
    """The provider matches any earlier prefix by itself, so breakpoints play no part."""
    ttl_range_us: tuple[int, int] | None = None
    """Set where the TTL is not guaranteed, and `ttl_us` is an assumption."""
    stored: bool = False
    """Each write also pays storage on its whole prefix, for the whole TTL."""
    hypothetical: bool = False
    """The provider does not sell this TTL."""
    priced_as: str | None = None
    """The sold tier whose write price applies, where that is not this one."""
    write_multiple: float | None = None
    """A stated write price, in multiples of the input price."""
    renewal_known: bool = True
    """False where the provider does not say that a read restarts this TTL."""

    @property
    def can_be_pinged(self) -> bool:
        """Whether a read is known to renew a guaranteed TTL."""
        return self.refreshes and self.renewal_known and not self.ttl_range_us

    @property
    def ttl_bounds_us(self) -> tuple[int, int]:
        """The shortest and the longest that an entry might last."""
        return self.ttl_range_us or (self.ttl_us, self.ttl_us)


@dataclass(frozen=True)
class CacheRules:
    """The cache of one provider, or of one generation of its models."""

    provider: str
    tiers: tuple[Tier, ...]
    """What is sold, from the shortest TTL to the longest."""
    max_breakpoints: int = 4
    lookback: int | None = 20
    """Positions that a breakpoint searches for an earlier entry, its own included."""
    longest_first: bool = True
    """A TTL may not grow along the prompt."""
    longer_hides: bool = True
    """A breakpoint that misses does not read the shorter-lived entries before it."""
    longer_rewrites: bool = False
    """A breakpoint writes a shorter-lived entry at its own position again, and does not read it."""
    renews_as_asked: bool = False
    """A read renews an entry for no longer than the request's own breakpoints ask."""
    refuses_extra_breakpoints: bool = True
    """Otherwise only the last ones write, and a block's own TTL overrides the automatic one."""
    chained: bool = False
    """An entry holds only its own block, and is of no use without all those before it."""
    read_step: int = 1
    """Reads are rounded down to a multiple of this many tokens."""

    @property
    def ping_output_tokens(self) -> int:
        """0 for an empty request (M17). No API with an automatic cache accepts one."""
        return int(self.tiers[0].automatic)

    def parse_tier(self, text: str) -> Tier:
        """Return the tier for a sold name, another duration, or a priced one such as `15m@1.5`."""
        name, _, multiple = text.partition("@")
        sold = next((tier for tier in self.tiers if tier.name == name), None)
        tier = sold or self._make_tier(self._parse_ttl(name))
        if "@" not in text:
            return tier
        return replace(tier, name=text, write_multiple=_parse_multiple(multiple), hypothetical=True)

    def round_reads(self, read: Ints) -> Ints:
        """Return the tokens billed as read, where the cache held `read`."""
        return read if self.read_step == 1 else read // self.read_step * self.read_step

    def _parse_ttl(self, name: str) -> int:
        try:
            ttl_us = parse_duration(name) if name[-1:].isalpha() else 0
        except InputError:
            ttl_us = 0
        if not ttl_us:
            sold = ", ".join(tier.name for tier in self.tiers)
            raise InputError(f"{name!r} is not a TTL. Use {sold} or another duration, like 15m.")
        return ttl_us

    def _make_tier(self, ttl_us: int) -> Tier:
        name = format_duration(ttl_us)
        if sold := next((tier for tier in self.tiers if tier.name == name), None):
            return sold
        # Storage is sold by the hour, so any TTL of it can be bought.
        stored = next((tier for tier in self.tiers if tier.stored), None)
        base = stored or next((t for t in self.tiers if t.ttl_us >= ttl_us), self.tiers[-1])
        return replace(
            base,
            name=name,
            ttl_us=ttl_us,
            ttl_range_us=None,
            hypothetical=stored is None,
            priced_as=base.name,
        )


CLAUDE = CacheRules("anthropic", (Tier("5m", 5 * MINUTE), Tier("1h", HOUR)))
"""The rules that apply where no model is named."""


def is_expired(gap_us: Ints | int, ttl_us: Ints | int) -> Bools:
    """Return whether an entry has expired after `gap_us`. A gap equal to the TTL is a hit."""
    expired: Bools = np.greater(gap_us, ttl_us)
    return expired


def _parse_multiple(text: str) -> float:
    try:
        multiple = float(text)
    except ValueError:
        multiple = math.nan
    if not 0 <= multiple <= 1000:
        raise InputError(f"{text!r} is not a multiple of the input price. Write it like 15m@1.5.")
    return multiple
