import secrets
from typing import Any, Self

from django.db import models
from django.db.models import OuterRef, Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from .contact_columns import MAX_LENGTH

NO_VECTOR: dict[str, Any] = {"vector": None, "embedded_with": ""}


def new_stamp() -> int:
    """Return a stamp for a write.

    It is random, so that none recurs after a rollback, and small, so that a scope's sum fits 63
    bits.
    """
    return secrets.randbits(40)


class MemoryEntryQuerySet(models.QuerySet["MemoryEntry"]):
    def lasting(self) -> Self:
        """Filter to facts and datasets' entries, as opposed to a run's own notes."""
        return self.filter(run=None)

    def unexpired(self) -> Self:
        return self.filter(Q(expires_at=None) | Q(expires_at__gt=timezone.now()))

    def expired(self) -> Self:
        return self.filter(run=None, expires_at__lte=timezone.now())

    def of_outer_document(self) -> Self:
        """Filter to the passages of each document, in a subquery of documents."""
        return self.lasting().filter(
            tenant=OuterRef("tenant"), dataset=OuterRef("dataset"), file=OuterRef("name")
        )

    def update(self, **changes: Any) -> int:
        outdated = NO_VECTOR | {"former": None} if "text" in changes else {}
        return super().update(**outdated | changes | {"stamp": new_stamp()})


class MemoryEntry(models.Model):
    """A note of a `run`, a lasting fact of a `conversation`, or an entry of a `dataset`."""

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
    conversation = models.ForeignKey(
        "Conversation",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="facts",
        db_index=False,
        verbose_name=_("conversation"),
    )
    dataset = models.CharField(_("dataset"), max_length=100, blank=True)
    bucket = models.CharField(_("bucket"), max_length=16, choices=Bucket, default=Bucket.MEMORY)

    key = models.CharField(_("key"), max_length=MAX_LENGTH, blank=True)
    text = models.TextField(_("text"))
    source = models.TextField(_("source"), blank=True)
    #: The name of the `Document` that this is a passage of.
    file = models.TextField(_("file"), blank=True, editable=False)
    #: The row of a searchable model that this is a passage of, as in "shop.product:7".
    row = models.TextField(null=True, blank=True, editable=False)  # noqa: DJ001
    #: Where a passage is from, for whoever cites it.
    title = models.TextField(_("title"), blank=True, editable=False, default="", db_default="")
    page = models.PositiveIntegerField(_("page"), null=True, blank=True, editable=False)
    url = models.TextField(_("URL"), blank=True, editable=False, default="", db_default="")
    #: Not a foreign key: the entry outlives the run, and still names it.
    written_by_run = models.UUIDField(_("written by run"), null=True, blank=True, editable=False)

    created_at = models.DateTimeField(_("created"), default=timezone.now, editable=False)
    updated_at = models.DateTimeField(_("updated"), default=timezone.now, editable=False)
    expires_at = models.DateTimeField(_("expires"), null=True, blank=True)

    #: What a fact said before. See `memory.former_facts`.
    former = models.JSONField(null=True, blank=True, editable=False)

    #: Little-endian float32, of length 1.
    vector = models.BinaryField(null=True, blank=True)
    embedded_with = models.TextField(_("embedded with"), blank=True, editable=False)
    #: New with every write. A scope's count and sum tell each process if its index is current.
    stamp = models.BigIntegerField(default=new_stamp, editable=False)

    objects = MemoryEntryQuerySet.as_manager()

    class Meta:
        verbose_name = _("memory entry")
        verbose_name_plural = _("memory entries")
        constraints = [
            models.CheckConstraint(
                condition=Q(run=None, conversation=None)
                | Q(run=None, dataset="")
                | Q(conversation=None, dataset=""),
                name="thena_memory_one_owner",
            ),
            models.UniqueConstraint(
                fields=["conversation", "key"], condition=~Q(key=""), name="thena_memory_fact_key"
            ),
            models.UniqueConstraint(
                fields=["tenant", "dataset", "key"],
                condition=~Q(key="") & ~Q(dataset=""),
                name="thena_memory_dataset_key",
            ),
        ]
        # Each holds all that the check before a search reads, and neither holds a run's notes.
        indexes = [
            models.Index(
                fields=["conversation", "updated_at", "id", "expires_at", "stamp"],
                condition=Q(conversation__isnull=False),
                name="thena_memory_facts",
            ),
            models.Index(
                fields=["tenant", "dataset", "run", "updated_at", "id", "expires_at", "stamp"],
                condition=Q(run__isnull=True),
                name="thena_memory_datasets",
            ),
            # This one finds a document's passages.
            models.Index(
                fields=["file", "dataset", "tenant"],
                condition=Q(run__isnull=True),
                name="thena_memory_passages",
            ),
            # And this one a row's. It tests for NULL, as SQLite infers no other condition.
            models.Index(
                fields=["row", "dataset"], condition=Q(row__isnull=False), name="thena_memory_rows"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.dataset or self.bucket} {self.pk}"

    def save(self, **options: Any) -> None:
        self.stamp, self.updated_at = new_stamp(), timezone.now()
        changed = {"stamp", "updated_at"}
        with_other_text = MemoryEntry.objects.filter(pk=self.pk).exclude(text=self.text)
        if self.pk and self.vector and with_other_text.exists():
            vars(self).update(NO_VECTOR)
            changed.update(NO_VECTOR)
        if self.former is not None:  # Whoever edits a fact may mean to be rid of what it said.
            self.former = None
            changed.add("former")
        if options.get("update_fields"):
            options["update_fields"] = {*options["update_fields"], *changed}
        super().save(**options)
