from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from ...db.clock import database_now
from ...engine.wording import decode, with_code
from ..contact_columns import MAX_LENGTH


class InboundMessageQuerySet(models.QuerySet["InboundMessage"]):
    def unfinished(self) -> "InboundMessageQuerySet":
        return self.filter(due_at__isnull=False)

    def with_problem(self) -> "InboundMessageQuerySet":
        """Return what staff should look at.

        Unreadable items, missing media, messages that are stuck.
        """
        return self.exclude(problem="")


class InboundMessage(models.Model):
    """One item of a webhook, stored before it is acknowledged.

    `admit`, `finish_fetching` and `finish` change its status. Each is one write, and returns False
    if the row is gone or has moved on.
    """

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
    #: Its code, if it is ours. See `engine.wording`.
    coded_problem = models.JSONField(null=True, blank=True, editable=False)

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
    #: The W3C id of the span that received it, if the site traces.
    traceparent = models.CharField(
        max_length=55, blank=True, default="", db_default="", editable=False
    )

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

    @property
    def own_problem(self) -> str:
        """The item's own problem, apart from any error for which it is put off."""
        if "problem_before" in self.details:
            return decode(self.details["problem_before"], self.details.get("coded_problem_before"))
        return decode(self.problem, self.coded_problem)

    def admit(self, debounce: float) -> bool:
        """Put a new message in its `conversation`, to have its media fetched or else to wait."""
        has_media = "media" in self.details
        return self._move(
            [self.Status.NEW],
            self.Status.FETCHING if has_media else self.Status.READY,
            conversation_id=self.conversation_id,
            due_at=database_now(0 if has_media else debounce),
        )

    def finish_fetching(self, details: dict[str, Any], problem: str, debounce: float) -> bool:
        """Let a message go on, with its file or without."""
        return self._move(
            [self.Status.FETCHING],
            self.Status.READY,
            due_at=database_now(debounce),
            details=details,
            **with_code("problem", problem or self.own_problem),
        )

    def finish(self, problem: str = "") -> bool:
        """Mark it done, storing its `conversation` and `message`."""
        # The media may hold the file itself, or the key to it.
        spent = ("media", "problem_before", "coded_problem_before")
        return self._move(
            [self.Status.NEW, self.Status.FETCHING, self.Status.READY],
            self.Status.DONE,
            due_at=None,
            details={key: value for key, value in self.details.items() if key not in spent},
            conversation_id=self.conversation_id,
            message_id=self.message_id,
            **with_code("problem", problem or self.own_problem),
        )

    def _move(self, sources: list[str], status: str, **columns: Any) -> bool:
        same = InboundMessage.objects.filter(pk=self.pk, status__in=sources)
        if has_moved := bool(same.update(status=status, **columns)):
            vars(self).update(columns, status=status)
        return has_moved
