"""A fit recovers the parameters of the scenario that its log was drawn from."""

import json

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sim
from sim.studies.fit.summaries import summarize_gaps
from sim.traffic import (
    Bursts,
    EmpiricalGaps,
    GammaGaps,
    Geometric,
    Layer,
    Periodic,
    Poisson,
    Profile,
    Scenario,
    Traffic,
    as_distribution,
    generate,
)
from sim.units import DAY, HOUR, MINUTE, SECOND
from tests.support.request_tables import generate_request_table

SYSTEM = Layer("system", "10k")
ONE_SHOT = Traffic(arrivals=Poisson("6/h"), prefix=[SYSTEM], input_tokens=100)
CHAT = ONE_SHOT.replace(turns=Geometric(4), gap="30s", output_tokens=300)


def generate_log(*traffic, days=30):
    return generate(Scenario(traffic), 0, 0, days * DAY, 0)


def recover_classes(*traffic):
    return sim.fit(generate_log(*traffic)).scenario.traffic


def get_mean(value):
    return as_distribution(value).average


def test_steady_requests_give_a_poisson_class_with_one_layer():
    (recovered,) = recover_classes(ONE_SHOT)
    assert recovered.process.per_hour == pytest.approx(6, rel=0.05)
    expected = ONE_SHOT.replace(
        arrivals=Poisson(recovered.process.rate), prefix=[Layer("prefix-1", "10k")]
    )
    assert recovered == expected.replace(name="all")


def test_layers_keep_their_variants_popularity_and_change():
    layers = [SYSTEM.replace(changes_every="1d"), Layer("manual", "30k", variants=20, zipf=1)]
    system, manual = recover_classes(CHAT.replace(prefix=layers))[0].prefix
    assert system == layers[0].replace(name="prefix-1")
    assert (manual.tokens, manual.changes_every) == (30_000, None)
    assert (manual.variants, manual.zipf) == pytest.approx((20, 1), rel=0.2)


def test_classes_share_a_layer_only_where_they_did():
    separate = ONE_SHOT.replace(name="other", prefix=[Layer("rubric", "5k")])
    recovered = recover_classes(
        CHAT.replace(name="main"), ONE_SHOT.replace(name="subagent"), separate
    )
    assert {
        traffic.name: (traffic.prefix[0].name, traffic.turns is None) for traffic in recovered
    } == {
        "main": ("prefix-1", False),
        "subagent": ("prefix-1", True),
        "other": ("prefix-2", True),
    }


def test_classes_keep_their_models_and_batch_prices():
    recovered = recover_classes(
        CHAT.replace(model="opus-5.5"), ONE_SHOT.replace(model="haiku-4.5", batch=True)
    )
    assert [(traffic.model, traffic.batch) for traffic in recovered] == [
        (None, False),
        ("claude-haiku-4-5", True),
    ]


def test_many_classes_are_merged_into_eight_without_losing_requests():
    table = generate_request_table(Scenario([ONE_SHOT], model="opus-5.5"))
    fitted = sim.fit(table.with_columns((pl.int_range(pl.len()) % 50).cast(str).alias("class")))
    assert len(fitted.classes) == 8
    assert sum(row.requests for row in fitted.classes) == len(table)


def test_dated_log_keeps_its_hours_and_weekdays():
    office = Profile(hours=[0] * 9 + [1] * 8 + [0] * 7, days=[1] * 5 + [0] * 2)
    scenario = Scenario(
        [ONE_SHOT.replace(arrivals=Poisson("6/h", profile=office))], model="opus-5.5"
    )
    from_wednesday = generate_request_table(scenario)[450:]
    process = sim.fit(from_wednesday).scenario.traffic[0].process
    assert process.profile.levels == pytest.approx(office.levels, abs=1)
    assert process.profile.levels[office.levels == 0].max() < 0.2


def test_bursty_arrivals_keep_their_share_of_gaps_past_each_ttl():
    log = generate_log(ONE_SHOT.replace(arrivals=GammaGaps("2/h", 3)))
    gaps = sim.fit(log).scenario.traffic[0].process.gaps
    for ttl in (5 * MINUTE, HOUR):
        share = gaps.shares[gaps.means * SECOND > ttl].sum()
        assert share == pytest.approx(np.mean(np.diff(log.time) > ttl), abs=0.005)


def test_bursts_and_periodic_arrivals_are_recovered():
    bursts = Bursts("200/d", size=50, gap="1s")
    recovered = recover_classes(ONE_SHOT.replace(arrivals=bursts))[0].process
    assert (recovered.kind, get_mean(recovered.size)) == ("bursts", pytest.approx(50, rel=0.05))
    assert recover_classes(ONE_SHOT.replace(arrivals=Periodic("1/5m")))[0].process == Periodic(
        "12/h"
    )


def test_small_bursts_of_regular_size_are_recovered_although_they_start_irregularly():
    burst_gaps = EmpiricalGaps(values=["10m", "2h"], weights=[1, 1], rate="1/h")
    starts = generate_log(ONE_SHOT.replace(arrivals=burst_gaps)).time // SECOND
    seconds = (starts[:, None] + np.arange(4)).ravel()
    log = pl.DataFrame({"time": 1_780_000_000 + seconds, "prefix_tokens": 10_000})
    log = log.with_columns(input_tokens=10_100, output_tokens=100, prefix_id=pl.lit("system"))
    recovered = sim.fit(log, model="sonnet-4.6").scenario.traffic[0].process
    assert (recovered.kind, get_mean(recovered.size)) == ("bursts", pytest.approx(4, rel=0.05))


