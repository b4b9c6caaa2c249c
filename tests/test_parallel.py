"""The one parallel map."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sim.parallel import SERIAL, Workers

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(Workers, "local_count", property(lambda self: min(self.max_count, 2)))


@pytest.mark.parametrize("holds_gil", [False, True])
def test_results_keep_the_order_of_items_and_progress_counts_them(holds_gil):
    calls = []
    workers = Workers(progress=lambda *counts: calls.append(counts))
    assert list(workers.map(abs, [-3, 1, -2], holds_gil)) == [3, 1, 2]
    assert calls == [(0, 3), (1, 3), (2, 3), (3, 3)]


def test_work_that_holds_the_gil_runs_in_other_processes():
    assert os.getpid() not in Workers().map(lambda _: os.getpid(), [0, 1], holds_gil=True)
    assert set(SERIAL.map(lambda _: os.getpid(), [0, 1], holds_gil=True)) == {os.getpid()}


def test_steps_of_a_killed_worker_run_again_in_the_caller():
    parent_id = os.getpid()

    def square_number(number):
        if number == 2 and os.getpid() != parent_id:
            os._exit(1)
        return number**2

    assert list(Workers().map(square_number, [1, 2, 3], holds_gil=True)) == [1, 4, 9]


def test_failed_step_cancels_the_pending_steps():
    started = []

    def raise_error(number):
        started.append(number)
        time.sleep(0.01)
        raise ZeroDivisionError

    with ThreadPoolExecutor(1) as pool, pytest.raises(ZeroDivisionError):
        list(Workers(pool).map(raise_error, range(100)))
    assert len(started) < 100


def test_interrupt_does_not_wait_for_a_running_thread():
    started, released, finished = (threading.Event() for _ in range(3))

    def run_step(step_index):
        if step_index == 0:
            started.wait(5)
            raise KeyboardInterrupt
        started.set()
        released.wait(5)
        finished.set()

    with pytest.raises(KeyboardInterrupt):
        list(Workers().map(run_step, [0, 1]))
    assert started.is_set()
    assert not finished.is_set()
    released.set()


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("has_other_thread", [False, True])
def test_interrupt_leaves_no_worker_of_a_script_without_a_main_guard(tmp_path, has_other_thread):
    script = tmp_path / "script.py"
    script.write_text(f"""
import os, threading, time
from sim.parallel import Workers
Workers.local_count = 2
if {has_other_thread}:
    threading.Thread(target=time.sleep, args=[60], daemon=True).start()
def wait(_):
    os.write(1, b"%d\\n" % os.getpid())
    time.sleep(60)
list(Workers().map(wait, [0, 1], holds_gil=True))
""")
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, script], env=environment, **pipes) as process:
        worker_ids = [int(process.stdout.readline()) for _ in range(2)]
        process.send_signal(signal.SIGINT)
        process.wait(timeout=30)
    for worker_id in worker_ids:
        with pytest.raises(ProcessLookupError):
            os.kill(worker_id, 0)
