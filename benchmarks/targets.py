"""The speed targets. Each benchmark yields its timings, and the targets that apply to them."""

import re
from pathlib import Path

from benchmarks.harness import ROOT, BenchmarkError, Command, Harness, Rows, Target, Timing

THREE_POLICIES = "compare --policy none,5m,1h --json"


def measure_sweep(harness: Harness) -> Rows:
    """Time 64 rates by 64 TTLs, with 1M Gamma requests in each cell."""
    request_count, cell_count = harness.scale_size(1_000_000), 64 * 64
    axes = f"--rates 0.1/h..1000/h --ttls 1m..4h --points 64 --samples {request_count}"
    timing = harness.time_ttlsim(f"sweep --rate 6/h --prefix-tokens 10k --cv 2 {axes} --json")
    cached_count = sum(cell["policy"] != "none" for cell in timing.json["cells"])
    yield timing.check_count("cells", min(cached_count, cell_count), cell_count)
    yield (one_cell := harness.time_program("simpy_cell", request_count))
    # Only the loop is multiplied, since all the cells could share one start-up.
    ratio = one_cell.json["seconds"] * cell_count / timing.seconds
    yield Target("speed over a SimPy loop per cell", ratio, "x", minimum=2000)
    yield Target("memory", timing.peak_mib, "MiB", maximum=1024)


def measure_transcripts(harness: Harness) -> Rows:
    """Time 300 MB of Claude Code transcripts."""
    directory, timing = _time_compare(harness, "transcripts", 100_000)
    yield timing
    yield Target("memory", timing.peak_mib, "MiB", maximum=500)
    try:
        yield from _measure_ccusage(harness, directory, timing, max_ratio=2)
    except BenchmarkError as error:
        yield error
    kvleak = harness.install_pip_peer("kvleak==0.12.0") / "kvleak"
    arguments = kvleak, "tune", "--since", "2026-01-01", "--json", "--path", directory / "projects"
    peer = harness.time_command(Command("kvleak tune", arguments, directory))
    counts = re.findall(r'"(\d+) (?:interactive sessions|subagents):', peer.output)
    file_count = len(list(directory.rglob("*.jsonl")))
    yield peer.check_count("transcripts", sum(map(int, counts)), file_count)
    yield Target("speed over kvleak", peer.seconds / timing.seconds, "x", minimum=10)


def measure_large_transcripts(harness: Harness) -> Rows:
    """Time 3 GB of Claude Code transcripts."""
    directory, timing = _time_compare(harness, "transcripts", 1_000_000)
    yield timing
    yield from _measure_ccusage(harness, directory, timing, max_ratio=1)


def measure_trace(harness: Harness) -> Rows:
    """Time a hash trace of 10M blocks."""
    path = harness.generate_input("trace.jsonl", harness.scale_size(10_000_000))
    with path.open("rb") as lines:
        request_count = sum(1 for _ in lines)
    timing = harness.time_ttlsim(THREE_POLICIES, path)
    yield timing.check_count("requests", timing.json["requests"], request_count)
    options = "--model qwen3-32b --policies lru --budgets-gib 512 --block-size 512 --format json"
    simulator = harness.install_pip_peer("kvcache-simulator==0.1.3") / "kvcache-simulator"
    command = Command(
        "kvcache-simulator run", [simulator, "run", *options.split(), "--trace", path]
    )
    peer = harness.time_command(command)
    yield peer.check_count("requests", peer.json["metadata"]["requestCount"], request_count)
    yield Target("speed over kvcache-simulator", peer.seconds / timing.seconds, "x", minimum=5)


def measure_table(harness: Harness) -> Rows:
    """Time a CSV of 10M requests on 100,000 keys."""
    path, timing = _time_compare(harness, "table.csv", 10_000_000)
    yield timing
    python = harness.install_pip_peer("libcachesim==0.3.5") / "python"
    peer = harness.time_program("lru", path, python=python)
    yield peer.check_count("requests", peer.json["requests"], timing.json["requests"])
    yield Target("speed over libcachesim", peer.seconds / timing.seconds, "x", minimum=2)


def measure_simpy(harness: Harness) -> Rows:
    """Time the SimPy engine, which runs an event for each request, on 2M requests to one prefix."""
    request_count = harness.scale_size(2_000_000)
    traffic = f"--rate 60/h --prefix-tokens 10k --duration {request_count}m --runs 1"
    timing = harness.time_ttlsim(f"compare {traffic} --policy 5m --engine simpy --json")
    tolerance = 5 / request_count**0.5  # five standard errors of a Poisson count
    yield timing.check_count("requests", timing.json["requests"], request_count, tolerance)
    peer = harness.time_program("simpy_processes", request_count)
    hits, expected = (
        r["hit_rate"] * request_count for r in (peer.json, timing.json["policies"][0])
    )
    yield peer.check_count("hits", hits, expected, tolerance)
    yield Target("speed over a process per request", peer.seconds / timing.seconds, "x", minimum=2)


