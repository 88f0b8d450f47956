"""The rows of messages' files. They are written in their message's transaction."""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

from ...conf import get_settings
from ...db.clock import database_now
from ...engine.messages import Image
from ...engine.state.files import Part, clean_name
from ...models import Attachment


def when_to_move() -> Any:
    """A new attachment's `move_at`."""
    return database_now() if get_settings().FILE_STORAGE else None


def save_files(messages: Iterable[tuple[int, Sequence[Part]]]) -> None:
    """Store the files of each message id. A write that is tried again adds none."""
    for message_id, parts in messages:
        rows = [
            Attachment(
                message_id=message_id,
                number=number,
                kind="image" if isinstance(part, Image) else "document",
                content_type=clean_name(part.content_type),
                filename=clean_name(part.name),
                size=len(part.content),
                content=part.content,
                digest=_digest(part),
                is_required=bool(part.is_required),
                move_at=when_to_move(),
            )
            for number, part in enumerate(parts)
        ]
        Attachment.objects.bulk_create(rows, ignore_conflicts=True)


def are_files_of(message_id: int, parts: Sequence[Part]) -> bool:
    stored = Attachment.objects.filter(message=message_id).order_by("number")
    return list(stored.values_list("filename", "digest")) == [(p.name, _digest(p)) for p in parts]


def _digest(part: Part) -> str:
    return hashlib.sha256(part.content).hexdigest()
