"""Logs whose policy changes, billed by the reference cache or written out row by row."""

from datetime import timedelta
from functools import cache
from operator import attrgetter

import polars as pl

from benchmarks.validation.estimates import cache as reference
from benchmarks.validation.estimates.billed_logs import START, build_log
from benchmarks.validation.estimates.traffic import DAY, generate_requests
from tests.support.billed_logs import MODEL

DAY_COUNT = 4
"""On each side of the change."""
CHANGED_AT = START + timedelta(days=DAY_COUNT)
IS_LATER = pl.col("time") >= CHANGED_AT
INPUT_USD, READ_USD, WRITE_5M_USD, WRITE_1H_USD = 3e-6, 0.3e-6, 3.75e-6, 6e-6


@cache
def generate_growing_requests(workload_name):
    """Return requests whose arrival rate grows by half at `CHANGED_AT`."""
    earlier = generate_requests(workload_name, 0, day_count=DAY_COUNT)
    later = [
        request._replace(conversation=request.conversation and f"later-{request.conversation}")
        for request in generate_requests(workload_name, 1, 1.5, 2 * DAY_COUNT)
    ]
    started = {request.conversation for request in later if request.time < DAY_COUNT * DAY} - {None}
    later = [r for r in later if r.time >= DAY_COUNT * DAY and r.conversation not in started]
    return sorted(earlier + later, key=attrgetter("time"))


def build_changed_log(requests, old_policy, new_policy, column_set="conv_id"):
    old, new = (build_log(requests, policy, column_set) for policy in (old_policy, new_policy))
    return pl.concat([old.filter(~IS_LATER), new.filter(IS_LATER)])


def compute_true_saving(requests, old_policy, new_policy):
    """Return the dollars that `new_policy` saves from `CHANGED_AT` on."""
    units = (
        pl.col("uncached_tokens")
        + pl.col("cache_read_tokens") * reference.READ_MULTIPLIER
        + pl.col("cache_write_5m_tokens") * reference.WRITE_5M_MULTIPLIER
        + pl.col("cache_write_1h_tokens") * reference.WRITE_1H_MULTIPLIER
    )
    old, new = (
        build_log(requests, policy, "bare").filter(IS_LATER).select(units.sum()).item()
        for policy in (old_policy, new_policy)
    )
    return (old - new) * reference.INPUT_USD_PER_TOKEN


def scale_to_month(period_usd, result):
    return period_usd * result.after.monthly_usd / result.after.cost_usd


def make_log(*rows, **columns):
    """Return a log of `rows`: minutes after `CHANGED_AT`, conversation, read and both writes."""
    names = "conversation", "cache_read_tokens", "cache_write_5m_tokens", "cache_write_1h_tokens"
    minutes, *counts = map(list, zip(*rows, strict=True))
    values = {"time": [CHANGED_AT + timedelta(minutes=offset) for offset in minutes]}
    values |= dict(zip(names, counts, strict=True))
    return pl.DataFrame(values | {"uncached_tokens": 0, "model": MODEL} | columns)
