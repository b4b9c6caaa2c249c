"""The provider's rules, case by case: through `PromptCache.send`, and as a block log."""

import csv
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings

import sim
from sim.prompt import RequestRejectedError
from sim.rules import CLAUDE
from tests.support.command import run_ttlsim
from tests.support.worked_cases import HAIKU, OPUS, WORKED_CASES, Step, write_steps
from tests.support.workloads import GAP_SECONDS, seeds

FLAGS = {
    "19 stacking": ["--batch", "--us-only"],
    "20 read": ["--cross-ttl", "read"],
    "20 rewrite": ["--cross-ttl", "rewrite"],
}
USD_PER_MILLION = {
    OPUS: (0.2, 5, 8, 4),
    HAIKU: (0.01, 0.125, 0.2, 0.1),
    "claude-sonnet-5-5": (0.1, 2.5, 4, 2),
}
"""In the order of `Step.expected_tokens`."""
FOUR_BREAKPOINTS = "A 600*, B 600*, C 600*, D 600*"
REJECTED_REQUESTS = {  # worked case 15
    "1h breakpoint follows a 5m": Step(0, "S 600*, D 600**"),
    "5 breakpoints, and": Step(0, f"{FOUR_BREAKPOINTS}, E 600*"),
    "5 breakpoints, the automatic one included": Step(
        0, f"{FOUR_BREAKPOINTS}, Q 50", automatic="5m"
    ),
    "asks for 1h, but the last block has 5m": Step(0, "S 600*", automatic="1h"),
}


def send_steps(steps, longer_rewrites=False, longer_hides=True):
    """Return the tokens that a `PromptCache` bills for each of `steps`."""
    rules = replace(CLAUDE, longer_rewrites=longer_rewrites, longer_hides=longer_hides)
    cache, bills = sim.PromptCache(rules), []
    for index, step in enumerate(steps):
        scope = {"model": step.model, "workspace": step.workspace}
        read, written, uncached = cache.send(
            step.time, step.parse_blocks(index), automatic=step.automatic, **scope
        )
        bills.append((read, written.get("5m", 0), written.get("1h", 0), uncached))
    return bills


def read_bills(path):
    """Return the tokens and the dollars of each request in a `requests=` file."""
    rows = list(csv.DictReader(path.read_text().splitlines()))
    classes = "read", "write_5m", "write_1h", "uncached"
    tokens = [tuple(int(row[name]) for name in classes) for row in rows]
    return tokens, [float(row["cost_usd"]) for row in rows]


@pytest.mark.parametrize("name", WORKED_CASES)
def test_prompt_cache_bills_each_worked_case(name):
    steps = WORKED_CASES[name]
    bills = send_steps(steps, longer_rewrites=name == "20 rewrite")
    assert bills == [step.expected_tokens for step in steps]


@pytest.mark.parametrize("name", WORKED_CASES)
def test_compare_bills_each_worked_case_from_a_block_log(name, tmp_path):
    steps, bills_path = WORKED_CASES[name], tmp_path / "bills.csv"
    options = "--policy", "as-sent", "--requests", bills_path, *FLAGS.get(name, [])
    result = run_ttlsim("compare", write_steps(tmp_path, steps), *options)
    assert result.code == 0, result.err
    tokens, costs_usd = read_bills(bills_path)
    assert tokens == [step.expected_tokens for step in steps]
    for step, usd in zip(steps, costs_usd, strict=True):
        list_price_usd = np.dot(step.expected_tokens, USD_PER_MILLION[step.model]) / 1e6
        assert usd == pytest.approx(step.expected_usd or list_price_usd, rel=1e-12)


@pytest.mark.parametrize(("reason", "step"), REJECTED_REQUESTS.items(), ids=REJECTED_REQUESTS)
def test_invalid_request_is_rejected_with_its_reason(reason, step, tmp_path):
    with pytest.raises(RequestRejectedError, match=reason):
        send_steps([step])
    with pytest.raises(sim.InputError, match=f"line 1.*{reason}"):
        sim.compare(write_steps(tmp_path, [step]), policies="as-sent")


def make_random_steps(seed):
    """Return prompts that extend, truncate and edit earlier ones, with any valid markers."""
    rng = np.random.default_rng(seed)
    blocks = ["a 300", "b 700", "c 0", "d 5000", "tool_use:e 40", "tool_result:f 200"]
    prompts, steps, time = [[]], [], 0
    has_one_ttl = rng.random() < 0.5
    for _ in range(rng.integers(1, 25)):
        earlier = prompts[rng.integers(len(prompts))]
        kept = earlier if rng.random() < 0.7 else earlier[: rng.integers(len(earlier) + 1)]
        added = rng.choice(blocks, rng.choice([0, 1, 1, 2, 19, 20, 21])).tolist()
        prompts.append(prompt := kept + added or blocks[:1])
        marked = sorted({*rng.choice([0, len(prompt) - 1, *rng.integers(len(prompt), size=2)], 3)})
        marked = marked[: rng.integers(4)]
        long_count = 0 if has_one_ttl else rng.integers(len(marked) + 1)
        stars = dict.fromkeys(marked, "*") | dict.fromkeys(marked[:long_count], "**")
        automatic = "5m" if rng.random() < 0.3 and len(prompt) - 1 not in stars else None
        text = ", ".join(block + stars.get(index, "") for index, block in enumerate(prompt))
        time += int(rng.choice(GAP_SECONDS))
        steps.append(Step(time, text, automatic=automatic, workspace=rng.choice([*"aaab"])))
    return steps


@settings(max_examples=40)
@given(seed=seeds)
def test_random_block_log_is_billed_as_prompt_cache_bills_it(seed, tmp_path_factory):
    directory, steps = tmp_path_factory.mktemp("log"), make_random_steps(seed)
    log_path, bills_path = write_steps(directory, steps), directory / "bills.csv"
    cross_ttl = (None, "read", "rewrite")[seed % 3]
    expected = send_steps(steps, cross_ttl == "rewrite", cross_ttl != "read")
    for engine in ("auto", "simpy"):
        result = sim.compare(
            log_path, policies="as-sent", engine=engine, cross_ttl=cross_ttl, requests=bills_path
        )
        assert read_bills(bills_path)[0] == expected
        row = result.policy("as-sent")
        written = (cause.tokens for cause in row.causes if cause.cause != "under the minimum")
        assert sum(written) == row.tokens.write
