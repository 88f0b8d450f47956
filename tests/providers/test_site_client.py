"""The option `client`: the site's own client of an SDK, or a factory of one."""

import asyncio
import threading

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from anthropic import AsyncAnthropic
from openai import AsyncAzureOpenAI, AsyncOpenAI, OpenAI

from tests.execution.helpers import agent
from tests.support.backends import Backends
from tests.support.model_server import FORMATS, PATIENCE, Reply, happened, http_error
from thena_django import ProviderError, current_tenant, run
from thena_django.providers import AnthropicProvider, OpenAIProvider
from thena_django.providers.embeddings import OpenAIEmbedder
from thena_django.providers.transcription import OpenAITranscriber

from .helpers import HELLO, KEY, Sink


@pytest.fixture(params=list(FORMATS))
def backend(request):
    with Backends() as serve:
        yield serve(api=request.param)


def client_for(server, key=KEY, **options):
    if server.api == "messages":
        return AsyncAnthropic(base_url=server.base_url.removesuffix("/v1"), api_key=key, **options)
    return AsyncOpenAI(base_url=server.base_url, api_key=key, **options)


def through(server, client, **options):
    return server.provider(base_url=None, api_key=None, client=client, **options)


async def test_its_key_and_headers_are_sent_beside_the_providers(backend, stream, sink):
    backend.script("Good morning")
    client = client_for(backend, default_headers={"X-Team": "Desk"})
    provider = through(backend, client, stream=stream, extra_headers={"X-Title": "Clinic"})

    assert (await provider.chat(HELLO, sink)).text == sink.text == "Good morning"

    headers = backend.requests[0].headers
    sent = [headers[name] for name in ("Authorization", "X-Team", "X-Title")]
    assert sent == [f"Bearer {KEY}", "Desk", "Clinic"]


def test_one_client_serves_one_loop_after_another(backend):
    backend.respond = lambda request: "Hi"
    provider = through(backend, client_for(backend))
    answers = [asyncio.run(provider.chat(HELLO, Sink())).text for _ in range(3)]
    assert (answers, len(backend.requests)) == (["Hi"] * 3, 3)


async def test_its_own_retries_do_not_multiply_the_providers(backend, sink):
    backend.respond = lambda request: http_error(503, f"Down, {KEY}")
    provider = through(backend, client_for(backend, max_retries=5), max_retries=1)
    with pytest.raises(ProviderError, match="Down") as raised:
        await provider.chat(HELLO, sink)
    assert (len(backend.requests), KEY in str(raised.value)) == (2, False)


async def test_cancelling_closes_its_connection(backend, sink):
    backend.script(reply := Reply("Good morning", hold=threading.Event()))
    task = asyncio.create_task(through(backend, client_for(backend)).chat(HELLO, sink))
    assert await happened(reply.first_chunk_sent)
    task.cancel()
    await asyncio.wait([task], timeout=PATIENCE)
    assert task.cancelled()
    assert await happened(reply.client_closed)


def test_a_factory_is_called_once_for_each_tenant(backend, db):
    built = []

    def tenants_client():
        built.append(current_tenant())
        return client_for(backend, f"key-of-{current_tenant()}")

    backend.respond = lambda request: request.headers["Authorization"][-5:]
    agent(provider=through(backend, tenants_client))
    tenants = ["north", "south", "north"]
    assert [run("desk", "Hi", tenant=each).reply for each in tenants] == tenants
    assert built == ["north", "south"]


async def test_azures_client_reaches_a_deployment_for_every_kind_of_call(sink):
    answers = {
        "completions": Reply("Hi").as_body(),
        "embeddings": {"data": [{"embedding": [1, 0]}]},
        "transcriptions": {"text": "Olá"},
    }
    heard = []

    async def azure(request):
        await request.read()
        heard.append((request.path_qs, request.headers["api-key"]))
        return web.json_response(answers[request.path.rpartition("/")[2]])

    async with RawTestServer(azure) as server:
        address = str(server.make_url(""))
        client = AsyncAzureOpenAI(azure_endpoint=address, api_key=KEY, api_version="2026-01-01")
        options = {"model": "mine", "client": client}
        assert (await OpenAIProvider(**options).chat(HELLO, sink)).text == "Hi"
        assert await asyncio.to_thread(OpenAIEmbedder(**options).embed, ["Hi"]) == [[1, 0]]
        assert await OpenAITranscriber(**options).transcribe(b"OggS", "audio/ogg") == "Olá"

    assert heard == [
        (f"/openai/deployments/mine/{path}?api-version=2026-01-01", KEY)
        for path in ("chat/completions", "embeddings", "audio/transcriptions")
    ]


async def test_a_client_of_the_wrong_kind_is_named(server, sink):
    blocking = OpenAI(base_url=server.base_url, api_key=KEY)
    [problem] = OpenAIProvider(model="small", client=blocking).check()
    assert "must be an AsyncOpenAI or a factory of one, not OpenAI" in problem
    with pytest.raises(ProviderError, match="must be an AsyncAnthropic"):
        await AnthropicProvider(model="small", client=lambda: blocking).chat(HELLO, sink)
    assert server.requests == []


def test_a_client_and_an_address_exclude_each_other(backend):
    [problem] = backend.provider(client=client_for(backend)).check()
    assert "Leave out base_url and api_key" in problem
