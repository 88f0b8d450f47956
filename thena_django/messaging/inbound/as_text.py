"""An inbound message as the agent reads it."""

import json

from ...models import InboundMessage, OutboundMessage
from ...transports.events import Contact

EXCERPT_LENGTH = 300


def contact_of(row: InboundMessage) -> Contact:
    return Contact(
        phone_number=row.phone_number,
        user_id=row.contact_user_id,
        name=row.contact_name,
        reply_to=row.reply_to,
    )


def render(row: InboundMessage) -> str:
    lines = [_reference(row), _file(row), row.details.get("transcript", ""), row.text]
    return "\n".join(line for line in lines if line.strip()) or "[An empty message]"


def excerpt(text: str) -> str:
    is_long = len(text) > EXCERPT_LENGTH
    return json.dumps(text[:EXCERPT_LENGTH] + "…" * is_long, ensure_ascii=False)


def _reference(row: InboundMessage) -> str:
    if not row.about_id:
        return ""
    about = excerpt(text) if (text := _text_of_the_other(row)) else "an earlier message"
    if row.kind == InboundMessage.Kind.EDIT:
        return f"[Edited {about} to read]"
    return f"[In reply to {about}]"


def _text_of_the_other(row: InboundMessage) -> str:
    # Only within the conversation: a sender can quote any id.
    same = {"conversation_id": row.conversation_id, "external_id": row.about_id}
    if sent := OutboundMessage.objects.filter(**same).first():
        return sent.text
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
