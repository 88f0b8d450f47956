"""A run's events, read from its stored steps: so they can be replayed, and cost the run nothing."""

import asyncio
import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from uuid import UUID

from django.db.models import Q

from ...db.clock import as_aware
from ...engine.errors import InvalidInput
from ...engine.events import ExecutionEvent, StepRecord
from ...engine.waits import PendingWait
from ...models import Approval, Message, Run, Status, Step, Wait
from ...models.draft_piece import whole_draft
from ...runtime.batcher import SharedReading
from ...runtime.loop import on_this_loop
from ...runtime.pools import follower_pool
from ..changes import watch_run
from ..events import finished_event, started_event, waiting_event
from .result import read_outcome

_CURSOR = re.compile(r"[0-9]{1,9}\.[0-9]{1,9}(-[0-9]{1,9}\.[0-9]{1,9}\.[0-9]{1,9}){0,500}")

#: An event is copied several times on its way to each follower, and a stalled one keeps the copies.
MAX_DELTA_LENGTH = 32_000
SEPARATOR = "\n\n"
#: The `step` of the text that is tools' confirmations. No real step has this number.
CONFIRMATIONS = 0


@dataclass
class Cursor:
    """A follower's position in a run's events. Its text is an event's id."""

    has_started: bool = False
    #: The last start or end of a step that was told.
    number: int = 0
    #: One more than the epoch whose pause or end was told.
    ended_epoch: int = 0
    #: For each step whose text may yet grow or be taken back: its version and length so far.
    texts: dict[int, tuple[int, int]] = field(default_factory=dict)

    @classmethod
    def parse(cls, text: str) -> "Cursor":
        if not text:
            return cls()
        if not _CURSOR.fullmatch(text):
            raise InvalidInput(f"{text!r:.80} is not the id of an event.")
        head, *texts = ([int(number) for number in part.split(".")] for part in text.split("-"))
        return cls(True, head[0], head[1], {step: (version, n) for step, version, n in texts})

    def __str__(self) -> str:
        texts = (f"-{step}.{version}.{n}" for step, (version, n) in self.texts.items())
        return f"{self.number}.{self.ended_epoch}{''.join(texts)}"


@dataclass(frozen=True)
class _Changes:
    run: Run
    steps: list[StepRecord]
    #: Stored text, by the sequence of its message.
    texts: dict[str, str]
    approvals: list[dict[str, Any]]
    waits: list[PendingWait]
    confirmations: list[str]


class _Request(NamedTuple):
    run_id: UUID
    #: The follower's `Cursor.number`.
    after: int
    #: The drafts that it has read, by their step's number and their version.
    drafts: dict[tuple[int, int], str]


async def follow(run_id: UUID, after: str) -> AsyncIterator[ExecutionEvent]:
    cursor, has_changed = Cursor.parse(after), asyncio.Event()
    drafts: dict[tuple[int, int], str] = {}
    with watch_run(str(run_id), on_this_loop(lambda status: has_changed.set())):
        while True:
            has_changed.clear()
            changes = await _shared_read(_Request(run_id, cursor.number, drafts), run_id)
            drafts = {(s.number, s.draft_version): s.draft for s in changes.steps if s.draft}
            for event in _events(changes, cursor):
                yield replace(event, id=str(cursor))
            if changes.run.is_finished:
                return
            await has_changed.wait()


def _read(requests: list[_Request]) -> _Changes:
    """Read all that any of a run's followers lacks. Each passes over what it has."""
    run_id, after = requests[0].run_id, min(request.after for request in requests)
    known = {key: text for request in requests for key, text in request.drafts.items()}
    # The run first: if it has ended, all its steps are there to be read after it.
    run = read_outcome(run_id)
    is_new = Q(number__gt=after) | Q(end_number__gt=after)
    rows = Step.objects.filter(is_new | Q(end_number=None, kind=Step.Kind.MODEL), run=run)
    for row in rows:
        row.draft = whole_draft(row, known.get((row.number, row.draft_version), ""))
    steps = [row.as_record() for row in rows]
    sequences = [step.message_sequence for step in steps if step.message_sequence]
    # An attempt delivers its tools' confirmations only as it ends.
    is_first_attempt = run.status == Status.RUNNING and run.epoch == 1
    is_wanted = Q(sequence__in=sequences)
    is_wanted |= Q() if is_first_attempt else Q(is_confirmation=True, is_internal=False)
    messages = Message.objects.filter(is_wanted, run=run).order_by("pk")
    texts = list(messages.values_list("sequence", "content", "is_confirmation"))
    pending = Approval.objects.filter(run=run, status=Approval.Status.PENDING).order_by("pk")
    waits = Wait.objects.pending().filter(run=run).order_by("pk")
    if run.status != Status.WAITING:
        pending, waits = pending.none(), waits.none()
    approvals = [dict(row) for row in pending.values("call_id", "tool", "arguments")]
    return _Changes(
        run,
        steps,
        {sequence: text for sequence, text, _ in texts},
        approvals,
        [wait.as_pending() for wait in waits],
        [text for _, text, is_confirmation in texts if is_confirmation],
    )