def measure_scenarios(harness: Harness) -> Rows:
    """Time `compare` on each bundled scenario."""
    return _measure_bundled_scenarios(harness, "compare", max_seconds=1)


def measure_report(harness: Harness) -> Rows:
    """Time `report` on each bundled scenario."""
    return _measure_bundled_scenarios(harness, "report -o report.html", max_seconds=10)


def measure_planning(harness: Harness) -> Rows:
    """Time `diff` and a 12-month `forecast` against `compare`, on each bundled scenario."""
    commands = {"diff --set prefix-tokens=x2": 2, "forecast --growth 15% --months 12": 4}
    for path in sorted(ROOT.glob("scenarios/*.toml")):
        yield (compare := harness.time_ttlsim(f"compare {path.stem}"))
        for arguments, max_ratio in commands.items():
            yield (timing := harness.time_ttlsim(f"{arguments} {path.stem}"))
            yield Target(
                "time over compare's", timing.seconds / compare.seconds, "x", maximum=max_ratio
            )


def measure_block_replay(harness: Harness) -> Rows:
    """Time the block-level replay of 100,000 short prompts, and of ten times as many."""
    seconds = []
    for request_count in map(harness.scale_size, (100_000, 1_000_000)):
        path = harness.generate_input("blocks.jsonl", request_count)
        timing = harness.time_program("block_replay", path)
        yield timing.check_count("requests", timing.json["requests"], request_count)
        rate = request_count / timing.json["seconds"]
        yield Target("replay", rate, "requests/s", minimum=150_000)
        seconds.append(timing.json["load_seconds"] + timing.json["seconds"])
    yield Target("growth in time, with loading", seconds[1] / seconds[0], "x", maximum=12)


def measure_search(harness: Harness) -> Rows:
    """Time the default policy search on a log of 1M requests in conversations."""
    _, timing = _time_compare(harness, "chat.csv", 1_000_000, "compare --json")
    yield timing
    yield Target("time", timing.seconds, "s", maximum=3)


def measure_throttled_model(harness: Harness) -> Rows:
    """Time throttling and retries on 500,000 requests."""
    yield (timing := harness.time_program("closed_loop", harness.scale_size(500_000)))
    name = f"simulation, with {timing.json['throttled_share']:.0%} throttled"
    rate = timing.json["requests"] / timing.json["seconds"]
    yield Target(name, rate, "requests/s", minimum=100_000)


def measure_large_scenario(harness: Harness) -> Rows:
    """Time a scenario of 100M requests."""
    request_count = harness.scale_size(100_000_000)
    unscaled = harness.time_ttlsim("compare support-bot --policy none --json")
    scale = request_count / unscaled.json["requests"]
    timing = harness.time_ttlsim(f"compare support-bot --scale {scale:.5g} --json")
    yield timing.check_count("requests", timing.json["requests"], request_count, tolerance=0.1)
    yield Target("memory", timing.peak_mib, "MiB", maximum=4096)


def _time_compare(
    harness: Harness, kind: str, full_size: int, arguments: str = THREE_POLICIES
) -> tuple[Path, Timing]:
    request_count = harness.scale_size(full_size)
    path = harness.generate_input(kind, request_count)
    timing = harness.time_ttlsim(arguments, path)
    return path, timing.check_count("requests", timing.json["requests"], request_count)


def _measure_ccusage(harness: Harness, directory: Path, timing: Timing, max_ratio: float) -> Rows:
    ccusage = harness.install_npm_peer("ccusage@20.0.24") / "ccusage"
    arguments = ccusage, "claude", "monthly", "--offline", "--json"
    peer = harness.time_command(Command("ccusage claude monthly", arguments, directory))
    tokens = timing.json["policies"][0]["tokens"]  # those of `none`
    expected = tokens["uncached"] + tokens["output"]
    yield peer.check_count("tokens", peer.json["totals"]["totalTokens"], expected)
    yield Target("time over ccusage's", timing.seconds / peer.seconds, "x", maximum=max_ratio)


def _measure_bundled_scenarios(harness: Harness, arguments: str, max_seconds: float) -> Rows:
    slowest_seconds = 0.0
    for path in sorted(ROOT.glob("scenarios/*.toml")):
        yield (timing := harness.time_ttlsim(f"{arguments} {path.stem}"))
        slowest_seconds = max(slowest_seconds, timing.seconds)
    yield Target("slowest", slowest_seconds, "s", maximum=max_seconds)


BENCHMARKS = {
    "sweep": measure_sweep,
    "transcripts": measure_transcripts,
    "trace": measure_trace,
    "table": measure_table,
    "simpy": measure_simpy,
    "scenarios": measure_scenarios,
    "report": measure_report,
    "planning": measure_planning,
    "blocks": measure_block_replay,
    "search": measure_search,
    "closed-loop": measure_throttled_model,
    "huge-scenario": measure_large_scenario,
}
