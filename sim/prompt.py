"""A prompt as blocks, and the checks that the API makes on its breakpoints."""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from numbers import Integral
from typing import NamedTuple

from sim import limits
from sim.errors import InputError
from sim.rules import CLAUDE, CacheRules

_RUN_TYPES = frozenset({"tool_use", "tool_result"})
_THINKING_TYPES = frozenset({"thinking", "redacted_thinking"})


class Block(NamedTuple):
    """A content block. Equal ids mean equal content, and a `ttl` marks a breakpoint."""

    id: Hashable
    tokens: int
    ttl: str | None = None
    type: str = "text"


class RequestRejectedError(InputError):
    """The API would answer this request with an error."""


def check_count(name: str, tokens: object) -> None:
    if not (isinstance(tokens, int | Integral) and 0 <= int(tokens) <= limits.MAX_TOKENS):
        raise InputError(
            f"{name} is a whole number of tokens from 0 to {limits.MAX_TOKENS:,}, not {tokens!r}."
        )


def check_blocks(blocks: object) -> None:
    """Raise InputError unless `blocks` is a non-empty sequence of valid blocks."""
    if not (isinstance(blocks, Sequence) and blocks):
        raise InputError("A prompt is a list of at least one Block(id, tokens).")
    for number, block in enumerate(blocks, 1):
        if not (isinstance(block, Block) and isinstance(block.id, Hashable)):
            raise InputError(f"Block {number} is not a Block(id, tokens) with a hashable id.")
        check_count(f"The size of block {number}", block.tokens)


def compute_positions(blocks: Sequence[Block]) -> list[int]:
    """Return each block's lookback position. A run of tool blocks has one position (M9)."""
    positions, position, previous_type = [], -1, ""
    for block in blocks:
        position += block.type != previous_type or previous_type not in _RUN_TYPES
        positions.append(position)
        previous_type = block.type
    return positions


def find_breakpoints(
    blocks: Sequence[Block], automatic: str | None = None, rules: CacheRules = CLAUDE
) -> list[tuple[int, str]]:
    """Return the block index and TTL of each breakpoint, including the `automatic` one."""
    breakpoints = [(index, block.ttl) for index, block in enumerate(blocks) if block.ttl]
    for index, _ in breakpoints:
        if blocks[index].type in _THINKING_TYPES:
            raise RequestRejectedError(
                f"Block {index + 1} is thinking, which cannot carry a breakpoint."
            )
    for ttl in filter(None, [*(ttl for _, ttl in breakpoints), automatic]):
        if not any(tier.name == ttl for tier in rules.tiers):
            sold = " or ".join(tier.name for tier in rules.tiers)
            raise RequestRejectedError(
                f"A breakpoint has the TTL {ttl!r}, and the API takes {sold}."
            )
    if automatic:
        breakpoints += _find_automatic_breakpoint(blocks, automatic, rules)
    if len(breakpoints) > rules.max_breakpoints and rules.refuses_extra_breakpoints:
        suffix = ", the automatic one included" if automatic else ""
        raise RequestRejectedError(
            f"The request has {len(breakpoints)} breakpoints{suffix}, "
            f"and the API allows {rules.max_breakpoints}."
        )
    breakpoints = breakpoints[-rules.max_breakpoints :]
    for (_, earlier), (_, later) in pairwise(breakpoints if rules.longest_first else ()):
        if earlier != later and rules.parse_tier(earlier).ttl_us < rules.parse_tier(later).ttl_us:
            raise RequestRejectedError(
                f"A {later} breakpoint follows a {earlier} one. Put longer TTLs first."
            )
    return breakpoints


def _find_automatic_breakpoint(
    blocks: Sequence[Block], ttl: str, rules: CacheRules
) -> list[tuple[int, str]]:
    """Return a breakpoint on the last block that can take one, unless it has one (M13)."""
    for index in reversed(range(len(blocks))):
        block = blocks[index]
        if block.type in _THINKING_TYPES:
            continue
        if block.ttl and block.ttl != ttl and rules.refuses_extra_breakpoints:
            raise RequestRejectedError(
                f"Automatic caching asks for {ttl}, but the last block has {block.ttl}."
            )
        return [] if block.ttl else [(index, ttl)]
    return []
