"""A few plain questions, and the scenario that their answers describe."""

from collections.abc import Mapping
from typing import NamedTuple

from sim.errors import InputError, annotate_option_error
from sim.traffic import Scenario
from sim.units import parse_count, parse_duration, parse_rate

SOURCE_ID = "my-traffic"
_MESSAGE_TOKENS, _REPLY_TOKENS = 150, 300
ASSUMPTIONS = (
    f"Messages are taken to have {_MESSAGE_TOKENS} tokens and replies {_REPLY_TOKENS}. You can "
    "change the model and the reply size afterwards."
)


class Schedule(NamedTuple):
    label: str
    hours: range
    day_count: int
    """The active days of a week, from Monday."""


SCHEDULES = {
    "always": Schedule("Around the clock", range(24), 7),
    "daytime": Schedule("8:00 to 22:00, every day", range(8, 22), 7),
    "office": Schedule("9:00 to 17:00, Monday to Friday", range(9, 17), 5),
}


class Question(NamedTuple):
    name: str
    label: str
    default: str
    hint: str = ""


QUESTIONS = (
    Question("conversations", "How many conversations a day?", "200", "On a day with traffic."),
    Question(
        "messages", "How many messages does a user send in one?", "4", "1 for one-shot calls."
    ),
    Question(
        "prompt",
        "How long is the prompt that they all share?",
        "10k",
        "In tokens: instructions, tools and documents. A page is about 600.",
    ),
    Question("pause", "How long is the pause between messages?", "2m", "On average, like 45s."),
    Question("hours", "In which hours?", "always"),
)


def build_scenario(answers: Mapping[str, str]) -> Scenario:
    """Return the scenario for `answers`. An InputError's `parameter` names the question."""
    values = {q.name: answers.get(q.name, q.default).strip() for q in QUESTIONS}
    if (schedule := SCHEDULES.get(values["hours"])) is None:
        raise InputError(f"Choose from {', '.join(SCHEDULES)}.", "hours")
    with annotate_option_error("conversations"):
        weekly_count = parse_count(values["conversations"]) * schedule.day_count
        if not weekly_count:
            raise InputError("Give at least 1.")
    profile = {
        "hours": [int(hour in schedule.hours) for hour in range(24)],
        "days": [int(day < schedule.day_count) for day in range(7)],
    }
    traffic = {
        "name": "conversations",
        "arrivals": {"kind": "poisson", "rate": parse_rate(f"{weekly_count}/week")}
        | ({} if schedule is SCHEDULES["always"] else {"profile": profile}),
        "prefix": [{"name": "prompt", "tokens": 1}],
        "turns": {"kind": "geometric", "mean": 2},
        "gap": {"kind": "lognormal", "median": 1, "sigma": 1},
        "input_tokens": _MESSAGE_TOKENS,
        "output_tokens": _REPLY_TOKENS,
    }
    scenario = Scenario.read({"name": SOURCE_ID, "traffic": [traffic]})
    with annotate_option_error("prompt"):
        scenario = scenario.with_value("prefix-tokens", parse_count(values["prompt"]))
    with annotate_option_error("messages"):
        scenario = scenario.with_value("turns", values["messages"])
    with annotate_option_error("pause"):
        parse_duration(values["pause"])  # its message has no key of a scenario file in it
        return scenario.with_value("think-time", values["pause"])
