from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _


class PrivateNote(models.Model):
    """What staff write to each other in a conversation.

    It is no `Message`, so nothing that reads the history can show it to a model or a contact.
    """

    conversation = models.ForeignKey(
        "Conversation",
        models.CASCADE,
        related_name="private_notes",
        verbose_name=_("conversation"),
    )
    author = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        verbose_name=_("author"),
    )
    text = models.TextField(_("text"))
    #: A digest of the caller's key and of who the caller is.
    idempotency_key = models.CharField(max_length=64, blank=True, editable=False)
    created_at = models.DateTimeField(_("created"), default=timezone.now, editable=False)

    class Meta:
        verbose_name = _("private note")
        verbose_name_plural = _("private notes")
        default_permissions = ()

    def __str__(self) -> str:
        return f"{capfirst(self._meta.verbose_name)} {self.pk}"
