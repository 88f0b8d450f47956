from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from ...engine.state.prompts import PromptChoice
from ..contact_columns import MAX_LENGTH


class PromptVersion(models.Model):
    """A prompt that staff wrote for one agent. `thena_django.prompts` makes and changes it.

    It is a draft until it is published. From then on its text and provider never change.
    """

    agent = models.CharField(_("agent"), max_length=MAX_LENGTH)
    #: Empty for the whole site.
    tenant = models.CharField(_("tenant"), max_length=MAX_LENGTH, blank=True)
    #: From 1, for each agent and tenant.
    number = models.PositiveIntegerField(_("number"))
    #: Empty for the prompt in the code.
    text = models.TextField(_("prompt"), blank=True)
    #: An alias from the settings. Empty for the agent's own.
    provider = models.CharField(_("provider"), max_length=MAX_LENGTH, blank=True)
    note = models.CharField(_("note"), max_length=MAX_LENGTH, blank=True)
    #: The prompt in the code when this one was begun, published or last reviewed.
    base_text = models.TextField(blank=True, editable=False)
    #: Goes up with every edit of the draft.
    revision = models.PositiveIntegerField(default=0, editable=False)
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    created_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+"
    )
    published_at = models.DateTimeField(null=True, blank=True, editable=False)
    is_live = models.BooleanField(default=False, editable=False)
    #: The version that it replaced when it was published, to which a rollback returns.
    previous = models.ForeignKey(
        "self", models.SET_NULL, null=True, blank=True, related_name="+", editable=False
    )

    class Meta:
        verbose_name = _("prompt version")
        verbose_name_plural = _("prompt versions")
        default_permissions = ("view",)
        permissions = [
            ("draft_promptversion", "Can draft a prompt version"),
            ("publish_promptversion", "Can publish a prompt version"),
            ("roll_back_promptversion", "Can roll back a prompt version"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["agent", "tenant", "number"], name="thena_prompt_number"
            ),
            models.UniqueConstraint(
                fields=["agent", "tenant"], condition=Q(is_live=True), name="thena_prompt_one_live"
            ),
        ]

    def __str__(self) -> str:
        name = f"{self.agent} v{self.number}"
        return f"{name} ({self.tenant})" if self.tenant else name

    @property
    def is_draft(self) -> bool:
        return self.published_at is None

    @property
    def choice(self) -> PromptChoice:
        return PromptChoice(self.text or None, self.provider)
