import asyncio
import re
from collections.abc import Callable

from thena_django import ChatRequest, ChatResponse, Provider, ProviderError, TextSink, ToolCall

from . import leaflet, reception
from .dialogue import Answer, Dialogue

#: Who answers, by the agent's name.
ROLES: dict[str, Callable[[Dialogue], Answer]] = {
    "Receptionist": reception.answer,
    "Planner": leaflet.plan,
    "Writer": leaflet.write,
    "SafetyReviewer": leaflet.review_safety,
    "ClarityReviewer": leaflet.review_clarity,
    "Publisher": leaflet.latest_draft,
}
#: Text that nobody watches is not worth the whole wait.
UNWATCHED_SPEED = 8
WATCHED = (reception.answer, leaflet.latest_draft)


class StandInModel(Provider):
    """Like a model, it knows only the request, and acts only through the agent's tools."""

    model = "stand-in"

    def __init__(self, seconds_per_word: float = 0) -> None:
        self._seconds_per_word = seconds_per_word

    async def chat(self, request: ChatRequest, sink: TextSink) -> ChatResponse:
        if (role := ROLES.get(request.agent)) is None:
            raise ProviderError(
                f"The stand-in model has no rules for the agent {request.agent}. "
                f"Add them to ROLES in {__name__}, or set OPENAI_API_KEY or OPENAI_BASE_URL."
            )
        answer = role(Dialogue(request))
        pause = self._seconds_per_word / (1 if role in WATCHED else UNWATCHED_SPEED)
        if isinstance(answer, ToolCall):
            await asyncio.sleep(3 * pause)
            return ChatResponse(tool_calls=(answer,), finish_reason="tool_calls")
        for word in re.findall(r"\s*\S+", answer):
            await asyncio.sleep(pause)
            sink.write(word)
        return ChatResponse(answer)
