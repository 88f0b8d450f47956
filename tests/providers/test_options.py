"""What each API is sent for an option or a file, and the error when it cannot take one."""

import sys
from dataclasses import replace

import pytest

from tests.execution.helpers import agent
from tests.support.backends import PDF, PNG, Backends
from tests.support.model_server import ModelServer, Reply, http_error
from thena_django import File, Image, ProviderError, RunFailed, run
from thena_django.models import Step
from thena_django.providers.transport import connection, endpoint

from .helpers import BOOK, HELLO

FILES = {
    "vision": Image("image/png", PNG, "rash.png"),
    "documents": File("application/pdf", PDF, "exam.pdf"),
}


@pytest.fixture
def serve():
    with Backends() as backends:
        yield backends


@pytest.mark.parametrize(("api", "name"), [("responses", "stop"), ("messages", "seed")])
async def test_an_option_that_the_api_lacks_is_named_with_the_way_out(serve, sink, api, name):
    server = serve(api=api)
    expected = f"API has no '{name}'. Remove that option"
    [problem] = server.provider(extra_body={name: 1}).check()
    with pytest.raises(ProviderError, match=expected):
        await server.provider().chat(replace(HELLO, options={name: 1}), sink)
    assert (expected in problem, server.requests) == (True, [])


async def test_auto_names_the_option_that_keeps_it_from_responses(serve, sink):
    with pytest.raises(ProviderError, match="Responses API has no 'seed'"):
        await serve("openai").provider(seed=1).chat(replace(HELLO, tools=(BOOK,)), sink)


@pytest.mark.parametrize(
    ("api", "options", "expected"),
    [
        ("response", {}, "Did you mean 'responses'?"),
        ("messages", {"cache": "5h"}, "cache must be True, False or '1h'"),
        ("messages", {"thinking": True}, "thinking must be a dict"),
    ],
)
def test_the_check_names_a_bad_value(serve, api, options, expected):
    [problem] = serve(api=api).provider(**options).check()
    assert expected in problem


async def test_a_missing_extra_is_named(serve, sink, monkeypatch):
    server = serve(api="messages")
    monkeypatch.setattr(connection, "_loaded", {})
    monkeypatch.setitem(sys.modules, "anthropic", None)
    assert "Install 'thena-django[anthropic]'" in server.provider().check()[0]
    with pytest.raises(ProviderError, match=r"thena-django\[anthropic\]"):
        await server.provider().chat(HELLO, sink)


async def test_anthropics_variables_reach_only_anthropic(serve, sink, monkeypatch):
    own, vendors = serve(api="messages"), serve(api="messages")
    monkeypatch.setattr(endpoint, "ANTHROPIC_BASE_URL", vendors.base_url.removesuffix("/v1"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "for-anthropic")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "for-anthropic-too")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Secret: for-anthropic")
    own.script("Hi")
    vendors.script("Hi")

    await own.provider(api_key=None).chat(HELLO, sink)
    await vendors.provider(api_key=None, base_url=None).chat(HELLO, sink)

    assert "for-anthropic" not in str(own.requests[0].headers)
    assert vendors.requests[0].headers["Authorization"] == "Bearer for-anthropic"


@pytest.mark.parametrize("api", ["responses", "messages"])
async def test_a_query_is_kept_and_a_redirect_is_not_followed(serve, sink, api):
    server = serve(api=api)
    with ModelServer("Hi") as elsewhere:
        server.script(Reply(status=307, body=b"", headers={"Location": elsewhere.base_url}))
        with pytest.raises(ProviderError, match="redirected"):
            await server.provider(base_url=f"{server.base_url}?version=1").chat(HELLO, sink)
    assert (server.requests[0].path, elsewhere.requests) == (f"/v1/{api}?version=1", [])


@pytest.mark.parametrize(
    ("cache", "expected"),
    [(True, {"type": "ephemeral"}), ("1h", {"type": "ephemeral", "ttl": "1h"}), (False, None)],
)
def test_the_prompt_and_the_last_message_are_marked_for_the_cache(serve, db, cache, expected):
    server = serve("claude")
    server.script("Hi")
    agent(provider=server.provider(cache=cache), prompt="Be brief.")
    run("desk", "Hello")
    body = server.accepted[0].body
    blocks = [body["system"][-1], body["messages"][-1]["content"][-1]]
    assert [block.get("cache_control") for block in blocks] == [expected] * 2


@pytest.mark.parametrize("option", FILES)
def test_a_file_that_the_model_cannot_take_fails_only_its_own_run(serve, db, option):
    server, file = serve(), FILES[option]
    server.script("Hello.")
    agent(provider=server.provider())
    with pytest.raises(RunFailed, match=f"{file.name}.*Set {option}=True"):
        run("desk", "Look", files=[file], session_id="s")
    assert server.requests == []
    assert run("desk", "Never mind", session_id="s").reply == "Hello."
    assert server.heard[0] == ("user", f'Look\n[The file "{file.name}", which you cannot see]')


def test_a_file_that_the_server_refuses_is_named_and_not_dropped(serve, db):
    server = serve()
    server.respond = lambda request: http_error(400, "The image exceeds 5 MB maximum")
    agent(provider=server.provider(vision=True))
    with pytest.raises(RunFailed, match=r"unable to take 'rash\.png'\. Send a smaller file"):
        run("desk", "Look", files=[FILES["vision"]])
    assert all(("image", "image/png", PNG) in each.transcript for each in server.requests)


def test_an_agent_that_takes_no_files_gets_a_note(serve, db):
    server = serve()
    server.script("Triaged.")
    agent(provider=server.provider(), takes_files=False)
    assert run("desk", "Look", files=[FILES["vision"]]).reply == "Triaged."
    assert server.heard == [("user", 'Look\n[The file "rash.png", which you cannot see]')]


def test_staff_see_how_a_request_was_adapted(serve, db):
    server = serve("responses-only")
    server.script("Hi")
    agent(provider=server.provider())
    run("desk", "Hello")
    assert Step.objects.get(kind="model").meta["adapted"] == ["responses_api"]
