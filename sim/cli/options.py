"""A config class's fields as the flags of a command."""

import inspect
from dataclasses import Field
from pathlib import Path
from typing import Annotated, Any, get_type_hints

import typer

from sim.config import SIMULATION, list_options
from sim.traffic import bundled
from sim.views.text.flags import format_flag

_TYPES: dict[str, Any] = {
    **dict.fromkeys(["policies", "columns", "vary", "overrides"], list[str]),
    **dict.fromkeys(["requests", "csv", "output"], Path),
}
"""Every other flag is a switch, a number if its field takes nothing else, or a string."""
_LOG_HELP = "files, directories, zip archives, quoted globs, or - for standard input"


def define_parameter(name: str, value_type: Any, default: Any, info: Any) -> inspect.Parameter:
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, default=default, annotation=Annotated[value_type, info])


def define_switch(name: str, description: str, flag: str | None = None) -> inspect.Parameter:
    return define_parameter(
        name, bool, False, typer.Option(flag or format_flag(name), help=description)
    )


def define_source_argument(is_log: bool) -> inspect.Parameter:
    if is_log:
        argument = typer.Argument(metavar="LOG", help=f"Logs: {_LOG_HELP}.")
        return define_parameter("source", list[str], inspect.Parameter.empty, argument)
    argument = typer.Argument(
        metavar="SOURCE",
        help=f"A bundled scenario, a scenario file, or logs: {_LOG_HELP}.",
        show_default=False,
        autocompletion=_complete_scenario_name,
    )
    return define_parameter("source", list[str] | None, None, argument)


def define_flags(config_type: type) -> list[inspect.Parameter]:
    options, hints = list_options(config_type), get_type_hints(config_type)
    flags = [_define_flag(f, hints[f.name]) for f in options if f.metadata["metavar"] is not None]
    if any(option.name == "executor" for option in options):
        description = "Run on this Dask cluster."
        option = typer.Option(metavar="ADDRESS", help=description, rich_help_panel=SIMULATION)
        flags.append(define_parameter("scheduler", str | None, None, option))
    return flags


def _define_flag(field: Field[Any], hint: Any) -> inspect.Parameter:
    is_output = field.name == "output"
    option = typer.Option(
        format_flag(field.name),
        *(["-o"] if is_output else []),
        metavar=field.metadata["metavar"] or None,
        help=field.metadata["help"],
        rich_help_panel=field.metadata["panel"],
        show_default=False,
    )
    if field.default is False:
        return define_parameter(field.name, bool, False, option)
    number_types = (number for number in (int, float) if hint in (number, number | None))
    value_type = _TYPES.get(field.name) or next(number_types, str)
    if is_output:
        return define_parameter(field.name, value_type, inspect.Parameter.empty, option)
    return define_parameter(field.name, value_type | None, None, option)


def _complete_scenario_name(incomplete: str) -> list[str]:
    return [name for name in bundled() if name.startswith(incomplete)]
