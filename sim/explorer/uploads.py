"""Dropped files. They are parsed and deleted at once, since a log may hold prompt text."""

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import Any

from starlette.datastructures import UploadFile

from sim.errors import InputError
from sim.explorer.catalog import Catalog


def add_uploads(
    catalog: Catalog,
    uploads: Sequence[UploadFile],
    options: Mapping[str, Any],
    parent_directory: Path,
) -> list[str]:
    """Return the source ids of `uploads`. `options` say how to read the logs among them."""
    # A Windows path splits at either separator.
    names = [PureWindowsPath(upload.filename or "").name for upload in uploads]
    if not names or {"", ".."} & set(names):
        raise InputError("Drop one or more files that have names.")
    with TemporaryDirectory(dir=parent_directory) as directory:
        # Names may repeat, and a reader takes a file's format from its name.
        paths = [Path(directory, str(index), name) for index, name in enumerate(names)]
        try:
            for upload, path in zip(uploads, paths, strict=True):
                path.parent.mkdir()
                with path.open("wb") as file:
                    shutil.copyfileobj(upload.file, file)
            return catalog.add_files(paths, options)
        except (InputError, OSError) as error:
            raise InputError(re.sub(rf"{re.escape(directory)}.\d+.", "", str(error))) from None
