"""The command that reproduces a result."""

import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from msgspec import structs

from sim.config import ReportConfig, SourceConfig, as_list, list_options
from sim.files import expand_user_path, sanitize_name
from sim.logs.virtual_paths import STDIN_ARGUMENT, VirtualPath
from sim.results.report import Report
from sim.views.text.flags import format_flag


def add_command(result: Report, config: ReportConfig) -> Report:
    """Return `result` with the command for `config`."""
    days = [workload.priced_on for workload in result.workloads]
    command = format_command("report", config, days)
    return structs.replace(result, command=command and f"{command} -o report.html")


def format_command(
    name: str, config: SourceConfig, price_days: list[date | None], is_shared: bool = True
) -> str | None:
    """Return the command `name` for `config`, or None if an input is a Python object.

    It pins the prices to the first of the workloads' `price_days`, unless one of them has none.
    If the command `is_shared`, it has no path that would identify its author.
    """
    config = replace(config, prices_on=None if None in price_days else price_days[0])
    policies = getattr(config, "policies", None)
    inputs = [*as_list(config.source), *as_list(config.prices), *as_list(policies)]
    if not all(isinstance(value, str | Path) for value in inputs):
        return None
    options = [option for option in list_options(config) if option.metadata["metavar"] is not None]
    values = {
        option.name: getattr(config, option.name)
        for option in options
        if getattr(config, option.name) != option.default and option.name != "output"
    }
    format_path = _shorten_path if is_shared else _format_path
    if config.prices is not None:
        values["prices"] = format_path(str(config.prices))
    for keyword in ("columns", "overrides"):
        if isinstance(pairs := values.get(keyword), Mapping):
            values[keyword] = [f"{name}={value}" for name, value in pairs.items()]
    arguments = [*map(format_path, as_list(config.source)), *_format_flags(values)]
    return sanitize_name(shlex.join(["ttlsim", name, *arguments]))


def _format_flags(values: Mapping[str, Any]) -> Iterator[str]:
    for keyword, option_values in values.items():
        for value in as_list(option_values):
            yield format_flag(keyword)
            if value is not True:
                yield str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _format_path(source: str | Path) -> str:
    if isinstance(source, VirtualPath):
        return STDIN_ARGUMENT
    return f"./{source}" if str(source).startswith("-") else str(source)


def _shorten_path(source: str | Path) -> str:
    """Return `source` relative to the working directory, or else only its name."""
    if isinstance(source, VirtualPath):
        return STDIN_ARGUMENT
    path, working_directory = expand_user_path(source), Path.cwd().resolve()
    absolute, home = path.parent.resolve() / path.name, Path.home().resolve()
    names_home = absolute.is_relative_to(home) and not working_directory.is_relative_to(home)
    is_inside = absolute.is_relative_to(working_directory) and not names_home
    return _format_path(
        absolute.relative_to(working_directory).as_posix() if is_inside else absolute.name
    )
