"""A user-defined policy, called for each request in time order."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sim.engines.plan import Assignment
from sim.errors import InputError
from sim.groups import find_previous_rows
from sim.policy import UNTUNED, CustomPolicy, Decide, Request, Rule
from sim.rules import CacheRules
from sim.units import SECOND
from sim.workload import NONE, Workload


@dataclass
class _NamedFunction:
    name: str
    function: Decide

    def decide(self, request: Request) -> str:
        return self.function(request)


def as_custom_policy(value: Any) -> CustomPolicy:
    """Return `value`, a function or an object with `name` and `decide`, as a named policy."""
    if isinstance(value, type):
        raise InputError(f"The policy {value.__name__} is a class. Give {value.__name__}().")
    if hasattr(value, "decide") and hasattr(value, "name"):
        return _NamedFunction(str(value.name), value.decide)
    if callable(value):
        return _NamedFunction(getattr(value, "__name__", "custom").strip("<>"), value)
    raise InputError(f"{value!r} is not a policy: it needs a `name` and a `decide` method.")


def apply_custom_policy(policy: CustomPolicy, workload: Workload, rules: CacheRules) -> Assignment:
    """Return the rule that `policy` chooses for each request, without seeing later requests."""
    conversations = workload.conversation
    previous_rows = np.where(conversations == NONE, NONE, find_previous_rows(conversations + 1))
    times = (workload.time / SECOND).tolist()
    columns = workload.class_index, workload.prompt, workload.shared, conversations, previous_rows
    turns: list[int] = []
    rule_index: list[int] = []
    policy_strings: dict[str, int] = {}
    for time, class_index, prompt, shared, conversation, previous_row in zip(
        times, *(column.tolist() for column in columns), strict=True
    ):
        is_first = previous_row == NONE
        turns.append(0 if is_first else turns[previous_row] + 1)
        request = Request(
            time=time,
            traffic_class=workload.class_names[class_index],
            prompt_tokens=prompt,
            shared_tokens=shared,
            conversation=None if conversation == NONE else conversation,
            turn=turns[-1],
            gap=None if is_first else time - times[previous_row],
        )
        if (decision := policy.decide(request)) is None:  # `str` would turn it into `none`
            raise InputError(f"Policy {policy.name!r} returned None. Return text like 5m or none.")
        rule_index.append(policy_strings.setdefault(str(decision), len(policy_strings)))
    parsed = [_parse_decision(policy, text, rules) for text in policy_strings or ["none"]]
    return Assignment(parsed, np.array(rule_index, dtype=np.int64))


def _parse_decision(policy: CustomPolicy, policy_string: str, rules: CacheRules) -> Rule:
    try:
        rule = Rule.parse(policy_string, rules)
        if any(part.ping == UNTUNED for part in rule.parts):
            raise InputError("Give the pings' interval and count, like 5m+ping:4m:11.")
    except InputError as error:
        raise InputError(f"Policy {policy.name!r} decided on {policy_string!r}: {error}") from None
    return rule
