"""From a study's source and options to a TrafficSource."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

import numpy as np

from sim import logs
from sim.analysis.calibration import calibrate_workload
from sim.analysis.inputs import find_log_paths, get_source_name, is_scenario
from sim.analysis.latency import find_latency_models
from sim.analysis.log_source import LogIndex, LogSource
from sim.analysis.logged_costs import reconcile_logged_costs
from sim.analysis.marker_placement import place_markers
from sim.analysis.overrides import apply_overrides
from sim.analysis.period.observed import ObservedPeriod, find_observed_period
from sim.analysis.routes import find_route
from sim.analysis.scenario_source import ScenarioSource, combine_scenarios
from sim.analysis.source import Provider, TrafficSource
from sim.config import (
    CacheRuleConfig,
    PriceConfig,
    SimulationConfig,
    SourceConfig,
    as_list,
    parse_pairs,
)
from sim.errors import InputError, annotate_option_error
from sim.logs import Calls, Log, ReadOptions, Totals
from sim.logs.log import Includes
from sim.logs.selection import drop_unsimulated, parse_window, select_window, take_calls
from sim.notes import Note, make_note
from sim.prices import Model, PriceBook
from sim.rules import CLAUDE, DEFAULT_FIRST_TOKEN_DELAY_US, CacheRules
from sim.traffic import Scenario, Traffic
from sim.units import parse_count, parse_duration, parse_rate, parse_share
from sim.usage import Modifier
from sim.workload import Workload

DEFAULT_MODEL = "claude-opus-5-5"
ONE_PROVIDER_NOTE, DEFAULT_MODEL_NOTE = "one_provider_of_several", "default_model"
_DEFAULT_RATE, _DEFAULT_PREFIX_TOKENS = "6/h", "10k"
_MIXED_CACHES = (
    "The traffic goes to models whose caches differ, and no one policy fits them all. "
    "Study them one at a time, or price all as one with `model=`."
)


def load_source(config: SimulationConfig) -> TrafficSource:
    """Return the traffic that `config` names, at its scale: of a mixed log, the main provider's."""
    return next(load_sources(config))


def load_sources(config: SimulationConfig, log: Log | None = None) -> Iterator[TrafficSource]:
    """Yield the traffic of each provider, the busiest first. `log` saves reading it again."""
    inputs = as_list(config.source)
    sources: Iterable[TrafficSource]
    loaded: list[Scenario] = []
    scenarios = [value for value in inputs if is_scenario(value)]
    if inputs:
        quick_options = "rate", "cv", "input_tokens", "output_tokens"
        reason = "describes traffic without a source. Drop it, or use `scale=`"
        _reject_options(config, quick_options, reason)
    if len(scenarios) == len(inputs):
        reason = "is for logs. A scenario has no dates, and `duration=` sets its period"
        _reject_options(config, ("since", "until"), reason)
    if not inputs:
        sources = [_build_one_prefix_source(config)]
    elif len(scenarios) == len(inputs):
        log_options = "prefix_tokens", "format", "columns", "input_includes"
        _reject_options(config, log_options, "does not apply to a scenario")
        loaded = [s if isinstance(s, Scenario) else Scenario.load(s) for s in scenarios]
        sources = [build_scenario_source(loaded, config, config.duration, config.runs)]
    elif scenarios:
        raise InputError(
            "Scenarios and logs cannot be mixed here. `ttlsim report` takes both, and "
            "`ttlsim fit` makes a scenario from a log."
        )
    else:
        reason = "is for scenarios. `since=` and `until=` set the period of a log"
        _reject_options(config, ["duration"], reason)
        log = log or read_log(config)
        sources = _build_log_sources(log, config)
    if overrides := config.parse_overrides():
        sources = apply_overrides(list(sources), overrides)
    if config.no_pings:
        sources = (source.without_extra_requests() for source in sources)
    common: dict[str, Any] = {
        "engine": config.engine,
        "route": find_route(config, log, loaded),
        "latency_models": find_latency_models(config, build_price_book(config), log),
    }
    return (replace(source, **common).scaled(config.scale) for source in sources)


def read_log(config: SourceConfig) -> Log:
    """Return the log that `config` names, from its `since` to its `until`."""
    source, window = config.source, parse_window(config.since, config.until)
    if isinstance(source, Log | Workload):
        log = source if isinstance(source, Log) else Log(source, ())
    else:
        log = logs.read(find_log_paths(source) or source, build_read_options(config))
    return reconcile_logged_costs(select_window(log, *window), build_price_book(config))


def build_read_options(config: SourceConfig) -> ReadOptions:
    with annotate_option_error("prefix_tokens"):
        tokens = None if config.prefix_tokens is None else parse_count(config.prefix_tokens)
    find_rules = partial(_list_possible_rules, build_price_book(config), config.model)
    includes = Includes[config.input_includes.upper()] if config.input_includes else None
    columns = dict(parse_pairs(config.columns, "columns", "OURS=THEIRS, like time=TIMESTAMP"))
    return ReadOptions(config.format, columns, tokens, find_rules, includes)


