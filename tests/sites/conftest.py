import re
import signal
import threading
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psycopg
import pytest
import requests
from django.conf import settings

from tests.messaging.stand_ins import Meta
from tests.support.model_server import ModelServer, Reply, call, calls
from tests.support.processes import Child, free_port, is_listening
from tests.support.waiting import PATIENCE

from .visitor import Visitor


@dataclass
class Site:
    server: str
    origin: str
    url: str
    home: Path
    keys: dict[str, str]
    whatsapp: Meta
    boss: Visitor

    def api(self, method, route, body=None, who="boss"):
        headers = {"Authorization": f"Bearer {self.keys[who]}"}
        url = f"{self.url}/bots/ours/api/v1/{route}"
        response = requests.request(method, url, json=body, headers=headers, timeout=PATIENCE * 2)
        assert response.ok, response.text
        return response


def respond(request):
    """A message names the tool to call, and the answer is its result. "hold" never ends."""
    last = request.messages[-1]
    if last["role"] == "tool":
        return last["content"]
    if last["content"] == "hold":
        return Reply(["One moment", " more."], hold=threading.Event())
    return calls(call(last["content"]))


@contextmanager
def new_database(server, home):
    ours = settings.DATABASES["default"]
    if "sqlite" in ours["ENGINE"]:
        yield {"ENGINE": ours["ENGINE"], "NAME": str(home / "db.sqlite3")}  # Django's defaults.
        return
    login = {key: ours[key] for key in ("HOST", "PORT", "USER", "PASSWORD") if ours[key]}
    name = f"test_{settings.NAMESPACE}_{server}"
    options = {"server_side_binding": True}
    if server == "uvicorn":
        options = {"pool": {"min_size": 1, "max_size": 33}}
    lower = {key.lower(): value for key, value in login.items()}
    with psycopg.connect(dbname="postgres", autocommit=True, **lower) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        try:
            yield login | {"ENGINE": ours["ENGINE"], "NAME": name, "OPTIONS": options}
        finally:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@contextmanager
def gunicorn(port, env, **keys):
    command = f"gunicorn -b 127.0.0.1:{port} --threads 4 --no-control-socket tests.sites.host.wsgi"
    with (
        Child("django", "thena_worker", env=env, **keys) as worker,
        Child(*command.split(), env=env | {"SCRIPT_NAME": "/clinic"}, **keys) as server,
    ):
        try:
            worker.wait_until(lambda: "serves:" in worker.output)
            server.wait_until(lambda: is_listening(port))
            yield "/clinic"
        finally:
            server.process.send_signal(signal.SIGQUIT)  # SIGKILL would orphan its child.
            server.process.wait()
        assert "Traceback" not in worker.output


@contextmanager
def uvicorn(port, env, **keys):
    command = f"uvicorn --host 127.0.0.1 --port {port} tests.sites.host.asgi:application"
    with Child(*command.split(), env=env, **keys) as server:
        server.wait_until(lambda: is_listening(port))
        yield ""
        assert "Traceback" not in server.output


@pytest.fixture(scope="module", params=[gunicorn, uvicorn], ids=lambda serve: serve.__name__)
def site(request, tmp_path_factory):
    """Both have what host/settings.py says, ATOMIC_REQUESTS, and no channel layer.

    gunicorn: a worker process, a script prefix, USE_TZ off, and server-side binding.
    uvicorn: the embedded worker, a router of the site's own, and psycopg's pool.
    """
    server, port = request.param.__name__, free_port()
    home = tmp_path_factory.mktemp(server)
    env = {
        "DJANGO_SETTINGS_MODULE": "tests.sites.host.settings",
        "HOST_HOME": str(home),
        "PYTHONPATH": str(home),
    }
    (home / "host_migrations").mkdir()
    (home / "host_migrations/__init__.py").touch()
    with ExitStack() as stack:
        model = stack.enter_context(ModelServer(respond=respond))
        whatsapp = stack.enter_context(Meta())
        database = stack.enter_context(new_database(server, home))
        keys = {
            "DATABASES": {"default": database | {"ATOMIC_REQUESTS": True}},
            "USE_TZ": server != "gunicorn",
            "THENA": {
                "PROVIDERS": {"default": model.provider_settings()},
                "INBOXES": {"desk": whatsapp.inbox() | {"WORKFLOW": "desk", "DEBOUNCE_SECONDS": 0}},
                "POLL_SECONDS": 0.1,
            },
        }
        with Child("tests.sites.host.prepare", env=env, **keys) as deploy:
            assert deploy.process.wait() == 0
            boss, ana = re.findall(r"(?m)^thena_\S{40,}$", deploy.output)
        origin = f"http://127.0.0.1:{port}"
        url = origin + stack.enter_context(request.param(port, env, **keys))
        visitor = Visitor(f"{url}/office/", "boss@example.com", "secret")
        yield Site(server, origin, url, home, {"boss": boss, "ana": ana}, whatsapp, visitor)
    assert model.invalid_requests == []
