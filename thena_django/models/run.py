import secrets
import time
import uuid

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from ..engine.budget import BudgetUsage
from .contact_columns import ContactColumns
from .status import UNFINISHED, EndCause, Status
from .wait import Wait

MAX_PRIORITY = 1_000
#: The columns of a run that is not parked.
UNPARKED = {
    "queue_reason": "",
    "coded_queue_reason": None,
    "parked_on": "",
    "parked_at": None,
    "probe_at": None,
}


def new_run_id() -> uuid.UUID:
    """Return a UUIDv7: it cannot be guessed, and new rows stay together in every index."""
    milliseconds, nanoseconds = divmod(time.time_ns(), 1_000_000)
    time_part = milliseconds << 16 | 7 << 12 | nanoseconds * 4096 // 1_000_000
    return uuid.UUID(int=time_part << 64 | 2 << 62 | secrets.randbits(62))


class Run(ContactColumns):
    """One message put through one workflow. `transitions` and `queue` change its status."""

    Status = Status
    EndCause = EndCause

    id = models.UUIDField(primary_key=True, default=new_run_id, editable=False)
    workflow = models.CharField(_("workflow"), max_length=100)
    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.QUEUED)
    data = models.JSONField(_("data"), default=dict, blank=True)
    #: The caller's budget. The workflow's own applies as well.
    budget = models.JSONField(_("budget"), null=True, blank=True)

    conversation = models.ForeignKey(
        "Conversation",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="runs",
        verbose_name=_("conversation"),
    )
    #: Its place among the conversation's arrivals.
    number = models.PositiveIntegerField(default=0)
    #: Its place in the conversation's history. It has none until it starts, or while out of line.
    exchange = models.PositiveIntegerField(null=True, blank=True)
    #: The last place that it gave up to wait, or 0. Its messages up to there stay where they are.
    left_exchange = models.PositiveIntegerField(default=0, db_default=0, editable=False)
    #: When that was. A retry clears it. See `execution.line`.
    left_at = models.DateTimeField(null=True, blank=True, editable=False)
    #: The site wrote its message, which the contact does not see.
    from_site = models.BooleanField(default=False, db_default=False, editable=False)
    #: Staff left a waiting contact to the bot, so this run's reply ends the wait.
    answers_wait = models.BooleanField(default=False, db_default=False, editable=False)

    created_at = models.DateTimeField(_("created"), default=timezone.now)
    run_at = models.DateTimeField(_("scheduled for"), null=True, blank=True)
    due_at = models.DateTimeField(_("due"), default=timezone.now)
    started_at = models.DateTimeField(_("started"), null=True, blank=True)
    finished_at = models.DateTimeField(_("finished"), null=True, blank=True)

    priority = models.SmallIntegerField(_("priority"), default=0, db_default=0)
    #: A contact is waiting for its answer: it has a conversation, no schedule and no batch.
    is_awaited = models.BooleanField(default=False, db_default=False, editable=False)
    batch_id = models.UUIDField(_("batch"), null=True, blank=True, editable=False)
    batch_index = models.PositiveIntegerField(null=True, blank=True, editable=False)

    # Set from when it is parked until an attempt ends otherwise. See `execution.outages`.
    queue_reason = models.TextField(_("why it is queued"), blank=True, default="", db_default="")
    coded_queue_reason = models.JSONField(null=True, blank=True, editable=False)
    #: The key of a `ProviderOutage`.
    parked_on = models.CharField(max_length=32, blank=True, default="", db_default="")
    parked_at = models.DateTimeField(null=True, blank=True)
    #: It is not let go before then.
    probe_at = models.DateTimeField(null=True, blank=True)

    # Requests stand apart from the status, which only the lease's owner moves on from "running".
    abort_requested_at = models.DateTimeField(null=True, blank=True)
    abort_reason = models.TextField(_("abort reason"), blank=True)
    stop_requested_at = models.DateTimeField(null=True, blank=True)
    stop_reason = models.TextField(_("stop reason"), blank=True)
    #: The code of an error or reason that is ours. See `engine.wording`.
    coded_reason = models.JSONField(null=True, blank=True, editable=False)
    #: For code to compare. The two reasons are free text, for people.
    end_cause = models.CharField(max_length=16, choices=EndCause, blank=True)
    ended_by = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        db_index=False,
        verbose_name=_("ended by"),
    )

    worker = models.CharField(_("worker"), max_length=255, blank=True)
    #: Goes up whenever the run changes hands. A write under an older epoch is refused.
    epoch = models.PositiveIntegerField(default=0)
    lease_expires_at = models.DateTimeField(null=True, blank=True)
    #: A crash cannot be recorded when it happens, so each claim counts as one in advance.
    claims_since_progress = models.PositiveSmallIntegerField(default=0)
    retries = models.PositiveIntegerField(_("retries"), default=0)
    #: Text and not JSON, as PostgreSQL would reorder the keys of the author's state.
    position = models.TextField(blank=True)
    #: Goes up with every write, so that a viewer can ask cheaply whether anything is new.
    revision = models.PositiveIntegerField(default=0)
    #: The W3C id of the span that every attempt's span lies under, if the site traces.
    traceparent = models.CharField(
        max_length=55, blank=True, default="", db_default="", editable=False
    )

    #: What a replay needs beside the messages. See `execution.replay_data.capture`.
    replay_data = models.JSONField(null=True, blank=True, editable=False)
    #: The key of a `RunSetup`, which is stored a moment later.
    setup_digest = models.CharField(max_length=64, null=True, blank=True, editable=False)  # noqa: DJ001

    output = models.JSONField(_("output"), null=True, blank=True)
    #: An output that is an instance of an `output_type`, in the form that builds it again.
    typed_output = models.JSONField(null=True, blank=True)
    reply = models.TextField(_("reply"), blank=True)
    #: The site's own token limit cut the reply or, with no reply, the last answer.
    is_cut = models.BooleanField(_("cut short"), default=False, db_default=False)
    #: The `title`, `page` and `url` of each source that the reply cites, or None.
    citations = models.JSONField(null=True, blank=True, editable=False)
    error = models.TextField(_("error"), blank=True)
    traceback = models.TextField(_("traceback"), blank=True)

    chat_calls = models.PositiveIntegerField(_("model calls"), default=0)
    tool_calls = models.PositiveIntegerField(_("tool calls"), default=0)
    tokens = models.PositiveBigIntegerField(_("tokens"), default=0)
    cost_usd = models.DecimalField(_("cost (USD)"), max_digits=20, decimal_places=10, default=0)
    elapsed = models.FloatField(_("seconds of work"), default=0)
    unpriced_calls = models.PositiveIntegerField(
        _("calls of unknown cost"), default=0, db_default=0
    )
    estimated_calls = models.PositiveIntegerField(_("estimated calls"), default=0, db_default=0)

    class Meta:
        verbose_name = _("run")
        verbose_name_plural = _("runs")
        default_permissions = ("view", "delete")
        permissions = [
            ("abort_run", "Can abort run"),
            ("stop_run", "Can stop run"),
            ("retry_run", "Can retry run"),
            ("wake_run", "Can wake a waiting run"),
            ("view_run_data", "Can view a run's hidden data"),
            ("act_as", "Can start runs as any contact"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["conversation"],
                condition=Q(finished_at__isnull=True, exchange__isnull=False),
                name="thena_run_one_at_a_time",
            ),
            models.CheckConstraint(
                condition=Q(status__in=UNFINISHED, finished_at__isnull=True)
                | ~Q(status__in=UNFINISHED) & Q(finished_at__isnull=False),
                name="thena_run_finished_at",
            ),
            models.UniqueConstraint(
                fields=["batch_id", "batch_index"],
                condition=Q(batch_id__isnull=False),
                name="thena_run_batch",
            ),
        ]
        # The partial ones test `finished_at`, as SQLite ignores a condition on a bound value.
        indexes = [
            # With one on the time alone, a planner might search a long lane for a short one's run.
            models.Index(
                fields=["status", "workflow", "tenant", "priority", "is_awaited", "due_at"],
                condition=Q(finished_at__isnull=True),
                name="thena_run_lanes",
            ),
            models.Index(
                fields=["parked_on", "probe_at"],
                condition=Q(finished_at__isnull=True, parked_at__isnull=False),
                name="thena_run_parked",
            ),
            models.Index(
                fields=["conversation", "due_at", "number"],
                condition=Q(finished_at__isnull=True),
                name="thena_run_line",
            ),
            # Were it whole, SQLite would read every unfinished run through it to find a few.
            models.Index(
                fields=["finished_at"],
                condition=Q(finished_at__isnull=False),
                name="thena_run_finished",
            ),
            models.Index(fields=["phone_key"], name="thena_run_phone"),
            models.Index(
                fields=["setup_digest", "id"],
                condition=Q(setup_digest__isnull=False),
                name="thena_run_setup",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.workflow} {self.short_id}"

    @property
    def short_id(self) -> str:
        """The random end of the id; its start is a time, which many runs share."""
        return self.id.hex[-8:]

    @property
    def may_go_on_in_takeover(self) -> bool:
        """No other run can begin, or go on, in a conversation that staff have taken over."""
        return bool(self.run_at or self.retries or self.left_exchange or self.from_site)

    @property
    def answers_contact(self) -> bool:
        """Whether a contact's message began it, and not the site, a schedule or a batch."""
        return bool(self.conversation_id) and not (self.from_site or self.run_at or self.batch_id)

    @property
    def is_finished(self) -> bool:
        return self.status not in UNFINISHED

    @property
    def is_parked(self) -> bool:
        """Whether it is queued because its provider is down."""
        return self.status == Status.QUEUED and self.parked_at is not None

    @property
    def pending_waits(self) -> list[Wait]:
        """Its sleeps and its waits for events. A prefetch of `waits` saves the query."""
        waits = self.waits.all() if self.status == Status.WAITING else ()
        return sorted((wait for wait in waits if wait.outcome is None), key=lambda wait: wait.pk)

    @property
    def usage(self) -> BudgetUsage:
        return BudgetUsage(
            *(self.chat_calls, self.tool_calls, self.tokens, self.cost_usd, self.elapsed),
            *(self.unpriced_calls, self.estimated_calls),
        )
