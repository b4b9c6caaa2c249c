"""Edge-case inputs, each at two sizes: time and memory should grow no faster than the input."""

from typing import NamedTuple

from benchmarks.harness import Harness, Rows, Target


class Job(NamedTuple):
    arguments: str
    input_kind: str
    size: int
    """The larger of the two."""


JOBS = {
    "many-keys": Job("compare", "many-keys.csv", 1_000_000),
    "hot-key": Job("compare", "hot-key.csv", 1_000_000),
    "long-chat": Job("compare", "long-chat.csv", 1_000_000),
    "many-classes": Job("compare", "many-classes.csv", 1_000_000),
    "many-files": Job("compare", "directory", 1_000_000),
    "scenario-classes": Job("compare", "classes.toml", 1_000),
    "deep-trace": Job("compare", "deep-trace.jsonl", 10_000_000),
    "long-blocks": Job("compare", "long-blocks.jsonl", 100_000),
    "fixed-expiry": Job("compare --expiry fixed", "chat.csv", 1_000_000),
    "pings": Job("compare --policy 5m+ping,1h/5m+ping:4m:11", "chat.csv", 1_000_000),
    "scaled-log": Job("compare --scale 10", "chat.csv", 100_000),
    "sweep-log": Job("sweep", "chat.csv", 1_000_000),
    "audit": Job("audit", "transcripts", 100_000),
    "fit": Job("fit -o fitted.toml", "chat.csv", 1_000_000),
    "capacity": Job("capacity --tier start", "chat.csv", 1_000_000),
    "report-log": Job("report -o report.html", "chat.csv", 1_000_000),
}


def measure_growth(harness: Harness, job: Job) -> Rows:
    """Time `job` at a tenth of its size, and then at its full size."""
    timings = []
    for size in job.size // 10, job.size:
        path = harness.generate_input(job.input_kind, harness.scale_size(size))
        timings.append(harness.time_ttlsim(job.arguments, path))
        yield timings[-1]
    small, large = timings
    yield Target("growth in time", large.seconds / small.seconds, "x", maximum=12)
    yield Target("growth in memory", large.peak_mib / small.peak_mib, "x", maximum=10)
