"""Results do not depend on the executor that runs the steps."""

import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import sim
from sim.traffic import generate
from sim.units import DAY
from tests.support.command import run_ttlsim
from tests.support.slices import limit_slice_size

ROOT = Path(__file__).parents[2]
SMALL_SWEEP = {"rates": "0.3..30", "points": 3, "samples": 1000}


def run_studies(**options):
    log = generate(sim.Scenario.load("support-bot"), 0, 0, DAY, 0)
    with limit_slice_size(900):
        sliced = sim.compare("support-bot", policies="5m,1h", duration="1d", runs=6, **options)
    return [
        sliced,
        sim.sweep(cv=2, **SMALL_SWEEP, **options),
        sim.sweep(log, rates=[3, 30], samples=1000, **options),
    ]


def test_any_number_of_threads_gives_the_same_results():
    with ThreadPoolExecutor(1) as one_thread, ThreadPoolExecutor(5) as five_threads:
        assert (
            run_studies(executor=one_thread) == run_studies(executor=five_threads) == run_studies()
        )


@pytest.fixture(scope="module")
def cluster():
    """The client of a scheduler, and its two worker processes, all on loopback."""
    distributed = pytest.importorskip("distributed")
    addresses = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=0, scheduler_kwargs={"dashboard": False}, **addresses
    ) as local:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", local.scheduler_address]
        command += ["--no-nanny", "--no-dashboard", "--nthreads=1"]
        command += [f"--{name.replace('_', '-')}={value}" for name, value in addresses.items()]
        processes = [
            subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL) for _ in range(2)
        ]
        try:
            with distributed.Client(local, set_as_default=False) as client:
                client.wait_for_workers(2, timeout=60)
                yield client, processes
        finally:
            for process in processes:
                process.kill()
                process.wait()


def test_dask_cluster_gives_the_same_results(cluster):
    client, _ = cluster
    assert run_studies(executor=client.get_executor(pure=False)) == run_studies()
    arguments = ["sweep", "--rates", "1,6", "--samples", "500", "--json"]
    remote = run_ttlsim(*arguments, "--scheduler", client.scheduler.address)
    assert remote.parse_json() == run_ttlsim(*arguments).parse_json()


def test_killed_dask_worker_does_not_change_the_result(cluster):
    client, (worker, _) = cluster

    def kill_worker(completed_count, _):
        if completed_count == 1:
            worker.kill()

    executor = client.get_executor(pure=False)
    result = sim.sweep("chat", executor=executor, progress=kill_worker, **SMALL_SWEEP)
    assert worker.wait() == -signal.SIGKILL
    assert result == sim.sweep("chat", **SMALL_SWEEP)
