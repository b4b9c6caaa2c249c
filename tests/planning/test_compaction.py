"""Compaction on logs and scenarios, against a plain replay and hand-solved cases."""

import numpy as np
import polars as pl
import pytest

import sim
from sim.traffic import Layer, Periodic, Traffic
from tests.support.billed_logs import MODEL, load_workload, make_billed_table
from tests.support.prompt_samples import make_block_line

PREFIX, OUTPUT, SUMMARY, REPLACEMENT = 8000, 500, 5000, 25_000
INPUT_USD, READ_USD, OUTPUT_USD = 3e-6, 0.3e-6, 15e-6
WRITE_USD, TTL_SECONDS = {"5m": 3.75e-6, "1h": 6e-6}, {"5m": 300, "1h": 3600}


def draw_conversations(seed):
    """Return conversations, hours apart, as lists of (time, prompt)."""
    rng, conversations = np.random.default_rng(seed), []
    for index in range(3):
        count = rng.integers(2, 20)
        times = index * 50_000 + np.cumsum(
            rng.choice([30, 200, 600, 4000], count, p=[0.6, 0.2, 0.15, 0.05])
        )
        prompts = PREFIX + np.cumsum(rng.integers(OUTPUT, 15_000, count))
        conversations.append(list(zip(times.tolist(), prompts.tolist(), strict=True)))
    return conversations


def list_calls(conversation, end, max_tokens=np.inf, max_idle_tokens=np.inf):
    """Yield (time, prompt, cached, output, is_new_history) for each call, one turn at a time."""
    size = previous_time = previous_prompt = None
    for time, prompt in conversation:
        if size is None:
            size, is_new = prompt, True
        else:
            added, held = prompt - previous_prompt - OUTPUT, size + OUTPUT
            is_idle = time - previous_time > 270 and held > max_idle_tokens
            is_new = (is_idle or held + added > max_tokens) and held > PREFIX + REPLACEMENT
            if is_new:
                yield previous_time + 270 if is_idle else time - 10, held, size, SUMMARY, False
            size = (PREFIX + REPLACEMENT if is_new else held) + added
        yield time, size, size, OUTPUT, is_new
        previous_time, previous_prompt = time, prompt
    if size + OUTPUT > max(max_idle_tokens, PREFIX + REPLACEMENT) and time + 270 <= end:
        yield time + 270, size + OUTPUT, size, SUMMARY, False


def bill_calls(calls, ttl):
    """Yield (read, written, uncached, output) for the `calls` of one conversation."""
    last_time, last_cached = -np.inf, 0
    for time, prompt, cached, output, is_new in calls:
        read = (PREFIX if is_new else last_cached) * (time - last_time <= TTL_SECONDS[ttl])
        yield read, cached - read, prompt - cached, output
        last_time, last_cached = time, cached


def replay_cost(conversations, ttl, **thresholds):
    end, prices = conversations[-1][-1][0], (READ_USD, WRITE_USD[ttl], INPUT_USD, OUTPUT_USD)
    return sum(
        np.dot(tokens, prices)
        for turns in conversations
        for tokens in bill_calls(list_calls(turns, end, **thresholds), ttl)
    )


def write_log(conversations, kind, directory):
    rows = [(time, f"c{i}", prompt) for i, c in enumerate(conversations) for time, prompt in c]
    if kind == "table":
        table = pl.DataFrame(rows, ["time", "conversation", "prompt_tokens"], orient="row")
        return table.with_columns(prefix_tokens=PREFIX, output_tokens=OUTPUT, model=pl.lit(MODEL))
    if kind == "billed":
        bills = [bill for c in conversations for bill in bill_calls(list_calls(c, 0), "5m")]
        rows = [(*row[:2], *bill[:2]) for row, bill in zip(rows, bills, strict=True)]
        return make_billed_table(*rows, output_tokens=OUTPUT, prefix_tokens=PREFIX, prefix_id="p")
    lines = []
    for index, turns in enumerate(conversations):
        sizes = np.diff([prompt for _, prompt in turns], prepend=PREFIX)
        blocks = [f"c{index}-{turn}:{size}" for turn, size in enumerate(sizes)]
        for turn, (time, _) in enumerate(turns):
            sent = f"system:{PREFIX}:5m", *blocks[:turn], f"{blocks[turn]}:5m"
            lines.append(make_block_line(time, *sent, model=MODEL, output_tokens=OUTPUT))
    (path := directory / "blocks.jsonl").write_text("\n".join(lines))
    return path


def compute_costs(source, overrides, policies="5m,1h", **options):
    result = sim.compare(source, overrides=overrides, policies=policies, **options)
    return {row.policy: row.cost_usd for row in result.policies}


@pytest.mark.parametrize("kind", ["table", "billed", "blocks"])
@pytest.mark.parametrize(
    ("overrides", "thresholds"),
    [
        ("compact-at=60k", {"max_tokens": 60_000}),
        ("compact-at=35k", {"max_tokens": 35_000}),
        ("compact-before-expiry=50k", {"max_idle_tokens": 50_000}),
        (
            ["compact-at=80k", "compact-before-expiry=40k"],
            {"max_tokens": 80_000, "max_idle_tokens": 40_000},
        ),
    ],
)
@pytest.mark.parametrize("seed", range(4))
def test_compaction_on_log_equals_plain_replay(kind, overrides, thresholds, seed, tmp_path):
    conversations = draw_conversations(seed)
    expected = {ttl: replay_cost(conversations, ttl, **thresholds) for ttl in TTL_SECONDS}
    assert expected["5m"] != replay_cost(conversations, "5m")
    log = write_log(conversations, kind, tmp_path)
    assert compute_costs(log, overrides) == pytest.approx(expected)


