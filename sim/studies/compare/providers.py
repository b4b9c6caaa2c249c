"""The total over the providers of a mixed log, each of which has its own comparison."""

from collections.abc import Sequence
from functools import reduce
from operator import add

from sim.analysis.candidates import Candidate
from sim.analysis.evaluation import evaluate_policies
from sim.analysis.recommendation import Recommendation
from sim.analysis.selection import compare_policies
from sim.notes import is_complete
from sim.policy import BILLED
from sim.results.compare import WholeBill


def sum_providers(answers: Sequence[Recommendation], budget_usd: float | None) -> WholeBill:
    """Return the bill of all `answers`, whose sources are billed and share a period."""
    billed = [evaluate_policies(answer.source, [Candidate(BILLED)]) for answer in answers]
    chosen = [(answer, _choose_policy(answer)) for answer in answers]
    months = [month for answer, best in chosen if (month := answer.predict_month(best))]
    month = reduce(add, months) if len(months) == len(answers) else None
    return WholeBill(
        billed_usd=sum(table.get_cost_usd(BILLED) for table in billed),
        best_usd=sum(answer.table.get_cost_usd(best) for answer, best in chosen),
        complete=all(is_complete(answer.list_notes()) for answer in answers),
        budget_usd=budget_usd,
        chance_over_budget=month.compute_probability_above(budget_usd)
        if month and budget_usd
        else None,
    )


def _choose_policy(answer: Recommendation) -> str:
    """Return the best policy, or `billed` if a change is not expected to save anything."""
    best = answer.best or answer.listed[0].name
    if BILLED not in answer.table:
        return best
    return best if compare_policies(answer.table, best, BILLED).is_worth_changing else BILLED
