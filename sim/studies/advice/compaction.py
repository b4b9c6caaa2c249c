"""What compacting long conversations would save. It may cost quality, so it is only advice."""

from dataclasses import replace

from sim.analysis.bill_difference import Bill, estimate_difference
from sim.analysis.evaluation import Detail
from sim.analysis.overrides import apply_overrides
from sim.analysis.recommend import recommend_policy
from sim.analysis.recommendation import Recommendation
from sim.analysis.source import TrafficSource
from sim.errors import InputError
from sim.results.compare import CompactionAdvice
from sim.studies.advice.study import MIN_SAVING
from sim.studies.advice.variant import LayoutVariant

THRESHOLD_TOKENS = 100_000


def apply_compaction(source: TrafficSource, layout: LayoutVariant) -> TrafficSource | None:
    """Return `source` compacted above `THRESHOLD_TOKENS`, or None where that does not apply."""
    is_set = any(name.startswith("compact-") for name, _ in source.overrides)
    if is_set or source.engine == "exact":
        return None
    if layout.sample.workload.prompt.max(initial=0) <= THRESHOLD_TOKENS:
        return None
    try:
        return apply_overrides([source], {"compact-at": THRESHOLD_TOKENS})[0]
    except InputError:  # there are no conversations, or their summaries are larger than that
        return None


def find_compaction_advice(
    answer: Recommendation, layout: LayoutVariant
) -> CompactionAdvice | None:
    """Return the saving under the policy that `diff` would run, if it is clear and matters."""
    source, table = answer.source, answer.table
    current = source.client.current_policy
    policy = current if current in answer.candidates else answer.best
    if not policy or answer.candidates[policy].custom:
        return None
    if (changed := apply_compaction(source, layout)) is None:
        return None
    after = recommend_policy(changed, [answer.candidates[policy]], detail=Detail.COSTS_ONLY).table
    saving_usd = table.get_cost_usd(policy) - after.get_cost_usd(policy)
    # Only `table` has the costs under other assumptions, so those cannot be paired.
    before = replace(table, offsets_usd={})
    interval = estimate_difference([Bill(after, policy, 1)], [Bill(before, policy, 1)])
    if saving_usd < MIN_SAVING * table.get_cost_usd(policy) or (interval and interval[0] < 0):
        return None
    return CompactionAdvice(
        threshold_tokens=THRESHOLD_TOKENS,
        policy=policy,
        saving_usd=saving_usd,
        monthly_saving_usd=saving_usd / source.months if source.months else None,
    )
