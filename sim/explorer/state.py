"""Everything that the page shows follows from a `State`, which is the query of its URL."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self
from urllib.parse import parse_qsl, urlencode

from sim.analysis.source import is_multiple
from sim.errors import InputError
from sim.explorer.controls import (
    BUDGET,
    COMPACTION,
    GROWTH,
    MODEL,
    PINGS,
    UNCHANGED,
    WORKLOAD_CONTROLS,
)
from sim.explorer.questions import QUESTIONS
from sim.limits import MAX_EXPLORER_VARIANTS, MAX_REPORT_WORKLOADS

Pairs = tuple[tuple[str, str], ...]
_SETTING_NAMES = [control.name for control in WORKLOAD_CONTROLS]
_ANSWER_NAMES = [question.name for question in QUESTIONS]
_MAX_VALUE_LENGTH = 80


@dataclass(frozen=True)
class Entry:
    """A source of the catalog, and what the user changed in it."""

    source_id: str
    answers: Pairs = ()
    settings: Pairs = ()

    @classmethod
    def from_values(cls, source_id: str, values: Mapping[str, str]) -> Self:
        """Return the entry with the answers and settings in `values`, in their canonical order."""
        texts = {name: _trim_value(value) for name, value in values.items()}
        answers, settings = (
            tuple((name, texts[name]) for name in names if texts.get(name) not in unset)
            for names, unset in ((_ANSWER_NAMES, {None}), (_SETTING_NAMES, {None, "", UNCHANGED}))
        )
        return cls(source_id, answers, settings)

    def with_setting(self, name: str, value: str) -> Self:
        return self.from_values(
            self.source_id, dict([*self.answers, *self.settings, (name, value)])
        )


@dataclass(frozen=True)
class Plan:
    """What decides the bill. A baseline and a variant are each one."""

    entries: tuple[Entry, ...] = ()
    allows_pings: bool = True

    @classmethod
    def from_pairs(cls, pairs: Iterable[tuple[str, str]]) -> Self:
        """Return the plan of a query, in which each source is followed by its own values."""
        values_by_source: dict[str, dict[str, str]] = {}
        values: dict[str, str] = {}
        for name, value in (pairs := list(pairs)):
            if name == "source":
                values = values_by_source.setdefault(value, {})
            values[name] = value
        entries = tuple(Entry.from_values(*item) for item in values_by_source.items())
        return cls(entries[:MAX_REPORT_WORKLOADS], (PINGS, "no") not in pairs)

    def list_pairs(self) -> Iterator[tuple[str, str]]:
        for entry in self.entries:
            yield from [("source", entry.source_id), *entry.answers, *entry.settings]
        if not self.allows_pings:
            yield PINGS, "no"

    def without_settings(self) -> "Plan":
        return replace(self, entries=tuple(replace(entry, settings=()) for entry in self.entries))

    def with_sources_of(self, other: "Plan") -> "Plan":
        """Return the plan with exactly the sources of `other`. A new one has no settings."""
        own = {entry.source_id: entry for entry in self.entries}
        entries = (own.get(entry.source_id, entry) for entry in other.without_settings().entries)
        return replace(self, entries=tuple(entries))


@dataclass(frozen=True)
class State:
    plan: Plan = Plan()
    growth: str = ""
    budget: str = ""
    selected_id: str = ""
    """The source whose controls and charts are shown. By default, the first."""
    changes_all: bool = False
    """Whether a control sets every workload, or only the selected one."""
    pinned: Plan | None = None
    variants: tuple[tuple[str, Plan], ...] = ()

    @classmethod
    def from_query(cls, query: str) -> Self:
        """Return the state of `query`, ignoring the names that it does not know."""
        pairs = _parse_query(query)
        values = dict(pairs)
        nested = (_parse_query(value) for name, value in pairs if name == "variant")
        variants = {_trim_value(dict(p).get("name", "")): Plan.from_pairs(p) for p in nested}
        pinned = Plan.from_pairs(_parse_query(values.get("baseline", "")))
        return cls(
            Plan.from_pairs(pairs),
            _trim_value(values.get(GROWTH, "")),
            _trim_value(values.get(BUDGET, "")),
            values.get("selected", ""),
            values.get("changes") == "all",
            pinned if pinned.entries else None,
            tuple(item for item in variants.items() if item[1].entries)[:MAX_EXPLORER_VARIANTS],
        )

    def to_query(self) -> str:
        """Return a query that is never empty, since that one stands for the command's sources."""
        values = {
            GROWTH: self.growth,
            BUDGET: self.budget,
            "selected": self.selected_id,
            "changes": "all" if self.changes_all else "",
            "baseline": urlencode([*self.pinned.list_pairs()]) if self.pinned else "",
        }
        variants = (urlencode([("name", name), *plan.list_pairs()]) for name, plan in self.variants)
        pairs = [
            *self.plan.list_pairs(),
            *((name, value) for name, value in values.items() if value),
            *(("variant", variant) for variant in variants),
        ]
        return urlencode(pairs, safe="/") or "start"

    @property
    def selected_index(self) -> int:
        source_ids = [entry.source_id for entry in self.plan.entries]
        return source_ids.index(self.selected_id) if self.selected_id in source_ids else 0

    @property
    def baseline(self) -> Plan:
        """Until one is pinned, it is the sources as they are written, with or without pings."""
        return self.pinned or self.plan.without_settings()

    def with_control(self, name: str, value: str) -> Self:
        if name == PINGS:
            return replace(self, plan=replace(self.plan, allows_pings=value != "no"))
        if name == GROWTH:
            return replace(self, growth=_trim_value(value))
        if name == BUDGET:
            return replace(self, budget=_trim_value(value))
        # One workload's rate or size is seldom meant for the others.
        is_shared = name in {MODEL, COMPACTION} or is_multiple(value) or not value.strip()
        return self._with_entries(
            entry.with_setting(name, value)
            if (self.changes_all and is_shared) or index == self.selected_index
            else entry
            for index, entry in enumerate(self.plan.entries)
        )

    def with_entry(self, entry: Entry) -> Self:
        """Return the state with `entry` selected. A source that is there keeps its settings."""
        entries = {other.source_id: other for other in self.plan.entries}
        if (known := entries.get(entry.source_id)) is None or known.answers != entry.answers:
            entries[entry.source_id] = entry
        if len(entries) > MAX_REPORT_WORKLOADS:
            raise InputError(f"The limit is {MAX_REPORT_WORKLOADS} workloads. Remove one first.")
        selected_id = entry.source_id if len(entries) > 1 else ""
        return replace(
            self._with_entries(entries.values()), selected_id=selected_id
        )._align_sources()

    def without_source(self, source_id: str) -> Self:
        state = self._with_entries(e for e in self.plan.entries if e.source_id != source_id)
        state = state._align_sources()
        return replace(state, selected_id="") if source_id == self.selected_id else state

    def with_variant(self, name: str) -> Self:
        """Return the state with its plan saved under `name`, or under the next free number."""
        variants = dict(self.variants)
        numbered = (f"Variant {number}" for number in range(1, len(variants) + 2))
        variants[_trim_value(name) or next(n for n in numbered if n not in variants)] = self.plan
        if len(variants) > MAX_EXPLORER_VARIANTS:
            raise InputError(f"The limit is {MAX_EXPLORER_VARIANTS} variants. Remove one first.")
        return replace(self, variants=tuple(variants.items()))

    def without_variant(self, name: str) -> Self:
        return replace(self, variants=tuple(item for item in self.variants if item[0] != name))

    def _with_entries(self, entries: Iterable[Entry]) -> Self:
        return replace(self, plan=replace(self.plan, entries=tuple(entries)))

    def _align_sources(self) -> Self:
        """Give the baseline and the variants the plan's sources, so that their totals compare."""
        if not self.plan.entries:
            return replace(self, pinned=None, variants=())
        variants = tuple((name, plan.with_sources_of(self.plan)) for name, plan in self.variants)
        pinned = self.pinned and self.pinned.with_sources_of(self.plan)
        return replace(self, pinned=pinned, variants=variants)


def _parse_query(query: str) -> list[tuple[str, str]]:
    return parse_qsl(query.removeprefix("?"), keep_blank_values=True)


def _trim_value(value: str) -> str:
    return value.strip()[:_MAX_VALUE_LENGTH]
