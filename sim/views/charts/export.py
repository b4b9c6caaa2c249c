"""A Figure as PNG, SVG or PDF bytes that depend on nothing but the figure."""

# Matplotlib's backends have no type annotations.
# mypy: disable-error-code="no-untyped-call"

import hashlib
import html
import io
import re
import threading
from collections.abc import Callable
from typing import Any

import matplotlib
from matplotlib.backends.backend_mixed import MixedModeRenderer
from matplotlib.backends.backend_svg import FigureCanvasSVG, RendererSVG
from matplotlib.figure import Figure

from sim.views.charts.canvas import POINTS_PER_INCH
from sim.views.charts.tooltips import Tooltips

_DPI = 150
_SVG_METADATA = dict.fromkeys(["Creator", "Date", "Format", "Type"])
_TRUETYPE = 42
_PDF_FONT_TYPE_LOCK = threading.Lock()
_TAG = re.compile(r"<[^>]*>")
_ID = re.compile(r' id="([^"]*)"')
_REFERENCE = re.compile(r'(href="#|url\(#)([\w-]+)')


class _TextRendererSVG(RendererSVG):
    """Writes text as `<text>` elements, whatever `rcParams["svg.fonttype"]` is."""

    def _draw_text_as_path(self, *arguments: Any) -> None:
        self._draw_text_as_text(*arguments)


def render_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=_DPI)
    return buffer.getvalue()


def render_svg(figure: Figure) -> bytes:
    FigureCanvasSVG(figure)
    figure.set_dpi(POINTS_PER_INCH)
    buffer, (width, height) = io.StringIO(), figure.get_size_inches()
    vector = _TextRendererSVG(*figure.bbox.size, buffer, image_dpi=_DPI, metadata=_SVG_METADATA)
    renderer: Any = MixedModeRenderer(figure, width, height, _DPI, vector)
    figure.draw(renderer)
    renderer.finalize()
    # Matplotlib salts its ids at random, unless `rcParams["svg.hashsalt"]` is set.
    numbered = _renumber_ids(buffer.getvalue(), "")
    digest = hashlib.sha256(numbered.encode()).hexdigest()[:8]
    return _renumber_ids(numbered, f"c{digest}-").encode()


def render_pdf(figure: Figure) -> bytes:
    """Return `figure` as a PDF with embedded TrueType fonts.

    Matplotlib reads the font type only from `rcParams`, so that one key is set while the pages are
    written. The layout is computed first, to keep that time short.
    """
    from matplotlib.backends.backend_pdf import FigureCanvasPdf

    canvas, buffer = FigureCanvasPdf(figure), io.BytesIO()
    figure.set_dpi(POINTS_PER_INCH)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    figure.set_dpi(_DPI)
    # `rc_context` would restore every key, and so undo another thread's changes.
    with _PDF_FONT_TYPE_LOCK:
        font_type = matplotlib.rcParams["pdf.fonttype"]
        matplotlib.rcParams["pdf.fonttype"] = _TRUETYPE
        try:
            canvas.print_pdf(buffer, metadata={"CreationDate": None})
        finally:
            matplotlib.rcParams["pdf.fonttype"] = font_type
    return buffer.getvalue()


RENDERERS: dict[str, Callable[[Figure], bytes]] = {
    "png": render_png,
    "svg": render_svg,
    "pdf": render_pdf,
}


def render_inline_svg(figure: Figure, title: str) -> str:
    """Return `figure` as an `<svg>` element for an HTML page, with `title` for screen readers."""
    content = render_svg(figure).decode().partition("<svg ")[2].partition(">")[2]
    # Inside a page, the style sheet would apply to every element.
    content = re.sub(r"(?s)<style.*?</style>", "", content)
    content = _TAG.sub(lambda tag: tag[0].replace("xlink:href", "href"), content)
    bands = [
        element
        for ax in figure.axes
        for artist in ax.get_children()
        if isinstance(artist, Tooltips)
        for element in artist.list_svg_elements(figure.bbox.height)
    ]
    content = "".join([content.rstrip().removesuffix("</svg>"), *bands, "</svg>"])
    width, height = (f"{inches * POINTS_PER_INCH:g}" for inches in figure.get_size_inches())
    return (
        f'<svg viewBox="0 0 {width} {height}" width="{width}pt" height="{height}pt" role="img" '
        f'aria-label="{html.escape(title)}" stroke-linejoin="round">{content}'
    )


def _renumber_ids(document: str, prefix: str) -> str:
    """Return `document` with referenced ids numbered after `prefix`, and the other ids removed."""
    tags = "".join(_TAG.findall(document))
    referenced = dict.fromkeys(old_id for _, old_id in _REFERENCE.findall(tags))
    new_ids = {old_id: f"{prefix}{index}" for index, old_id in enumerate(referenced)}

    def rewrite_tag(tag: re.Match[str]) -> str:
        text = _ID.sub(lambda m: f' id="{new_ids[m[1]]}"' if m[1] in new_ids else "", tag[0])
        return _REFERENCE.sub(lambda m: m[1] + new_ids[m[2]], text)

    return _TAG.sub(rewrite_tag, document)
