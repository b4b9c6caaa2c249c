"""Generates inputs and installs peers in a work directory, and times whole processes.

It imports no large library, since a child's peak memory starts from its parent's.
"""

import hashlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[1]
_MIB = 2**20
_RSS_UNIT_BYTES = 1 if sys.platform == "darwin" else 1024
_MIN_INPUT_SIZE = 100
_MAX_ERROR_CHARACTERS = 400

Arguments = Sequence[str | Path | int]


class BenchmarkError(Exception):
    """A program could not be installed or run, or did not process all of its input."""


class Command(NamedTuple):
    label: str
    arguments: Arguments
    claude_directory: Path | None = None
    """Its CLAUDE_CONFIG_DIR, which is otherwise empty."""
    uses_checkout: bool = True
    """Whether it imports `sim` and `benchmarks` from this repository."""


@dataclass(frozen=True)
class Timing:
    label: str
    seconds: float
    cpu_seconds: float
    peak_mib: float
    """Of the largest process."""
    output: str

    @property
    def json(self) -> Any:
        return json.loads(self.output)

    def check_count(
        self, noun: str, actual: float, expected: float, tolerance: float = 0
    ) -> "Timing":
        """Return this timing if `actual` is within the relative `tolerance` of `expected`."""
        if abs(actual - expected) > tolerance * expected:
            raise BenchmarkError(f"{self.label} counted {actual:,} {noun}, and not {expected:,}.")
        return self


@dataclass(frozen=True)
class Target:
    name: str
    value: float
    unit: str
    minimum: float | None = None
    maximum: float | None = None

    @property
    def is_met(self) -> bool:
        return (self.minimum or 0) <= self.value <= (self.maximum or self.value)


Rows = Iterator[Timing | Target | BenchmarkError]
"""What a benchmark yields. It yields an error that it can continue after, and raises any other."""


@dataclass(frozen=True)
class Harness:
    work_directory: Path
    repeat_count: int
    size_divisor: int
    with_peers: bool

    def scale_size(self, full_size: int) -> int:
        return max(full_size // self.size_divisor, _MIN_INPUT_SIZE)

    def generate_input(self, kind: str, size: int) -> Path:
        """Return the path of an input. It is kept for later runs, until the generators change."""
        sources = b"".join(map(Path.read_bytes, sorted(ROOT.glob("benchmarks/inputs/*.py"))))
        version = hashlib.sha256(sources).hexdigest()[:8]
        path = self.work_directory / f"inputs-{version}" / f"{size}-{kind}"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=self.work_directory) as directory:
                temporary_path = Path(directory, kind)
                run_setup([sys.executable, "-m", "benchmarks.inputs", kind, size, temporary_path])
                temporary_path.rename(path)
        return path

    def install_once(self, name: str, install: Callable[[Path], None]) -> Path:
        """Return the directory of the peer `name`, after calling `install` on it if it is new."""
        if not self.with_peers:
            raise BenchmarkError(f"{name} was left out by --no-peers.")
        directory = self.work_directory / "peers" / name
        if not (marker := directory / "installed").exists():
            shutil.rmtree(directory, ignore_errors=True)
            install(directory)
            marker.touch()
        return directory

    def install_pip_peer(self, requirement: str) -> Path:
        """Return the directory with the executables of `requirement`, such as `name==1.0`."""
        return self.install_once(requirement, lambda path: create_venv(path, requirement)) / "bin"

    def install_npm_peer(self, package: str) -> Path:
        """Return the directory with the executables of `package`, such as `name@1.0`."""
        npm = "npm", "install", "--no-audit", "--no-fund", "--prefix"
        directory = self.install_once(package, lambda path: run_setup([*npm, path, package]))
        return directory / "node_modules/.bin"

    def time_ttlsim(self, arguments: str, *sources: Path) -> Timing:
        return self.time_command(build_ttlsim_command(arguments, *sources))

    def time_program(self, name: str, *arguments: Path | int, python: Path | None = None) -> Timing:
        """Time the module `name` of `benchmarks/programs`."""
        words = (value.name if isinstance(value, Path) else f"{value:,}" for value in arguments)
        interpreter = python or sys.executable, "-m", f"benchmarks.programs.{name}"
        label = " ".join([f"{name}.py", *words])
        return self.time_command(Command(label, [*interpreter, *arguments]))

    def time_command(self, command: Command) -> Timing:
        return self.time_interleaved([command])[0]

    def time_interleaved(self, commands: Sequence[Command]) -> list[Timing]:
        """Return each command's fastest run. They take turns, so a change in load affects all."""
        rounds = [list(map(self._time_once, commands)) for _ in range(self.repeat_count)]
        return [min(runs, key=lambda run: run.seconds) for runs in zip(*rounds, strict=True)]

    def _time_once(self, command: Command) -> Timing:
        """Run `command` in a new home directory, without the user's or an earlier run's files."""
        with tempfile.TemporaryDirectory(dir=self.work_directory) as home:
            environment = {
                "PATH": os.environ["PATH"],
                "HOME": home,
                "CLAUDE_CONFIG_DIR": str(command.claude_directory or home),
                # Compiled code may stay, as it does in any installation.
                "TMPDIR": str(self.work_directory),
                "PYTHONPYCACHEPREFIX": str(self.work_directory / "bytecode"),
            }
            if command.uses_checkout:
                environment["PYTHONPATH"] = str(ROOT)
            return _time_process(command, Path(home), environment)


def build_ttlsim_command(arguments: str, *sources: Path) -> Command:
    label = " ".join(["ttlsim", arguments, *(source.name for source in sources)])
    return Command(label, [sys.executable, "-m", "sim", *shlex.split(arguments), *sources])


def create_venv(directory: Path, *pip_arguments: str | Path) -> None:
    run_setup([sys.executable, "-m", "venv", directory])
    run_setup([directory / "bin/python", "-m", "pip", "install", "--quiet", *pip_arguments])


def run_setup(arguments: Arguments) -> None:
    """Run an untimed command in the repository's root. Raise BenchmarkError if it fails."""
    words = list(map(str, arguments))
    try:
        process = subprocess.run(words, cwd=ROOT, capture_output=True, text=True)
    except OSError as error:
        raise BenchmarkError(f"`{shlex.join(words)}` did not start: {error}") from None
    if process.returncode:
        message = process.stderr[-_MAX_ERROR_CHARACTERS:]
        raise BenchmarkError(f"`{shlex.join(words)}` failed: {message}")


def _time_process(command: Command, directory: Path, environment: dict[str, str]) -> Timing:
    words, stdout_path, stderr_path = (
        map(str, command.arguments),
        directory / "out",
        directory / "err",
    )
    with stdout_path.open("w") as stdout, stderr_path.open("w") as stderr:
        start = time.perf_counter()
        try:
            child = subprocess.Popen(
                list(words), stdout=stdout, stderr=stderr, cwd=directory, env=environment
            )
        except OSError as error:
            raise BenchmarkError(f"{command.label} did not start: {error}") from None
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        message = stderr_path.read_text()[-_MAX_ERROR_CHARACTERS:]
        raise BenchmarkError(f"{command.label} exited with {child.returncode}: {message}")
    cpu_seconds, peak_bytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss * _RSS_UNIT_BYTES
    return Timing(command.label, seconds, cpu_seconds, peak_bytes / _MIB, stdout_path.read_text())
