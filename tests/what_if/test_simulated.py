"""Logs billed by the simulator under one policy must predict its cost under another."""

from functools import cache

import pytest

import sim
from sim.traffic import Scenario
from tests.support.billed_logs import GroundTruth, estimate_input_cost, load_workload

CHAT = """
arrivals = { kind = "poisson", rate = "6/h" }
turns = { kind = "geometric", mean = 3 }
gap = { kind = "lognormal", median = "45s", sigma = 0.9 }
input_tokens = { kind = "lognormal", median = 150, sigma = 0.8 }
output_tokens = { kind = "exponential", mean = 200 }
"""
ONE_SHOT = 'arrivals = { kind = "poisson", rate = "8/h" }\ninput_tokens = 300\n'
SYSTEM = '{ name = "system", tokens = 20000 }'
TRAFFIC = {
    "support chat": f"{CHAT}prefix = [{SYSTEM}]",
    "sub-agents": """
        arrivals = { kind = "bursts", rate = "4/h", size = 3, gap = "4s" }
        prefix = [{ name = "tools", tokens = 12000 }]
        turns = { kind = "geometric", mean = 8 }
        gap = { kind = "lognormal", median = "8s", sigma = 0.8 }
        input_tokens = { kind = "exponential", mean = 2500 }
        output_tokens = 200
    """,
    "one-shot": f"{ONE_SHOT}prefix = [{SYSTEM}]",
    "dated prompt": CHAT.replace("6/h", "20/h")
    + 'prefix = [{ name = "system", tokens = 20000, changes_every = "1d" }]',
    "one-shot tenants": "\n[[traffic]]\n".join(
        f'{ONE_SHOT}name = "t{n}"\nprefix = [{SYSTEM}, {{ name = "t{n}", tokens = {n}000 }}]'
        for n in (3, 5, 8)
    ),
    "stray misses": CHAT.replace("45s", "3m") + f"prefix = [{SYSTEM}]\nstray_misses = 0.05",
}
TTL_CHANGES = [("5m", "1h"), ("1h", "5m")]


@pytest.fixture(scope="module")
def get_truth(tmp_path_factory):
    @cache
    def load_truth(name, **options):
        if name not in TRAFFIC:
            return GroundTruth(name, duration="7d", **options)
        path = tmp_path_factory.mktemp("scenario") / "traffic.toml"
        name_line = "" if "\nname = " in TRAFFIC[name] else 'name = "all"\n'
        path.write_text(f'duration = "7d"\n[[traffic]]\n{name_line}{TRAFFIC[name]}')
        return GroundTruth(Scenario.load(path), **options)

    return load_truth


@pytest.mark.parametrize(("billed", "target"), TTL_CHANGES)
@pytest.mark.parametrize("with_ids", [True, False])
@pytest.mark.parametrize("name", ["support chat", "coding-agent", "sub-agents", "dated prompt"])
def test_one_ttl_predicts_the_other_within_two_percent(get_truth, name, with_ids, billed, target):
    cost, _, _ = estimate_input_cost(get_truth(name).make_billed_log(billed, with_ids), target)
    assert cost == pytest.approx(get_truth(name).compute_input_usd(target), rel=0.02)


@pytest.mark.parametrize(("billed", "target"), TTL_CHANGES)
@pytest.mark.parametrize("name", ["one-shot", "one-shot tenants"])
def test_prefixes_of_one_shot_requests_are_inferred_exactly(get_truth, name, billed, target):
    cost, _, _ = estimate_input_cost(get_truth(name).make_billed_log(billed), target)
    assert cost == pytest.approx(get_truth(name).compute_input_usd(target), rel=1e-3)


@pytest.mark.parametrize(("billed", "target"), TTL_CHANGES)
@pytest.mark.parametrize("name", ["support-bot", "multi-tenant-rag", "stray misses"])
def test_range_covers_the_true_cost_where_that_is_unidentifiable(get_truth, name, billed, target):
    cost, low, high = estimate_input_cost(get_truth(name).make_billed_log(billed), target)
    assert low <= get_truth(name).compute_input_usd(target) * 1.001
    assert high >= get_truth(name).compute_input_usd(target) / 1.001
    assert cost == pytest.approx(get_truth(name).compute_input_usd(target), rel=0.2)


def test_prefix_ids_identify_documents_of_equal_size(get_truth):
    bot = get_truth("support-bot")
    log = bot.make_billed_log("5m").with_columns(prefix_id=bot.workload.prefix)
    assert estimate_input_cost(log, "1h")[0] == pytest.approx(bot.compute_input_usd("1h"), rel=0.02)


@pytest.mark.parametrize("policy", ["none", "5m", "1h", "1h/5m", "5m/none", "1h/none"])
@pytest.mark.parametrize("name", ["support chat", "support-bot"])
def test_billed_policy_reproduces_the_bill(get_truth, name, policy):
    log = get_truth(name).make_billed_log(policy)
    billed, unchanged = sim.compare(log, policies=["billed", policy]).policies
    assert load_workload(log).billed.policies == (policy,)
    assert unchanged.tokens == billed.tokens
    assert unchanged.cost_range_usd is None


@pytest.mark.parametrize(
    ("billed", "target"),
    [
        ("5m", "1h/5m"),
        ("5m", "5m+ping:4m:6"),
        ("1h", "1h+ping:50m:2/5m"),
        ("1h", "2m"),
        ("1h/5m", "5m"),
        ("1h/5m", "1h"),
        ("5m/none", "1h"),
    ],
)
def test_mixed_and_pinged_policies_are_predicted_within_one_percent(get_truth, billed, target):
    chat = get_truth("support chat")
    assert estimate_input_cost(chat.make_billed_log(billed), target)[0] == pytest.approx(
        chat.compute_input_usd(target), rel=0.01
    )


@pytest.mark.parametrize("scale", [0.3, 3])
def test_scaled_log_shares_its_inferred_prefix(get_truth, scale):
    chat = get_truth("support chat")
    known = sim.compare(chat.workload, policies="5m", scale=scale).policies[0]
    cost, _, _ = estimate_input_cost(chat.make_billed_log("5m"), "5m", scale=scale)
    assert cost == pytest.approx(known.input_cost_usd, rel=0.1)  # they draw other sessions
    assert cost != pytest.approx(scale * chat.compute_input_usd("5m"), rel=0.15)


@pytest.mark.parametrize("with_ids", [True, False])
def test_log_without_reported_writes_predicts_a_longer_retention(get_truth, with_ids):
    agent = get_truth("coding-agent", model="gpt-5.1")
    log = agent.make_billed_log("in_memory", with_ids)
    billed, unchanged = sim.compare(log, policies="billed,in_memory").policies
    assert unchanged.cost_usd == pytest.approx(billed.cost_usd)
    cost, low, high = estimate_input_cost(log, "24h")
    assert cost == pytest.approx(agent.compute_input_usd("24h"), rel=0.03)
    assert low < cost < high == pytest.approx(billed.input_cost_usd, rel=0.01)
    assert load_workload(agent.make_billed_log("24h")).billed.policies == ("24h",)


def test_both_engines_give_the_same_estimate_and_range(get_truth):
    log = get_truth("support chat").make_billed_log("5m")
    assert estimate_input_cost(log, "1h", engine="simpy") == estimate_input_cost(
        log, "1h", engine="numpy"
    )
