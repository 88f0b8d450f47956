"""Whatever is done to a payload, it is read without a crash, stored, and processed to the end."""

import copy
import random

import pytest
from django.utils import timezone

from tests.messaging.payloads import (
    ANA_ID,
    BIA,
    echo,
    encode,
    event,
    item,
    meta,
    status,
    text,
    upsert,
)
from thena_django.messaging.inbound import route
from thena_django.messaging.inbound.store import read_events, store_events
from thena_django.messaging.testing import process_messages
from thena_django.models import InboundMessage
from thena_django.transports.inboxes import get_inbox

JUNK = [
    None,
    True,
    0,
    -1,
    10**30,
    1e999,
    "",
    " ",
    "\x00",
    "\ud800",
    "x" * 300,
    "²",
    [],
    [None],
    [[]],
    {},
    {"low": {}},
]
KEY = {"id": "A1", "remoteJid": "1@lid"}
SEEDS = {
    "cloud": [
        meta(text("Oi", context={"id": "wamid.in1"}), text("Oi", phone=BIA, user=None)),
        meta(item("image", {"id": "f", "caption": "c", "mime_type": "image/png", "filename": "n"})),
        meta(item("contacts", [{"name": {"formatted_name": "R"}, "phones": [{"phone": "1"}]}])),
        meta(item("interactive", {"type": "nfm_reply", "nfm_reply": {"response_json": '{"a":1}'}})),
        meta(item("order", {"product_items": [{"quantity": 1}]}), item("location", {"name": "x"})),
        meta(item("edit", {"original_message_id": "w", "message": text("x")})),
        meta(item("revoke", {"original_message_id": "w"}), item("reaction", {"emoji": "x"})),
        meta(
            item(
                "system",
                {"type": "user_changed_user_id", "user_id": "BR.2", "previous_user_id": ANA_ID},
            )
        ),
        meta(status("w", "failed", 131000, biz_opaque_callback_data="x"), key="statuses"),
        meta(echo("Oi", to="5521987650003", user="BR.3"), key="message_echoes"),
    ],
    "evolution": [
        upsert("Oi", id="A1", contextInfo={"stanzaId": "A1"}),
        upsert("Oi", from_me=True, jid="2@lid", alt=None),
        upsert({"audioMessage": {"ptt": True, "mimetype": "audio/ogg"}, "base64": "AAAA"}),
        upsert({"ephemeralMessage": {"message": {"contactMessage": {"vcard": "TEL:1"}}}}),
        upsert({"reactionMessage": {"key": KEY, "text": "x"}}),
        event("messages.update", {"keyId": "A1", "status": "ERROR", "fromMe": True}),
        event("messages.edited", {"key": KEY, "editedMessage": {"conversation": "x"}}),
        event("messages.delete", KEY),
    ],
}


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


def mutated(seed, chance, number):
    body = copy.deepcopy(seed)
    for holder, key in places(body):
        if key == "id" and holder[key].startswith(("wamid", "3A")):  # Or most would be repeats.
            holder[key] += f".{number}"
    for _ in range(chance.randint(1, 3)):
        holder, key = chance.choice(spots := list(places(body)) or [({0: 0}, 0)])
        other, other_key = chance.choice(spots)
        holder[key] = copy.deepcopy(chance.choice([*JUNK, [holder[key]], *[other[other_key]] * 4]))
        if chance.random() < 0.2:
            del holder[key]
    encoded = encode(body)
    return encoded[: chance.randrange(len(encoded))] if chance.random() < 0.03 else encoded


@pytest.mark.parametrize("service", SEEDS)
def test_mutated_payloads(request, service, model, caplog):
    request.getfixturevalue(service)
    inbox, chance = get_inbox("clinic"), random.Random(20270105)
    bodies = [mutated(chance.choice(SEEDS[service]), chance, number) for number in range(3000)]
    assert sum(len(list(inbox.transport.parse(body))) for body in bodies) > 2000
    for body in bodies[:150]:
        store_events(inbox, read_events(inbox, body))
    process_messages()
    assert InboundMessage.objects.count() > 50
    # An edit or a deletion waits some minutes for its message.
    InboundMessage.objects.update(received_at=timezone.now() - route.MAX_WAIT_FOR_ORIGINAL)
    process_messages()
    assert not InboundMessage.objects.unfinished().exists()
    assert [each.message for each in caplog.records if each.levelname == "ERROR"] == []
