import uuid

from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from ..contact_columns import MAX_LENGTH


class LedgerEntry(models.Model):
    """A part of what one tenant's workflow spent on one model in a day. Read entries as sums.

    Each writer adds to entries of its own, so that none waits for another. An entry may be
    negative, as when it takes back a call that another counted while it was in flight.
    """

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    #: In the site's TIME_ZONE.
    day = models.DateField(_("day"))
    tenant = models.CharField(_("tenant"), max_length=MAX_LENGTH, blank=True)
    workflow = models.CharField(_("workflow"), max_length=100)
    #: Empty for runs from before the ledger that had no steps.
    model = models.CharField(_("model"), max_length=MAX_LENGTH, blank=True)

    calls = models.BigIntegerField(_("model calls"), default=0)
    tokens = models.BigIntegerField(_("tokens"), default=0)
    cost_usd = models.DecimalField(_("cost (USD)"), max_digits=28, decimal_places=10, default=0)
    unpriced_calls = models.BigIntegerField(_("calls of unknown cost"), default=0)
    estimated_calls = models.BigIntegerField(_("estimated calls"), default=0)

    #: Its writer's count of writes to it, by which one that is sent twice is added once.
    revision = models.PositiveIntegerField(default=0, editable=False)
    #: When its writer began it. None for a compacted entry, which belongs to no writer.
    opened_at = models.DateTimeField(null=True, blank=True, editable=False)

    class Meta:
        verbose_name = _("ledger entry")
        verbose_name_plural = _("spending")
        default_permissions = ("view",)
        # None is on a column that changes, so PostgreSQL updates an entry in place.
        indexes = [
            models.Index(fields=["day"], name="thena_ledger_day"),
            models.Index(fields=["tenant", "day"], name="thena_ledger_tenant"),
            models.Index(
                fields=["opened_at"], condition=Q(opened_at__isnull=False), name="thena_ledger_open"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.day} {self.workflow} {self.model}"
