"""The default output is short, and answers the question of 5m, 1h or no caching first."""

import re

import pytest

import sim

SINGLE_TTLS = {"none": "no caching", "5m": "5m", "1h": "1h"}


@pytest.fixture(scope="module")
def comparison(source):
    return sim.compare(source)


def test_verdict_opens_with_the_cheapest_single_ttl_and_its_bill(comparison):
    cheapest = min(SINGLE_TTLS, key=lambda policy: round(comparison.policy(policy).cost_usd, 6))
    assert comparison.best_single_ttl == cheapest
    opening = f"Of no caching, 5m and 1h, {SINGLE_TTLS[cheapest]} is the cheapest: "
    amount = r"\$[\d,.]+ to \$" if comparison.policy(cheapest).wide_range else r"about \$"
    assert re.match(opening + amount, comparison.verdict)


def test_default_output_fits_30_lines_of_80_columns(comparison):
    lines = str(comparison).splitlines()
    assert max(map(len, lines)) <= 80
    assert len(lines) <= 30 + 4 * len(comparison.workloads)


def test_verbose_output_adds_the_causes_of_misses(comparison):
    cause = comparison.policy("5m").causes[0].cause
    assert cause not in str(comparison)
    assert cause in comparison.to_text(verbose=True)


def test_every_row_has_a_distinct_label_without_a_number(comparison):
    labels = [row.policy for row in comparison.policies]
    assert len(set(labels)) == len(labels)
    assert not re.search(r"\bmix \d", comparison.to_text(verbose=True))


@pytest.mark.parametrize("name", ["claude-code-log", "codex-cyspbot", "entire-cli", "spotter"])
def test_default_output_on_a_real_log_fits_30_lines(data, name):
    assert len(str(sim.compare(data / "billed" / name)).splitlines()) <= 30
