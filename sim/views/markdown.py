"""Blocks as GitHub-flavored Markdown, for a comment on a pull request."""

import re
from collections.abc import Iterable, Sequence

from sim.views.blocks import Block, Table, sanitize_text

_MARKUP = re.compile(r"[\\`*_\[\]<>|#~&!]|\$(?![\d.])")
_AUTOLINK = re.compile(r"(?<=[@#])|(?=://)|(?<=\bwww)(?=\.)", re.IGNORECASE)
"""No escape stops a mention or a bare link, but a word joiner inside one does."""
_TEMPLATES = {"lead": "**{}**", "heading": "### {}", "note": "<sub>{}</sub>"}


def render_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(
        _render_table(block)
        if isinstance(block, Table)
        else _TEMPLATES.get(block.style, "{}").format(_escape_text(block.text))
        for block in blocks
    )


def _render_table(table: Table) -> str:
    def render_row(cells: Sequence[str]) -> str:
        return f"| {' | '.join(map(_escape_text, cells))} |"

    rule = [":--" if index in table.text_columns else "--:" for index in range(len(table.header))]
    return "\n".join(map(render_row, [table.header, rule, *table.rows]))


def _escape_text(text: str) -> str:
    return _AUTOLINK.sub("\u2060", _MARKUP.sub(r"\\\g<0>", sanitize_text(text)))
