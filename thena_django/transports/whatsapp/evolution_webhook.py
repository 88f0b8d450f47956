"""Reads Evolution's webhooks."""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from ...engine.wording import Code
from .. import labels
from ..events import Contact, DeliveryReceipt, Event, Incoming, Oddity
from ..json_fields import LenientJson
from .evolution_content import read_content, read_context, unwrap

_NOT_A_CHAT = ("@g.us", "@broadcast", "@newsletter")
#: What a webhook that is subscribed to everything also gets. Its sends come as "send.message".
_EVENTS_OF_NO_USE = re.compile(
    r"(application|call|chats|contacts|creds|groups?|labels|presence|qrcode|send|typebot)\b.*"
    r"|messages\.set|messaging.history\.set"
)
#: What is done in a chat and says nothing. Readable edits come again as events of their own, and
#: an album's pictures as messages of their own.
_BOOKKEEPING = (
    *("protocolMessage", "editedMessage", "albumMessage", "pollUpdateMessage", "pinInChatMessage"),
    *("keepInChatMessage", "encReactionMessage", "encEventResponseMessage", "placeholderMessage"),
    *("stickerSyncRmrMessage", "messageHistoryBundle", "messageHistoryNotice"),
)
#: The `secretEncType` of an edit, as a number and by name.
_SEALED_EDIT = ("2", "MESSAGE_EDIT")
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
            if is_chat and _has_lost_user_id(data["key"]):
                # Always the same payload, so that it is recorded once a day.
                yield Oddity(payload={"instance": instance}, problem=Code.OLD_EVOLUTION())


def _without_file(data: LenientJson) -> Any:
    if "base64" not in data["message"].fields:
        return data.value
    return data.fields | {"message": data["message"].fields | {"base64": None}}


def read_contact(key: LenientJson, name: str = "") -> Contact:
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


def _has_lost_user_id(key: LenientJson) -> bool:
    """Whether the server wrote the phone over the user id, as 2.3.7 does."""
    phone = key["remoteJid"].text
    return phone.endswith("@s.whatsapp.net") and phone == key["remoteJidAlt"].text


def _message(data: LenientJson) -> Event | None:
    key, (kind, body) = data["key"], unwrap(data["message"])
    is_echo = key["fromMe"].value is True
    if kind in _BOOKKEEPING or (is_echo and kind in ("reactionMessage", "secretEncryptedMessage")):
        return None
    event = Incoming(
        id=key["id"].text,
        contact=read_contact(key, "" if is_echo else data["pushName"].text),
        kind="echo" if is_echo else "message",
        needs_lookup=_has_lost_user_id(key),
    )
    if kind == "reactionMessage":
        return replace(
            event, kind="reaction", text=body["text"].text, about_id=body["key"]["id"].text
        )
    if kind == "secretEncryptedMessage":
        return _sealed_edit(event, body) if body["secretEncType"].text in _SEALED_EDIT else None
    if not kind:
        return Oddity(problem=Code.NO_CONTENT())
    info = LenientJson(data["contextInfo"].fields | body["contextInfo"].fields)
    return replace(
        event,
        about_id=info["stanzaId"].text,
        quoted_text=read_content(*unwrap(info["quotedMessage"]), info).text,
        context=read_context(info),
        **vars(labels.or_unreadable(read_content(kind, body, data), kind)),
    )


def _sealed_edit(event: Incoming, body: LenientJson) -> Incoming:
    about_id, problem = body["targetMessageKey"]["id"].text, Code.UNREADABLE_EDIT()
    return replace(event, kind="edit", about_id=about_id, is_placeholder=True, problem=problem)


def _receipt(data: LenientJson) -> Event | None:
    status = _STATUSES.get(data["status"].text)
    if status is None or data["fromMe"].value is False:
        return None
    return DeliveryReceipt(message_id=data["keyId"].text, status=status, contact=read_contact(data))


def _edit(data: LenientJson) -> Event | None:
    # Its key is as the editor sees the chat, so it cannot say who the contact is.
    about_id, (kind, body) = data["key"]["id"].text, unwrap(data["editedMessage"])
    if not (content := read_content(kind, body, data)).text:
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
