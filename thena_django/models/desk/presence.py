from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _


class Presence(models.Model):
    """A member of staff has a conversation's page open. Their browser keeps the row fresh."""

    conversation = models.ForeignKey(
        "Conversation", models.CASCADE, related_name="presences", db_index=False
    )
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    is_typing = models.BooleanField(default=False)
    expires_at = models.DateTimeField()

    class Meta:
        verbose_name = _("open page")
        verbose_name_plural = _("open pages")
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["conversation", "user"], name="thena_presence_once")
        ]

    def __str__(self) -> str:
        return f"Presence {self.pk}"
