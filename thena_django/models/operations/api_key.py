import hashlib
import secrets
from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

PREFIX = "thena_"


def _digest(key: str) -> str:
    # A slow hash would add nothing: the key is 256 random bits, not a password.
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


class ApiKeyQuerySet(models.QuerySet["ApiKey"]):
    def issue(self, user: Any, name: str = "") -> tuple["ApiKey", str]:
        """Create a key. Return its row and the key itself, which cannot be read again."""
        key = PREFIX + secrets.token_urlsafe(32)
        row = self.create(user=user, name=name, hint=key[: len(PREFIX) + 4], digest=_digest(key))
        return row, key

    def find(self, key: str) -> "ApiKey | None":
        """Return the row of a key that is not revoked, with its user."""
        return self.filter(digest=_digest(key), revoked_at=None).select_related("user").first()

    def revoke(self) -> int:
        return self.filter(revoked_at=None).update(revoked_at=timezone.now())


class ApiKey(models.Model):
    """A bearer token that acts with its user's permissions."""

    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", verbose_name=_("user")
    )
    name = models.CharField(_("name"), max_length=100, blank=True)
    hint = models.CharField(_("starts with"), max_length=16, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(_("created"), default=timezone.now, editable=False)
    last_used_at = models.DateTimeField(_("last used"), null=True, editable=False)
    revoked_at = models.DateTimeField(_("revoked"), null=True, editable=False)

    objects = ApiKeyQuerySet.as_manager()

    class Meta:
        verbose_name = _("API key")
        verbose_name_plural = _("API keys")

    def __str__(self) -> str:
        return self.name or f"{self.hint}…"
