import pytest
from django.db import connection
from django.test import Client
from django.urls import reverse

from thena_django.routing import sockets
from thena_django.testing import scripted

from .helpers import HELLO, ROOT, Api, Socket, refusal, session_cookie


def test_atomic_requests_and_login_required_leave_the_api_alone(worker, ana, settings, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    login_required = "django.contrib.auth.middleware.LoginRequiredMiddleware"
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, login_required]
    with scripted("Hi."):
        assert ana.post("runs?wait=30", HELLO).json()["reply"] == "Hi."
    statuses = [Api().get(route).status_code for route in ("runs", "docs", "chat", "nothing")]
    assert statuses == [401, 200, 426, 404]


def test_site_wide_cache_keeps_no_reply(ana, backend, settings):
    settings.MIDDLEWARE = [
        "django.middleware.cache.UpdateCacheMiddleware",
        *settings.MIDDLEWARE,
        "django.middleware.cache.FetchFromCacheMiddleware",
    ]
    backend.start()
    assert (len(backend.items("runs")), len(ana.items("runs"))) == (1, 0)


def test_site_with_no_sessions_takes_keys(ana, settings):
    settings.MIDDLEWARE = []
    assert ana.items("runs") == []
    assert refusal(Api().get("runs")) == (401, "unauthenticated")


@pytest.mark.urls("tests.api.other_site")
def test_site_with_a_prefix_and_its_own_ninja_api(ana):
    client, root = Client(headers=ana.headers, SCRIPT_NAME="/app"), "/en-us/agents/api/v1/"
    assert reverse("thena_django:api:runs") == f"{root}runs"
    assert client.get(reverse("api-1.0.0:ping")).json() == "pong"
    assert f"/app{root}runs" in client.get(f"{root}openapi.json").json()["paths"]
    started = client.post(f"{root}runs", HELLO, "application/json")
    assert started["Location"] == f"/app{root}runs/{started.json()['id']}"


async def is_let_in(socket):
    is_open, _ = await socket.connect(timeout=20)
    if is_open:
        assert (await socket.ask("ping"))["type"] == "pong"
    await socket.disconnect(timeout=20)
    return is_open


@pytest.fixture
def cookie(transactional_db, ana):
    return session_cookie(ana.user)


@pytest.mark.urls("tests.api.other_site")
async def test_socket_follows_the_prefix_and_the_language(cookie, settings):
    settings.FORCE_SCRIPT_NAME = "/app"
    assert await is_let_in(Socket(cookie, "/app/pt-br/agents/api/v1/chat"))
    assert not await is_let_in(Socket(cookie, ROOT + "chat"))


async def test_socket_checks_the_origin(ana, cookie, settings):
    settings.CSRF_TRUSTED_ORIGINS = ["https://*.clinic.example"]
    expected = {
        "http://testserver": True,
        "https://app.clinic.example": True,
        "http://app.clinic.example": False,
        "https://notclinic.example": False,
        "http://testserver:8001": False,
        "http://testserver.elsewhere.example": False,
        "http://localhost": False,
        "http://[": False,
        "null": False,
        None: False,
    }
    assert {o: await is_let_in(Socket(cookie | {"Origin": o})) for o in expected} == expected
    rebound = {"Origin": "http://elsewhere.example", "Host": "elsewhere.example"}
    assert not await is_let_in(Socket(cookie | rebound))
    assert await is_let_in(Socket(ana.headers | {"Origin": None}))


async def test_secure_socket_refuses_this_hosts_insecure_page(cookie):
    for origin, expected in (("https://testserver", True), ("http://testserver", False)):
        socket = Socket(cookie | {"Origin": origin})
        socket.scope["scheme"] = "wss"
        assert await is_let_in(socket) == expected


async def test_other_paths_go_to_the_sites_own_sockets(cookie):
    reached = []

    async def theirs(scope, receive, send):
        reached.append(scope["path"])
        await send({"type": "websocket.close"})

    await is_let_in(Socket(cookie, "/ws/theirs", sockets(theirs)))
    await is_let_in(Socket(cookie | {"Origin": "null"}, application=sockets(theirs)))
    assert reached == ["/ws/theirs"]
