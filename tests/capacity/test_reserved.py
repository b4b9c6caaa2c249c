"""Reserved capacity, against Azure's worked example and loads that are computed by hand."""

import numpy as np
import pytest
from pytest import approx

import sim
from sim.results.capacity import Capacity
from sim.usage import Modifier
from tests.support.capacity import build_log, measure_policy
from tests.support.command import run_ttlsim

SONNET = "claude-sonnet-4-5"
TOKENS_PER_GSU_MINUTE = 350 * 60


def get_units_by_policy(*arguments):
    run = run_ttlsim("capacity", *arguments, "--reserved", "azure", "--json")
    return {row["policy"]: row["reserved_units"] for row in run.parse_json()["policies"]}


def measure_peak_tokens(log, policy, **options):
    row = measure_policy(log, policy, model=SONNET, reserved="vertex", **options)
    return row.deployments[0].peak_units * TOKENS_PER_GSU_MINUTE


def test_azure_worked_example_as_a_billed_log_needs_110_ptus_or_80_with_half_read(tmp_path):
    rows = (f"{index * 0.06:.2f},gpt-5.2,100,100,20" for index in range(3000))
    header = "time,model,uncached_tokens,cache_read_tokens,output_tokens"
    (path := tmp_path / "usage.csv").write_text("\n".join([header, *rows]))
    units = get_units_by_policy(str(path))
    assert (units["none"], units["billed"]) == (110, 80)


@pytest.mark.parametrize(
    ("rate", "half_prompt", "output", "expected"),
    [("1000/min", "100", "20", (110, 110)), ("100/min", "1024", "200", (110, 80))],
)
def test_even_traffic_needs_80_ptus_only_if_its_prefix_is_cacheable(
    rate, half_prompt, output, expected
):
    units = get_units_by_policy(
        *("--rate", rate, "--cv", "0", "--duration", "10m", "--runs", "1", "--model", "gpt-5.2"),
        *("--prefix-tokens", half_prompt, "--input-tokens", half_prompt, "--output-tokens", output),
    )
    assert (units["none"], units["24h"]) == expected


@pytest.mark.parametrize(
    ("policy", "prefix_weights"),
    [("none", 1 + 1), ("5m", 1.25 + 0.1), ("1h", 2 + 0.1), ("5m+ping:20s:1", 1.25 + 3 * 0.1)],
)
def test_peak_weighs_writes_reads_pings_and_output(policy, prefix_weights):
    tokens = measure_peak_tokens(build_log([0, 30, 10_000]), policy)
    assert tokens == approx(10_000 * prefix_weights + 2 * (1000 + 5 * 100), abs=30)


@pytest.mark.parametrize(("prompt", "expected"), [(199_999, 200_499), (200_000, 400_750)])
def test_long_prompt_has_higher_weights(prompt, expected):
    assert measure_peak_tokens(build_log([0, 100], prompt), "none") == approx(expected)


def test_batched_requests_use_no_reserved_capacity():
    log = build_log([0, 1, 2], modifiers=np.array([0, Modifier.BATCH, Modifier.BATCH]))
    assert measure_peak_tokens(log, "none") == approx(11_500)
    with pytest.raises(sim.InputError, match="Every request is in a batch"):
        measure_peak_tokens(log, "none", batch=True)


def test_each_model_has_its_own_minimum_purchase():
    log = build_log([0, 1], model=np.array([0, 1]), models=(SONNET, "claude-opus-4-8"))
    result = sim.capacity(log, policies="none", reserved="vertex")
    assert [deployment.units for deployment in result.featured.deployments] == [35, 25]
    assert "needs 60 GSUs, the minimum purchase" in result.verdict
    assert "35 for claude-opus-4-8" in " ".join(str(result).split())
    assert result.list_rows()[0]["reserved_units"] == 60
    assert Capacity.from_dict(result.to_dict()) == result


def test_load_of_exactly_one_increment_is_not_rounded_up():
    log = build_log(range(60), 340, prefix=-1, output=100, models=("gpt-5.2",))
    prices = {"gpt-5.2": {"azure_tokens_per_minute": 3420}}
    assert measure_policy(log, "none", reserved="azure", prices=prices).reserved_units == 20


def test_verdict_names_a_policy_with_a_smaller_reservation_than_the_best():
    log = build_log(range(0, 20_000, 1000), models=(SONNET,))
    prices = {SONNET: {"vertex_tokens_per_second": 1}}
    result = sim.capacity(log, policies="none,1h", reserved="vertex", prices=prices)
    assert "needs 359 GSUs" in result.verdict
    assert "The smallest reservation is 192, with no caching." in result.verdict


def test_prompt_over_the_reserved_context_limit_is_a_warning():
    log = build_log([0, 100], np.array([11_000, 130_000]), models=("gpt-4.1",))
    page = str(sim.capacity(log, policies="none", reserved="azure"))
    assert "50% of requests are over the 128k tokens" in " ".join(page.split())


def test_model_without_weights_raises_input_error_whose_keys_are_sufficient():
    keys = "vertex_tokens_per_second, vertex_output, vertex_read, vertex_write_5m, vertex_write_1h"
    with pytest.raises(sim.InputError, match=f"claude-opus-5-5 has no known weights .* {keys}"):
        sim.capacity(build_log([0, 100]), reserved="vertex")
    prices = {"opus-5.5": dict.fromkeys(keys.split(", "), 1)}
    row = measure_policy(build_log([0, 100]), "5m", reserved="vertex", prices=prices)
    assert row.reserved_units == 11_100 // 60


def test_result_without_the_option_has_no_reservation():
    result = sim.capacity(build_log([0, 100]), policies="5m")
    assert (result.reservation, result.featured.reserved_units) == (None, None)
