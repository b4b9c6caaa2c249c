"""A tie is a difference too small to matter, and not a large one on little evidence."""

from pathlib import Path

import sim


def test_large_saving_on_a_two_day_log_is_no_tie():
    result = sim.compare(Path(__file__).with_name("two-days.csv"))
    assert result.policy("1h").input_cost_usd < result.policy("none").input_cost_usd / 4
    assert not result.tie


def test_longer_retention_at_equal_prices_is_no_tie():
    result = sim.compare("support-bot", model="gpt-5.1", policies="in_memory,24h")
    assert (result.best, result.tie) == ("24h", False)
