"""The sentences for the notes of `diff`."""

from sim.views.text.templates import Template

DIFF_TEMPLATES = {
    "providers_summed": Template(
        "The bills add up all the providers in the log. The policies are the busiest one's.", True
    ),
    "bill_replayed": Template(
        "The log counts no cache writes, so both bills are replayed, with the writes estimated.",
        True,
    ),
    "baseline_saved": Template(
        "A saved result cannot be paired with the candidate, so the interval is wider than with "
        "the baseline's own scenario or log."
    ),
    "baseline_prices_differ": Template(
        "The saved baseline has other prices for the same model, and the difference includes "
        "that. --prices-on selects a day's prices.",
        True,
    ),
}
