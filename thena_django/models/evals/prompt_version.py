from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from ...engine.state.prompts import PromptChoice
from ..contact_columns import MAX_LENGTH


class PromptVersion(models.Model):
    """A prompt that staff wrote for one agent."""

    agent = models.CharField(_("agent"), max_length=MAX_LENGTH)
    #: Empty for the whole site.
    tenant = models.CharField(_("tenant"), max_length=MAX_LENGTH, blank=True)
    number = models.PositiveIntegerField(_("number"))
    text = models.TextField(_("prompt"))
    provider = models.CharField(_("provider"), max_length=MAX_LENGTH, blank=True)
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    created_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+"
    )

    class Meta:
        verbose_name = _("prompt version")
        verbose_name_plural = _("prompt versions")

    def __str__(self) -> str:
        return f"{self.agent} v{self.number}"

    @property
    def choice(self) -> PromptChoice:
        return PromptChoice(self.text, self.provider)
