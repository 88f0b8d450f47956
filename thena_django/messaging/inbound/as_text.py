"""An inbound message as the agent reads it."""

from ...models import InboundMessage, OutboundMessage
from ...transports import labels
from ...transports.events import Contact
from ...transports.labels import excerpt
from .typed_choice import typed_choice


def contact_of(row: InboundMessage) -> Contact:
    return Contact(
        phone_number=row.phone_number,
        user_id=row.contact_user_id,
        name=row.contact_name,
        reply_to=row.reply_to,
    )


def render(row: InboundMessage) -> str:
    context, transcript = (row.details.get(name, "") for name in ("context", "transcript"))
    said = labels.lines(
        context, _reference(row), _file(row), transcript, row.text, typed_choice(row)
    )
    return said or "[An empty message]"


def quoted(row: InboundMessage) -> str:
    """Return an excerpt of the message that this one is about."""
    text = _text_of_the_other(row) or row.details.get("quoted_text")
    return excerpt(" ".join(text.split())) if text else "an earlier message"


def _reference(row: InboundMessage) -> str:
    if not row.about_id:
        return ""
    if row.kind == InboundMessage.Kind.EDIT:
        return f"[Edited {quoted(row)} to read]"
    return f"[In reply to {quoted(row)}]"


def _text_of_the_other(row: InboundMessage) -> str:
    # Only within the conversation: a sender can quote any id.
    same = {"conversation_id": row.conversation_id, "external_id": row.about_id}
    if sent := OutboundMessage.objects.filter(**same).first():
        return sent.label
    if received := InboundMessage.objects.filter(**same).first():
        return received.details.get("transcript") or received.text or _file(received)
    return ""


def _file(row: InboundMessage) -> str:
    if not (media := row.details.get("file") or row.details.get("media")):
        return ""
    label = str(media["kind"]).capitalize()
    if row.details.get("transcript"):
        return f"[{label}, transcribed]"
    if media["kind"] in ("voice note", "audio"):
        return f"[{label}, which you cannot hear]"
    return f"[{label}: {excerpt(media['filename'])}]" if media["filename"] else f"[{label}]"
