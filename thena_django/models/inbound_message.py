from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from .contact_columns import MAX_LENGTH


class InboundMessageQuerySet(models.QuerySet["InboundMessage"]):
    def unfinished(self) -> "InboundMessageQuerySet":
        return self.filter(due_at__isnull=False)

    def with_problem(self) -> "InboundMessageQuerySet":
        """What staff should look at: unreadable items, missing media, messages that are stuck."""
        return self.exclude(problem="")


class InboundMessage(models.Model):
    """One item of a webhook, stored before it is acknowledged."""

    class Kind(models.TextChoices):
        MESSAGE = "message", _("Message")
        ECHO = "echo", _("Sent from the phone app")
        EDIT = "edit", _("Edit")
        REACTION = "reaction", _("Reaction")
        DELETION = "deletion", _("Deletion")
        ID_CHANGE = "id_change", _("Change of id")
        RECEIPT = "receipt", _("Delivery status")
        ODD = "odd", _("Not understood")

    class Status(models.TextChoices):
        #: Not yet in a conversation.
        NEW = "new", _("New")
        FETCHING = "fetching", _("Fetching media")
        #: Waits for the rest of a burst.
        READY = "ready", _("Ready")
        DONE = "done", _("Done")

    inbox = models.CharField(_("inbox"), max_length=100)
    business_id = models.CharField(_("business number"), max_length=MAX_LENGTH, blank=True)
    tenant = models.CharField(_("tenant"), max_length=MAX_LENGTH, blank=True)
    external_id = models.CharField(_("id at the service"), max_length=MAX_LENGTH)
    kind = models.CharField(_("kind"), max_length=16, choices=Kind)
    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.NEW)

    phone_number = models.CharField(_("phone"), max_length=MAX_LENGTH, blank=True)
    phone_key = models.CharField(max_length=8, blank=True, editable=False)
    contact_user_id = models.CharField(_("user id"), max_length=MAX_LENGTH, blank=True)
    contact_name = models.CharField(_("name"), max_length=MAX_LENGTH, blank=True)
    reply_to = models.CharField(max_length=MAX_LENGTH, blank=True)

    text = models.TextField(_("text"), blank=True)
    #: The message that this one quotes, edits, deletes, reacts to or reports on.
    about_id = models.CharField(max_length=MAX_LENGTH, blank=True)
    #: What only some kinds have: media to fetch, a delivery's state, a contact's new ids.
    details = models.JSONField(default=dict, blank=True)
    #: The item as it came, without credentials.
    payload = models.TextField(_("payload"), blank=True)
    problem = models.TextField(_("problem"), blank=True)

    conversation = models.ForeignKey(
        "Conversation",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="inbound_messages",
        verbose_name=_("conversation"),
    )
    message = models.ForeignKey(
        "Message",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="sources",
        verbose_name=_("message"),
    )

    written_at = models.DateTimeField(_("written"))
    received_at = models.DateTimeField(_("received"), default=timezone.now)
    #: When a worker may next take it; while one fetches its media, the lease. None once done.
    due_at = models.DateTimeField(null=True, blank=True)
    attempts = models.PositiveIntegerField(default=0)

    objects = InboundMessageQuerySet.as_manager()

    class Meta:
        verbose_name = _("inbound message")
        verbose_name_plural = _("inbound messages")
        default_permissions = ("view", "delete")
        constraints = [
            models.UniqueConstraint(
                fields=["external_id", "inbox", "business_id"], name="thena_inbound_once"
            )
        ]
        indexes = [
            models.Index(
                fields=["due_at"], condition=Q(due_at__isnull=False), name="thena_inbound_due"
            ),
            models.Index(fields=["phone_key"], name="thena_inbound_phone"),
        ]

    def __str__(self) -> str:
        return f"{capfirst(self._meta.verbose_name)} {self.pk}"

    def finish(self) -> None:
        self.status, self.due_at = self.Status.DONE, None
        self.details.pop("media", None)  # It may hold the file itself, or the key to it.
        self.save(
            update_fields=["status", "due_at", "details", "problem", "conversation", "message"]
        )
