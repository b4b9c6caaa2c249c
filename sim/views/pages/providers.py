"""A mixed log's other providers, and its whole bill."""

from sim.policy import BILLED
from sim.results.compare import Comparison
from sim.units import format_quantity, format_usd
from sim.views.blocks import Text
from sim.views.text.policies import summarize_policy


def build_provider_text(result: Comparison) -> list[Text]:
    """Return a sentence for each other provider and one for the total, if there are any."""
    if (whole := result.whole_bill) is None:
        return []
    periods = result.periods_per_month or 1
    unit = " a month" if result.periods_per_month else ""
    sentences = [_describe_provider(part, periods) for part in result.other_providers]
    sentences.append(
        f"The whole bill is {'' if whole.complete else 'at least '}"
        f"{format_usd(whole.billed_usd * periods)}{unit}, or "
        f"{format_usd(whole.best_usd * periods)} with the best policy for each."
    )
    if whole.chance_over_budget is not None:
        odds = format_chance(whole.chance_over_budget)
        sentences.append(f"The chance of then passing {format_usd(whole.budget_usd)} is {odds}.")
    return [Text(" ".join(sentences))]


def _describe_provider(part: Comparison, periods: float) -> str:
    requests = format_quantity(f"{part.requests:,.0f}", "request")
    subject = f"For the {requests} to the cache of {part.model}"
    billed, saving = format_usd(part.policy(BILLED).cost_usd * periods), part.current_saving
    if saving and (saving.usd <= 0 or (saving.negligible and not saving.uncertain)):
        return f"{subject}, keep today's settings, at {billed}."
    name, usd = summarize_policy(part.featured.policy), part.featured.cost_usd * periods
    return f"{subject}, {name} is best: {format_usd(usd)}, against {billed} billed."


def format_chance(chance: float) -> str:
    return "under 1%" if chance < 0.01 else "over 99%" if chance > 0.99 else f"{chance:.0%}"
