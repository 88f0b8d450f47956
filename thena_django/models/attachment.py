from django.db import models
from django.utils.translation import gettext_lazy as _

from .contact import MAX_LENGTH


class AttachmentManager(models.Manager["Attachment"]):
    def get_queryset(self) -> models.QuerySet["Attachment"]:
        return super().get_queryset().defer("content")


class Attachment(models.Model):
    """A file that a contact sent.

    It is kept in the database, where no web server publishes it and `erase` cannot miss it.
    """

    inbound = models.ForeignKey(
        "InboundMessage",
        models.CASCADE,
        related_name="attachments",
        verbose_name=_("inbound message"),
    )
    #: "image", "voice note", "audio", "video", "document" or "sticker".
    kind = models.CharField(_("kind"), max_length=32)
    #: As the sender declared it.
    content_type = models.CharField(_("type"), max_length=MAX_LENGTH)
    filename = models.CharField(_("file name"), max_length=MAX_LENGTH, blank=True)
    size = models.PositiveBigIntegerField(_("size"))
    content = models.BinaryField()

    objects = AttachmentManager()

    class Meta:
        verbose_name = _("attachment")
        verbose_name_plural = _("attachments")
        default_permissions = ("view", "delete")

    def __str__(self) -> str:
        return self.filename or self.kind
