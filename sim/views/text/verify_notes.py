"""The sentences for the notes of `verify`."""

from sim.views.text.templates import Template
from sim.views.text.wording import join_words

VERIFY_TEMPLATES: dict[str, Template] = {
    "provider_on_one_side": Template(
        lambda models: (
            f"Requests to the cache of {join_words(models)} are on one side of the change only, "
            "and are left out."
        ),
        is_headline=True,
    ),
    "later_history_hidden": Template(
        "Uncached requests without a conversation id hide the history that the old policy would "
        "have read, so the true saving can be much lower. A conversation column would settle it.",
        is_headline=True,
    ),
    "pings_without_schedule": Template(
        "The log has {count:,} pings that follow no timer. They are billed and cannot be "
        "replayed, so the savings may misstate their effect.",
        is_headline=True,
    ),
}
