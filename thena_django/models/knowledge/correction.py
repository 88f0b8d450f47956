from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _


class Correction(models.Model):
    """The record that a document's passage was edited or deleted, so that this can be kept."""

    document = models.ForeignKey("Document", models.CASCADE, related_name="corrections")
    #: The entry has the corrected text. If it is gone, the correction is a deletion. A foreign key
    #: would make Django read every entry before it deletes one, and so slow down pruning.
    entry_id = models.BigIntegerField(unique=True)
    #: The `Version` that was corrected. None once staff have kept one that the file dropped.
    original = models.JSONField(null=True, blank=True)
    #: The file no longer has the original, and staff have not yet chosen a side.
    has_conflict = models.BooleanField(default=False)
    #: In a conflict, the `Version` that the file has in its place, if any. No search finds it.
    incoming = models.JSONField(null=True, blank=True)
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    class Meta:
        verbose_name = _("correction")
        default_permissions = ()

    def __str__(self) -> str:
        return f"correction {self.pk}"
