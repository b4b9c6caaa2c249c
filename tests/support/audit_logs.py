"""Small billed logs as CSV files, and accessors for their audits."""

import csv

import sim
from tests.support.billed_samples import format_time

MODEL = "claude-opus-4-8"
INPUT, WRITE_5M, WRITE_1H, READ, OUTPUT = (usd / 1e6 for usd in (5, 6.25, 10, 0.5, 25))
"""The prices of MODEL, in dollars per token."""


def make_row(
    seconds, read=0, write=0, *, write_1h=0, uncached=0, output=0, model=MODEL, conversation="a"
):
    return {
        "time": format_time(seconds),
        "model": model,
        "conversation": conversation,
        "uncached_tokens": uncached,
        "cache_read_tokens": read,
        "cache_write_5m_tokens": write,
        "cache_write_1h_tokens": write_1h,
        "output_tokens": output,
    }


def write_table(directory, *rows):
    path = directory / "log.csv"
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def audit_rows(directory, *rows, **options):
    return sim.audit(write_table(directory, *rows), **options)


def count_misses(result):
    """Return the requests and the tokens of each cause."""
    return {miss.cause: (miss.requests, miss.tokens) for miss in result.misses}


def get_miss(result, cause):
    return next(miss for miss in result.misses if miss.cause == cause)


def format_unwrapped(result, verbose=False):
    """Return the printed text of `result` on one line."""
    return " ".join(result.to_text(verbose).split())
