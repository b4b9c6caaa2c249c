"""Request tables of generated traffic, whose true scenario is known."""

import numpy as np
import polars as pl

from sim.engines.plan import Assignment
from sim.engines.reuse_index import CacheConfig, ReuseIndex
from sim.engines.simulate import simulate
from sim.policy import Policy
from sim.rules import CLAUDE
from sim.traffic import generate
from sim.units import DAY, SECOND

MONDAY = np.datetime64("2026-03-02T00:00:00", "us")


def generate_request_table(scenario, seed=0, days=30, is_billed=False):
    """Return a frame with prefix columns or, if `is_billed`, with the bill under 5m instead."""
    workload = generate(scenario, (99, seed), 0, round(days * DAY), DAY)
    columns = {
        "time": MONDAY + workload.time.astype("timedelta64[us]"),
        "model": np.array(workload.models)[workload.model],
        "output_tokens": workload.output,
    }
    if workload.conversation.max() >= 0:
        columns["conversation"] = [f"chat-{n}" if n >= 0 else "" for n in workload.conversation]
    if len(workload.class_names) > 1:
        columns["class"] = np.array(workload.class_names)[workload.class_index]
    if is_billed:
        index = ReuseIndex(
            workload, CacheConfig(CLAUDE, (1024,) * len(workload.models), 2 * SECOND)
        )
        usage = simulate(index, Assignment.from_policy(Policy.parse("5m", CLAUDE), workload)).usage
        columns["uncached_tokens"], columns["cache_read_tokens"] = usage.uncached, usage.read
        columns["cache_write_5m_tokens"] = usage.write
    else:
        columns["prompt_tokens"], columns["prefix_tokens"] = workload.prompt, workload.shared
        columns["prefix_id"] = [f"text-{node}" for node in workload.prefix]
    return pl.DataFrame(columns)[workload.first_counted_row :]
