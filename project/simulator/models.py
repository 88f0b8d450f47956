import secrets
from datetime import timedelta

from django.db import models
from django.utils import timezone

#: Meta takes free text only for so long after the contact's last message.
WINDOW = timedelta(hours=24)
#: It shows the typing indicator until the reply, but no longer than this.
TYPING = timedelta(seconds=25)


def new_message_id() -> str:
    return f"wamid.{secrets.token_hex(16)}"


class Upload(models.Model):
    """A file that the site gave the service, to send it by its id."""

    content_type = models.CharField(max_length=255)
    content = models.BinaryField()

    def __str__(self) -> str:
        return f"{self.content_type} {self.pk}"


class BubbleQuerySet(models.QuerySet["Bubble"]):
    def from_contact(self) -> "BubbleQuerySet":
        return self.filter(is_from_contact=True)

    def unread_by_contact(self) -> "BubbleQuerySet":
        return self.filter(is_from_contact=False, read_at=None)

    def has_open_window(self) -> bool:
        return self.from_contact().filter(sent_at__gt=timezone.now() - WINDOW).exists()


class Bubble(models.Model):
    """A message as the service has it. The phone shows these, and never the site's own tables."""

    message_id = models.CharField(max_length=64, unique=True, default=new_message_id)
    #: The contact's phone as it is dialled or, if that is hidden, their user id.
    address = models.CharField(max_length=200, db_index=True)
    is_from_contact = models.BooleanField(default=False)
    kind = models.CharField(max_length=16, default="text")
    text = models.TextField(blank=True)
    #: A template's quick replies.
    buttons = models.JSONField(default=list, blank=True)
    #: Reply buttons or, with a `list_label`, a list's rows: each one's id, title and description.
    options = models.JSONField(default=list, blank=True)
    list_label = models.CharField(max_length=20, blank=True)
    upload = models.ForeignKey(Upload, models.CASCADE, null=True, blank=True)
    #: Of a document. An image has none.
    filename = models.CharField(max_length=255, blank=True)
    #: What the sender asked to be given back with each status.
    reference = models.CharField(max_length=512, blank=True)
    sent_at = models.DateTimeField(default=timezone.now)
    delivered_at = models.DateTimeField(null=True, blank=True)
    read_at = models.DateTimeField(null=True, blank=True)

    objects = BubbleQuerySet.as_manager()

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.message_id

    @property
    def status(self) -> str:
        return "read" if self.read_at else "delivered" if self.delivered_at else "sent"

    @property
    def is_being_answered(self) -> bool:
        """For a chat's last bubble."""
        return bool(
            self.is_from_contact and self.read_at and timezone.now() < self.read_at + TYPING
        )
