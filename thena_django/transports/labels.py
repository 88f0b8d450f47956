"""How content that is not text is put to the agent, whichever service carried it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass

from ..engine.wording import Code
from .events import Media

EXCERPT_LENGTH = 300
FORWARDED = "[Forwarded: the user did not write this]"
OPENED_CHAT = "[The user opened the chat, and has not written yet]"
UNAVAILABLE = "[A message that did not reach us. Ask the user to send it again]"


@dataclass(frozen=True)
class Content:
    text: str = ""
    media: Media | None = None
    problem: str = ""


def choice(title: str, value: str, description: str = "") -> Content:
    """Describe a tapped button or list row. With no title and no value it is empty."""
    return Content(lines(title, chosen("" if value == title else value, description)))


def chosen(value: str, *details: str) -> str:
    said = _listed(*details, _id("" if value in details else value))
    return f"[Chosen from a menu. {said}]" if said else ""


def location(latitude: str, longitude: str, name: str, address: str) -> Content:
    point = f"{latitude}, {longitude}" if latitude and longitude else ""
    return _labelled("Location", _listed(name, address, point))


def contact_cards(cards: Iterable[tuple[str, Iterable[str]]]) -> Content:
    each = (_labelled("Contact card", _listed(name, *phones)).text for name, phones in cards)
    return Content(lines(*each))


def form(answers: str) -> Content:
    return _labelled("Form", answers)


def order(items: Iterable[tuple[str, str]], *notes: str) -> Content:
    return _labelled("Order", _listed(*(f"{count} x {code}" for count, code in items), *notes))


def advert(kind: str, headline: str, body: str, url: str, source_id: str = "") -> str:
    """Describe the advert or post that the user tapped to write."""
    words = (excerpt(each) for each in (headline, body, url) if each)
    label = "From the post" if kind == "post" else "From the advert"
    return _labelled(label, _listed(*words, _id(source_id))).text


def product(code: str, *details: str) -> str:
    words = (excerpt(each) for each in details if each)
    return _labelled("About the product", _listed(*words, _id(code))).text


def unsupported(kind: str) -> Content:
    return Content(f"[A message that cannot be shown here. Its kind: {kind[:50] or 'unknown'}]")


def or_unreadable(content: Content | None, kind: str) -> Content:
    """Return the content or a placeholder, so that an unreadable message is still answered."""
    if content and (content.text.strip() or content.media):
        return content
    return Content(unsupported(kind).text, problem=Code.UNREADABLE_MESSAGE(kind=kind[:50]))


def excerpt(text: str) -> str:
    is_long = len(text) > EXCERPT_LENGTH
    return json.dumps(text[:EXCERPT_LENGTH] + "…" * is_long, ensure_ascii=False)


def lines(*texts: str) -> str:
    return "\n".join(text for text in texts if text.strip())


def _id(value: str) -> str:
    return f"id: {value[:EXCERPT_LENGTH]}" if value else ""


def _labelled(label: str, text: str) -> Content:
    return Content(f"[{label}: {text}]" if text else "")


def _listed(*parts: str) -> str:
    return "; ".join(filter(None, parts))
