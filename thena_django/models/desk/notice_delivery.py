from uuid import UUID

from django.db import models
from django.db.models import F, Q
from django.utils.translation import gettext_lazy as _

from ...conf import get_settings
from ...db.clock import database_now
from ...engine.wording import with_code


class NoticeDeliveryQuerySet(models.QuerySet["NoticeDelivery"]):
    """Deliveries, and their changes of status. Each returns how many rows it changed."""

    def unfinished(self) -> "NoticeDeliveryQuerySet":
        """Return those that are still to go, to a destination that the settings still name."""
        return self._still_named().filter(due_at__isnull=False)

    def due(self) -> "NoticeDeliveryQuerySet":
        return self.unfinished().filter(due_at__lte=database_now())

    def with_problem(self) -> "NoticeDeliveryQuerySet":
        """Return those that were given up, or whose last attempt failed."""
        return self.filter(failed_at__isnull=False)

    def put_in_batch(self, batch: UUID) -> int:
        return self.update(batch=batch, batched_at=database_now())

    def start_sending(self, patience: float) -> int:
        return self.update(attempts=F("attempts") + 1, due_at=database_now(patience))

    def mark_delivered(self) -> int:
        return self._settle("delivered")

    def skip(self) -> int:
        return self._settle("skipped")

    def retry(self, error: str, wait: float) -> int:
        return self._note_failure(error, due_at=database_now(wait))

    def fail(self, error: str) -> int:
        return self._note_failure(error, status="failed", due_at=None)

    def resend(self) -> int:
        """Queue those with a problem for a new batch, with all their attempts before them."""
        failing = self._still_named().with_problem()
        return failing.update(
            status="pending", attempts=0, batch=None, due_at=database_now(), **_NO_ERROR
        )

    def _still_named(self) -> "NoticeDeliveryQuerySet":
        return self.filter(destination__in=list(get_settings().NOTICES))

    def _settle(self, status: str) -> int:
        return self.filter(status="pending").update(status=status, due_at=None, **_NO_ERROR)

    def _note_failure(self, error: str, **columns: object) -> int:
        pending = self.filter(status="pending")
        return pending.update(failed_at=database_now(), **columns, **with_code("error", error))


_NO_ERROR = {"failed_at": None} | with_code("error", "")


class NoticeDelivery(models.Model):
    """A notice on its way to one destination. The rows of a batch leave as one message."""

    class Status(models.TextChoices):
        PENDING = "pending", _("Pending")
        DELIVERED = "delivered", _("Delivered")
        #: It had been dealt with before its e-mail could leave.
        SKIPPED = "skipped", _("No longer needed")
        FAILED = "failed", _("Failed")

    notice = models.ForeignKey("Notice", models.CASCADE, related_name="deliveries")
    #: A key of `THENA["NOTICES"]`. No address is stored.
    destination = models.CharField(max_length=100)
    #: The notice's, here for the indexes.
    kind = models.CharField(max_length=64)
    status = models.CharField(max_length=16, choices=Status, default=Status.PENDING)
    #: The message's id, which is the same in every attempt.
    batch = models.UUIDField(null=True, blank=True)
    batched_at = models.DateTimeField(null=True, blank=True)
    attempts = models.PositiveIntegerField(default=0)
    #: When it may be sent; while it is being sent, when to try again. None after that.
    due_at = models.DateTimeField(null=True, blank=True)
    failed_at = models.DateTimeField(null=True, blank=True)
    error = models.TextField(blank=True)
    #: Its code, if it is ours. See `engine.wording`.
    coded_error = models.JSONField(null=True, blank=True, editable=False)

    objects = NoticeDeliveryQuerySet.as_manager()

    class Meta:
        verbose_name = _("delivery of a notice")
        verbose_name_plural = _("deliveries of notices")
        default_permissions = ()
        indexes = [
            models.Index(
                fields=["destination", "due_at"],
                condition=Q(due_at__isnull=False),
                name="thena_notice_due",
            ),
            models.Index(
                fields=["batch"], condition=Q(due_at__isnull=False), name="thena_notice_batch"
            ),
            models.Index(fields=["destination", "kind", "batched_at"], name="thena_notice_last"),
            models.Index(
                fields=["failed_at"],
                condition=Q(failed_at__isnull=False),
                name="thena_notice_failed",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.kind} to {self.destination}"