def build_log_source(log: Log, config: CacheRuleConfig) -> LogSource:
    """Return the traffic of `log`: of a mixed log, the main provider's."""
    return next(_build_log_sources(log, config))


def _build_log_sources(log: Log, config: CacheRuleConfig) -> Iterator[LogSource]:
    """Yield a source for each cache that billed `log`. All have the period of the whole log."""
    log = drop_unsimulated(log)
    name, content = get_source_name(config.source), log.content
    if isinstance(content, Totals):
        raise InputError(
            f"{name} has totals only, and this study needs the time of each request. "
            "`ttlsim audit` prices it, `ttlsim compare` bounds each TTL's cost, and `ttlsim fit` "
            "writes a starter scenario that any study takes."
        )
    if not (len(content) if isinstance(content, Calls) else content.request_count):
        raise InputError(f"{name} has no requests.")
    book, period = build_price_book(config), find_observed_period(log)
    content = replace(content, time=period.clock.shift_rows(content.time))
    parts = [content] if config.model else _split_by_cache(content, book)
    for part in parts:
        source = _build_log_source(replace(log, content=part), config, book, period)
        if len(parts) > 1:
            model = source.provider.model.id
            note = make_note(ONE_PROVIDER_NOTE, count=len(part), total=len(content), model=model)
            source = replace(source, notes=(note, *source.notes))
        yield source


def _split_by_cache(content: Calls | Workload, book: PriceBook) -> Sequence[Calls | Workload]:
    """Return the billed requests to each cache, the busiest model's and unknown models' first."""
    if isinstance(content, Workload):
        return [content]
    models = [book.find_model(name or DEFAULT_MODEL) for name in content.model.names]
    caches = list(dict.fromkeys(model.rules for model in _rank_models(content, models)))
    if len(caches) < 2:
        return [content]
    cache = np.array([caches.index(m.rules) if m else 0 for m in models])[content.model.codes]
    return [take_calls(content, np.flatnonzero(cache == index)) for index in range(len(caches))]


def _build_log_source(
    log: Log, config: CacheRuleConfig, book: PriceBook, period: ObservedPeriod
) -> LogSource:
    """Return the source of `log`, whose times are on the compact clock of `period`."""
    content, notes = log.content, [*log.note_codes, *period.list_notes()]
    assert not isinstance(content, Totals)
    requested = book.model(config.model) if config.model else None
    logged_names = content.model.names if isinstance(content, Calls) else content.models
    default = requested or book.model(DEFAULT_MODEL)
    logged = [book.find_model(model_name) if model_name else default for model_name in logged_names]
    # With no known model, `book.model` raises an error that suggests the nearest names.
    main = next(_rank_models(content, logged), requested) or book.model(logged_names[0])
    if isinstance(content, Calls):
        from sim.logs.inference import infer_traffic

        rules = [(model or main).rules for model in logged]
        content, inference_notes = infer_traffic(content, rules, main.rules)
        notes += inference_notes
    if not content.output.any():
        notes.append(make_note("no_output_tokens"))

    priced = [requested or model for model in logged]
    notes += _list_model_notes(priced, is_defaulted="" in logged_names and not requested)
    is_mixed = any(model is not None and model.rules != main.rules for model in logged)
    if content.billed and requested and (requested.rules != main.rules or is_mixed):
        content = replace(content, billed=None)
        notes.append(make_note("bill_of_other_cache", model=requested.id))
    if is_mixed and not requested:
        raise InputError(_MIXED_CACHES)

    provider = _build_provider(config, book, requested or main, content.first_token_delay_us)
    ids = (model.id if model else text for model, text in zip(priced, logged_names, strict=True))
    origin = content.origin or 0
    content = replace(
        content, models=tuple(ids), start=period.start - origin, end=period.end - origin
    )
    if content.billed:  # against the cache that billed the log, whatever the options say
        cache = replace(provider.configure_cache(logged_names), rules=main.rules)
        content = calibrate_workload(content, cache)
    if content.markers and not len(content.markers.request):
        content = place_markers(content, provider.configure_cache(content.models))
        if not provider.rules.tiers[0].automatic:
            notes.append(make_note("markers_placed"))
    return LogSource(
        name=get_source_name(config.source),
        provider=provider,
        seed=config.seed,
        notes=tuple(notes),
        log=LogIndex(content),
        period=period,
        is_dated=requested is None,
        is_claude_code=any(format.startswith("claude-code") for format in log.formats)
        and main.rules.provider == CLAUDE.provider,
    )


def build_price_book(config: PriceConfig) -> PriceBook:
    modifiers = [flag for flag in Modifier if getattr(config, str(flag.name).lower(), False)]
    with annotate_option_error("discount"):
        discount = parse_share(config.discount or 0)
    day = config.prices_on
    try:
        day = date.fromisoformat(day.strip()) if isinstance(day, str) else day
    except ValueError:
        raise InputError(f"{day!r} is not a date like 2026-12-31.", "prices_on") from None
    return PriceBook(config.prices, on=day, discount=discount, modifiers=Modifier(sum(modifiers)))


