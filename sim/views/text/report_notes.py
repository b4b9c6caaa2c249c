"""The sentences for the notes of `report`, each of which says why a level is omitted."""

from sim.units import format_count
from sim.views.text.flags import replace_keywords_with_flags
from sim.views.text.templates import Template


def _format_too_large(request_count: float, scale: float) -> str:
    return (
        f"{format_count(request_count)} requests are too many for a what-if. "
        f"Make a report with --scale {scale:g}."
    )


REPORT_TEMPLATES = {
    "level_too_large": Template(_format_too_large),
    "level_too_small": Template("The log has too few conversations to thin this far."),
    "level_without_requests": Template("No request arrives in so little traffic."),
    "level_failed": Template(replace_keywords_with_flags),
    "level_missing_workload": Template("A workload has no figures here, so the total is unknown."),
}
