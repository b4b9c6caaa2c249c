"""The verdict of `forecast`: the cheapest single TTL, the total, and when each limit is passed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from operator import attrgetter

from msgspec.structs import replace

from sim.notes import OMISSION_CODES
from sim.results.capacity import CUSTOM_TIER, MEASURES
from sim.results.forecast import ForecastMonth, GrowthForecast, WorkloadForecast
from sim.units import format_number, format_share, format_usd
from sim.views.text.notes import format_note
from sim.views.text.policies import name_policy, summarize_policy
from sim.views.text.wording import (
    capitalize_first,
    format_rank,
    format_usd_range,
    join_words,
)

_MAX_INLINE_POLICY_LENGTH = 40
_MAX_NAMED_TTLS = 4
_MIN_STATED_CHANCE = 0.05
"""A month's range then reaches past the budget."""


def add_text(result: GrowthForecast) -> GrowthForecast:
    sentences = [
        *_describe_single_ttls(result),
        _describe_total(result),
        *_describe_omitted_months(result),
        *_describe_budget(result),
        *_describe_provider_limits(result),
    ]
    return replace(
        result,
        verdict=" ".join(sentences),
        months=_add_month_notes(result.months),
        workloads=[replace(w, months=_add_month_notes(w.months)) for w in result.workloads],
    )


def format_growth(growth: float) -> str:
    """Return `growing 15% a month`, `shrinking 5% a month` or `without growth`."""
    if not growth:
        return "without growth"
    verb = "growing" if growth > 0 else "shrinking"
    return f"{verb} {format_number(abs(growth) * 100, 6)}% a month"


def format_month_numbers(numbers: Iterable[int]) -> str:
    """Return ascending `numbers` as ranges: `3`, `1 to 4`, `1 to 4 and 7`."""
    runs = [
        [number for _, number in run]
        for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    ]
    return join_words([f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs])


def name_months(numbers: Sequence[int]) -> str:
    return f"month{'s' if numbers[1:] else ''} {format_month_numbers(numbers)}"


def group_months(
    months: Iterable[ForecastMonth], get_key: Callable[[ForecastMonth], str | None]
) -> dict[str, list[int]]:
    """Return the numbers of `months` by key, without those whose key is None."""
    numbers: dict[str, list[int]] = {}
    for month in months:
        if key := get_key(month):
            numbers.setdefault(key, []).append(month.month)
    return numbers


def is_lower_bound(result: GrowthForecast) -> bool:
    """Return whether each month's bill omits some requests or charges."""
    return any(note.code in OMISSION_CODES for note in result.assumptions.note_codes)


def format_total(result: GrowthForecast) -> str:
    """Return the amount and its months, such as `about $900 over 12 months`."""
    amount = _format_amount(result, result.total_usd)
    if _has_wide_range(result) and not is_lower_bound(result):
        ends = [m.wide_range_usd or (m.monthly_usd or 0,) * 2 for m in result.billed_months]
        amount = format_usd_range(list(map(sum, zip(*ends, strict=True))))
    return f"{amount} {_format_period(result)}"


def name_exceeded_rate_limits(month: ForecastMonth) -> str:
    """Return such as `requests and input tokens a minute`."""
    return f"{join_words([MEASURES[m] for m in MEASURES if m in month.exceeded])} a minute"


def _has_wide_range(result: GrowthForecast) -> bool:
    return any(month.wide_range_usd for month in result.months)


def _format_amount(result: GrowthForecast, usd: float) -> str:
    return f"{'at least' if is_lower_bound(result) else 'about'} {format_usd(usd)}"


def _format_period(result: GrowthForecast) -> str:
    billed = [month.month for month in result.billed_months]
    if len(billed) < len(result.months):
        return f"in {name_months(billed)} alone"
    return f"over {len(billed)} months" if billed[1:] else "a month"


def _add_month_notes(months: Sequence[ForecastMonth]) -> list[ForecastMonth]:
    return [replace(m, note=m.note_code and format_note(m.note_code)) for m in months]


def _sum_months(result: GrowthForecast, field_name: str) -> float | None:
    amounts = [getattr(month, field_name) for month in result.billed_months]
    return None if None in amounts else sum(amounts)


def _describe_single_ttls(result: GrowthForecast) -> Iterator[str]:
    usd = _sum_months(result, "single_ttl_usd")
    if usd is None or all(len(workload.single_ttls) < 2 for workload in result.workloads):
        return
    # Where the best policy's bill has only a wide range, one figure would not stand for this one.
    has_amount = format_usd(usd) != format_usd(result.total_usd) and not _has_wide_range(result)
    amount = f"{_format_amount(result, usd)} {_format_period(result)}"
    if len(result.workloads) > 1:
        if has_amount:
            yield f"With the cheapest single TTL for each workload, the bill is {amount}."
        return
    (workload,) = result.workloads
    names = list(map(summarize_policy, workload.single_ttls))
    scope = join_words(names) if len(names) <= _MAX_NAMED_TTLS else f"the {len(names)} single TTLs"
    (ttl, numbers), *others = group_months(workload.months, attrgetter("best_single_ttl")).items()
    text = f"Of {scope}, {summarize_policy(ttl)} is {_format_single_ttl_rank(workload)}"
    if others:
        text += f" in {name_months(numbers)}"
        text += "".join(f", and {summarize_policy(p)} in {name_months(n)}" for p, n in others)
    yield f"{text}: {amount}." if has_amount else f"{text}."