@pytest.mark.parametrize("engine", ["numpy", "simpy"])
def test_compaction_in_scenario_equals_plain_replay(engine):
    traffic = Traffic(
        arrivals=Periodic("1/d"),
        prefix=[Layer("system", PREFIX)],
        turns=12,
        gap="10m",
        input_tokens=9500,
        output_tokens=OUTPUT,
    )
    turns = [(600 * turn, PREFIX + 9500 + 10_000 * turn) for turn in range(12)]
    scenario = sim.Scenario([traffic], model=MODEL, duration="1d")
    expected = {ttl: replay_cost([turns], ttl, max_tokens=70_000) for ttl in TTL_SECONDS}
    assert compute_costs(scenario, "compact-at=70k", runs=1, engine=engine) == pytest.approx(
        expected
    )


def test_compaction_below_long_context_step_avoids_its_price():
    times, prompts = [0, 60, 120], [150_000, 190_000, 230_000]
    log = pl.DataFrame({"time": times, "prompt_tokens": prompts, "conversation": "a"})
    options = {"policies": "none", "model": MODEL, "prices_on": "2025-11-01"}
    assert compute_costs(log, None, **options)["none"] == pytest.approx(
        340_000 * 3e-6 + 230_000 * 6e-6
    )
    input_tokens = 340_000 + 190_000 + REPLACEMENT + 40_000
    expected = input_tokens * INPUT_USD + SUMMARY * OUTPUT_USD
    assert compute_costs(log, "compact-at=200k", **options)["none"] == pytest.approx(expected)


def test_sizes_come_from_the_logs_own_compactions():
    # Turns add 1k. The compaction leaves 12k after the prefix, and 9k more are read again.
    before = list(range(100_000, 130_000, 1000))
    prompts = [*before, PREFIX + 12_000, *range(PREFIX + 22_000, 70_000, 1000)]
    outputs = [3000 if prompt == before[-1] else 100 for prompt in prompts]
    log = pl.DataFrame({"prompt_tokens": prompts, "output_tokens": outputs})
    log = log.with_columns(time=pl.int_range(pl.len()) * 30, conversation=1, prefix_tokens=PREFIX)
    notes = sim.compare(log, overrides="compact-at=60k", policies="5m").assumptions.note_codes
    assert [note.parameters for note in notes if note.code == "compaction_sizes"] == [
        {"replacement_tokens": 21_000, "summary_tokens": 3000, "observed_count": 1}
    ]
    workload = load_workload(log, overrides="compact-at=60k")
    assert workload.prompt[:3].tolist() == [100_000, 100_100, PREFIX + 21_000 + 900]
    assert workload.output[:3].tolist() == [100, 3000, 100]


@pytest.mark.parametrize("threshold", [10_000_000, PREFIX + REPLACEMENT])
def test_threshold_that_is_never_passed_or_never_reached_changes_nothing(threshold):
    log = write_log(draw_conversations(0), "billed", None)
    assert compute_costs(log, {"compact-at": threshold}, "billed") == compute_costs(
        log, None, "billed"
    )


def test_result_with_compaction_says_that_quality_is_not_modelled():
    result = sim.compare("coding-agent", overrides="compact-at=100k", policies="5m", runs=1)
    assert "Answer quality is not modelled" in str(result)


def test_threshold_under_the_replacement_size_is_rejected_until_that_is_lowered():
    with pytest.raises(sim.InputError, match="Compacting at 20,000 tokens frees none"):
        compute_costs("chat", "compact-at=20k")
    assert compute_costs("chat", ["compact-at=20k", "compact-to=2k"], runs=1)["5m"] > 0


@pytest.mark.parametrize(
    "source", ["coding-agent", write_log(draw_conversations(0), "table", None)]
)
def test_sweep_of_threshold_states_the_bills_of_compare(source):
    sweep = sim.sweep(source, vary="compact-at=50k,100k", policies="5m,1h")
    bills = {
        cell.value: cell.monthly_usd
        for lv in sweep.levels
        for cell in lv.cells
        if cell.policy == "5m"
    }
    for threshold in (50_000, 100_000):
        result = sim.compare(source, overrides={"compact-at": threshold}, policies="5m,1h")
        assert bills[threshold] == result.policy("5m").monthly_usd
    assert "Answer quality is not modelled" in str(sweep)


def test_compare_advises_compaction_with_the_saving_of_diff_and_keeps_its_best():
    log = write_log([[(30 * turn, 20_000 + 2000 * turn) for turn in range(200)]], "billed", None)
    result = sim.compare(log)
    expected = -sim.diff(log, overrides="compact-at=100k").delta_usd
    assert result.compaction.saving_usd == pytest.approx(expected)
    assert result.best == "5m"
    assert "Answer quality is not modelled" in " ".join(str(result).split())


def test_short_conversations_get_no_compaction_advice():
    assert sim.compare("support-bot", runs=1, duration="2d").compaction is None


def test_sweep_of_range_gives_dollars_at_each_threshold_and_without_compaction():
    log = write_log(draw_conversations(0), "table", None)
    sweep = sim.sweep(log, vary="compact-at=40k..160k", points=3, policies="5m")
    cells = sweep.list_best_cells()
    assert [cell.value for cell in cells] == [40_000, 80_000, 160_000]
    assert "off (yours)" in str(sweep)
    ax = sim.charts.figure(sweep).axes[0]
    assert list(ax.lines[0].get_ydata()) == [cell.monthly_usd for cell in cells]


def test_idle_conversation_with_a_short_history_is_not_summarized():
    result = sim.diff(
        "support-bot", overrides="compact-before-expiry=30k", policies="5m", runs=1, duration="2d"
    )
    assert result.delta_usd == 0
