"""What the model is offered of a contact's files."""

from importlib import import_module

from django.apps import apps
from django.db import connection

from tests.messaging.helpers import exchange
from tests.messaging.payloads import item, meta, text
from thena_django import File, Image, erase
from thena_django.messaging import hand_back, take_over
from thena_django.models import Conversation, Message

from .helpers import PDF, PNG, parts

IMAGE, DOCUMENT = Image("image/png", PNG), File("application/pdf", PDF)


def send(cloud, *files):
    cloud.files |= {f"f{number}": content for number, (_, content) in enumerate(files)}
    exchange(meta(*(item(kind, {"id": f"f{number}"}) for number, (kind, _) in enumerate(files))))


def test_a_pdf_is_offered_like_an_image_for_four_messages(cloud, model):
    send(cloud, ("document", PDF), ("document", PNG), ("sticker", PNG), ("image", b"GIF89a"))
    assert parts(model.requests[0]) == [DOCUMENT]
    send(cloud, ("document", PDF))
    for _ in range(3):
        exchange(meta(text("Well?")))
    assert [len(parts(request)) for request in model.requests[1:]] == [1, 1, 1, 0]
    assert not any(part.is_required for request in model.requests for part in parts(request))
    assert "cannot see" not in repr(model.requests)


def test_the_last_four_images_go_and_no_pdf_crowds_them_out(cloud, model, configure):
    configure(MAX_FILES=4)
    send(cloud, *[("image", PNG)] * 5, ("document", PDF), ("image", PNG.ljust(5 * 1024**2 + 1)))
    carried = [len(each.images + each.files) for each in model.requests[0].messages[1:]]
    assert carried == [0, 1, 1, 1, 1, 0, 0]


def test_an_image_that_came_while_staff_held_the_chat_is_offered_later(cloud, model):
    exchange(meta(text("Oi")))
    take_over(Conversation.objects.get())
    send(cloud, ("image", PNG))
    hand_back(Conversation.objects.get())
    exchange(meta(text("Well?")))
    assert parts(model.requests[-1]) == [IMAGE]


def test_media_goes_to_the_storage_and_is_erased_from_it(cloud, model, vault, transactional_db):
    send(cloud, ("image", PNG), ("audio", b"OggS"))
    assert vault.held() == [b"OggS", PNG]
    exchange(meta(text("Well?")))
    assert parts(model.requests[-1]) == [IMAGE]
    erase(session_id=Conversation.objects.get().session_id)
    assert vault.held() == []


def test_the_migration_marks_the_messages_that_an_earlier_release_stored(cloud, model):
    send(cloud, ("image", PNG))
    Message.objects.update(has_files=False)
    migration = import_module("thena_django.migrations.0004_message_files")
    migration.mark_messages_with_files(apps, connection.schema_editor())
    assert [each.content for each in Message.objects.filter(has_files=True)] == ["[Image]"]
