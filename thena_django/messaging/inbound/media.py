"""Fetches the file of an inbound message, and transcribes it if it is speech."""

import asyncio
import re
from dataclasses import dataclass

from django.db.models import F, QuerySet

from ...conf import get_settings
from ...db.clock import database_now
from ...db.transactions import release_locks_if_frozen, writes
from ...engine.support.values import clean_text
from ...execution.files.save import when_to_move
from ...models import InboundMessage
from ...models.contact_columns import MAX_LENGTH
from ...telemetry.messages import fetching
from ...transports.inboxes import fault_of, get_inbox, inbox_names
from .start_run import put_off

#: The contact's later messages wait for this one, so it is not tried for long.
MAX_ATTEMPTS = 3
RETRY_SECONDS = 1.0
TIMEOUT_SECONDS = 90
Status = InboundMessage.Status


@dataclass
class Fetched:
    content: bytes | None = None
    transcript: str = ""
    problem: str = ""
    is_transient: bool = False


def unfetched() -> QuerySet[InboundMessage]:
    return InboundMessage.objects.filter(
        status=Status.FETCHING, due_at__lte=database_now(), inbox__in=inbox_names()
    )


@writes
def claim(limit: int) -> list[InboundMessage]:
    release_locks_if_frozen(get_settings().LEASE_SECONDS)
    rows = []
    for row in unfetched().order_by("pk").select_for_update(skip_locked=True, no_key=True)[:limit]:
        if fault := fault_of(row.inbox):
            put_off([row], fault)
        else:
            rows.append(row)
    InboundMessage.objects.filter(pk__in=[row.pk for row in rows]).update(
        attempts=F("attempts") + 1, due_at=database_now(TIMEOUT_SECONDS + 10)
    )
    for row in rows:
        row.attempts += 1
    return rows


async def fetch(row: InboundMessage) -> Fetched:
    inbox, media, fetched = get_inbox(row.inbox), row.details["media"], Fetched()
    try:
        with fetching(row):
            async with asyncio.timeout(TIMEOUT_SECONDS):
                fetched.content = await inbox.transport.fetch_media(
                    row.business_id, media["reference"], get_settings().MAX_MEDIA_BYTES
                )
                if inbox.transcriber and media["kind"] in ("voice note", "audio"):
                    said = await inbox.transcriber.transcribe(fetched.content, _content_type(row))
                    fetched.transcript = clean_text(said)
    except Exception as error:
        fetched.problem = inbox.describe(error)
        fetched.is_transient = getattr(error, "transient", False)
    return fetched


@writes
def store_result(claimed: InboundMessage, fetched: Fetched) -> None:
    """Store what was fetched, or schedule a retry.

    In the end the message goes on to the agent, with its file or without.
    """
    same = InboundMessage.objects.filter(
        pk=claimed.pk, status=Status.FETCHING, attempts=claimed.attempts
    )
    if (row := same.select_for_update(no_key=True).first()) is None:
        return
    if fetched.is_transient and row.attempts < MAX_ATTEMPTS:
        same.update(due_at=database_now(RETRY_SECONDS * row.attempts))
        return
    media = row.details["media"]
    file = {"kind": media["kind"][:32], "filename": media["filename"][:MAX_LENGTH]}
    if content := fetched.content:
        row.attachments.create(
            **file,
            content_type=_content_type(row),
            size=len(content),
            content=content,
            move_at=when_to_move(),
        )
    details = row.details | {"file": file, "transcript": fetched.transcript}
    del details["media"]
    row.finish_fetching(details, fetched.problem, get_inbox(row.inbox).settings.DEBOUNCE_SECONDS)


def _content_type(row: InboundMessage) -> str:
    declared = row.details["media"]["content_type"].partition(";")[0].strip().lower()
    is_fit = re.fullmatch(r"[a-z0-9.+-]{1,100}/[a-z0-9.+-]{1,100}", declared)
    return declared if is_fit else "application/octet-stream"
