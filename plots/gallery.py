"""Redraw the gallery from bundled and generated data: `python plots/gallery.py [DIRECTORY]`."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from matplotlib.figure import Figure
from PIL import Image

import sim
from sim import charts

DPI = 130
MODEL = "claude-opus-5-5"
DAY_SECONDS, SESSIONS_PER_DAY, MEAN_TURNS = 86_400, 15, 50
SYSTEM_TOKENS, TASK_TOKENS, MEAN_TURN_TOKENS, OUTPUT_TOKENS = 13_000, 11_000, 650, 216
STRAY_MISS_SHARE = 0.004


def generate_requests(
    day_count: int, rng: np.random.Generator
) -> Iterator[tuple[float, int, list[sim.Block]]]:
    """Yield the time in seconds, the session and the messages of each request of a coding agent."""
    for session in range(day_count * SESSIONS_PER_DAY):
        seconds = session // SESSIONS_PER_DAY * DAY_SECONDS + rng.uniform(8, 18) * 3600
        messages = [sim.Block((session, 0), TASK_TOKENS)]
        for turn in range(1, rng.geometric(1 / MEAN_TURNS) + 1):
            if seconds < day_count * DAY_SECONDS:
                yield seconds, session, messages
            median, sigma = (21, 0.95) if rng.random() < 0.9 else (300, 1.6)  # a tool, or a user
            seconds += rng.lognormal(np.log(median), sigma)
            tokens = OUTPUT_TOKENS + round(rng.exponential(MEAN_TURN_TOKENS - OUTPUT_TOKENS))
            messages = [*messages, sim.Block((session, turn), tokens)]


def write_billed_log(path: Path, day_count: int = 21) -> Path:
    """Write a coding agent's bill to `path`: 5m and then 1h, with a few stray misses."""
    rng, cache, rows = np.random.default_rng(0), sim.cache_for(MODEL), []
    for seconds, session, messages in sorted(generate_requests(day_count, rng)):
        ttl = "5m" if seconds < day_count * DAY_SECONDS * 2 / 3 else "1h"
        blocks = [sim.Block("system", SYSTEM_TOKENS, ttl), *messages]
        tokens = cache.send(seconds, blocks, automatic=ttl)
        read = 0 if rng.random() < STRAY_MISS_SHARE else tokens.read
        written = {"5m": 0, "1h": 0, ttl: tokens.written.get(ttl, 0) + tokens.read - read}
        rows.append(
            {
                "time": seconds,
                "model": MODEL,
                "conversation": session,
                "prefix_tokens": SYSTEM_TOKENS,
                "output_tokens": OUTPUT_TOKENS,
                "uncached_tokens": tokens.uncached,
                "cache_read_tokens": read,
                **{f"cache_write_{name}_tokens": count for name, count in written.items()},
            }
        )
    pl.DataFrame(rows).write_csv(path)
    return path


def build_figures(log: Path) -> Iterator[tuple[str, Figure]]:
    """Yield each picture's name and Figure. `log` is a billed log."""
    yield "break-even", charts.figure(sim.sweep("support-bot"))
    one_prefix = sim.sweep(rate="6/h", prefix_tokens="10k", rates="0.1/h..100/h", policies="5m,1h")
    all_crossings = partial(charts.break_even, all_crossings=True)
    yield "sweep", charts.figure(one_prefix, [all_crossings, charts.heat_map])
    axes = ["rate=0.03/h..30/h", "cv=0.5..8"]
    bursty = sim.sweep(rate="2/h", prefix_tokens="10k", cv=2, vary=axes, points=32, engine="exact")
    yield "winner-map", charts.figure(bursty)
    yield "compare", charts.figure(sim.compare("support-bot"))
    timeline = sim.timeline("chat", policies="5m,5m+ping:4m:5,1h", window="2h", entries=3)
    yield "timeline", charts.figure(timeline)
    yield "capacity", charts.figure(sim.capacity("support-bot", scale=5, itpm="500k"))
    audit = sim.audit(log)
    yield "misses", charts.figure(audit, [charts.cost_by_cause, charts.gaps])
    yield "backtest", charts.figure(audit, [charts.predicted_against_billed])
    yield "bill", charts.figure(audit, [charts.cost_by_class, charts.tiers_in_use], (12.8, 3.6))
    yield "fit", charts.figure(sim.fit(log))


def main(output_directory: Path) -> None:
    with TemporaryDirectory() as directory:
        for name, figure in build_figures(write_billed_log(Path(directory, "generated-log.csv"))):
            figure.savefig(true_color_path := Path(directory, "true-color.png"), dpi=DPI)
            # A palette makes the file a third of the size.
            with Image.open(true_color_path) as image:
                indexed = image.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE)
            indexed.save(path := output_directory / f"{name}.png", optimize=True)
            print(path)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
