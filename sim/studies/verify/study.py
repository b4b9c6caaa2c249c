"""The study `verify`: the later traffic as billed, under the old policy and the intended one."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec.structs import replace

from sim.analysis.candidates import Candidate
from sim.analysis.evaluation import Detail, evaluate_policies
from sim.analysis.loading import ONE_PROVIDER_NOTE
from sim.analysis.recommend import recommend_policy
from sim.analysis.recommendation import Recommendation, list_unpriced_notes
from sim.analysis.selection import compare_policies
from sim.analysis.source import TrafficSource
from sim.arrays import Bools
from sim.config import Policies, VerifyConfig
from sim.logs.times import format_time
from sim.notes import Note, make_note
from sim.policy import BILLED, Policy, Rule
from sim.results.verify import BilledPeriod, Verification
from sim.studies.provenance import describe_source, narrow_count
from sim.studies.verify.intent import infer_intended_rules, parse_intended_rules
from sim.studies.verify.rollout import MIN_SHARE, Rollout
from sim.studies.verify.shortfalls import predict_saving
from sim.studies.verify.sources import ChangeSources, load_change_sources
from sim.units import SECOND


def run_verify(config: VerifyConfig) -> Verification:
    """Return the verification of the main provider, which holds those of any others."""
    main, *others = (
        _verify_change(sources, None if index else config.policies)
        for index, sources in enumerate(load_change_sources(config))
    )
    is_complete = all(result.complete for result in (main, *others))
    return replace(main, complete=is_complete, other_providers=others)


def _verify_change(sources: ChangeSources, policies: Policies) -> Verification:
    replay, months = sources.replay, sources.after.months
    rollout, periods = Rollout(replay.get_slice(0), replay.seed), 1 / (months or 1)
    rules = infer_intended_rules(rollout)
    if policies is not None:
        rules = parse_intended_rules(replay, policies, rollout)
    earlier, later = (recommend_policy(part, BILLED) for part in (sources.before, sources.after))
    old = rollout.old_candidate
    compared = [Candidate(BILLED), old] if old.is_simulated else [old]
    table = evaluate_policies(replay, compared, Detail.BOUNDS)
    realized = compare_policies(table, BILLED, old.name)
    if rules:
        intent = _assess_intent(replay, rollout, rules, realized.saving_usd, periods)
        intent["intended_from"] = "bills" if policies is None else "option"
    else:
        intent = _advise_policy(sources.after, periods)
    notes = [*_list_notes(sources, rollout), *_merge_price_notes(replay, earlier, later)]
    prices = [*earlier.table.prices, *later.table.prices]
    interval = None if rollout.hides_history else realized.interval_usd
    return Verification(
        **describe_source(replay, prices, table.engine, notes),
        changed_at=format_time(sources.changed_at_us),
        before=_describe_period(earlier, rollout, ~rollout.is_later),
        after=_describe_period(later, rollout, rollout.is_later),
        changed=bool(rollout.new_rules),
        savings_period="month" if months else "later period",
        old_policy_usd=(later.table.get_cost_usd(BILLED) + realized.saving_usd) * periods,
        realized_saving_usd=realized.saving_usd * periods,
        realized_interval_usd=interval and (interval[0] * periods, interval[1] * periods),
        **intent,
    )


def _assess_intent(
    replay: TrafficSource,
    rollout: Rollout,
    rules: dict[str, Rule],
    realized_usd: float,
    periods: float,
) -> dict[str, Any]:
    """Return the result's fields for the intended `rules`, with the dollars of `periods`."""
    intended = rollout.apply_rules(rules)
    saving_usd, shortfalls = predict_saving(replay, rollout, intended, realized_usd)
    share = rollout.measure_share(intended)
    lacks_pings = any(shortfall.cause == "missing pings" for shortfall in shortfalls)
    effect = "full" if share and share >= 1 - MIN_SHARE and not lacks_pings else "partial"
    by_class = rollout.find_usual_rules(rollout.is_later) | rules
    return {
        "intended_policy": str(Policy.from_rules(by_class)),
        "effect": effect if share and share >= MIN_SHARE else "none",
        "rollout_share": share,
        "predicted_saving_usd": saving_usd * periods,
        "shortfalls": [replace(part, usd=part.usd * periods) for part in shortfalls],
    }


def _advise_policy(after: TrafficSource, periods: float) -> dict[str, Any]:
    """Return the result's fields for the best policy, where nothing changed and none is named."""
    answer = recommend_policy(after)
    best = answer.candidates[answer.best or BILLED]
    saving = compare_policies(answer.table, best.name, BILLED)
    is_advised = saving.is_worth_changing
    return {
        "intended_policy": (best.resolved or best.name) if is_advised else BILLED,
        "intended_from": "advice",
        "effect": "none",
        "rollout_share": None,
        "predicted_saving_usd": saving.saving_usd * periods if is_advised else 0.0,
    }


def _describe_period(answer: Recommendation, rollout: Rollout, is_in_period: Bools) -> BilledPeriod:
    shares = zip(rollout.billed.rules, rollout.compute_shares(is_in_period).tolist(), strict=True)
    return BilledPeriod(
        policy=str(Policy.from_rules(rollout.find_usual_rules(is_in_period))),
        mixed=rollout.is_mixed(is_in_period),
        policy_shares={str(rule): share for rule, share in shares if share},
        monthly_usd=answer.get_monthly_usd(BILLED),
        hit_rate=answer.table.get_hit_rate(BILLED),
        cost_usd=answer.table.get_cost_usd(BILLED),
        requests=narrow_count(answer.table.request_count),
        period_seconds=answer.source.observed_us / SECOND,
    )


def _merge_price_notes(replay: TrafficSource, *periods: Recommendation) -> list[Note]:
    """Return the notes on what has no price in `periods`, with one count of such requests."""
    notes = [note for period in periods for note in period.list_notes()]
    if count := sum(period.table.unpriced_request_count for period in periods):
        notes += list_unpriced_notes(replay, round(count))
    return list({note.code: note for note in notes}.values())


def _list_notes(sources: ChangeSources, rollout: Rollout) -> Iterator[Note]:
    yield from (note for note in sources.after.notes if note.code == ONE_PROVIDER_NOTE)
    if rollout.hides_history:
        yield make_note("later_history_hidden")
    billed = rollout.traffic.workload.billed
    if billed and billed.pings:
        has_schedule = np.array([rule.sends_extra_requests for rule in rollout.billed.rules])
        if count := np.sum(~has_schedule[rollout.billed.rule_index[billed.pings.request]]):
            yield make_note("pings_without_schedule", count=int(count))
