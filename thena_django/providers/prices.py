"""Vendors' list prices, from the data that ships in the `genai-prices` package."""

import re
from decimal import Decimal
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from ..engine.events import now
from ..engine.provider import TokenUsage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo
    from genai_prices.types import Provider as Vendor

#: Models that only their maker serves, so that their name gives their price at any address.
_CLOSED_MODELS = {
    "openai": re.compile(r"((chat)?gpt-(\d|chat-|audio|realtime)|o\d)[a-z\d.-]*"),
    "anthropic": re.compile(r"claude-[a-z\d.@-]+"),
    "google": re.compile(r"gemini-[a-z\d.-]+"),
}
_MAKER_PREFIX = re.compile(r"^(openai|azure|anthropic|google|gemini|vertex_ai|models)/")
_VERSION_WORDS = {"latest", "preview", "exp"}
#: The data takes these for vendors, but what answers there is the site's own server or gateway.
_OWN_DEPLOYMENT = re.compile(
    r"https://[^/]+\.(modal\.(run|direct)|azure-api\.net|(azure)?databricks\.(com|net))/"
    r"|https://[^/]+\.googleapis\.com/.*/endpoints/(?!openapi(/|$))"
)


def load() -> None:
    """Import the data. It takes about half a second, so call this off the event loop."""
    # Pricing a call imports the rest of the package.
    list_price("gpt-5", "https://api.openai.com", TokenUsage(1, 1))


def list_price(
    model: str, base_url: str, usage: TokenUsage, service_tier: str = ""
) -> Decimal | None:
    """US dollars for a call made now, or None if the model has no list price at that address."""
    if (listing := _find_listing(model, base_url)) is None:
        return None
    vendor, entry = listing
    counts = _consistent_counts(usage)
    if not any(counts.values()):
        return Decimal(0)  # Also where the vendor has a fee for each request.
    context = {"service_tier": service_tier} if service_tier else None
    try:
        price = entry.calc_price(
            counts, vendor, genai_request_timestamp=now(), price_context=context
        )
    except (ValueError, ArithmeticError):
        return None  # An answer that was paid for must not be lost over its price.
    return price.total_price


@cache
def _vendors() -> "list[Vendor]":
    # Not the package's current snapshot, which other code may have replaced by a download.
    from genai_prices.data import providers

    return providers


@lru_cache(maxsize=1024)
def _find_listing(model: str, base_url: str) -> "tuple[Vendor, ModelInfo] | None":
    name = model.lower()
    bare_name = _MAKER_PREFIX.sub("", name)
    if (vendor := _vendor_at(base_url)) is None:
        return _find_closed_model(bare_name)
    entry = _find_entry(vendor, name) or _find_entry(vendor, bare_name)
    return (vendor, entry) if entry else None


def _vendor_at(base_url: str) -> "Vendor | None":
    try:
        parts = urlsplit(base_url)
    except ValueError:
        return None
    if parts.scheme != "https" or not parts.hostname:
        return None
    origin = f"https://{parts.hostname}"
    # With no dot, a path cannot pass for a part of the host.
    address = origin + (parts.path.replace(".", "_") or "/")
    if _OWN_DEPLOYMENT.match(address):
        return None
    for vendor in _vendors():
        # Most patterns have no end, and would also take api.openai.com.example.net.
        if found := re.match(vendor.api_pattern, address):
            rest_of_host = origin[found.end() :]
            if not rest_of_host or (found[0].endswith(".") and rest_of_host in ("ai", "cn")):
                return vendor
    return None


def _find_closed_model(name: str) -> "tuple[Vendor, ModelInfo] | None":
    for maker, pattern in _CLOSED_MODELS.items():
        if pattern.fullmatch(name):
            vendor = next(each for each in _vendors() if each.id == maker)
            # The data matches a name's start, so it takes "claude-3-opus-distill-8b" for Opus.
            entry = _find_entry(vendor, name)
            if entry and _words(name) <= _words(f"{entry.id} {entry.match}") | _VERSION_WORDS:
                return vendor, entry
    return None


def _words(text: str) -> set[str]:
    return set(re.findall("[a-z]+", text))


def _find_entry(vendor: "Vendor", name: str) -> "ModelInfo | None":
    if (entry := vendor.find_model(name, all_providers=_vendors())) is None:
        return None
    rates = {key for key, rate in vars(entry.get_prices(now())).items() if rate is not None}
    # No rate at all means free. A model that is sold by the hour or the page would only seem so.
    return entry if not rates or rates & {"input_mtok", "output_mtok"} else None


def _consistent_counts(usage: TokenUsage) -> dict[str, int]:
    """Return the counts with each whole grown to hold its parts, as the package demands."""
    read, written_1h = _count(usage.cached_tokens), _count(usage.cache_write_1h_tokens)
    written = max(_count(usage.cache_write_tokens), written_1h)
    reasoning = _count(usage.reasoning_tokens)
    return {
        "input_tokens": max(_count(usage.input_tokens), read + written),
        "cache_read_tokens": read,
        "cache_write_tokens": written,
        "cache_write_1h_tokens": written_1h,
        "output_tokens": max(_count(usage.output_tokens), reasoning),
        "output_reasoning_tokens": reasoning,
    }


def _count(value: Any) -> int:
    try:
        return max(int(value), 0)
    except (TypeError, ValueError, OverflowError):
        return 0
