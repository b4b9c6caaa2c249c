"""The values of a log that can be overridden, and the log that results."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np
from propcache.api import cached_property

from sim.errors import NoParameterError, format_suggestion
from sim.notes import Note, make_note
from sim.traffic import log_edits, spec, values
from sim.traffic.compaction import DEFAULT_IDLE_US, Compaction
from sim.traffic.log_compaction import ObservedCompactions, compact_log, measure_compactions
from sim.traffic.log_edits import EditedLog
from sim.units import SECOND
from sim.workload import Workload

THINK_TIME, PREFIX_TOKENS = "think-time", "prefix-tokens"
RATE_FACTOR = "rate factor"
"""The key of an overridden rate, as a multiple of the logged one."""
CODECS = {THINK_TIME: spec.DURATION, PREFIX_TOKENS: values.NUMBER_OR_COUNT, **values.LEVER_CODECS}


class LogParameters:
    """Every edit starts from `log`, so an override is absolute, whatever was set before."""

    def __init__(self, log: Workload) -> None:
        self.log = log

    def get_logged_value(self, name: str) -> float:
        """Return the value that the log has. Raise NoParameterError if it has none."""
        if name not in CODECS:
            raise NoParameterError(
                f"A log has no parameter {spec.format_value(name)}. "
                f"{format_suggestion(name, ['rate', 'read-price', *CODECS])} `ttlsim fit` makes "
                "it a scenario, all of whose values can be changed."
            )
        if name == values.RESPONSE_CACHE_HIT_RATE:
            return 0
        if name == PREFIX_TOKENS:
            if not self._prefix_tokens:
                raise NoParameterError(f"The log shows no shared prefix, so it has no {name}.")
            return self._prefix_tokens
        if not self._think_time:
            raise NoParameterError(f"The log shows no conversations, so it has no {name}.")
        if name == THINK_TIME:
            return self._think_time
        return {
            "compact-to": self._observed.replacement_tokens,
            "compact-summary": self._observed.summary_tokens,
            "compact-idle": DEFAULT_IDLE_US / SECOND,
        }.get(name, 0)

    def build_compaction(self, overrides: Mapping[str, float]) -> Compaction | None:
        if not any(map(overrides.get, values.COMPACTION_THRESHOLDS)):
            return None

        def get_value(name: str) -> float:
            return overrides.get(name, self.get_logged_value(name))

        replacement_tokens = round(get_value("compact-to"))
        summary_tokens = min(self._observed.summary_tokens, replacement_tokens)
        compaction = Compaction(
            round(get_value("compact-at")),
            round(get_value("compact-before-expiry")),
            spec.to_microseconds(get_value("compact-idle")),
            replacement_tokens,
            round(overrides.get("compact-summary", summary_tokens)),
        )
        compaction.check_thresholds()
        return compaction

    def edit_log(
        self, overrides: Mapping[str, float], seed: int, first_token_delay_us: int
    ) -> EditedLog | None:
        """Return the log with `overrides`, or None if they change nothing."""
        workload, source_rows = self.log, np.arange(len(self.log))
        for edit in self._list_edits(overrides, seed, first_token_delay_us):
            if edited := edit(workload):
                workload, source_rows = edited.workload, source_rows[edited.source_rows]
        return None if workload is self.log else EditedLog(workload, source_rows)

    def list_notes(self, overrides: Mapping[str, float]) -> list[Note]:
        if not (compaction := self.build_compaction(overrides)):
            return []
        is_measured = "compact-to" not in overrides
        note = make_note(
            "compaction_sizes",
            replacement_tokens=compaction.replacement_tokens,
            summary_tokens=compaction.summary_tokens,
            observed_count=self._observed.compaction_count if is_measured else None,
        )
        return [note]

    def _list_edits(
        self, overrides: Mapping[str, float], seed: int, first_token_delay_us: int
    ) -> Iterator[Callable[[Workload], EditedLog | None]]:
        scalers: dict[str, Callable[..., EditedLog]] = {
            THINK_TIME: partial(log_edits.scale_gaps, min_gap_us=first_token_delay_us),
            PREFIX_TOKENS: log_edits.scale_prefixes,
        }
        for name, scale in scalers.items():
            if name in overrides and (factor := overrides[name] / self.get_logged_value(name)) != 1:
                yield partial(scale, factor=factor)
        if compaction := self.build_compaction(overrides):
            yield partial(compact_log, compaction=compaction)
        if hit_rate := overrides.get(values.RESPONSE_CACHE_HIT_RATE):
            yield partial(log_edits.drop_cached_responses, hit_rate=hit_rate, seed=seed)
        if rate_factor := overrides.get(RATE_FACTOR):
            yield partial(log_edits.scale_rate, factor=rate_factor, seed=seed)

    @cached_property
    def _think_time(self) -> float:
        return log_edits.measure_think_time(self.log)

    @cached_property
    def _prefix_tokens(self) -> float:
        return log_edits.measure_prefix_tokens(self.log)

    @cached_property
    def _observed(self) -> ObservedCompactions:
        return measure_compactions(self.log)
