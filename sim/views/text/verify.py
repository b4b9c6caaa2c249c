"""The verdict of `verify`: whether the change took effect, what it saved, and why not more."""

from collections.abc import Iterator

from msgspec.structs import replace

from sim.policy import BILLED, EVERY_CLASS
from sim.results.verify import BilledPeriod, Shortfall, Verification
from sim.units import format_usd
from sim.views.text.notes import add_notes, append_headline_notes
from sim.views.text.policies import (
    format_instruction,
    is_self_explanatory,
    parse_policy_string,
    summarize_policy,
)
from sim.views.text.wording import (
    capitalize_first,
    format_counted,
    format_usd_range,
    join_words,
    lowercase_first,
)

_MIN_NAMED_SHARE = 0.02
_MIN_STATED_SHIFT = 0.2
_MAX_NAMES = 3


def add_text(result: Verification) -> Verification:
    parts = [add_text(add_notes(part)) for part in result.other_providers]
    return replace(
        result,
        verdict=" ".join(_list_sentences(result)),
        other_providers=[
            replace(part, verdict=append_headline_notes(part.verdict, part.assumptions))
            for part in parts
        ],
    )


def describe_policy(policy_string: str) -> str:
    """Return the words for a policy, with each class's TTL, such as `1h for main, 5m for docs`."""
    policy = None if is_self_explanatory(policy_string) else parse_policy_string(policy_string)
    if policy is None or policy.by_class.keys() == {EVERY_CLASS}:
        return summarize_policy(policy_string)
    classes_by_rule: dict[str, list[str]] = {}
    for name, rule in policy.by_class.items():
        classes_by_rule.setdefault(summarize_policy(str(rule)), []).append(name)
    return join_words(
        [f"{rule} for {_join_names(n, 'classes')}" for rule, n in classes_by_rule.items()]
    )


def describe_period(period: BilledPeriod) -> str:
    """Return the words for the billed policy, or for each rule's share where a class mixes them."""
    shares = {rule: s for rule, s in period.policy_shares.items() if s >= _MIN_NAMED_SHARE}
    if not period.mixed or len(shares) < 2:
        return describe_policy(period.policy)
    ranked = sorted(shares, key=lambda rule: -shares[rule])
    return "a mix of " + join_words([f"{summarize_policy(r)} ({shares[r]:.0%})" for r in ranked])


def format_unit(result: Verification) -> str:
    return "a month" if result.savings_period == "month" else "in total"


def _format_cause(shortfall: Shortfall, result: Verification) -> str:
    """Return a clause with the evidence for `shortfall`, and its likely origin."""
    pings, requests = (format_counted(shortfall.count or 0, noun) for noun in ("ping", "request"))
    other_ttl = f"{requests} had another TTL, from a partial rollout or a gateway that drops it"
    if shortfall.groups:
        names = _join_names(shortfall.groups, "classes or models")
        other_ttl = f"the change did not reach {names}, so check that route's settings and gateway"
    elif result.effect == "none":
        other_ttl = "either the setting was not deployed, or a gateway or SDK drops the TTL"
    return {
        "other TTL": other_ttl,
        "switch-over": "entries from before the change still had the old policy",
        "late pings": f"{pings} came too late to find the entry, and wrote it again",
        "missing pings": f"the log lacks about {pings} that the policy would send",
        "extra pings": f"the log has about {pings} more than the policy would send",
        "stray misses": f"{requests} missed inside the new TTL, as after an eviction or an edit",
    }[shortfall.cause]


def _list_sentences(result: Verification) -> Iterator[str]:
    yield _describe_change(result) if result.changed else _describe_no_change(result)
    if result.changed:
        yield _describe_realized(result)
    if result.intended_from == "advice":
        yield _describe_advice(result)
    elif result.changed or result.rollout_share is not None:
        yield from _describe_predicted(result)
    if result.savings_period != "month":
        yield "The later period is under a day, which is too short to give a month's dollars."


def _describe_no_change(result: Verification) -> str:
    before, after = describe_period(result.before), describe_period(result.after)
    intended = describe_policy(result.intended_policy)
    bills = f"{after} on both sides" if before == after else f"{before} before, and {after} after"
    earlier, later = result.before.policy_shares, result.after.policy_shares
    if any(share - earlier.get(rule, 0) > _MIN_STATED_SHIFT for rule, share in later.items()):
        return (
            f"The bills show {bills}. The sessions are too few to tell that from chance, so no "
            "saving is attributed to a change."
        )
    if result.intended_from == "advice":
        return f"No change of policy took effect, so nothing was saved: the bills show {bills}."
    if result.rollout_share is None:
        return f"Nothing changed: the bills already matched {intended}."
    return f"The change to {intended} did not take effect: the bills show {bills}."


def _describe_change(result: Verification) -> str:
    before, after = describe_period(result.before), describe_period(result.after)
    intended, share = describe_policy(result.intended_policy), result.rollout_share
    if result.effect == "none" or share is None:
        change = f"a change from {before} to {after}"
        if result.intended_from == "bills":
            return f"The bills show {change}."
        return f"The change to {intended} did not take effect: the bills show {change}."
    if before == intended:  # the short words leave out a schedule of pings, and a minority's rule
        if result.before.policy == result.intended_policy:
            return f"Most requests already had {intended}, and more of them have it now."
        return f"The schedule of pings changed. The intent: {_describe_action(result)}."
    if result.effect == "partial":
        extent = f", on {share:.0%} of the requests that it concerns" * (
            share < 1 - _MIN_NAMED_SHARE
        )
        return f"The change from {before} to {intended} took effect in part{extent}."
    return f"The change from {before} to {intended} took effect."


def _describe_realized(result: Verification) -> str:
    usd, interval = result.realized_saving_usd, result.realized_interval_usd
    is_uncertain = interval is None or interval[0] < 0 < interval[1]
    subject = "On the later traffic, " + ("that" if result.effect == "none" else "it")
    text = f"{subject} {'probably ' * is_uncertain}{_format_outcome(usd)} {format_unit(result)}"
    if interval is None:
        return f"{text}, though this log allows no interval."
    ends = interval if usd >= 0 else (-interval[1], -interval[0])
    return f"{text} (95% interval {format_usd_range(ends)})."


def _describe_predicted(result: Verification) -> Iterator[str]:
    if result.effect == "full" and not result.shortfalls:
        yield "That is as predicted."
        return
    outcome = _format_outcome(result.predicted_saving_usd)
    yield f"Working as intended, it would have {outcome} {format_unit(result)}."
    for index, shortfall in enumerate(result.shortfalls):
        cause = _format_cause(shortfall, result)
        yield f"Also, {cause}." if index else f"{capitalize_first(cause)}."


def _describe_advice(result: Verification) -> str:
    subject = "For the later traffic, `ttlsim compare` advises"
    if result.intended_policy == BILLED:
        return f"{subject} keeping today's settings."
    saving = f"about {format_usd(result.predicted_saving_usd)} {format_unit(result)}"
    return f"{subject} a change that would save {saving}: {_describe_action(result)}."


def _describe_action(result: Verification) -> str:
    return lowercase_first(format_instruction(result.intended_policy))


def _format_outcome(saving_usd: float) -> str:
    amount = f"about {format_usd(abs(saving_usd))}"
    return f"saved {amount}" if saving_usd >= 0 else f"raised the bill by {amount}"


def _join_names(names: list[str], plural: str) -> str:
    return join_words(names) if len(names) <= _MAX_NAMES else f"{len(names)} {plural}"
