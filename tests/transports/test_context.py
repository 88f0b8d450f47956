"""What comes beside a message, and messages that the services pass on only in part."""

import pytest

from tests.messaging.helpers import exchange, heard, transcript
from tests.messaging.payloads import ANA, ANA_LID, BIA, item, meta, text, upsert
from thena_django.models import Conversation, InboundMessage, Run
from thena_django.transports.labels import FORWARDED, UNAVAILABLE

PHONE = f"{ANA}@s.whatsapp.net"
REFERRAL = {"source_type": "ad", "source_id": "12", "headline": "Teeth whitening", "ctwa_clid": "x"}
ADVERT = '[From the advert: "Teeth whitening"; id: 12]'
PRODUCT = {"title": "Gel", "retailerId": "g1", "priceAmount1000": "12500", "currencyCode": "BRL"}
ORDER = {
    "orderTitle": "Aurora",
    "message": "By Friday",
    "itemCount": 2,
    "totalAmount1000": {"low": 25000, "high": 0, "unsigned": False},
    "totalCurrencyCode": "BRL",
}
TEMPLATE = {
    "hydratedTemplate": {"hydratedTitleText": "Code", "hydratedContentText": "It is 1234"},
    "contextInfo": {"quotedMessage": {"conversation": "Not this"}},
}


def sealed_edit(about_id, **more):
    sealed = {"targetMessageKey": {"id": about_id}, "encPayload": {"0": 1}, "secretEncType": 2}
    return upsert({"secretEncryptedMessage": sealed}, **more)


def unavailable(**more):
    return item("unsupported", {}, errors=[{"code": 131060, "title": "Unavailable"}], **more)


def problems():
    return [each.coded_problem["code"] for each in InboundMessage.objects.with_problem()]


@pytest.mark.parametrize(
    ("beside", "line"),
    [
        ({"referral": REFERRAL}, ADVERT),
        ({"referral": {"source_type": "post", "body": "a\n]b"}}, '[From the post: "a\\n]b"]'),
        (
            {"context": {"id": "wamid.x", "referred_product": {"product_retailer_id": "gel"}}},
            "[About the product: id: gel]",
        ),
        ({"context": {"frequently_forwarded": True}}, FORWARDED),
    ],
)
def test_metas_context_reaches_the_agent(cloud, model, beside, line):
    exchange(meta(text("How much is this?", **beside)))
    assert heard(model) == [f"{line}\nHow much is this?"]


def test_a_file_keeps_its_context(cloud, model):
    cloud.files["7"] = b"\x89PNG"
    exchange(meta(item("image", {"id": "7", "mime_type": "image/png"}, referral=REFERRAL)))
    assert heard(model) == [f"{ADVERT}\n[Image]"]


@pytest.mark.parametrize(
    ("info", "line"),
    [
        ({"externalAdReply": {"title": "Whitening"}}, '[From the advert: "Whitening"]'),
        ({"isForwarded": True}, FORWARDED),
        ({"stanzaId": "S", "quotedMessage": {"conversation": "Sale"}}, '[In reply to "Sale"]'),
        (
            {
                "stanzaId": "P",
                "quotedMessage": {"productMessage": {"product": {"retailerId": "g"}}},
            },
            '[In reply to "[About the product: id: g]"]',
        ),
    ],
)
def test_evolutions_context_reaches_the_agent(evolution, model, info, line):
    exchange(upsert("How much?", contextInfo=info))
    assert heard(model) == [f"{line}\nHow much?"]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ({"orderMessage": ORDER}, "[Order: Aurora; items: 2; BRL 25.00; By Friday]"),
        (
            {"productMessage": {"product": PRODUCT}},
            '[About the product: "Gel"; "BRL 12.50"; id: g1]',
        ),
        ({"templateMessage": TEMPLATE}, "Code\nIt is 1234"),
        ({"interactiveMessage": {"header": {"title": "A"}, "body": {"text": "B"}}}, "A\nB"),
        (
            {"pollCreationMessageV3": {"name": "Day?", "options": [{"optionName": "Mon"}]}},
            "Day?\nMon",
        ),
        (
            {"deviceSentMessage": {"message": {"newWrapper": {"message": {"conversation": "A"}}}}},
            "A",
        ),
    ],
)
def test_evolutions_other_kinds_give_their_text(evolution, model, message, expected):
    exchange(upsert(message))
    assert (heard(model), problems()) == ([expected], [])


def test_a_sealed_edit_leaves_a_note_and_a_pin_leaves_nothing(evolution, model):
    exchange(upsert("Monday", id="A1"))
    pin = {"pinInChatMessage": {"key": {"id": "A1"}, "type": 1}}
    edit = sealed_edit("A1")
    exchange(edit, edit, sealed_edit("B1", from_me=True), upsert(pin), upsert(pin, from_me=True))
    assert (Run.objects.count(), Conversation.objects.get().is_held) == (1, False)
    exchange(upsert("Ok?"))
    _, note, _ = heard(model)
    assert note.startswith('[Note]\nThe user edited "Monday". You cannot see the new text')
    assert problems() == ["unreadable_edit"]


def as_in_2_3_7(server, words, lid=ANA_LID):
    """The server stores the message with its user id, and posts it with the phone twice."""
    body = upsert(words, alt=PHONE)
    server.stored_keys.append(body["data"]["key"] | {"remoteJid": lid})
    return body


def test_the_user_id_that_evolution_2_3_7_drops_is_looked_up(evolution, model):
    exchange(as_in_2_3_7(evolution, "One"))
    exchange(upsert("Two", jid=ANA_LID, alt=None))
    exchange(upsert("Rita here", jid=ANA_LID, alt=None, from_me=True))
    assert Conversation.objects.get().is_held
    exchange(as_in_2_3_7(evolution, "A stranger", lid="99@lid"))
    assert heard(model) == ["A stranger"]
    assert problems() == ["old_evolution"]


def test_a_message_is_answered_even_if_the_server_cannot_say_more(evolution, open_inbox, model):
    exchange(upsert("Not stored", alt=PHONE))
    open_inbox(evolution, {"api_key": "wrong"})
    exchange(upsert("Refused", alt=PHONE))
    assert heard(model) == ["Not stored", "Refused"]


def test_metas_older_notice_of_a_new_number_is_read(cloud, model):
    exchange(meta(text("Oi", user=None, at=1_700_000_000)))
    notice = {"type": "customer_changed_number", "customer": ANA, "wa_id": BIA}
    exchange(meta(item("system", notice, phone=BIA, user=None, at=1_700_000_100)))
    assert (Conversation.objects.get().phone_number, problems()) == (f"+{BIA}", [])


def test_a_placeholder_is_flagged_and_does_not_swallow_the_real_message(cloud, model):
    exchange(meta(placeholder := unavailable()))
    assert (heard(model), problems()) == ([UNAVAILABLE], ["unavailable_message"])
    assert cloud.typing[0]["message_id"] == placeholder["id"]
    exchange(meta(placeholder), meta(text("Book Monday", id=placeholder["id"])))
    assert heard(model) == [UNAVAILABLE, "Book Monday"]


def test_a_placeholder_whose_message_has_come_is_dropped(cloud, model):
    exchange(meta(unavailable(id="wamid.same"), text("Book Monday", id="wamid.same")))
    exchange(meta(unavailable(id="wamid.same")))
    assert (transcript(), problems()) == (["Book Monday", "Olá!"], [])
