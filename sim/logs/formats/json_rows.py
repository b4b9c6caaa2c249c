"""JSON Lines files or JSON arrays, read as one sequence of rows that can be located by index."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Generic, TypeVar

from msgspec.json import Decoder

from sim.logs.formats.json_records import (
    DECODE_ERRORS,
    is_json_array,
    read_document,
    read_line_batches,
    read_lines,
)
from sim.logs.streams import open_log, read_head
from sim.logs.validation import ParseErrors, check_request_count, make_empty_log_error

_Row = TypeVar("_Row")


class JsonRows(Generic[_Row]):
    def __init__(self, paths: Sequence[Path], row_type: type[_Row]) -> None:
        self.errors = ParseErrors()
        self._paths, self._decoder = paths, Decoder(row_type, strict=False)
        self._first_rows = [0]
        """The index of each file's first row."""

    def read_batches(self) -> Iterator[list[_Row]]:
        """Yield the rows of all files in non-empty lists. Raise `InputError` if there is no row."""
        row_count = 0
        for path in self._paths:
            for batch in filter(None, self._read_file(path)):
                row_count += len(batch)
                check_request_count(row_count, path)
                yield batch
            self._first_rows.append(row_count)
        if not row_count:
            message = f"{self._paths[0]} has no request that can be read."
            raise make_empty_log_error(message, self.errors.to_notes())

    def locate_row(self, row: int) -> str:
        """Return the file and line of `row`. This reads the file again, so it is for errors."""
        file_index = bisect_right(self._first_rows, row) - 1
        path, index = self._paths[file_index], row - self._first_rows[file_index]
        line_number = None if is_json_array(read_head(path)) else self._find_line(path, index)
        return f"{path} line {line_number}" if line_number else f"{path} request {index + 1}"

    def _read_file(self, path: Path) -> Iterable[list[_Row]]:
        if is_json_array(read_head(path)):
            return [list(read_document(path, self._decoder, self.errors))]
        return read_line_batches(path, self._decoder, self.errors)

    def _find_line(self, path: Path, index: int) -> int | None:
        """Return the line number of the record at `index` in `path`."""
        record = next(islice(read_lines(path, self._decoder, ParseErrors()), index, None))
        with open_log(path) as stream:
            for line_number, line in islice(enumerate(stream, 1), index, None):
                with suppress(*DECODE_ERRORS):
                    if self._decoder.decode(line) == record:
                        return line_number
        return None
