"""Replays what real services sent, from the folder that THENA_VENDOR_SAMPLES names.

A `.sse` or `.json` file is one response. A `.yaml` file is a cassette: requests that the service
accepted, each with its response. What is expected is read from the file, by other means than
the providers use.
"""

import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from tests.support.backends import Backends
from tests.support.model_server import FORMATS, Reply
from tests.support.wire.signatures import Seal
from thena_django import ChatMessage, ChatRequest, ProviderError, TokenUsage, ToolSpec

from .helpers import HELLO, Sink

FOLDER = os.environ.get("THENA_VENDOR_SAMPLES")
pytestmark = pytest.mark.skipif(
    not FOLDER, reason="THENA_VENDOR_SAMPLES does not name a folder of recorded responses."
)
FILES = sorted(Path(FOLDER).iterdir()) if FOLDER else []
CASSETTES = [each for each in FILES if each.suffix == ".yaml"]
SEALED = ("signature", "data", "encrypted_content")


def each_of(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.name)


@pytest.fixture
def serve():
    """Starts a server of the format that a file's name begins with."""
    apis = {"anthropic": "messages", "responses": "responses"}
    with Backends() as backends:
        yield lambda path: backends(api=apis.get(path.name.split("-")[0], "chat"))


def exchanges(path):
    """Each request's body, if it was recorded, and the response: an object, or a stream's text."""
    if path.suffix != ".yaml":
        text = path.read_text()
        return [(None, json.loads(text) if path.suffix == ".json" else text)]
    return [
        (
            each["request"]["parsed_body"],
            each["response"].get("parsed_body") or each["response"]["body"]["string"],
        )
        for each in yaml.safe_load(path.read_text())["interactions"]
    ]


def replay(response):
    if isinstance(response, dict):
        return Reply(body=response, status=400 if response.get("error") else 200)
    # In small pieces, so that events are split between reads.
    raw = response.encode()
    return Reply(chunks=[raw[start : start + 701] for start in range(0, len(raw), 701)])


def events_in(response):
    if isinstance(response, dict):
        return [response]
    return [json.loads(line[5:]) for line in response.splitlines() if line.startswith("data: {")]


def found(value, *keys):
    """Every string under one of these keys, however deep."""
    if isinstance(value, list):
        return [text for each in value for text in found(each, *keys)]
    if not isinstance(value, dict):
        return []
    own = [value[key] for key in keys if value.get(key) and isinstance(value[key], str)]
    return own + found(list(value.values()), *keys)


def expected_of_chat(events):
    choices = [choice for event in events for choice in event["choices"]]
    usage = events[-1]["usage"]
    names = found(choices, "name")
    return {
        "text": "".join(found(choices, "content")),
        "reasoning": "".join(found(choices, "reasoning_content")),
        "calls": [(name, json.loads("".join(found(choices, "arguments")))) for name in names],
        "finish_reason": "tool_calls" if names else "stop",
        "usage": TokenUsage(
            input_tokens=usage["prompt_tokens"],
            output_tokens=usage["completion_tokens"],
            cached_tokens=usage["prompt_tokens_details"]["cached_tokens"],
            reasoning_tokens=usage["completion_tokens_details"]["reasoning_tokens"],
        ),
    }


def expected_of_responses(events):
    response = events[-1].get("response", events[-1])
    output, usage = response["output"], response["usage"]
    asides = [each for each in output if each.get("phase") == "commentary"]
    answers = [each for each in output if each["type"] == "message" and each not in asides]
    made = [each for each in output if each["type"] == "function_call"]
    return {
        "text": "".join(found(answers, "text")),
        "reasoning": "".join(found([e.get("summary") for e in output] + asides, "text")),
        "calls": [(each["name"], json.loads(each["arguments"])) for each in made],
        "finish_reason": "tool_calls" if made else "stop",
        "usage": TokenUsage(
            input_tokens=usage["input_tokens"],
            output_tokens=usage["output_tokens"],
            cached_tokens=usage["input_tokens_details"]["cached_tokens"],
            reasoning_tokens=usage["output_tokens_details"]["reasoning_tokens"],
        ),
    }


def expected_of_messages(events):
    blocks = events[0].get("content") or [each.get("content_block", {}) for each in events]
    usage = [each["usage"] for each in events if "usage" in each][-1]
    read, written = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
    reasons = {"end_turn": "stop", "tool_use": "tool_calls", "refusal": "content_filter"}
    return {
        "text": "".join(found(events, "text")),
        "reasoning": "".join(found(events, "thinking")),
        "calls": [(each["name"], each["input"]) for each in blocks if "input" in each],
        "finish_reason": reasons[found(events, "stop_reason")[-1]],
        "usage": TokenUsage(
            input_tokens=usage["input_tokens"] + read + written,
            output_tokens=usage["output_tokens"],
            cached_tokens=read,
            cache_write_tokens=written,
        ),
    }


