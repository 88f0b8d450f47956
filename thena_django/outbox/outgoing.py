"""A row of the outbox, as its transport is given it.

A row's `rich` may have `choices`, with `is_typed` if its text lists them; the id of a `file`; a
template's `header` and `buttons`; and the places of the `interim` texts in its reply.
"""

from dataclasses import replace
from typing import Any

from ..engine.messages import File, Image
from ..engine.wording import Code
from ..models import Attachment, OutboundMessage
from ..runtime.bridge import call_on
from ..runtime.pools import upload_pool
from ..transports.base import Outgoing, TransportError
from ..transports.content import Template, TemplateButton, choices_from


async def outgoing_of(row: OutboundMessage) -> Outgoing:
    """Build it, reading its file if it has one, or raise TransportError."""
    rich: dict[str, Any] = row.rich or {}
    file = await call_on(upload_pool, _read_file, rich["file"]) if "file" in rich else None
    outgoing = Outgoing(
        business_id=row.conversation.business_id,
        to=row.conversation.reply_to,
        text=row.text,
        template=None,
        reference=str(row.reference),
    )
    if row.template:
        buttons = [each and TemplateButton(**each) for each in rich.get("buttons", ())]
        template = Template(**row.template, header=file or rich.get("header"), buttons=buttons)
        return replace(outgoing, template=template)
    is_tapped = "choices" in rich and not rich.get("is_typed")
    choices = choices_from(rich["choices"]) if is_tapped else None
    return replace(outgoing, file=file, choices=choices)


def _read_file(pk: int) -> Image | File:
    try:
        attachment = Attachment.objects.get(pk=pk)
        cls = Image if attachment.kind == "image" else File
        return cls(attachment.content_type, attachment.read(), attachment.filename)
    except Exception as error:
        is_gone = isinstance(error, Attachment.DoesNotExist | FileNotFoundError)
        problem = Code.FILE_UNREAD(cause=type(error).__name__)
        raise TransportError(problem, transient=not is_gone) from None
