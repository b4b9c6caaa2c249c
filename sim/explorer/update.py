"""The work that one state sets off, in the order that it is shown. A newer state cancels it."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Protocol, TypeVar

from sim.cancellation import cancel_on_exit
from sim.errors import InputError
from sim.explorer import panels
from sim.explorer.exports import list_commands, name_scenario_file
from sim.explorer.forecast_options import parse_forecast_options
from sim.explorer.headline import Headline, build_headline
from sim.explorer.panels import Panel
from sim.explorer.readouts import Readout, add_forecast_messages, list_readouts
from sim.explorer.resolver import ResolvedEntry, Resolver
from sim.explorer.state import Entry, Plan, State
from sim.parallel import Workers
from sim.results.forecast import GrowthForecast
from sim.studies.explore.stages import Answer, Stage, WorkloadResults
from sim.studies.forecast.study import build_growth_forecast
from sim.studies.levels.workloads import LoadedWorkload

_MAX_CACHED_ENTRIES = 256
_MIN_PROGRESS_INTERVAL_SECONDS = 0.25
_Value = TypeVar("_Value")
ResultCache = Callable[[Entry, bool], list[WorkloadResults]]
"""The results of an entry's workloads, with or without pings. The list is empty at first."""


def create_result_cache() -> ResultCache:
    return lru_cache(_MAX_CACHED_ENTRIES)(lambda entry, allows_pings: [])


class Display(Protocol):
    async def show_readouts(self, readouts: dict[str, Readout]) -> None: ...

    def show_headline(self, headline: Headline) -> None: ...

    async def show_panel(self, name: str, panel: Panel) -> None: ...

    async def show_status(self, text: str, progress: tuple[int, int] | None = None) -> None: ...


