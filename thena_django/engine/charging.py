"""What a call to a model counts for, in tokens and in dollars."""

from collections.abc import Mapping
from decimal import Decimal

from .bounding import length_of
from .chat import ChatRequest, ChatResponse, Price, Provider, TokenUsage
from .messages import ChatMessage

CHARACTERS_PER_TOKEN = 4


def unpriced_models(provider: Provider, prices: Mapping[str, object]) -> list[str]:
    return [model for model in provider.models if model not in prices]


def charge_for(
    request: ChatRequest, response: ChatResponse, provider: Provider, prices: Mapping[str, Price]
) -> tuple[TokenUsage, Decimal]:
    usage = response.usage or _estimate(request, response)
    # A server may answer under a name that nobody priced, and the call must not count as free.
    is_known = response.model in prices or response.model in provider.models
    price = prices.get(response.model if is_known else provider.model)
    return usage, price.of(usage) if price else Decimal()


def _estimate(request: ChatRequest, response: ChatResponse) -> TokenUsage:
    """For servers that report no usage, where a limit on tokens would otherwise never fire."""

    def size(message: ChatMessage) -> int:
        return length_of(message) // CHARACTERS_PER_TOKEN + 1

    answer = ChatMessage("assistant", response.text, response.tool_calls)
    return TokenUsage(sum(map(size, request.messages)), size(answer))
