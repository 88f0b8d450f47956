from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from ..contact_columns import MAX_LENGTH


class PromptRelease(models.Model):
    """One change of the version that is live, for the site or a tenant."""

    class Kind(models.TextChoices):
        PUBLISH = "publish", _("Published")
        ROLLBACK = "rollback", _("Rolled back")

    agent = models.CharField(max_length=MAX_LENGTH)
    tenant = models.CharField(max_length=MAX_LENGTH, blank=True)
    kind = models.CharField(max_length=16, choices=Kind)
    #: None if it left no version live.
    version = models.ForeignKey(
        "PromptVersion", models.CASCADE, null=True, blank=True, related_name="+"
    )
    reason = models.CharField(max_length=MAX_LENGTH, blank=True)
    created_at = models.DateTimeField(default=timezone.now)
    created_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+"
    )

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["agent", "tenant", "id"], name="thena_prompt_releases")]

    def __str__(self) -> str:
        return f"{self.kind} {self.agent}"
