"""Estimating token counts for blocks of which only the length in characters is known."""

import math
from dataclasses import dataclass, field

from sim.logs.formats.prompts.hashing import CHARACTERS_PER_TOKEN
from sim.workload import NONE

_MAX_READ_ERROR_RATIO = 1.5
"""The largest ratio between a read and a breakpoint's estimate at which they are matched."""


@dataclass
class TokenEstimator:
    """A prefix tree, with the lengths in tokens that responses have revealed."""

    parent: list[int] = field(default_factory=list)
    _characters: list[int] = field(default_factory=list)
    """From the start of the prompt to the end of each node."""
    _nodes: dict[tuple[int, object], int] = field(default_factory=dict)
    _breakpoint_tokens: dict[int, int] = field(default_factory=dict)
    _prompt_tokens: dict[int, int] = field(default_factory=dict)
    _reads: list[tuple[list[int], int]] = field(default_factory=list)

    def add_node(self, parent: int, key: object, character_count: int) -> int:
        """Return the child of `parent` with `key`, which is created if it is new."""
        node = self._nodes.setdefault((parent, key), len(self.parent))
        if node == len(self.parent):
            self.parent.append(parent)
            offset = 0 if parent == NONE else self._characters[parent]
            self._characters.append(offset + character_count)
        return node

    def record_prompt(self, node: int, tokens: int) -> None:
        """Record a whole prompt that ends at `node`. It has a few more `tokens` than its blocks."""
        self._prompt_tokens[node] = min(tokens, self._prompt_tokens.get(node, tokens))

    def record_breakpoint(self, node: int, tokens: int) -> None:
        self._breakpoint_tokens.setdefault(node, tokens)

    def record_read(self, breakpoints: list[int], tokens: int) -> None:
        """Record a read that may end at one of `breakpoints`, on an entry older than the log."""
        self._reads.append((breakpoints, tokens))

    def estimate_lengths(self) -> list[int]:
        """Return the tokens from the start of the prompt to the end of each node."""
        lengths, exact = self._interpolate_lengths(), self._breakpoint_tokens
        explained_reads = set(exact.values())
        for breakpoints, read in self._reads:
            nodes = [node for node in breakpoints if node not in exact and lengths[node]]
            if read not in explained_reads and nodes:
                error, node = min((abs(math.log(lengths[node] / read)), node) for node in nodes)
                if error < math.log(_MAX_READ_ERROR_RATIO):
                    exact[node] = read
                    explained_reads.add(read)
        return self._interpolate_lengths()

    def _interpolate_lengths(self) -> list[int]:
        """Interpolate each node's length by characters, toward its nearest known descendant."""
        known, characters = self._prompt_tokens | self._breakpoint_tokens, self._characters
        nearest, max_lengths = self._find_known_descendants(known)
        known_characters = sum(characters[node] for node in known)
        mean_slope = sum(known.values()) / known_characters if known else 1 / CHARACTERS_PER_TOKEN
        lengths: list[int] = []
        for node, parent in enumerate(self.parent):
            base, offset = (0, 0) if parent == NONE else (lengths[parent], characters[parent])
            slope = mean_slope
            if (target := nearest[node]) != NONE:
                slope = (known[target] - base) / (characters[target] - offset)
            estimate = base + round(slope * (characters[node] - offset))
            lengths.append(int(max(base, min(estimate, max_lengths[node]))))
        return lengths

    def _find_known_descendants(self, known: dict[int, int]) -> tuple[list[int], list[float]]:
        """Return the nearest node of `known` length in each subtree, and the least such length."""
        nearest, min_lengths = [NONE] * len(self.parent), [math.inf] * len(self.parent)
        for node in reversed(range(len(self.parent))):
            if node in known:
                nearest[node] = node
                prompt_tokens = self._prompt_tokens.get(node, math.inf)
                min_lengths[node] = min(min_lengths[node], known[node], prompt_tokens)
            parent, target = self.parent[node], nearest[node]
            if parent != NONE and target != NONE:
                min_lengths[parent] = min(min_lengths[parent], min_lengths[node])
                current = nearest[parent]
                if current == NONE or self._characters[target] <= self._characters[current]:
                    nearest[parent] = target
        return nearest, min_lengths