def get_first_token_delay(config: SourceConfig, measured_us: int | None) -> int:
    """Return the delay in microseconds: as given, or as the log measured it, or the default."""
    if config.first_token is None:
        return DEFAULT_FIRST_TOKEN_DELAY_US if measured_us is None else measured_us
    with annotate_option_error("first_token"):
        return parse_duration(config.first_token)


def _build_one_prefix_source(config: SimulationConfig) -> ScenarioSource:
    _reject_options(config, ("format", "columns", "input_includes"), "needs a log to read")
    defaults = {"prefix_tokens": _DEFAULT_PREFIX_TOKENS, "input_tokens": "0", "output_tokens": "0"}
    counts: dict[str, Any] = {}
    for name, default in defaults.items():
        with annotate_option_error(name):
            value = getattr(config, name)
            counts[name] = parse_count(default if value is None else value)
    with annotate_option_error("rate"):
        rate = parse_rate(_DEFAULT_RATE if config.rate is None else config.rate)
    scenario = Scenario.from_single_prefix(rate=rate, cv=config.cv, **counts)
    source = build_scenario_source([scenario], config, config.duration, config.runs)
    if config.prefix_tokens is not None:
        return source
    note = make_note("default_prefix", tokens=_DEFAULT_PREFIX_TOKENS)
    return replace(source, notes=(note, *source.notes))


def build_scenario_source(
    scenarios: Sequence[Scenario],
    config: CacheRuleConfig,
    duration: str | float | None = None,
    runs: int | None = None,
) -> ScenarioSource:
    book = build_price_book(config)
    is_defaulted = False
    parts = []
    for scenario in scenarios:
        names = [config.model or traffic.model or scenario.model for traffic in scenario.traffic]
        is_defaulted |= not all(names)
        ids = (book.model(name or DEFAULT_MODEL).id for name in names)
        classes = [c.replace(model=id) for c, id in zip(scenario.traffic, ids, strict=True)]
        parts.append(_apply_duration(scenario.replace(traffic=classes), duration))
    combined = _apply_duration(combine_scenarios(parts), duration) if parts[1:] else parts[0]
    models = [book.model(str(traffic.model)) for traffic in combined.traffic]
    if len({model.rules for model in models}) > 1:
        raise InputError(_MIXED_CACHES)
    busiest = models[int(np.argmax([traffic.requests_per_hour for traffic in combined.traffic]))]
    return ScenarioSource(
        name=combined.name,
        provider=_build_provider(config, book, busiest, None),
        seed=config.seed,
        notes=(*_list_model_notes(models, is_defaulted), *_list_profile_notes(combined.traffic)),
        unscaled=combined,
        parts=tuple(parts) if parts[1:] else (),
        requested_runs=runs,
    )


def _apply_duration(scenario: Scenario, duration: str | float | None) -> Scenario:
    with annotate_option_error("duration"):
        return scenario if duration is None else scenario.replace(duration=duration)


def _build_provider(
    config: CacheRuleConfig, book: PriceBook, model: Model, measured_delay_us: int | None
) -> Provider:
    rules = model.rules
    if config.expiry == "fixed":
        rules = replace(rules, tiers=tuple(replace(tier, refreshes=False) for tier in rules.tiers))
    if config.cross_ttl:
        rewrites = config.cross_ttl == "rewrite"
        rules = replace(rules, longer_hides=rewrites, longer_rewrites=rewrites)
    delay_us = get_first_token_delay(config, measured_delay_us)
    return Provider(book, model, rules, delay_us, config.expiry)


def _list_possible_rules(book: PriceBook, requested: str | None, logged: str) -> list[CacheRules]:
    """A request that names no known model may be meant for the `requested` one, or for Claude."""
    if model := book.find_model(logged):
        return [model.rules]
    return [book.model(requested).rules, CLAUDE] if requested else [CLAUDE]


def _rank_models(content: Workload | Calls, models: Sequence[Model | None]) -> Iterator[Model]:
    """Yield the known `models`, from the one with the most prompt tokens in `content`."""
    codes = content.model.codes if isinstance(content, Calls) else content.model
    volume = np.bincount(codes, content.prompt, len(models)) if len(models) > 1 else np.ones(1)
    return filter(None, (models[code] for code in np.argsort(-volume, kind="stable")))


def _list_model_notes(models: Sequence[Model | None], is_defaulted: bool) -> list[Note]:
    notes = [note for model in models if model for note in model.notes]
    return [make_note(DEFAULT_MODEL_NOTE, model=DEFAULT_MODEL), *notes] if is_defaulted else notes


def _list_profile_notes(classes: Sequence[Traffic]) -> list[Note]:
    """A rate is easily mistaken for that of the busy hours, which multiplies the bill."""
    return [
        make_note(
            "mean_rate",
            traffic_class=traffic.name,
            mean=traffic.process.per_hour,
            peak=traffic.process.per_hour * float(profile.levels.max()),
        )
        for traffic in classes
        if (profile := traffic.process.profile)
    ][:3]


def _reject_options(config: SimulationConfig, names: Sequence[str], reason: str) -> None:
    for name in names:
        if getattr(config, name) is not None:
            raise InputError(f"`{name}=` {reason}.")
