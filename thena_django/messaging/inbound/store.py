"""Stores the items of a verified webhook. All else is left to a worker."""

import hashlib
import json
import logging
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from django.utils import timezone

from ...db.clock import as_stored, database_now
from ...db.transactions import writes
from ...engine.support.secrets import locate_error
from ...engine.support.values import clean_identifier, clean_text, shorten, to_json
from ...engine.wording import Code, keep_code, text_of, with_code
from ...models import InboundMessage
from ...models.contact_columns import MAX_LENGTH, phone_key
from ...runtime.notify import wake_on_commit
from ...runtime.topics import INBOUND
from ...telemetry.messages import trace_received
from ...transports.events import Contact, DeliveryReceipt, Event, IdChange, Incoming, Oddity
from ...transports.inboxes import Inbox

logger = logging.getLogger("thena_django")

MAX_PAYLOAD_LENGTH = 256 * 1024
Kind = InboundMessage.Kind


def read_events(inbox: Inbox, body: bytes) -> list[Event]:
    events: list[Event] = []
    try:
        events.extend(inbox.transport.parse(body))  # What came before an error is kept.
    except Exception as error:
        events.append(_unreadable(inbox, body, error))
    return events


def store_events(inbox: Inbox, events: Iterable[Event]) -> None:
    if rows := [_row_or_oddity(inbox, event) for event in events]:
        trace_received(rows)
        _store(rows)


@writes
def _store(rows: list[InboundMessage]) -> None:
    InboundMessage.objects.bulk_create(rows, batch_size=500, ignore_conflicts=True)
    wake_on_commit(INBOUND)


def _row_or_oddity(inbox: Inbox, event: Event) -> InboundMessage:
    try:
        return _row(inbox, event)
    except Exception as error:
        return _row(inbox, _unreadable(inbox, ascii(event).encode(), error))


def _unreadable(inbox: Inbox, payload: bytes, error: Exception) -> Oddity:
    """Keep for staff what could not be read: a retry would fail in the same way."""
    logger.error("A webhook of %s could not be read: %s", inbox.name, locate_error(error))
    return Oddity(payload=payload, problem=inbox.describe(error))


def _row(inbox: Inbox, event: Event) -> InboundMessage:
    payload, now = inbox.transport.redact(_as_text(event.payload)), timezone.now()
    business_id = _label(event.business_id)
    said = text_of(event.problem)
    problem = keep_code(said, clean_text(inbox.transport.redact(said)))
    columns = {
        "inbox": inbox.name,
        "business_id": business_id,
        "tenant": inbox.for_number(business_id).TENANT,
        "payload": shorten(payload, MAX_PAYLOAD_LENGTH),
        "written_at": as_stored(event.at) if event.at else now,
        "received_at": now,
    }
    if own := _columns_of(event):
        return InboundMessage(
            **columns, **own, **with_code("problem", problem), due_at=database_now()
        )
    columns |= with_code("problem", problem or Code.NO_ID_OR_CONTACT())
    # With the day, so that a retry is dropped but the same trouble is reported again next week.
    digest = hashlib.sha256(f"{now.date()}{payload}".encode()).hexdigest()
    return InboundMessage(
        **columns, external_id=digest, kind=Kind.ODD, status=InboundMessage.Status.DONE
    )


def _columns_of(event: Event) -> dict[str, Any] | None:
    """Return the columns that depend on the event's kind, or None if a worker cannot use it."""
    match event:
        case Incoming() if event.id and (_is_known(event.contact) or _follows_another(event)):
            return _contact_columns(event.contact) | {
                # A placeholder must not have the real message dropped as a repeat of it.
                "external_id": _label(
                    f"{event.id}:placeholder" if event.is_placeholder else event.id
                ),
                "kind": event.kind,
                "text": clean_text(event.text),
                "about_id": _label(event.about_id),
                "details": _details(event),
            }
        case DeliveryReceipt() if event.message_id:
            names = ("status", "reference", "error_code", "error", "is_transient")
            return _contact_columns(event.contact) | {
                "external_id": _label(f"{event.message_id}:{event.status}"),
                "kind": Kind.RECEIPT,
                "about_id": _label(event.message_id),
                "details": to_json({name: getattr(event, name) for name in names}),
            }
        case IdChange() if event.id and _is_known(event.old) and _is_known(event.new):
            return _contact_columns(event.old) | {
                "external_id": _label(event.id),
                "kind": Kind.ID_CHANGE,
                "details": {name: _label(value) for name, value in asdict(event.new).items()},
            }
    return None


def _details(event: Incoming) -> Any:
    details = {
        "media": event.media,
        "context": event.context,
        "quoted_text": event.quoted_text,
        "placeholder_for": event.is_placeholder and _label(event.id),
    }
    return to_json({name: value for name, value in details.items() if value})


def _is_known(contact: Contact) -> bool:
    return bool(contact.phone_number or contact.user_id)


def _follows_another(event: Incoming) -> bool:
    return event.kind in (Kind.EDIT, Kind.DELETION) and bool(event.about_id)


def _contact_columns(contact: Contact) -> dict[str, Any]:
    return {
        "phone_number": _label(contact.phone_number),
        "phone_key": phone_key(contact.phone_number),
        "contact_user_id": _label(contact.user_id),
        "contact_name": clean_text(contact.name)[:MAX_LENGTH],
        "reply_to": _label(contact.reply_to or contact.phone_number or contact.user_id),
    }


def _label(text: str) -> str:
    """Clean an id. A long one becomes its digest, as cutting could make two into one."""
    label = clean_identifier(text)
    return label if len(label) <= MAX_LENGTH else hashlib.sha256(label.encode()).hexdigest()


def _as_text(payload: Any) -> str:
    if isinstance(payload, bytes):
        return clean_text(payload.decode(errors="replace"))
    return json.dumps(to_json(payload), ensure_ascii=False)
