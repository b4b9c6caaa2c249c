"""The closed forms, against known values and against a naive simulation."""

import numpy as np
import pytest
from scipy.special import gammainc

from sim import InputError
from sim.engines.analytic import compute_expected_usage
from sim.policy import Policy
from sim.rules import CLAUDE
from sim.traffic import (
    Bursts,
    EmpiricalGaps,
    GammaGaps,
    Layer,
    Lognormal,
    OnOff,
    Periodic,
    Poisson,
    Scenario,
    Traffic,
    Uniform,
    WeibullGaps,
    generate,
)
from sim.units import HOUR, SECOND
from sim.workload import NONE
from tests.support.workloads import FIXED_EXPIRY

SYSTEM, DOCUMENT = Layer("system", 10_000), Layer("document", 20_000, variants=8, zipf=1)
BASE_TRAFFIC = Traffic(name="a", arrivals=Poisson("12/h"), prefix=[SYSTEM])


def compute_closed_form(traffic, policy="5m", delay=0, rules=CLAUDE, minimum=1024):
    scenario = traffic if isinstance(traffic, Scenario) else Scenario(traffic)
    return compute_expected_usage(
        scenario, Policy.parse(policy, rules), minimum, delay * SECOND, rules
    )


def make_scenario(rate, cv=None):
    return Scenario.from_single_prefix(rate=rate, prefix_tokens=10_000, cv=cv)


def compute_mean(solution, tokens):
    return solution.per_hour @ tokens / solution.per_hour.sum()


def compute_hit_rate(solution):
    return compute_mean(solution, solution.usage.read) / compute_mean(solution, solution.prompt)


def compute_relative_cost(solution, read=0.1):
    usage, premium = solution.usage, {"5m": 1.25, "1h": 2}
    written = sum(premium[tier.name] * tokens for tier, tokens in usage.written.items())
    return compute_mean(solution, usage.uncached + read * usage.read + written) / compute_mean(
        solution, solution.prompt
    )


@pytest.mark.parametrize(
    ("cv", "rules", "delay", "expected", "tolerance"),
    [
        (None, CLAUDE, 0, 0.6321, 5e-5),
        (None, FIXED_EXPIRY, 0, 0.5, 5e-5),
        (2, CLAUDE, 0, 0.7437, 5e-5),
        (2, FIXED_EXPIRY, 0, 0.6829, 5e-5),
        (2, CLAUDE, 2, 0.67, 5e-3),
    ],
)
def test_hit_rate_at_a_mean_gap_of_one_ttl_has_its_known_value(
    cv, rules, delay, expected, tolerance
):
    solution = compute_closed_form(make_scenario("12/h", cv), delay=delay, rules=rules)
    assert compute_hit_rate(solution) == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("below", "above", "rate", "cv"),
    [
        ("none", "5m", 2.9415, None),
        ("none", "1h", 0.7472, None),
        ("5m", "1h", 0.5477, None),
        ("none", "5m", 60 / 828, 2),
    ],
)
def test_cheaper_policy_changes_at_the_break_even_rate(below, above, rate, cv):
    def select_cheaper(factor):
        scenario = make_scenario(rate * factor, cv)
        return min(
            below,
            above,
            key=lambda policy: compute_relative_cost(compute_closed_form(scenario, policy)),
        )

    assert (select_cheaper(0.999), select_cheaper(1.001)) == (below, above)


@pytest.mark.parametrize(("rules", "dollars"), [(CLAUDE, 4.09), (FIXED_EXPIRY, 16.08)])
def test_day_of_80_dollars_uncached_has_its_known_cost(rules, dollars):
    solution = compute_closed_form(make_scenario("2000/d"), rules=rules)
    assert 80 * compute_relative_cost(solution, read=0.05) == pytest.approx(dollars, abs=0.005)


@pytest.mark.parametrize("cv", [0.1, 0.5, 2, 13])
@pytest.mark.parametrize("rate", [1, 40, 5000])
def test_renewal_function_equals_its_series(cv, rate):
    renewals = gammainc(np.arange(1, 10_000) / cv**2, rate / 12 / cv**2).sum()
    miss_rate = 1 - compute_hit_rate(
        compute_closed_form(make_scenario(rate, cv), rules=FIXED_EXPIRY)
    )
    assert miss_rate == pytest.approx(1 / (1 + renewals), rel=3e-4)


