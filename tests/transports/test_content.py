"""Every kind of message becomes something that the agent can use."""

from datetime import timedelta

import pytest
from django.utils import timezone

from tests.messaging.helpers import exchange, heard, post
from tests.messaging.payloads import BIA, BIA_ID, event, item, meta, text, upsert
from thena_django.models import InboundMessage

CHOSEN = "9:00\n[Chosen from a menu. id: slot-4]"
ROW = "9:00\n[Chosen from a menu. Dr Reis; id: slot-4]"
PLACE = "[Location: Home; -22.9, -43.2]"
CARD = "[Contact card: Rui; +55 21 5550-0100]"
PICK = {"id": "slot-4", "title": "9:00"}
VCARD = "BEGIN:VCARD\nFN:Rui\nitem1.TEL;waid=552155500100:+55 21 5550-0100\nEND:VCARD"


@pytest.mark.parametrize(
    ("kind", "content", "expected"),
    [
        ("button", {"text": "Yes", "payload": "Yes"}, "Yes"),
        ("interactive", {"type": "button_reply", "button_reply": PICK}, CHOSEN),
        (
            "interactive",
            {"type": "list_reply", "list_reply": PICK | {"description": "Dr Reis"}},
            ROW,
        ),
        (
            "interactive",
            {"type": "nfm_reply", "nfm_reply": {"response_json": '{"age":"7","flow_token":"t"}'}},
            '[Form: {"age": "7"}]',
        ),
        ("location", {"latitude": -22.9, "longitude": -43.2, "name": "Home"}, PLACE),
        ("location", {"latitude": 0, "longitude": 0}, "[Location: 0, 0]"),
        (
            "contacts",
            [{"name": {"formatted_name": "Rui"}, "phones": [{"phone": "+55 21 5550-0100"}]}],
            CARD,
        ),
        (
            "order",
            {"product_items": [{"product_retailer_id": "gel", "quantity": 2}]},
            "[Order: 2 x gel]",
        ),
        ("unsupported", {"type": "poll"}, "[A message that cannot be shown here. Its kind: poll]"),
    ],
)
def test_meta(cloud, model, kind, content, expected):
    exchange(meta(item(kind, content)))
    assert heard(model) == [expected]
    assert not InboundMessage.objects.with_problem().exists()


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ({"extendedTextMessage": {"text": "Oi"}}, "Oi"),
        ({"ephemeralMessage": {"message": {"conversation": "Oi"}}}, "Oi"),
        (
            {
                "buttonsResponseMessage": {
                    "selectedButtonId": "slot-4",
                    "selectedDisplayText": "9:00",
                }
            },
            CHOSEN,
        ),
        (
            {
                "listResponseMessage": {
                    "title": "9:00",
                    "description": "Dr Reis",
                    "singleSelectReply": {"selectedRowId": "slot-4"},
                }
            },
            ROW,
        ),
        (
            {
                "locationMessage": {
                    "degreesLatitude": -22.9,
                    "degreesLongitude": -43.2,
                    "name": "Home",
                }
            },
            PLACE,
        ),
        ({"contactMessage": {"displayName": "Rui", "vcard": VCARD}}, CARD),
        ({"contactsArrayMessage": {"contacts": [{"displayName": "Rui", "vcard": VCARD}]}}, CARD),
    ],
)
def test_evolution(evolution, model, message, expected):
    exchange(upsert(message))
    assert heard(model) == [expected]


@pytest.mark.parametrize(
    ("kind", "content"), [("hologram", {}), ("text", None), ("interactive", None)]
)
def test_a_message_that_cannot_be_read_is_answered_and_recorded(cloud, model, kind, content):
    exchange(meta(item(kind, content)))
    assert heard(model) == [f"[A message that cannot be shown here. Its kind: {kind}]"]
    assert kind in InboundMessage.objects.with_problem().get().problem


def test_a_quote_shows_what_was_quoted_but_only_from_the_same_chat(cloud, model):
    exchange(meta(first := text("Monday?")))
    quotes = [{"context": {"id": each}} for each in (first["id"], cloud.sent[0].id)]
    exchange(meta(*(text("this", **quote) for quote in quotes)))
    assert heard(model)[1:] == ['[In reply to "Monday?"]\nthis', '[In reply to "Olá!"]\nthis']
    exchange(meta(*(text("this", phone=BIA, user=BIA_ID, **quote) for quote in quotes)))
    assert heard(model) == ["[In reply to an earlier message]\nthis"] * 2


def test_an_edit_is_answered(cloud, model):
    exchange(meta(first := text("Monday")))
    exchange(meta(item("edit", {"original_message_id": first["id"], "message": text("Tuesday")})))
    assert heard(model)[-1] == '[Edited "Monday" to read]\nTuesday'


def test_a_deletion_starts_no_run_but_the_agent_learns_of_it(cloud, model):
    seen, unseen = text("Book Monday"), text("wrong chat")
    exchange(meta(seen))
    revokes = [item("revoke", {"original_message_id": each["id"]}) for each in (seen, unseen)]
    exchange(meta(unseen, *revokes))
    assert len(cloud.sent) == 1
    exchange(meta(text("Oi")))
    assert heard(model)[1:] == ['[Note]\nThe user deleted their message "Book Monday"', "Oi"]


@pytest.mark.parametrize("in_one_batch", [True, False])
def test_an_edit_that_overtakes_its_message_is_not_lost(evolution, model, in_one_batch):
    edit = {"key": {"id": "A1"}, "editedMessage": {"conversation": "Tuesday"}}
    (post if in_one_batch else exchange)(event("messages.edited", edit))
    exchange(upsert("Monday", id="A1"))
    exchange()
    assert heard(model) == ["Monday", '[Edited "Monday" to read]\nTuesday']
    assert not InboundMessage.objects.unfinished().exists()


@pytest.mark.parametrize("in_one_batch", [True, False])
def test_a_deletion_that_overtakes_its_message_is_not_lost(cloud, model, in_one_batch):
    original = text("Book Monday")
    revoke = meta(item("revoke", {"original_message_id": original["id"]}))
    (post if in_one_batch else exchange)(revoke)
    exchange(meta(original))
    exchange(meta(text("Oi")))
    assert heard(model)[-2:] == ['[Note]\nThe user deleted their message "Book Monday"', "Oi"]


def test_an_edit_of_a_message_that_never_comes_is_dropped_in_the_end(evolution, model):
    exchange(
        event("messages.edited", {"key": {"id": "A1"}, "editedMessage": {"conversation": "?"}})
    )
    InboundMessage.objects.update(received_at=timezone.now() - timedelta(hours=1))
    exchange()
    assert not InboundMessage.objects.exists()


def test_evolutions_quotes_edits_and_deletions_follow_the_original(evolution, model):
    exchange(upsert("Monday", id="A1"))
    key = {"id": "A1", "fromMe": True, "remoteJid": "15550100000@s.whatsapp.net"}
    edit = event("messages.edited", {"key": key, "editedMessage": {"conversation": "Tuesday"}})
    exchange(edit, edit, event("messages.delete", key), event("messages.delete", {"id": "other"}))
    exchange(upsert("that", contextInfo={"stanzaId": "A1"}))
    assert heard(model)[1:] == [
        '[Note]\nThe user deleted their message "Monday"',
        '[Edited "Monday" to read]\nTuesday',
        '[In reply to "Monday"]\nthat',
    ]
    assert len({each.to for each in evolution.sent}) == 1
