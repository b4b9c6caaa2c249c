"""Reading back what `Result.save` and the command's JSON output wrote."""

from os import PathLike
from pathlib import Path

import msgspec

from sim.errors import InputError
from sim.files import expand_user_path
from sim.results.audit import Audit
from sim.results.base import Result
from sim.results.capacity import Capacity
from sim.results.compare import Comparison
from sim.results.diff import Diff
from sim.results.extract import Extraction
from sim.results.fit import Fit
from sim.results.forecast import GrowthForecast
from sim.results.report import Report
from sim.results.sweep import Sweep
from sim.results.timeline import Timeline
from sim.results.verify import Verification

RESULT_TYPES: dict[str, type[Result]] = {
    str(result_type.__struct_config__.tag): result_type
    for result_type in (
        *(Audit, Capacity, Comparison, Diff, Extraction, Fit, GrowthForecast, Report),
        *(Sweep, Timeline, Verification),
    )
}


def load(path: str | Path) -> Result:
    """Return the result in a file that `.save(path)` or a command's JSON output wrote."""
    if not isinstance(path, str | PathLike):
        raise InputError(f"load() takes the path of a file, not a {type(path).__name__}.")
    try:
        document = msgspec.json.decode(expand_user_path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a saved result, which is JSON: {error}.") from None
    study = document.get("study") if isinstance(document, dict) else None
    if not isinstance(study, str) or study not in RESULT_TYPES:
        raise InputError(
            f"{path} is not a saved result: its `study` is not one of {', '.join(RESULT_TYPES)}. "
            "Write one with .save()."
        )
    try:
        return RESULT_TYPES[study].from_dict(document)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