@pytest.mark.parametrize("delay", [0, 2, 100])
def test_gamma_gaps_with_a_cv_of_one_are_poisson(delay):
    for rules in (CLAUDE, FIXED_EXPIRY):
        gamma, poisson = (
            compute_closed_form(make_scenario(90, cv), "5m", delay, rules) for cv in (1, None)
        )
        assert compute_hit_rate(gamma) == pytest.approx(compute_hit_rate(poisson), abs=1e-6)


@pytest.mark.parametrize(
    ("interval", "rules", "delay", "expected"),
    [
        ("5m", CLAUDE, 2, 1),
        ("301s", CLAUDE, 2, 0),
        ("100s", FIXED_EXPIRY, 2, 3 / 4),
        ("2s", FIXED_EXPIRY, 2, 150 / 151),
        ("1s", FIXED_EXPIRY, 2, 300 / 302),
    ],
)
def test_periodic_arrivals_have_their_exact_hit_rate(interval, rules, delay, expected):
    solution = compute_closed_form(
        BASE_TRAFFIC.replace(arrivals=Periodic(f"1/{interval}")), "5m", delay, rules
    )
    assert compute_hit_rate(solution) == pytest.approx(expected)


def test_each_depth_of_read_has_one_row():
    layers = [Layer("tools", 500), SYSTEM, Layer("document", 2000, variants=12)]
    traffic = BASE_TRAFFIC.replace(prefix=layers, input_tokens=70, output_tokens=9)
    solution, (short, long) = compute_closed_form(traffic, "1h/1h/5m/none"), CLAUDE.tiers
    miss_rates = np.exp([-12, -1 / 12])
    assert solution.per_hour / 12 == pytest.approx(
        [miss_rates[0], miss_rates[1] - miss_rates[0], 1 - miss_rates[1]]
    )
    assert solution.usage.read.tolist() == [0, 10_500, 12_500]
    assert solution.usage.written[long].tolist() == [10_500, 0, 0]
    assert solution.usage.written[short].tolist() == [2000, 2000, 0]
    assert (set(solution.usage.uncached), set(solution.usage.output)) == ({70}, {9})


def test_only_the_deepest_four_breakpoints_count():
    traffic = BASE_TRAFFIC.replace(prefix=[Layer(name, 2000) for name in "abcde"], input_tokens=5)
    assert compute_closed_form(traffic).usage.read.tolist() == [0, 4000, 6000, 8000, 10_000]
    marked = compute_closed_form(traffic.replace(breakpoint_on_tail=True))
    assert marked.usage.read.tolist() == [0, 6000, 8000, 10_000]
    assert set(marked.usage.uncached) == {0}


def test_stratified_token_counts_keep_their_means():
    solution = compute_closed_form(
        BASE_TRAFFIC.replace(input_tokens=Lognormal(500, 1), output_tokens=Uniform(0, 5))
    )
    assert compute_mean(solution, solution.usage.uncached) == pytest.approx(
        500 * np.exp(0.5), abs=0.005
    )
    assert compute_mean(solution, solution.usage.output) == pytest.approx(2.5, abs=0.005)


def simulate_naively(workload, policy, delay_us):
    """Return each request's read, from a table of when each entry is readable and expires."""
    tree = workload.tree
    parent, length, depth = tree.parent.tolist(), tree.length.tolist(), tree.depth.tolist()
    rules = [policy.get_rule(name) for name in workload.class_names]
    columns = (workload.time, workload.prefix, workload.workspace, workload.class_index)
    entries, reads = {}, []
    for now, node, workspace, class_index in zip(
        *(column.tolist() for column in columns), strict=True
    ):
        read = 0
        while node != NONE:
            if tier := rules[class_index].get_layer_part(depth[node]).tier:
                readable_at, expires_at = entries.get((workspace, node), (0, -np.inf))
                readable_at = readable_at if now <= expires_at else now + delay_us
                is_hit = readable_at <= now <= expires_at
                read = max(read, length[node]) if is_hit else read
                if tier.refreshes or not is_hit:
                    entries[workspace, node] = readable_at, now + tier.ttl_us
            node = parent[node]
        reads.append(read)
    return np.where(workload.stray, 0, reads)[workload.first_counted_row :]