def test_growth_and_compaction_are_recovered():
    agent = CHAT.replace(
        arrivals=Poisson("10/d"),
        turns=Geometric(60),
        input_tokens=2000,
        compact_at="100k",
        compact_to="8k",
    )
    (recovered,) = recover_classes(agent)
    parameters = get_mean(recovered.turns), get_mean(recovered.input_tokens), recovered.compact_at
    assert parameters == pytest.approx((60, 2000, 100_000), rel=0.1)
    assert recovered.compact_to == pytest.approx(8000, rel=0.1)


def test_partly_kept_replies_preserve_the_growth_per_turn():
    (recovered,) = recover_classes(CHAT.replace(output_tokens=1000, output_kept=0.2))
    assert recovered.output_tokens == 1000
    assert 1000 * recovered.output_kept + get_mean(recovered.input_tokens) == pytest.approx(
        300, abs=10
    )


def test_stray_miss_share_is_recovered_from_the_bill():
    scenario = Scenario([CHAT.replace(stray_misses=0.1)], model="opus-5.5")
    fitted = sim.fit(generate_request_table(scenario, is_billed=True))
    assert max(
        fitted.scenario.traffic, key=lambda traffic: traffic.requests_per_hour
    ).stray_misses == pytest.approx(0.1, abs=0.02)


def test_long_gaps_on_large_prompts_weigh_more():
    """One gap in ten is long, and 100k of each conversation's 190k reusable tokens are in it."""
    times = np.append(np.arange(10) * 10, 90 + 1200)
    sizes = [10_000] * 9 + [100_000] * 2
    table = pl.DataFrame(
        {
            "time": (np.arange(100)[:, None] * 7200 + times).ravel(),
            "prompt_tokens": sizes * 100,
            "conversation": np.arange(100).repeat(11),
        }
    )
    gaps = sim.fit(table).gaps
    index = gaps.seconds.index(gaps.ttl_seconds["5m"])
    assert gaps.log[index] == pytest.approx(90 / 190)
    assert gaps.scenario[index] == pytest.approx(90 / 190, abs=0.05)


def test_block_log_gives_layers_and_conversations(tmp_path):
    lines = []
    for conversation in range(60):
        blocks = [{"id": "secret-system", "tokens": 8000, "ttl": "5m"}]
        for turn in range(3):
            blocks.append({"id": f"{conversation}-{turn}", "tokens": 500})
            sent = [*blocks[:-1], blocks[-1] | {"ttl": "5m"}]
            lines.append(json.dumps({"time": conversation * 1000 + turn * 30, "blocks": sent}))
    (tmp_path / "log.jsonl").write_text("\n".join(lines))
    fitted = sim.fit(tmp_path / "log.jsonl")
    (recovered,) = fitted.scenario.traffic
    assert (recovered.prefix[0].tokens, recovered.turns, recovered.gap, recovered.input_tokens) == (
        8000,
        3,
        30,
        500,
    )
    assert fitted.close
    assert "secret" not in fitted.text


@given(st.lists(st.integers(0, 3 * HOUR) | st.sampled_from([5 * MINUTE + 1, HOUR + 1]), min_size=1))
def test_rounding_moves_no_gap_across_a_ttl(gaps):
    summary = summarize_gaps(np.array(gaps))
    values, shares = (
        (summary.means, summary.shares) if hasattr(summary, "means") else ([summary], [1])
    )
    for ttl in (5 * MINUTE, HOUR):
        share = np.dot(shares, np.greater(values, ttl / SECOND))
        assert share == pytest.approx(np.mean(np.greater(gaps, ttl)), abs=0.005)


ROWS = st.tuples(
    st.integers(0, 10**6),
    st.sampled_from([0, 500, 3000, 200_000]),
    st.integers(0, 900),
    st.integers(0, 3),
    st.integers(0, 2),
)


@settings(max_examples=10)
@given(st.lists(ROWS, min_size=1, max_size=12))
def test_any_table_gives_a_scenario_with_its_rate(rows):
    names = ["time", "prompt_tokens", "output_tokens", "conversation", "prefix_id"]
    table = pl.DataFrame([*rows, (2 * 10**6, 3000, 0, 0, 0)], names, orient="row")
    fitted = sim.fit(table, prefix_tokens=2000)
    assert fitted.get_match("requests").scenario == pytest.approx(len(table), rel=0.05)
    assert np.isfinite([match.scenario for match in fitted.matches]).all()


def test_prompts_without_the_prefix_form_a_separate_class():
    table = pl.DataFrame({"time": np.arange(600) * 10, "prompt_tokens": [500, 9000] * 300})
    fitted = sim.fit(table, prefix_tokens=2000)
    assert [row.prefix_tokens for row in fitted.classes] == [2000, 0]
    assert fitted.close


def test_clock_that_restarts_in_each_conversation_gives_a_caution():
    table = {"time": [0, 60] * 40, "conversation": np.arange(80) // 2, "prompt_tokens": 5000}
    assert "If its clock restarts" in " ".join(sim.fit(pl.DataFrame(table)).cautions)
