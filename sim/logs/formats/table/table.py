"""A loaded table, which tracks the source location of each row through filtering."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from sim.errors import quote_value
from sim.logs.formats.table.header import Header
from sim.logs.validation import MAX_CAUSE_LENGTH, RowLocator, reject_first_row
from sim.notes import Note, make_note


@dataclass(frozen=True, eq=False)
class Table:
    frame: pl.DataFrame
    """The standard columns, under their standard names."""
    header: Header
    source: str
    locate_row: RowLocator
    is_semicolon_separated: bool = False
    """If so, the decimal mark is probably a comma."""
    skipped_count: int = 0
    notes: tuple[Note, ...] = ()

    def drop_rows(self, mask: pl.Series) -> "Table":
        if not mask.any():
            return self
        kept_rows, locate_row = (~mask).arg_true(), self.locate_row
        frame = self.frame.filter(~mask)
        return replace(self, frame=frame, locate_row=lambda row: locate_row(kept_rows[row]))

    def skip_rows(self, mask: pl.Series, note_code: str) -> "Table":
        """Return the table without the rows in `mask`, which are counted and noted."""
        table = self.add_note(mask, note_code).drop_rows(mask)
        return replace(table, skipped_count=self.skipped_count + int(mask.sum()))

    def add_note(self, mask: pl.Series, note_code: str) -> "Table":
        """Return the table with a note on the number and first location of the rows in `mask`."""
        if not (count := int(mask.sum())):
            return self
        note = make_note(note_code, count=count, location=self.locate_row(mask.arg_true()[0]))
        return replace(self, notes=(*self.notes, note))

    def reject_rows(self, mask: pl.Series, column: str, cause: str) -> None:
        """Raise `InputError` for the first row in `mask`, quoting its value in `column`."""

        def format_cause(row: int) -> str:
            value = self.frame[column][row]
            return (
                f"{column} {cause}" if value is None else f"{column} {quote_value(value)} {cause}"
            )

        if mask.any():
            reject_first_row(mask.fill_null(False).to_numpy(), self.locate_row, format_cause)


def select_standard_columns(header: Header) -> list[pl.Expr]:
    return [pl.nth(index).alias(name) for name, index in header.indexes.items()]


def to_numpy(column: pl.Series) -> NDArray[Any]:
    """Return `column` as an array. Numpy joins chunks faster than polars, by using huge pages."""
    chunks = [chunk.to_numpy() for chunk in column.get_chunks()]
    return chunks[0] if len(chunks) == 1 else np.concatenate(chunks)


def summarize_error(error: BaseException) -> str:
    """Return the first line of a polars `error`."""
    return str(error).partition("\n")[0][:MAX_CAUSE_LENGTH]
