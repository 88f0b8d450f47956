import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from .contact_columns import MAX_LENGTH


class OutboundMessageQuerySet(models.QuerySet["OutboundMessage"]):
    def unfinished(self) -> "OutboundMessageQuerySet":
        return self.filter(due_at__isnull=False)

    def with_problem(self) -> "OutboundMessageQuerySet":
        """What the contact did not get, or may not have got."""
        return self.filter(status__in=["failed", "unknown"])


class OutboundMessage(models.Model):
    """The outbox: one request to the service. A long text has a row for each part."""

    class Origin(models.TextChoices):
        BOT = "bot", _("Bot")
        FALLBACK = "fallback", _("Fallback reply")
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

    conversation = models.ForeignKey(
        "Conversation",
        models.CASCADE,
        related_name="outbound_messages",
        verbose_name=_("conversation"),
    )
    #: The run that it answers for. A reply has no `message`: its text is the run's `reply`.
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
    origin = models.CharField(_("origin"), max_length=16, choices=Origin)
    text = models.TextField(_("text"), blank=True)
    #: `name`, `language` and `params`.
    template = models.JSONField(_("template"), null=True, blank=True)

    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.PENDING)
    #: Ours, and new for each attempt. A status that quotes it can settle an unknown outcome.
    reference = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    external_id = models.CharField(_("id at the service"), max_length=MAX_LENGTH, blank=True)
    attempts = models.PositiveIntegerField(_("attempts"), default=0)
    error_code = models.CharField(_("error code"), max_length=32, blank=True)
    error = models.TextField(_("error"), blank=True)

    created_at = models.DateTimeField(_("created"), default=timezone.now)
    attempted_at = models.DateTimeField(_("last attempt"), null=True, blank=True)
    #: When it may be sent; while it is being sent, when to stop waiting. None once settled.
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
