from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from ..contact_columns import MAX_LENGTH


class NoticeQuerySet(models.QuerySet["Notice"]):
    def open(self) -> "NoticeQuerySet":
        return self.filter(open_since__isnull=False)

    def dismiss(self, by: object) -> int:
        return self.open().update(open_since=None, dismissed_by=by)


class Notice(models.Model):
    """Something that staff are told of. It is deleted with its run or conversation."""

    #: The name of a `notices.kinds.Kind`.
    kind = models.CharField(_("kind"), max_length=64)
    #: Set on what may be noticed many times and must be told once.
    key = models.CharField(max_length=MAX_LENGTH, null=True, blank=True, unique=True)
    #: None for what belongs to the whole site, as "" is a tenant too.
    tenant = models.CharField(_("tenant"), max_length=MAX_LENGTH, null=True, blank=True)  # noqa: DJ001
    conversation = models.ForeignKey(
        "Conversation",
        models.CASCADE,
        null=True,
        blank=True,
        related_name="notices",
        verbose_name=_("conversation"),
    )
    run = models.ForeignKey(
        "Run", models.CASCADE, null=True, blank=True, related_name="notices", verbose_name=_("run")
    )
    #: What every destination gets. It names no person.
    details = models.JSONField(_("details"), default=dict, blank=True)
    #: What only a destination with INCLUDE_TEXT gets.
    text = models.TextField(_("text"), blank=True)
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    #: Set while it counts in the admin's badge, which only some kinds do.
    open_since = models.DateTimeField(null=True, blank=True)
    dismissed_by = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        db_index=False,
        verbose_name=_("dismissed by"),
    )

    objects = NoticeQuerySet.as_manager()

    class Meta:
        verbose_name = _("notice")
        verbose_name_plural = _("notices")
        default_permissions = ("view",)
        permissions = [("handle_notice", "Can dismiss a notice, and send one again")]
        indexes = [
            models.Index(
                fields=["open_since"],
                condition=Q(open_since__isnull=False),
                name="thena_notice_open",
            )
        ]

    def __str__(self) -> str:
        return f"{capfirst(self._meta.verbose_name)} {self.pk}"
