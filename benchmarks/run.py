"""Time ttlsim beside its peers: python -m benchmarks.run [NAME...]

It exits with 1 if a program failed or a target was missed.
"""

import argparse
import os
import platform
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import baseline, explorer, scaling, targets
from benchmarks.harness import BenchmarkError, Harness, Rows, Target, Timing

_LABEL_WIDTH = 68

BENCHMARKS: dict[str, Callable[[Harness], Rows]] = {
    **targets.BENCHMARKS,
    "transcripts-3gb": targets.measure_large_transcripts,
    "explorer": explorer.measure_explorer,
    "baseline": baseline.measure_against_baseline,
    **{name: partial(scaling.measure_growth, job=job) for name, job in scaling.JOBS.items()},
}
GROUPS = {"targets": list(targets.BENCHMARKS), "wide": list(scaling.JOBS), "all": list(BENCHMARKS)}


def main() -> int:
    options = _parse_arguments()
    options.work.mkdir(parents=True, exist_ok=True)
    harness = Harness(options.work.resolve(), options.repeats, options.shrink, not options.no_peers)
    print(
        f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, Python "
        f"{platform.python_version()}, best of {harness.repeat_count}, in {harness.work_directory}"
    )
    print(f"{'':{_LABEL_WIDTH + 2}} {'wall':>9} {'CPU':>9} {'memory':>10}")
    names = dict.fromkeys(name for group in options.names for name in GROUPS.get(group, [group]))
    failed = [name for name in names if not _run_benchmark(name, harness)]
    print(f"\nMissed or failed: {', '.join(failed)}." if failed else "\nEvery target was met.")
    return 1 if failed else 0


def _parse_arguments() -> argparse.Namespace:
    names = [*GROUPS, *BENCHMARKS]
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Names: {', '.join(names)}.")
    add, work_directory = parser.add_argument, Path(tempfile.gettempdir(), "ttlsim-benchmarks")
    add("names", nargs="*", default=["targets"], metavar="NAME", help="default: targets")
    add("--work", type=Path, default=work_directory, help="the directory for inputs and peers")
    add("--repeats", type=int, default=3, help="runs of each program, of which the fastest counts")
    add("--shrink", type=int, default=1, help="divide the sizes of the inputs by this")
    add("--no-peers", action="store_true", help="install and run no other tool or release")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in names]:
        parser.error(f"{unknown[0]} is not a benchmark. Choose from {', '.join(names)}.")
    if min(options.repeats, options.shrink) < 1:
        parser.error("--repeats and --shrink must be at least 1.")
    return options


def _run_benchmark(name: str, harness: Harness) -> bool:
    """Print the rows of the benchmark `name`, and return whether it ran and met its targets."""
    print(f"\n{name}", flush=True)
    has_passed = True
    try:
        for row in BENCHMARKS[name](harness):
            print(f"  {_format_row(row)}", flush=True)
            has_passed &= row.is_met if isinstance(row, Target) else isinstance(row, Timing)
    except BenchmarkError as error:
        print(f"  {_format_row(error)}", flush=True)
        return False
    return has_passed


def _format_row(row: Timing | Target | BenchmarkError) -> str:
    if isinstance(row, Timing):
        is_long = len(row.label) > _LABEL_WIDTH
        label = f"{row.label[: _LABEL_WIDTH - 3]}..." if is_long else row.label
        times = f"{row.seconds:7.2f} s {row.cpu_seconds:7.2f} s"
        return f"{label:{_LABEL_WIDTH}} {times} {row.peak_mib:6,.0f} MiB"
    if isinstance(row, Target):
        bound = f"at least {row.minimum:,}" if row.minimum else f"at most {row.maximum:,}"
        value = f"{row.value:,.{2 if row.value < 100 else 0}f} {row.unit}"
        return f"{'met' if row.is_met else 'MISSED'}: {row.name}, {value} ({bound})"
    return f"NO RESULT: {row}"


if __name__ == "__main__":
    sys.exit(main())
