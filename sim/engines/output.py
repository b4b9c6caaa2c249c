"""What an engine returns."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from sim.arrays import Ints, expand_counts


@dataclass(frozen=True, eq=False)
class Pings:
    """Runs of equal pings: `count` of them, `interval_us` apart, starting at `time`."""

    request: Ints
    """The real request on whose behalf they are sent."""
    time: Ints
    interval_us: Ints
    count: Ints
    prompt: Ints
    """The tokens up to the pinged breakpoint. `SimulationResult.ping_usage` adds the tail."""
    read: Ints

    @classmethod
    def concatenate(cls, tables: Sequence["Pings"]) -> "Pings":
        if len(tables) == 1:
            return tables[0]
        columns = ([getattr(table, field.name) for table in tables] for field in fields(cls))
        return cls(*(np.concatenate([np.arange(0), *parts]) for parts in columns))

    def __len__(self) -> int:
        return len(self.request)

    @property
    def last_time(self) -> Ints:
        return self.time + (self.count - 1) * self.interval_us

    def expand_runs(self, runs: Ints) -> tuple[Ints, Ints]:
        """Return the run and the time of each single ping in `runs`."""
        row, offset = expand_counts(self.count[runs])
        run = runs[row]
        return run, self.time[run] + offset * self.interval_us[run]


@dataclass(frozen=True, eq=False)
class EngineOutput:
    read: Ints
    """The tokens that the cache held for each request."""
    pings: Pings
    """Those sent inside the window."""
