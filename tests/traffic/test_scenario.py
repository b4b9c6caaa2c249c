import pickle
import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim import InputError
from sim.policy import Policy
from sim.rules import CLAUDE
from sim.traffic import (
    Empirical,
    EmpiricalGaps,
    GammaGaps,
    Geometric,
    Layer,
    Lognormal,
    Mixture,
    Poisson,
    Scenario,
    Traffic,
    bundled,
)
from sim.units import DAY

SCENARIO_TOML = """
model = "claude-opus-5-5"
duration = "30d"

[[traffic]]
name = "support"
arrivals = { kind = "poisson", rate = "4/h" }
prefix = [
  { name = "system", tokens = 20000, changes_every = "1d" },
  { name = "document", tokens = 30000, variants = 20, zipf = 1.0 },
]
turns = { kind = "geometric", mean = 3 }
gap = { kind = "lognormal", median = "45s", sigma = 0.9 }
input_tokens = 150
"""
SYSTEM, DOCUMENT = Layer("system", "20k", changes_every="24h"), Layer("document", "30k", 20, 1)
SUPPORT = Traffic(
    name="support",
    arrivals=Poisson("96/day"),
    prefix=[SYSTEM, DOCUMENT],
    turns=Geometric(3),
    gap=Lognormal(45, 0.9),
    input_tokens=150,
)
SEARCH = Traffic(name="search", arrivals=GammaGaps("12/h", 3), prefix=[SYSTEM], input_tokens=50)
TWO_CLASSES = Scenario([SUPPORT, SEARCH])


@pytest.fixture
def load_scenario(tmp_path):
    def load_text(text):
        path = tmp_path / "custom.toml"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return Scenario.load(path)

    return load_text


def test_file_equals_the_same_scenario_built_in_python(load_scenario):
    scenario = load_scenario(SCENARIO_TOML)
    assert scenario == Scenario([SUPPORT], name="custom", model="claude-opus-5-5")
    assert scenario.period == 30 * DAY
    assert (scenario.rate_per_hour, scenario.requests_per_hour) == (4, 12)
    assert (scenario.has_bursts, scenario.as_sent) == (False, None)


