"""The sentences for the notes of `forecast`."""

from sim.limits import MAX_LEVEL_REQUESTS, MAX_LEVEL_SLICE_REQUESTS
from sim.units import format_count
from sim.views.text.templates import Template


def _format_too_large(is_log: bool) -> str:
    total, at_once = format_count(MAX_LEVEL_REQUESTS), format_count(MAX_LEVEL_SLICE_REQUESTS)
    if is_log:
        return (
            f"Scaled this far, the log is past the limit of {at_once} requests. Forecast a shorter "
            "part of it, with --since, or the scenario from `ttlsim fit`."
        )
    return (
        f"That is past the limit of {total} simulated requests, or {at_once} at once. Simulate a "
        "shorter period, like --duration 7d, or use fewer --months."
    )


FORECAST_TEMPLATES = {
    "month_too_large": Template(_format_too_large),
    "months_from_scaled_log": Template(
        "Bills at other volumes are estimates, from copying or dropping the log's conversations.",
        is_warning=True,
    ),
    "forecast_without_peaks": Template(
        "Peaks have no closed form, so the tier is unknown and no rate limit is checked.",
        is_warning=True,
    ),
}
