"""How content that is not text is put to the agent, whichever service carried it."""

from collections.abc import Iterable
from dataclasses import dataclass

from ..engine.wording import Code
from .events import Media


@dataclass(frozen=True)
class Content:
    text: str = ""
    media: Media | None = None
    problem: str = ""


def choice(title: str, value: str, description: str = "") -> Content:
    """Describe a tapped button or list row. With no title and no value it is empty."""
    details = _listed(description, f"id: {value}" if value and value != title else "")
    return Content(f"{title}\n[Chosen from a menu. {details}]".strip() if details else title)


def location(latitude: str, longitude: str, name: str, address: str) -> Content:
    point = f"{latitude}, {longitude}" if latitude and longitude else ""
    return _labelled("Location", _listed(name, address, point))


def contact_cards(cards: Iterable[tuple[str, Iterable[str]]]) -> Content:
    lines = (_labelled("Contact card", _listed(name, *phones)).text for name, phones in cards)
    return Content("\n".join(filter(None, lines)))


def form(answers: str) -> Content:
    return _labelled("Form", answers)


def order(lines: Iterable[tuple[str, str]], note: str) -> Content:
    return _labelled("Order", _listed(*(f"{count} x {product}" for count, product in lines), note))


def unsupported(kind: str) -> Content:
    return Content(f"[A message that cannot be shown here. Its kind: {kind[:50] or 'unknown'}]")


def or_unreadable(content: Content | None, kind: str) -> Content:
    """Return the content or a placeholder, so that an unreadable message is still answered."""
    if content and (content.text.strip() or content.media):
        return content
    return Content(unsupported(kind).text, problem=Code.UNREADABLE_MESSAGE(kind=kind[:50]))


def _labelled(label: str, text: str) -> Content:
    return Content(f"[{label}: {text}]" if text else "")


def _listed(*parts: str) -> str:
    return "; ".join(filter(None, parts))
