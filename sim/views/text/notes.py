"""A `Note` as a sentence."""

from typing import TypeVar

from msgspec.structs import replace

from sim.notes import Note
from sim.results.base import Assumptions, Result
from sim.views.text.advice_notes import ADVICE_TEMPLATES
from sim.views.text.audit_notes import AUDIT_TEMPLATES
from sim.views.text.capacity_notes import CAPACITY_TEMPLATES
from sim.views.text.completeness import list_incompleteness
from sim.views.text.cost_notes import COST_TEMPLATES
from sim.views.text.diff_notes import DIFF_TEMPLATES
from sim.views.text.fit_notes import FIT_TEMPLATES
from sim.views.text.forecast_notes import FORECAST_TEMPLATES
from sim.views.text.latency_notes import LATENCY_TEMPLATES
from sim.views.text.log_notes import LOG_TEMPLATES
from sim.views.text.model_notes import MODEL_TEMPLATES
from sim.views.text.override_notes import OVERRIDE_TEMPLATES
from sim.views.text.report_notes import REPORT_TEMPLATES
from sim.views.text.rollout_notes import ROLLOUT_TEMPLATES
from sim.views.text.study_notes import STUDY_TEMPLATES
from sim.views.text.totals_notes import TOTALS_TEMPLATES
from sim.views.text.verify_notes import VERIFY_TEMPLATES

TEMPLATES = (
    LOG_TEMPLATES
    | COST_TEMPLATES
    | MODEL_TEMPLATES
    | STUDY_TEMPLATES
    | ADVICE_TEMPLATES
    | AUDIT_TEMPLATES
    | CAPACITY_TEMPLATES
    | FIT_TEMPLATES
    | REPORT_TEMPLATES
    | TOTALS_TEMPLATES
    | OVERRIDE_TEMPLATES
    | ROLLOUT_TEMPLATES
    | LATENCY_TEMPLATES
    | VERIFY_TEMPLATES
    | FORECAST_TEMPLATES
    | DIFF_TEMPLATES
)

_Result = TypeVar("_Result", bound=Result)


def format_note(note: Note) -> str:
    text = TEMPLATES[note.code].text
    return text.format(**note.parameters) if isinstance(text, str) else text(**note.parameters)


def add_notes(result: _Result) -> _Result:
    """Return `result` with the sentence for each of its note codes."""
    notes = list(map(format_note, result.assumptions.note_codes))
    return replace(result, assumptions=replace(result.assumptions, notes=notes))


def is_warning(note: Note) -> bool:
    """Return whether `note` is always shown, as is one whose code this release does not know."""
    return note.code not in TEMPLATES or TEMPLATES[note.code].is_warning or is_headline(note)


def is_headline(note: Note) -> bool:
    return note.code in TEMPLATES and TEMPLATES[note.code].is_headline


def append_headline_notes(text: str, assumptions: Assumptions) -> str:
    """Return `text`, followed by the sentences of the headline notes in `assumptions`."""
    return " ".join([text, *list_headline_notes(assumptions)])


def list_headline_notes(assumptions: Assumptions) -> list[str]:
    notes = assumptions.note_codes
    return [*map(format_note, filter(is_headline, notes)), *list_incompleteness(notes)]
