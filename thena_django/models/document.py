from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from .contact_columns import MAX_LENGTH
from .memory_entry import MemoryEntry, MemoryEntryQuerySet


class Document(models.Model):
    """A file or a long text in a dataset. Its passages are the entries whose `file` is its name."""

    class Origin(models.TextChoices):
        COMMAND = "command", "thena_ingest"
        CODE = "code", _("The site's code")

    tenant = models.CharField(_("tenant"), max_length=MAX_LENGTH, blank=True)
    dataset = models.CharField(_("dataset"), max_length=100)
    name = models.TextField(_("name"))
    #: What gave it its passages last. `--prune` deletes only the command's own.
    origin = models.CharField(_("origin"), max_length=16, choices=Origin, default=Origin.COMMAND)
    updated_at = models.DateTimeField(_("updated"), default=timezone.now)

    class Meta:
        verbose_name = _("document")
        verbose_name_plural = _("documents")
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "dataset", "name"], name="thena_document_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def passages(self) -> MemoryEntryQuerySet:
        entries = MemoryEntry.objects.lasting().filter(tenant=self.tenant, dataset=self.dataset)
        return entries.filter(file=self.name).order_by("page", "pk")
