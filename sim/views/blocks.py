"""What a result has to say, as plain blocks that a terminal or a page then lays out.

Every string is literal text. Renderers escape it, and nothing here is markup.
"""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Text:
    text: str
    style: Literal["plain", "lead", "heading", "note", "code"] = "plain"


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)
    """Aligned left, and free to wrap. The others hold figures."""
    best: int | None = None
    """The row to highlight."""
    faint: Sequence[int] = ()
    """Rows that are there for reference."""


Block = Text | Table


def sanitize_text(text: str) -> str:
    """Return `text` without the control characters that a log could use to control a terminal."""
    unsafe = {"Cc", "Cf", "Cs", "Zl", "Zp"}
    return "".join("\ufffd" if unicodedata.category(c) in unsafe else c for c in text)
