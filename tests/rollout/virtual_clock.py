"""Virtual time for code that uses `time.monotonic`, `threading.Thread` and `threading.Event`.

Time advances only while every thread is waiting, so a run is deterministic and takes no real time.
"""

import threading
from dataclasses import dataclass
from types import SimpleNamespace

_REAL_TIMEOUT_SECONDS = 60


@dataclass(eq=False)
class _Timer:
    deadline: float
    event: "_Event"


class VirtualClock:
    def __init__(self):
        self.now = 0.0
        self._condition = threading.Condition()
        self._running_count = 0
        self._timers = []
        self.time_module = SimpleNamespace(monotonic=lambda: self.now)
        self.threading_module = SimpleNamespace(
            Event=lambda: _Event(self), Lock=threading.Lock, Thread=self._create_thread
        )

    @property
    def waiting_count(self):
        with self._condition:
            self._wait_until_idle()
            return len(self._timers)

    def advance_to(self, seconds):
        """Run the timers that are due before `seconds`, one at a time and in order."""
        with self._condition:
            self._wait_until_idle()
            while due := [timer for timer in self._timers if timer.deadline < seconds]:
                timer = min(due, key=lambda timer: timer.deadline)
                self.now = max(self.now, timer.deadline)
                self._release_timer(timer)
                self._wait_until_idle()
            self.now = seconds

    def set_all_events(self):
        """End every waiting thread."""
        with self._condition:
            self._wait_until_idle()
            for timer in list(self._timers):
                timer.event.set()
            self._wait_until_idle()

    def wait_for_event(self, event, timeout):
        with self._condition:
            if not event.is_set:
                self._timers.append(timer := _Timer(self.now + timeout, event))
                self._add_running_threads(-1)
                self._condition.wait_for(lambda: timer not in self._timers)
            return event.is_set

    def set_event(self, event):
        with self._condition:
            event.is_set = True
            for timer in [timer for timer in self._timers if timer.event is event]:
                self._release_timer(timer)

    def _create_thread(self, target, args, daemon):
        def run_target():
            try:
                target(*args)
            finally:
                self._add_running_threads(-1)

        self._add_running_threads(1)
        return threading.Thread(target=run_target, daemon=daemon)

    def _release_timer(self, timer):
        self._timers.remove(timer)
        self._add_running_threads(1)

    def _add_running_threads(self, count):
        with self._condition:
            self._running_count += count
            self._condition.notify_all()

    def _wait_until_idle(self):
        is_idle = self._condition.wait_for(lambda: not self._running_count, _REAL_TIMEOUT_SECONDS)
        assert is_idle, "a thread neither waited nor ended"


@dataclass(eq=False)
class _Event:
    clock: VirtualClock
    is_set: bool = False

    def set(self):
        self.clock.set_event(self)

    def wait(self, timeout):
        return self.clock.wait_for_event(self, timeout)
