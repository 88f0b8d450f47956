"""`files=` of `run` and `start`."""

import asyncio
import io
from pathlib import Path

import pytest
from django.core.files import File as DjangoFile
from django.core.files.base import ContentFile
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db.models import FileField
from django.db.models.fields.files import FieldFile

from tests.engine.test_docs import code_in
from tests.execution.helpers import agent, said
from tests.support.waiting import PATIENCE
from thena_django import (
    File,
    IdempotencyConflict,
    Image,
    InvalidInput,
    LimitExceeded,
    arun,
    astart,
    run,
    start,
)
from thena_django.messaging import hand_back, take_over
from thena_django.models import Attachment, Conversation, Run
from thena_django.testing import call, run_queued, scripted

from .helpers import EXAM, JPEG, PDF, PHOTO, PNG, parts, photo

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(autouse=True)
def desk():
    agent()
    with scripted(default="Seen") as provider:
        yield provider


@pytest.mark.parametrize("way", [run, arun, start, astart])
def test_files_are_required_in_their_own_run_and_remembered_in_the_next(desk, way):
    if asyncio.iscoroutine(begun := way("desk", "", files=[PHOTO, EXAM], session_id="s")):
        asyncio.run(begun)
    run_queued()
    run("desk", "And?", session_id="s")
    first, second = desk.requests
    assert said(second) == [("user", ""), ("assistant", "Seen"), ("user", "And?")]
    assert parts(first) == parts(second) == [PHOTO, EXAM]
    assert [part.is_required for part in parts(first) + parts(second)] == [True] * 2 + [False] * 2
    assert Attachment.objects.count() == 2


def test_a_run_gets_no_other_conversations_files(desk):
    for session, tenant in [("ana", ""), ("bia", ""), ("ana", "north"), (None, "")]:
        for files in ([photo(f"{session}{tenant}")], []):
            start("desk", f"{session}{tenant}", files=files, session_id=session, tenant=tenant)
    run_queued()
    seen = sorted((r.messages[-1].content, *(p.name for p in parts(r))) for r in desk.requests)
    assert seen == [("None",), ("None", "None")] + [
        (name, name) for name in ("ana", "ananorth", "bia") for _ in range(2)
    ]


def test_the_kind_is_read_from_the_bytes_of_whatever_is_given(desk, tmp_path, vault):
    (path := tmp_path / "scan.png").write_bytes(PDF)
    upload = SimpleUploadedFile("me.pdf", JPEG, "application/pdf")
    upload.read(2)
    field = FieldFile(None, FileField(storage=vault), vault.save("a/b.gif", ContentFile(b"GIF89a")))
    webp = b"RIFF\n\0\0\0WEBP"
    run("desk", "Oi", files=[path, upload, field, File("text/plain", PNG), ContentFile(webp)])
    assert parts(desk.requests[0]) == [
        Image("image/jpeg", JPEG, "me.pdf"),
        Image("image/gif", b"GIF89a", "b.gif"),
        Image("image/png", PNG, "image.png"),
        Image("image/webp", webp, "image.webp"),
        File("application/pdf", PDF, "scan.png"),
    ]
    assert (upload.tell(), field.closed) == (2, True)


@pytest.mark.parametrize(
    ("files", "error", "words"),
    [
        ([ContentFile(b"RIFF0000WAVE", "a.webp")], InvalidInput, "'a.webp' is not a JPEG.*Convert"),
        ([PHOTO, ContentFile(b"", "a.pdf")], InvalidInput, "'a.pdf' is empty"),
        ([ContentFile("%PDF-", "a.pdf")], InvalidInput, "'a.pdf' holds str.*binary"),
        ([Path("no/such.png")], InvalidInput, "'such.png' cannot be read .No such file"),
        ([FieldFile(None, FileField(), None)], InvalidInput, "File 1 cannot be read"),
        (["rash.png"], InvalidInput, "File 1 is a str.*pathlib.Path"),
        (PHOTO, InvalidInput, "files must be a list"),
        ([], InvalidInput, "The message is empty"),
        ([PHOTO] * 3, LimitExceeded, "3 files; the limit is 2 .MAX_FILES"),
        ([photo("big", 101)], LimitExceeded, "'big' is too large:.*100 bytes.*MAX_FILE_BYTES"),
        ([photo("a", 50), photo("b", 51)], LimitExceeded, "'b' is too large with those before"),
    ],
)
def test_a_bad_file_is_refused_and_nothing_is_stored(desk, configure, files, error, words):
    configure(MAX_FILES=2, MAX_FILE_BYTES=100)
    with pytest.raises(error, match=words):
        run("desk", "", files=files, session_id="s")
    assert not (desk.requests or Conversation.objects.exists() or Attachment.objects.exists())


def test_an_idempotency_key_covers_the_files():
    first = start("desk", "Oi", files=[PHOTO], idempotency_key="k")
    assert start("desk", "Oi", files=[PHOTO], idempotency_key="k").run_id == first.run_id
    start("desk", "Oi", idempotency_key="bare")
    others = [("k", []), ("k", [photo("rash.png", 99)]), ("k", [PHOTO, EXAM]), ("bare", [PHOTO])]
    for key, files in others:
        with pytest.raises(IdempotencyConflict, match="other files"):
            start("desk", "Oi", files=files, idempotency_key=key)
    assert Attachment.objects.count() == 1


def test_messages_merge_while_their_files_fit_in_one_request(desk, configure):
    configure(MAX_FILES=2)
    ids = [start("desk", "", files=[photo(n)], session_id="s", on_busy="merge") for n in "abc"]
    run_queued()
    assert ids[0].run_id == ids[1].run_id != ids[2].run_id
    assert [[part.name for part in parts(r)] for r in desk.requests] == [["a", "b"], ["b", "c"]]


def test_files_sent_while_staff_hold_the_conversation_reach_the_bot_later(desk):
    run("desk", "Oi", session_id="s")
    take_over("s")
    run("desk", "", files=[EXAM], session_id="s")
    hand_back("s")
    run("desk", "And?", session_id="s")
    assert [parts(request) for request in desk.requests] == [[], [EXAM]]


def test_the_examples_in_the_docs_work(desk, tmp_path, monkeypatch):
    with_a_run, from_a_tool, _settings = code_in("files")
    monkeypatch.chdir(tmp_path)
    Path("rash.jpg").write_bytes(JPEG)
    Path("tooth-7.png").write_bytes(PNG)
    exec(from_a_tool, page := {"Path": Path})
    agent("clinic", tools=[page["x_ray"]])
    desk.answers.append(call("x_ray", tooth=7))
    exec(with_a_run, page)
    assert [part.name for part in parts(desk.requests[1])] == ["rash.jpg", "x-ray.png"]


def test_a_file_that_is_slow_to_read_delays_no_other_caller(gate):
    class Slow(io.BytesIO):
        def read(self, size):
            gate.hold()
            return super().read(size)

    async def both():
        slow = asyncio.create_task(astart("desk", "Slow", files=[DjangoFile(Slow(PNG))]))
        await asyncio.to_thread(gate.wait)
        await asyncio.wait_for(astart("desk", "Quick"), PATIENCE / 2)
        gate.open()
        await slow

    asyncio.run(both())
    assert Run.objects.count() == 2


def test_a_cache_keyed_on_a_requests_repr_tells_files_apart_and_holds_none():
    ana, bob = (File("application/pdf", PDF + name, "exam.pdf") for name in (b"Ana", b"Bob"))
    assert repr(ana) != repr(bob)
    assert "private" not in repr(ana)
