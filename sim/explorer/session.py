"""One browser tab. Its script sends actions, and Shiny's outputs carry the panels back."""

import asyncio
import logging
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from shiny import Inputs, Outputs, Session, reactive, render, ui

from sim.errors import InputError
from sim.explorer import panels, questions
from sim.explorer.catalog import Catalog
from sim.explorer.controls import LABELS
from sim.explorer.headline import Headline
from sim.explorer.panels import Panel
from sim.explorer.readouts import Readout
from sim.explorer.rendering import PanelRenderer, render_template
from sim.explorer.resolver import Resolver
from sim.explorer.state import Entry, State
from sim.explorer.update import ResultCache, Update
from sim.views.blocks import sanitize_text

_OUTPUT_NAMES = ("workloads", "variant_buttons", "headline", *panels.NAMES)


@dataclass(frozen=True)
class Services:
    """What all tabs share."""

    catalog: Catalog
    cache: ResultCache
    renderer: PanelRenderer


class Tab:
    def __init__(
        self, services: Services, inputs: Inputs, output: Outputs, session: Session
    ) -> None:
        self.services, self.session = services, session
        self._resolver, self._state = Resolver(services.catalog), State()
        self._task: asyncio.Task[None] | None = None
        self._html = {name: reactive.value("") for name in _OUTPUT_NAMES}
        for name in _OUTPUT_NAMES:
            self._add_output(output, name)
        session.on_ended(self._cancel_update)

        @reactive.effect
        @reactive.event(inputs.action)
        async def handle_action() -> None:
            await self._handle_action(inputs.action())

    def set_html(self, name: str, html: str) -> None:
        """An unchanged output is not replaced, so that a button in it keeps the focus."""
        with reactive.isolate():
            if self._html[name]() != html:
                self._html[name].set(html)

    def _add_output(self, output: Outputs, name: str) -> None:
        @output(id=name, suspend_when_hidden=False)
        @render.ui
        def render_output() -> ui.HTML:
            return ui.HTML(self._html[name]())

    async def _handle_action(self, action: Mapping[str, Any]) -> None:
        self._cancel_update()
        errors: dict[str, str] = {}
        try:
            if action["kind"] in {"pin", "save-variant"}:
                await asyncio.to_thread(self._check_settings, self._state)
            self._state = self._apply_action(action["kind"], action["name"], action["value"])
        except InputError as error:
            errors[error.parameter or action["kind"]] = error.message
        state = self._state = self._drop_unknown_sources(self._state, errors)
        history = action["history"]
        if action["kind"] == "open":  # a URL with a missing file stays, for when that is dropped
            history = None if errors else "replace"
        page = {
            "sequence": action["sequence"],
            "query": state.to_query(),
            "history": history,
            "errors": {name: sanitize_text(message) for name, message in errors.items()},
            "workloadCount": len(state.plan.entries),
            "changesAll": state.changes_all,
            "answers": dict(pair for entry in state.plan.entries for pair in entry.answers),
        }
        await self.session.send_custom_message("page", page)
        names = self.services.catalog.list_names()
        self.set_html("workloads", render_template("workloads.html", state=state, names=names))
        self.set_html("variant_buttons", render_template("variants.html", state=state))
        display = _TabDisplay(self, action["sequence"], action["isNarrow"])
        self._task = asyncio.create_task(self._run_update(state, display))

    def _apply_action(self, kind: str, name: str, value: Any) -> State:
        state, catalog = self._state, self.services.catalog
        match kind:
            case "open":
                return State.from_query(value) if value else catalog.initial_state
            case "set":
                return state.with_control(name, value)
            case "add":
                for source_id in value:
                    state = state.with_entry(Entry(source_id))
                return state
            case "answer":
                questions.build_scenario(value)
                return state.with_entry(Entry.from_values(questions.SOURCE_ID, value))
            case "select":
                return replace(state, selected_id=name)
            case "remove":
                return state.without_source(name)
            case "scope":
                return replace(state, changes_all=value == "all")
            case "reset":
                return replace(state, plan=state.plan.without_settings())
            case "pin":
                return replace(state, pinned=state.plan)
            case "unpin":
                return replace(state, pinned=None)
            case "save-variant":
                return state.with_variant(value)
            case "open-variant":
                return replace(state, plan=dict(state.variants).get(name, state.plan))
            case "remove-variant":
                return state.without_variant(name)
        return state

    def _check_settings(self, state: State) -> None:
        """Raise InputError if a value is invalid, since a saved plan would hide its message."""
        for resolved in self._resolver.resolve_state(state):
            for name in resolved.errors:
                raise InputError(f"Correct or reset the {LABELS[name]} first.")

    def _drop_unknown_sources(self, state: State, errors: dict[str, str]) -> State:
        for entry in state.plan.entries:
            try:
                self.services.catalog.find_source(entry)
            except InputError as error:
                errors[error.parameter or "open"] = error.message
                state = state.without_source(entry.source_id)
        return state

    async def _run_update(self, state: State, display: "_TabDisplay") -> None:
        try:
            if state.plan.entries:
                await Update(state, self._resolver, self.services.cache, display).run_stages()
        except Exception:
            logging.getLogger(__name__).exception("The update of %s failed.", state.to_query())
            message = "These settings caused an internal error. The terminal has the details."
            display.show_headline(Headline(message, is_error=True))
        await reactive.flush()
        await display.show_status("")

    def _cancel_update(self) -> None:
        if self._task:
            self._task.cancel()


@dataclass(frozen=True)
class _TabDisplay:
    """Marks what it shows with the action's `sequence`, by which the page dims older output."""

    tab: Tab
    sequence: int
    is_narrow: bool

    async def show_readouts(self, readouts: dict[str, Readout]) -> None:
        await self._send_message("readouts", readouts={n: asdict(r) for n, r in readouts.items()})

    def show_headline(self, headline: Headline) -> None:
        html = render_template("headline.html", headline=headline, sequence=self.sequence)
        self.tab.set_html("headline", html)

    async def show_panel(self, name: str, panel: Panel) -> None:
        renderer = self.tab.services.renderer
        self.tab.set_html(name, await renderer.render_panel(panel, self.is_narrow, self.sequence))

    async def show_status(self, text: str, progress: tuple[int, int] | None = None) -> None:
        await self._send_message("status", text=text, progress=progress)

    async def _send_message(self, kind: str, **content: Any) -> None:
        await self.tab.session.send_custom_message(kind, {"sequence": self.sequence, **content})
