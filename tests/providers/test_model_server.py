"""Other tests rely on the server to refuse a bad history, so its refusals are tested here."""

import pytest

from tests.support.model_server import ModelServer, call, find_problems
from thena_django import ChatMessage, ChatRequest, ProviderError

from .helpers import ask

USER = {"role": "user", "content": "Hi"}
RESULT = {"role": "tool", "content": "Done", "tool_call_id": "a"}


def asking(arguments="{}"):
    return {"role": "assistant", "tool_calls": [call("book", arguments) | {"id": "a"}]}


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([USER, {"role": "system", "content": "Late"}], "system message that is not first"),
        ([USER, asking()], "'a' has no result"),
        ([USER, asking(), USER], "'a' has no result"),
        ([USER, asking(), RESULT, RESULT], "result with no call"),
        ([USER, asking('{"slot": 4'), RESULT], "not a JSON object"),
        ([USER, {"role": "assistant", "content": " "}, USER], "empty assistant message"),
    ],
)
def test_a_bad_history_is_found(messages, expected):
    [problem] = find_problems({"model": "small", "messages": messages})
    assert expected in problem


@pytest.mark.usefixtures("server")
async def test_a_bad_request_is_refused_and_recorded():
    orphan = ChatRequest((ChatMessage("tool", "Done", tool_call_id="a"),))
    with ModelServer("Hi") as strict, pytest.raises(ProviderError, match="HTTP 400"):
        await ask(strict, orphan)
    assert len(strict.invalid_requests) == 1
