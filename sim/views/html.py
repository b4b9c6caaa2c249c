"""Blocks as HTML. Every value is escaped on its way into a template."""

import base64
import hashlib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from sim.views.blocks import Block, Table, sanitize_text
from sim.views.web.tables import classify_cell_text, is_wide_table

_SHARED = "sim.views.web"
_RULE = "1px solid rgba(128,128,128,.35)"
_CELL = f"padding:.3em .7em;border:0;border-bottom:{_RULE};background:none"
_INLINE_STYLES = {
    "plain": "margin:.6em 0",
    "lead": "margin:.6em 0;font-weight:600",
    "heading": "margin:1.2em 0 .3em;font-size:1.05em;font-weight:600",
    "note": "margin:.2em 0;font-size:.88em;opacity:.75",
    "code": "margin:.6em 0;padding:.6em;white-space:pre-wrap;background:rgba(128,128,128,.12)",
    "scroll": "margin:.6em 0;overflow-x:auto",
    "table": "margin:0;border-collapse:collapse;table-layout:auto;font-size:inherit;color:inherit",
    "row": "background:none",
    "best": "background:rgba(0,158,115,.16);font-weight:600",
    "faint": "background:none;opacity:.65",
    "words": f"{_CELL};text-align:left",
    "figure": f"{_CELL};text-align:right;white-space:nowrap;font-variant-numeric:tabular-nums",
}
"""They set no text color and only translucent backgrounds, so they suit any notebook's theme."""


def render_fragment(blocks: Iterable[Block]) -> str:
    """Return HTML for a notebook, styled inline so that nothing outside it changes."""
    template = load_templates().get_template("fragment.html")
    # Some notebooks ignore the template's MathJax opt-out, but none pairs signs across elements.
    return template.render(blocks=blocks, styles=_INLINE_STYLES).replace("$", "<span>$</span>")


@cache
def load_templates(package: str = _SHARED) -> Environment:
    """Return the templates of `package`, which may import the shared ones."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(name) for name in dict.fromkeys([package, _SHARED])]),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_sanitize_value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["table"] = lambda block: isinstance(block, Table)
    environment.tests["wide"] = is_wide_table
    environment.filters["classify_text"] = classify_cell_text
    return environment


def read_asset(name: str, package: str = _SHARED) -> Markup:
    """Return the style sheet or the script `name`, from the `static` directory of `package`."""
    return Markup((files(package) / "static" / name).read_text(encoding="utf-8"))


def hash_script(script: str) -> str:
    """Return the source expression by which a content security policy allows an inline `script`."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _sanitize_value(value: object) -> object:
    """A name's control characters could reverse the figures beside it."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return "\n".join(map(sanitize_text, value.split("\n")))
    return value
