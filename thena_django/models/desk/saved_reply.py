from django.db import models
from django.utils.translation import gettext_lazy as _

from ..contact_columns import MAX_LENGTH


class SavedReply(models.Model):
    """A text that staff often send, offered in the conversations of its tenant."""

    tenant = models.CharField(_("tenant"), max_length=MAX_LENGTH, blank=True)
    shortcut = models.SlugField(_("shortcut"), allow_unicode=True, db_index=False)
    text = models.TextField(_("text"))

    class Meta:
        verbose_name = _("saved reply")
        verbose_name_plural = _("saved replies")
        constraints = [
            models.UniqueConstraint(fields=["tenant", "shortcut"], name="thena_saved_reply_once")
        ]

    def __str__(self) -> str:
        return f"/{self.shortcut}"
