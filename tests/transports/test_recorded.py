"""Payloads recorded by others. They are not ours to ship, so THENA_WHATSAPP_SAMPLES names them."""

import os
from pathlib import Path

import pytest

from tests.messaging.helpers import exchange, heard, transcript
from tests.messaging.payloads import meta, text
from thena_django import send
from thena_django.models import Conversation, InboundMessage, OutboundMessage, Run

FOLDER = os.environ.get("THENA_WHATSAPP_SAMPLES")
pytestmark = pytest.mark.skipif(not FOLDER, reason="THENA_WHATSAPP_SAMPLES names no folder.")

PHONE, USER, NUMBER = "+5511900000001", "BR.1000000000000001", "100000000000001"
JID, LID = "554190000001@s.whatsapp.net", "100000000000001@lid"
#: Where the reply goes, and words that the agent must read.
ANSWERED = {
    "derived-evolution-lid-only": (LID, "Oi"),
    "derived-meta-bsuid-only": (USER, "Hello from a username user"),
    "derived-meta-two-messages": (PHONE, "Body Text\nSecond message"),
    "evolution-audio": (JID, "[Voice note"),
    "evolution-messages_upsert_text": (JID, "Oi"),
    "evolution-text": (JID, "Olá"),
    "meta-callback_button-button": (PHONE, "title\n[Chosen from a menu. id: callback_data]"),
    "meta-callback_button-quick_reply": (PHONE, "title\n[Chosen from a menu. id: callback_data]"),
    "meta-callback_selection-description": (PHONE, "description; id: callback_data"),
    "meta-edited_message-image": (PHONE, "to read]\nUpdated image caption"),
    "meta-flow_completion-completion": (PHONE, '"delivery_rating": "4"'),
    "meta-image-caption": (PHONE, "[Image]\nCheck this out"),
    "meta-message-chosen_location": (PHONE, "CA 94025; 37.4611978, -122.2164385"),
    "meta-message-contacts": (PHONE, "[Contact card: Third Contact; +1 202-555-0103]"),
    "meta-message-document": (PHONE, '[Document: "filename.pdf"]\ncaption'),
    "meta-message-media_with_url": (PHONE, "[Image]"),
    "meta-message-reply": (PHONE, "[In reply to an earlier message]\nreplied text"),
    "meta-message-static_sticker": (PHONE, "[Sticker]"),
    "meta-message-text": (PHONE, "Body Text"),
    "meta-message-unsupported_with_type": (PHONE, "Its kind: pool"),
    "meta-message-voice": (PHONE, "[Voice note"),
    "meta-text-bsuid-and-phone": (PHONE, "Hello from a username user"),
}
IGNORED = [
    "evolution-connection_update_open",
    "evolution-messages_upsert_group",
    "meta-deleted_message-revoke",
    "meta-message-reaction",
]
TAKE_OVER = {"derived-evolution-from-me": "Olá", "meta-outgoing_message-text": "Test message"}
STATUSES = {
    "derived-meta-failed-131047": ("failed-131047", "failed", "131047"),
    "meta-message_status-failed": ("message_status-failed", "failed", "130472"),
    "meta-message_status-read": ("message_status-read", "read", ""),
    "meta-message_status-sent": ("message_status-sent", "sent", ""),
    "meta-status-delivered": ("status-delivered", "delivered", ""),
}
CHANGES = {
    "derived-meta-user-id-changed": {"phone": None, "user": "BR.1000000000000002"},
    "meta-system-phone_number_change": {"phone": "5511900000002", "user": None},
}


@pytest.fixture
def service(request, name, open_inbox, model):
    """The stand-ins have none of the files, so they never point to a URL."""
    if "evolution" in name:
        open_inbox(chosen := request.getfixturevalue("evolution"), {"instance": "test-instance"})
    else:
        open_inbox(chosen := request.getfixturevalue("cloud"), {"phone_number_id": NUMBER})
    return chosen


def play(name):
    exchange(*[Path(FOLDER, f"{name}.json").read_bytes()] * 2)


def test_every_file_has_an_expected_outcome():
    names = {path.stem for path in Path(FOLDER).glob("*.json")}
    assert names == {*ANSWERED, *IGNORED, *TAKE_OVER, *STATUSES, *CHANGES}


@pytest.mark.parametrize("name", ANSWERED)
def test_answered(service, model, name):
    to, words = ANSWERED[name]
    play(name)
    assert words in "\n".join(heard(model))
    assert [each.to for each in service.sent] == [to]
    assert Run.objects.get().phone_number == {PHONE: PHONE, JID: "+554190000001"}.get(to, "")


@pytest.mark.parametrize("name", IGNORED)
def test_ignored(service, name):
    play(name)
    assert not Conversation.objects.exists()
    assert not InboundMessage.objects.with_problem().exists()


@pytest.mark.parametrize("name", TAKE_OVER)
def test_staff_wrote_from_the_phone(service, name):
    play(name)
    assert (transcript(Conversation.objects.held().get()), service.sent) == ([TAKE_OVER[name]], [])


@pytest.mark.parametrize("name", STATUSES)
def test_status(service, name):
    message_id, *outcome = STATUSES[name]
    send("clinic", PHONE, "Oi")
    OutboundMessage.objects.update(
        external_id=f"wamid.TEST-{message_id}", status="unknown", due_at=None
    )
    play(name)
    assert list(OutboundMessage.objects.values_list("status", "error_code").get()) == outcome


@pytest.mark.parametrize("name", CHANGES)
def test_changed_id(service, model, name):
    exchange(meta(text("before", phone=PHONE[1:], user=USER, at=1_600_000_000), number=NUMBER))
    play(name)
    exchange(meta(text("after", **CHANGES[name]), number=NUMBER))
    assert (heard(model), len(service.sent)) == (["before", "after"], 2)
