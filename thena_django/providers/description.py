"""What can be told of a provider without calling it: whose it is, where, and how it samples."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from ..engine.provider import Provider
from .anthropic_provider import AnthropicProvider
from .openai_provider import OpenAIProvider

#: By domain. The names are OpenTelemetry's.
_VENDORS = {
    "anthropic.com": "anthropic",
    "openai.azure.com": "azure.ai.openai",
    "services.ai.azure.com": "azure.ai.inference",
    "cohere.ai": "cohere",
    "deepseek.com": "deepseek",
    "generativelanguage.googleapis.com": "gcp.gemini",
    "aiplatform.googleapis.com": "gcp.vertex_ai",
    "groq.com": "groq",
    "mistral.ai": "mistral",
    "moonshot.ai": "moonshot_ai",
    "perplexity.ai": "perplexity",
    "x.ai": "x_ai",
}


@dataclass(frozen=True)
class Description:
    #: At an unknown address, the maker of the wire format. For a site's own provider, its class.
    vendor: str
    host: str | None = None
    port: int | None = None
    options: dict[str, Any] = field(default_factory=dict, repr=False)


def describe(provider: Provider) -> Description:
    if not isinstance(provider, OpenAIProvider | AnthropicProvider):
        return Description(type(provider).__name__)
    vendor = "openai" if isinstance(provider, OpenAIProvider) else "anthropic"
    try:
        url = urlsplit(provider._connection.base_url)
        host, port = url.hostname, url.port or {"http": 80, "https": 443}.get(url.scheme)
    except ValueError:  # The call is about to fail, and to say why.
        host = port = None
    known = (name for domain, name in _VENDORS.items() if f".{host}".endswith(f".{domain}"))
    return Description(next(known, vendor), host, port, provider._options)
