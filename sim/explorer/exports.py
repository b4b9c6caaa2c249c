"""What is on screen as a scenario file, as a report, and as commands."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from sim.analysis.inputs import LOG_OPTIONS
from sim.config import (
    CompareConfig,
    ExploreConfig,
    FitConfig,
    ForecastConfig,
    ReportConfig,
    SimulationConfig,
    as_list,
    convert_config,
)
from sim.explorer.catalog import ParsedSource
from sim.explorer.controls import MODEL
from sim.explorer.forecast_options import ForecastOptions
from sim.explorer.resolver import ResolvedEntry, has_parameter
from sim.studies.fit.study import run_fit
from sim.studies.levels.workloads import names_log_files
from sim.studies.report.study import report_workloads
from sim.units import format_number
from sim.views.display import add_text
from sim.views.text.command_line import add_command, format_command

_Config = TypeVar("_Config", bound=SimulationConfig)


class ExportedFile(NamedTuple):
    name: str
    text: str


def export_scenario(resolved: ResolvedEntry) -> ExportedFile:
    """Return the scenario with its settings applied or, for a log, the one that `fit` gives."""
    parsed, scenario = resolved.source, resolved.workloads[0].source.scenario
    if scenario is None:
        config = convert_config(
            parsed.config, FitConfig, source=parsed.log, overrides=resolved.settings
        )
        return ExportedFile(name_scenario_file(parsed, "-fitted"), add_text(run_fit(config)).text)
    # The commands apply the settings to the original file, which this one must not replace.
    suffix = "-edited" if _list_command_settings(resolved) else ""
    return ExportedFile(name_scenario_file(parsed, suffix), scenario.to_toml())


def name_scenario_file(source: ParsedSource, suffix: str = "") -> str:
    stem = re.sub(r"[^\w.-]+", "-", source.name).strip("-.") or "scenario"
    return f"{stem}{suffix}.toml"


def export_report(
    entries: Sequence[ResolvedEntry], options: ForecastOptions, base: ExploreConfig
) -> ExportedFile:
    workloads = [workload for resolved in entries for workload in resolved.workloads]
    config = convert_config(base, ReportConfig, **_list_forecast_options(options))
    report = add_text(report_workloads(workloads, config))
    if _is_one_command(entries):
        report = add_command(report, _configure_command(entries, config))
    return ExportedFile("report.html", report.to_html())


def list_commands(
    entries: Sequence[ResolvedEntry], options: ForecastOptions, base: ExploreConfig
) -> list[str | None]:
    """Return `compare` on each entry, and `forecast` on all at once if one command can."""
    comparison = convert_config(base, CompareConfig)
    forecast = convert_config(base, ForecastConfig, **_list_forecast_options(options))
    groups: list[Sequence[ResolvedEntry]] = [entries]
    if not _is_one_command(entries):
        groups, forecast = [[resolved] for resolved in entries], replace(forecast, budget=None)
    return [
        *(_format_group_command("compare", comparison, [resolved]) for resolved in entries),
        *(
            _format_group_command("forecast", forecast, group)
            for group in groups
            if all(w.source.months for resolved in group for w in resolved.workloads)
        ),
    ]


def _format_group_command(
    name: str, config: SimulationConfig, entries: Sequence[ResolvedEntry]
) -> str | None:
    price_days = [w.source.price_date for resolved in entries for w in resolved.workloads]
    return format_command(name, _configure_command(entries, config), price_days, is_shared=False)


def _is_one_command(entries: Sequence[ResolvedEntry]) -> bool:
    """A command sets a value in every workload that has it, and joins log files into one."""
    is_set_alike = all(
        _list_command_settings(resolved).get(name) == value
        or (name != MODEL and not has_parameter(resolved.workloads, name))
        for other in entries
        for name, value in _list_command_settings(other).items()
        for resolved in entries
    )
    log_count = sum(names_log_files(resolved.source.config.source) for resolved in entries)
    logs = [resolved.source.config for resolved in entries if resolved.source.log]
    is_read_alike = all(getattr(c, n) == getattr(logs[0], n) for c in logs for n in LOG_OPTIONS)
    return is_set_alike and log_count < 2 and is_read_alike


def _configure_command(entries: Sequence[ResolvedEntry], config: _Config) -> _Config:
    sources = [resolved.source for resolved in entries]
    arguments = (name_scenario_file(s) if s.argument is None else s.argument for s in sources)
    # A log has its own options for reading it, which a command does not apply to scenarios.
    own = next((source for source in sources if source.log), sources[0]).config
    has_scenario = not all(source.log for source in sources)
    config = replace(config, **{name: getattr(own, name) for name in LOG_OPTIONS})
    return replace(
        config,
        source=[item for argument in arguments for item in as_list(argument)],
        duration=config.duration if has_scenario else None,
        overrides={k: v for r in entries for k, v in _list_command_settings(r).items()} or None,
        no_pings=not entries[0].allows_pings,
    )


def _list_command_settings(resolved: ResolvedEntry) -> Mapping[str, str]:
    """A source without a file is named by its exported scenario, which holds the settings."""
    return {} if resolved.source.argument is None else resolved.settings


def _list_forecast_options(options: ForecastOptions) -> dict[str, Any]:
    growth = format_number(100 * options.growth, 10).replace(",", "")
    return {"growth": f"{growth}%", "budget": options.budget_usd}
