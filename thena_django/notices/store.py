"""Writes notices, in the caller's transaction. What nobody would get costs no statement."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from django.utils import timezone

from ..conf import from_settings, get_settings
from ..conf.notices import DestinationSettings
from ..db.clock import database_now
from ..engine.support.values import clean_text
from ..models import Conversation, Notice, NoticeDelivery, Run
from .kinds import Kind, kind_named

MAX_TEXT_LENGTH = 2_000
_ROWS_AT_ONCE = 1_000


@dataclass(frozen=True)
class Event:
    """What a notice is made from."""

    kind: Kind
    #: It gives the notice its tenant and its link, and decides who may see it.
    about: Run | Conversation | None = None
    #: JSON that names no person.
    details: dict[str, Any] = field(default_factory=dict)
    #: Returns words that may be personal. It is called only if somebody would read them.
    text: Callable[[], str] = str
    #: For an event that is about no row. None means the whole site.
    tenant: str | None = None


def is_wanted(*kinds: Kind) -> bool:
    """Return whether any destination takes one of these. Ask before a query to describe one."""
    return any(_subscribers(kind.name) for kind in kinds)


def raise_notices(*events: Event) -> None:
    """Store the events as notices, each with a delivery to every destination that takes it."""
    notices = [
        Notice(**_columns(event))
        for event in events
        if not _is_play(event) and (event.kind.stays_open or _destinations(event))
    ]
    if notices:
        _queue_deliveries(Notice.objects.bulk_create(notices, _ROWS_AT_ONCE))


def raise_once(key: str, event: Event) -> bool:
    """Raise the notice unless one with that key is stored, and return whether it was raised."""
    if _is_play(event):
        return False
    notice, is_new = Notice.objects.get_or_create(key=key, defaults=_columns(event))
    if is_new:
        _queue_deliveries([notice])
    return is_new


def takes(destination: DestinationSettings, kind: Kind) -> bool:
    if destination.EVENTS is None:
        return not (kind.is_routine and destination.EMAIL)
    return any(fnmatchcase(kind.name, pattern) for pattern in destination.EVENTS)


@from_settings
def _subscribers(kind: str) -> dict[str, DestinationSettings]:
    destinations = get_settings().NOTICES.items()
    return {name: each for name, each in destinations if takes(each, kind_named(kind))}


def _subscribers_for(kind: str, tenant: str | None) -> dict[str, DestinationSettings]:
    subscribers = _subscribers(kind).items()
    return {name: s for name, s in subscribers if s.TENANTS is None or tenant in s.TENANTS}


def _destinations(event: Event) -> Iterable[DestinationSettings]:
    return _subscribers_for(event.kind.name, _tenant_of(event)).values()


def _tenant_of(event: Event) -> str | None:
    return event.about.tenant if event.about else event.tenant


def _is_play(event: Event) -> bool:
    return event.about is not None and event.about.is_playground


def _columns(event: Event) -> dict[str, Any]:
    kind, about, now = event.kind, event.about, timezone.now()
    is_text_read = kind.stays_open or any(each.INCLUDE_TEXT for each in _destinations(event))
    columns = {
        "kind": kind.name,
        "tenant": _tenant_of(event),
        "details": event.details,
        "text": clean_text(event.text())[:MAX_TEXT_LENGTH] if is_text_read else "",
        "created_at": now,
        "open_since": now if kind.stays_open else None,
    }
    if isinstance(about, Run):
        return columns | {"run_id": about.pk, "conversation_id": about.conversation_id}
    return columns | {"conversation_id": about.pk if about else None}


def _queue_deliveries(notices: list[Notice]) -> None:
    deliveries = [
        NoticeDelivery(notice=notice, destination=name, kind=notice.kind, due_at=database_now())
        for notice in notices
        for name in _subscribers_for(notice.kind, notice.tenant)
    ]
    NoticeDelivery.objects.bulk_create(deliveries, _ROWS_AT_ONCE)
