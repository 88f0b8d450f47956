"""The files of a transcript's messages, for `admin/thena_django/parts/files.html`."""

from collections.abc import Collection
from dataclasses import dataclass

from django.http import HttpRequest

from ...messaging.attachments import INLINE_TYPES
from ...models import Attachment, Conversation
from ...models.access import visible_to
from ...models.messaging.attachment import by_message
from ..generic import display


@dataclass(frozen=True)
class ShownFile:
    attachment: Attachment
    #: "" for someone who may not open it.
    url: str
    #: "image", "audio" or "video" if the page can show it, and otherwise "".
    shown_as: str


def files_by_message(request: HttpRequest, ids: Collection[int]) -> dict[int, list[ShownFile]]:
    found = by_message(visible_to(request.user, Attachment.objects.all()), ids)
    return {pk: [_shown(request, row) for row in rows] for pk, rows in found.items()}


def _shown(request: HttpRequest, attachment: Attachment) -> ShownFile:
    may_open = request.user.has_perm("thena_django.view_attachment")
    url = display.admin_url(request, Conversation, "attachment", attachment.pk) if may_open else ""
    is_shown = url and attachment.content_type in INLINE_TYPES
    return ShownFile(attachment, url, attachment.content_type.partition("/")[0] if is_shown else "")
