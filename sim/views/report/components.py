"""The page's components other than blocks and charts."""

from collections.abc import Sequence
from dataclasses import dataclass

from sim.results.report import BASE_LEVEL_INDEX
from sim.views.blocks import Block
from sim.views.web.sections import Part


@dataclass(frozen=True)
class KeyFigure:
    label: str
    value: str
    detail: str
    is_warning: bool = False
    is_sentence: bool = False
    """`value` is words, and takes a whole row."""


@dataclass(frozen=True)
class SliderPanel:
    label: str
    caption: str
    key_figures: Sequence[KeyFigure]
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Slider:
    panels: Sequence[SliderPanel]
    static_blocks: Sequence[Block]
    """The same figures, for print and for a browser without JavaScript."""
    initial_index: int = BASE_LEVEL_INDEX


Component = Part | Slider


@dataclass(frozen=True)
class Section:
    title: str
    subject: str
    decision: tuple[str, str]
    key_figures: Sequence[KeyFigure]
    remarks: Sequence[Block]
    subsections: dict[str, Sequence[Component]]
