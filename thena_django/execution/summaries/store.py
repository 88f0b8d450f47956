"""The database side of rolling summaries: requesting, claiming, storing and withdrawing them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from django.db import DatabaseError
from django.db.models import Exists, F, Max, OuterRef, Q, QuerySet
from django.db.models.signals import pre_delete
from django.dispatch import receiver
from django.utils import timezone

from ...conf import get_settings
from ...db.clock import database_now
from ...db.compiled import compiled_query
from ...db.transactions import release_locks_if_frozen, writes
from ...engine.definition.registry import registry
from ...engine.llm.summary import SUMMARISER, SummaryCall, due_through
from ...engine.messages import ChatMessage
from ...engine.state.transcript import EARLIER, Entry
from ...engine.support.secrets import locate_error
from ...models import Conversation, Message, OutboundMessage, Run, Status, Step, Summary
from ...models.message import ENTRY_COLUMNS, entry_from
from ...runtime.notify import wake_on_commit
from ...runtime.topics import RUNS
from .. import queue

logger = logging.getLogger("thena_django")

#: A call is given up after this long, so that its claim needs no heartbeat.
CALL_SECONDS = 120
#: A summary that was begun so often without an end is given up.
MAX_ATTEMPTS = 3
#: The most messages that one summary reads, when it has a long conversation to catch up with.
MAX_MESSAGES = 500
#: So many replaced summaries are kept for replays.
MAX_FORMER = 20
#: A request that no worker has taken up by then, as its workflow is gone, yields to a new one.
FORGOTTEN_SECONDS = 60 * 60


@dataclass(frozen=True)
class Job:
    """A claimed summary, and what it is to be written from."""

    run: Run
    epoch: int
    through: int
    previous: Message | None
    messages: list[ChatMessage]
    message_ids: list[int]
    #: When the oldest message that it will stand for was stored.
    since: datetime
    started_at: datetime
    #: Earlier calls for this summary whose worker died. They were paid for.
    lost_calls: int


def request_if_due(run: Run, past: Sequence[Entry]) -> None:
    """Ask for a summary if the history is nearly full. If that fails, the next run asks again."""
    summarised = registry[run.workflow].outline.summarised if past else None
    if summarised and (through := due_through(past, summarised)):
        try:
            _request(run, through)
        except DatabaseError as error:
            extra = {"run_id": str(run.pk)}
            logger.warning("No summary could be asked for: %s", locate_error(error), extra=extra)


@writes
def _request(run: Run, through: int) -> None:
    # It waits for no lock, since the run's reply would wait with it.
    pk = run.conversation_id or 0
    free = Conversation.objects.select_for_update(skip_locked=True, no_key=True)
    if not list(free.filter(pk=pk).values("pk")):
        return
    row = Summary.objects.filter(pk=pk)
    asked = {"run": run, "through": through, "due_at": database_now(), "attempts": 0}
    is_idle = Q(due_at=None) | Q(due_at__lt=database_now(-FORGOTTEN_SECONDS))
    if not row.exists():
        Summary.objects.create(conversation_id=pk, **asked)
    elif list(row.filter(is_idle).select_for_update(skip_locked=True).values("pk")):
        row.update(**asked, epoch=F("epoch") + 1)


def _due(workflows: Any) -> QuerySet[Summary]:
    unsent = OutboundMessage.objects.unfinished().filter(run=OuterRef("run"))
    return Summary.objects.filter(
        ~Exists(unsent),
        due_at__lte=database_now(),
        run__finished_at__isnull=False,
        run__workflow__in=workflows,
    )


@compiled_query
def _first_due(*, workflows: Any) -> Any:
    return _due(workflows).values("conversation_id")[:1]


def claim(workflows: list[str], limit: int) -> list[Job]:
    """Take up summaries whose run has ended and whose reply has gone."""
    # Read first: on SQLite a claim takes the one write lock, which an idle poll should not.
    claimed = _claim(workflows, limit) if _first_due(workflows=workflows) else []
    return [job for each in claimed if (job := _read_job(each))]


@writes
def _claim(workflows: list[str], limit: int) -> list[Summary]:
    lease = get_settings().LEASE_SECONDS
    release_locks_if_frozen(lease)
    rows = _due(workflows).select_related("run__user", "message").order_by("due_at")
    claimed = []
    for summary in rows.select_for_update(skip_locked=True, of=["self"])[:limit]:
        row = Summary.objects.filter(pk=summary.pk)
        # A failed run may be retried, and would then write over the charge.
        is_hopeless = summary.run is None or summary.run.status == Status.FAILED
        if is_hopeless or summary.attempts >= MAX_ATTEMPTS:
            _close(row)
            continue
        summary.epoch += 1
        due_at = database_now(CALL_SECONDS + lease)
        row.update(epoch=summary.epoch, attempts=summary.attempts + 1, due_at=due_at)
        claimed.append(summary)
    return claimed


def _read_job(summary: Summary) -> Job | None:
    previous = summary.message if summary.message and not summary.message.is_hidden else None
    new = Message.objects.in_history().filter(
        conversation=summary.pk,
        exchange__gt=(previous and previous.exchange) or 0,
        exchange__lte=summary.through,
    )
    latest = new.order_by("-exchange", "-sequence").values("id", "created_at", *ENTRY_COLUMNS)
    rows = list(latest[:MAX_MESSAGES])[::-1]
    if not rows or summary.run is None:
        writes(_close)(Summary.objects.filter(pk=summary.pk, epoch=summary.epoch))
        return None
    return Job(
        summary.run,
        summary.epoch,
        summary.through,
        previous,
        [entry_from(row, is_past=True).message for row in rows],
        [row["id"] for row in rows],
        since=previous.created_at if previous else min(row["created_at"] for row in rows),
        started_at=timezone.now(),
        lost_calls=summary.attempts,
    )


@writes
def store_result(job: Job, call: SummaryCall, text: str, error: str) -> None:
    """Charge for the call, and store `text` unless there is none or it is out of date."""
    release_locks_if_frozen(get_settings().LEASE_SECONDS)
    pk = job.run.conversation_id or 0
    # With these locks no run of the conversation can hide messages before this commits.
    list(Conversation.objects.filter(pk=pk).select_for_update(no_key=True).values("pk"))
    runs = queue.unfinished().filter(conversation=pk) | Run.objects.filter(pk=job.run.pk)
    locked = runs.order_by("pk").select_for_update(no_key=True).values_list("pk", flat=True)
    if job.run.pk not in list(locked):
        return  # Erased or pruned, which has withdrawn the summary.
    wake_on_commit(RUNS)  # A claim passes over what is locked.
    row = Summary.objects.filter(pk=pk, epoch=job.epoch)
    summary = row.select_for_update().first()
    if not error and not (summary and _still_visible(job)):
        error = "The history changed while the summary was written, so it was not kept."
    if not error and summary:
        replaced = Message.objects.filter(pk=summary.message_id or 0)
        last = list(replaced.values("exchange", text=F("content")))
        former = [*last, *(summary.former or ())][:MAX_FORMER] if last else None
        replaced.delete()
        row.update(message=_as_message(job, text), former=former)
    _close(row)
    _charge(job, call, error)


@writes
def hand_back(job: Job, call: SummaryCall) -> None:
    """Leave the summary to another worker, and charge for the call that was cut."""
    run = Run.objects.filter(pk=job.run.pk).select_for_update(no_key=True)
    if call.bill.charges and run.values("pk").first():
        # The next claim counts the lost calls again.
        _charge(replace(job, lost_calls=0), call, "Its worker shut down.")
    row = Summary.objects.filter(pk=job.run.conversation_id or 0, epoch=job.epoch)
    row.update(due_at=database_now(), attempts=F("attempts") - 1, epoch=F("epoch") + 1)


@writes
def drop(job: Job) -> None:
    """Give the summary up, with no call made."""
    _close(Summary.objects.filter(pk=job.run.conversation_id or 0, epoch=job.epoch))


def _still_visible(job: Job) -> bool:
    ids = job.message_ids + ([job.previous.pk] if job.previous else [])
    sources = Message.objects.in_history().filter(pk__in=ids, exchange__lte=job.through)
    # One that is locked is being deleted.
    return len(sources.select_for_update(skip_locked=True, no_key=True).values("pk")) == len(ids)


def _as_message(job: Job, text: str) -> Message:
    return Message.objects.create(
        conversation_id=job.run.conversation_id,
        exchange=job.through,
        sequence=EARLIER,
        role=Message.Role.SYSTEM,
        name=SUMMARISER,
        content=text,
        is_injected=True,
        created_at=job.since,  # So that pruning takes it with the first message that it tells of.
    )


def _close(rows: QuerySet[Summary]) -> None:
    rows.update(run=None, due_at=None, epoch=F("epoch") + 1)


def _charge(job: Job, call: SummaryCall, error: str) -> None:
    """Put the call on the run that asked, where the run's page and every total will show it."""
    used, model = {"chat_calls": 1} | call.bill.amounts(), call.bill.model
    used["chat_calls"] += job.lost_calls
    used["unpriced_calls"] += job.lost_calls
    added = {name: F(name) + amount for name, amount in used.items()}
    Run.objects.filter(pk=job.run.pk).update(revision=F("revision") + 1, **added)
    if get_settings().RECORD_STEPS:
        last = job.run.steps.aggregate(start=Max("number"), end=Max("end_number"))
        number = max(last["start"] or 0, last["end"] or 0) + 1
        job.run.steps.create(
            number=number,
            end_number=number + 1,
            path=SUMMARISER,
            kind=Step.Kind.MODEL,
            name=f"{SUMMARISER} ({model})" if model else SUMMARISER,
            status=Step.Status.FAILED if error else Step.Status.COMPLETED,
            started_at=job.started_at,
            ended_at=timezone.now(),
            error=error,
            meta={"messages_summarised": len(job.messages)} | call.bill.details(),
            **used,
        )


@receiver(pre_delete, sender=Run)
def withdraw(instance: Run, **kwargs: object) -> None:
    """What a deleted run said must not live on in the summary, or in one being written."""
    for row in _lock_summary_of(run_id=instance.pk):
        if row["message_id"] or row["due_at"]:
            _close(Summary.objects.filter(pk=row["conversation_id"]))
            Message.objects.filter(pk=row["message_id"] or 0).delete()
        if row["former"]:
            Summary.objects.filter(pk=row["conversation_id"]).update(former=None)


@compiled_query
def _lock_summary_of(*, run_id: Any) -> Any:
    conversation = Run.objects.filter(pk=run_id).values("conversation_id")
    rows = Summary.objects.filter(conversation__in=conversation).select_for_update()
    return rows.values("conversation_id", "message_id", "due_at", "former")
