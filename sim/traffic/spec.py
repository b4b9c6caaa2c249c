"""The base class of every part of a scenario. It validates file and Python input alike.

Every field is annotated with a `Codec`. After reading, a duration is in seconds, a rate is per hour
and a list is a tuple, so reading is idempotent.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self, get_type_hints

import msgspec
import numpy as np

from sim.errors import InputError, format_suggestion
from sim.units import (
    MAX_COUNT,
    MAX_DURATION,
    SECOND,
    format_duration,
    parse_count,
    parse_duration,
    parse_rate,
    parse_share,
)


class Codec(NamedTuple):
    """The functions that parse and validate one type of value, and convert it back for a file."""

    read: Callable[[Any], Any]
    write: Callable[[Any], Any] = lambda value: value


class _KeyPathError(InputError):
    """An error whose message starts with a key path, such as `traffic[1].gap`."""


def _prepend_key(key: str, error: InputError) -> _KeyPathError:
    if not isinstance(error, _KeyPathError):
        return _KeyPathError(f"{key}: {error}")
    return _KeyPathError(f"{key}{error}" if str(error).startswith("[") else f"{key}.{error}")


@contextmanager
def annotate_key_error(key: str) -> Iterator[None]:
    """Prepend `key` to the key path of any InputError that the block raises."""
    try:
        yield
    except InputError as error:
        raise _prepend_key(key, error) from None


# `dict=True` lets subclasses cache derived values, which are neither compared nor pickled.
class Spec(msgspec.Struct, frozen=True, dict=True, repr_omit_defaults=True):
    kind: ClassVar[str] = ""
    """The value of the `kind` key that selects this subclass in a file."""

    def __post_init__(self) -> None:
        for name, (codec, default) in get_fields(type(self)).items():
            value = getattr(self, name)
            if value is not None or default is not None:
                try:
                    msgspec.structs.force_setattr(self, name, codec.read(value))
                except InputError as error:
                    raise _prepend_key(name, error) from None
        self.check_fields()

    def check_fields(self) -> None:
        """Raise InputError for a constraint that the fields' codecs cannot check separately."""

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with `changes` applied."""
        values = msgspec.structs.asdict(self)
        for key in changes.keys() - values:
            raise InputError(
                f"{type(self).__name__} has no key {key!r}. {format_suggestion(key, values)}"
            )
        return type(self)(**values | changes)

    @classmethod
    def read(cls, table: Any) -> Self:
        """Return an instance of this class, or of the subclass that `table["kind"]` selects."""
        if isinstance(table, cls):
            return table
        if not isinstance(table, Mapping):
            raise InputError(
                f"{format_value(table)} is not a table. Write it like {{ key = value }}."
            )
        values = {str(key).lower().replace("-", "_"): value for key, value in table.items()}
        if len(values) < len(table):
            raise InputError("A key is given twice, ignoring case, `-` and `_`. Remove one.")
        spec_class = cls._select_subclass(values.pop("kind", None)) if cls._find_kinds() else cls
        fields = get_fields(spec_class)
        for key in values:
            if key not in fields:
                raise InputError(
                    f"There is no key {format_value(key)} in this table. "
                    f"{format_suggestion(key, fields)}"
                )
        for key, (_, default) in fields.items():
            if default is msgspec.NODEFAULT and key not in values:
                raise InputError(f"The key {key!r} is missing. Add it.")
        return spec_class(**values)

    def to_table(self) -> dict[str, Any]:
        """Return the table that `read` accepts, omitting keys that have their default value."""
        return ({"kind": self.kind} if self.kind else {}) | {
            name: codec.write(getattr(self, name))
            for name, (codec, default) in get_fields(type(self)).items()
            if getattr(self, name) != default
        }

    @classmethod
    def _find_kinds(cls) -> dict[str, type[Self]]:
        """Return this class and its descendants by `kind`. The first to use a `kind` keeps it."""
        classes = {cls.kind: cls} if cls.kind else {}
        for subclass in cls.__subclasses__():
            for kind, descendant in subclass._find_kinds().items():
                classes.setdefault(kind, descendant)
        return classes

    @classmethod
    def _select_subclass(cls, kind: Any) -> type[Self]:
        classes = cls._find_kinds()
        if kind is None:
            raise InputError(f"The key 'kind' is missing. {format_suggestion('', classes)}")
        with annotate_key_error("kind"):
            return classes[make_choice_codec(*classes).read(kind)]


@cache
def get_fields(spec_class: type[Spec]) -> dict[str, tuple[Codec, Any]]:
    """Return the codec and the default value of each field of `spec_class`, by name."""
    hints = get_type_hints(spec_class, include_extras=True)
    return {
        field.name: (hints[field.name].__metadata__[0], field.default)
        for field in msgspec.structs.fields(spec_class)
    }


def format_value(value: Any) -> str:
    """Return `repr(value)`, truncated to 60 characters for an error message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def normalize_name(name: str) -> str:
    """Return `name` stripped, in lower case, and with hyphens for underscores."""
    return name.strip().lower().replace("_", "-")


