"""The source and the policy of each side, chosen so that the two bills are comparable."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from sim.analysis.candidates import list_policy_entries
from sim.analysis.inputs import is_scenario, restrict_options
from sim.analysis.loading import load_sources, read_log
from sim.analysis.source import TrafficSource
from sim.config import DiffConfig, Policies, SimulationConfig, as_list, convert_config
from sim.errors import InputError
from sim.notes import make_note
from sim.policy import BILLED
from sim.studies.diff.saved import find_saved_result, read_side
from sim.studies.diff.sides import BEST, PricedSide, price_side


def price_sides(config: DiffConfig) -> tuple[PricedSide, PricedSide]:
    sources = as_list(config.source) or [None]
    policies = list_policy_entries(config.policies) or [None]
    if len(sources) > 2:
        raise InputError(
            "A diff takes a baseline and at most one candidate. For a side of several logs, name "
            "their directory or a quoted glob."
        )
    if len(policies) > 2:
        raise InputError("Give one policy for both sides, or one for each.", "policies")
    overrides = config.parse_overrides()
    saved = list(map(find_saved_result, sources))
    if saved[-1] and (overrides or len(sources) == 1):
        raise InputError(
            "A saved result holds no traffic to change. After it, name the scenario or the log "
            "that is the candidate."
        )
    before, after = _configure_side(config, 0, {}), _configure_side(config, -1, overrides)
    if saved[0]:
        baseline = read_side(saved[0], policies[0])
        if saved[-1]:
            return baseline, read_side(saved[-1], policies[-1])
        # A result that was limited to some policies is comparable only under its own.
        is_limited = baseline.record.best is None and baseline.record.policy != BILLED
        policy = policies[-1] or (baseline.record.policy if is_limited else None)
        return baseline, price_side(load_sources(after), policy, config.workers)
    if saved[-1]:
        baseline = price_side(load_sources(before), policies[0], config.workers)
        return baseline, read_side(saved[-1], policies[-1])
    if len(sources) == 1:
        return _price_overrides(before, after, policies)
    return (
        price_side(load_sources(before), policies[0], config.workers),
        price_side(load_sources(after), policies[-1], config.workers),
    )


def _price_overrides(
    before: SimulationConfig, after: SimulationConfig, policies: Sequence[Policies]
) -> tuple[PricedSide, PricedSide]:
    """Return the sides of one source, which differ in nothing but the overrides and `policies`."""
    is_log = before.source is not None and not is_scenario(before.source)
    log = read_log(before) if is_log and before.model == after.model else None
    baseline, candidate = (list(load_sources(config, log)) for config in (before, after))
    if after.parse_overrides():
        baseline, candidate = (
            [_replay_hidden_writes(source) for source in side] for side in (baseline, candidate)
        )
    if not policies[0] and baseline[0].client.has_bill and not candidate[0].client.has_bill:
        policies = [BEST]  # today's settings do not exist in another provider's cache
    return (
        price_side(baseline, policies[0], before.workers),
        price_side(candidate, policies[-1], before.workers),
    )


def _replay_hidden_writes(source: TrafficSource) -> TrafficSource:
    if not source.hides_writes:
        return source
    return replace(source.with_replayed_bill(), notes=(*source.notes, make_note("bill_replayed")))


def _configure_side(config: DiffConfig, index: int, overrides: dict[str, Any]) -> SimulationConfig:
    """Return the options of one side. Beside the other kind of source, it takes only its own."""
    sources = as_list(config.source) or [None]
    side = convert_config(
        config, SimulationConfig, source=sources[index], overrides=overrides, policies=None
    )
    return restrict_options(side, side.source) if len(set(map(is_scenario, sources))) > 1 else side
