"""The one exception that invalid input raises."""

import difflib
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import blake2s

_MAX_QUOTED_CHARACTERS, _MAX_QUOTED_WORDS = 60, 4
_WORD = re.compile(r"[\u3040-\u9fff]{1,3}|[^\W\d]{2,}")
"""Chinese and Japanese have no spaces, so up to three of their characters count as a word."""
_ADDRESS = re.compile(r"[\w.+%'-]{1,64}(?:@|%40)(?:[\w-]{1,63}\.)+[^\W\d_]{2,}")


class InputError(ValueError):
    """Invalid input. The message gives the location, the cause and the fix.

    A message refers to an option by its keyword, as in `runs=` or `engine=auto`, and the command
    prints that as its flag. `parameter` is the keyword whose value is invalid, if there is one.
    """

    def __init__(self, message: str, parameter: str | None = None) -> None:
        message = redact_addresses(message)  # such as in the name of a directory's file
        super().__init__(message, parameter)
        self.message, self.parameter = message, parameter

    def __str__(self) -> str:
        return f"`{self.parameter}=`: {self.message}" if self.parameter else self.message


class NoParameterError(InputError):
    """A source lacks the parameter that was to be changed, which another source may have."""


@contextmanager
def annotate_option_error(parameter: str) -> Iterator[None]:
    """Set `parameter` on any InputError that the block raises without one."""
    try:
        yield
    except InputError as error:
        raise InputError(error.message, error.parameter or parameter) from None


def format_suggestion(name: str, known_names: Iterable[str]) -> str:
    """Return a sentence with the `known_names` closest to `name`, or all if none is close."""
    names = list(known_names)
    if matches := difflib.get_close_matches(name.lower()[:200], names, n=3, cutoff=0.5):
        return f"Did you mean {' or '.join(matches)}?"
    return f"Choose from {', '.join(names[:12])}{', ...' if len(names) > 12 else '.'}"


def quote_value(value: object, is_identifier: bool = False) -> str:
    """Return a log's `value` for a message. Prose is withheld, since it may be prompt text."""
    text = str(value)
    word_count = len(text.split() if is_identifier else _WORD.findall(text))
    if len(text) > _MAX_QUOTED_CHARACTERS * (1 + is_identifier) or word_count > _MAX_QUOTED_WORDS:
        return f"(a text of {len(text):,} characters)"
    return repr(redact_addresses(text))


def redact_addresses(text: str) -> str:
    """Return `text` with a pseudonym for each e-mail address, so that people stay distinct."""

    def make_pseudonym(match: re.Match[str]) -> str:
        address = match[0].lower().replace("%40", "@")
        return f"user-{blake2s(address.encode(), digest_size=4).hexdigest()}"

    return _ADDRESS.sub(make_pseudonym, text) if "@" in text or "%" in text else text
