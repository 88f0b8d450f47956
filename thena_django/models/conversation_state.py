from django.db import models
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _


class ConversationState(models.Model):
    """What a conversation's runs keep for each other, and never show a model.

    It has a table of its own because the journal must not wait for the conversation's lock.
    """

    conversation = models.OneToOneField(
        "Conversation", models.CASCADE, primary_key=True, related_name="stored_state"
    )
    #: Each `conversation_state_class` that a run has used, as JSON, by the class's name.
    values = models.JSONField(default=dict, blank=True)
    #: By the name of an agent that has transferred the conversation: the names of the agents that
    #: it went through, from that one to the specialist who has it.
    chains = models.JSONField(default=dict, blank=True)

    class Meta:
        verbose_name = _("conversation state")
        verbose_name_plural = _("conversation states")
        default_permissions = ()

    def __str__(self) -> str:
        return f"{capfirst(self._meta.verbose_name)} {self.pk}"

    @property
    def specialists(self) -> list[str]:
        """The names of the agents that have the conversation. Most often there is one, or none."""
        return sorted({chain[-1] for chain in self.chains.values()})
