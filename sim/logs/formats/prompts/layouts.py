"""Breakpoints and lookback positions, computed once for each distinct prompt layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from sim.arrays import Ints
from sim.logs.formats.prompts.blocks import BlockColumns
from sim.logs.formats.prompts.paths import select_steps
from sim.logs.keys import factorize_values
from sim.logs.log import ReadOptions
from sim.logs.validation import RowLocator
from sim.prompt import Block, RequestRejectedError, compute_positions, find_breakpoints
from sim.rules import CacheRules


@dataclass(frozen=True, eq=False)
class Layouts:
    """The concatenated positions and markers of each layout."""

    request_layout: Ints
    block_counts: Ints
    position: Ints
    marker_counts: Ints
    marker_depth: Ints
    marker_ttl: Ints
    """Index into `ttls`."""
    ttls: tuple[str, ...]

    @classmethod
    def from_columns(
        cls, columns: BlockColumns, locate_row: RowLocator, options: ReadOptions
    ) -> "Layouts":
        """Return the layouts, or raise for the first request that the API would reject."""
        # The rules depend on a block's marker and type, and never on its content.
        prototypes = [Block(0, 1, block.ttl, block.type) for block in columns.attribute_sets]
        codes = columns.attributes.astype(np.int32)
        buffer, ends = codes.tobytes(), (np.cumsum(columns.block_counts) * codes.itemsize).tolist()
        request_codes = map(buffer.__getitem__, map(slice, [0, *ends], ends))
        layouts, request_layout = factorize_values(
            zip(request_codes, columns.automatic_ttl.tolist(), columns.model.tolist(), strict=True)
        )
        caches = list(map(options.caches, columns.models))

        positions, markers = [], []
        for index, (layout_codes, ttl_code, model) in enumerate(layouts):
            blocks = [prototypes[code] for code in memoryview(layout_codes).cast("i")]
            automatic_ttl = columns.automatic_ttls[ttl_code]
            rules = _select_rules(blocks, automatic_ttl, caches[model])
            try:
                markers.append(find_breakpoints(blocks, automatic_ttl, rules))
            except RequestRejectedError as error:
                location = locate_row(int(np.argmax(request_layout == index)))
                raise make_rejection_error(location, error) from None
            positions.append(np.array(compute_positions(blocks)))
        ttls, marker_ttl = factorize_values(ttl for _, ttl in chain(*markers))
        return cls(
            request_layout,
            block_counts=np.fromiter(map(len, positions), np.int64),
            position=np.concatenate(positions),
            marker_counts=np.fromiter(map(len, markers), np.int64),
            marker_depth=np.fromiter((depth for depth, _ in chain(*markers)), np.int64),
            marker_ttl=marker_ttl,
            ttls=tuple(ttls),
        )

    def get_positions(self, requests: Ints, depth: Ints) -> Ints:
        """Return the lookback position of the block at `depth` in each of `requests`."""
        starts = np.cumsum(self.block_counts) - self.block_counts
        return self.position[starts[self.request_layout[requests]] + depth]

    def get_markers(self, requests: Ints) -> tuple[Ints, Ints, Ints]:
        """Return each marker of `requests` as an index into `requests`, a depth and a TTL code."""
        layout = self.request_layout[requests]
        rows = select_steps(layout, self.marker_counts)
        request_index = np.repeat(np.arange(len(requests)), self.marker_counts[layout])
        return request_index, self.marker_depth[rows], self.marker_ttl[rows]


def make_rejection_error(location: str, error: RequestRejectedError) -> RequestRejectedError:
    return RequestRejectedError(f"{location}: the API would reject this request. {error}")


def _select_rules(
    blocks: Sequence[Block], automatic_ttl: str | None, caches: Sequence[CacheRules]
) -> CacheRules:
    """Return the first of `caches` that sells a TTL which the request uses, or else the first."""
    ttls = {automatic_ttl, *(block.ttl for block in blocks)}
    matches = (rules for rules in caches if any(tier.name in ttls for tier in rules.tiers))
    return next(matches, caches[0])
