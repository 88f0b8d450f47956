from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from ..db.clock import database_now
from ..engine.definition.waits import MAX_EVENT_NAME_LENGTH
from .contact_columns import MAX_LENGTH


class EventQuerySet(models.QuerySet["Event"]):
    def kept(self) -> "EventQuerySet":
        """Return those that a wait may yet take."""
        return self.filter(taken_at=None, expires_at__gt=database_now())


class Event(models.Model):
    """What `send_event` stored, for one wait to take.

    It has no key to a conversation, as it may come before the first message.
    """

    name = models.CharField(_("name"), max_length=MAX_EVENT_NAME_LENGTH)
    payload = models.JSONField(_("payload"), null=True, blank=True)
    tenant = models.CharField(_("tenant"), max_length=MAX_LENGTH, blank=True)
    #: Empty if it was sent to a run.
    session_id = models.CharField(_("session"), max_length=MAX_LENGTH, blank=True)
    #: The run that it was sent to, or that took it.
    run = models.ForeignKey(
        "Run", models.CASCADE, null=True, blank=True, related_name="events", verbose_name=_("run")
    )
    #: A digest of the caller's key and of where it was sent.
    idempotency_key = models.CharField(max_length=64, null=True, blank=True)  # noqa: DJ001
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    expires_at = models.DateTimeField(_("expires"))
    taken_at = models.DateTimeField(_("taken"), null=True, blank=True)
    #: Since it was committed, it has been taken or a worker has looked for its wait.
    matched_at = models.DateTimeField(null=True, blank=True, editable=False)

    objects = EventQuerySet.as_manager()

    class Meta:
        verbose_name = _("event")
        verbose_name_plural = _("events")
        default_permissions = ("view",)
        permissions = [("send_event", "Can send an event to a waiting run")]
        constraints = [
            models.UniqueConstraint(
                fields=["idempotency_key"],
                condition=Q(idempotency_key__isnull=False),
                name="thena_event_once",
            )
        ]
        indexes = [
            models.Index(fields=["session_id", "tenant", "name"], name="thena_event_session"),
            models.Index(
                fields=["id"], condition=Q(matched_at__isnull=True), name="thena_event_unmatched"
            ),
        ]

    def __str__(self) -> str:
        return self.name
