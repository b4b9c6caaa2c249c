"""The verdict of `diff`."""

from collections.abc import Iterator

from msgspec.structs import replace

from sim.results.diff import Diff
from sim.units import format_share, format_usd
from sim.views.text.policies import name_policy
from sim.views.text.wording import format_signed_usd, format_usd_range

CLASS_NAMES = {
    "uncached": "uncached input",
    "read": "cache reads",
    "write": "cache writes",
    "web_search": "web searches",
}


def add_text(result: Diff) -> Diff:
    return replace(result, verdict=" ".join(_list_sentences(result)))


def _list_sentences(result: Diff) -> Iterator[str]:
    yield _describe_change(result)
    if result.delta_usd:
        name, usd = max(result.delta_by_class_usd.items(), key=lambda item: abs(item[1]))
        token_class = CLASS_NAMES.get(name, name)
        yield f"The largest change is in {token_class}, at {format_signed_usd(usd)}."
    sides = result.baseline, result.candidate
    policies = [side.policy for side in sides]
    if policies[0] != policies[1] and policies != [side.best for side in sides]:
        yield "That includes a change of policy, from {} to {}.".format(*map(name_policy, policies))
    before, after = result.baseline.best, result.candidate.best
    if before and after and result.best_changed:
        yield f"The best policy changes from {name_policy(before)} to {name_policy(after)}."
    elif before and after:
        yield f"The best policy is still {name_policy(after)}."
    if gate := result.gate:
        limit = format_usd(gate.limit_usd)
        if gate.limit_share is not None:
            limit = f"{gate.limit_share * 100:g}% ({limit})"
        outcome = "fails: the increase is above" if gate.exceeded else "passes: it allows"
        yield f"The check {outcome} {limit}."


def _describe_change(result: Diff) -> str:
    before, after, delta_usd = result.baseline.bill_usd, result.candidate.bill_usd, result.delta_usd
    unit = "" if result.baseline.monthly_usd is None else " a month"
    if not delta_usd:
        return f"The bill does not change: it is {format_usd(before)}{unit} on both sides."
    direction = "rises" if delta_usd > 0 else "falls"
    details = [format_share(abs(delta_usd) / before)] if before else []
    if interval := result.delta_interval_usd:
        low, high = interval
        ends = format_usd_range(sorted(map(abs, interval)))
        if low < 0 < high:
            direction = f"probably {direction}"
            ends = f"{format_signed_usd(low)} to {format_signed_usd(high)}"
        details.append(f"95% interval {ends}")
    return (
        f"The bill {direction} by {format_usd(abs(delta_usd))}{unit} ({'; '.join(details)}), from "
        f"{format_usd(before)} to {format_usd(after)}."
    )
