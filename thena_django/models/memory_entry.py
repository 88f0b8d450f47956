from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from .contact import MAX_LENGTH


class MemoryEntry(models.Model):
    """A note in a run's `memory` or `tasks` bucket."""

    class Bucket(models.TextChoices):
        MEMORY = "memory", _("Memory")
        TASKS = "tasks", _("Tasks")

    tenant = models.CharField(_("tenant"), max_length=MAX_LENGTH, blank=True)
    run = models.ForeignKey(
        "Run",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="memory_entries",
        verbose_name=_("run"),
    )
    bucket = models.CharField(_("bucket"), max_length=16, choices=Bucket, default=Bucket.MEMORY)
    text = models.TextField(_("text"))
    created_at = models.DateTimeField(_("created"), default=timezone.now, editable=False)

    class Meta:
        verbose_name = _("memory entry")
        verbose_name_plural = _("memory entries")

    def __str__(self) -> str:
        return f"{self.bucket} {self.pk}"
