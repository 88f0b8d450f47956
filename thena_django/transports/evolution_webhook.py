"""Reads Evolution's webhooks."""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ..engine.wording import Code
from . import labels
from .events import Contact, DeliveryReceipt, Event, Incoming, Media, Oddity
from .json_fields import LenientJson
from .labels import Content

_NOT_A_CHAT = ("@g.us", "@broadcast", "@newsletter")
#: What a webhook that is subscribed to everything also gets. Its sends come as "send.message".
_EVENTS_OF_NO_USE = re.compile(
    r"(application|call|chats|contacts|creds|groups?|labels|presence|qrcode|send|typebot)\b.*"
    r"|messages\.set|messaging.history\.set"
)
_WRAPPERS = (
    "ephemeralMessage",
    "viewOnceMessage",
    "viewOnceMessageV2",
    "viewOnceMessageV2Extension",
    "documentWithCaptionMessage",
)
#: Keys of a message that are not its content.
_ENVELOPE = ("messageContextInfo", "senderKeyDistributionMessage", "base64", "mediaUrl")
#: Edits come again as events of their own, and an album's pictures as messages of their own.
_BOOKKEEPING = ("protocolMessage", "editedMessage", "albumMessage", "pollUpdateMessage")
_MEDIA = {f"{kind}Message": kind for kind in ("image", "audio", "video", "document", "sticker")}
_STATUSES: dict[str, Any] = {
    "SERVER_ACK": "sent",
    "DELIVERY_ACK": "delivered",
    "READ": "read",
    "PLAYED": "read",
    "ERROR": "failed",
}


def read_webhook(body: bytes, instance: str) -> Iterator[Event]:
    root = LenientJson.parse(body)
    name = root["event"].text.lower().replace("_", ".")
    # Never the whole body, if it can be helped: it holds the instance's key.
    safe = {key: root[key].value for key in ("event", "instance", "data")} if root["data"] else body
    if _EVENTS_OF_NO_USE.fullmatch(name):
        return
    if name not in _READERS or not root["data"]:
        yield Oddity(payload=safe, problem=Code.UNKNOWN_UPDATE(kind=name[:50]))
    elif root["instance"].text not in ("", instance):  # We would answer from the wrong number.
        yield Oddity(payload=safe, problem=Code.OTHER_INSTANCE())
    else:
        for data in root["data"].items:
            is_chat = not (data["key"] or data)["remoteJid"].text.endswith(_NOT_A_CHAT)
            if is_chat and (event := _READERS[name](data)):
                yield replace(event, payload=_without_file(data), at=data["messageTimestamp"].time)


def _without_file(data: LenientJson) -> Any:
    if "base64" not in data["message"].fields:
        return data.value
    return data.fields | {"message": data["message"].fields | {"base64": None}}


def _contact(key: LenientJson, name: str = "") -> Contact:
    """Read the contact from a message's key.

    Versions differ in which field has the phone and which the opaque id, so go by suffix.
    """
    fields = ["remoteJid", "remoteJidAlt", *([] if key["fromMe"] else ["senderPn", "senderLid"])]
    found = [re.fullmatch(r"([0-9]+)(?::[0-9]+)?@([\w.]+)", key[field].text) for field in fields]
    ids = {each[2]: each[1] for each in reversed(found) if each}
    phone = LenientJson(ids.get("s.whatsapp.net")).phone
    return Contact(
        phone_number=phone,
        user_id=f"{ids['lid']}@lid" if "lid" in ids else "",
        name=name,
        reply_to=f"{phone[1:]}@s.whatsapp.net" if phone else "",
    )


