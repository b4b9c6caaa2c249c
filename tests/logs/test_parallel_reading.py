"""Reading billed logs in several processes."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.inputs import transcripts
from sim import InputError
from sim.logs import ReadOptions, read, scan
from sim.parallel import Workers
from sim.rules import CLAUDE
from sim.workload import NONE
from tests.support.billed_samples import REQUESTS, make_transcript, to_builtins, write_lines


def use_two_workers(monkeypatch):
    monkeypatch.setattr(scan, "MIN_SHARD_BYTES", 1)
    monkeypatch.setattr(Workers, "local_count", 2)


def test_generated_transcripts_are_equal_in_one_and_in_several_processes(tmp_path, monkeypatch):
    transcripts.write(tmp_path, 2500, seed=1)
    serial = read([tmp_path])
    use_two_workers(monkeypatch)
    parallel = read([tmp_path])
    assert (len(serial.content), serial.content.traffic_class.names) == (2500, ("main", "subagent"))
    assert to_builtins(parallel.content) == to_builtins(serial.content)
    assert parallel.notes == serial.notes


def test_duplicates_count_once_if_another_thread_forces_new_interpreters(tmp_path, monkeypatch):
    # Large enough that both workers get a share, and each has a different seed for `hash`.
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    for index in range(64):
        write_lines(tmp_path / f"{index}.jsonl", make_transcript(REQUESTS) * 300)
    use_two_workers(monkeypatch)
    unpicklable = threading.Lock()
    options = ReadOptions(caches=lambda model: unpicklable and [CLAUDE])
    with ThreadPoolExecutor(1) as pool:
        calls = pool.submit(read, [tmp_path], options).result().content
    assert calls.parent.tolist() == [NONE, 0, 1]


def test_input_error_in_a_worker_reaches_the_caller(tmp_path, monkeypatch):
    use_two_workers(monkeypatch)
    (corrupt := tmp_path / "corrupt.gz").write_bytes(b"\x1f\x8b and no more")
    with pytest.raises(InputError, match=r"corrupt\.gz is a corrupt gzip file"):
        read([write_lines(tmp_path / "log", make_transcript(REQUESTS)), corrupt])
