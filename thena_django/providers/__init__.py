"""Model back ends. Only this package knows a wire format."""

from .anthropic_provider import AnthropicProvider
from .fallback import FallbackProvider
from .openai_provider import OpenAIProvider

__all__ = ["AnthropicProvider", "FallbackProvider", "OpenAIProvider"]
