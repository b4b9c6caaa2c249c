"""The sentences for the notes of `audit`."""

from sim.views.text.templates import Template

AUDIT_TEMPLATES = {
    "priced_as_requested_model": Template(
        "Every token is priced as {model}, whichever model the log names."
    ),
}
