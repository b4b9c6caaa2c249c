"""`evaluate_slice` prices many single TTLs in one pass, exactly as it would price each alone."""

from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim.analysis.candidates import parse_candidates
from sim.analysis.cost_table import CostTable, stack_tables
from sim.analysis.evaluation import Detail, evaluate_slice
from sim.analysis.pricing import SlicePricer
from sim.analysis.single_ttl import SingleTtlPricer
from tests.support.billed_logs import load_traffic
from tests.support.workloads import make_random_workload, seeds

SINGLE_TTLS = "none,4s,1m,299s,5m,15m,15m@1.5,1h,4h"


def assert_tables_equal(actual, expected):
    for field in fields(CostTable):
        actual_value, expected_value = getattr(actual, field.name), getattr(expected, field.name)
        if isinstance(expected_value, np.ndarray):
            np.testing.assert_allclose(actual_value, expected_value, 1e-12, err_msg=field.name)
        elif field.name == "offsets_usd":
            assert actual_value.keys() == expected_value.keys()
            for assumption, usd in expected_value.items():
                np.testing.assert_allclose(actual_value[assumption], usd, 1e-12)
        elif field.name == "written_tokens":
            assert list(map(dict, actual_value)) == [pytest.approx(row) for row in expected_value]
        else:
            assert actual_value == expected_value, field.name


def assert_one_pass_equals_simulations(source, policies=SINGLE_TTLS):
    traffic, candidates = source.get_slice(0), parse_candidates(source, policies)
    expected = stack_tables([evaluate_slice(traffic, [c], Detail.BOUNDS) for c in candidates])
    assert_tables_equal(evaluate_slice(traffic, candidates, Detail.BOUNDS), expected)
    return expected


@settings(max_examples=100)
@given(seeds, st.sampled_from([0, 2]), st.sampled_from([3, 6]), st.booleans())
def test_random_workload_has_equal_tables(seed, first_token, max_layers, has_stray_misses):
    workload = make_random_workload(seed, max_layers=max_layers)
    rng, request_count = np.random.default_rng(seed), len(workload)
    workload = replace(
        workload,
        output=rng.integers(500, size=request_count),
        model=rng.integers(2, size=request_count),
        models=("claude-opus-5-5", "claude-haiku-4-5"),
        stray=(rng.random(request_count) < 0.2) & has_stray_misses,
    )
    assert_one_pass_equals_simulations(load_traffic(workload, first_token=first_token))


@pytest.mark.parametrize(
    ("scenario", "options"),
    [
        ("support-bot", {}),
        ("multi-tenant-rag", {"batch": True}),
        ("coding-agent", {"model": "haiku-5.5"}),  # its price depends on the size of the prompt
    ],
)
def test_scenario_has_equal_tables(scenario, options):
    source = load_traffic(scenario, duration="1d", runs=3, **options)
    expected = assert_one_pass_equals_simulations(source)
    # The same without `evaluate_slice`, which could have chosen to simulate each policy.
    pricer = SingleTtlPricer(SlicePricer(source.get_slice(0)))
    table = pricer.price_candidates(parse_candidates(source, SINGLE_TTLS))
    assert_tables_equal(table.take_policies(expected.policies), expected)


@pytest.mark.parametrize(
    ("policies", "options"),
    [
        (f"1h/5m,{SINGLE_TTLS},3s,5m+ping:4m:3,5m+prewarm", {}),
        (SINGLE_TTLS, {"expiry": "fixed"}),
        ("none,1m,5m,30m,1h,12h", {"model": "gpt-6.1-sol"}),
        ("none,1m,5m,in_memory,1h,24h", {"model": "gpt-5.1"}),
        ("none,1m,5m,implicit,1h,4h", {"model": "gemini-2.5-flash"}),
    ],
)
def test_policies_that_the_pass_cannot_price_keep_their_costs_and_order(policies, options):
    source = load_traffic("support-bot", duration="1d", runs=3, **options)
    assert_one_pass_equals_simulations(source, policies)
