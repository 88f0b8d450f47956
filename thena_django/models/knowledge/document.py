from django.conf import settings
from django.db import models
from django.db.models import F, Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from ...db.clock import database_now
from ..contact_columns import MAX_LENGTH
from ..memory_entry import MemoryEntry, MemoryEntryQuerySet


class DocumentQuerySet(models.QuerySet["Document"]):
    def release(
        self, status: str, problems: list[dict[str, object]], retry_seconds: float | None = None
    ) -> None:
        """End a worker's claim, for good or until a retry."""
        self.update(
            status=status,
            problems=problems,
            upload=None,
            due_at=None if retry_seconds is None else database_now(retry_seconds),
            # So that a renewal which is on its way cannot make it due again.
            epoch=F("epoch") + 1,
            updated_at=timezone.now(),
        )

    def queue_embedding(self) -> None:
        """Have a worker embed new passages. One that waits to be read is embedded after that."""
        idle = self.exclude(status__in=[Document.Status.QUEUED, Document.Status.READING])
        idle.filter(status=Document.Status.FAILED).update(problems=[])
        idle.update(
            status=Document.Status.EMBEDDING,
            percent_embedded=0,
            due_at=database_now(),
            epoch=F("epoch") + 1,
        )


class Document(models.Model):
    """A file or a long text in a dataset. Its passages are the entries whose `file` is its name."""

    class Origin(models.TextChoices):
        COMMAND = "command", "thena_ingest"
        CODE = "code", _("The site's code")
        UPLOAD = "upload", _("Uploaded")

    class Status(models.TextChoices):
        QUEUED = "queued", pgettext_lazy("document", "Queued")
        READING = "reading", pgettext_lazy("document", "Reading")
        EMBEDDING = "embedding", pgettext_lazy("document", "Embedding")
        READY = "ready", pgettext_lazy("document", "Ready")
        FAILED = "failed", pgettext_lazy("document", "Refused")

    tenant = models.CharField(_("tenant"), max_length=MAX_LENGTH, blank=True)
    dataset = models.CharField(_("dataset"), max_length=100)
    name = models.TextField(_("name"))
    #: What gave it its passages last. `--prune` deletes only the command's own.
    origin = models.CharField(_("origin"), max_length=16, choices=Origin, default=Origin.COMMAND)
    updated_at = models.DateTimeField(_("updated"), default=timezone.now)

    #: Of its last upload. Until that has been read, the earlier passages stay.
    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.READY)
    #: Why the upload was refused, or what was left out: each a `text` and its `coded_text`.
    problems = models.JSONField(default=list, blank=True, editable=False)
    percent_embedded = models.PositiveSmallIntegerField(default=0, editable=False)
    #: The file's bytes, until a worker has read them.
    upload = models.BinaryField(null=True, blank=True)
    upload_name = models.TextField(blank=True, default="", editable=False)
    uploaded_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+"
    )
    #: When a worker should next claim it. Under a claim, that is when the lease ends.
    due_at = models.DateTimeField(null=True, blank=True, editable=False)
    epoch = models.PositiveIntegerField(default=0, editable=False)
    attempts = models.PositiveIntegerField(default=0, editable=False)

    objects = DocumentQuerySet.as_manager()

    class Meta:
        verbose_name = _("document")
        verbose_name_plural = _("documents")
        constraints = [
            models.UniqueConstraint(
                fields=["tenant", "dataset", "name"], name="thena_document_name"
            )
        ]
        indexes = [
            models.Index(
                fields=["due_at"], condition=Q(due_at__isnull=False), name="thena_document_due"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def passages(self) -> MemoryEntryQuerySet:
        entries = MemoryEntry.objects.lasting().filter(tenant=self.tenant, dataset=self.dataset)
        return entries.filter(file=self.name).order_by("page", "pk")
