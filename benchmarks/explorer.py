"""The median time from a control's change to the painted figures. It needs the `dev` extra."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median
from typing import Any
from urllib.parse import quote

from benchmarks.harness import ROOT, BenchmarkError, Harness, Rows, Target
from sim.traffic import bundled
from tests.support.browser import find_chromium, launch_chromium

CHANGES = [
    ("rate", "x2"),
    ("think-time", "x2"),
    ("prefix-tokens", "x1.5"),
    ("model", "sonnet-5"),
    ("cv", "x1.5"),
    ("rate", "x0.5"),
    ("turns", "x1.5"),
]
"""Each gives a new state, and interrupts the work on the last one's final figures."""
MAX_SECONDS = {"bills": 0.3, "policy": 1.5, "charts": 1.5}
_TIME_CHANGE = """async ([name, value]) => {
  const input = document.getElementById(`${name}-text`);
  if (input.disabled) return null;
  const isShown = (selector) => document.querySelector(selector) !== null;
  const conditions = {
    bills: () => isShown("#headline > :not(.stale) .ttl-figure"),
    policy: () => isShown("#headline > :not(.stale, .provisional) .best-figure"),
    charts: () =>
      ["break_even", "forecast", "costs"].every((id) => isShown(`#${id} > :not(.stale) svg`)),
  };
  const start = performance.now();
  input.value = value;
  input.dispatchEvent(new Event("change", { bubbles: true }));
  const waitUntil = (condition) => new Promise((resolve) => {
    const observer = new MutationObserver(() => {
      if (!condition()) return;
      observer.disconnect();
      requestAnimationFrame(() => setTimeout(() => resolve((performance.now() - start) / 1000)));
    });
    observer.observe(document.body, { childList: true, subtree: true });
    setTimeout(resolve, 60_000, 60);
  });
  const seconds = await Promise.all(Object.values(conditions).map(waitUntil));
  return Object.fromEntries(Object.keys(conditions).map((key, index) => [key, seconds[index]]));
}"""


def measure_explorer(harness: Harness) -> Rows:
    from playwright.sync_api import sync_playwright

    if not find_chromium():
        raise BenchmarkError("chromium is not on PATH.")
    with sync_playwright() as driver:
        page = launch_chromium(driver).new_page(viewport={"width": 1280, "height": 800})
        for growth in "0%", "15%":
            with _start_explorer() as url:  # a new one has no results to reuse
                for name in list(bundled())[:: harness.size_divisor]:
                    timings = _time_changes(page, f"{url}?source={name}&growth={quote(growth)}")
                    for figure, max_seconds in MAX_SECONDS.items():
                        seconds = [timing[figure] for timing in timings]
                        title = f"{name} growing {growth}, {figure} (slowest {max(seconds):.2f} s)"
                        yield Target(title, median(seconds), "s", maximum=max_seconds)


def _time_changes(page: Any, url: str) -> list[dict[str, float]]:
    page.goto(url)
    page.wait_for_selector("body[aria-busy=false]", timeout=120_000)
    return list(filter(None, (page.evaluate(_TIME_CHANGE, change) for change in CHANGES)))


@contextmanager
def _start_explorer() -> Iterator[str]:
    command = [sys.executable, "-m", "sim", "explore", "--no-browser", "--port", "0"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            if not (line := process.stdout.readline()):
                raise BenchmarkError("The explorer did not start.")
            yield line.split()[-1]
        finally:
            process.terminate()
