"""Whether a table fits a narrow container, estimated from its text, since no script lays it out."""

from sim.views.blocks import Table

_MAX_WORD_LENGTH = 16
"""In characters. A longer word may break anywhere, and a longer text wraps."""
_PADDING_LENGTH = 2
_MAX_PHONE_ROW_LENGTH = 44
"""The characters that fit 358 px, which is a 390 px screen less its margins."""


def is_wide_table(table: Table) -> bool:
    """Return whether the narrowest legible row of `table` is too wide for a phone."""
    row_length = 0
    for index, title in enumerate(table.header):
        cell_length = max((len(row[index]) for row in table.rows), default=0)
        if index in table.text_columns:
            cell_length = min(cell_length, _MAX_WORD_LENGTH)
        title_length = min(_measure_longest_word(title), _MAX_WORD_LENGTH)
        row_length += max(cell_length, title_length) + _PADDING_LENGTH
    return row_length > _MAX_PHONE_ROW_LENGTH


def classify_cell_text(text: str) -> str:
    """Return `unbroken` if `text` has a long word, `long` if it is long, or else `short`."""
    if _measure_longest_word(text) > _MAX_WORD_LENGTH:
        return "unbroken"
    return "long" if len(text) > _MAX_WORD_LENGTH else "short"


def _measure_longest_word(text: str) -> int:
    return max(map(len, text.split()), default=0)
