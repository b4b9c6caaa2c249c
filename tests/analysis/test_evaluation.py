"""Costs do not depend on how the work is divided."""

import numpy as np
import pytest

import sim
from benchmarks.inputs.tables import write_agent_log
from sim import limits
from sim.analysis import evaluation
from sim.analysis.loading import load_source
from sim.analysis.partitions import partition_slice
from sim.analysis.sampling import RequestBudget
from sim.config import CompareConfig
from sim.parallel import Workers
from sim.units import SECOND
from sim.workload import NONE, PrefixTree


def make_log(is_connected=False):
    """Return conversations and one-shot requests on six system prompts with two documents each."""
    rng = np.random.default_rng(0)
    conversation = rng.integers(NONE, 60, 900)
    document = np.where(conversation == NONE, rng.integers(0, 12, 900), conversation % 12)
    if is_connected:  # one conversation moves to another system prompt
        document[-1], conversation[-1] = 1, 0
    tree = PrefixTree.build([NONE] * 6 + list(range(6)) * 2, [3000] * 6 + [9000] * 12)
    time = np.cumsum(rng.choice([0, 1, 30, 200, 900], 900)) * SECOND
    prompt = 10_000 + 10 * np.arange(900)
    return sim.Workload.build(
        time, prompt, prefix=6 + document, conversation=conversation, tree=tree
    )


def count_partitions(log):
    return len(partition_slice(load_source(CompareConfig(source=log)).get_slice(0)))


@pytest.mark.parametrize("expiry", ["sliding", "fixed"])
def test_partitions_add_up_to_the_whole_log(monkeypatch, expiry):
    policies = "none,5m,1h/5m,5m+ping:4m:3,5m+ping,1h+prewarm,hindsight"
    whole = sim.compare(make_log(), policies=policies, expiry=expiry)
    monkeypatch.setattr(RequestBudget, "PARTITION", 200)
    assert count_partitions(make_log()) == 4
    partitioned = sim.compare(make_log(), policies=policies, expiry=expiry)
    for expected, actual in zip(whole.policies, partitioned.policies, strict=True):
        assert (actual.tokens, actual.pings) == (expected.tokens, expected.pings)
        assert actual.cost_interval_usd == pytest.approx(expected.cost_interval_usd)
        assert {c.cause: c.tokens for c in actual.causes} == {
            c.cause: c.tokens for c in expected.causes
        }


def test_conversation_that_moves_to_another_prefix_prevents_partitioning(monkeypatch):
    monkeypatch.setattr(RequestBudget, "PARTITION", 200)
    assert count_partitions(make_log(is_connected=True)) == 0


@pytest.mark.parametrize("pool", ["_map_in_threads", "_map_in_processes"])
def test_policies_cost_the_same_in_parallel_as_in_sequence(monkeypatch, tmp_path, pool):
    log = make_log()
    if pool == "_map_in_processes":  # logged blocks need SimPy
        write_agent_log(log := tmp_path / "blocks.jsonl", 100, turns=10)
    monkeypatch.setattr(Workers, "local_count", 1)
    expected = sim.compare(log)

    calls, map_in_pool = [], getattr(sim.parallel, pool)
    monkeypatch.setattr(sim.parallel, pool, lambda *args: calls.append(1) or map_in_pool(*args))
    monkeypatch.setattr(Workers, "local_count", property(lambda self: min(self.max_count, 3)))
    monkeypatch.setattr(evaluation, "_MIN_REQUESTS_FOR_THREADS", 1)
    monkeypatch.setattr(evaluation, "_MIN_REQUESTS_FOR_PROCESSES", 1)
    assert sim.compare(log) == expected
    assert calls


def test_slice_at_a_sharp_peak_stays_under_the_limit():
    arrivals = {"kind": "poisson", "rate": "1000/s", "profile": [1] + [0] * 23}
    traffic = {"arrivals": arrivals, "prefix": [{"name": "system", "tokens": 5000}]}
    scenario = sim.Scenario.read({"duration": "7d", "traffic": traffic})
    source = load_source(CompareConfig(source=scenario))
    peak_slice_size = 24 * source.simulated_request_count / source.slice_count
    assert peak_slice_size < limits.MAX_SLICE_REQUESTS / 2
