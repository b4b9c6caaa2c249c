import math

import msgspec
import numpy as np
import polars as pl
import pytest
from pytest import approx

import sim
from sim.results.compare import Comparison
from sim.traffic import bundled
from tests.support.slices import limit_slice_size
from tests.support.workloads import make_single_prefix_workload

SIMULATED_ENGINES = ["numpy", "simpy"]
NO_DELAY = {"first_token": "0s"}


def get_costs(result, field="cost_usd"):
    return {row.policy: getattr(row, field) for row in result.policies}


@pytest.mark.parametrize("engine", SIMULATED_ENGINES)
@pytest.mark.parametrize(
    ("gap", "expected", "best"),
    [
        (30, {"none": 0.30, "5m": 0.0645, "1h": 0.087}, "5m"),
        (800, {"none": 0.30, "5m": 0.375, "1h": 0.087}, "1h"),
        (4000, {"none": 0.30, "5m": 0.375, "1h": 0.60}, "none"),
    ],
)
def test_ten_requests_on_one_prefix_match_the_worked_costs(engine, gap, expected, best):
    table = pl.DataFrame({"time": np.arange(10) * gap})
    options = {"prefix_tokens": "10k", "model": "sonnet-4.5", "engine": engine, **NO_DELAY}
    result = sim.compare(table, policies="none,5m,1h", **options)
    assert get_costs(result) == approx(expected)
    assert (result.best, result.requests, result.policies[0].monthly_usd) == (best, 10, None)


def test_gap_equal_to_the_ttl_hits_despite_float_error():
    table = pl.DataFrame({"time": [0.1 + 300 * turn for turn in range(50)]})
    result = sim.compare(table, prefix_tokens=1000, policies="5m")
    assert result.policies[0].tokens.write == 1000


@pytest.mark.parametrize(
    ("engine", "tolerance"), [("exact", 0.002), ("numpy", 0.02), ("simpy", 0.02)]
)
@pytest.mark.parametrize(("expiry", "daily_usd"), [("sliding", 4.09), ("fixed", 16.08)])
def test_poisson_requests_match_the_closed_form_cost(engine, tolerance, expiry, daily_usd):
    traffic = {"rate": "2000/d", "prefix_tokens": "10k", "duration": "1d", "runs": 30}
    result = sim.compare(
        **traffic, model="opus-5.5", policies="none,5m", engine=engine, expiry=expiry, **NO_DELAY
    )
    assert get_costs(result) == approx({"none": 80, "5m": daily_usd}, rel=tolerance)
    assert get_costs(result, "monthly_usd")["none"] == approx(30 * get_costs(result)["none"])


@pytest.mark.parametrize(("engine", "tolerance"), [("exact", 5e-5), ("numpy", 0.004)])
def test_bursty_gaps_with_the_ttl_as_mean_match_the_closed_form_hit_rate(engine, tolerance):
    result = sim.compare(rate="12/h", cv=2, policies="5m", engine=engine, **NO_DELAY)
    assert result.policies[0].hit_rate == approx(0.7437, abs=tolerance)


@pytest.mark.parametrize("engine", SIMULATED_ENGINES)
def test_mooncake_trace_matches_the_reference_hit_rates_and_costs(data, engine):
    trace = data / "traces/mooncake/conversation_trace.jsonl"
    options = {"model": "opus-5.5", "engine": engine, **NO_DELAY}
    result = sim.compare(trace, policies="none,5m,1h", **options)
    none, short, long = result.policies
    assert [short.hit_rate, long.hit_rate] == approx([0.293387, 0.373624], abs=5e-7)
    changes = [row.input_cost_usd / none.input_cost_usd - 1 for row in (short, long)]
    assert changes == approx([-0.102065, 0.271434], abs=5e-7)
    fixed = sim.compare(trace, policies="5m", expiry="fixed", **options)
    assert fixed.policies[0].hit_rate == approx(0.253288, abs=5e-7)


def test_azure_trace_is_cheaper_with_a_cached_prefix(data):
    trace = data / "traces/azure-llm-2023/AzureLLMInferenceTrace_conv.csv"
    columns = {"time": "TIMESTAMP", "prompt_tokens": "ContextTokens"}
    result = sim.compare(trace, columns=columns, prefix_tokens=1000, model="opus-5.5")
    assert result.requests == 19_366
    assert get_costs(result)["5m"] < get_costs(result)["none"]


def test_each_plain_policy_wins_some_bundled_scenario():
    results = [sim.compare(name, policies="none,5m,1h", runs=3) for name in bundled()]
    assert {result.best for result in results if not result.tie} == {"none", "5m", "1h"}


def test_seed_determines_the_result():
    first, repeated, other = (sim.compare("low-traffic", seed=seed) for seed in (1, 1, 2))
    assert first == repeated
    assert get_costs(first) != get_costs(other)


def test_negligible_difference_is_a_tie():
    result = sim.compare(rate="1000/h", duration="1d", policies="none,5m,1h")
    assert result.tie and {result.best, result.runner_up} == {"5m", "1h"}
    assert "It ties with 1h" in result.verdict


