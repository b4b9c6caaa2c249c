"""What every result has.

A result displays itself through `sim.views.display`, which it imports on first use.
"""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import msgspec
from msgspec import field

from sim.errors import InputError, format_suggestion
from sim.files import replace_atomically
from sim.notes import Note
from sim.prices import PriceRow

if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from matplotlib.axes import Axes

FORMAT = 1
_Row = TypeVar("_Row")


class Record(msgspec.Struct, frozen=True, kw_only=True):
    """A part of a result."""


class TokenTotals(Record, frozen=True, kw_only=True):
    uncached: float
    read: float
    write: float
    write_by_ttl: dict[str, float]
    output: float


class Assumptions(Record, frozen=True, kw_only=True):
    simulated: bool
    """The traffic was drawn from a scenario, and not read from a log."""
    period_seconds: float
    rate_per_hour: float | None
    scale: float
    overrides: dict[str, str] = field(default_factory=dict)
    """The assumptions that were changed, besides the model."""
    runs: int
    engine: str
    first_token_seconds: float
    expiry: str
    notes: list[str] = field(default_factory=list)
    note_codes: list[Note] = field(default_factory=list)
    """The same as `notes`, as data."""


class Result(msgspec.Struct, frozen=True, kw_only=True, tag_field="study"):
    format: int = FORMAT
    source: str
    model: str
    seed: int
    prices: list[PriceRow]
    assumptions: Assumptions
    complete: bool | None = None
    """False if the totals leave something out or rest on doubtful counts, which the notes name.
    None in most results of release 0.1.0."""

    def list_rows(self) -> list[dict[str, Any]]:
        """Return the rows of the result's main table."""
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        as_json: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(self))
        return as_json

    def to_json(self) -> str:
        return format_json(self)

    def to_frame(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame(self.list_rows(), infer_schema_length=None)

    def to_pandas(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.list_rows())

    def save(self, path: str | Path) -> None:
        """Write the result as JSON, which `sim.load` reads back."""
        with replace_atomically(path) as temporary:
            temporary.write_text(self.to_json(), encoding="utf-8")

    @classmethod
    def from_dict(cls, document: Mapping[str, Any]) -> Self:
        if document.get("format") != FORMAT:
            raise InputError(f"This ttlsim reads results of format {FORMAT}, and this is not one.")
        try:
            return msgspec.convert(document, cls)
        except msgspec.ValidationError as error:
            raise InputError(f"The result is malformed: {error}.") from None

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the result's main chart, and return its Axes."""
        from sim.views.display import plot_result

        return plot_result(self, ax)

    def to_text(self, verbose: bool = False) -> str:
        """Return what the command prints. `verbose` adds the details and the assumptions."""
        from sim.views.display import format_text

        return format_text(self, verbose)

    def to_markdown(self, verbose: bool = False) -> str:
        """Return the same as Markdown, such as for a pull request."""
        from sim.views.display import format_markdown

        return format_markdown(self, verbose)

    def __str__(self) -> str:
        return self.to_text()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.source!r} on {self.model}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def _repr_html_(self) -> str:
        from sim.views.display import format_html

        return format_html(self)


def get_policy_row(rows: Mapping[str, _Row], name: str) -> _Row:
    if name not in rows:
        raise InputError(
            f"This result has no policy {name!r}. {format_suggestion(str(name), rows)}"
        )
    return rows[name]


def format_json(content: Any) -> str:
    """Return ASCII JSON, which survives any console and cannot hold terminal control codes."""
    text = msgspec.json.format(msgspec.json.encode(content), indent=2).decode()
    return re.sub(r"[^\x00-~]+", lambda match: json.dumps(match[0])[1:-1], text)
