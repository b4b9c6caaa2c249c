"""The section of docs/validation.md on estimates: its values, and its text."""

import multiprocessing
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import jinja2

from benchmarks.validation.estimates import measures
from benchmarks.validation.estimates.targets import Check, Target, score_checks
from benchmarks.validation.estimates.workloads import DEVELOPMENT, HELD_OUT, WORKLOADS

_LOG_MEASURES = {
    "scale": measures.check_scaling,
    "what-if": measures.check_what_ifs,
    "pings": measures.check_followed_advice,
}
MEASURE_NAMES = "month", *_LOG_MEASURES
WORKLOAD_NAMES = *WORKLOADS, *measures.MONTH_SCENARIOS


def measure_estimates(
    seed_count: int = 5,
    workload_names: Collection[str] = WORKLOAD_NAMES,
    measure_names: Collection[str] = MEASURE_NAMES,
) -> dict[str, Any]:
    """Return the values for `render_section`, from `seed_count` seeds of each workload's logs."""
    design = measures.Design(range(seed_count))
    tasks: list[Callable[[], Iterable[Check]]] = [
        partial(measures.check_month_width, name)
        for name in measures.MONTH_SCENARIOS
        if name in workload_names and "month" in measure_names
    ]
    tasks += [
        partial(check, name, design)
        for measure_name, check in _LOG_MEASURES.items()
        for name in WORKLOADS
        if name in workload_names and measure_name in measure_names
    ]
    # A forked worker would inherit the locks of polars' threads.
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        checks = [check for task_checks in pool.map(_run_task, tasks) for check in task_checks]
    return summarize_checks(checks, design)


def summarize_checks(checks: Collection[Check], design: measures.Design) -> dict[str, Any]:
    """Return the values for `render_section`. Whatever has no check is left out."""
    scores_by_workload = {
        name: {target.name: score for target, score in scores.items()}
        for name in WORKLOADS
        if (scores := score_checks(check for check in checks if check.workload_name == name))
    }
    return {
        "design": design,
        "scores": list(score_checks(checks).values()),
        "groups": {
            title: {name: scores_by_workload[name] for name in names if name in scores_by_workload}
            for title, names in (("Development", DEVELOPMENT), ("Held out", HELD_OUT))
        },
    }


def render_section(values: dict[str, Any]) -> str:
    """Return the Markdown for the `values` of `measure_estimates`."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"share": lambda share, spec=".1%": format(share, spec)}
    environment.filters |= {"count": "{:,}".format, "median": median}
    template = environment.get_template("section.md.jinja")
    return template.render(values, Target=Target, measures=measures)


def _run_task(task: Callable[[], Iterable[Check]]) -> list[Check]:
    try:
        return list(task())
    except Exception as error:
        error.add_note(f"Raised by {task}")
        raise
