"""Model back ends. Only this package knows a wire format."""

from .fallback import FallbackProvider
from .openai_provider import OpenAIProvider

__all__ = ["FallbackProvider", "OpenAIProvider"]