def _format_single_ttl_rank(workload: WorkloadForecast) -> str:
    """Return `the cheapest`, qualified if the evidence is weak in any month."""
    count = len(workload.single_ttls)
    ranks = {format_rank(count, month.single_ttl_saving) for month in workload.months}
    return min(ranks - {format_rank(count, None)}, default=format_rank(count, None))


def _describe_total(result: GrowthForecast) -> str:
    policy, *others = group_months(result.workloads[0].months, attrgetter("policy"))
    name = (name_policy if len(policy) <= _MAX_INLINE_POLICY_LENGTH else summarize_policy)(policy)
    if len(result.workloads) > 1:
        opening = "With the best policy for each workload, the bill is"
    elif others:
        opening = "With each month's best policy, the bill is"
    elif policy != result.months[0].best_single_ttl and result.workloads[0].single_ttls:
        opening = f"The best policy is {name}, at"
    else:
        opening = f"With {name}, the bill is"
    text = f"{opening} {format_total(result)}"
    if len(set(map(format_usd, result.total_interval_usd or ()))) > 1:
        text += f" (90% range {format_usd_range(result.total_interval_usd)})"
    current_usd = _sum_months(result, "current_usd")
    if current_usd is not None and format_usd(current_usd) != format_usd(result.total_usd):
        text += f", against {format_usd(current_usd)} with today's settings"
    return f"{text}."


def _describe_omitted_months(result: GrowthForecast) -> Iterator[str]:
    if numbers := [month.month for month in result.months if month.monthly_usd is None]:
        yield f"The total is incomplete, as {name_months(numbers)} could not be simulated."


def _format_checked_months(result: GrowthForecast) -> str:
    billed = [month.month for month in result.billed_months]
    return "in any month" if len(billed) == len(result.months) else f"in {name_months(billed)}"


def _describe_budget(result: GrowthForecast) -> Iterator[str]:
    if result.budget_usd is None:
        return
    budget = f"budget of {format_usd(result.budget_usd)} a month"
    number = result.budget_exceeded_month
    if number:
        bound = "by" if is_lower_bound(result) and number > 1 else "in"
        text = f"The {budget} is first passed {bound} month {number}"
    else:
        known = " by the known costs" if is_lower_bound(result) else ""
        text = f"The {budget} is not passed{known} {_format_checked_months(result)}"
    for month in result.months[: number - 1 if number else None]:
        if (chance := month.chance_over_budget or 0) >= _MIN_STATED_CHANCE:
            text += f", though month {month.month} has a chance of {format_share(chance)}"
            break
    yield f"{text}."
    over = (m.month for m in result.months if (m.current_usd or 0) > result.budget_usd)
    if (current_number := next(over, None)) and current_number != number:
        yield f"With today's settings, it is passed in month {current_number}."


def _describe_provider_limits(result: GrowthForecast) -> Iterator[str]:
    first, tier = result.months[0], (result.limit_tier or "").capitalize()
    passed, held = [], []
    if result.spend_cap_usd is not None:
        cap = f"spend cap of ${result.spend_cap_usd:,.0f} a month"
        if number := result.spend_cap_exceeded_month:
            passed.append((number, cap))
        else:
            held.append(cap)
    if number := result.rate_limit_exceeded_month:
        passed.append((number, f"limit on {name_exceeded_rate_limits(result.months[number - 1])}"))
    elif first.need and first.need.min_headroom:
        held.append("rate limits")
    if not (passed or held):
        return
    if result.has_given_limits:
        opening, owner = "", f"the {tier} tier's" if tier else "your"
    elif first.tier == CUSTOM_TIER:
        opening, owner = "Month 1 already needs custom limits. ", f"the {tier} tier's"
    else:
        opening, owner = f"Month 1 needs the {tier} tier. ", "its"
    clauses: list[str] = []
    for number, limit in sorted(passed):
        clauses.append(f"{owner} {limit} {'' if clauses else 'is passed '}in month {number}")
        owner = "its" if tier else owner
    if held:
        verb = "is" if held[-1] != "rate limits" else "are"
        clauses.append(
            f"{owner} {join_words(held)} {verb} not passed {_format_checked_months(result)}"
        )
    yield f"{opening}{capitalize_first(', and '.join(clauses))}."
