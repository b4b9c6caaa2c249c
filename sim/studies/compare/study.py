"""A Recommendation as the result of `compare`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import MappingProxyType

import msgspec

from sim.analysis.candidates import Candidate
from sim.analysis.cost_table import CostTable, Total
from sim.analysis.evaluation import Detail
from sim.analysis.inputs import is_scenario
from sim.analysis.loading import load_sources, read_log
from sim.analysis.recommend import recommend_policy
from sim.analysis.recommendation import Recommendation
from sim.analysis.selection import compare_policies, select_single_ttl
from sim.config import CompareConfig, as_list
from sim.errors import InputError
from sim.logs import Totals
from sim.notes import Note, make_note
from sim.results.compare import (
    Cause,
    Comparison,
    Forecast,
    Latency,
    PolicyCost,
    Saving,
    WorkloadBill,
)
from sim.stats import PredictiveDistribution
from sim.studies.advice.client_setup import describe_setup
from sim.studies.advice.compaction import find_compaction_advice
from sim.studies.advice.study import find_layout_advice
from sim.studies.advice.variant import LayoutVariant
from sim.studies.compare.bounds import compare_totals
from sim.studies.compare.by_class import list_class_verdicts
from sim.studies.compare.first_token import estimate_first_token_times
from sim.studies.compare.missing_column import find_missing_column
from sim.studies.compare.providers import sum_providers
from sim.studies.compare.request_bills import write_request_bills
from sim.studies.provenance import build_token_totals, describe_source, narrow_count


def run_compare(config: CompareConfig) -> Comparison:
    model = config.model
    model_names = model.split(",") if isinstance(model, str) else as_list(model) or [""]
    if config.requests is not None and (len(model_names) > 1 or config.engine == "exact"):
        raise InputError("`requests=` needs one model, and an engine that simulates requests.")
    if config.latency_like is not None and config.engine == "exact":
        raise InputError("`latency_like=` needs an engine that simulates requests.")
    results = [_compare_model(replace(config, model=name.strip() or None)) for name in model_names]
    if len(results) == 1:
        return results[0]
    if results[0].bounds:
        raise InputError("Totals give only bounds, so they take one model at a time.", "model")
    cheapest = min(results, key=lambda result: result.featured.cost_usd)
    return msgspec.structs.replace(cheapest, by_model=results)


def _compare_model(config: CompareConfig) -> Comparison:
    """Return the comparison of the main provider, which holds those of any others."""
    inputs = as_list(config.source)
    log = read_log(config) if inputs and not any(map(is_scenario, inputs)) else None
    if log and isinstance(log.content, Totals):
        if config.latency_like is not None:
            raise InputError("`latency_like=` needs requests, and this log has totals only.")
        return compare_totals(log, config)
    main, *others = load_sources(config, log)
    del log  # the sources hold what they need of it
    recommend = partial(recommend_policy, detail=Detail.ALL, workers=config.workers)
    answers = [recommend(main, config.policies), *map(recommend, others)]
    result = build_comparison(answers[0], None if others else config.budget)
    if config.requests is not None:
        write_request_bills(answers, config.requests)
    if not others:
        return result
    whole_bill = sum_providers(answers, config.budget)
    return msgspec.structs.replace(
        result,
        complete=whole_bill.complete,
        other_providers=list(map(build_comparison, answers[1:])),
        whole_bill=whole_bill,
    )


def build_comparison(answer: Recommendation, budget_usd: float | None = None) -> Comparison:
    """Return the result for `answer`, which `recommend_policy` gave with `Detail.ALL`."""
    answer.check_has_requests()
    result = summarize_costs(answer, budget_usd, *estimate_first_token_times(answer))
    is_in_use = result.current_saving is not None and abs(result.current_saving.usd) < 1e-9
    layout, best = LayoutVariant(answer.source), answer.best
    return msgspec.structs.replace(
        result,
        classes=list_class_verdicts(answer),
        setup=describe_setup(layout, answer.candidates[best]) if best and not is_in_use else None,
        advice=find_layout_advice(layout),
        compaction=find_compaction_advice(answer, layout),
    )


def summarize_costs(
    answer: Recommendation,
    budget_usd: float | None = None,
    latencies: Mapping[str, Latency] = MappingProxyType({}),
    notes: Sequence[Note] = (),
) -> Comparison:
    """Return the bills and the verdict of `answer`, without the advice, which simulates more."""
    source, table, selection, best = answer.source, answer.table, answer.selection, answer.best
    rows = [_build_row(answer, c, budget_usd, latencies.get(c.name)) for c in answer.listed]
    lead = build_saving(table, best, selection.runner_up if selection else None)
    single = select_single_ttl(table, answer.listed)
    single_ttl, next_single_ttl = (single.best, single.runner_up) if single else (None, None)
    return Comparison(
        **describe_source(source, table.prices, table.engine, [*_list_notes(answer), *notes]),
        requests=narrow_count(table.request_count),
        unpriced_requests=table.unpriced_request_count,
        best=best,
        runner_up=lead.over if lead else None,
        saving_usd=lead.usd if lead else None,
        saving_interval_usd=lead.interval_usd if lead else None,
        tie=bool(lead and lead.tie),
        uncertain=bool(lead and lead.uncertain),
        best_single_ttl=single_ttl,
        single_ttl_saving=build_saving(table, single_ttl, next_single_ttl),
        further_saving=None if best == single_ttl else build_saving(table, best, single_ttl),
        passed_over=selection.passed_over if selection else None,
        current_saving=build_saving(table, best, source.client.current_policy),
        missing_column=find_missing_column(answer),
        client="claude-code" if source.client.is_claude_code else None,
        minimum_tokens=source.provider.model.minimum,
        workloads=[
            WorkloadBill(name=name, best=part.best, monthly_usd=part.get_monthly_usd(part.best))
            for name, part in answer.components.items()
            if part.best
        ],
        policies=rows,
        classes=[],
        budget_usd=budget_usd,
        explained=_choose_explained_policy(rows, source.client.current_policy, best),
    )


def build_forecast(
    month: PredictiveDistribution | None, budget_usd: float | None
) -> Forecast | None:
    if month is None:
        return None
    low, high = month.compute_range()
    chance = None if budget_usd is None else month.compute_probability_above(budget_usd)
    median = month.compute_quantile(0.5)
    return Forecast(p5_usd=low, p50_usd=median, p95_usd=high, chance_over_budget=chance)


def build_saving(table: CostTable, winner: str | None, loser: str | None) -> Saving | None:
    if winner is None or loser is None or loser not in table:
        return None
    difference = compare_policies(table, winner, loser)
    return Saving(
        over=loser,
        usd=difference.saving_usd,
        interval_usd=difference.interval_usd,
        negligible=difference.is_negligible,
        tie=difference.is_tie,
        uncertain=difference.is_uncertain,
    )


def _build_row(
    answer: Recommendation, candidate: Candidate, budget_usd: float | None, latency: Latency | None
) -> PolicyCost:
    table, name = answer.table, candidate.name
    totals, cost_usd = table.totals[table.get_row(name)].tolist(), table.get_cost_usd(name)
    period, (below, above) = answer.predict_period(name), table.get_cost_offsets(name)
    causes = [
        Cause(cause=cause.label, layer=layer, requests=requests, tokens=tokens, cost_usd=usd)
        for (cause, layer), amounts in table.misses.get(name, {}).items()
        for requests, tokens, usd in [amounts.tolist()]
    ]
    return PolicyCost(
        policy=name,
        resolved=candidate.resolved,
        runnable=candidate.is_runnable,
        hypothetical=candidate.is_hypothetical,
        single_ttl=candidate.is_single_ttl,
        cost_usd=cost_usd,
        input_cost_usd=table.get_input_usd(name),
        monthly_usd=answer.get_monthly_usd(name),
        hit_rate=table.get_hit_rate(name),
        tokens=build_token_totals(
            totals[Total.UNCACHED_TOKENS],
            totals[Total.READ_TOKENS],
            totals[Total.OUTPUT_TOKENS],
            table.written_tokens[table.get_row(name)],
            answer.source.provider.rules.tiers,
        ),
        pings=narrow_count(totals[Total.PINGS]),
        cost_by_class_usd=table.get_cost_by_class(name),
        cost_interval_usd=period.compute_range() if period else None,
        cost_range_usd=(cost_usd + below, cost_usd + above) if below < above else None,
        wide_range=table.find_wide_range(name) is not None,
        forecast=build_forecast(answer.predict_month(name), budget_usd),
        causes=sorted(causes, key=lambda cause: -cause.cost_usd),
        causes_estimated=name in table.policies_with_sampled_misses,
        ttft_seconds=latency,
    )


def _choose_explained_policy(
    rows: list[PolicyCost], current: str | None, best: str | None
) -> str | None:
    """Return the first that has causes of: the policy in use, the best, and the cheapest."""

    def rank_row(row: PolicyCost) -> tuple[bool, bool, bool, float]:
        return row.policy != current, row.policy != best, row.hypothetical, row.cost_usd

    return next((row.policy for row in sorted(rows, key=rank_row) if row.causes), None)


def _list_notes(answer: Recommendation) -> list[Note]:
    notes = answer.list_notes()
    if not all(candidate.is_settable for candidate in answer.listed):
        notes.append(make_note("not_settable"))
    return notes
