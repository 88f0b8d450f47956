from collections.abc import Collection

from django.db import models
from django.db.models import F, Q
from django.utils.translation import gettext_lazy as _

from ..contact_columns import MAX_LENGTH
from ..stored_file import read_from_storage


class AttachmentManager(models.Manager["Attachment"]):
    def get_queryset(self) -> models.QuerySet["Attachment"]:
        return super().get_queryset().defer("content")


class Attachment(models.Model):
    """A file of a message. A contact's belongs to its `inbound` item, any other to its `message`.

    Its bytes are committed with its row. With `FILE_STORAGE` they then move to a `StoredFile`.
    """

    inbound = models.ForeignKey(
        "InboundMessage",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="attachments",
        verbose_name=_("inbound message"),
    )
    message = models.ForeignKey(
        "Message",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="attachments",
        db_index=False,
        verbose_name=_("message"),
    )
    #: Its place among the files of its message.
    number = models.PositiveIntegerField(default=0, db_default=0)
    #: "image", "voice note", "audio", "video", "document" or "sticker".
    kind = models.CharField(_("kind"), max_length=32)
    #: Of a contact's file, as the sender declared it.
    content_type = models.CharField(_("type"), max_length=MAX_LENGTH)
    filename = models.CharField(_("file name"), max_length=MAX_LENGTH, blank=True)
    size = models.PositiveBigIntegerField(_("size"))
    #: Empty once it has moved to a storage. `read()` finds it in either place.
    content = models.BinaryField()
    #: The SHA-256 of a message's file, by which a repeated request is recognised.
    digest = models.CharField(max_length=64, blank=True, default="", db_default="")
    is_required = models.BooleanField(default=False, db_default=False)
    #: When a worker may next try to move it to the storage. None if it stays where it is.
    move_at = models.DateTimeField(null=True, blank=True)

    objects = AttachmentManager()

    class Meta:
        verbose_name = _("attachment")
        verbose_name_plural = _("attachments")
        default_permissions = ("view", "delete")
        constraints = [
            models.UniqueConstraint(fields=["message", "number"], name="thena_attachment_place")
        ]
        indexes = [
            models.Index(
                fields=["move_at"], condition=Q(move_at__isnull=False), name="thena_attachment_move"
            )
        ]

    def __str__(self) -> str:
        return self.filename or self.kind

    def read(self) -> bytes:
        """Its bytes, from wherever they are. Raises FileNotFoundError if they are gone."""
        row = Attachment.objects.filter(pk=self.pk).values_list(*WHEREABOUTS).first()
        if row is None:
            raise FileNotFoundError(f"Attachment {self.pk} was deleted.")
        content, storage, path = row
        return read_from_storage(storage, path, self.size) if storage else bytes(content)


#: To be read in one query, as a file may move between two.
WHEREABOUTS = ("content", "stored_file__storage", "stored_file__path")


def by_message(
    rows: models.QuerySet[Attachment], message_ids: Collection[int]
) -> dict[int, list[Attachment]]:
    """Return those of `rows` that each message has, in order."""
    found: dict[int, list[Attachment]] = {pk: [] for pk in message_ids}
    # Two queries, as no index serves an OR across a join.
    for owner in ("message", "inbound__message"):
        owned = rows.filter(**{f"{owner}__in": list(message_ids)}).annotate(owner=F(owner))
        for attachment in owned.order_by("number", "pk"):
            found[attachment.owner].append(attachment)
    return found