def test_difference_within_noise_is_uncertain():
    result = sim.compare(rate=0.7472, model="sonnet-4.5", policies="none,1h", runs=5, **NO_DELAY)
    assert result.uncertain and not result.tie and "probably" in result.verdict
    assert result.saving_interval_usd[0] < 0 < result.saving_interval_usd[1]


def test_hypothetical_ttl_is_priced_but_never_recommended():
    workload = make_single_prefix_workload([0, 600, 1200])
    result = sim.compare(workload, model="sonnet-4.5", policies="5m,15m,15m@1.5,hindsight")
    assert list(get_costs(result).values())[:3] == approx([0.1125, 0.066, 0.051])
    assert result.best == "5m"


def test_mixed_policy_is_listed_only_where_its_cost_differs():
    assert "1h/5m" not in get_costs(sim.compare("low-traffic"))
    assert "1h/5m" in get_costs(sim.compare("chat", runs=1))


def test_requests_file_has_the_bill_of_each_request_and_policy(tmp_path):
    path = tmp_path / "bill.csv"
    sim.compare(
        make_single_prefix_workload([0, 600]), model="sonnet-4.5", policies="5m,1h", requests=path
    )
    bill = pl.read_csv(path)
    assert bill.columns == [
        "time",
        "policy",
        "uncached",
        "read",
        "write_5m",
        "write_1h",
        "output",
        "cost_usd",
    ]
    assert bill.drop("cost_usd").rows() == [
        (0, "5m", 0, 0, 10_000, 0, 0),
        (0, "1h", 0, 0, 0, 10_000, 0),
        (600, "5m", 0, 0, 10_000, 0, 0),
        (600, "1h", 0, 10_000, 0, 0, 0),
    ]
    assert bill["cost_usd"].to_list() == approx([0.0375, 0.06, 0.0375, 0.003])


def test_unknown_model_in_a_log_makes_the_total_a_lower_bound():
    table = pl.DataFrame({"time": [0, 9, 20], "model": ["sonnet-4.5", "sonnet-4.5", "mystery-9"]})
    result = sim.compare(table, prefix_tokens="10k", policies="none")
    assert (result.unpriced_requests, get_costs(result)["none"]) == (1, approx(0.06))
    assert "at least" in result.verdict and "mystery-9" in " ".join(result.assumptions.notes)


def test_ttl_that_is_not_guaranteed_gives_a_cost_range():
    row = sim.compare(rate="6/h", model="gpt-5.1").policy("in_memory")
    assert row.cost_range_usd[0] < row.cost_usd < row.cost_range_usd[1]


def test_several_models_are_compared_on_the_same_traffic():
    result = sim.compare("low-traffic", model="opus-5.5,sonnet-5.5", policies="none")
    opus, sonnet = (comparison.policies[0].cost_usd for comparison in result.by_model)
    assert (result.model, opus) == ("claude-sonnet-5-5", approx(2 * sonnet))


def test_custom_policy_decides_each_request_in_order():
    class LongAfterFirst:
        name = "mine"

        def decide(self, request):
            return "1h" if request.time else "none"

    result = sim.compare(
        make_single_prefix_workload([0, 600, 1200]), model="sonnet-4.5", policies=LongAfterFirst()
    )
    assert get_costs(result) == {"mine": approx(0.03 * (1 + 2 + 0.1))}
    assert result.assumptions.engine == "simpy"


def test_result_round_trips_through_json():
    result = sim.compare("low-traffic", budget=10)
    assert Comparison.from_dict(msgspec.json.decode(result.to_json())) == result


def test_sliced_scenario_has_the_expected_request_count_and_hit_rate():
    with limit_slice_size(5000):
        result = sim.compare(rate="12/h", policies="5m", runs=10, **NO_DELAY)
    assert result.requests == approx(8640, rel=0.02)
    assert result.policies[0].hit_rate == approx(1 - math.exp(-1), abs=0.006)


def test_log_that_cannot_reach_a_scale_notes_the_achieved_scale():
    one_conversation = pl.DataFrame({"time": [0, 60], "conversation": "a", "prompt_tokens": 1000})
    result = sim.compare(one_conversation, scale=0.1)
    assert any(note.startswith("The scale achieved is 1 ") for note in result.assumptions.notes)


@pytest.mark.parametrize(
    ("ids", "hits"),
    [
        ("7 7 12 12", 2),
        ("7 007 0 00", 0),
        ("7 +7 -7 7", 1),
        ("9999999999 7 9999999999 8", 1),
        ("0 0 9999999999 x", 1),
    ],
)
def test_ids_that_look_like_numbers_are_compared_as_text(tmp_path, ids, hits):
    padding = [str(100 + number) for number in range(100)]
    frame = pl.DataFrame({"prefix_id": ids.split() + padding, "time": np.arange(104) * 10.0})
    frame.write_csv(tmp_path / "log.csv")
    result = sim.compare(tmp_path / "log.csv", prefix_tokens=5000, policies="5m")
    assert result.policy("5m").tokens.read == 5000 * hits
