from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from ..db.clock import as_aware
from ..engine.definition.waits import MAX_EVENT_NAME_LENGTH
from ..engine.waits import PendingWait


class WaitQuerySet(models.QuerySet["Wait"]):
    def pending(self) -> "WaitQuerySet":
        return self.filter(outcome=None)


class Wait(models.Model):
    """A sleep or a wait for an event. One is pending only while its run's status is "waiting".

    One that has ended stays until the run's next wait, for the run to read. Its step is the record.
    """

    class Outcome(models.TextChoices):
        EVENT = "event", _("The event came")
        TIME = "time", _("The time was up")
        WOKEN = "woken", _("Woken early")

    run = models.ForeignKey("Run", models.CASCADE, related_name="waits", db_index=False)
    key = models.CharField(max_length=32)
    #: Empty for a sleep.
    event_name = models.CharField(max_length=MAX_EVENT_NAME_LENGTH, blank=True)
    due_at = models.DateTimeField(null=True, blank=True)
    #: None, and not "", while it is pending: SQLite ignores an index's condition on a bound value.
    outcome = models.CharField(max_length=8, choices=Outcome, null=True, blank=True)  # noqa: DJ001
    event = models.ForeignKey("Event", models.CASCADE, null=True, blank=True, related_name="+")

    objects = WaitQuerySet.as_manager()

    class Meta:
        verbose_name = _("wait")
        verbose_name_plural = _("waits")
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="thena_wait_key")]
        indexes = [
            models.Index(
                fields=["due_at"], condition=Q(outcome__isnull=True), name="thena_wait_due"
            )
        ]

    def __str__(self) -> str:
        return self.event_name or "sleep"

    def as_pending(self) -> PendingWait:
        return PendingWait(self.key, self.event_name, self.due_at and as_aware(self.due_at))