def test_letter_case_crlf_and_byte_order_mark_are_ignored(load_scenario):
    text = SCENARIO_TOML
    for word in ("traffic", "kind", "poisson", "rate", "4/h", "45s", "duration", "input_tokens"):
        text = text.replace(word, word.upper())
    text = "\ufeff" + text.replace("\n", "\r\n").replace("20000", '"20,000"')
    assert load_scenario(text) == load_scenario(SCENARIO_TOML)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "variants",
            "varients",
            r"prefix\['document'\]: There is no key 'varients'.*mean variants",
        ),
        ('"poisson"', '"poison"', r"arrivals\.kind: 'poison' is not known. Did you mean poisson"),
        ('kind = "poisson", ', "", "arrivals: The key 'kind' is missing. Choose from poisson"),
        (', rate = "4/h"', "", "arrivals: The key 'rate' is missing"),
        ("4/h", "0/h", r"traffic\['support'\]\.arrivals\.rate: '0/h' is not a rate"),
        ("45s", "45x", r"gap\.median: '45x' is not a duration"),
        ("0.9", "nan", r"gap\.sigma: nan is not a number"),
        ("20000", "-5", r"\['system'\]\.tokens: -5 is not a number from 0"),
        ("20000", "true", "tokens: True is not a number"),
        ("20000", "1.5", "tokens: 1.5 is not a whole number"),
        ("20000", "20k", r"not valid TOML.*line 9.*need quotes"),
        ("mean = 3", "mean = 0.5", "turns: A geometric starts from 1"),
        ("turns =", "#", "`gap` is for conversations"),
        ("gap =", "#", "`turns` needs a `gap` between turns"),
        ('"document"', '"System"', "Two layers of `prefix` have the same name"),
        ('"support"', '"a=b"', "is not a valid name"),
        ('"30d"', '"0d"', "duration: '0d' is a duration of zero"),
        ("model =", "format = 2\nmodel =", "format: This ttlsim reads format 1"),
        ("model =", "Duration = 1\nmodel =", "given twice"),
        ("input_tokens = 150", "compact_at = 9", "frees none, .* Lower `compact_to`"),
        ("input_tokens = 150", 'ttl = "5x"', "ttl: '5x' is not a duration"),
        ("input_tokens = 150", "stray_misses = 5", "stray_misses: 5 is not a number from 0 to 1"),
        ('"4/h"', '"4/h", profile = [1, 2]', "profile: `hours` has 2 values. Give 24"),
        ("150", '{ kind = "uniform", low = "2k", high = 9 }', "`low` is above `high`"),
        ("150", '{ kind = "empirical", values = [1, "x"] }', r"values\[2\]: 'x' is not a count"),
        ("150", '{ kind = "mixture", values = [1], weights = [1, 2] }', "2 weights for 1 values"),
        ("150", "[" * 5000, "nested too deeply"),
        (SCENARIO_TOML, "", "The key 'traffic' is missing"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_file_error_names_the_file_key_and_cause(load_scenario, old, new, message):
    with pytest.raises(InputError, match=rf"custom\.toml: .*{message}"):
        load_scenario(SCENARIO_TOML.replace(old, new))


def test_unreadable_or_missing_file_raises_input_error(load_scenario, tmp_path):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load_scenario(SCENARIO_TOML.encode("utf-16"))
    with pytest.raises(InputError, match="over the limit of 4 MiB"):
        load_scenario("#" * 5_000_000)
    with pytest.raises(InputError, match="Cannot read it"):
        Scenario.load(tmp_path)
    with pytest.raises(InputError, match="Did you mean support-bot"):
        Scenario.load("suport-bot")


def test_conflicting_shared_layer_raises_input_error():
    with pytest.raises(InputError, match=r"support and search share the layer system.*`tokens`"):
        Scenario([SUPPORT, SEARCH.replace(prefix=[SYSTEM.replace(tokens=5)])])


@pytest.mark.parametrize("name", bundled())
def test_bundled_scenario_loads_and_round_trips(name):
    scenario = Scenario.load(name.upper())
    assert scenario.name == name and scenario.description and scenario.model
    assert scenario.requests_per_hour * 720 <= 35_000
    assert scenario.has_bursts == (name == "batch-fan-out")
    assert Scenario.read(tomllib.loads(scenario.to_toml())) == scenario
    assert pickle.loads(pickle.dumps(scenario)) == scenario


@settings(max_examples=30)
@given(st.text(), st.floats(1e-3, 1e4), st.lists(st.floats(0.01, 1e5), min_size=1, max_size=60))
def test_any_scenario_round_trips_through_toml(text, factor, gaps):
    traffic = SUPPORT.replace(
        arrivals=EmpiricalGaps(values=gaps, profile=[1, 2, 3, 4, 5, 6, 0.5]),
        gap=Mixture([Empirical(gaps, gaps), "5m"]),
        input_tokens=Empirical(gaps),
    )
    scenario = Scenario([traffic, SEARCH], description=text).scaled(factor)
    assert Scenario.read(tomllib.loads(scenario.to_toml())) == scenario


@pytest.mark.parametrize(
    ("changes", "rule"),
    [
        ({"ttl": "60 min"}, "1h"),
        ({"prefix": [SYSTEM.replace(ttl="1H"), DOCUMENT]}, "1h/5m/5m"),
        ({"prefix": [SYSTEM, DOCUMENT.replace(ttl="1h")]}, "1h/1h/5m"),
        ({"prefix": [SYSTEM, DOCUMENT.replace(breakpoint=False)], "ttl": "1h"}, "1h/none/1h"),
        ({"prefix": [SYSTEM.replace(ttl="5m")], "ttl": "none"}, "5m/none"),
    ],
)
def test_as_sent_is_the_policy_string_of_the_ttl_keys(changes, rule):
    policy_string = Scenario([SUPPORT.replace(**changes), SEARCH]).as_sent
    assert policy_string == f"support={rule};search=5m/none"
    assert policy_string == str(Policy.parse(policy_string, CLAUDE))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("rate", 16),
        ("think-time", 67.469),
        ("turns", 3),
        ("prefix-tokens", 27_500),
        ("cv", 2.5),
        ("input_tokens", 75),
        ("output-tokens", 0),
        ("support.gap", 67.469),
        ("Support.gap.median", 45),
        ("support.gap.sigma", 0.9),
        ("support.system.tokens", 20_000),
        ("support.prefix.document.variants", 20),
        ("search.system.changes_every", 86_400),
        ("search.arrivals.rate", 12),
    ],
)
def test_parameter_is_read_and_set_by_name(name, value):
    assert TWO_CLASSES.value(name) == pytest.approx(value, rel=1e-4)
    assert TWO_CLASSES.with_value(name, TWO_CLASSES.value(name)) == TWO_CLASSES
    assert TWO_CLASSES.with_value(name, 2 * value + 1).value(name) == pytest.approx(
        2 * value + 1, rel=2e-3
    )


def test_setting_an_alias_preserves_shapes_and_proportions():
    assert TWO_CLASSES.with_value("rate", "32/h") == TWO_CLASSES.scaled(2)
    assert TWO_CLASSES.with_value("think-time", "10m").traffic[0].gap.sigma == 0.9
    assert TWO_CLASSES.with_value("cv", 5).traffic[0].arrivals == GammaGaps("4/h", 2)
    doubled = TWO_CLASSES.with_value("prefix-tokens", "55k").traffic
    assert [[layer.tokens for layer in traffic.prefix] for traffic in doubled] == [
        [40_000, 60_000],
        [40_000],
    ]


def test_setting_a_path_parses_its_unit_and_updates_a_shared_layer():
    assert TWO_CLASSES.with_value("support.gap.median", "5m").traffic[0].gap == Lognormal(300, 0.9)
    assert (
        TWO_CLASSES.with_value("search.system.tokens", "5m").value("support.system.tokens") == 5e6
    )


def test_unknown_parameter_raises_input_error():
    with pytest.raises(InputError, match=r"Did you mean support\.gap\.median"):
        TWO_CLASSES.value("support.gap.medain")
    with pytest.raises(InputError, match="has any think-time"):
        Scenario([SEARCH]).with_value("think-time", 5)


def test_cached_values_are_read_only_and_do_not_affect_copies():
    layer = Layer("document", Lognormal(900, 1), variants=5)
    pickled = pickle.dumps(layer)
    assert not layer.sizes.flags.writeable
    assert pickle.dumps(layer) == pickled and layer == pickle.loads(pickled)
    assert len(layer.replace(variants=7).sizes) == 7