def _message(data: LenientJson) -> Event | None:
    key, (kind, body) = data["key"], _unwrap(data["message"])
    is_echo = key["fromMe"].value is True
    if kind in _BOOKKEEPING or (is_echo and kind == "reactionMessage"):
        return None
    contact = _contact(key, "" if is_echo else data["pushName"].text)
    event = Incoming(id=key["id"].text, contact=contact, kind="echo" if is_echo else "message")
    if kind == "reactionMessage":
        return replace(
            event, kind="reaction", text=body["text"].text, about_id=body["key"]["id"].text
        )
    if not kind:
        return Oddity(problem=Code.NO_CONTENT())
    quoted = body["contextInfo"]["stanzaId"] or data["contextInfo"]["stanzaId"]
    content = labels.or_unreadable(_content(kind, body, data), kind)
    return replace(event, about_id=quoted.text, **vars(content))


def _unwrap(message: LenientJson) -> tuple[str, LenientJson]:
    while wrapper := next((name for name in _WRAPPERS if message[name]), None):
        message = message[wrapper]["message"]
    kinds = [kind for kind in message.fields if kind not in _ENVELOPE and message[kind]]
    return (kinds[0], message[kinds[0]]) if kinds else ("", message)


def _content(kind: str, body: LenientJson, data: LenientJson) -> Content | None:
    match kind:
        case "conversation" | "extendedTextMessage":
            return Content(body.text or body["text"].text)
        case "buttonsResponseMessage" | "templateButtonReplyMessage":
            value = body["selectedButtonId"] or body["selectedId"]
            return labels.choice(body["selectedDisplayText"].text, value.text)
        case "listResponseMessage":
            value = body["singleSelectReply"]["selectedRowId"]
            return labels.choice(body["title"].text, value.text, body["description"].text)
        case "interactiveResponseMessage":
            return labels.form(body["nativeFlowResponseMessage"]["paramsJson"].text)
        case "locationMessage" | "liveLocationMessage":
            fields = ("degreesLatitude", "degreesLongitude", "name", "address")
            return labels.location(*(body[field].text for field in fields))
        case "contactMessage" | "contactsArrayMessage":
            return labels.contact_cards(map(_card, (body["contacts"] or body).items))
    return _media(kind, body, data) if kind in _MEDIA else None


def _media(kind: str, body: LenientJson, data: LenientJson) -> Content:
    inline = data["message"]["base64"].text
    media = Media(
        kind="voice note" if body["ptt"] else _MEDIA[kind],
        content_type=body["mimetype"].text,
        filename=body["fileName"].text,
        # With the whole message, the server need not have stored it.
        reference={"base64": inline}
        if inline
        else {"key": data["key"].value, "message": {kind: body.value}},
    )
    return Content(body["caption"].text, media)


def _card(card: LenientJson) -> tuple[str, list[str]]:
    lines = (line.rpartition(":") for line in card["vcard"].text.splitlines())
    return card["displayName"].text, [value for name, _colon, value in lines if "TEL" in name]


def _receipt(data: LenientJson) -> Event | None:
    status = _STATUSES.get(data["status"].text)
    if status is None or data["fromMe"].value is False:
        return None
    return DeliveryReceipt(message_id=data["keyId"].text, status=status, contact=_contact(data))


def _edit(data: LenientJson) -> Event | None:
    # Its key is as the editor sees the chat, so it cannot say who the contact is.
    about_id, (kind, body) = data["key"]["id"].text, _unwrap(data["editedMessage"])
    if not (content := _content(kind, body, data)) or not content.text:
        return None
    version = hashlib.sha256(ascii(data.value).encode()).hexdigest()
    return Incoming(
        kind="edit", id=version, contact=Contact(), about_id=about_id, text=content.text
    )


def _deletion(data: LenientJson) -> Event | None:
    about_id = (data["key"] or data)["id"].text
    return Incoming(kind="deletion", id=f"{about_id}:deleted", contact=Contact(), about_id=about_id)


def _connection(data: LenientJson) -> Event | None:
    if data["state"].text in ("close", "refused"):
        return Oddity(problem=Code.DISCONNECTED())
    return None


_READERS: dict[str, Callable[[LenientJson], Event | None]] = {
    "messages.upsert": _message,
    "messages.update": _receipt,
    "messages.edited": _edit,
    "messages.delete": _deletion,
    "connection.update": _connection,
}
