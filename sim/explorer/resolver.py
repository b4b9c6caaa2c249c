"""A state's text as workloads. An invalid value is left out, with its message."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from sim.analysis.log_parameters import THINK_TIME
from sim.analysis.overrides import apply_overrides
from sim.analysis.source import RATE, TrafficSource, is_multiple
from sim.errors import InputError, NoParameterError
from sim.explorer.catalog import Catalog, ParsedSource
from sim.explorer.controls import COMPACTION, MODEL, TURNS
from sim.explorer.state import Entry, State
from sim.studies.levels.workloads import LoadedWorkload
from sim.units import format_count

_BARE_NUMBER = re.compile(r"[\d,.]+[kK]?")
_UNIT_EXAMPLES = {RATE: "{0}/day or {0}/h", THINK_TIME: "{0}s or {0}m"}
"""A command takes a bare number as an hourly rate or as seconds, which a newcomer may not mean."""


@dataclass(frozen=True)
class ResolvedEntry:
    entry: Entry
    allows_pings: bool
    source: ParsedSource
    workloads: Sequence[LoadedWorkload]
    """One for each provider."""
    settings: Mapping[str, str]
    """Those of `entry` that are valid and apply."""
    errors: Mapping[str, str]
    """By control."""

    @property
    def valid_entry(self) -> Entry:
        settings = tuple(pair for pair in self.entry.settings if pair[0] not in self.errors)
        return replace(self.entry, settings=settings)


@dataclass
class Resolver:
    """Keeps the last state's entries, since editing a log is slow and holding many is costly."""

    catalog: Catalog
    _resolved_entries: dict[tuple[Entry, bool], ResolvedEntry] = field(default_factory=dict)

    def resolve_state(self, state: State) -> list[ResolvedEntry]:
        allows_pings = state.plan.allows_pings
        resolved = [self.resolve_entry(entry, allows_pings) for entry in state.plan.entries]
        self._resolved_entries = {(r.entry, allows_pings): r for r in resolved}
        return resolved

    def resolve_entry(self, entry: Entry, allows_pings: bool) -> ResolvedEntry:
        if known := self._resolved_entries.get((entry, allows_pings)):
            return known
        source, applied, errors = self.catalog.find_source(entry), {}, {}
        workloads = source.load_workloads()
        for name, value in sorted(entry.settings, key=lambda setting: setting[0] != MODEL):
            try:
                workloads = (
                    source.load_workloads(value)
                    if name == MODEL
                    else _apply_setting(workloads, name, value)
                )
                applied[name] = value
            except InputError as error:
                if name == MODEL or has_parameter(workloads, name):
                    errors[name] = error.message.removeprefix(f"{name}: ")
        if not allows_pings:
            workloads = [w._replace(source=w.source.without_extra_requests()) for w in workloads]
        return ResolvedEntry(entry, allows_pings, source, workloads, applied, errors)


def has_parameter(workloads: Sequence[LoadedWorkload], name: str) -> bool:
    return any(not explain_missing_parameter(workload.source, name) for workload in workloads)


def explain_missing_parameter(source: TrafficSource, name: str) -> str:
    """Return why `source` has no parameter `name`, or an empty string if it has."""
    try:
        source.get_parameter(name)
    except NoParameterError as error:
        return error.message
    return ""


def _apply_setting(
    workloads: Sequence[LoadedWorkload], name: str, value: str
) -> list[LoadedWorkload]:
    sources = [workload.source for workload in workloads]
    if name in _UNIT_EXAMPLES and _BARE_NUMBER.fullmatch(value):
        raise InputError(f"Add a unit, like {_UNIT_EXAMPLES[name].format(value)}.")
    if len(sources) > 1 and name != COMPACTION and not is_multiple(value):
        raise InputError("This log has several providers, so write a multiple, like x2.")
    if value.endswith("%"):
        raise InputError("Write a multiple like x2 or x0.5, in place of a percentage.")
    for source in sources if name == RATE else ():  # before a log is copied that many times
        rate = source.get_parameter(RATE).read_value(value)
        _check_size(source, source.with_overrides({RATE: rate}))
    for source in sources if name == TURNS else ():
        if (turns := source.get_parameter(TURNS).read_value(value)) < 1:
            raise InputError(f"A conversation has at least 1 turn, and this is {turns:.2g}.")
    changed = apply_overrides(sources, {name: value})
    for source, other in zip(sources, changed, strict=True):
        _check_size(source, other)
    return [w._replace(source=source) for w, source in zip(workloads, changed, strict=True)]


def _check_size(original: TrafficSource, changed: TrafficSource) -> None:
    count = changed.simulated_request_count
    if count > original.simulated_request_count and not changed.is_affordable_level:
        raise InputError(
            f"That is {format_count(count)} requests to simulate, too many for a live page. "
            "`ttlsim compare` takes more."
        )
