"""One side of a diff: `compare`'s answer for a source, and the bill of the policy that it runs."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from sim.analysis.bill_difference import Bill
from sim.analysis.candidates import parse_candidates
from sim.analysis.cost_table import Total
from sim.analysis.recommend import recommend_policy
from sim.analysis.recommendation import Recommendation
from sim.analysis.source import TrafficSource
from sim.config import Policies
from sim.parallel import Workers
from sim.results.diff import DiffSide
from sim.studies.provenance import describe_source

BEST = object()
"""As a side's policy: the best one, whatever the source sends today."""


class PricedSide(NamedTuple):
    record: DiffSide
    provenance: dict[str, Any]
    """The fields of `Result`."""
    bills: Sequence[Bill] = ()
    """One for each provider. A saved result has none."""


def price_side(sources: Iterable[TrafficSource], policy: Policies, workers: Workers) -> PricedSide:
    """Return the side of one source for each provider. `policy` is that of the first."""
    answers, bills = [], []
    for source in sources:
        is_best = policy is BEST
        named = parse_candidates(
            source, None if is_best else policy or source.client.current_policy
        )
        answer = recommend_policy(source, extra=named, workers=workers)
        answer.check_has_requests()
        name, policy = named[0].name if named else str(answer.best), BEST if is_best else None
        answers.append(answer)
        bills.append(Bill(answer.table, name, 1 / (answer.source.months or 1)))
    provenance = describe_source(
        answers[0].source,
        [row for answer in answers for row in answer.table.prices],
        answers[0].table.engine,
        [note for answer in answers for note in answer.list_notes()],
    )
    return PricedSide(_build_record(answers, bills), provenance, bills)


def _build_record(answers: Sequence[Recommendation], bills: Sequence[Bill]) -> DiffSide:
    source, periods, by_class = answers[0].source, bills[0].periods, Counter[str]()
    for table, policy, _ in bills:
        by_class.update(table.get_cost_by_class(policy))

    def sum_tokens(column: Total) -> float:
        return sum(table.get_total(policy, column) for table, policy, _ in bills)

    cost_usd = sum(table.get_cost_usd(policy) for table, policy, _ in bills)
    best_usd = sum(answer.table.get_cost_usd(str(answer.best)) for answer in answers)
    return DiffSide(
        source=source.name,
        model=source.provider.model.id,
        overrides=dict(source.overrides),
        policy=bills[0].policy,
        monthly_usd=cost_usd / source.months if source.months else None,
        cost_usd=cost_usd,
        cost_by_class_usd={name: usd * periods for name, usd in by_class.items()},
        hit_rate=sum_tokens(Total.HIT_TOKENS) / (sum_tokens(Total.PROMPT_TOKENS) or 1),
        best=answers[0].best,
        best_usd=best_usd / (source.months or 1),
    )
