from uuid import uuid4

from django.db import models
from django.db.models import Q

from ..contact_columns import MAX_LENGTH
from ..memory_entry import MemoryEntry, MemoryEntryQuerySet


class RowChange(models.Model):
    """A note that a row of a searchable model may have changed.

    Nothing is unique in it and it refers to nothing, so adding one waits for no other transaction.
    """

    #: Not a sequence, whose numbers a fixture that is being loaded may also use.
    id = models.UUIDField(primary_key=True, default=uuid4)
    dataset = models.CharField(max_length=100)
    declaration = models.TextField()
    key = models.TextField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.declaration}:{self.key}"


class IndexedRow(models.Model):
    """What is indexed of one row of a searchable model, and what is still to be done for it."""

    dataset = models.CharField(max_length=100)
    declaration = models.TextField()
    #: The row's primary key.
    key = models.TextField()
    #: None while it is not known.
    tenant = models.CharField(max_length=MAX_LENGTH, null=True)  # noqa: DJ001
    #: For its text and each file: a `digest`, the `file`, its entries' `ids` and its `problems`.
    parts = models.JSONField(default=dict)
    #: Each a `text`, its `coded_text` and the `file` that it is about. None if there are none.
    problems = models.JSONField(null=True)

    #: When a worker should next claim it. Under a claim, that is when the lease ends.
    due_at = models.DateTimeField(null=True)
    claim = models.UUIDField(null=True)
    #: Whether it has changed since it was last claimed.
    is_changed = models.BooleanField(default=True)
    #: Claims that never ended, and those in a row that ended in a retry.
    attempts = models.PositiveIntegerField(default=0)
    failures = models.PositiveIntegerField(default=0)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["dataset", "declaration", "key"], name="thena_indexed_row_key"
            )
        ]
        indexes = [
            models.Index(
                fields=["due_at", "id"],
                condition=Q(due_at__isnull=False),
                name="thena_indexed_row_due",
            )
        ]

    def __str__(self) -> str:
        """Return the name that its passages have as their `row`."""
        return f"{self.declaration}:{self.key}"

    def passages(self) -> MemoryEntryQuerySet:
        return MemoryEntry.objects.filter(dataset=self.dataset, row=str(self))
