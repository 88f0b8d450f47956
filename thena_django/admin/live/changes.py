"""Cheap readings that tell an open socket whether its page is out of date."""

from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from django.db.models import BooleanField, Count, ExpressionWrapper, Max, Q, QuerySet, Sum
from django.utils import timezone

from ...models import Approval, Run, Status, Step, Wait
from ...models.draft_piece import drafts_of

_WATCHED_RUNS = 20


@dataclass(frozen=True)
class ChangeToken:
    #: Anything comparable. When it differs from the last, the browser fetches the page again.
    state: object
    #: Text that is being written, by the `data-draft` of the element that shows it.
    drafts: dict[str, str] = field(default_factory=dict)


def draft_key(run_id: object, step_number: int) -> str:
    return f"{run_id}-{step_number}"


def _stalled() -> Q:
    """Build the test for an expired lease, which changes a page though nobody writes."""
    return Q(lease_expires_at__lt=timezone.now())


def awaiting_approval() -> Q:
    """Build the filter for runs that wait for a decision.

    It starts from the approvals: a great many waiting runs may be asleep.
    """
    pending = Approval.objects.filter(status=Approval.Status.PENDING, run__status=Status.WAITING)
    return Q(pk__in=pending.values("run"))


def detail_token(runs: QuerySet[Run], *also: object) -> ChangeToken:
    """Read the token of a page that shows a run's or a conversation's steps and live text."""
    columns = ("pk", "revision", "status", "stop_requested_at", "abort_requested_at", "tool_calls")
    is_stalled = ExpressionWrapper(_stalled(), BooleanField())
    latest = runs.order_by("-pk").values_list(*columns, "rating__rated_at", is_stalled)
    rows = list(latest[:_WATCHED_RUNS])
    running = runs.filter(finished_at=None, status=Status.RUNNING).values("pk")
    steps = Step.objects.filter(run__in=running, ended_at=None).order_by("pk")
    open_steps = drafts_of(steps)
    drafts = {draft_key(run_id, number): text for run_id, number, text in open_steps if text}
    # Every flush of a draft is a revision, and those need no new page.
    shape: list[Any] = [(row[0], *row[2:]) for row in rows] if drafts else rows
    return ChangeToken((shape, [step[:2] for step in open_steps], also), drafts)


def run_list_token(runs: QuerySet[Run], *also: object) -> ChangeToken:
    """Read the token of a list of runs, from only the unfinished and just-finished ones.

    Sleeping ones are not read. One that falls asleep has a new wait, and one that wakes is queued.
    """
    unfinished = runs.order_by().filter(
        finished_at=None, status__in=[Status.QUEUED, Status.RUNNING]
    )
    asking = runs.order_by().filter(awaiting_approval()).aggregate(Count("pk"), Sum("revision"))
    last_wait = Wait.objects.order_by("-pk").values_list("pk", flat=True).first()
    totals = unfinished.values_list("status").annotate(
        *(Count("pk"), Max("due_at"), Count("stop_requested_at"), Count("abort_requested_at")),
        stalled=Count("pk", filter=_stalled()),
    )
    running = unfinished.filter(status=Status.RUNNING).values("pk")
    steps = Step.objects.filter(run__in=running).aggregate(Count("pk"), Count("ended_at"))
    recent = runs.filter(finished_at__gte=timezone.now() - timedelta(minutes=1))
    ended = recent.aggregate(Max("finished_at"))
    return ChangeToken((sorted(totals), asking, last_wait, steps, ended, also))
