import json
from dataclasses import replace

import pytest

from tests.support.model_server import Reply, call, calls
from thena_django import ChatMessage, ChatRequest, ProviderError, ToolCall
from thena_django.providers.guard import RealModelForbidden, real_models

from .helpers import BOOK, HELLO, KEY, ask, provider_for

SCHEMA = {"type": "object", "properties": {"day": {"type": "string"}}}


async def body_sent(server, request=HELLO, **options):
    server.script("ok")
    await ask(server, request, **options)
    return server.requests[-1].body


def after(tool_call):
    return ChatRequest(
        (
            *HELLO.messages,
            ChatMessage("assistant", "", (tool_call,), name="Receptionist"),
            ChatMessage("tool", "Done", tool_call_id=tool_call.id, name="book"),
        ),
        tools=(BOOK,),
    )


async def test_a_plain_request_holds_nothing_that_was_not_asked_for(server):
    assert await body_sent(server, stream=False) == {
        "model": "small",
        "messages": [{"role": "user", "content": "Hello"}],
        "stream": False,
    }


async def test_tools_calls_and_results_are_sent_without_their_authors_names(server):
    body = await body_sent(server, after(ToolCall("book", {"slot": 4}, "a")))

    function = {"name": "book", "arguments": '{"slot": 4}'}
    assert body["messages"][1:] == [
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "a", "type": "function", "function": function}],
        },
        {"role": "tool", "content": "Done", "tool_call_id": "a"},
    ]
    spec = {"name": "book", "description": "Book a slot.", "parameters": BOOK.parameters}
    assert body["tools"] == [{"type": "function", "function": spec}]


async def test_a_call_that_was_cut_goes_back_as_valid_json(server, stream):
    server.script(calls(call("book", '{"slot": 4'), finish_reason="length"))
    [cut] = (await ask(server, stream=stream)).tool_calls

    body = await body_sent(server, after(cut))

    assert body["messages"][1]["tool_calls"][0]["function"]["arguments"] == "{}"


async def test_a_vendors_fields_on_a_call_go_back_unchanged(server, stream):
    signed = call("book", slot=4) | {"extra_content": {"google": {"thought_signature": "c2ln"}}}
    signed["function"]["checksum"] = 7
    server.script(calls(signed))
    [received] = (await ask(server, stream=stream)).tool_calls

    body = await body_sent(server, after(received))

    assert body["messages"][1]["tool_calls"] == [signed]


async def test_text_that_utf8_cannot_hold_is_cleaned(server):
    body = await body_sent(server, ChatRequest((ChatMessage("user", "a\x00b\ud83d ç"),)))
    assert body["messages"][0]["content"] == "ab\ufffd ç"


async def test_arguments_that_json_cannot_hold_are_sent_as_text(server):
    body = await body_sent(server, after(ToolCall("book", {"slot": float("nan")}, "a")))
    arguments = body["messages"][1]["tool_calls"][0]["function"]["arguments"]
    assert json.loads(arguments) == {"slot": "nan"}


async def test_an_agents_options_override_the_providers(server):
    request = replace(HELLO, options={"temperature": 0, "top_k": 5, "seed": None})
    body = await body_sent(
        server, request, temperature=1, seed=3, max_tokens=9, extra_body={"top_k": 1, "min_p": 0.1}
    )
    assert (body["temperature"], body["top_k"], body["max_tokens"]) == (0, 5, 9)
    assert body["min_p"] == 0.1
    assert "seed" not in body


async def test_usage_is_asked_for_unless_the_field_is_taken_out(server):
    assert (await body_sent(server))["stream_options"] == {"include_usage": True}
    assert "stream_options" not in await body_sent(server, extra_body={"stream_options": None})


async def test_options_about_tools_are_sent_only_with_tools(server):
    options = {"parallel_tool_calls": False, "extra_body": {"tool_choice": "auto"}}
    names = {"parallel_tool_calls", "tool_choice"}
    assert names <= set(await body_sent(server, replace(HELLO, tools=(BOOK,)), **options))
    assert not names & set(await body_sent(server, **options))


