"""Requests as lists of blocks with markers, and the same data as columns."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from sim.arrays import Ints
from sim.logs.keys import Factorizer, factorize_values
from sim.logs.validation import TokenCount


class CacheControl(Struct, frozen=True, gc=False):
    ttl: str | None = None


class LoggedBlock(Struct, frozen=True, gc=False):
    id: str | int
    tokens: TokenCount
    ttl: str | None = None
    type: str | None = None
    layer: str | None = None
    cache_control: CacheControl | None = None


class LoggedRequest(Struct, gc=False):
    time: float | str
    blocks: Annotated[tuple[LoggedBlock, ...], Meta(min_length=1)]
    output_tokens: TokenCount | None = None
    max_tokens: int | None = None
    model: str | None = None
    workspace: str | int | None = None
    ttl: str | None = None
    cache_control: CacheControl | None = None


def get_marker_ttl(ttl: str | None, cache_control: CacheControl | None) -> str | None:
    """Return the TTL that a block or a request sets through either field, or None."""
    return ttl or (None if cache_control is None else cache_control.ttl or "5m")


class BlockAttributes(NamedTuple):
    """The fields of a block other than its content."""

    ttl: str | None
    type: str
    layer: str | None


@dataclass(frozen=True, eq=False)
class BlockColumns:
    """A row for each request, in the log's order."""

    times: list[float | str]
    output: Ints
    block_counts: Ints
    automatic_ttl: Ints
    """Index into `automatic_ttls`."""
    model: Ints
    """Index into `models`."""
    workspace: Ints

    content: Ints
    """Index into `contents`, for the concatenated blocks of all requests."""
    attributes: Ints
    """Index into `attribute_sets`, for the same blocks."""

    automatic_ttls: list[str | None]
    models: list[str]
    contents: list[tuple[str | int, int]]
    """Each distinct pair of id and tokens."""
    attribute_sets: list[BlockAttributes]

    @classmethod
    def from_batches(cls, batches: Iterable[list[LoggedRequest]]) -> "BlockColumns":
        """Return the requests in `batches`. A repeated block takes only two integers of memory."""
        blocks, automatic_ttls = Factorizer[LoggedBlock](), Factorizer[str | None]()
        models, workspaces = Factorizer[str](), Factorizer[str | int]()
        times: list[float | str] = []
        batch_columns = []
        for batch in batches:
            times += [row.time for row in batch]
            prompts = [row.blocks for row in batch]
            ttls = [get_marker_ttl(row.ttl, row.cache_control) for row in batch]
            workspace_ids = ["" if row.workspace is None else row.workspace for row in batch]
            columns = (
                np.array([0 if row.max_tokens == 0 else row.output_tokens or 0 for row in batch]),
                np.fromiter(map(len, prompts), np.int64),
                automatic_ttls.encode_values(ttls),
                models.encode_values([row.model or "" for row in batch]),
                workspaces.encode_values(workspace_ids),
                blocks.encode_values(chain.from_iterable(prompts)),
            )
            batch_columns.append(columns)
        output, block_counts, automatic_ttl, model, workspace, block_codes = (
            np.concatenate(column) for column in zip(*batch_columns, strict=True)
        )
        distinct_blocks = blocks.list_values()
        contents, content = factorize_values((block.id, block.tokens) for block in distinct_blocks)
        attribute_sets, attributes = factorize_values(
            (get_marker_ttl(block.ttl, block.cache_control), block.type or "text", block.layer)
            for block in distinct_blocks
        )
        return cls(
            times=times,
            output=output,
            block_counts=block_counts,
            automatic_ttl=automatic_ttl,
            model=model,
            workspace=workspace,
            content=content[block_codes],
            attributes=attributes[block_codes],
            automatic_ttls=automatic_ttls.list_values(),
            models=models.list_values(),
            contents=contents,
            attribute_sets=list(map(BlockAttributes._make, attribute_sets)),
        )
