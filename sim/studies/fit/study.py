"""Fit a scenario to a log, and check it against that log."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sim.analysis.candidates import Candidate, parse_candidates
from sim.analysis.evaluation import evaluate_slice
from sim.analysis.inputs import is_scenario
from sim.analysis.loading import build_log_source, build_price_book, build_scenario_source, read_log
from sim.analysis.log_source import LogIndex, LogSource
from sim.analysis.overrides import apply_overrides
from sim.analysis.policy_run import PolicyRun
from sim.analysis.sampling import RequestBudget, Stream
from sim.analysis.slices import TrafficSlice
from sim.analysis.source import READ_PRICE
from sim.arrays import make_constant
from sim.config import FitConfig, as_list
from sim.errors import InputError
from sim.logs import Log, Totals
from sim.notes import Note, make_note
from sim.policy import AS_SENT, NO_CACHING
from sim.prices import compute_cost
from sim.results.fit import Fit, FittedClass
from sim.routes import CLAUDE_CODE
from sim.studies.audit.totals import BilledTotals
from sim.studies.fit.arrivals import fit_arrivals
from sim.studies.fit.calibration import calibrate_scenario
from sim.studies.fit.classes import LogClass, find_classes
from sim.studies.fit.conversations import RequestFitter
from sim.studies.fit.current_ttls import add_current_ttls
from sim.studies.fit.goodness_of_fit import (
    compare_gaps,
    compare_totals,
    compare_with_bill,
    list_cautions,
    list_totals_cautions,
)
from sim.studies.fit.layers import fit_layers, sum_layer_tokens
from sim.studies.fit.starter import build_starter_classes
from sim.studies.fit.summaries import round_duration
from sim.studies.fit.threads import Threads
from sim.studies.provenance import describe_source
from sim.traffic import Bursts, Scenario, Traffic, as_distribution
from sim.units import HOUR, SECOND
from sim.usage import Modifier


def run_fit(config: FitConfig) -> Fit:
    """Return the fit, with the scenario file in `text` and no comments in it yet."""
    if not (inputs := as_list(config.source)) or any(map(is_scenario, inputs)):
        raise InputError("`fit` makes a scenario from a log. Give log files or directories.")
    parsed = read_log(config)
    if isinstance(parsed.content, Totals):
        return _fit_totals(parsed, config)
    if READ_PRICE in (overrides := config.parse_overrides()):
        raise InputError(f"A scenario holds no prices, so set {READ_PRICE} later.", "overrides")
    (source,) = apply_overrides([build_log_source(parsed, config)], overrides)
    source, cautions = _drop_unsupported_requests(source)
    del parsed  # the source holds what it needs of it
    uncached, *cached = candidates = _list_single_ttls(source)
    ttls_us = {candidate.name: _get_ttl_us(candidate) for candidate in cached}
    log = source.get_slice(0)
    threads, log_run = Threads.from_workload(log.workload), cached[-1].run_on(log)
    classes = find_classes(threads, compute_cost(uncached.run_on(log).usage, log.tariff).total)

    draw_sample = partial(
        _draw_sample, config, round(source.period.steady_us), max(ttls_us.values())
    )
    scenario, calibrated_indexes = calibrate_scenario(
        _estimate_scenario(source, classes, log_run, list(ttls_us.values())),
        classes,
        log_run,
        (cached[0], cached[-1]),
        partial(draw_sample, RequestBudget.FIT_CALIBRATION),
    )
    # Calibration uses later draws, so the check is out of sample.
    sample = draw_sample(RequestBudget.FIT_CHECK, scenario, 0)
    matches = compare_totals(evaluate_slice(log, candidates), evaluate_slice(sample, candidates))
    return Fit(
        **describe_source(source, log.tariff.list_price_rows(), log_run.result.engine),
        text=scenario.to_toml(),
        close=all(match.close for match in matches),
        caution_codes=[*cautions, *list_cautions(threads)],
        classes=[
            _describe_class(
                traffic,
                classes[index].model,
                len(classes[index].threads.rows),
                calibrated=index in calibrated_indexes,
            )
            for index, traffic in enumerate(scenario.traffic)
        ],
        matches=matches,
        gaps=compare_gaps(log_run, cached[-1].run_on(sample), ttls_us),
    )


def _fit_totals(log: Log, config: FitConfig) -> Fit:
    """Return a starter scenario for the `Totals` in `log`, checked at today's prices."""
    config.reject_overrides("Totals have no requests to change")
    config = replace(config, prices_on=build_price_book(config).day)
    totals = BilledTotals.from_log(log, config)
    is_kept, period_us = totals.sells_both_ttls, totals.period_us
    classes = build_starter_classes(totals, is_kept)
    traffic = [starter.traffic for starter in classes]
    scenario = Scenario(traffic, model=totals.model.id, duration=period_us / SECOND)
    source = build_scenario_source([scenario], config)
    ttls_us = {tier.name: tier.ttl_us for tier in source.provider.rules.tiers}
    *candidates, longest = parse_candidates(source, [NO_CACHING, AS_SENT, list(ttls_us)[-1]])
    sample = _draw_sample(
        config, period_us, max(ttls_us.values()), RequestBudget.FIT_CHECK, scenario, 0
    )
    matches = compare_with_bill(totals.bill, is_kept, evaluate_slice(sample, candidates))
    run = longest.run_on(sample)
    return Fit(
        **totals.describe_source(run.result.engine),
        text=scenario.to_toml(),
        close=all(match.close for match in matches),
        caution_codes=list(list_totals_cautions(totals, is_kept)),
        classes=[
            _describe_class(
                starter.traffic,
                starter.traffic.model or totals.model.id,
                round(starter.traffic.requests_per_hour * period_us / HOUR),
                guesses=starter.guessed_keys,
            )
            for starter in classes
        ],
        matches=matches,
        gaps=compare_gaps(None, run, ttls_us),
        from_totals=True,
    )


