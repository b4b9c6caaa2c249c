"""Regenerate docs/validation.md and its charts: `python -m benchmarks.validate`.

TTLSIM_DATA names the directory of public logs and traces, which that page describes.
"""

import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from msgspec.structs import replace

import sim
from benchmarks.validation import charts, keep_alive
from benchmarks.validation.estimates.section import measure_estimates, render_section
from benchmarks.validation.transcripts import (
    FilePredictions,
    LogPredictions,
    RequestKind,
    predict_long_files,
)
from sim.prices import PriceBook
from sim.units import SECOND, format_duration, format_usd

ROOT = Path(__file__).parents[1]
CLAUDE_CODE = (
    "entire-cli",
    "entire-graph",
    "cc-backend",
    "claude-code-log",
    "spotter",
    "session-share",
)
CODEX, KEEP_ALIVE = "codex-cyspbot", "keepalive-experiment"
MOONCAKE = "traces/mooncake/conversation_trace.jsonl"

KINDS_BY_LABEL = {
    "none": [],
    "turns inside the TTL": [RequestKind.INSIDE_TTL],
    "first requests": [RequestKind.FIRST],
    "turns after the TTL": [RequestKind.AFTER_TTL],
    "turns after a compaction or an edit": [RequestKind.EDITED],
}
PUBLISHED_HIT_RATES = {
    "1m": 0.105371,
    "5m": 0.293387,
    "10m": 0.350122,
    "30m": 0.370646,
    "1h": 0.373624,
}
PUBLISHED_SAVINGS = {
    ("claude-opus-5-5", "5m"): 0.102065,
    ("claude-opus-5-5", "1h"): -0.271434,
    ("claude-sonnet-4-6", "5m"): 0.083958,
}


def main(data: Path, root: Path = ROOT) -> None:
    required = [*(f"billed/{name}" for name in (*CLAUDE_CODE, CODEX, KEEP_ALIVE)), MOONCAKE]
    if missing := [name for name in required if not (data / name).exists()]:
        sys.exit(f"{data} has no {missing[0]}. Set TTLSIM_DATA: see docs/validation.md.")
    plots = root / "plots"
    plots.mkdir(exist_ok=True)
    values = {
        **run_backtests(data / "billed", plots / "validation-backtest.png"),
        **simulate_experiment(data / "billed" / KEEP_ALIVE, plots / "validation-keep-alive.png"),
        "estimates": render_section(measure_estimates()),
        "mooncake": replay_mooncake(data / MOONCAKE),
    }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("validation")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {"share": _format_share, "usd": format_usd, "count": "{:,}".format}
    page = root / "docs" / "validation.md"
    page.write_text(environment.get_template("page.md.jinja").render(values), encoding="utf-8")
    print(f"Wrote {page} and its charts.")


def run_backtests(directory: Path, chart_path: Path) -> dict[str, Any]:
    """Return the page's values for the transcripts in `directory`, and save their chart."""
    book = PriceBook()
    logs = {
        name: LogPredictions.from_path(directory / name, book) for name in (*CLAUDE_CODE, CODEX)
    }
    files = {name: list(predict_long_files(directory / name, logs[name], book)) for name in logs}
    claude_files = [file for name in CLAUDE_CODE for file in files[name]]
    by_source = {name: _summarize_errors([log], files[name]) for name, log in logs.items()}
    codex = by_source.pop(CODEX)
    claude_code = _summarize_errors([logs[name] for name in CLAUDE_CODE], claude_files)
    audit = sim.audit([directory / name for name in CLAUDE_CODE])
    # The sources share no cache, so the chart shows their separate backtests.
    backtest = replace(
        audit.backtest,
        predicted_usd=claude_code["predicted_usd"],
        median_error=claude_code["history"][0],
        unit="file",
        sessions=[file.sum_costs() for file in claude_files],
    )
    audit = replace(audit, source="Claude Code transcripts", backtest=backtest)
    charts.save_backtest_chart(audit, claude_files, chart_path)
    causes_inside_ttl = "stray miss", "changed prefix"
    live_miss_usd = sum(m.cost_usd or 0 for m in audit.misses if m.code in causes_inside_ttl)
    return {
        "claude_code": claude_code,
        "codex": codex,
        "sources": {**by_source, "**All Claude Code**": claude_code, CODEX: codex},
        "errors_by_exact_requests": {
            label: [
                np.median([f.compute_error(with_history, kinds) for f in claude_files])
                for with_history in (False, True)
            ]
            for label, kinds in KINDS_BY_LABEL.items()
        },
        "live_miss_share": live_miss_usd / (audit.input_cost_usd or 1),
    }


