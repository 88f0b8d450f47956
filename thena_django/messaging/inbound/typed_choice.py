"""Reads a typed number as a choice from the options that were last sent as plain text."""

import re

from ...models import InboundMessage, OutboundMessage
from ...transports import labels
from ...transports.content import choices_from

_NUMBER = re.compile(r"\s*#?(\d{1,2})[.)]?\s*")
_NEVER_ARRIVED = ("pending", "failed", "cancelled")


def typed_choice(row: InboundMessage) -> str:
    """Return the line that says what the message chooses, or "" if it is no such answer."""
    if row.kind != InboundMessage.Kind.MESSAGE or not (number := _NUMBER.fullmatch(row.text)):
        return ""
    offer = _answered_by(row)
    if not (offer and offer.rich and offer.rich.get("is_typed")):
        return ""
    option = choices_from(offer.rich["choices"]).typed(int(number[1]))
    return labels.chosen(option.id, option.title, option.description) if option else ""


def _answered_by(row: InboundMessage) -> OutboundMessage | None:
    """Return what the message quotes, or else the last that the contact got before it."""
    sent = OutboundMessage.objects.filter(conversation=row.conversation_id)
    if row.about_id:
        return sent.filter(external_id=row.about_id).first()
    before = sent.exclude(status__in=_NEVER_ARRIVED).filter(attempted_at__lte=row.received_at)
    if (last := before.order_by("pk").last()) is None:
        return None
    from_the_phone = InboundMessage.objects.filter(
        conversation=row.conversation_id,
        kind=InboundMessage.Kind.ECHO,
        received_at__range=(last.attempted_at, row.received_at),
    )
    return None if from_the_phone.exists() else last
