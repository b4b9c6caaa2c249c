"""Panels as HTML. Charts are drawn in other processes, since matplotlib holds the GIL."""

import asyncio
import hashlib
from collections import OrderedDict
from concurrent.futures import BrokenExecutor
from typing import Any

import loky
import msgspec
from markupsafe import Markup

from sim.explorer.chart_worker import prepare_worker
from sim.explorer.panels import Panel
from sim.views.html import load_templates
from sim.views.web.sections import WebChart

_WORKER_COUNT, _MAX_CACHED_CHARTS = 2, 64
_IDLE_TIMEOUT_SECONDS = 3600
"""A worker exits after this, so that none outlives a killed server for long."""


def render_template(name: str, **values: Any) -> str:
    return load_templates(__package__).get_template(name).render(values)


class PanelRenderer:
    def __init__(self) -> None:
        self._charts: OrderedDict[bytes, Markup] = OrderedDict()
        # The pool's own queue would run the charts of a cancelled update.
        self._free_workers = asyncio.Semaphore(_WORKER_COUNT)

    def start_workers(self) -> None:
        _get_pool().submit(int)

    def stop_workers(self) -> None:
        _get_pool().shutdown(kill_workers=True)

    async def render_panel(self, panel: Panel, is_narrow: bool, sequence: int) -> str:
        parts = [
            await self._draw_chart(part, is_narrow) if isinstance(part, WebChart) else part
            for part in panel.parts
        ]
        return render_template(
            "panel.html", parts=parts, is_provisional=panel.is_provisional, sequence=sequence
        )

    async def _draw_chart(self, chart: WebChart, is_narrow: bool) -> Markup:
        identity = msgspec.json.encode([chart.draw.__name__, chart.result, is_narrow])
        if (key := hashlib.sha256(identity).digest()) not in self._charts:
            async with self._free_workers:
                try:
                    self._charts[key] = await _draw_in_worker(chart, is_narrow)
                except BrokenExecutor:  # a worker was killed, as for lack of memory
                    self._charts[key] = await _draw_in_worker(chart, is_narrow)
        self._charts.move_to_end(key)
        if len(self._charts) > _MAX_CACHED_CHARTS:
            self._charts.popitem(last=False)
        return self._charts[key]


async def _draw_in_worker(chart: WebChart, is_narrow: bool) -> Markup:
    svg: Markup = await asyncio.wrap_future(_get_pool().submit(chart.render_svg, is_narrow))
    return svg


def _get_pool() -> Any:
    """Return the pool, which loky replaces if a worker was killed."""
    return loky.get_reusable_executor(
        _WORKER_COUNT, timeout=_IDLE_TIMEOUT_SECONDS, initializer=prepare_worker
    )
