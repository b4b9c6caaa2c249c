"""The list of commands."""

import inspect
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

from sim import api, config
from sim.cli.listings import list_models, list_scenarios
from sim.cli.options import define_flags, define_parameter, define_source_argument
from sim.cli.studies import JSON_SWITCH, StudyCommand

STUDIES = (
    StudyCommand(
        api.compare,
        config.CompareConfig,
        "Every policy's cost, and the verdict.",
        "--rate 6/h --prefix-tokens 10k --model sonnet-5.5",
    ),
    StudyCommand(
        api.sweep,
        config.SweepConfig,
        "Cost over a range of rates and TTLs, and the break-even points.",
        "support-bot --rates 0.1/h..1000/h --plot curves.png",
        plot_help="Draw the curves, as PNG, SVG or PDF.",
    ),
    StudyCommand(
        api.diff,
        config.DiffConfig,
        "What a change does to the monthly bill. It can fail a pull request.\n\n"
        "Give a baseline and a candidate, or one source whose candidate has --set. The baseline "
        "may be the saved JSON of compare.",
        "support-bot --set think-time=x2",
        plot_help="Draw the two bills.",
    ),
    StudyCommand(
        api.forecast,
        config.ForecastConfig,
        "The bill, the policy and the tier in each month, as traffic grows.\n\n"
        "Each scenario and each directory is a workload. Log files named together are one.",
        "support-bot chat --growth 15% --budget 5000 --plot year.png",
        plot_help="Draw the bills against the budget and the spend caps.",
    ),
    StudyCommand(
        api.verify,
        config.VerifyConfig,
        "Whether a change of policy took effect, and what it saved.",
        "logs/ --changed-at 2027-01-04T09:00",
        plot_help="Draw the bill beside the old policy's and the predicted one.",
    ),
    StudyCommand(
        api.audit,
        config.AuditConfig,
        "What a log was billed, why it missed, and how predictable its reads are.",
        "~/.claude/projects --plot gaps.png",
        plot_help="Draw the misses, gaps and backtest.",
    ),
    StudyCommand(
        api.extract,
        config.ExtractConfig,
        "A log's requests, without text, as one Parquet file to keep or share.",
        "~/.claude/projects -o history.parquet --append",
        written_hint=None,
    ),
    StudyCommand(
        api.fit,
        config.FitConfig,
        "A scenario file that behaves like the log.",
        "requests.csv -o mine.toml --plot fit.png",
        plot_help="Draw the gaps of the log and the scenario.",
        written_hint="`ttlsim compare` takes it in place of the log.",
    ),
    StudyCommand(
        api.capacity,
        config.CapacityConfig,
        "Peak load, the tier that it needs, throttling, and room to grow.",
        "support-bot --scale 3 --tier start",
        plot_help="Draw the load against the limits.",
    ),
    StudyCommand(
        api.report,
        config.ReportConfig,
        "One web page with the policy, the bill and the rate-limit tier.\n\n"
        "Each scenario and each directory is a workload. Log files named together are one.",
        "support-bot coding-agent chat --scale 3 -o report.html",
    ),
)


def _hide_switch_metavars(parameters: list[Any]) -> list[Any]:
    """The help would show `<bool>` after each switch, as if it took a value."""
    for parameter in parameters:
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    return parameters


class _Group(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _hide_switch_metavars(super().get_params(ctx))


class _Command(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _hide_switch_metavars(super().get_params(ctx))


app = typer.Typer(
    cls=_Group,
    help="What LLM prompt caching costs on your traffic, and which policy is cheapest.",
    epilog="Example: ttlsim compare support-bot",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _add_command(
    name: str,
    function: Callable[..., None],
    parameters: Sequence[inspect.Parameter],
    summary: str,
    example: str,
) -> None:
    def run_command(**values: Any) -> None:
        function(**values)

    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    description = f"{summary}\n\nExample: ttlsim {name} {example}"
    app.command(name, cls=_Command, help=description)(run_command)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"ttlsim {version('ttlsim')}")
        raise typer.Exit


@app.callback()
def _handle_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


for command in STUDIES:
    name = command.study.__name__
    _add_command(name, command.run, command.list_parameters(), command.summary, command.example)
_add_command(
    "explore",
    lambda **flags: api.explore(**{k: value for k, value in flags.items() if value is not None}),
    [define_source_argument(is_log=False), *define_flags(config.ExploreConfig)],
    "A live page for what-ifs, on any source or on none. It needs the `explore` extra.",
    "support-bot --growth 15% --budget 2000",
)
_add_command(
    "models",
    list_models,
    [*define_flags(config.PriceConfig), JSON_SWITCH],
    "The known models, with their prices and minimum prefixes.",
    "--prices-on 2026-10-01",
)
_name_argument = typer.Argument(help="Print this scenario's file.", show_default=False)
_add_command(
    "scenarios",
    list_scenarios,
    [define_parameter("name", str | None, None, _name_argument), JSON_SWITCH],
    "The bundled scenarios, or the file of one, to copy and edit.",
    "support-bot > mine.toml",
)
