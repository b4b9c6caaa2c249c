"""The command's flag for each keyword of the library."""

import re

_IRREGULAR_FLAGS = {
    "policies": "policy",
    "columns": "column",
    "executor": "scheduler",
    "overrides": "set",
}
_KEYWORD = re.compile(r"`([a-z_]+)=([^`]*)`")


def format_flag(keyword: str) -> str:
    return "--" + _IRREGULAR_FLAGS.get(keyword, keyword).replace("_", "-")


def replace_keywords_with_flags(message: str) -> str:
    """Return `message` with `runs=` as --runs and `engine=auto` as --engine auto."""

    def format_match(match: re.Match[str]) -> str:
        keyword, value = match.groups()
        return format_flag(keyword) if value in {"", "True"} else f"{format_flag(keyword)} {value}"

    return _KEYWORD.sub(format_match, message)
