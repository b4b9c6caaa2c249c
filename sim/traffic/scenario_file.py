"""Finding, reading and writing scenario files."""

import json
import textwrap
from collections.abc import Mapping
from itertools import starmap
from pathlib import Path
from typing import Any

from sim.errors import InputError, format_suggestion
from sim.files import expand_user_path, read_toml
from sim.traffic.spec import normalize_name

_MAX_LINE_LENGTH = 100


def bundled() -> dict[str, Path]:
    """Return the path of each scenario that ships with ttlsim, by name."""
    package_directory = Path(__file__).parents[1]
    directory = package_directory / "scenarios"
    if not directory.is_dir():  # A source checkout, not a wheel
        directory = package_directory.parent / "scenarios"
    return {path.stem: path for path in sorted(directory.glob("*.toml"))}


def find_scenario_file(name_or_path: str | Path) -> Path:
    """Return the path for `name_or_path`. An existing file overrides a bundled scenario."""
    path, bundled_paths = expand_user_path(name_or_path), bundled()
    name = normalize_name(str(name_or_path))
    if name in bundled_paths and not path.is_file():
        return bundled_paths[name]
    if path.exists():
        return path
    raise InputError(
        f"{path} is not a file or a bundled scenario. {format_suggestion(path.stem, bundled_paths)}"
    )


def read_table(path: Path) -> dict[str, Any]:
    return read_toml(
        path,
        syntax_hint='Strings and values with units need quotes, like "5m" or "20k".',
        size_hint="Shorten its lists, using `weights` instead of repeated values.",
    )


def format_toml(scenario_table: Mapping[str, Any]) -> str:
    """Return `scenario_table` as TOML, with a [[traffic]] section per class and inline tables."""
    header = [format_entry(key, value) for key, value in scenario_table.items() if key != "traffic"]
    sections = [
        ["[[traffic]]", *(format_entry(key, value) for key, value in order_entries(table))]
        for table in scenario_table["traffic"]
    ]
    return "\n\n".join("\n".join(lines) for lines in (header, *sections)) + "\n"


def order_entries(class_table: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Return the keys and values of a class. Sections come last, as they end the class's keys."""
    return sorted(class_table.items(), key=lambda entry: _needs_sections(*entry))


def _needs_sections(key: str, value: Any) -> bool:
    """Return whether `value` is a list of layers, one of which is too long for a line."""
    return key == "prefix" and any(len(_format_inline(v)) + 3 > _MAX_LINE_LENGTH for v in value)


def format_entry(key: str, value: Any) -> str:
    """Return `key = value` as TOML. A long table uses dotted keys, and a long list is wrapped."""
    if _needs_sections(key, value):
        entries = ("\n".join(starmap(format_entry, layer.items())) for layer in value)
        return "\n\n".join(f"[[traffic.prefix]]\n{text}" for text in entries)
    line = f"{key} = {_format_inline(value)}"
    if isinstance(value, list) and any(isinstance(item, Mapping) for item in value):
        return "\n".join([f"{key} = [", *(f"  {_format_inline(item)}," for item in value), "]"])
    if len(line) > _MAX_LINE_LENGTH and isinstance(value, Mapping):
        return "\n".join(format_entry(f"{key}.{subkey}", item) for subkey, item in value.items())
    if len(line) > _MAX_LINE_LENGTH and isinstance(value, list):
        items = _format_inline(value)[1:-1] + ","
        rows = textwrap.wrap(items, _MAX_LINE_LENGTH - 2, break_on_hyphens=False)
        return "\n".join([f"{key} = [", *(f"  {row}" for row in rows), "]"])
    return line


def _format_inline(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{key} = {_format_inline(item)}" for key, item in value.items())
        return f"{{ {', '.join(pairs)} }}" if value else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(_format_inline, value))}]"
    # JSON scalars are valid TOML, except that JSON does not escape the DEL character.
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
