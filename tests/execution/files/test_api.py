"""Files, reasoning and the marks of a cut or a refusal, over HTTP and the chat socket."""

import asyncio
from base64 import b64encode
from pathlib import Path

import pytest

from tests.api.helpers import HELLO, Api, by_last_name, chat, make_user, refusal, session_cookie
from thena_django import ChatResponse, Reasoning
from thena_django.models import Attachment, Message, Run, StoredFile
from thena_django.testing import run_queued, scripted

from .helpers import EXAM, PDF, parts

pytestmark = pytest.mark.django_db(transaction=True)

FILE = {"filename": "exam.pdf", "content": b64encode(PDF).decode()}


@pytest.fixture
def ana():
    return Api(make_user("ana"))


def test_a_user_sends_a_file_and_finds_it_listed(ana):
    run = ana.start(message="", files=[FILE])
    with scripted("Seen") as model:
        run_queued()
    assert parts(model.requests[0]) == [EXAM]
    pk = Attachment.objects.get().pk
    listed = {"id": pk, "kind": "document", "content_type": "application/pdf", "size": len(PDF)}
    for caller in (ana, Api(make_user("clerk", "view_run"))):
        first = caller.items(f"runs/{run['id']}/messages")[0]
        assert first["attachments"] == [listed | {"filename": "exam.pdf"}]
        assert refusal(caller.get(f"attachments/{pk}")) == (403, "forbidden")


def test_the_chat_socket_takes_files(ana):
    cookie = session_cookie(ana.user)

    async def send():
        async with chat(cookie) as socket:
            return await socket.ask("start", **HELLO, files=[FILE])

    assert asyncio.run(send())["type"] == "run"
    assert Attachment.objects.get().read() == PDF


def test_a_download_obeys_the_policy_and_tells_of_a_lost_file(vault, configure):
    Api(make_user("backend", "act_as")).start(files=[FILE], tenant="north")
    with scripted("Seen"):
        run_queued()
    configure(ACCESS_POLICY=by_last_name)
    north, south = (Api(make_user(n, "view_attachment", last_name=n)) for n in ("north", "south"))
    route = f"attachments/{Attachment.objects.get().pk}"
    assert (north.get(route).content, refusal(south.get(route))) == (PDF, (404, "not_found"))
    Path(vault.path(StoredFile.objects.get().path)).unlink()
    assert refusal(north.get(route)) == (404, "not_found")


@pytest.mark.parametrize(
    ("content", "status", "words"),
    [
        ("data:application/pdf;base64,JVBERi0=", 422, "files.0.content: This is not base64"),
        ("é", 422, "not base64"),
        ("AAAA", 422, "'exam.pdf' is not a JPEG"),
        (b64encode(PDF * 10).decode(), 413, "MAX_FILE_BYTES"),
        ("A" * 2000, 413, "1,000 bytes (DATA_UPLOAD_MAX_MEMORY_SIZE)"),
    ],
    ids=["data url", "not ascii", "kind", "file", "body"],
)
def test_a_bad_file_is_refused(ana, configure, settings, content, status, words):
    configure(MAX_FILE_BYTES=100)
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 1000
    response = ana.post("runs", HELLO | {"files": [FILE | {"content": content}]})
    assert (response.status_code, Run.objects.count()) == (status, 0)
    assert words in response.json()["detail"]


def test_reasoning_is_only_for_those_who_see_tool_traffic(ana):
    run = ana.start(session_id="s")
    thought = Reasoning("Try password=hunter2", "acme", {"signature": "sealed"})
    with scripted(ChatResponse("Olá", reasoning=thought)):
        run_queued()
    Message.objects.filter(role="assistant").update(is_cut=True, is_refused=True)
    route = f"conversations/{run['conversation_id']}/messages"
    clerk, reader = Api(make_user("c", "view_message")), Api(make_user("r", "view_conversation"))
    for caller, query, reasoning, is_refused in [
        (clerk, "", "Try password=***", True),
        (clerk, "?for_contact=true", None, True),
        (reader, "", None, True),
        (ana, "", None, None),
    ]:
        answer = caller.items(route + query)[1]
        assert (answer["reasoning"], answer["is_refused"]) == (reasoning, is_refused)
        assert answer["is_partial"] and "sealed" not in str(answer)
