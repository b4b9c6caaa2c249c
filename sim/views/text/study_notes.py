"""The sentences for the notes of the analysis and of `compare` and `sweep`."""

from collections.abc import Sequence

from sim.units import SECOND, format_quantity, format_rate
from sim.views.text.prices import format_modified_model, format_search_count
from sim.views.text.templates import Template
from sim.views.text.wording import format_span, join_words


def _format_unpriced(
    count: int | None,
    models: list[str],
    modifier_models: Sequence[str] = (),
    modifiers: Sequence[str] = (),
) -> str:
    subject = "some requests" if count is None else format_quantity(f"{count:,}", "request")
    pairs = zip(modifier_models, modifiers, strict=True)
    items = [*models, *(format_modified_model(model, keys.split("+")) for model, keys in pairs)]
    names = f" ({', '.join(items)})" if items else ""
    verb = "has" if count == 1 else "have"
    return (
        f"Totals are incomplete: {subject} {verb} no known price{names}. Add it with --prices FILE."
    )


def _format_unpriced_searches(count: int, models: list[str]) -> str:
    return (
        f"Totals are incomplete: no fee is known for {format_search_count(count)} "
        f"({', '.join(models)}). Add it as web_search with --prices FILE."
    )


def _format_mean_rate(traffic_class: str, mean: float, peak: float) -> str:
    return (
        f"A rate is the mean over all hours: at 1x, {traffic_class} averages {format_rate(mean)} "
        f"and peaks at {format_rate(peak)}."
    )


def _format_unobserved(outlier_count: int, hole_count: int, hole_us: int) -> str:
    holes = "a hole" if hole_count == 1 else f"{hole_count} holes"
    outliers = format_quantity(f"{outlier_count:,}", "request")
    parts = {
        f"{outliers} dated far from the rest": outlier_count,
        f"{holes} of {format_span(hole_us / SECOND)}{' in all' * (hole_count > 1)}": hole_count,
    }
    return (
        f"The rate leaves out {join_words([text for text, count in parts.items() if count])} "
        "(--since and --until set the period)."
    )


STUDY_TEMPLATES = {
    "default_model": Template("No model was named, so prices are {model}'s. Use --model.", True),
    "no_extra_requests": Template("Pings and pre-warming were left out of the search.", True),
    "default_prefix": Template(
        "No --prefix-tokens was given, so the prefix is {tokens} tokens.", True
    ),
    "no_output_tokens": Template(
        "The log gives no output tokens, so the bill is for input only.", True
    ),
    "unpriced_requests": Template(_format_unpriced, True),
    "web_searches_unpriced": Template(_format_unpriced_searches, True),
    "mean_rate": Template(_format_mean_rate),
    "bill_of_other_cache": Template(
        "The billed usage says nothing of {model}'s cache, so all is simulated."
    ),
    "one_provider_of_several": Template(
        "This covers only the {count:,} of {total:,} requests that use the same cache as {model}.",
        is_headline=True,
    ),
    "time_not_observed": Template(_format_unobserved, is_headline=True),
    "weekend_assumed_idle": Template(
        "The log has office hours and no weekend, so weekends are taken to be as quiet as nights.",
        is_headline=True,
    ),
    "weekdays_unseen": Template(
        "The log lacks {count} of the 7 days of the week, which are taken to be like the others.",
        True,
    ),
    "markers_placed": Template(
        "The log has no cache markers. Policies put them at the end of what requests share, and at "
        "the end of a conversation."
    ),
    "pings_tuned_in_sample": Template(
        "The log is too short to tune pings on one part and judge them on another, so their saving "
        "is overstated.",
        True,
    ),
    "not_settable": Template(
        "Claude Code cannot be set to mix TTLs in a prompt or to ping, so those rows are for "
        "reference."
    ),
    "hypothetical_ttl": Template(
        "A hypothetical TTL is not sold, and is never recommended. It is priced at its stated "
        "multiple, or as the shortest sold TTL that covers it."
    ),
    "compared_without_curve": Template(
        lambda policies: f"The choice of the best also weighs {join_words(policies)}."
    ),
    "log_rates_estimated": Template(
        "Other rates are estimates, made by dropping or copying whole conversations of the log."
    ),
    "log_thinned_too_far": Template(
        lambda rate: (
            f"Under {format_rate(rate)} the log holds too few arrivals, so its cold start "
            "weighs on the cost of caching."
        ),
        True,
    ),
}
