"""Builds and stores the rows of incoming messages, once their place in the queue is known."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from ...db.bulk import insert_instances, insert_variations
from ...engine.state.transcript import sequence_of
from ...models import Conversation, MemoryEntry, Message, Run
from ...models.contact_columns import phone_key
from ...notices.events import note_run_ends
from ...telemetry.runs import trace_start
from ..changes import announce_change
from ..files.save import save_files
from .request import RunRequest


@dataclass(frozen=True)
class Accepted:
    run_id: UUID
    #: The idempotency key had begun this run before.
    is_repeat: bool = False
    #: Staff have taken the conversation over, so the run ended as it was stored.
    is_for_staff: bool = False
    #: The message that was stored, if one was.
    message_id: int | None = None


class Arrival:
    """A message, as the `number`th of a run that is new or has not begun."""

    def __init__(self, request: RunRequest, run: Run, number: int, notes: list[str]) -> None:
        self.run = run
        self.files = request.files
        self.message = Message(
            run_id=run.pk,
            conversation_id=run.conversation_id,
            exchange=run.exchange,
            sequence=sequence_of(number),
            role=Message.Role.SYSTEM if request.from_site else Message.Role.USER,
            is_injected=request.from_site,
            content=request.message,
            has_files=bool(request.files),
            idempotency_key=request.idempotency_key,
        )
        self.notes = [{"run_id": run.pk, "tenant": run.tenant, "text": note} for note in notes]

    def accepted(self) -> Accepted:
        return Accepted(self.run.pk, is_for_staff=self.run.is_finished, message_id=self.message.pk)


def in_new_run(request: RunRequest, conversation: Conversation | None, **columns: Any) -> Arrival:
    run = Run(
        workflow=request.workflow,
        conversation_id=conversation.pk if conversation else None,
        number=conversation.last_number if conversation else 0,
        tenant=request.tenant,
        session_id=request.session_id,
        phone_number=request.phone_number,
        phone_key=phone_key(request.phone_number),
        contact_name=request.contact_name,
        user_id=request.user_id,
        is_playground=bool(conversation and conversation.is_playground),
        data=request.data,
        budget=request.budget,
        run_at=request.run_at,
        from_site=request.from_site,
        answers_wait=bool(
            conversation and conversation.waits_for_bot and not request.is_unprompted
        ),
        priority=request.priority,
        is_awaited=bool(conversation and not (request.is_unprompted or request.batch_id)),
        batch_id=request.batch_id,
        batch_index=request.batch_index,
        **columns,
    )
    run.traceparent = trace_start(run, request.caller_span)
    return Arrival(request, run, 1, request.state)


def store_arrivals(arrivals: Sequence[Arrival]) -> None:
    insert_instances([each.run for each in arrivals if each.run._state.adding])
    insert_instances([each.message for each in arrivals])
    save_files((each.message.pk, each.files) for each in arrivals if each.files)
    if notes := [note for each in arrivals for note in each.notes]:
        insert_variations(MemoryEntry(), notes)
    note_run_ends([each.run for each in arrivals])
    announce_change(*(each.run for each in arrivals))
