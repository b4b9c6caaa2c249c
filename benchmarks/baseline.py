"""This checkout against release 0.1.0, on the same inputs and the same library versions."""

import tempfile
from importlib.metadata import distributions
from pathlib import Path

from benchmarks.harness import (
    BenchmarkError,
    Command,
    Harness,
    Rows,
    Target,
    build_ttlsim_command,
    create_venv,
    run_setup,
)

VERSION, COMMIT = "0.1.0", "2306aa3"
STUDIES = [
    f"{command} {policies}--json"
    for command in ("compare", "sweep")
    for policies in ("", "--policy none,5m,1h ")
]
LOG_SIZES = {
    "transcripts": 100_000,
    "chat.csv": 1_000_000,
    "table.csv": 10_000_000,
    "trace.jsonl": 10_000_000,
    "blocks.jsonl": 100_000,
}
SCENARIOS = "support-bot", "coding-agent"
_MAX_TIME_RATIO = 1.1
"""A ratio of times varies by about 10% between runs."""


def measure_against_baseline(harness: Harness) -> Rows:
    """Time each of `STUDIES` on each input, under both versions in turn."""
    python = harness.install_once(f"ttlsim-{COMMIT}", _install_release) / "bin/python"
    logs = (harness.generate_input(kind, harness.scale_size(n)) for kind, n in LOG_SIZES.items())
    for source in (*logs, *map(Path, SCENARIOS)):
        for study in STUDIES:
            try:
                yield from _compare_versions(harness, build_ttlsim_command(study, source), python)
            except BenchmarkError as error:
                yield error


def _compare_versions(harness: Harness, command: Command, baseline_python: Path) -> Rows:
    arguments = baseline_python, *command.arguments[1:]
    baseline_command = Command(f"{VERSION}: {command.label}", arguments, uses_checkout=False)
    baseline, current = harness.time_interleaved([baseline_command, command])
    yield baseline
    if "requests" in baseline.json:  # a sweep has no such total
        current.check_count("requests", current.json["requests"], baseline.json["requests"], 1e-9)
    yield current
    ratio = current.seconds / baseline.seconds
    yield Target(f"time over {VERSION}'s", ratio, "x", maximum=_MAX_TIME_RATIO)


def _install_release(directory: Path) -> None:
    """Build `COMMIT` into a virtual environment, with the library versions of this one."""
    versions = {package.name: package.version for package in distributions()}
    pins = (f"{name}=={version}\n" for name, version in versions.items() if name != "ttlsim")
    with tempfile.TemporaryDirectory() as temporary:
        archive, constraints = Path(temporary, "ttlsim.tar.gz"), Path(temporary, "constraints.txt")
        run_setup(["git", "archive", "--prefix=ttlsim/", "--output", archive, COMMIT])
        constraints.write_text("".join(pins))
        create_venv(directory, "--constraint", constraints, archive)
