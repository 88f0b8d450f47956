"""Files: fetched only from the service, within a cap, and shown only to staff."""

import base64

import pytest
from django.contrib.auth.models import AnonymousUser, Permission
from django.core.exceptions import PermissionDenied
from django.http import Http404

from tests.messaging import stand_ins
from tests.messaging.helpers import exchange, heard
from tests.messaging.payloads import item, meta, text, upsert
from thena_django.messaging import serve_attachment
from thena_django.models import Attachment, InboundMessage

VOICE = {"id": "f1", "mime_type": "audio/ogg; codecs=opus", "voice": True}
PHOTO = {"id": "f1", "mime_type": "image/jpeg", "caption": "My rash"}


def problem():
    return InboundMessage.objects.with_problem().get().problem


def transcriber(service):
    return {"OPTIONS": {"model": "ears", "base_url": f"{service.url}/speech", "language": "pt"}}


@pytest.mark.parametrize(
    ("kind", "content", "expected"),
    [
        ("image", PHOTO, "[Image]\nMy rash"),
        ("audio", VOICE, "[Voice note, which you cannot hear]"),
        ("document", {"id": "f1", "filename": "exam.pdf"}, '[Document: "exam.pdf"]'),
        ("sticker", {"id": "f1"}, "[Sticker]"),
    ],
)
def test_the_agent_is_told_what_arrived_and_the_file_is_kept(cloud, model, kind, content, expected):
    cloud.files["f1"] = b"bytes"
    exchange(meta(item(kind, content)))
    assert heard(model) == [expected]
    stored = Attachment.objects.get()
    assert (bytes(stored.content), stored.inbound.message.content) == (b"bytes", expected)


def test_a_voice_note_is_transcribed_and_keeps_its_place(cloud, model, open_inbox):
    open_inbox(cloud, TRANSCRIBER=transcriber(cloud))
    cloud.files["f1"] = b"OggS"
    cloud.transcripts += [503, " Quero marcar. "]
    exchange(meta(item("audio", VOICE), text("please")))
    assert heard(model) == ["[Voice note, transcribed]\nQuero marcar.", "please"]
    assert cloud.uploads[-1] == {
        "model": "ears",
        "language": "pt",
        "name": "audio.ogg",
        "file": b"OggS",
    }


@pytest.mark.parametrize("answers", [[401], [503] * 3])
def test_a_failed_transcription_still_gets_an_answer(cloud, model, open_inbox, answers):
    open_inbox(cloud, TRANSCRIBER=transcriber(cloud))
    cloud.files["f1"] = b"OggS"
    cloud.transcripts += answers
    exchange(meta(item("audio", VOICE)))
    assert heard(model) == ["[Voice note, which you cannot hear]"]
    assert (f"(HTTP {answers[0]})" in problem(), len(cloud.uploads)) == (True, len(answers))
    assert Attachment.objects.count() == 1


@pytest.mark.parametrize("vision", [True, False])
def test_an_image_goes_to_a_model_that_can_see(
    transactional_db, cloud, model_server, configure, vision
):
    configure(PROVIDERS={"default": model_server.provider_settings(vision=vision)})
    model_server.respond = lambda request: "I see."
    cloud.files |= {"f1": b"\x89PNG", "f2": b"not a picture"}
    exchange(meta(item("image", PHOTO), item("image", {"id": "f2"})))
    exchange(meta(text("[Image]", phone="5521987650009", user=None)))
    for _ in range(3):
        exchange(meta(text("Is it serious?")))
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw=="}}
    words = "[Image]\nMy rash"
    seen = [{"type": "text", "text": words}, picture] if vision else words
    firsts = [request.messages[1]["content"] for request in model_server.requests]
    assert firsts == [seen, "[Image]", seen, words, words]
    assert model_server.requests[0].messages[2]["content"] == "[Image]"


@pytest.mark.parametrize("declared", [{}, {"file_size": 1}])
def test_a_file_over_the_cap_is_left_out(cloud, model, configure, declared):
    configure(MAX_MEDIA_BYTES=10)
    cloud.files["f1"], cloud.about_file = b"x" * 11, declared
    exchange(meta(item("image", PHOTO)))
    assert ("MAX_MEDIA_BYTES" in problem(), cloud.texts) == (True, ["Olá!"])
    assert not Attachment.objects.exists()


@pytest.mark.parametrize("way", ["{other}/files/f1", "{own}/elsewhere?to={other}/files/f1"])
def test_no_file_is_fetched_from_another_server(cloud, model, way):
    with stand_ins.Meta() as other:
        cloud.files["f1"] = other.files["f1"] = b"bytes"
        cloud.about_file = {"url": way.format(own=cloud.url, other=other.url)}
        exchange(meta(item("image", PHOTO | {"url": f"{other.url}/files/f1"})))
    assert (other.paths, Attachment.objects.count(), cloud.texts) == ([], 0, ["Olá!"])
    assert problem()


def test_a_media_id_cannot_name_another_path(cloud, model):
    exchange(meta(item("image", {"id": "../files/f1"})))
    assert problem() == "The message names no file."
    assert all(path.endswith("/messages") for path in cloud.paths)


def test_evolution_media_comes_from_the_server_or_the_webhook(evolution, model):
    evolution.files["A1"] = b"fetched"
    image, inline = (
        {"imageMessage": {"mimetype": "image/png"}},
        base64.b64encode(b"inline").decode(),
    )
    exchange(upsert(image, id="A1"), upsert(image | {"base64": inline}), upsert(image))
    files = Attachment.objects.order_by("pk")
    assert [bytes(each.content) for each in files] == [b"fetched", b"inline"]
    assert "Message not found" in problem()
    assert inline not in repr(list(InboundMessage.objects.values()))


@pytest.fixture
def look(cloud, model, rf):
    def look_at(user, **content):
        cloud.files["f1"] = b"<script>"
        exchange(meta(item("document", {"id": "f1", **content})))
        request = rf.get("/")
        request.user = user
        return serve_attachment(request, Attachment.objects.latest("pk").pk)

    return look_at


def test_a_file_needs_the_permission_and_the_policy(look, nurse, configure, django_user_model):
    for user in (AnonymousUser(), django_user_model.objects.create_user("porter", is_staff=True)):
        with pytest.raises(PermissionDenied):
            look(user)
    nurse.user_permissions.add(Permission.objects.get(codename="view_attachment"))
    assert look(nurse).content == b"<script>"
    configure(ACCESS_POLICY=lambda user, rows: rows.filter(tenant="north"))
    with pytest.raises(Http404):
        look(nurse)


def test_a_browser_is_given_nothing_that_it_would_run(look, admin_user):
    page = look(admin_user, mime_type="image/svg+xml", filename='a"\r\n.svg')
    assert page["Content-Type"] == "application/octet-stream"
    assert page["Content-Disposition"] == 'attachment; filename="a\\".svg"'
    photo = look(admin_user, mime_type="image/png")
    assert (photo["Content-Type"], photo["X-Content-Type-Options"]) == ("image/png", "nosniff")
