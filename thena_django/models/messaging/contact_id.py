from datetime import datetime

from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _

from ...db.transactions import take_advisory_lock
from ..contact_columns import MAX_LENGTH

#: Any fixed number would do; these bytes spell "thena.id".
_ADVISORY_LOCK = int.from_bytes(b"thena.id")


def lock_contact_ids(*, wait: bool) -> bool:
    """Take the lock for moving ids between conversations, until commit and before any row's."""
    return take_advisory_lock(_ADVISORY_LOCK, wait=wait)


class ContactIdQuerySet(models.QuerySet["ContactId"]):
    def in_use(self, at: datetime | None = None) -> "ContactIdQuerySet":
        """Return those that had not been given up by `at`, or by now."""
        return self.filter(Q(retired_at=None) | Q(retired_at__gt=at) if at else Q(retired_at=None))


class ContactId(models.Model):
    """A phone or a user id that leads to a conversation, or did until it was given up."""

    class Kind(models.TextChoices):
        PHONE = "phone", _("Phone")
        USER = "user", _("User id")
        #: Leads nowhere. It keeps `erase` from taking this contact for the phone's later owner.
        PASSED_ON = "passed", _("Phone that passed to someone else")

    inbox = models.CharField(_("inbox"), max_length=100)
    business_id = models.CharField(_("business number"), max_length=MAX_LENGTH, blank=True)
    kind = models.CharField(_("kind"), max_length=8, choices=Kind)
    #: A phone is kept as its `canonical_phone`.
    value = models.CharField(_("value"), max_length=MAX_LENGTH)
    conversation = models.ForeignKey(
        "Conversation", models.CASCADE, related_name="contact_ids", verbose_name=_("conversation")
    )
    # Both by the service's clock, to be compared with when a message was written.
    since = models.DateTimeField(_("since"), null=True, blank=True)
    retired_at = models.DateTimeField(_("given up"), null=True, blank=True)

    objects = ContactIdQuerySet.as_manager()

    class Meta:
        verbose_name = _("contact id")
        verbose_name_plural = _("contact ids")
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["value", "kind", "inbox", "business_id"],
                condition=Q(retired_at__isnull=True),
                name="thena_contact_id_once",
            )
        ]
        indexes = [models.Index(fields=["value"], name="thena_contact_id_value")]

    def __str__(self) -> str:
        return f"{self.kind} {self.pk}"
