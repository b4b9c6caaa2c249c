"""The page's controls. A value is text, as `--set` and the other options take it."""

from typing import NamedTuple

from sim.analysis.log_parameters import PREFIX_TOKENS, THINK_TIME
from sim.analysis.source import RATE

TURNS, MODEL, COMPACTION = "turns", "model", "compact-at"
GROWTH, BUDGET, PINGS = "growth", "budget", "pings"
UNCHANGED = "x1"
_MULTIPLES = "x0.25 x0.33 x0.5 x0.75 x1 x1.5 x2 x3 x4"


class Control(NamedTuple):
    name: str
    label: str
    description: str
    stops: str = ""
    """The slider's values, ascending and separated by spaces."""


WORKLOAD_CONTROLS = (
    Control(
        RATE,
        "Traffic",
        "New conversations or one-shot requests, like 200/day or x2.",
        "x0.1 x0.2 x0.3 x0.5 x0.75 x1 x1.5 x2 x3 x5 x10",
    ),
    Control("cv", "Burstiness", "Under 1 is steady, 1 is random, and 2 is bursty.", _MULTIPLES),
    Control(THINK_TIME, "Think time", "The mean time from one turn to the next.", _MULTIPLES),
    Control(TURNS, "Turns", "The mean number of requests in a conversation.", _MULTIPLES),
    Control(PREFIX_TOKENS, "Prompt size", "The tokens that requests share.", _MULTIPLES),
    Control("output-tokens", "Reply size", "The mean tokens in a reply.", _MULTIPLES),
    Control(MODEL, "Model", "The same token counts, at this model's prices."),
    Control(
        COMPACTION,
        "Compaction",
        "Summarize a conversation above this many tokens.",
        "30k 50k 75k 100k 150k 200k 300k 500k off",
    ),
)
"""In the order in which their values are applied."""
LABELS = {control.name: control.label.lower() for control in WORKLOAD_CONTROLS}
FORECAST_CONTROLS = (
    Control(
        GROWTH,
        "Monthly growth",
        "For the 12-month forecast.",
        "-10% -5% 0% 2% 5% 10% 15% 20% 30% 50%",
    ),
    Control(
        BUDGET,
        "Budget",
        "Dollars a month, for all workloads.",
        "100 200 500 1k 2k 5k 10k 20k 50k 100k none",
    ),
)
