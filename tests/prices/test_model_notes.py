import pytest

from tests.support.pricing import make_book


@pytest.mark.parametrize(
    ("name", "code", "expected_text"),
    [
        ("gpt-6-astra-healthcare", "cache_prices_unknown", "of gpt-6-astra-healthcare are not"),
        ("gpt-4o", "minimum_prefix_assumed", "of gpt-4o is not known: 1,024 tokens"),
        ("gemini-3.5-flash", "tier_price_unknown", "No storage price is known for the 1h cache"),
        ("deepseek-flash", "ttl_assumed", "2h is assumed, and it may be anything from 5m to 3d"),
        ("gpt-5.6-sol", "renewal_assumed", "a 12h breakpoint is assumed to restart the 12h"),
        ("deepseek-flash", "peak_pricing", "priced off-peak"),
        ("gpt-5.5", "provider_caveat", "steps of 2,048 tokens"),
    ],
)
def test_model_assumption_gives_a_note_with_its_values(name, code, expected_text):
    (note,) = [note for note in make_book().model(name).notes if note.code == code]
    assert expected_text in str(note)


def test_fully_documented_model_has_no_notes():
    assert make_book().model("opus-5.5").notes == ()
