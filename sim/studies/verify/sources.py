"""A log that spans a change of policy, as the sources that `verify` prices."""

from collections.abc import Iterator
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np

from sim.analysis.inputs import get_source_name, is_scenario
from sim.analysis.loading import DEFAULT_MODEL, build_log_source, load_sources, read_log
from sim.analysis.source import TrafficSource
from sim.config import CacheRuleConfig, SimulationConfig, VerifyConfig, as_list
from sim.errors import InputError
from sim.logs import Calls, Log, Totals
from sim.logs.inference import infer_traffic
from sim.logs.selection import drop_unsimulated, parse_bound, select_window, take_calls
from sim.logs.times import format_time
from sim.notes import make_note


class ChangeSources(NamedTuple):
    """One provider's traffic. `before` and `after` are what `compare` loads for those periods."""

    before: TrafficSource
    after: TrafficSource
    replay: TrafficSource
    """The later requests, inferred from the whole log, with the earlier ones as their warm-up."""
    changed_at_us: int


def load_change_sources(config: VerifyConfig) -> Iterator[ChangeSources]:
    """Yield the sources of each provider on both sides of the change, the busiest later first."""
    if (changed_at_us := parse_bound("changed_at", config.changed_at)) is None:
        raise InputError("Give `changed_at=`, the time of the change, like 2026-03-01T09:30.")
    log = _read_billed_log(config, changed_at_us)
    options = SimulationConfig(**{f.name: getattr(config, f.name) for f in fields(CacheRuleConfig)})
    earlier_sources, later_sources = (
        list(load_sources(options, replace(select_window(log, *window), note_codes=log.note_codes)))
        for window in [(log.since_us, changed_at_us), (changed_at_us, log.until_us)]
    )
    if not all(source.client.has_bill for source in (*earlier_sources, *later_sources)):
        raise InputError("The log was billed by another cache than this model's.", "model")
    earlier_by_cache = {source.provider.model.rules: source for source in earlier_sources}
    by_cache = {s.provider.model.rules: s for s in (*earlier_sources, *later_sources)}
    paired = [s for s in later_sources if s.provider.model.rules in earlier_by_cache]
    if not paired:
        raise InputError(
            "The requests before and after `changed_at=` go to different providers' caches, so "
            "there is no old policy to replay. `ttlsim diff` compares their bills."
        )
    unpaired = {s.provider.model.id for s in by_cache.values()}
    unpaired -= {source.provider.model.id for source in paired}
    if unpaired:
        note = make_note("provider_on_one_side", models=sorted(unpaired))
        log = replace(log, note_codes=(*log.note_codes, note))
    for after in paired:
        replay = _build_replay(log, config, after, after is later_sources[0], changed_at_us)
        before = earlier_by_cache[after.provider.model.rules]
        yield ChangeSources(before, after, replay, changed_at_us)


def _read_billed_log(config: VerifyConfig, changed_at_us: int) -> Log:
    """Return the log, after checking that it has billed requests on both sides of the change."""
    inputs, name = as_list(config.source), get_source_name(config.source)
    if not inputs or any(map(is_scenario, inputs)):
        raise InputError(
            "`ttlsim verify` needs a log with the provider's usage counts. "
            "`ttlsim diff` predicts the effect of a change on a scenario."
        )
    log = drop_unsimulated(read_log(config))
    if isinstance(calls := log.content, Totals):
        raise InputError(
            f"{name} has totals only, and replaying the old policy needs the time of each request. "
            "`ttlsim audit` with `since=` or `until=` gives each period's bill."
        )
    if not isinstance(calls, Calls):
        raise InputError(
            f"{name} has no billed usage, so it cannot show which policy ran. "
            "Log each response's cache read and cache write tokens."
        )
    if not len(calls):
        raise InputError(f"{name} has no requests.")
    if not calls.dated:
        raise InputError(
            f"`changed_at=` needs a log with dates, and the times in {name} count from zero. "
            "Write them like 2026-03-01T09:30:00Z."
        )
    first_us, last_us = calls.time[[0, -1]].tolist()
    if not first_us < changed_at_us <= last_us:
        raise InputError(
            f"No request is {'after' if changed_at_us > last_us else 'before'} "
            f"{format_time(changed_at_us)}. The log runs from {format_time(first_us)} to "
            f"{format_time(last_us)}.",
            "changed_at",
        )
    return log


def _build_replay(
    log: Log, config: VerifyConfig, after: TrafficSource, is_main: bool, changed_at_us: int
) -> TrafficSource:
    """Return the requests of `log` to the cache of `after`, counted from `changed_at_us`.

    As in `load_sources`, requests to unknown models go with the provider that `is_main`.
    """
    calls, rules = log.content, after.provider.model.rules
    assert isinstance(calls, Calls)
    models = [after.provider.book.find_model(name or DEFAULT_MODEL) for name in calls.model.names]
    is_included = np.array([model.rules == rules if model else is_main for model in models])
    if not (config.model or is_included.all()):
        calls = take_calls(calls, np.flatnonzero(is_included[calls.model.codes]))
    workload, notes = infer_traffic(calls, [rules] * len(calls.model.names), rules, changed_at_us)
    workload = replace(workload, start=changed_at_us - (workload.origin or 0))
    if not 0 < workload.first_counted_row < len(workload):
        raise InputError("On one side of this time, the log has only pings.", "changed_at")
    notes = (*log.note_codes, *notes)
    return build_log_source(
        replace(log, content=workload, note_codes=notes, since_us=changed_at_us), config
    )