def _drop_unsupported_requests(source: LogSource) -> tuple[LogSource, list[Note]]:
    """Return the requests that one scenario can hold, at today's prices, and a note on the rest."""
    log = workload = source.log.workload
    main = source.provider.model
    models = map(source.provider.book.find_model, log.models)
    is_supported = np.array([model is not None and model.rules == main.rules for model in models])
    if not is_supported.all():
        workload = log.take_rows(np.flatnonzero(is_supported[log.model]))
    if workload.request_count < 2 or source.period_us < SECOND:
        raise InputError(
            f"{source.name} is too short to fit: a rate takes two requests or more, at least a "
            "second apart. Give a longer log."
        )
    count = log.request_count - workload.request_count
    note = make_note("fit_requests_dropped", count=count, total=log.request_count, model=main.id)
    notes = [note] if count else []
    # A scenario has no searches and no tier but batch, so the log is checked without them too.
    batch = workload.modifiers & int(Modifier.BATCH)
    if np.any(workload.modifiers != batch):
        notes.append(make_note("fit_price_modifiers_dropped"))
    if search_count := int(workload.web_searches.sum()):
        notes.append(make_note("fit_web_searches_dropped", count=search_count))
    workload = replace(workload, modifiers=batch, web_searches=make_constant(0, len(workload)))
    return replace(source, log=LogIndex(workload), is_dated=False), notes


def _list_single_ttls(source: LogSource) -> list[Candidate]:
    """Return `none` and each sold TTL, in ascending order."""
    model = source.provider.model
    if len(model.single_ttl_policies) < 2:
        raise InputError(f"{model.id} has no known cache prices. Use `model=` or `prices=FILE`.")
    return sorted(parse_candidates(source, model.single_ttl_policies), key=_get_ttl_us)


def _get_ttl_us(candidate: Candidate) -> int:
    return max((tier.ttl_us for tier in candidate.tiers), default=0)


def _estimate_scenario(
    source: LogSource, classes: Sequence[LogClass], log_run: PolicyRun, ttls_us: Sequence[int]
) -> Scenario:
    """Return the scenario as measured. `log_run` is the log under the longest of `ttls_us`."""
    model_id, fitter = source.provider.model.id, RequestFitter(log_run, ttls_us)
    processes = [fit_arrivals(log_class.threads, source.period, ttls_us) for log_class in classes]
    prefixes = fit_layers(classes, [isinstance(process, Bursts) for process in processes])
    traffic = [
        Traffic(
            name=log_class.name,
            model=None if log_class.model == model_id else log_class.model,
            arrivals=process,
            prefix=prefix,
            batch=log_class.is_batch,
            **fitter.fit_class(log_class, sum_layer_tokens(prefix)),
        )
        for log_class, process, prefix in zip(classes, processes, prefixes, strict=True)
    ]
    return Scenario(
        add_current_ttls(source, classes, traffic),
        model=model_id,
        duration=round_duration(source.period.steady_us) / SECOND,
        client=CLAUDE_CODE if source.client.is_claude_code else None,
    )


def _draw_sample(
    config: FitConfig, period_us: int, ttl_us: int, budget: int, scenario: Scenario, draw: int
) -> TrafficSlice:
    """Return about `budget` requests of `scenario`, weighted to a log of length `period_us`."""
    source = replace(build_scenario_source([scenario], config), retention_us=min(ttl_us, period_us))
    # A part of a seasonal cycle would have another rate and another mix of classes.
    cycle_requests = math.ceil(scenario.requests_per_hour * source.cycle_us / HOUR)
    sample = source.draw_sample(max(budget, cycle_requests), Stream.FIT, draw)
    # Weighting by requests keeps the variance of the arrival count out of the totals.
    expected_count = scenario.requests_per_hour * period_us / HOUR
    return replace(sample, weight=expected_count / max(sample.workload.request_count, 1))


def _describe_class(traffic: Traffic, model: str, request_count: int, **fields: Any) -> FittedClass:
    return FittedClass(
        name=traffic.name,
        model=model,
        requests=request_count,
        rate_per_hour=traffic.process.per_hour,
        turns=None if traffic.turns is None else as_distribution(traffic.turns).average,
        prefix_tokens=sum_layer_tokens(traffic.prefix),
        **fields,
    )