EXPECTED = {
    "chat": expected_of_chat,
    "responses": expected_of_responses,
    "messages": expected_of_messages,
}


def without_spaces(text):
    return "".join(text.split())


@each_of(FILES)
async def test_a_recorded_response_is_read(serve, path):
    server = serve(path)
    for _, recorded in exchanges(path):
        server.respond = lambda request, recorded=recorded: replay(recorded)
        provider, sink = server.provider(stream=isinstance(recorded, str)), Sink()
        events = events_in(recorded)
        errors = [each["error"] for each in events if each.get("error")]
        if errors and errors[0]["code"] == "tool_use_failed":
            # The agent is to tell the model what was wrong with it.
            [made] = (await provider.chat(HELLO, sink)).tool_calls
            written = json.loads(errors[0]["failed_generation"])
            assert (made.name, made.arguments) == (written["name"], written["arguments"])
            continue
        if errors:
            with pytest.raises(ProviderError) as raised:
                await provider.chat(HELLO, sink)
            assert errors[0]["message"][:60] in str(raised.value)
            assert len(server.requests) == 1
            continue
        expected, response = EXPECTED[server.api](events), await provider.chat(HELLO, sink)
        assert {
            "text": response.text,
            "reasoning": without_spaces(response.reasoning.text if response.reasoning else ""),
            "calls": [(each.name, each.arguments) for each in response.tool_calls],
            "finish_reason": response.finish_reason,
            "usage": response.usage,
        } == expected | {"reasoning": without_spaces(expected["reasoning"])}
        assert sink.text == response.text


def trust(server, recorded):
    server.seals.update({token: Seal() for token in found(recorded, *SEALED)})


@each_of(CASSETTES)
def test_the_test_server_accepts_what_the_real_one_did(serve, path):
    server = serve(path)
    for body, _ in exchanges(path):
        trust(server, body)
        assert list(FORMATS[server.api].check(body, {"anthropic-version": "1"}, server.seals)) == []


def with_answer(request, response, results):
    answer = ChatMessage(
        "assistant", response.text, response.tool_calls, reasoning=response.reasoning
    )
    replies = [
        ChatMessage("tool", result, tool_call_id=each.id, name=each.name)
        for each, result in zip(response.tool_calls, results, strict=False)
    ]
    messages = (*request.messages, answer, *(replies or [ChatMessage("user", results[0])]))
    return replace(request, messages=messages)


def substance(body):
    """What a request says after its first message, without what a client is free to choose."""
    if "messages" in body:
        items = [
            block | {"role": message["role"]}
            for message in body["messages"][1:]
            for block in message["content"]
        ]
    else:
        items = body["input"][1:]
    free = {"cache_control", "is_error"} if "messages" in body else {"id", "call_id", "status"}
    readers = {"arguments": json.loads, "content": plain_text}
    return [
        {key: readers.get(key, lambda same: same)(item[key]) for key in item.keys() - free}
        for item in items
    ]


def plain_text(content):
    return content if isinstance(content, str) else "".join(found(content, "text"))


@each_of([each for each in CASSETTES if len(exchanges(each)) == 2])
async def test_our_second_request_says_what_the_accepted_one_did(serve, path):
    (first, answer), (second, last) = exchanges(path)
    server = serve(path)
    trust(server, second)
    server.script(replay(answer), replay(last))
    provider = server.provider(stream=first["stream"])
    tools = tuple(
        ToolSpec(each["name"], "", each.get("parameters") or each["input_schema"])
        for each in first.get("tools", [])
    )
    request = ChatRequest(HELLO.messages, tools)
    results = found(substance(second), "output", "content") or found(second, "text")[-1:]
    await provider.chat(with_answer(request, await provider.chat(request, Sink()), results), Sink())
    assert substance(server.requests[1].body) == substance(second)


def is_one_answer(path):
    [(_, recorded), *others] = exchanges(path)
    return not others and not any(each.get("error") for each in events_in(recorded))


@each_of([each for each in FILES if is_one_answer(each)])
async def test_a_recorded_answer_goes_back_with_its_reasoning_as_it_came(serve, path):
    [(_, recorded)] = exchanges(path)
    events, server = events_in(recorded), serve(path)
    trust(server, events)
    server.script(replay(recorded), "Good.")
    provider = server.provider()
    await provider.chat(with_answer(HELLO, await provider.chat(HELLO, Sink()), ["Ok"]), Sink())
    sent = server.requests[1].body
    assert found(sent, *SEALED) == found(events, *SEALED)
    for key in ("thinking", "reasoning_content"):
        assert "".join(found(sent, key)) == "".join(found(events, key))
