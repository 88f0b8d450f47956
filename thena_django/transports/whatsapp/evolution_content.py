"""Reads the content of a message in Evolution's webhooks, which is WhatsApp Web's own form."""

from collections.abc import Iterator
from decimal import Decimal

from .. import labels
from ..events import Media
from ..json_fields import LenientJson
from ..labels import Content

#: Keys of a message that are not its content.
_ENVELOPE = (
    "messageContextInfo",
    "senderKeyDistributionMessage",
    "base64",
    "mediaUrl",
    "speechToText",
)
_MEDIA = {f"{kind}Message": kind for kind in ("image", "audio", "video", "document", "sticker")}
_MEDIA["ptvMessage"] = "video"
#: Where templates, menus, polls, events and the like keep their words, in reading order.
_TEXT_FIELDS = (
    *("title", "hydratedTitleText", "name", "groupName", "optionName", "conversation", "text"),
    *("contentText", "hydratedContentText", "description", "caption", "displayText"),
    *("footerText", "hydratedFooterText"),
)
_MAX_DEPTH = 6


def unwrap(message: LenientJson) -> tuple[str, LenientJson]:
    """Return the kind and the body of a message, from inside any wrappers.

    WhatsApp keeps adding wrappers, so they are known by their shape and not by name.
    """
    while kinds := [kind for kind in message.fields if kind not in _ENVELOPE and message[kind]]:
        body = message[kinds[0]]
        if kinds[0] == "editedMessage" or not body["message"].fields:
            return kinds[0], body
        message = body["message"]
    return "", message


def read_content(kind: str, body: LenientJson, data: LenientJson) -> Content:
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
        case "orderMessage":
            count = body["itemCount"].text
            total = _price(body["totalAmount1000"], body["totalCurrencyCode"])
            items = f"items: {count}" if count else ""
            return labels.order((), body["orderTitle"].text, items, total, body["message"].text)
        case "productMessage":
            return Content(labels.lines(_product(body["product"]), body["body"].text))
    if kind in _MEDIA:
        return _media(kind, body, data)
    return Content(labels.lines(*dict.fromkeys(_words(body, _MAX_DEPTH))))


def read_context(info: LenientJson) -> str:
    """Describe the advert that a message came from, and whether it was forwarded."""
    ad = info["externalAdReply"]
    return labels.lines(
        labels.advert(*(ad[field].text for field in ("sourceType", "title", "body", "sourceUrl"))),
        labels.FORWARDED if info["isForwarded"] else "",
    )


def _product(product: LenientJson) -> str:
    price = _price(product["priceAmount1000"], product["currencyCode"])
    code = (product["retailerId"] or product["productId"]).text
    return labels.product(code, product["title"].text, product["description"].text, price)


def _price(thousandths: LenientJson, currency: LenientJson) -> str:
    if (amount := thousandths.integer) is None:
        return ""
    return f"{currency.text} {Decimal(amount) / 1000:.2f}".strip()


def _words(node: LenientJson, depth: int) -> Iterator[str]:
    yield from (node[field].text for field in _TEXT_FIELDS)
    for name in node.fields if depth else ():
        if name != "contextInfo":  # What it quotes is not what it says.
            for child in node[name].items:
                yield from _words(child, depth - 1)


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
