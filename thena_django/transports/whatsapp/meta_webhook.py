"""Reads the Cloud API's webhooks."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from ...engine.wording import Code
from .. import labels
from ..base import TransportError
from ..events import Contact, DeliveryReceipt, Event, IdChange, Incoming, Media, Oddity
from ..json_fields import LenientJson
from ..labels import Content

#: Throttled, or down for a moment.
TRANSIENT_CODES = {1, 2, 4, 80007, 130429, 131000, 131016, 131056, 131057, 133004}
#: Old chats, the phone's address book, and chats that Meta's own agent has.
_FIELDS_OF_NO_USE = ("history", "smb_app_state_sync", "standby")
#: Meta has the message, as the phone app does, but could not pass on its content.
_UNAVAILABLE = "131060"
_ID_CHANGES = ("user_changed_number", "customer_changed_number", "user_changed_user_id")
_STATUSES: dict[str, Any] = {"played": "read"} | {
    status: status for status in ("sent", "delivered", "read", "failed")
}


def read_webhook(body: bytes) -> Iterator[Event]:
    if not (entries := LenientJson.parse(body)["entry"].items):
        yield Oddity(payload=body, problem=Code.NO_ENTRIES())
    for entry in entries:
        if not (changes := entry["changes"].items):
            yield Oddity(payload=entry.value, problem=Code.NO_CHANGES())
        for change in changes:
            if change["field"].text not in _FIELDS_OF_NO_USE:
                business_id = change["value"]["metadata"]["phone_number_id"].text
                for event in _read_change(change, business_id):
                    yield replace(event, business_id=business_id)


def read_error(error: LenientJson) -> TransportError:
    code = error["code"].text
    said = [(error["message"] or error["title"]).text, error["error_data"]["details"].text]
    text = ": ".join(dict.fromkeys(filter(None, said)))
    return TransportError(text, code=code, transient=code in map(str, TRANSIENT_CODES))


def _read_change(change: LenientJson, business_id: str) -> Iterator[Event]:
    value = change["value"]
    readers: dict[str, Callable[[LenientJson], Event | None]] = {
        "messages": partial(_message, _by_id(value["contacts"])),
        "message_echoes": _echo,
        "statuses": _receipt,
    }
    items = [(read, item) for key, read in readers.items() for item in value[key].items]
    if not (items and business_id):
        problem = Code.UNKNOWN_UPDATE(kind=change["field"].text[:50])
        yield Oddity(payload=change.value, problem=problem)
        return
    for read, item in items:
        if not item["group_id"] and (event := read(item)):
            yield replace(event, payload=item.value, at=item["timestamp"].time)
    for error in value["errors"].items:
        yield Oddity(payload=error.value, problem=str(read_error(error)) or Code.UNKNOWN_ERROR())


def _by_id(contacts: LenientJson) -> dict[str, LenientJson]:
    pairs = ((key, each) for each in contacts.items for key in ("wa_id", "user_id"))
    return {each[key].text: each for key, each in pairs if each[key].text}


def _contact(phone: LenientJson, user_id: LenientJson, known: dict[str, LenientJson]) -> Contact:
    card = known.get(user_id.text) or known.get(phone.text) or LenientJson(None)
    return Contact(
        phone_number=phone.phone or card["wa_id"].phone,
        user_id=user_id.text or card["user_id"].text or ("" if phone.phone else phone.text),
        name=(card["profile"]["name"] or card["profile"]["username"]).text,
    )


def _message(contacts: dict[str, LenientJson], item: LenientJson) -> Event | None:
    kind, contact = item["type"].text, _contact(item["from"], item["from_user_id"], contacts)
    if kind == "system":
        return _id_change(item, contact)
    event, body = partial(Incoming, id=item["id"].text, contact=contact), item[kind]
    if kind == "reaction":
        return event(kind="reaction", text=body["emoji"].text, about_id=body["message_id"].text)
    if kind == "revoke":
        return event(kind="deletion", about_id=body["original_message_id"].text)
    if kind == "edit":
        about_id = body["original_message_id"].text
        edited = _content(body["message"])  # Only the caption of a file can be edited.
        return event(kind="edit", about_id=about_id, text=edited.text, problem=edited.problem)
    # A question about a product "quotes" a message that nobody wrote.
    quoted = "" if item["context"]["referred_product"] else item["context"]["id"].text
    event = partial(event, about_id=quoted, context=_context(item))
    if any(error["code"].text == _UNAVAILABLE for error in item["errors"].items):
        problem = Code.UNAVAILABLE_MESSAGE()
        return event(text=labels.UNAVAILABLE, problem=problem, is_placeholder=True)
    return event(**vars(_content(item)))


def _context(item: LenientJson) -> str:
    context, referral = item["context"], item["referral"]
    fields = ("source_type", "headline", "body", "source_url", "source_id")
    return labels.lines(
        labels.advert(*(referral[field].text for field in fields)),
        labels.product(context["referred_product"]["product_retailer_id"].text),
        labels.FORWARDED if context["forwarded"] or context["frequently_forwarded"] else "",
    )


def _echo(item: LenientJson) -> Event | None:
    if item["type"].text in ("reaction", "revoke", "edit"):
        return None
    contact = _contact(item["to"], item["to_user_id"], {})
    return Incoming(kind="echo", id=item["id"].text, contact=contact, **vars(_content(item)))


def _id_change(item: LenientJson, sender: Contact) -> Event:
    system = item["system"]
    old = replace(
        sender,
        phone_number=system["customer"].phone or sender.phone_number,
        user_id=system["previous_user_id"].text or sender.user_id,
    )
    new = Contact(
        phone_number=(system["wa_id"] or system["new_wa_id"]).phone, user_id=system["user_id"].text
    )
    if system["type"].text not in _ID_CHANGES:
        return Oddity(problem=Code.UNKNOWN_SYSTEM_MESSAGE())
    return IdChange(id=item["id"].text, old=old, new=new)


def _receipt(item: LenientJson) -> Event:
    if (status := _STATUSES.get(item["status"].text)) is None:
        return Oddity(problem=Code.UNKNOWN_STATUS())
    error = read_error(item["errors"].first)
    return DeliveryReceipt(
        message_id=item["id"].text,
        status=status,
        contact=_contact(item["recipient_id"], item["recipient_user_id"], {}),
        reference=item["biz_opaque_callback_data"].text,
        error_code=error.code,
        error=str(error),
        is_transient=error.transient,
    )


def _content(message: LenientJson) -> Content:
    kind = message["type"].text
    return labels.or_unreadable(_read_content(kind, message[kind]), kind)


def _read_content(kind: str, body: LenientJson) -> Content | None:
    match kind:
        case "text":
            return Content(body["body"].text)
        case "image" | "audio" | "video" | "document" | "sticker":
            media = Media(
                kind="voice note" if body["voice"] else kind,
                content_type=body["mime_type"].text,
                filename=body["filename"].text,
                reference=body["id"].text,
            )
            return Content(body["caption"].text, media)
        case "button":
            return labels.choice(body["text"].text, body["payload"].text)
        case "interactive":
            return _interactive(body[body["type"].text])
        case "location":
            fields = ("latitude", "longitude", "name", "address")
            return labels.location(*(body[field].text for field in fields))
        case "contacts":
            return labels.contact_cards(map(_card, body.items))
        case "order":
            items = body["product_items"].items
            lines = ((each["quantity"].text, each["product_retailer_id"].text) for each in items)
            return labels.order(lines, body["text"].text)
        case "request_welcome":
            return Content(labels.OPENED_CHAT)
        case "unsupported":
            return labels.unsupported(body["type"].text)
    return None


def _interactive(reply: LenientJson) -> Content:
    if answers := LenientJson.parse(reply["response_json"].text).fields:
        answers.pop("flow_token", None)  # The business's own, and no answer.
        return labels.form(json.dumps(answers, ensure_ascii=False))
    return labels.choice(reply["title"].text, reply["id"].text, reply["description"].text)


def _card(card: LenientJson) -> tuple[str, list[str]]:
    phones = [(each["phone"] or each["wa_id"]).text for each in card["phones"].items]
    return card["name"]["formatted_name"].text, phones
