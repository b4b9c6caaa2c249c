import msgspec
import pytest

from sim import InputError
from sim.prices.catalog import load_catalog
from sim.prices.facts import load_data
from tests.support.pricing import get_price_row, make_book

SONNET = "claude-sonnet-4-5"
BEDROCK = f"anthropic.{SONNET}-20250929-v1:0"


@pytest.mark.parametrize(
    ("name", "model_id"),
    [
        (" Sonnet 4.5", SONNET),
        ("claude-4.5-sonnet", SONNET),
        (f"{SONNET}-20250929[1m]", SONNET),
        (f"vertex_ai/{SONNET}@20250929", SONNET),
        (f"projects/p/locations/global/publishers/anthropic/models/{SONNET}", SONNET),
        ("openrouter/anthropic/claude-sonnet-4.5", SONNET),
        (f"anthropic:{SONNET}", SONNET),
        (f"bedrock/converse/global.{BEDROCK}", SONNET),
        ("global.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
        ("us.anthropic.claude-sonnet-4-20250514-v1:0", "claude-sonnet-4"),
        ("claude-opus-4-0", "claude-opus-4"),
        ("claude-opus-4-20250514", "claude-opus-4"),
        ("claude-3-5-haiku-latest", "claude-3-5-haiku"),
        ("claude-3-5-sonnet-v2@20241022", "claude-3-5-sonnet"),
        ("gpt-5-mini-2025-08-07", "gpt-5-mini"),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-05-13"),
        ("openai:gpt-5.1", "gpt-5.1"),
        ("gpt-5.6", "gpt-5.6-sol"),
        ("google:gemini-2.5-pro", "gemini-2.5-pro"),
        ("deepseek/deepseek-v3.2", "deepseek-v3.2"),
    ],
)
def test_model_name_resolves_to_its_id(name, model_id):
    assert make_book().model(name).id == model_id


@pytest.mark.parametrize(
    "name",
    [
        BEDROCK,
        f"bedrock/eu.{BEDROCK}",
        f"arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.{BEDROCK}",
        f"projects/p/locations/us-east5/publishers/anthropic/models/{SONNET}",
    ],
)
def test_regional_name_and_its_resolved_id_have_the_premium(name):
    book = make_book()
    assert get_price_row(book, name).input == 3.3
    assert get_price_row(book, book.model(name).id) == get_price_row(book, name)


@pytest.mark.parametrize(
    "name",
    [
        *("claude-opus-4-9", "claude-opus-5-55", "claude-opus-5-5-1", "claude-opus-5-fast"),
        *("claude-haiku-4-50", "gpt-5.9", "gemini-2.5-pro-ultra", "deepseek/deepseek-r1:free"),
        *(f"us-gov.{BEDROCK}", "opus", "<synthetic>", ""),
    ],
)
def test_unknown_name_does_not_match_a_similar_model(name):
    assert make_book().find_model(name) is None


def test_unknown_model_error_suggests_similar_names():
    with pytest.raises(InputError, match=f"Did you mean.*{SONNET}"):
        make_book().model("claude-sonet-4-5")
    with pytest.raises(InputError, match="Did you mean claude-opus-5-6"):
        make_book().model("opus")


def test_facts_entry_for_a_provider_adds_its_models(monkeypatch):
    facts = [*load_data().facts, {"provider": "mistral", "cache": "deepseek", "minimum": 64}]
    extended = msgspec.structs.replace(load_data(), facts=facts)
    assert "mistral" not in {entry.provider for entry in load_catalog().values()}
    monkeypatch.setattr("sim.prices.facts.load_data", lambda: extended)
    assert "mistral" in {entry.provider for entry in load_catalog.__wrapped__().values()}
