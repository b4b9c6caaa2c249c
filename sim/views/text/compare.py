"""The verdict of `compare`: first the cheapest single TTL, then what more effort would save."""

from collections.abc import Iterator

from msgspec.structs import replace

from sim.policy import AS_SENT, BILLED, NO_CACHING
from sim.results.compare import Comparison, MissingColumn, PolicyCost, Saving
from sim.units import format_count, format_usd
from sim.views.text.bounds import format_bounds_verdict
from sim.views.text.markers import format_markers, format_setting
from sim.views.text.notes import add_notes, format_note
from sim.views.text.policies import (
    format_instruction,
    is_self_explanatory,
    name_policy,
    summarize_policy,
)
from sim.views.text.wording import format_rank, join_words, list_stated_costs, lowercase_first

_MAX_INLINE_POLICY_LENGTH = 40
_MAX_ALTERNATIVES = 3
_SMALL_SHARE = 0.02


def add_text(result: Comparison) -> Comparison:
    if result.bounds:
        return replace(result, verdict=format_bounds_verdict(result, result.bounds))
    verdict = " ".join(_Verdict(result).list_sentences())
    if result.by_model:
        verdict = f"{result.model} is the cheapest model on these token counts. {verdict}"
    return replace(
        result,
        verdict=verdict,
        markers=format_markers(result.setup),
        classes=[
            replace(row, setting=format_setting(row.name, row.best, row.route))
            if row.needs_change
            else row
            for row in result.classes
        ],
        advice=[
            replace(
                advice,
                change=" ".join(map(format_note, advice.edits)),
                markers=format_markers(advice.setup),
            )
            for advice in result.advice
        ],
        by_model=[add_text(add_notes(part)) for part in result.by_model],
        other_providers=[add_text(add_notes(part)) for part in result.other_providers],
    )


def _format_saves(saving: Saving | Comparison) -> str:
    return "probably saves" if saving.uncertain else "saves"


