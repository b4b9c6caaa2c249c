"""The reference cache's bill, as a request table of docs/tables.md."""

from collections.abc import Sequence
from datetime import UTC, datetime

import polars as pl

from benchmarks.validation.estimates.cache import MODEL, bill_requests
from benchmarks.validation.estimates.traffic import OUTPUT_TOKENS, SECOND, Request

COLUMN_SETS = {
    "bare": (),
    "conv": ("conversation",),
    "id": ("prefix_id",),
    "conv_id": ("conversation", "prefix_id"),
    "full": ("conversation", "prefix_id", "prefix_tokens"),
}
"""The optional columns that a log has, besides times and billed usage."""
START = datetime(2026, 11, 2, tzinfo=UTC)
"""A Monday."""


def build_log(
    requests: Sequence[Request], policy_string: str, column_set: str, extra_output_tokens: int = 0
) -> pl.DataFrame:
    """Return the log of `requests` billed under the policy, with the columns of `column_set`.

    Pings and pre-warm requests are unlabelled rows with `extra_output_tokens` of output.
    """
    rows, uncached, read, write_5m, write_1h = zip(
        *bill_requests(requests, policy_string), strict=True
    )
    optional_columns = {
        "conversation": pl.Series([row.conversation for row in rows], dtype=pl.String),
        "prefix_id": [row.layers[-1].key for row in rows],
        "prefix_tokens": [row.layers[-1].end for row in rows],
    }
    times = pl.Series([row.time for row in rows]) + round(START.timestamp() * SECOND)
    return pl.DataFrame(
        {
            "time": times.cast(pl.Datetime("ms", "UTC")),
            "model": [MODEL] * len(rows),
            "uncached_tokens": uncached,
            "cache_read_tokens": read,
            "cache_write_5m_tokens": write_5m,
            "cache_write_1h_tokens": write_1h,
            "output_tokens": [extra_output_tokens if r.is_extra else OUTPUT_TOKENS for r in rows],
            **{name: optional_columns[name] for name in COLUMN_SETS[column_set]},
        }
    )
