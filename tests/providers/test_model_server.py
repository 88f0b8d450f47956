"""Other tests rely on the server to refuse a bad history, so its refusals are tested here."""

import base64
import json
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import anthropic
import openai
import pytest
from anthropic.types import Message, RawMessageStreamEvent
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from tests.support.backends import PNG
from tests.support.model_server import FORMATS, ModelServer, Reply, call, find_problems, http_error
from tests.support.wire.vendors import FILTERED_WORD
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
    assert strict.invalid_requests
    assert (len(strict.invalid_requests), strict.accepted) == (len(strict.requests), [])


FULL = Reply(
    "Let me book.",
    [call("book", slot_id=4)],
    usage=(100, 20),
    reasoning="Four is free.",
    cached_tokens=60,
    cache_write_tokens=30,
    reasoning_tokens=7,
)
ASKING = {
    "chat": {"messages": [USER]},
    "responses": {"input": [USER], "store": False},
    "messages": {"messages": [USER], "max_tokens": 100},
}


def post(server, api, **fields):
    """The status and the text of the answer."""
    body = json.dumps({"model": "m"} | ASKING[api] | fields).encode()
    url = server.base_url.removesuffix("/v1") + FORMATS[api].PATH
    try:
        answer = urlopen(Request(url, body, {"anthropic-version": "2023-06-01"}), timeout=20)
    except HTTPError as error:
        answer = error
    with answer:
        return answer.status, answer.read().decode()


@pytest.mark.parametrize(
    ("api", "whole", "event", "streaming"),
    [
        ("chat", ChatCompletion, ChatCompletionChunk, {"stream_options": {"include_usage": True}}),
        ("responses", Response, ResponseStreamEvent, {"reasoning": {"summary": "auto"}}),
        ("messages", Message, RawMessageStreamEvent, {}),
    ],
    ids=list(FORMATS),
)
def test_answers_fit_the_types_of_the_vendors_sdks(api, whole, event, streaming):
    events = TypeAdapter(event)
    for reply in (FULL, Reply("Take two", finish_reason="length")):
        with ModelServer(reply, reply) as server:
            whole.model_validate_json(post(server, api)[1])
            lines = post(server, api, stream=True, **streaming)[1].splitlines()
        data = [line[6:] for line in lines if line.startswith("data: {") and '"ping"' not in line]
        assert len([events.validate_json(each) for each in data]) > 3


def test_the_openai_sdk_assembles_a_chat_stream():
    with (
        ModelServer(FULL) as server,
        openai.OpenAI(base_url=server.base_url, api_key="k") as client,
        client.chat.completions.stream(model="m", messages=[USER]) as stream,
    ):
        message = stream.get_final_completion().choices[0].message
    assert (message.content, message.reasoning_content) == (FULL.text, FULL.reasoning)
    assert message.tool_calls[0].function.arguments == '{"slot_id": 4}'


def test_the_openai_sdk_assembles_a_responses_stream_and_may_send_it_back():
    with (
        ModelServer(FULL, "Booked.") as server,
        openai.OpenAI(base_url=server.base_url, api_key="k") as client,
    ):
        with client.responses.stream(model="m", input=[USER]) as stream:
            first = stream.get_final_response()
        items = [each.to_dict(warnings=False) for each in first.output]
        del items[2]["parsed_arguments"]
        result = {"type": "function_call_output", "call_id": items[2]["call_id"], "output": "Ok"}
        second = client.responses.create(model="m", input=[USER, *items, result])
    assert (first.output_text, second.output_text) == (FULL.text, "Booked.")
    assert server.accepted[1].transcript == TRANSCRIPT


def test_the_anthropic_sdk_assembles_a_stream_and_may_send_it_back():
    with (
        ModelServer(FULL, "Booked.", http_error(429), vendor="claude") as server,
        anthropic.Anthropic(base_url=server.base_url[:-3], api_key="k", max_retries=0) as client,
    ):
        with client.messages.stream(model="m", max_tokens=9, messages=[USER]) as stream:
            first = stream.get_final_message()
        result = {"type": "tool_result", "tool_use_id": first.content[2].id, "content": "Ok"}
        turns = [{"role": "assistant", "content": first.content}, USER | {"content": [result]}]
        second = client.messages.create(model="m", max_tokens=9, messages=[USER, *turns])
        with pytest.raises(anthropic.RateLimitError, match="rate_limit_error"):
            client.messages.create(model="m", max_tokens=9, messages=[USER])
    assert (first.usage.input_tokens, second.content[0].text) == (10, "Booked.")
    assert server.accepted[1].transcript == TRANSCRIPT


TRANSCRIPT = [
    ("user", "Hi"),
    ("reasoning", "Four is free."),
    ("assistant", "Let me book."),
    ("call", "book", {"slot_id": 4}),
    ("result", "Ok"),
]
OPEN = {"type": "object", "properties": {"a": {"type": "integer"}}}
CALL = {"type": "function_call", "call_id": "a", "name": "book", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "a", "output": "Ok"}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": []}
USE = {"type": "tool_use", "id": "a", "name": "book", "input": {}}
USED = {"type": "tool_result", "tool_use_id": "a"}
TEXT = {"type": "text", "text": "Hi"}
CALLED = {"messages": [USER, asking(), RESULT], "tools": [{"function": {"name": "book"}}]}
REASONED = {"messages": [USER, asking() | {"reasoning_content": "Hm"}, RESULT]}
LOOSE = {"response_format": {"type": "json_schema", "json_schema": {"name": "a", "schema": OPEN}}}


