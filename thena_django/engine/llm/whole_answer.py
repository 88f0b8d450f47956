"""Keeps an answer that was cut or filtered from passing for a finished one.

It is asked for again and not continued: a model may repeat itself or change its mind at the seam,
and the joined text would then be one that it never wrote.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..errors import IncompleteAnswer
from ..messages import ChatMessage
from ..provider import ChatRequest, ChatResponse, Provider, TextSink
from .cost import charged_chat, note_for_staff
from .text_calls.reader import rescue_calls

#: Each may cost as much as the longest answer that the model can give.
MAX_ATTEMPTS = 2
#: Servers differ in which tokens they count, so an answer this near to a limit was cut by it.
NEAR_LIMIT = 64
LIMIT_OPTIONS = ("max_output_tokens", "max_completion_tokens", "max_tokens", "n_predict")
BE_BRIEF = (
    "[Note, not from the user]\nYour answer was too long, and nobody has seen it. "
    "Think less, and give a whole answer that is much shorter."
)


async def whole_answer(provider: Provider, request: ChatRequest, sink: TextSink) -> ChatResponse:
    """Ask for an answer that is finished, or that the site's own token limit cut."""
    attempts = 0
    while True:
        attempts += 1
        response = await charged_chat(provider, request, sink)
        reason = response.finish_reason
        if reason != "content_filter" and (reason != "length" or _ends_in_call(request, response)):
            return response
        limit = _limit_reached(provider, request, response) if reason == "length" else None
        if limit and response.text.strip():
            return replace(response, token_limit=limit)
        sink.reset()
        if attempts == MAX_ATTEMPTS:
            message = _describe(response.model or provider.model, response, limit)
            raise IncompleteAnswer(message, text=response.text)
        note_for_staff("asked_again_after", reason)
        if reason == "length":
            request = replace(request, messages=(*request.messages, ChatMessage("user", BE_BRIEF)))


def token_limit_in(options: Mapping[str, Any]) -> int | None:
    limits = (options.get(name) for name in LIMIT_OPTIONS)
    return min((each for each in limits if isinstance(each, int) and each > 0), default=None)


def pop_token_limit(options: dict[str, Any]) -> int | None:
    """Take the limit out of `options`, under whichever names it has there."""
    return token_limit_in({name: options.pop(name, None) for name in LIMIT_OPTIONS})


def _ends_in_call(request: ChatRequest, response: ChatResponse) -> bool:
    """Whether the answer that was cut ends in a tool call.

    A call that was cut is marked as malformed: it does not run, and the model is told so.
    """
    if response.tool_calls:
        return True
    _, written = rescue_calls(response.text, [tool.name for tool in request.tools])
    return bool(request.tools and written) and written[-1].malformed_arguments is not None


def _limit_reached(provider: Provider, request: ChatRequest, response: ChatResponse) -> int | None:
    """The site's limit, unless there is none or the server's own came first."""
    limit = response.token_limit or token_limit_in(request.options)
    # A provider class may know nothing of `token_limit`, and keep its option as an attribute.
    limit = limit or token_limit_in({name: getattr(provider, name, 0) for name in LIMIT_OPTIONS})
    if limit and response.usage and response.usage.output_tokens < limit * 0.9 - NEAR_LIMIT:
        return None
    return limit


def _describe(model: str, response: ChatResponse, limit: int | None) -> str:
    gave_none = f"The model {model!r} gave no whole answer in {MAX_ATTEMPTS} attempts"
    if response.finish_reason == "content_filter":
        return f"{gave_none}: the server's content filter stopped it."
    if response.text.strip():
        return (
            f"{gave_none}: it reached the server's limit on length. Raise max_tokens, "
            "or the size of the context on a server of your own."
        )
    tokens = f"the limit of {limit:,} tokens" if limit else "its tokens"
    return (
        f"{gave_none}: it used up {tokens} before it wrote any text, as reasoning may. "
        "Raise max_tokens, or lower the reasoning effort."
    )
