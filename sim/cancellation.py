"""Stopping a study from another thread, between two of its steps."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_cancel_event: ContextVar[threading.Event | None] = ContextVar("cancel_event", default=None)


class StudyCancelledError(Exception):
    pass


@contextmanager
def cancel_on_exit() -> Iterator[None]:
    """On exit, cancel the studies that still run in copies of this block's context."""
    event = threading.Event()
    token = _cancel_event.set(event)
    try:
        yield
    finally:
        event.set()
        _cancel_event.reset(token)


def check_cancelled() -> None:
    if (event := _cancel_event.get()) and event.is_set():
        raise StudyCancelledError
