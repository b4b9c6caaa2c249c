"""The sources that a URL can name. It names them by id, and never by path."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from propcache.api import cached_property

from sim.analysis.inputs import get_source_name, is_scenario, list_input_paths, restrict_options
from sim.analysis.loading import build_price_book
from sim.analysis.overrides import apply_overrides
from sim.config import ExploreConfig, FitConfig, Source, as_list, convert_config
from sim.errors import InputError, format_suggestion
from sim.explorer import questions
from sim.explorer.controls import WORKLOAD_CONTROLS
from sim.explorer.state import Entry, Plan, State
from sim.logs import Log, Totals
from sim.notes import Note, make_note
from sim.studies.fit.study import run_fit
from sim.studies.levels.workloads import (
    LoadedWorkload,
    load_parts,
    make_names_unique,
    read_workload_log,
    split_workloads,
)
from sim.traffic import Scenario, bundled
from sim.traffic.scenario_file import find_scenario_file
from sim.units import DAY

STARTER_NOTE = "starter_scenario"
_MAX_CACHED_MODELS = 2
"""For each source, besides its own. A log's workloads are as large as the log."""


@dataclass(frozen=True, eq=False)
class ParsedSource:
    """Its scenario file or its log is never read again."""

    name: str
    argument: Source
    """How a command names it. None if it has no file, until its scenario is exported."""
    config: ExploreConfig
    log: Log | None = None
    notes: tuple[Note, ...] = ()

    def load_workloads(self, model: str | None = None) -> Sequence[LoadedWorkload]:
        """Return a workload for each provider, priced as `model` or else as the source says."""
        return self._load_cached(model) if model else self._own_workloads

    @cached_property
    def _own_workloads(self) -> Sequence[LoadedWorkload]:
        return self._load_parts(None)

    @cached_property
    def _load_cached(self) -> Callable[[str], Sequence[LoadedWorkload]]:
        return lru_cache(_MAX_CACHED_MODELS)(self._load_parts)

    def _load_parts(self, model: str | None) -> Sequence[LoadedWorkload]:
        parts = list(load_parts(replace(self.config, model=model or self.config.model), self.log))
        names = [f"{self.name}, {part.source.provider.model.id}" for part in parts]
        sources = (
            replace(
                p.source,
                name=name if parts[1:] else self.name,
                notes=(*self.notes, *p.source.notes),
            )
            for p, name in zip(parts, names, strict=True)
        )
        return [part._replace(source=source) for part, source in zip(parts, sources, strict=True)]


