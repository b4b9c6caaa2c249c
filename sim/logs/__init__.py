"""Readers of logs, traces and usage reports.

`reading` runs the stages in order: `discovery`, `detection`, a reader under `formats/`, and for
billed requests `assembly` and `merge`. `log` defines the result, and `inference/` derives a
Workload from billed requests.
"""

from sim.logs.detection import FORMATS, is_log_file
from sim.logs.log import MAIN, MESSAGES, SUBAGENT, UNSTATED, Calls, Labels, Log, ReadOptions, Totals
from sim.logs.reading import read

__all__ = [
    "FORMATS",
    "MAIN",
    "MESSAGES",
    "SUBAGENT",
    "UNSTATED",
    "Calls",
    "Labels",
    "Log",
    "ReadOptions",
    "Totals",
    "is_log_file",
    "read",
]