async def test_an_option_cannot_swap_the_priced_model_for_another(server):
    with pytest.raises(ProviderError, match="'model' cannot be set"):
        await ask(server, replace(HELLO, options={"model": "large"}))
    assert server.requests == []


async def test_an_output_schema_is_sent_as_the_response_format(server):
    body = await body_sent(server, replace(HELLO, output_schema=SCHEMA))
    assert body["response_format"] == {
        "type": "json_schema",
        "json_schema": {"name": "answer", "schema": SCHEMA},
    }


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({"tools": (BOOK,)}, {}),
        ({}, {"send_response_format": False}),
        ({"output_schema": {"type": "array"}}, {}),
    ],
    ids=["with tools", "turned off", "not an object"],
)
async def test_the_response_format_is_left_out(server, changes, options):
    request = replace(HELLO, **{"output_schema": SCHEMA} | changes)
    assert "response_format" not in await body_sent(server, request, **options)


async def test_the_key_extra_headers_and_the_query_of_the_base_url_are_sent(server):
    url = f"{server.base_url}/?api-version=1"
    await body_sent(server, base_url=url, api_key=f"{KEY}\n", extra_headers={"X-Title": "Clinic"})

    [request] = server.requests
    assert request.path == "/v1/chat/completions?api-version=1"
    assert request.headers["Authorization"] == f"Bearer {KEY}"
    assert request.headers["X-Title"] == "Clinic"


async def test_nothing_from_the_environment_reaches_another_server(server, monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "for-openai")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Secret: for-openai")

    await body_sent(server, api_key=None)

    assert "Authorization" not in server.requests[0].headers
    assert "for-openai" not in str(server.requests[0].headers)


async def test_the_environments_key_is_used_when_there_is_no_base_url(default_server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    await body_sent(default_server, base_url=None, api_key=None)
    assert default_server.requests[0].headers["Authorization"] == "Bearer for-openai"


async def test_a_missing_key_is_reported_by_the_check_and_by_a_call(default_server, sink):
    provider = provider_for(default_server, base_url=None, api_key=None)

    [problem] = provider.check()
    with pytest.raises(ProviderError, match="no API key") as raised:
        await provider.chat(HELLO, sink)

    assert "OPENAI_API_KEY" in problem
    assert not raised.value.transient
    assert default_server.requests == []


def test_a_server_of_ones_own_needs_no_key(server):
    assert provider_for(server, api_key=None).check() == []


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"base_url": "127.0.0.1:8080/v1"}, "not an http or https URL"),
        ({"base_url": "http://127.0.0.1:port/v1"}, "not an http or https URL"),
        ({"base_url": "http://[::1/v1"}, "not an http or https URL"),
        ({"base_url": "http:///v1"}, "not an http or https URL"),
        ({"base_url": "http://127.0.0.1/v1/chat/completions"}, "Leave that part out"),
        ({"api_key": f"{KEY}\u200b"}, "The API key has a character"),
        ({"extra_headers": {"X-Key": f"{KEY}\nmore"}}, "The header 'x-key' has a character"),
        ({"base_url": f"http://me:{KEY}@127.0.0.1/v1"}, "base_url holds credentials"),
        ({"model": ""}, "model is empty"),
        ({"timeout": "30"}, "timeout must be a number"),
        ({"timeout": 0}, "timeout must be more than 0"),
        ({"max_retries": -1}, "max_retries must be a number"),
        ({"extra_body": {"n": 2}}, "'n' cannot be set"),
    ],
)
def test_the_check_names_a_bad_option(server, options, expected):
    [problem] = provider_for(server, **options).check()
    assert expected in problem
    assert KEY not in problem


def test_repr_shows_the_model_and_no_key(server):
    assert repr(provider_for(server)) == "OpenAIProvider(model='small')"


async def test_no_request_is_made_while_real_models_are_forbidden(server, monkeypatch):
    monkeypatch.setattr(real_models, "is_forbidden", True)
    server.script(Reply("ok"))
    with pytest.raises(RealModelForbidden):
        await ask(server)
    assert server.requests == []
