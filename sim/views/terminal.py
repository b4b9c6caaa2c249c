"""Blocks as terminal text, at most 80 columns wide. rich is imported late: JSON needs none."""

from __future__ import annotations

import shutil
from collections.abc import Iterable
from typing import IO, TYPE_CHECKING

from sim.views.blocks import Block, Table, Text, sanitize_text

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text as RichText

WIDTH = 80
_STYLES = {"lead": "bold", "heading": "bold", "note": "dim", "code": "cyan"}


def create_console(
    file: IO[str] | None = None, stderr: bool = False, plain: bool = False
) -> Console:
    """Return a console. A `plain` one has no styles even under FORCE_COLOR, which Jupyter sets."""
    from rich.console import Console

    width = min(max(shutil.get_terminal_size().columns, 60), WIDTH)
    return Console(
        file=file,
        stderr=stderr,
        width=width,
        highlight=False,
        force_jupyter=False,
        color_system=None if plain else "auto",
    )


def print_blocks(blocks: Iterable[Block], console: Console) -> None:
    from rich.text import Text as RichText

    previous_style = "heading"
    for block in blocks:
        style = block.style if isinstance(block, Text) else "table"
        if previous_style != "heading" and not previous_style == style == "note":
            console.print()
        previous_style = style
        if isinstance(block, Table):
            console.print(_build_table(block))
        elif style == "code":
            lines = "\n".join(f"  {sanitize_text(line)}" for line in block.text.split("\n"))
            console.print(RichText(lines, _STYLES[style]), soft_wrap=True)
        else:
            console.print(_escape_text(block.text, _STYLES.get(style, "")))


def _escape_text(text: str, style: str = "") -> RichText:
    from rich.text import Text as RichText

    return RichText(sanitize_text(text), style)


def _build_table(block: Table) -> RichTable:
    from rich import box
    from rich.table import Table as RichTable

    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(block.header):
        is_text = index in block.text_columns
        max_width = max((len(row[index]) for row in block.rows), default=0)
        table.add_column(
            _escape_text(title),
            justify="left" if is_text else "right",
            overflow="fold",
            min_width=None if is_text else max_width,
            no_wrap=not is_text,
        )
    for index, row in enumerate(block.rows):
        style = "bold green" if index == block.best else "dim" if index in block.faint else None
        table.add_row(*map(_escape_text, row), style=style)
    return table
