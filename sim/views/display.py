"""Any result as text, as HTML or as its main chart, through the modules named after its study."""

import io
from importlib import import_module
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from sim.results.base import Result
from sim.views import terminal
from sim.views.blocks import Block
from sim.views.markdown import render_markdown
from sim.views.text.notes import add_notes, append_headline_notes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_Result = TypeVar("_Result", bound=Result)


def add_text(result: _Result) -> _Result:
    """Return a study's `result` with its notes and its other sentences filled in."""
    module = import_module(f"sim.views.text.{result.__struct_config__.tag}")
    completed: _Result = module.add_text(add_notes(result))
    if verdict := getattr(completed, "verdict", None):
        return replace(completed, verdict=append_headline_notes(verdict, completed.assumptions))
    return completed


def build_blocks(result: Result, verbose: bool = False) -> list[Block]:
    page = import_module(f"sim.views.pages.{result.__struct_config__.tag}")
    blocks: list[Block] = page.build_blocks(result, verbose)
    return blocks


def format_text(result: Result, verbose: bool = False) -> str:
    buffer = io.StringIO()
    terminal.print_blocks(
        build_blocks(result, verbose), terminal.create_console(buffer, plain=True)
    )
    return "\n".join(line.rstrip() for line in buffer.getvalue().splitlines())


def format_markdown(result: Result, verbose: bool = False) -> str:
    return render_markdown(build_blocks(result, verbose))


def format_html(result: Result) -> str:
    from sim.views.html import render_fragment

    return render_fragment(build_blocks(result))


def plot_result(result: Result, ax: "Axes | None") -> "Axes":
    from sim.views.charts.figures import draw_main_chart

    return draw_main_chart(result, ax)