def _summarize_errors(
    logs: Sequence[LogPredictions], files: Sequence[FilePredictions]
) -> dict[str, Any]:
    billed_usd = np.concatenate([log.billed_usd for log in logs])
    predicted_usd = np.concatenate([log.predicted_usd for log in logs])
    total_usd = billed_usd.sum()
    summary = {
        "requests": len(billed_usd),
        "files": len(files),
        "billed_usd": total_usd,
        "predicted_usd": predicted_usd.sum(),
        "close_share": np.concatenate([log.is_close for log in logs]).mean(),
        "total_error": predicted_usd.sum() / total_usd - 1,
        "request_error": np.abs(predicted_usd - billed_usd).sum() / total_usd,
    }
    for name, with_history in (("alone", False), ("history", True)):
        errors = [file.compute_error(with_history) for file in files]
        summary[name] = np.quantile(errors, [0.5, 0.9]) if errors else (None, None)
    return summary


def simulate_experiment(directory: Path, chart_path: Path) -> dict[str, Any]:
    """Return the page's values for the keep-alive trials in `directory`, and save their chart."""
    trials = list(keep_alive.simulate_trials(sorted(directory.glob("*.jsonl"))))
    result = replace(trials[0].comparison, source="Keep-alive experiment")
    charts.save_keep_alive_chart(result, trials, chart_path)
    by_condition = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: (trial.idle_seconds, trial.policy)):
        # The idle times at which the entry had expired, as predicted, share one row.
        is_cold = trial.policy == "5m" and not (trial.billed_hit or trial.predicted_hit)
        by_condition[None if is_cold else trial.idle_seconds, trial.policy].append(trial)
    correct = [trial for trial in trials if trial.is_correct]
    return {
        "trial_count": len(trials),
        "correct_count": len(correct),
        "max_correct_error": max(abs(t.predicted_usd / t.billed_usd - 1) for t in correct),
        "conditions": list(map(_summarize_trials, by_condition.values())),
    }


def _summarize_trials(trials: Sequence[keep_alive.Trial]) -> dict[str, Any]:
    """Return the table row of `trials`, which have one policy and ascending idle times."""
    idle_times = (format_duration(trial.idle_seconds * SECOND) for trial in (trials[0], trials[-1]))
    fields = "billed_hit", "predicted_hit", "billed_usd", "predicted_usd"
    return {
        "idle": " to ".join(dict.fromkeys(idle_times)),
        "policy": trials[0].policy,
        "count": len(trials),
        **{name: sum(getattr(trial, name) for trial in trials) for name in fields},
    }


def replay_mooncake(trace: Path) -> list[dict[str, Any]]:
    """Return each published figure for `trace` beside the simulated one."""
    policies = ["none", *PUBLISHED_HIT_RATES]
    results = {
        model: sim.compare(trace, model=model, first_token=0, policies=policies)
        for model in dict.fromkeys(model for model, _ in PUBLISHED_SAVINGS)
    }
    rows = [
        (f"Hit rate at {ttl}", published, results["claude-opus-5-5"].policy(ttl).hit_rate)
        for ttl, published in PUBLISHED_HIT_RATES.items()
    ]
    for (model, ttl), published in PUBLISHED_SAVINGS.items():
        cached_usd, uncached_usd = (results[model].policy(p).input_cost_usd for p in (ttl, "none"))
        name = f"Input saving at {ttl}, priced as `{model}`"
        rows.append((name, published, 1 - cached_usd / uncached_usd))
    return [
        {"name": name, "published": expected, "simulated": actual}
        | {"is_equal": round(actual, 6) == expected}
        for name, expected, actual in rows
    ]


def _format_share(share: float | None, spec: str = ".1%") -> str:
    return "" if share is None else format(share, spec)


if __name__ == "__main__":
    main(Path(os.environ.get("TTLSIM_DATA", ROOT.parent / "shared" / "data")))
