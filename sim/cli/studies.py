"""A study as a command: run it, then draw and print its result."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import typer

from sim.api.outputs import check_destination
from sim.cli.options import define_flags, define_parameter, define_source_argument, define_switch
from sim.config import DiffConfig, SimulationConfig, SourceConfig
from sim.errors import InputError
from sim.files import expand_user_path
from sim.parallel import Progress
from sim.results.base import Result
from sim.views import display, terminal
from sim.views.blocks import Text

JSON_SWITCH = define_switch("as_json", "Print the result alone, as JSON.", "--json")
_GATE_EXIT_CODE = 3


@dataclass(frozen=True)
class StudyCommand:
    study: Callable[..., Result]
    config_type: type[SourceConfig]
    summary: str
    example: str
    plot_help: str | None = None
    written_hint: str | None = ""
    """Follows the name of the output file, once that is written. None if the result names it."""

    def list_parameters(self) -> list[inspect.Parameter]:
        source = define_source_argument(is_log=not issubclass(self.config_type, SimulationConfig))
        parameters = [source, *define_flags(self.config_type)]
        if self.plot_help:
            option = typer.Option(metavar="FILE", help=self.plot_help)
            parameters.append(define_parameter("plot", Path | None, None, option))
        verbose = define_switch("verbose", "Also print the details and the assumptions.")
        if self.config_type is DiffConfig:
            parameters.append(define_switch("markdown", "Print a comment for a pull request."))
        return [*parameters, verbose, JSON_SWITCH]

    def run(
        self,
        as_json: bool,
        verbose: bool,
        plot: Path | None = None,
        scheduler: str | None = None,
        markdown: bool = False,
        **flags: Any,
    ) -> None:
        if as_json and markdown:
            raise InputError("--json and --markdown both set the output's format. Give one.")
        keywords = {name: value for name, value in flags.items() if value is not None}
        if plot:
            _check_plot(plot, keywords)
        with ExitStack() as stack:
            if scheduler:
                keywords["executor"] = stack.enter_context(_connect_to_cluster(scheduler))
            if sys.stderr.isatty():
                keywords["progress"] = stack.enter_context(_show_progress_bar())
            result = self.study(**keywords)
        if plot:
            from sim.views import charts

            charts.save(result, plot)
        if as_json:
            print(result.to_json())
        elif markdown:
            print(result.to_markdown(verbose))
        else:
            terminal.print_blocks(display.build_blocks(result, verbose), terminal.create_console())
        if (output := keywords.get("output")) and self.written_hint is not None:
            message = f"Wrote {output}. {self.written_hint}".strip()
            terminal.print_blocks([Text(message)], terminal.create_console(stderr=True))
        if (gate := getattr(result, "gate", None)) and gate.exceeded:
            raise typer.Exit(_GATE_EXIT_CODE)


def _check_plot(plot: Path, keywords: dict[str, Any]) -> None:
    from sim.views import charts

    check_destination(plot, SourceConfig(keywords.get("source"), prices=keywords.get("prices")))
    charts.check_format(plot)
    other = keywords.get("csv") or keywords.get("output")
    if other and expand_user_path(other).resolve() == expand_user_path(plot).resolve():
        raise InputError(f"Two outputs would be written to {plot}. Give each its own name.")


@contextmanager
def _connect_to_cluster(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask. Install ttlsim with its `dask` extra.") from None
    try:
        client = Client(address, timeout=10)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"--scheduler: no Dask scheduler answers at {address}: {error}") from None
    with client:
        yield client.get_executor(pure=False)  # type: ignore[no-untyped-call]


@contextmanager
def _show_progress_bar() -> Iterator[Progress]:
    """Show a bar while some work has steps left. It starts no thread, so workers can be forked."""
    from rich.progress import Progress as ProgressBar

    console = terminal.create_console(stderr=True)
    bar = ProgressBar(console=console, transient=True, redirect_stdout=False, auto_refresh=False)
    task = bar.add_task("Simulating")

    def update_bar(completed_count: int, total_count: int) -> None:
        if completed_count < total_count:
            bar.start()
            bar.update(task, completed=completed_count, total=total_count, refresh=True)
        elif bar.live.is_started:
            bar.stop()

    try:
        yield update_bar
    finally:
        update_bar(1, 1)
