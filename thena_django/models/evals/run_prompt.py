from django.db import models
from django.utils.translation import gettext_lazy as _

from ..contact_columns import MAX_LENGTH


class RunPrompt(models.Model):
    """The version that a run began with, for one agent of its workflow with an editable prompt."""

    run = models.ForeignKey("Run", models.CASCADE, related_name="prompts", db_index=False)
    agent = models.CharField(_("agent"), max_length=MAX_LENGTH)
    #: None for the prompt in the code.
    version = models.ForeignKey(
        "PromptVersion", models.PROTECT, null=True, blank=True, related_name="+", db_index=False
    )
    #: The run's, for the index.
    tenant = models.CharField(_("tenant"), max_length=MAX_LENGTH, blank=True)

    class Meta:
        verbose_name = _("prompt of a run")
        verbose_name_plural = _("prompts of runs")
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["run", "agent"], name="thena_run_prompt")]
        # For a version's latest runs, on the whole site and in one tenant.
        indexes = [
            models.Index(fields=["version", "agent", "id"], name="thena_prompt_runs"),
            models.Index(
                fields=["version", "agent", "tenant", "id"], name="thena_prompt_tenant_runs"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.run_id} {self.agent}"
