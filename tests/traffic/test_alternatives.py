"""Alternative sharings of scenarios and of scaled logs."""

import tomllib
from dataclasses import replace

import numpy as np
import pytest

import sim
from sim.traffic import ByVariant, Layer, Lognormal, Scenario, Traffic, generate, scale_log
from sim.uncertainty import Bound
from sim.units import DAY, HOUR
from sim.workload import NONE, AlternativeSharing, PrefixTree, Workload

ALTERNATIVES = [{"variants": 2000}, {"variants": 24, "zipf": 0, "changes_every": "never"}]
DOCUMENT = Layer("document", "8k", 200, 1, "1d", alternatives=ALTERNATIVES)
SIZED = DOCUMENT.replace(tokens=ByVariant([2000, 9000, 5000]))


def build_scenario(*layers, **keys):
    return Scenario([Traffic(arrivals="25/h", prefix=layers, input_tokens=100, **keys)])


def test_cost_range_spans_the_closed_forms_of_the_alternatives():
    (row,) = sim.compare(build_scenario(DOCUMENT), policies="1h").policies
    exact = [
        sim.compare(build_scenario(DOCUMENT.apply_alternative(i)), policies="1h", engine="exact")
        for i in (1, 0)
    ]
    expected = [result.policies[0].cost_usd for result in exact]
    assert row.cost_range_usd == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(
    "layer", [DOCUMENT, SIZED, SIZED.replace(tokens=Lognormal("8k", 1), variants=20)]
)
@pytest.mark.parametrize("keys", [{}, {"turns": 3, "gap": "1m"}])
def test_alternatives_keep_the_requests_and_their_sizes(layer, keys):
    system = Layer("system", "2k")
    plain, workload = (
        generate(build_scenario(system, option, **keys), 0, 0, 7 * DAY, HOUR)
        for option in (layer.replace(alternatives=()), layer)
    )
    for column in ("time", "prompt", "prefix"):
        assert np.array_equal(getattr(workload, column), getattr(plain, column))
    lower, upper = workload.alternative_sharings
    assert (lower.bound, upper.bound) == (Bound.LOWER, Bound.UPPER)
    assert len(set(upper.prefix)) == pytest.approx(24, abs=8 * (layer.variants == 20) + 1)
    for sharing in (lower, upper):
        assert np.array_equal(workload.with_sharing(sharing).shared, workload.shared)


def test_listed_sizes_follow_the_rank_and_repeat_the_last():
    layer = Layer("document", SIZED.tokens, variants=4, zipf=1)
    assert layer.sizes.tolist() == [2000, 9000, 5000, 5000]
    assert layer.mean_tokens == pytest.approx((2000 * 12 + 9000 * 6 + 5000 * 7) / 25)


def test_long_layers_are_written_as_sections_and_read_back():
    scenario = build_scenario(Layer("system", "2k"), SIZED, ttl="1h").replace(client="claude-code")
    text = scenario.to_toml()
    assert max(map(len, text.splitlines())) <= 100
    assert Scenario.read(tomllib.loads(text)) == scenario


def test_setting_an_uncertain_value_drops_the_alternatives():
    scenario = build_scenario(DOCUMENT)
    assert scenario.with_value("all.document.variants", 50).alternative_count == 0
    assert scenario.with_value("prefix-tokens", "4k").alternative_count == 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"alternatives": [{}, {}, {}]}, "over two"),
        ({"alternatives": [{"tokens": 5}]}, "no key 'tokens'"),
        ({"alternatives": [{"changes_every": "request"}]}, "changes_every"),
        ({"changes_every": "request"}, "every request"),
        ({"tokens": Lognormal("8k", 1)}, "keeps each request's size"),
    ],
)
def test_invalid_alternatives_raise_input_error(keys, message):
    with pytest.raises(sim.InputError, match=message):
        DOCUMENT.replace(**keys)


def test_unknown_client_raises_input_error():
    with pytest.raises(sim.InputError, match=r"client.*claude-code"):
        build_scenario().replace(client="claude-cod")


def test_copies_clone_the_private_nodes_of_an_alternative_sharing():
    unique = PrefixTree.build([NONE] * 4, 1000, private=True)
    log = Workload.build(
        np.arange(4) * 10 * DAY,
        1000,
        prefix=0,
        tree=PrefixTree.build([NONE], 1000),
        alternative_sharings=(AlternativeSharing(Bound.LOWER, unique, np.arange(4)),),
    )
    scaled = scale_log(log, 3, 0)
    assert len(set(scaled.prefix)) == 1
    assert len(set(scaled.alternative_sharings[0].prefix)) == 12


@pytest.mark.parametrize("variants", [200, 20_000])
def test_short_log_at_ten_times_has_the_cost_of_its_scenario(variants):
    scenario = build_scenario(Layer("document", "8k", variants, 0.9))
    log = generate(scenario, 0, 0, 3 * DAY, 0)
    uncached, row = sim.compare(log, policies="none,1h", scale=10).policies
    exact = sim.compare(scenario, policies="none,1h", scale=10, engine="exact").policies
    expected_usd = uncached.cost_usd * exact[1].cost_usd / exact[0].cost_usd
    assert row.cost_usd == pytest.approx(expected_usd, rel=0.05)


def test_copies_of_prefixes_seen_once_are_new_texts_and_give_a_range():
    tree = PrefixTree.build([NONE] * 100, 8000)
    log = Workload.build(np.arange(100) * HOUR // 10, 8000, prefix=np.arange(100), tree=tree)
    (row,) = sim.compare(replace(log, models=("sonnet-4.6",)), policies="1h", scale=30).policies
    assert row.hit_rate == 0
    assert row.cost_range_usd[0] < row.cost_usd / 2
