"""Puts messages in the outbox, in the transaction that decided to send them."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from django.utils.translation import gettext as _

from ..db.clock import database_now
from ..engine.support.chunks import chunks
from ..models import Attachment, Conversation, OutboundMessage
from ..notices.events import note_send
from ..notices.kinds import SEND_FAILED
from ..runtime.notify import wake_on_commit
from ..runtime.topics import OUTBOUND
from ..transports.base import Transport
from ..transports.content import Template, choices_from
from ..transports.inboxes import get_inbox
from .formatting import format_text

Origin, Status = OutboundMessage.Origin, OutboundMessage.Status
#: What staff silence by taking over.
FROM_THE_BOT = (Origin.BOT, Origin.FALLBACK, Origin.NOTICE)

#: Best first: a paragraph, a line, a sentence, a word.
_BREAKS = (r"\n\s*\n", r"\n", r"[.!?…]\s|[。！？]", r"\s")


class Part(NamedTuple):
    """The columns in which one message's rows differ."""

    text: str
    rich: dict[str, Any] | None = None
    template: dict[str, Any] | None = None


def parts_of(
    conversation: Conversation,
    origin: str,
    text: str,
    template: Template | None = None,
    *,
    before: Sequence[str] = (),
    **links: Any,
) -> list[OutboundMessage]:
    """Build the unsaved rows for a text, and for the choices and files of a linked `message`.

    The texts `before` it go in the same message. There are no rows if there is nothing to say.
    Staff write in the service's own formatting, so their text is not converted.
    """
    inbox, message = get_inbox(conversation.inbox), links.get("message")
    files = list(message.attachments.order_by("number")) if message and message.has_files else []
    if template:
        parts = [_template_part(text, template, files)]
    else:
        said = [each for each in (*before, text) if each.strip()]
        if origin != Origin.STAFF:
            said = [format_text(inbox, each) or each for each in said]
        parts = _parts(inbox.transport, "\n\n".join(said), files, message and message.choices)
    return [
        OutboundMessage(
            conversation=conversation,
            origin=origin,
            due_at=database_now(),
            **part._asdict(),
            **links,
        )
        for part in parts
    ]


def _template_part(text: str, template: Template, files: Sequence[Attachment]) -> Part:
    # Apart from `template`, which a worker of an earlier release must still be able to read.
    rich = _file_keys(files[0]) if files else {"header": template.header}
    rich["buttons"] = [each and asdict(each) for each in template.buttons]
    named = {"name": template.name, "language": template.language, "params": template.params}
    return Part(text, {key: value for key, value in rich.items() if value} or None, named)


def _parts(
    transport: Transport, text: str, files: Sequence[Attachment], choices: dict[str, Any] | None
) -> list[Part]:
    if files and not transport.has_files:
        notice = _("(The file “%s” cannot be sent in this chat.)")
        text, files = "\n".join([text, *(notice % file.filename for file in files)]), []
    uploads = [Part("", _file_keys(file)) for file in files]
    if choices:  # They come last, so that they are what the contact answers.
        return uploads + _choice_parts(transport, text, choices)
    if len(uploads) == 1 and len(split(text, transport.max_caption_length)) == 1:
        return [uploads[0]._replace(text=text.strip())]
    return [*map(Part, split(text, transport.max_length)), *uploads]


def _choice_parts(transport: Transport, text: str, choices: dict[str, Any]) -> list[Part]:
    rich: dict[str, Any] = {"choices": choices}
    if transport.has_choices:
        *texts, last = split(text, transport.max_length) or [_("Choose an option.")]
        *more, last = split(last, transport.max_caption_length)
        texts += more
    else:
        *texts, last = split(f"{text}\n\n{choices_from(choices).as_text()}", transport.max_length)
        rich["is_typed"] = True
    return [*map(Part, texts), Part(last, rich)]


def _file_keys(file: Attachment) -> dict[str, Any]:
    return {"file": file.pk, "filename": file.filename}


def enqueue(parts: list[OutboundMessage]) -> None:
    if parts:
        OutboundMessage.objects.bulk_create(parts)
        wake_on_commit(OUTBOUND)
    for part in parts:
        if part.status == Status.FAILED:
            note_send(SEND_FAILED, part, part.status)


def split(text: str, limit: int) -> list[str]:
    """Return parts of at most `limit` UTF-16 code units, the strictest way to count an emoji."""
    return list(chunks(text.strip(), limit, _BREAKS, utf16=True, fence="```"))