CHANGING_SYSTEM = SYSTEM.replace(changes_every="2h")
LAYERED_TRAFFIC = [
    BASE_TRAFFIC.replace(prefix=[CHANGING_SYSTEM, DOCUMENT], workspaces=2, stray_misses=0.1),
    BASE_TRAFFIC.replace(name="b", prefix=[CHANGING_SYSTEM, DOCUMENT.replace(variants=3, zipf=0)]),
    BASE_TRAFFIC.replace(
        name="c", prefix=[CHANGING_SYSTEM, Layer("clock", 9000, changes_every="request")]
    ),
]
RENEWAL_PROCESSES = [
    Poisson("30/h"),
    GammaGaps("12/h", 2),
    WeibullGaps("12/h", 2),
    OnOff("12/h", "10m", "30m"),
    EmpiricalGaps(values=[0, 10, 30, 150, 300, 4000]),
    EmpiricalGaps(values=np.geomspace(0.5, 900, 200)),
]


@pytest.mark.parametrize(
    ("traffic", "policy_string", "rules"),
    [
        *(
            ([BASE_TRAFFIC.replace(arrivals=process)], "5m", rules)
            for process in RENEWAL_PROCESSES
            for rules in (CLAUDE, FIXED_EXPIRY)
        ),
        *(
            (LAYERED_TRAFFIC, policy_string, CLAUDE)
            for policy_string in ("5m", "1h/5m/5m", "3h", "b=none;*=1h")
        ),
        ([BASE_TRAFFIC.replace(prefix=[DOCUMENT, SYSTEM])], "1h", FIXED_EXPIRY),
    ],
)
def test_closed_form_equals_a_naive_simulation(traffic, policy_string, rules):
    scenario = Scenario(traffic)
    workload = generate(scenario, 0, 0, int(25_000 / scenario.rate_per_hour) * HOUR, 3 * HOUR)
    reads = simulate_naively(workload, Policy.parse(policy_string, rules), 30 * SECOND)
    standard_error = np.std([part.mean() for part in np.array_split(reads, 30)]) / np.sqrt(30)
    solution = compute_closed_form(scenario, policy_string, 30, rules)
    assert compute_mean(solution, solution.usage.read) == pytest.approx(
        reads.mean(), abs=3.5 * standard_error
    )
    assert solution.per_hour.sum() == pytest.approx(scenario.rate_per_hour)


@pytest.mark.parametrize(
    ("changes", "options", "reason"),
    [
        ({"turns": 2, "gap": 9}, {}, "conversations"),
        ({}, {"policy": "5m+ping:4m:3"}, "pings"),
        ({}, {"delay": 301}, "delay that is longer"),
        ({"arrivals": Bursts(9, 3)}, {}, "not independent"),
        ({"arrivals": Periodic(9, jitter=1)}, {}, "not independent"),
        ({"arrivals": Poisson(9, profile=range(24))}, {}, "profile"),
        ({"arrivals": GammaGaps(9, 2), "prefix": [DOCUMENT]}, {}, "not Poisson"),
        ({"prefix": [SYSTEM, DOCUMENT]}, {"rules": FIXED_EXPIRY}, "expire separately"),
        ({"prefix": [CHANGING_SYSTEM, DOCUMENT.replace(changes_every="3h")]}, {}, "not multiples"),
        ({"prefix": [DOCUMENT.replace(tokens=Uniform(1, 9))]}, {}, "differ in size"),
    ],
)
def test_unsolvable_traffic_raises_with_the_reason(changes, options, reason):
    with pytest.raises(InputError, match=f"no closed form for .*{reason}.*engine=auto"):
        compute_closed_form(BASE_TRAFFIC.replace(**changes), **options)


def test_shared_layer_with_two_ttls_has_no_closed_form():
    with pytest.raises(InputError, match="mark their shared layer system in different ways"):
        compute_closed_form([BASE_TRAFFIC, BASE_TRAFFIC.replace(name="b")], "a=5m;b=1h")
