"""Adds the pictures that contacts sent to the messages of runs that were just claimed."""

from collections.abc import Sequence
from dataclasses import replace

from django.db.models import Q

from ..conf import get_settings
from ..engine.history import Entry
from ..engine.messages import Image
from ..models import Attachment, Run

#: Enough for a question about the picture just sent. An older one would be paid for at every turn.
PAST_MESSAGES = 4
MAX_IMAGES = 4
#: Providers refuse larger ones, and with them the whole request.
MAX_BYTES = 5 * 1024 * 1024
_SIGNATURES = {b"\xff\xd8\xff": "image/jpeg", b"\x89PNG": "image/png", b"RIFF": "image/webp"}


def add_images(run: Run, past: Sequence[Entry], own: Sequence[Entry]) -> None:
    if run.session_id.partition(":")[0] not in get_settings().INBOXES:
        return
    places = {
        (entry.exchange or run.exchange, entry.sequence): entry
        for entry in (*past[-PAST_MESSAGES:], *own)
        if entry.message.role == "user" and "[Image" in entry.message.content
    }
    if not places:
        return
    is_of_these = Q()
    for exchange, sequence in places:
        is_of_these |= Q(inbound__message__exchange=exchange, inbound__message__sequence=sequence)
    files = Attachment.objects.filter(
        is_of_these,
        inbound__message__conversation=run.conversation_id,
        kind="image",
        size__lte=MAX_BYTES,
    ).values_list("inbound__message__exchange", "inbound__message__sequence", "content")
    for exchange, sequence, content in files.order_by("-pk")[:MAX_IMAGES]:
        if image := _as_image(bytes(content)):
            entry = places[exchange, sequence]
            entry.message = replace(entry.message, images=(image,))


def _as_image(content: bytes) -> Image | None:
    """By its first bytes, as the declared type is only the sender's word."""
    kinds = (kind for start, kind in _SIGNATURES.items() if content.startswith(start))
    return next((Image(kind, content) for kind in kinds), None)
