"""Questions and bug reports from public threads, each with a hand-solved answer."""

import polars as pl
import pytest

import sim
from sim.traffic import Layer, Periodic, Scenario, Traffic
from tests.support.worked_cases import Step, write_steps

SONNET, SONNET_USD_PER_TOKEN = "claude-sonnet-4-6", 3e-6


def compare_arrivals(seconds, prefix_tokens, model=SONNET, policies="none,5m,1h"):
    table = pl.DataFrame({"time": seconds})
    return sim.compare(table, prefix_tokens=prefix_tokens, model=model, policies=policies)


def list_relative_costs(result, tokens, usd_per_token=SONNET_USD_PER_TOKEN):
    """Return each policy's cost as a multiple of the input price of `tokens`."""
    return [row.cost_usd / tokens / usd_per_token for row in result.policies]


@pytest.mark.parametrize(
    ("seconds", "expected", "best"),
    [
        ([0, 60, 120], [3, 1.45, 2.2], "5m"),
        ([0, 600, 1200], [3, 3.75, 2.2], "1h"),
        ([0, 600], [2, 2.5, 2.1], "none"),
    ],
)
def test_best_ttl_depends_on_the_gaps_and_not_on_the_hourly_count(seconds, expected, best):
    """github.com/JeffOtano/roni/issues/209"""
    result = compare_arrivals(seconds, 10_000)
    assert (list_relative_costs(result, 10_000), result.best) == (pytest.approx(expected), best)


@pytest.mark.parametrize(
    ("seconds", "expected"),
    [
        ([18 * n for n in range(200)], [4.23, 4.38]),
        ([600 * burst + 5 * n for burst in range(6) for n in range(10)], [2.58, 1.58]),
    ],
)
def test_5m_wins_on_steady_traffic_and_1h_on_bursts(seconds, expected):
    """claudecodeguides.com/5-minute-vs-1-hour-cache-which-saves-more"""
    result = compare_arrivals(seconds, 40_000, "opus-4.7", "5m,1h")
    assert [row.cost_usd for row in result.policies] == pytest.approx(expected)


def test_turn_after_the_ttl_reads_only_the_shared_prefix(tmp_path):
    """github.com/anthropics/claude-code/issues/84289"""
    steps = [
        Step(0, "S 33578*, history 431000*"),
        Step(200, "S 33578*, Q 50"),
        Step(342, "S 33578*, history 431000, result 885*"),
    ]
    bills_path = tmp_path / "bills.csv"
    sim.compare(
        write_steps(tmp_path, steps), model="fable-5.1", policies="as-sent", requests=bills_path
    )
    last = pl.read_csv(bills_path).row(-1, named=True)
    assert (last["read"], last["write_5m"], round(last["cost_usd"], 2)) == (33_578, 431_885, 5.41)


def test_random_routing_misses_half_of_the_second_turns():
    """github.com/BerriAI/litellm/issues/28427"""

    def compute_conversation_cost(routing):
        traffic = Traffic(
            arrivals=Periodic("6/d"),
            prefix=[Layer("system", 10_000)],
            turns=2,
            gap="6m",
            workspaces=2,
            routing=routing,
        )
        result = sim.compare(Scenario([traffic]), model=SONNET, policies="1h", runs=30)
        return list_relative_costs(result, 10_000)[0] / (result.requests / 2)

    assert compute_conversation_cost("sticky") == pytest.approx(2.10, abs=0.001)
    # Four standard errors of 5,400 Bernoulli trials, where a miss adds 1.9.
    assert compute_conversation_cost("random") == pytest.approx(3.05, abs=0.052)


def test_concurrent_requests_each_pay_for_the_write():
    """github.com/anthony-chaudhary/fak/issues/3610"""
    concurrent = compare_arrivals([0] * 10, 35_800, policies="5m")
    assert list_relative_costs(concurrent, 1) == pytest.approx([447_500])
    assert list_relative_costs(
        compare_arrivals([0] + [2] * 9, 35_800, policies="5m"), 1
    ) == pytest.approx([76_970])
    most_expensive = concurrent.policy("5m").causes[0]
    assert (most_expensive.cause, most_expensive.requests) == ("concurrent start", 9)
    assert concurrent.advice[0].input_cost_usd / SONNET_USD_PER_TOKEN == pytest.approx(
        76_970 + 3_580
    )


def test_prefix_under_the_minimum_is_silently_not_cached():
    """github.com/aws-solutions-library-samples, intelligent document processing, issue 780"""
    assert list_relative_costs(
        compare_arrivals([0, 60], 1100, policies="5m"), 1100
    ) == pytest.approx([1.35])
    short = compare_arrivals([0, 60], 1100, "haiku-4.5", "5m")
    row = short.policy("5m")
    assert list_relative_costs(short, 1100, 1e-6) == pytest.approx([2])
    assert (row.tokens.read, row.tokens.write, row.causes[0].cause) == (0, 0, "under the minimum")


def test_reads_are_priced_by_the_model_and_not_at_a_tenth(tmp_path):
    """github.com/inbrace-tech/tokenline/issues/102"""
    steps = [Step(0, "S 100000*"), Step(60, "S 100000, D 5000*, Q 1000")]
    log = write_steps(tmp_path, steps)
    log.write_text(log.read_text().removesuffix("}") + ', "output_tokens": 2000}')
    sim.compare(log, policies="as-sent", requests=tmp_path / "bills.csv")
    assert pl.read_csv(tmp_path / "bills.csv")["cost_usd"][-1] == pytest.approx(0.089)


def test_the_long_context_tier_applies_to_reads():
    """github.com/Helicone/helicone/pull/5730"""
    table = pl.DataFrame({"time": [0, 60], "prompt_tokens": 250_000, "prefix_tokens": 240_000})
    result = sim.compare(table, model="sonnet-4", policies="5m", prices_on="2026-01-15")
    assert result.policy("5m").cost_by_class_usd["read"] == pytest.approx(0.144)