def make_number_codec(low: float = 0, high: float = MAX_COUNT) -> Codec:
    """Return the codec of a number in [`low`, `high`]. An integral value is read as an int."""

    def read(value: Any) -> float:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not low <= number <= high:
            raise InputError(f"{format_value(value)} is not a number from {low:,} to {high:,}.")
        return int(number) if number.is_integer() else number

    return Codec(read)


def make_count_codec(low: int = 0, high: int = MAX_COUNT) -> Codec:
    """Return the codec of a count such as `20k`. It may be fractional, since it may be a mean."""
    read_number = make_number_codec(low, high).read
    return Codec(lambda value: read_number(parse_count(value) if isinstance(value, str) else value))


def make_integer_codec(low: int = 0, high: int = MAX_COUNT) -> Codec:
    """Return the codec of a count that must be an integer."""
    read_count = make_count_codec(low, high).read
    return Codec(lambda value: parse_count(read_count(value)))


def make_choice_codec(*choices: str) -> Codec:
    def read(value: Any) -> str:
        choice = normalize_name(str(value))
        if choice not in choices:
            raise InputError(
                f"{format_value(value)} is not known. {format_suggestion(choice, choices)}"
            )
        return choice

    return Codec(read)


def make_list_codec(item_codec: Codec) -> Codec:
    """Return the codec of a list. An error identifies an item by its `name` or 1-based index."""

    def read(values: Any) -> tuple[Any, ...]:
        if not isinstance(values, list | tuple | range | np.ndarray):
            raise InputError(f"{format_value(values)} is not a list. Put it in [square brackets].")
        items = []
        for index, value in enumerate(values, 1):
            try:
                items.append(item_codec.read(value))
            except InputError as error:
                name = value.get("name") if isinstance(value, Mapping) else None
                raise _prepend_key(f"[{format_value(name or index)}]", error) from None
        return tuple(items)

    return Codec(read, lambda values: [item_codec.write(value) for value in values])


def make_spec_codec(spec_class: type[Spec]) -> Codec:
    return Codec(spec_class.read, lambda spec: spec.to_table())


def _make_type_codec(expected_type: type, problem: str) -> Codec:
    def read(value: Any) -> Any:
        if not isinstance(value, expected_type):
            raise InputError(f"{format_value(value)} {problem}")
        return value

    return Codec(read)


def to_microseconds(seconds: float | str) -> int:
    """Return a `Spec` field's duration in microseconds, the time unit of a Workload."""
    return round(float(seconds) * SECOND)


def _read_duration(value: Any) -> float:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if is_number and 0 <= value <= MAX_DURATION / SECOND:
        return to_microseconds(value) / SECOND
    return parse_duration(value) / SECOND


def _read_positive_duration(value: Any) -> float:
    if not (seconds := _read_duration(value)):
        raise InputError(f"{format_value(value)} is a duration of zero. Give one above zero.")
    return seconds


def _write_duration(seconds: float) -> str:
    return format_duration(to_microseconds(seconds))


def _write_rate(per_hour: float) -> str:
    """Return a string that parses to exactly `per_hour`: an integer rate, or else the shortest."""
    hours_by_unit = {"h": 1, "d": 24, "min": 1 / 60, "s": 1 / 3600}
    candidates = [f"{per_hour * hours:.12g}/{unit}" for unit, hours in hours_by_unit.items()]
    exact = [text for text in candidates if "e" not in text and parse_rate(text) == per_hour]
    return min([*exact, f"{per_hour!r}/h"], key=lambda text: text.index("/") if "." in text else 0)


DURATION = Codec(_read_duration, _write_duration)
POSITIVE_DURATION = Codec(_read_positive_duration, _write_duration)
SHARE = Codec(parse_share)
RATE = Codec(parse_rate, _write_rate)
STRING = _make_type_codec(str, "is not a string. Put it in quotes.")
BOOLEAN = _make_type_codec(bool, "is not a boolean. Write true or false, without quotes.")
