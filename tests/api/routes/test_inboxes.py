"""An inbox's outbound messages, inbound items and files."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.api.helpers import Api, make_user, refusal
from tests.messaging.helpers import exchange
from tests.messaging.payloads import item, meta, status, text
from thena_django.models import Conversation, OutboundMessage


@pytest.fixture
def failed(cloud, model):
    exchange(meta(text("Hi")))
    row = OutboundMessage.objects.get()
    exchange(meta(status(row.external_id, "failed", 131026), key="statuses"))
    return row


def test_a_failed_message_is_found_and_sent_again_once(boss, cloud, failed):
    (found,) = boss.items(f"outbound_messages?has_problem=true&run_id={failed.run_id}")
    assert (found["error_code"], boss.items("outbound_messages?has_problem=false")) == (
        "131026",
        [],
    )
    first, again = (boss.post(f"outbound_messages/{found['id']}/resend") for _ in range(2))
    assert (first.status_code, first.json()["status"]) == (202, "pending")
    assert refusal(again) == (409, "not_failed")
    exchange()
    assert cloud.texts == ["Olá!", "Olá!"]
    assert boss.get(f"outbound_messages/{found['id']}").json()["status"] == "sent"


def test_resending_does_not_let_one_read(failed):
    sender = Api(make_user("sender", "take_over_conversation"))
    assert sender.post(f"outbound_messages/{failed.pk}/resend").json()["text"] == ""


def test_an_item_that_was_not_understood_is_listed_without_its_payload(boss, cloud, model):
    exchange(meta(text("Hi")), {"strange": "payload-text"})
    assert [each["kind"] for each in boss.items("inbound_messages")] == ["odd", "message"]
    (odd,) = boss.items("inbound_messages?has_problem=true")
    assert odd["problem"] and "payload-text" not in str(odd)


@pytest.mark.parametrize(
    ("declared", "served"),
    [("image/png", "image/png"), ("image/svg+xml", "application/octet-stream")],
)
def test_a_message_leads_to_its_file_which_cannot_run(boss, cloud, model, declared, served):
    cloud.files["f1"], cloud.about_file = b"<svg/>", {"mime_type": declared}
    exchange(meta(item("image", {"id": "f1", "mime_type": declared})))
    clerk = Api(make_user("clerk", "view_conversation"))
    said = clerk.items(f"conversations/{Conversation.objects.get().pk}/messages")
    (listed,) = said[0]["attachments"]
    assert (listed["content_type"], listed["size"]) == (declared, 6)
    file = boss.get(f"attachments/{listed['id']}")
    assert (file.content, file["Content-Type"]) == (b"<svg/>", served)
    assert "sandbox" in file["Content-Security-Policy"] and "no-store" in file["Cache-Control"]
    assert refusal(clerk.get(f"attachments/{listed['id']}")) == (403, "forbidden")


def test_a_transcripts_queries_do_not_grow_with_its_messages(boss, cloud, model):
    cloud.files["f1"], cloud.about_file, counts = b"x", {"mime_type": "image/png"}, []
    boss.items("runs")  # A key's first use is noted.
    for _ in range(2):
        exchange(meta(item("image", {"id": "f1", "mime_type": "image/png"})))
        route = f"conversations/{Conversation.objects.get().pk}/messages"
        with CaptureQueriesContext(connection) as queries:
            boss.items(route)
        counts.append(len(queries))
    assert counts[0] == counts[1]
