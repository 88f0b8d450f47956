"""Site-wide layers around every model call and tool call."""

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, Protocol, overload

from ..messages import ToolCall, ToolResult
from ..provider import ChatRequest, ChatResponse
from ..state.user_code import only_our_cancellation
from ..support.tasks import OrdinaryErrors

Handler = Callable[[Any], Awaitable[Any]]

# The layers are built once, so the innermost call has to reach it by another way.
_innermost: ContextVar[Handler] = ContextVar("innermost")


class GetResponse(Protocol):
    @overload
    async def __call__(self, request: ChatRequest, /) -> ChatResponse: ...
    @overload
    async def __call__(self, request: ToolCall, /) -> ToolResult: ...


class Middleware:
    """A base class that tells the two kinds of call apart. Override either method."""

    def __init__(self, get_response: GetResponse) -> None:
        self.get_response = get_response

    async def __call__(self, request: ChatRequest | ToolCall) -> ChatResponse | ToolResult:
        if isinstance(request, ToolCall):
            return await self.tool_call(request)
        return await self.model_call(request)

    async def model_call(self, request: ChatRequest) -> ChatResponse:
        """Around each call to a model, a summary's included."""
        return await self.get_response(request)

    async def tool_call(self, call: ToolCall) -> ToolResult:
        """Around each tool, as it is about to run: after `before_tool` and any approval."""
        return await self.get_response(call)


async def call_innermost(request: Any) -> Any:
    """The innermost `get_response`."""
    return await _innermost.get()(request)


async def call_through(layers: Handler, request: Any, innermost: Handler, expected: type) -> Any:
    token = _innermost.set(innermost)
    try:
        with OrdinaryErrors(), only_our_cancellation():
            response = await layers(request)
    finally:
        _innermost.reset(token)
    if not isinstance(response, expected):
        raise TypeError(
            f"A middleware or provider answered a {type(request).__name__} with "
            f"{type(response).__name__}, not {expected.__name__}."
        )
    return response
