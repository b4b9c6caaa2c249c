"""Billed request tables, either written out row by row or billed by the simulator."""

from typing import NamedTuple

import numpy as np
import polars as pl

import sim
from sim.analysis.candidates import parse_candidates
from sim.analysis.loading import load_source
from sim.config import SimulationConfig
from sim.units import SECOND

MODEL = "claude-sonnet-4-5"
_COLUMNS = "time", "conversation", "cache_read_tokens", "cache_write_5m_tokens"


def make_billed_table(*rows, model=MODEL, **columns):
    """Return a frame from `rows` of time, conversation, read and 5m write. None drops a column."""
    values = dict(zip(_COLUMNS, map(list, zip(*rows, strict=True)), strict=True))
    values |= {"uncached_tokens": 0, "model": model} | columns
    return pl.DataFrame({name: column for name, column in values.items() if column is not None})


def load_traffic(source, **options):
    """Return the TrafficSource that a study would load from `source` and `options`."""
    return load_source(SimulationConfig(source, **options))


def load_workload(source, **options):
    """Return the Workload of the first slice of `source`."""
    return load_traffic(source, **options).get_slice(0).workload


def compute_usage(traffic, policy_string):
    """Return the Usage of the first slice of the TrafficSource `traffic` under `policy_string`."""
    (candidate,) = parse_candidates(traffic, policy_string)
    return candidate.run_on(traffic.get_slice(0)).usage


def list_reads(source, policy_string, **options):
    return compute_usage(load_traffic(source, **options), policy_string).read.tolist()


class GroundTruth:
    """A scenario's requests from a cold start, whose cost is known under every policy."""

    def __init__(self, scenario, seed=0, **options):
        generated = load_workload(scenario, seed=seed, runs=1, **options)
        counted_rows = np.arange(generated.first_counted_row, len(generated))
        self.traffic = load_traffic(generated.take_rows(counted_rows))
        self.workload = self.traffic.get_slice(0).workload

    def compute_input_usd(self, policy_string):
        return sim.compare(self.workload, policies=policy_string).policies[0].input_cost_usd

    def make_billed_log(self, policy_string, with_ids=True):
        """Return the bill under `policy_string`, with no prefix id or size.

        `with_ids` adds the conversation column.
        """
        workload, usage = self.workload, compute_usage(self.traffic, policy_string)
        written = {tier.name: tokens for tier, tokens in usage.written.items()}
        columns = {
            "time": workload.time / SECOND,
            "uncached_tokens": usage.uncached,
            "cache_read_tokens": usage.read,
            "output_tokens": usage.output.copy(),
            "model": self.traffic.provider.model.id,
        }
        if "5m" in written or "1h" in written:
            columns |= {f"cache_write_{name}_tokens": tokens for name, tokens in written.items()}
        else:  # a provider that reports no writes
            columns["uncached_tokens"] = workload.prompt - usage.read
        if with_ids and workload.conversation.max() >= 0:
            columns["conversation"] = workload.conversation
        return pl.DataFrame(columns)


class CostEstimate(NamedTuple):
    """An input cost, and the ends of the range that the log allows."""

    usd: float
    low_usd: float
    high_usd: float


def estimate_input_cost(log, policy_string, **options):
    row = sim.compare(log, policies=policy_string, **options).policies[0]
    output_usd = row.cost_usd - row.input_cost_usd
    low_usd, high_usd = row.cost_range_usd or (row.cost_usd, row.cost_usd)
    return CostEstimate(row.input_cost_usd, low_usd - output_usd, high_usd - output_usd)
