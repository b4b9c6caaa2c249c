"""Studies that run at once on several threads finish, with the results that they give alone."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import sim
from benchmarks.inputs import transcripts
from benchmarks.inputs.tables import write_agent_log
from tests.support.billed_logs import GroundTruth

THREAD_COUNT, TIMEOUT_SECONDS = 8, 300


def list_studies(directory):
    """Return calls that between them use threads, worker processes and matplotlib."""
    GroundTruth("support-bot", duration="2d").make_billed_log("5m").write_csv(directory / "a.csv")
    write_agent_log(directory / "blocks.jsonl", 200, turns=10)
    transcripts.write(directory / "transcripts", 3000)
    small = {"duration": "2d", "runs": 1}
    return [
        partial(sim.compare, "support-bot", **small),
        partial(sim.compare, directory / "transcripts"),
        partial(sim.compare, "chat", engine="simpy", policies="5m,1h", duration="10d", runs=1),
        partial(sim.sweep, directory / "blocks.jsonl", points=2, samples=500, ttls="5m,1h"),
        partial(sim.audit, directory / "a.csv"),
        partial(sim.fit, directory / "a.csv"),
        partial(sim.capacity, "coding-agent", tier="start", **small),
        partial(sim.timeline, "chat"),
        lambda: sim.report("low-traffic", **small).to_html(),
    ]


def compare_threaded_with_sequential(directory):
    studies = list_studies(directory)
    with ThreadPoolExecutor(THREAD_COUNT) as pool:
        results = list(pool.map(lambda study: study(), 2 * studies))
    assert results == 2 * [study() for study in studies]


def test_mixed_studies_on_eight_threads_finish_with_the_sequential_results(tmp_path):
    # A new process, so that the threads also race to import, and a deadlock can be killed.
    script = (
        f"import pathlib, {__name__} as test; "
        f"test.compare_threaded_with_sequential(pathlib.Path({str(tmp_path)!r}))"
    )
    command, root = [sys.executable, "-c", script], Path(__file__).parents[2]
    run = subprocess.run(command, cwd=root, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
    assert run.returncode == 0, run.stderr