class Catalog:
    """The bundled scenarios, the command's sources and the uploads. All tabs share it."""

    def __init__(self, config: ExploreConfig) -> None:
        """Parse the sources of `config`. Raise InputError if one of them is invalid."""
        self.config = replace(config, source=None, overrides=None, no_pings=False, budget=None)
        self.templates = {name: Scenario.load(path) for name, path in bundled().items()}
        self.model_ids = [model.id for model in build_price_book(config).list_models()]
        self._sources = {
            name: self._wrap_scenario(scenario, name) for name, scenario in self.templates.items()
        }
        parts = split_workloads(replace(self.config, source=config.source))
        source_ids = [self._add_command_source(part) for part in parts if config.source is not None]
        self.initial_state = _build_initial_state(config, source_ids)
        loaded = [w.source for key in source_ids for w in self._sources[key].load_workloads()]
        apply_overrides(loaded, config.parse_overrides())  # it raises as other commands do

    def find_source(self, entry: Entry) -> ParsedSource:
        """Return the source of `entry`. Raise InputError for an unknown id or invalid answers."""
        if entry.source_id == questions.SOURCE_ID:
            scenario = questions.build_scenario(dict(entry.answers))
            return self._wrap_scenario(scenario, None)
        if entry.source_id not in self._sources:
            name = entry.source_id.partition("~")[0]
            raise InputError(f"{name} is not loaded. Drop its file on the page, and go Back.")
        return self._sources[entry.source_id]

    def list_names(self) -> dict[str, str]:
        """Return each source's name, by id."""
        names = {source_id: source.name for source_id, source in list(self._sources.items())}
        return names | {questions.SOURCE_ID: questions.SOURCE_ID}

    def add_files(self, paths: Sequence[Path], options: Mapping[str, Any]) -> list[str]:
        """Parse uploaded `paths`, and return their ids. As in a command, the logs are one."""
        scenarios = list(filter(is_scenario, paths))
        logs = [path for path in paths if path not in scenarios]
        sources: list[Source] = [*scenarios, *([logs] if logs else [])]
        return [
            self._add_source(
                restrict_options(replace(self.config, **options), source),
                [path.name for path in as_list(source)],
                _hash_files(as_list(source), options),
            )
            for source in sources
        ]

    def _add_command_source(self, config: ExploreConfig) -> str:
        source = config.source
        if is_scenario(source) and not isinstance(source, Scenario):
            path = find_scenario_file(source)
            if path in bundled().values():
                next(load_parts(config, None))  # to reject the options of a log
                return path.stem
        # The id is the same in the next run on these files, so that its URLs still open.
        paths = repr([path.absolute() for path in list_input_paths(source)] or id(source))
        return self._add_source(config, source, _hash_text(paths))

    def _add_source(self, config: ExploreConfig, argument: Source, suffix: str) -> str:
        if known := next((key for key in list(self._sources) if key.endswith(f"~{suffix}")), None):
            return known  # the same files, which must not count twice
        name, source = get_source_name(config.source), config.source
        if is_scenario(source):
            scenario = source if isinstance(source, Scenario) else Scenario.load(source)
            name, config = scenario.name, replace(config, source=scenario)
        used_names = list(self.list_names().values())
        numbered = make_names_unique([name] * (len(used_names) + 1))
        name = next(candidate for candidate in numbered if candidate not in used_names)
        parsed = ParsedSource(name, argument, config, read_workload_log(config))
        if parsed.log and isinstance(parsed.log.content, Totals):
            parsed = _fit_starter(parsed)
        parsed.load_workloads()
        self._sources[source_id := f"{name}~{suffix}"] = parsed
        return source_id

    def _wrap_scenario(self, scenario: Scenario, argument: str | None) -> ParsedSource:
        return ParsedSource(scenario.name, argument, restrict_options(self.config, scenario))


def _fit_starter(totals: ParsedSource) -> ParsedSource:
    """Return a scenario in place of a usage report, which has no requests to simulate."""
    fit = run_fit(convert_config(totals.config, FitConfig, source=totals.log))
    if fit.scenario.period < DAY:
        raise InputError(
            f"{totals.name} has totals for under a day, which is too short for a monthly bill. "
            "Export a longer period."
        )
    starter = make_note(STARTER_NOTE, source=totals.name)
    notes = (starter, *fit.caution_codes, *fit.assumptions.note_codes)
    config = restrict_options(totals.config, fit.scenario)
    return ParsedSource(totals.name, None, config, notes=notes)


def _hash_files(paths: Sequence[Path], options: Mapping[str, Any]) -> str:
    """Return an id for the content of `paths`, as `options` read it."""
    digests = [repr(options)]
    for path in paths:
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    return _hash_text(repr(sorted(digests)))


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _build_initial_state(config: ExploreConfig, source_ids: Sequence[str]) -> State:
    settings = {name: str(value) for name, value in config.parse_overrides().items()}
    names = [control.name for control in WORKLOAD_CONTROLS]
    if unknown := next((name for name in settings if name not in names), None):
        hint = format_suggestion(unknown, names)
        raise InputError(f"The explorer has no control for {unknown}. {hint}", "overrides")
    if settings and not source_ids:
        raise InputError("Name a source for it to change.", "overrides")
    entries = tuple(Entry.from_values(source_id, settings) for source_id in source_ids)
    return State(
        Plan(entries, allows_pings=not config.no_pings),
        growth="" if config.growth == ExploreConfig.growth else str(config.growth),
        budget=f"{config.budget:.15g}" if config.budget else "",
    )