_shared_read = SharedReading(_read, follower_pool)


def _events(changes: _Changes, cursor: Cursor) -> Iterator[ExecutionEvent]:
    """Yield each event with `cursor` moved just past it."""
    run, run_id = changes.run, str(changes.run.pk)
    if run.started_at and not cursor.has_started:
        cursor.has_started = True
        yield replace(started_event(run), at=as_aware(run.started_at))
    moments = {step.number: step for step in changes.steps}
    moments |= {step.end_number: step for step in changes.steps if step.end_number}
    for number, step in sorted(item for item in moments.items() if item[0] > cursor.number):
        if number == step.end_number:
            yield from _text_events(run_id, step, changes, cursor)
            if step.status == "completed":  # Any other may be opened again, and start afresh.
                cursor.texts.pop(step.number, None)
        cursor.number = number
        yield step.started_event(run_id) if number == step.number else step.finished_event(run_id)
    for step in sorted(changes.steps, key=lambda step: step.number):
        if step.end_number is None:
            yield from _text_events(run_id, step, changes, cursor)
    yield from _confirmation_events(run_id, changes.confirmations, cursor)
    is_waiting = changes.approvals or changes.waits
    if (run.is_finished or is_waiting) and cursor.ended_epoch != run.epoch + 1:
        cursor.ended_epoch = run.epoch + 1
        if run.is_finished:
            yield finished_event(run)
        else:
            yield waiting_event(run, changes.approvals, changes.waits)


def _confirmation_events(run_id: str, texts: list[str], cursor: Cursor) -> Iterator[ExecutionEvent]:
    _, told = cursor.texts.get(CONFIRMATIONS, (0, 0))
    for index, text in enumerate(texts[told:], told):
        cursor.texts[CONFIRMATIONS] = (0, index + 1)
        delta = SEPARATOR + text if index else text
        yield ExecutionEvent(run_id=run_id, type="text.delta", step=CONFIRMATIONS, text=delta)


def _text_events(
    run_id: str, step: StepRecord, changes: _Changes, cursor: Cursor
) -> Iterator[ExecutionEvent]:
    text = changes.texts.get(step.message_sequence, step.draft)
    version, told = cursor.texts.get(step.number, (step.draft_version, 0))
    if version != step.draft_version:
        del cursor.texts[step.number]
        told = 0
        yield step.event(run_id, "text.reset")
    for start in range(told, len(text), MAX_DELTA_LENGTH):
        delta = text[start : start + MAX_DELTA_LENGTH]
        cursor.texts[step.number] = (step.draft_version, start + len(delta))
        yield step.event(run_id, "text.delta", text=delta)


@dataclass
class _Answer:
    text: str = ""
    given: str = ""
    has_ended: bool = False


async def text_of(events: AsyncIterator[ExecutionEvent]) -> AsyncIterator[str]:
    """Yield the text of a run's answers as it is written.

    Answers come one after another, a blank line apart, even if they are written at once.
    """
    answers: dict[int | None, _Answer] = {}
    confirmed: list[str] = []
    has_given = has_steps_text = False
    async for event in events:
        if event.type == "text.delta" and event.step == CONFIRMATIONS:
            confirmed.append(event.text.strip())
            answers[-len(confirmed)] = _Answer(confirmed[-1], has_ended=True)
        else:
            _apply(event, answers)
            has_steps_text |= event.type == "text.delta"
        if event.type == "run.finished" and not has_steps_text:
            # With RECORD_STEPS off, the reply is all that there is to read.
            reply = event.details["reply"]
            for text in reversed(confirmed):
                reply = reply.removesuffix(text).removesuffix(SEPARATOR)
            answers[None] = _Answer(reply, has_ended=True)
        for step, answer in list(answers.items()):
            if not answer.given.startswith(answer.text):
                # A retry that repeats what was given adds only the rest; any other starts anew.
                goes_on = answer.given and answer.text.startswith(answer.given)
                start = SEPARATOR if has_given else ""
                yield answer.text[len(answer.given) :] if goes_on else start + answer.text
                answer.given, has_given = answer.text, True
            if not answer.has_ended:
                break
            del answers[step]


def _apply(event: ExecutionEvent, answers: dict[int | None, _Answer]) -> None:
    if event.type == "text.delta":
        answers.setdefault(event.step, _Answer()).text += event.text
    elif event.type == "text.reset" and event.step in answers:
        answers[event.step].text = ""
    elif event.type == "step.finished" and event.step in answers:
        answers[event.step].has_ended = event.status != "cancelled"
    elif event.type == "run.finished":
        for answer in answers.values():
            answer.has_ended = True