class _Verdict:
    def __init__(self, result: Comparison) -> None:
        self._result, self._periods = result, result.periods_per_month or 1
        self._unit = "a month" if result.periods_per_month else "for this log"

    def list_sentences(self) -> Iterator[str]:
        result = self._result
        if result.best is None:
            yield "None of these policies can be run, so there is no recommendation."
            return
        is_any_cached = any(row.tokens.write or row.tokens.read for row in result.policies)
        is_any_cached |= any(row.wide_range for row in result.policies)
        if len(result.policies) > 1 and not is_any_cached:
            bill = self._format_bill(result.featured)
            yield (
                f"Caching changes nothing: every policy costs {bill}. This traffic shows no shared "
                f"prefix or conversation of at least {result.minimum_tokens:,} tokens, the "
                "shortest that this model caches."
            )
            return
        if result.best_single_ttl:
            yield from self._compare_single_ttls(result.policy(result.best_single_ttl))
        if result.best != result.best_single_ttl:
            yield from self._describe_best(result.featured)
        elif not (result.passed_over or result.missing_column) and any(
            row.runnable and not row.single_ttl and row.policy != AS_SENT for row in result.policies
        ):
            yield "No mix of TTLs or pings here does better."
        if result.passed_over:
            yield from self._describe_passed_over(result.policy(result.passed_over))
        if current := result.current_saving:
            yield self._compare_with_today(current)
        if column := result.missing_column:
            yield self._describe_missing_column(column)

    def _compare_single_ttls(self, best: PolicyCost) -> Iterator[str]:
        result, saving = self._result, self._result.single_ttl_saving
        name = summarize_policy(best.policy)
        if saving is None:
            yield f"With {name}, the bill is {self._format_bill(best)}."
            return
        singles = [row for row in result.policies if row.single_ttl and row.runnable]
        others = sorted((row for row in singles if row is not best), key=lambda row: row.cost_usd)
        names = join_words(
            [summarize_policy(row.policy) for row in singles[: _MAX_ALTERNATIVES + 1]]
        )
        scope = names if len(others) <= _MAX_ALTERNATIVES else f"the {len(singles)} single TTLs"
        bills = [f"{self._format_cost(row)} with {summarize_policy(row.policy)}" for row in others]
        yield (
            f"Of {scope}, {name} is {format_rank(len(singles), saving)}: "
            f"{self._format_bill(best)}, against {join_words(bills[:_MAX_ALTERNATIVES])}."
        )
        runner_up = summarize_policy(saving.over)
        if saving.tie:
            yield f"It ties with {runner_up}: {self._explain_tie(saving)}."
        elif saving.usd <= 0:
            yield "It can lose the least to the others, over all that the input allows."
        elif best.policy == result.best:
            if interval := self._format_interval(saving):
                amount = self._format_usd(saving.usd)
                yield f"It {_format_saves(saving)} {amount} over {runner_up}{interval}."
            if not saving.uncertain and (
                reason := self._explain_break_even(best, result.policy(saving.over))
            ):
                yield reason

    def _describe_best(self, best: PolicyCost) -> Iterator[str]:
        result, saving = self._result, self._result.further_saving
        if best.policy == AS_SENT:
            if saving and not saving.tie:
                yield f"Today's settings cost {self._format_usd(saving.usd)} less still."
            elif not saving:
                yield f"With today's settings, the bill is {self._format_bill(best)}."
            return
        is_short = len(best.policy) <= _MAX_INLINE_POLICY_LENGTH
        action = f"use {best.policy}"
        if not is_self_explanatory(best.policy):
            action = lowercase_first(format_instruction(best.resolved or best.policy))
        label = f" ({best.policy})" if is_short and not is_self_explanatory(best.policy) else ""
        if saving is None:
            yield f"The best policy{label} costs {self._format_bill(best)}: {action}."
            if result.runner_up and result.saving_usd is not None:
                outcome = (
                    "ties with"
                    if result.tie
                    else f"{_format_saves(result)} {self._format_usd(result.saving_usd)} over"
                    if result.saving_usd > 0
                    else "is safer than"
                )
                yield f"It {outcome} {name_policy(result.runner_up)}."
        elif saving.tie:
            yield f"The best policy{label} is to {action}, but {self._explain_tie(saving)}."
        elif saving.usd <= 0:
            yield f"The safest policy{label} costs {self._format_bill(best)}: {action}."
        else:
            gain = f"{self._format_usd(saving.usd)} more{self._format_interval(saving)}"
            bill = f"{self._format_cost(best)} {self._unit}"
            yield f"The best policy{label} {_format_saves(saving)} {gain}, for {bill}: {action}."
        if best.pings:
            count = format_count(best.pings * self._periods)
            usd = self._format_usd(best.cost_by_class_usd["pings"])
            yield (
                f"That takes code to send {count} extra requests {self._unit}, "
                f"which cost {usd} of that bill."
            )
        elif not is_self_explanatory(best.policy):
            yield "That takes only a change of settings."

    def _describe_passed_over(self, row: PolicyCost) -> Iterator[str]:
        best = self._result.featured
        gain_usd = best.cost_usd - row.cost_usd
        is_small = gain_usd < _SMALL_SHARE * best.input_cost_usd
        reason = "too little to count on" if is_small else "but the evidence is too weak"
        if best.wide_range and best.cost_range_usd and not is_small:
            loss_usd = min(row.cost_range_usd or [row.cost_usd]) - best.cost_range_usd[0]
            if loss_usd > gain_usd:
                reason = f"but could also cost {self._format_usd(loss_usd)} more"
        gain = self._format_usd(gain_usd)
        if best.single_ttl or not is_small:
            yield f"Using {summarize_policy(row.policy)} might save {gain} more, {reason}."

    def _describe_missing_column(self, column: MissingColumn) -> str:
        text = f"A {column.name} column would narrow the range"
        if column.saving_usd < _SMALL_SHARE * self._result.featured.input_cost_usd:
            return f"{text}."
        return f"{text}, and could be worth {self._format_usd(column.saving_usd)} more."

    def _compare_with_today(self, saving: Saving) -> str:
        today = self._format_usd(self._result.policy(saving.over).cost_usd)
        if saving.usd < 0 and not (saving.tie or saving.uncertain) and saving.over == BILLED:
            return f"The log was billed less, {today}: keep today's settings."
        if saving.negligible and not saving.uncertain:
            return "Keep today's settings: a change would save little or nothing."
        return f"Today's settings cost {today}."

    def _explain_tie(self, saving: Saving) -> str:
        if abs(saving.usd) < 1e-12:
            return "they bill every request alike"
        amount, interval = self._format_usd(saving.usd), self._format_interval(saving)
        return f"the difference of {amount} is negligible{interval}"

    def _explain_break_even(self, best: PolicyCost, other: PolicyCost) -> str | None:
        """Give the share of tokens that decides between two single TTLs, and the share required."""
        prices = self._result.prices
        price, write_prices = prices[0], {NO_CACHING: prices[0].input, **prices[0].write_by_ttl}
        if len({row.model for row in prices}) > 1 or price.read is None or price.storage_per_hour:
            return None
        if not {best.policy, other.policy} <= write_prices.keys():
            return None
        short, long = sorted((best, other), key=lambda row: write_prices[row.policy])
        short_price, long_price = write_prices[short.policy], write_prices[long.policy]
        if long_price <= max(short_price, price.read):
            return None
        required = (long_price - short_price) / (long_price - price.read)

        def format_share(share: float) -> str:
            return "under 1%" if share < 0.01 else f"{'' if long is best else 'only '}{share:.0%}"

        if short.policy == NO_CACHING:
            share = long.tokens.read / max(long.tokens.read + long.tokens.write, 1)
            return (
                f"{long.policy} reads {format_share(share)} of what it caches, "
                f"and pays off above {required:.0%}."
            )
        share = 1 - long.tokens.write / max(short.tokens.write, 1)
        return (
            f"{long.policy} turns {format_share(share)} of {short.policy}'s writes into reads, and "
            f"needs {required:.0%} to repay its higher write price."
        )

    def _format_usd(self, period_usd: float) -> str:
        return format_usd(period_usd * self._periods)

    def _format_cost(self, row: PolicyCost) -> str:
        return " to ".join(map(self._format_usd, list_stated_costs(row)))

    def _format_bill(self, row: PolicyCost) -> str:
        qualifier = (
            "at least " if self._result.unpriced_requests else "" if row.wide_range else "about "
        )
        return f"{qualifier}{self._format_cost(row)} {self._unit}"

    def _format_interval(self, saving: Saving) -> str:
        ends = [self._format_usd(end) for end in saving.interval_usd or ()]
        return f" (95% interval {' to '.join(ends)})" if len(set(ends)) > 1 else ""
