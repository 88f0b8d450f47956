import uuid
from collections.abc import Sequence
from typing import Any

from django.db import models
from django.db.models import F, Q
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from ...db.clock import database_now
from ...engine.wording import Code, with_code
from ..contact_columns import MAX_LENGTH

#: A service's statuses come in any order, so what it reports only moves a row to the right.
_PROGRESS = ("sending", "unknown", "sent", "failed", "delivered", "read")
_UNANSWERED = ("sending", "unknown")
_PROBLEMS = ("failed", "unknown")


def _before(status: str) -> Sequence[str]:
    return _PROGRESS[: _PROGRESS.index(status)]


def _error(text: str = "", code: str = "") -> dict[str, Any]:
    return {"error_code": code} | with_code("error", text)


def _next_attempt(wait: float) -> dict[str, Any]:
    """Return a new attempt's columns. Its ids are new, so a status of the last finds nothing."""
    return {"reference": uuid.uuid4(), "external_id": "", "due_at": database_now(wait)}


class OutboundMessageQuerySet(models.QuerySet["OutboundMessage"]):
    """Outbound messages, and their changes of status.

    Each change of status is one write, which returns how many rows were in a state for it.
    """

    def unfinished(self) -> "OutboundMessageQuerySet":
        return self.filter(due_at__isnull=False)

    def with_problem(self) -> "OutboundMessageQuerySet":
        """Return what the contact did not get, or may not have got."""
        return self.filter(status__in=_PROBLEMS)

    def delayed(self) -> "OutboundMessageQuerySet":
        """Return what could not be sent so far, and will be tried again."""
        return self.unfinished().exclude(error="", error_code="")

    def unanswered(self) -> "OutboundMessageQuerySet":
        """Return those whose request has left, and of which the service has said nothing."""
        return self.filter(status__in=_UNANSWERED)

    def start_sending(self, patience: float) -> int:
        return self._move(
            ["pending"],
            "sending",
            attempts=F("attempts") + 1,
            attempted_at=database_now(),
            due_at=database_now(patience),
        )

    def advance(self, status: str, external_id: str) -> int:
        """Record that they were sent, delivered or read."""
        return self._move(_before(status), status, external_id=external_id, **_error())

    def fail(self, error: str, code: str, external_id: str) -> int:
        return self._move(
            _before("failed"), "failed", external_id=external_id, **_error(error, code)
        )

    def retry(self, error: str, code: str, wait: float) -> int:
        """Queue them again after a failure that may pass."""
        return self._move(
            _before("failed"), "pending", **_next_attempt(wait), **_error(error, code)
        )

    def mark_unknown(self, error: str, code: str) -> int:
        return self._move(_UNANSWERED, "unknown", **_error(error, code))

    def cancel(self) -> int:
        """Drop those that have not left, because staff have the conversation."""
        return self._move(["pending"], "cancelled", **with_code("error", Code.STAFF_TOOK_OVER()))

    def resend(self) -> int:
        """Queue failed and unknown ones again, with all their attempts before them."""
        return self._move(_PROBLEMS, "pending", attempts=0, **_next_attempt(0), **_error())

    def _move(self, sources: Sequence[str], status: str, due_at: Any = None, **columns: Any) -> int:
        return self.filter(status__in=sources).update(status=status, due_at=due_at, **columns)


class OutboundMessage(models.Model):
    """The outbox: one request to the service. A long text has a row for each part."""

    class Origin(models.TextChoices):
        BOT = "bot", _("Bot")
        FALLBACK = "fallback", _("Fallback reply")
        NOTICE = "notice", _("Notice of a delay")
        STAFF = "staff", _("Staff")
        SITE = "site", _("The site")

    class Status(models.TextChoices):
        PENDING = "pending", _("Pending")
        SENDING = "sending", _("Sending")
        #: The service accepted it, and may yet report that it failed.
        SENT = "sent", _("Sent")
        DELIVERED = "delivered", _("Delivered")
        READ = "read", _("Read")
        FAILED = "failed", _("Failed")
        #: The request left and no answer came back. To repeat it might send the text twice.
        UNKNOWN = "unknown", _("Unknown")
        CANCELLED = "cancelled", _("Cancelled")

    HAS_LEFT = (Status.SENT, Status.DELIVERED, Status.READ)

    conversation = models.ForeignKey(
        "Conversation",
        models.CASCADE,
        related_name="outbound_messages",
        verbose_name=_("conversation"),
    )
    #: The run that it answers for. A reply of text alone has no `message`.
    run = models.ForeignKey(
        "Run",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="deliveries",
        verbose_name=_("run"),
    )
    message = models.ForeignKey(
        "Message",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="deliveries",
        verbose_name=_("message"),
    )
    #: The run's exchange that it answers for: a run that waits has several.
    exchange = models.PositiveIntegerField(null=True, blank=True, editable=False)
    origin = models.CharField(_("origin"), max_length=16, choices=Origin)
    #: Staff sent the bot's text again while they had the conversation, so it is not cancelled.
    survives_takeover = models.BooleanField(default=False, db_default=False, editable=False)
    text = models.TextField(_("text"), blank=True)
    #: `name`, `language` and `params`.
    template = models.JSONField(_("template"), null=True, blank=True)
    #: Its choices, its file, or the rest of its template. See `outbox.outgoing`.
    rich = models.JSONField(null=True, blank=True, editable=False)

    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.PENDING)
    #: Ours, and new for each attempt. A status that quotes it can resolve an unknown outcome.
    reference = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    external_id = models.CharField(_("id at the service"), max_length=MAX_LENGTH, blank=True)
    attempts = models.PositiveIntegerField(_("attempts"), default=0)
    error_code = models.CharField(_("error code"), max_length=32, blank=True)
    error = models.TextField(_("error"), blank=True)
    #: The code of an `error` that is ours; `error_code` is the service's. See `engine.wording`.
    coded_error = models.JSONField(null=True, blank=True, editable=False)

    created_at = models.DateTimeField(_("created"), default=timezone.now)
    attempted_at = models.DateTimeField(_("last attempt"), null=True, blank=True)
    #: When it may be sent; while it is being sent, when to stop waiting. None after that.
    due_at = models.DateTimeField(null=True, blank=True)

    objects = OutboundMessageQuerySet.as_manager()

    class Meta:
        verbose_name = _("outbound message")
        verbose_name_plural = _("outbound messages")
        default_permissions = ("view",)
        indexes = [
            models.Index(
                fields=["conversation", "id"],
                condition=Q(due_at__isnull=False),
                name="thena_outbound_line",
            ),
            models.Index(fields=["external_id"], name="thena_outbound_external"),
        ]

    def __str__(self) -> str:
        return f"{capfirst(self._meta.verbose_name)} {self.pk}"

    def is_before(self, status: str) -> bool:
        """Return whether a report of `status` is news."""
        return self.status in _before(status)

    @property
    def label(self) -> str:
        """Its text or, if it has none, the name of its template or its file."""
        name: str = (self.template or {}).get("name") or (self.rich or {}).get("filename", "")
        return self.text or name
