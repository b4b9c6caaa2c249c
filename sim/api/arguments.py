"""A study's keywords: converted to plain Python values, and checked against its config class."""

import inspect
import os
import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import Field
from datetime import timedelta
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np

from sim.config import DiffConfig, SourceConfig, as_list, list_options
from sim.errors import InputError, format_suggestion
from sim.logs import Log
from sim.logs.virtual_paths import VirtualPath, parse_log_path
from sim.results.base import Result
from sim.traffic import Scenario
from sim.units import format_duration
from sim.workload import Workload

_Keywords = ParamSpec("_Keywords")
_Config = TypeVar("_Config", bound=SourceConfig)
_Result = TypeVar("_Result")
_SINGULARS = {"policy": "policies", "column": "columns"}
_CONFUSED_KEYWORDS = {"ttl": "policies", "ttls": "policies"}
_BOUND_PHRASES = {"gt": "above", "ge": "at least", "le": "at most"}
_SOURCE_HINT = "Give a scenario's name, paths, a Scenario, a Workload, or a polars or pandas frame."
_SOURCE_HINTS_BY_TYPE = {
    "dict": "Use polars.DataFrame(...) on columns, or sim.Scenario.read(...) on a scenario's keys.",
    "Fit": "Use its `.scenario`.",
    "Traffic": "Use sim.Scenario([...]).",
    "DataFrame": "Join the frames into one, and give it alone.",
}


def accept_keywords(
    config_type: Callable[_Keywords, _Config],
) -> Callable[[Callable[[_Config], _Result]], Callable[_Keywords, _Result]]:
    """Turn a function of one config into a function of that config's fields."""
    options = {field.name: field for field in list_options(config_type)}

    def decorate_study(study: Callable[[_Config], _Result]) -> Callable[_Keywords, _Result]:
        @wraps(study)
        def call_study(*sources: Any, **keywords: Any) -> _Result:
            if "source" in keywords:
                sources += (keywords.pop("source"),)
            if cast(Any, config_type) is DiffConfig:
                values = {"source": _convert_sides(sources)}
            elif len(sources) > 1:
                raise InputError("Give one source, or several in a list, and the rest by keyword.")
            else:
                values = {"source": _convert_source(sources[0] if sources else None)}
            for keyword, value in keywords.items():
                if (name := _SINGULARS.get(keyword, keyword)) not in options or name in values:
                    hint = format_suggestion(_CONFUSED_KEYWORDS.get(keyword, keyword), options)
                    raise InputError(f"{study.__name__}() has no option {keyword!r}. {hint}")
                values[name] = _check_option(options[name], value)
            return study(cast(Callable[..., _Config], config_type)(**values))

        parameters = inspect.signature(config_type).parameters
        bare = [
            parameters[name].replace(annotation=inspect.Parameter.empty)
            for name in ["source", *options]
        ]
        call_study.__signature__ = inspect.Signature(bare)  # type: ignore[attr-defined]
        listing = [f"  {name:<14} {field.metadata['help']}" for name, field in options.items()]
        call_study.__doc__ = "\n".join([inspect.getdoc(study) or "", "", "Keywords:", *listing])
        return call_study

    return decorate_study


def _check_option(option: Field[Any], given: Any) -> Any:
    value = _convert_value(given)
    if value is option.default or option.type is Any:
        return value
    from pydantic import ConfigDict, TypeAdapter, ValidationError

    adapter: TypeAdapter[Any] = TypeAdapter(
        cast(Any, option.type), config=ConfigDict(arbitrary_types_allowed=True)
    )
    is_integral = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    try:
        return adapter.validate_python(int(value) if is_integral else value, strict=True)
    except ValidationError as error:
        message = f"{_describe_mismatch(error.errors())} {option.metadata['help']}"
        raise InputError(message, option.name) from None


def _describe_mismatch(errors: Sequence[Mapping[str, Any]]) -> str:
    """Return a sentence on the most deeply nested value that pydantic's `errors` reject."""
    depth = max(len(error["loc"]) for error in errors)
    errors = [error for error in errors if len(error["loc"]) == depth]
    value = reprlib.repr(errors[0]["input"])
    for key, bound in errors[0].get("ctx", {}).items():
        if key in _BOUND_PHRASES:
            return f"{value} is out of range: it must be {_BOUND_PHRASES[key]} {bound:,g}."
    expected = dict.fromkeys(error["msg"].removeprefix("Input should be ") for error in errors)
    return f"{value} is not {' or '.join(expected)}.".replace("an instance of Sequence", "a list")


def _convert_sides(sources: Sequence[Any]) -> list[Any]:
    """Return a diff's baseline and candidate, which come as two arguments or in one list."""
    sides = as_list(sources[0]) if len(sources) == 1 else sources
    return [side if isinstance(side, Result) else _convert_source(side) for side in sides]


def _convert_source(given: Any) -> Any:
    if given is None or isinstance(given, Workload | Log) or _is_frame(given):
        return given
    source = _convert_value(given)
    # An empty glob must not mean default traffic, nor an unset variable the current directory.
    if source == [] or any(
        isinstance(value, str) and not value.strip() for value in as_list(source)
    ):
        raise InputError("The source is empty. Name a scenario, a file or a directory.")
    for value in as_list(source):
        if not isinstance(value, str | Path | Scenario):
            type_name = type(value).__name__
            role = "a source" if value is source else "in a list of sources"
            hint = _SOURCE_HINTS_BY_TYPE.get(type_name, _SOURCE_HINT)
            raise InputError(f"This {type_name} cannot be {role}. {hint}")
    return list(map(_keep_pipe, source)) if isinstance(source, list) else _keep_pipe(source)


def _keep_pipe(value: Any) -> Any:
    """Return a pipe's name as a path that keeps its content, so a study can read it again."""
    path = parse_log_path(value) if isinstance(value, str | Path) else None
    return path if isinstance(path, VirtualPath) else value


def _is_frame(value: Any) -> bool:
    """Test by class name, which avoids importing polars or pandas."""
    return any(base.__name__ in {"DataFrame", "LazyFrame"} for base in type(value).__mro__)


def _convert_value(value: Any) -> Any:
    """Return the types of numpy, pandas and pathlib as the values that the studies read."""
    if isinstance(value, timedelta | np.timedelta64):
        microseconds = int(np.timedelta64(value, "us").astype(np.int64))
        return ("-" if microseconds < 0 else "") + format_duration(abs(microseconds))
    if isinstance(value, np.generic) or (isinstance(value, np.ndarray) and not value.ndim):
        return value.item()
    if isinstance(value, os.PathLike):
        return Path(value)
    if isinstance(value, Mapping):
        return {key: _convert_value(element) for key, element in value.items()}
    if isinstance(value, str | bytes) or _is_frame(value) or hasattr(value, "decide"):
        return value
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)  # a set's order differs from run to run
    return list(map(_convert_value, value)) if isinstance(value, Iterable) else value
