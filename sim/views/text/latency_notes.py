"""The sentences for the notes on the time to first token."""

from sim.units import format_count, format_share
from sim.views.text.templates import Template
from sim.views.text.wording import format_counted

_MAX_NAMED_MODELS = 3


def _format_fit(
    model: str, base: float, uncached: float, read: float, source: str, host: str, count: int
) -> str:
    origin = f"{count:,} measurements in this log" if count else source
    return (
        f"The time to first token of {model}{f' on {host}' if host else ''} is from {origin}: "
        f"{base:.2f}s, plus {uncached:.2f}s for 100k uncached tokens and {read:.2f}s for 100k read."
    )


def _format_extrapolated(
    model: str, share: float, low: int, high: int, max_uncached: int | None
) -> str:
    sizes = f"{format_count(low)} to {format_count(high)} tokens"
    if max_uncached and max_uncached < high:
        sizes += f", at most {format_count(max_uncached)} of them uncached"
    return (
        f"The time to first token is extrapolated for {format_share(share)} of the requests to "
        f"{model}, which are far outside the measured prompts of {sizes}."
    )


def _format_unfitted(models: list[str], share: float, is_stated: bool) -> str:
    names = ", ".join(models[:_MAX_NAMED_MODELS]) + (
        " and others" if models[_MAX_NAMED_MODELS:] else ""
    )
    effect = "The percentiles leave them out" if is_stated else "No percentile is stated"
    return (
        f"{format_share(share)} of requests go to {names}, with no measured time to first token. "
        f"{effect}, unless --latency-like names a model."
    )


def _format_log_insufficient(model: str, count: int, min_count: int, min_hits: int) -> str:
    return (
        f"The log's time to first token is not used: it has {format_counted(count, 'measurement')} "
        f"for {model}, and a fit needs {min_count}, with {min_hits} hits and {min_hits} misses."
    )


LATENCY_TEMPLATES = {
    "ttft_fit": Template(_format_fit),
    "ttft_borrowed": Template("The time to first token is borrowed from {model}."),
    "ttft_extrapolated": Template(_format_extrapolated),
    "ttft_unfitted": Template(_format_unfitted),
    "ttft_log_insufficient": Template(_format_log_insufficient),
}