class Update:
    def __init__(
        self, state: State, resolver: Resolver, cache: ResultCache, display: Display
    ) -> None:
        self._state, self._resolver, self._cache, self._display = state, resolver, cache, display
        self._options = parse_forecast_options(state)
        self._workers = Workers(progress=self._report_progress)
        self._loop, self._status, self._status_time = asyncio.get_running_loop(), "", 0.0
        self._entries: list[ResolvedEntry] = []
        self._answers: list[Answer] = []
        self._priced_baseline: Sequence[Answer] | None = None
        self._forecast: tuple[GrowthForecast, bool] | None = None
        """The newest, and whether it is provisional."""

    async def run_stages(self) -> None:
        with cancel_on_exit():
            try:
                await self._show_bills()
                await self._show_charts()
                await self._refine_results()
            except InputError as error:
                self._display.show_headline(Headline(panels.format_error(error), is_error=True))
                for name in panels.NAMES:
                    await self._display.show_panel(name, Panel())

    async def _show_bills(self) -> None:
        state = self._state
        self._entries = await self._run_step("Applying", self._resolver.resolve_state, state)
        await self._show_readouts()
        await self._advance_all(Stage.SINGLE_TTLS, "Pricing each TTL")

    async def _show_charts(self) -> None:
        """Show the best policy, and each chart from small samples, with both cores in use."""
        commands = list_commands(self._entries, self._options, self._resolver.catalog.config)
        names = [name_scenario_file(e.source) for e in self._entries if e.source.argument is None]
        await self._display.show_panel(panels.COMMANDS, panels.build_commands(commands, names))
        curves = self._show_preview(panels.BREAK_EVEN, self._preview_sweep)
        await asyncio.gather(curves, self._show_search())

    async def _show_search(self) -> None:
        await self._advance_all(Stage.SAMPLE_SEARCHED, "Searching for the best policy")
        await self._show_variants(is_waiting=False)
        forecast = self._show_preview(panels.FORECAST, self._preview_forecast)
        await asyncio.gather(self._show_costs(), forecast)
        await self._show_readouts()

    async def _refine_results(self) -> None:
        workload, results = self._get_selected()
        await self._advance_all(Stage.SEARCHED, "Simulating all the traffic")
        await self._show_variants(is_waiting=True)
        status = "Looking for the causes of misses"
        await self._run_step(status, results.advance_to, Stage.EXPLAINED, workload, self._workers)
        await self._advance_all(Stage.SEARCHED, status)
        await self._show_costs()
        await self._show_result(panels.FORECAST, "Simulating each month", self._run_forecast)
        await self._show_readouts()
        await self._show_result(
            panels.BREAK_EVEN,
            "Searching at other rates",
            lambda: panels.build_break_even(results.run_sweep(workload, self._workers)),
        )

    async def _show_readouts(self) -> None:
        readouts = list_readouts(self._state, self._entries, self._options)
        if self._forecast:
            readouts = add_forecast_messages(readouts, *self._forecast)
        await self._display.show_readouts(readouts)

    async def _advance_all(self, stage: Stage, status: str) -> None:
        self._answers = await self._run_step(status, self._advance_entries, self._entries, stage)
        await self._show_verdict()

    async def _show_verdict(self) -> None:
        baseline = self._find_known_answers(self._state.baseline) or self._priced_baseline
        self._display.show_headline(build_headline(self._state, self._answers, baseline))
        selected = self._get_selected()[1].answer
        assert selected
        await self._display.show_panel(
            panels.VERDICT, panels.build_verdict(self._answers, selected)
        )

    async def _show_costs(self) -> None:
        answer = self._get_selected()[1].answer
        assert answer
        await self._display.show_panel(panels.CHANGES, panels.build_changes(answer))
        await self._display.show_panel(panels.COSTS, panels.build_costs(answer))

    async def _show_variants(self, is_waiting: bool) -> None:
        """Show the baseline and the variants. Unless `is_waiting`, only if all are known."""
        state = self._state
        plans = [state.baseline, *(plan for _, plan in state.variants)]
        answers: list[Sequence[Answer] | None] = list(map(self._find_known_answers, plans))
        if not all(answers):
            if not is_waiting:
                return
            status = "Pricing the baseline and the variants"
            answers = [await self._run_step(status, self._evaluate_plan, plan) for plan in plans]
            self._priced_baseline = answers[0] or ()
            await self._show_verdict()
        names = self._resolver.catalog.list_names()
        valid_plan = replace(state.plan, entries=tuple(e.valid_entry for e in self._entries))
        panel = panels.build_variants(
            replace(state, plan=valid_plan), self._answers, answers, names
        )
        await self._display.show_panel(panels.VARIANTS, panel)

    async def _show_result(self, name: str, status: str, build: Callable[[], Panel]) -> None:
        """Show the panel that `build` returns, or why it cannot be made."""
        try:
            panel = await self._run_step(status, build)
        except InputError as error:
            panel = panels.build_error(error)
        await self._display.show_panel(name, panel)

    async def _show_preview(self, name: str, build: Callable[[], Panel | None]) -> None:
        with suppress(InputError):  # the final result gives the reason
            if panel := await asyncio.to_thread(build):
                await self._display.show_panel(name, panel)

    async def _run_step(
        self, status: str, function: Callable[..., _Value], *arguments: object
    ) -> _Value:
        self._status, self._status_time = status, time.monotonic()
        await self._display.show_status(status)
        return await asyncio.to_thread(function, *arguments)

    def _preview_sweep(self) -> Panel | None:
        workload, results = self._get_selected()
        if final := results.sweep:
            return panels.build_break_even(final)
        preview = results.preview_sweep(workload)
        return panels.build_break_even(preview, is_provisional=True) if preview else None

    def _preview_forecast(self) -> Panel | None:
        scales, pairs = self._options.scales, self._list_workloads(self._entries)
        series = [results.preview_months(w, scales, self._workers) for w, results in pairs]
        if None in series:
            return None
        forecast = build_growth_forecast(
            list(filter(None, series)), self._options.growth, self._options.budget_usd
        )
        is_final = all(set(scales) <= results.levels.keys() for _, results in pairs)
        self._forecast = forecast, not is_final
        return panels.build_forecast(*self._forecast)

    def _run_forecast(self) -> Panel:
        growth, scales, budget_usd, _ = self._options
        pairs = self._list_workloads(self._entries)
        series = [results.run_months(w, scales, self._workers) for w, results in pairs]
        self._forecast = build_growth_forecast(series, growth, budget_usd), False
        return panels.build_forecast(*self._forecast)

    def _evaluate_plan(self, plan: Plan) -> Sequence[Answer] | None:
        """Return the answers of `plan`, or None if it has an unknown source or an invalid value."""
        if known := self._find_known_answers(plan):
            return known
        with suppress(InputError):
            entries = [self._resolver.resolve_entry(e, plan.allows_pings) for e in plan.entries]
            if not any(resolved.errors for resolved in entries):
                return self._advance_entries(entries, Stage.SEARCHED)
        return None

    def _advance_entries(self, entries: Sequence[ResolvedEntry], stage: Stage) -> list[Answer]:
        pairs = self._list_workloads(entries)
        return [results.advance_to(stage, workload, self._workers) for workload, results in pairs]

    def _find_known_answers(self, plan: Plan) -> Sequence[Answer] | None:
        """Return the final answers of `plan`, if the cache has them all."""
        cached = [self._cache(entry, plan.allows_pings) for entry in plan.entries]
        answers = [results.answer for entry_results in cached for results in entry_results]
        final = [answer for answer in answers if answer and answer.stage >= Stage.SEARCHED]
        return final if all(cached) and len(final) == len(answers) else None

    def _get_selected(self) -> tuple[LoadedWorkload, WorkloadResults]:
        """Return the selected source's workload: of a mixed log, the main provider's."""
        return self._list_workloads([self._entries[self._state.selected_index]])[0]

    def _list_workloads(
        self, entries: Sequence[ResolvedEntry]
    ) -> list[tuple[LoadedWorkload, WorkloadResults]]:
        pairs: list[tuple[LoadedWorkload, WorkloadResults]] = []
        for resolved in entries:
            cached = self._cache(resolved.valid_entry, resolved.allows_pings)
            cached[:] = cached or [WorkloadResults() for _ in resolved.workloads]
            pairs += zip(resolved.workloads, cached, strict=True)
        return pairs

    def _report_progress(self, completed_count: int, total_count: int) -> None:
        """Called in a study's thread."""
        if time.monotonic() - self._status_time > _MIN_PROGRESS_INTERVAL_SECONDS:
            self._status_time, progress = time.monotonic(), (completed_count, total_count)
            shown = self._display.show_status(self._status, progress)
            asyncio.run_coroutine_threadsafe(shown, self._loop)
