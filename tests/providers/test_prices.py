"""List prices. An address here is only text that is looked up: nothing connects to it."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from genai_prices.data import providers as vendors
from genai_prices.types import StartDateConstraint, TieredPrices

from thena_django import TokenUsage
from thena_django.providers import prices
from thena_django.providers.prices import list_price

OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai/"
GATEWAY = "http://127.0.0.1:4000/v1"
USAGE = TokenUsage(1_000, 200)
MOMENT = datetime(2026, 12, 15, 12, tzinfo=UTC)


@pytest.fixture(autouse=True)
def fixed_clock(monkeypatch):
    monkeypatch.setattr(prices, "now", lambda: MOMENT)


def entry(vendor, model):
    return next(m for each in vendors if each.id == vendor for m in each.models if m.id == model)


def worked_out(rates, *, is_long=False, **counts):
    total = Decimal(0)
    for name, count in counts.items():
        rate = getattr(rates, f"{name}_mtok")
        if isinstance(rate, TieredPrices):
            rate = rate.tiers[-1].price if is_long else rate.base
        total += rate * count / 1_000_000
    assert total > 0
    return total


@pytest.mark.parametrize(
    ("model", "address", "vendor", "listed_as"),
    [
        ("gpt-5.6-sol", OPENAI, "openai", "gpt-5.6-sol"),
        ("gpt-4o-2024-08-06", "https://API.openai.com:443", "openai", "gpt-4o"),
        ("gpt-5", "https://mine.openai.azure.com/openai/v1?api-version=1", "openai", "gpt-5"),
        ("claude-sonnet-4-5-20250929", ANTHROPIC, "anthropic", "claude-sonnet-4-5"),
        ("models/gemini-2.5-flash", GEMINI, "google", "gemini-2.5-flash"),
        ("deepseek-chat", "https://api.deepseek.com", "deepseek", "deepseek-chat"),
        ("openai/gpt-oss-120b", "https://api.groq.com/openai/v1", "groq", "openai/gpt-oss-120b"),
        ("openai/gpt-5", "https://openrouter.ai/api/v1", "openrouter", "openai/gpt-5"),
        ("kimi-k2.5", "https://api.moonshot.ai/v1", "moonshotai", "kimi-k2.5"),
        ("openai/gpt-5.6-sol", GATEWAY, "openai", "gpt-5.6-sol"),
        ("gpt-5-chat-latest", GATEWAY, "openai", "gpt-5"),
        ("o3", "", "openai", "o3"),
        ("anthropic/claude-sonnet-4.5", GATEWAY, "anthropic", "claude-sonnet-4-5"),
        ("claude-haiku-4-5-20251001", "https://[", "anthropic", "claude-haiku-4-5"),
        ("gemini-2.5-flash", "https://gateway.example", "google", "gemini-2.5-flash"),
    ],
)
def test_model_is_priced_by_its_vendor_or_maker(model, address, vendor, listed_as):
    rates = entry(vendor, listed_as).get_prices(MOMENT)
    assert list_price(model, address, USAGE) == worked_out(rates, input=1_000, output=200)
    assert list_price(model, address, TokenUsage()) == 0


@pytest.mark.parametrize(
    ("model", "address"),
    [
        ("gpt-oss-120b", GATEWAY),
        ("openai/gpt-oss-20b", ""),
        ("gpt-j-6b", GATEWAY),
        ("gemma-3-27b-it", GATEWAY),
        ("deepseek-chat", GATEWAY),
        ("qwen3-8b-claude-sonnet-4-5-distill", GATEWAY),
        ("claude-3-opus-distill-8b", GATEWAY),
        ("someone/claude-3-opus", GATEWAY),
        ("gemini-2.5-pro-qwen-distill", GATEWAY),
        ("gpt-oss-120b", "https://api.openai.com.example.net/v1"),
        ("gpt-oss-120b", "https://api.openai.com@example.net/v1"),
        ("phi-4", "https://gateway/mine.openai.azure.com"),
        ("phi-4", "https://mine.azure-api.net/v1"),
        ("kimi-k2.5", "https://api.moonshot.example.net/v1"),
        ("gemma-3-27b-it", "https://aiplatform.googleapis.com/v1/projects/p/endpoints/12"),
        ("whisper-1", OPENAI),
        ("no-such-model", OPENAI),
        ("", ""),
    ],
)
def test_open_or_unlisted_model_has_no_price(model, address):
    assert list_price(model, address, USAGE) is None
    assert list_price(model, address, TokenUsage()) is None


def test_own_deployment_on_modal_has_no_price():
    listed = next(each for each in vendors if each.id == "modal").models
    assert {list_price(each.id, "https://me--llm.modal.run/v1", USAGE) for each in listed} == {None}


def test_free_model_costs_zero():
    assert list_price("deepseek-r1:free", "https://openrouter.ai/api/v1", USAGE) == 0


def test_cache_reads_and_both_kinds_of_write_have_their_own_rates():
    usage = TokenUsage(10_000, 500, 4_000, 3_000, reasoning_tokens=100, cache_write_1h_tokens=1_000)
    rates = entry("anthropic", "claude-sonnet-4-5").get_prices(MOMENT)
    assert list_price("claude-sonnet-4-5", ANTHROPIC, usage) == worked_out(
        rates, input=3_000, cache_read=4_000, cache_write=2_000, cache_write_1h=1_000, output=500
    )


def test_long_context_takes_the_higher_tier():
    rates = entry("openai", "gpt-5.6-sol").get_prices(MOMENT)
    assert list_price("gpt-5.6-sol", OPENAI, TokenUsage(900_000, 10)) == worked_out(
        rates, is_long=True, input=900_000, output=10
    )


def test_service_tier_changes_the_price():
    rates = entry("openai", "gpt-5.6-sol").get_prices(MOMENT, {"service_tier": "flex"})
    flex = list_price("gpt-5.6-sol", OPENAI, USAGE, "flex")
    assert flex == worked_out(rates, input=1_000, output=200)
    assert flex < list_price("gpt-5.6-sol", OPENAI, USAGE, "default")


def test_price_changes_on_its_date_in_a_process_that_keeps_running(monkeypatch):
    before, after = entry("openai", "o3").prices[:2]
    assert isinstance(after.constraint, StartDateConstraint)
    day = datetime.combine(after.constraint.start_date, datetime.min.time(), UTC)
    for moment, dated in ((day - timedelta(seconds=1), before), (day, after)):
        monkeypatch.setattr(prices, "now", lambda moment=moment: moment)
        assert list_price("o3", OPENAI, USAGE) == worked_out(dated.prices, input=1_000, output=200)


@pytest.mark.parametrize(
    "usage",
    [
        TokenUsage(-5, 10),
        TokenUsage(10, 1, cached_tokens=50, cache_write_tokens=50),
        TokenUsage(10, 1, reasoning_tokens=50, cache_write_1h_tokens=70),
        TokenUsage(None, 10, float("nan"), float("inf"), "many"),
        TokenUsage(10**40, 10**40),
    ],
)
def test_odd_counts_still_give_a_price(usage):
    assert list_price("claude-sonnet-4-5", ANTHROPIC, usage) > 0


def test_data_is_imported_by_load_and_not_for_a_local_model():
    program = f"""
import sys
from thena_django import TokenUsage
from thena_django.providers import prices
assert prices.list_price("llama3", {GATEWAY!r}, TokenUsage(1, 1)) is None
assert "genai_prices" not in sys.modules
prices.load()
assert "genai_prices.data" in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
