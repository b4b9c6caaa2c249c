"""What a study's `source` names: scenarios, or the paths of logs."""

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from sim.config import SimulationConfig, Source, as_list
from sim.errors import InputError, format_suggestion
from sim.files import expand_user_path, sanitize_name
from sim.logs.discovery import expand_glob, is_glob
from sim.logs.virtual_paths import VirtualPath, parse_log_path
from sim.traffic import Scenario, bundled

_Config = TypeVar("_Config", bound=SimulationConfig)
LOG_OPTIONS = "prefix_tokens", "format", "columns", "input_includes", "since", "until"


def is_scenario(source: Source) -> bool:
    if isinstance(source, str | Path):
        return Path(source).suffix.lower() == ".toml" or (
            str(source).lower() in bundled() and not expand_user_path(source).is_file()
        )
    return isinstance(source, Scenario)


def restrict_options(config: _Config, source: Source) -> _Config:
    """Return `config` for `source` alone, without the options of the other kind of source."""
    dropped: dict[str, Any] = dict.fromkeys(LOG_OPTIONS if is_scenario(source) else ["duration"])
    return replace(config, source=source, **dropped)


def list_input_paths(source: Source) -> list[Path]:
    return [parse_log_path(value) for value in as_list(source) if isinstance(value, str | Path)]


def list_disk_paths(source: Source) -> list[Path]:
    """Return the paths in `source`, without pipes and with each glob replaced by its matches."""
    return [
        match
        for path in list_input_paths(source)
        if not isinstance(path, VirtualPath)
        for match in (expand_glob(path) if is_glob(path) else [path])
    ]


def get_source_name(source: Source) -> str:
    names = [sanitize_name(path.absolute().name) for path in list_input_paths(source)] or ["log"]
    return names[0] if len(names) == 1 else f"{names[0]} and {len(names) - 1} more"


def find_log_paths(source: Source) -> list[Path]:
    """Return the paths in `source`, after checking that they exist."""
    paths = list_input_paths(source)
    for path in paths:
        if not (isinstance(path, VirtualPath) or path.exists() or is_glob(path)):
            is_bare_name = not (path.suffix or path.parent.name)
            hint = f" {format_suggestion(path.name, bundled())}" if is_bare_name else ""
            raise InputError(f"{path} is not a file, a directory or a bundled scenario.{hint}")
    return paths
