"""One ordered map over a `concurrent.futures.Executor`. Results do not depend on the workers."""

import multiprocessing
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import closing
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any, TypeVar

from sim.cancellation import check_cancelled

Progress = Callable[[int, int], None]
"""Called with the number of completed steps and the total number of steps."""

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Workers:
    """Where independent steps run: on `executor` if there is one, or else on the local cores."""

    executor: Executor | None = None
    progress: Progress | None = None
    max_count: int = 8
    """Each local worker holds a slice of traffic, so this bounds memory."""

    @property
    def local_count(self) -> int:
        cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count()
        return min(cores or 1, self.max_count)

    def as_serial(self) -> "Workers":
        """Return workers that report progress, and run every step in the calling thread."""
        return Workers(progress=self.progress, max_count=1)

    def map(
        self, function: Callable[[_Item], _Result], items: Sequence[_Item], holds_gil: bool = False
    ) -> Iterator[_Result]:
        """Yield `function(item)` for each of `items`, in order. Both must pickle.

        Local workers are threads, since numpy releases the GIL, or processes if the function
        `holds_gil`. A function that maps in turn passes `SERIAL` to its callees.
        """
        progress = self.progress if len(items) > 1 else None
        if progress:
            progress(0, len(items))
        worker_count = min(self.local_count, len(items))
        if self.executor:
            results = _map_on_executor(self.executor, function, items)
        elif worker_count < 2:
            results = (function(item) for item in items)
        else:
            map_locally = _map_in_processes if holds_gil else _map_in_threads
            results = map_locally(function, items, worker_count)
        with closing(results):
            for completed_count, result in enumerate(results, start=1):
                check_cancelled()
                if progress:
                    progress(completed_count, len(items))
                yield result


SERIAL = Workers(max_count=1)
"""Runs every step in the calling thread."""


def _map_on_executor(
    executor: Executor, function: Callable[[_Item], _Result], items: Sequence[_Item]
) -> Generator[_Result, None, None]:
    """Like `Executor.map`, but cancel the pending steps on any executor if the caller stops."""
    futures: deque[Future[_Result]] = deque()
    try:
        futures.extend(executor.submit(function, item) for item in items)
        while futures:
            yield futures[0].result()
            futures.popleft()
    finally:
        for future in futures:
            future.cancel()


def _map_in_threads(
    function: Callable[[_Item], _Result], items: Sequence[_Item], worker_count: int
) -> Generator[_Result, None, None]:
    pool, context = ThreadPoolExecutor(worker_count), copy_context()
    try:
        yield from _map_on_executor(pool, lambda item: context.copy().run(function, item), items)
        pool.shutdown()
    finally:
        pool.shutdown(wait=False)  # Ctrl-C must not wait for a running step


def _map_in_processes(
    function: Callable[[_Item], _Result], items: Sequence[_Item], worker_count: int
) -> Generator[_Result, None, None]:
    """Use loky's pool, which needs no `__main__` guard in a script and can kill its workers."""
    import loky

    # Forking is far quicker than a new interpreter, but a child inherits other threads' locks.
    can_fork = sys.platform == "linux" and threading.active_count() == 1
    context = multiprocessing.get_context("fork") if can_fork else None
    # The function can hold a whole log, which a forked worker then inherits without a copy.
    pool = loky.ProcessPoolExecutor(
        worker_count, context=context, initializer=_set_worker_function, initargs=(function,)
    )
    completed_count = 0
    try:
        for future in [pool.submit(_call_worker_function, item) for item in items]:
            yield future.result()
            completed_count += 1
    except BrokenExecutor:  # a worker was killed, as for lack of memory
        yield from map(function, items[completed_count:])
    finally:
        pool.shutdown(kill_workers=completed_count < len(items))


_worker_function: Callable[[Any], Any]


def _set_worker_function(function: Callable[[Any], Any]) -> None:
    global _worker_function
    _worker_function = function


def _call_worker_function(item: Any) -> Any:
    return _worker_function(item)
