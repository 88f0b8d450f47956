import json
from contextlib import asynccontextmanager

from channels.testing import WebsocketCommunicator
from django.conf import settings
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Permission
from django.test import Client

from thena_django.models import ApiKey
from thena_django.routing import sockets

ROOT = "/thena/api/v1/"
HELLO = {"workflow": "api.chat", "message": "Hello"}


def make_user(name, *permissions, **fields):
    user = get_user_model().objects.create(username=name, **fields)
    user.user_permissions.set(
        Permission.objects.filter(content_type__app_label="thena_django", codename__in=permissions)
    )
    assert user.user_permissions.count() == len(permissions)
    return user


def bearer(user):
    return {"Authorization": f"Bearer {ApiKey.objects.issue(user)[1]}"}


def session_cookie(user):
    client = Client()
    client.force_login(user)
    name = settings.SESSION_COOKIE_NAME
    return {"Cookie": f"{name}={client.cookies[name].value}"}


def by_last_name(user, rows):
    """An access policy: a user's last name is their tenant."""
    return rows.filter(tenant=user.last_name)


class Api:
    """Calls the API with a new key of `user`'s, or with none."""

    def __init__(self, user=None):
        self.user = user
        self.headers = bearer(user) if user else {}
        self.client = Client(headers=self.headers)

    def send(self, method, route, body=None, headers=None):
        text = body if isinstance(body, str | bytes) else "" if body is None else json.dumps(body)
        return self.client.generic(method, ROOT + route, text, "application/json", headers=headers)

    def get(self, route, headers=None):
        return self.send("GET", route, headers=headers)

    def post(self, route, body=None, headers=None):
        return self.send("POST", route, body, headers)

    def start(self, **fields):
        response = self.post("runs", HELLO | fields)
        assert response.status_code == 202, response.content
        return response.json()

    def items(self, route):
        response = self.get(route)
        assert response.status_code == 200, response.content
        return response.json()["items"]

    def events(self, run_id, after=""):
        response = self.get(f"runs/{run_id}/events", {"Last-Event-ID": after})
        return parse_events(b"".join(response.streaming_content).decode())


def parse_events(text):
    events = []
    for block in text.split("\n\n"):
        fields = dict(line.split(": ", 1) for line in block.splitlines())
        if "data" in fields:
            events.append(event := json.loads(fields["data"]))
            assert (fields["event"], fields.get("id")) == (event["type"], event.get("id"))
    return events


def refusal(response):
    """The status and code of a reply that has the one shape of errors."""
    body = response.json()
    assert body["detail"] and isinstance(body["problems"], list), body
    return response.status_code, body["code"]


class Socket(WebsocketCommunicator):
    def __init__(self, headers, path=ROOT + "chat", application=None):
        headers = {"Host": "testserver", "Origin": "http://testserver"} | headers
        pairs = [(name.lower().encode(), v.encode()) for name, v in headers.items() if v]
        super().__init__(application or sockets(), path, pairs)

    async def next(self):
        return await self.receive_json_from(timeout=20)

    async def ask(self, type, **fields):
        """The answer to one frame. Events that come first are passed over."""
        await self.send_json_to({"type": type, "ref": "asked", **fields})
        while (frame := await self.next()).get("ref") != "asked":
            pass
        return frame

    async def until(self, type):
        frames = [await self.next()]
        while frames[-1]["type"] != type:
            frames.append(await self.next())
        return frames


@asynccontextmanager
async def chat(headers):
    socket = Socket(headers)
    assert (await socket.connect(timeout=20))[0]
    try:
        yield socket
    finally:
        await socket.disconnect(timeout=20)