def turns(*contents):
    roles = ("user", "assistant") * len(contents)
    return {"messages": [{"role": r, "content": c} for r, c in zip(roles, contents, strict=False)]}


def png_as(media_type):
    source = {"type": "base64", "media_type": media_type, "data": base64.b64encode(PNG).decode()}
    return {"type": "image", "source": source}


@pytest.mark.parametrize(
    ("api", "fields", "expected"),
    [
        ("responses", {"max_tokens": 20}, "Unknown parameter: 'max_tokens'"),
        ("responses", {"max_output_tokens": 1}, "Expected a value >= 16"),
        ("responses", {"input": [USER, CALL]}, "No tool output found"),
        ("responses", {"input": [USER, OUTPUT]}, "No tool call found"),
        ("responses", {"input": [CALL | {"call_id": "a" * 65}]}, "maximum length 64"),
        ("responses", {"input": [THOUGHT, CALL, OUTPUT]}, "Items are not persisted"),
        ("responses", {"input": [THOUGHT | {"encrypted_content": "x"}]}, "could not be verified"),
        ("responses", {"input": [USER | {"content": [TEXT]}]}, "Invalid value: 'text'"),
        ("messages", {"seed": 1}, "seed: Extra inputs"),
        ("messages", turns(" "), "non-whitespace"),
        ("messages", turns("Hi", [USE], [TEXT, USED]), "without `tool_result` blocks"),
        ("messages", turns("Hi", "Yes?", [USED]), "unexpected `tool_use_id`"),
        ("messages", turns("Hi", [USE | {"id": "a.b"}]), "should match pattern"),
        ("messages", turns([TEXT | {"cache_control": {"type": "ephemeral"}}] * 5), "Found 5"),
        (
            "messages",
            turns("Hi", [{"type": "thinking", "thinking": "", "signature": "x"}], "Hi"),
            "Invalid `signature`",
        ),
    ],
)
def test_what_no_client_should_send_is_invalid(api, fields, expected):
    with ModelServer("Hi") as server:
        status, text = post(server, api, **fields)
    assert status in (400, 404) and expected in text
    assert (len(server.invalid_requests), server.refusals, server.accepted) == (1, [], [])


@pytest.mark.parametrize(
    ("vendor", "api", "fields", "expected"),
    [
        ("openai", "chat", CALLED, "use /v1/responses"),
        ("openai", "chat", {"max_tokens": 5}, "max_completion_tokens"),
        ("responses-only", "chat", {}, "only supported in v1/responses"),
        ("azure", "chat", turns(FILTERED_WORD), "content_filter"),
        ("deepseek", "chat", CALLED, "must be passed back"),
        ("kimi", "chat", CALLED, "reasoning_content is missing"),
        ("gemini", "chat", CALLED, "missing a thought_signature"),
        ("gemini", "responses", {}, "Not Found"),
        ("mistral", "chat", CALLED, "with a length of 9"),
        ("mistral", "chat", REASONED, "extra_forbidden"),
        ("groq", "chat", REASONED, "'reasoning_content' is unsupported"),
        ("cerebras", "chat", REASONED, "wrong_api_format"),
        ("openrouter", "chat", {"messages": [USER | {"reasoning_details": [TEXT]}]}, "signature"),
        ("vllm-template", "chat", {"messages": [USER | {"role": "system"}]}, "System role"),
        ("vllm-template", "chat", {"messages": [USER, USER]}, "must alternate"),
        ("llama.cpp-template", "chat", {"messages": [USER, asking(), RESULT, USER]}, "alternate"),
        ("no-json-schema", "chat", LOOSE, "does not support response format"),
        ("demands-strict", "chat", LOOSE, "strict: Input should be True"),
        ("claude", "messages", {"temperature": 0}, "deprecated"),
        ("claude", "messages", turns("Hi", "Yes"), "prefill"),
        ("claude", "messages", turns([png_as("image/jpeg")]), "does not match"),
        (
            "claude",
            "messages",
            {"output_config": {"format": {"type": "json_schema", "schema": OPEN}}},
            "explicitly set to false",
        ),
        (
            "claude-older",
            "messages",
            turns("Hi", [USE], [USED]) | {"thinking": {"type": "enabled"}},
            "Expected `thinking`",
        ),
    ],
)
def test_what_a_vendor_refuses_is_listed_apart(vendor, api, fields, expected):
    with ModelServer("Hi", vendor=vendor) as server:
        status, text = post(server, api, **fields)
    assert status >= 400 and expected in text
    assert (server.invalid_requests, len(server.refusals), server.accepted) == ([], 1, [])


def test_reasoning_and_the_items_written_with_it_need_each_other():
    with ModelServer(Reply("Yes", reasoning="Hm")) as server:
        thought, message = json.loads(post(server, "responses")[1])["output"]
        alone = post(server, "responses", input=[USER, thought, USER])[1]
        bereft = post(server, "responses", input=[USER, message, USER])[1]
    assert "without its required following item" in alone
    assert "without its required 'reasoning' item" in bereft


def test_thinking_is_bound_to_the_history_that_led_to_it():
    with ModelServer(Reply("Yes", reasoning="Hm"), "Yes", vendor="claude") as server:
        content = json.loads(post(server, "messages")[1])["content"]
        edited = post(server, "messages", **turns("Hello", content, "And?"))
        kept = post(server, "messages", **turns([TEXT], content, "And?"))
    assert "bound to a different conversation" in edited[1]
    assert kept[0] == 200
