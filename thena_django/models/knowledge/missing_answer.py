from django.db import models
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _
from django.utils.translation import pgettext_lazy

from ...engine.state.unanswered import MAX_QUERY_LENGTH, UNCITED


class MissingAnswer(models.Model):
    """A sign that the datasets lack what a contact asked for. The question is its run's message."""

    class Cause(models.TextChoices):
        NOT_FOUND = "not_found", _("Nothing found")
        NOT_CITED = UNCITED, _("Nothing cited")
        HAND_OFF = "hand_off", _("Handed to staff")
        THUMB_DOWN = "thumb_down", _("Not helpful")

    class Status(models.TextChoices):
        OPEN = "open", pgettext_lazy("missing answer", "Open")
        ANSWERED = "answered", pgettext_lazy("missing answer", "Answered")
        DISMISSED = "dismissed", pgettext_lazy("missing answer", "Dismissed")

    run = models.ForeignKey(
        "Run", models.CASCADE, related_name="missing_answers", db_index=False, verbose_name=_("run")
    )
    cause = models.CharField(_("cause"), max_length=16, choices=Cause)
    dataset = models.CharField(_("dataset"), max_length=100, blank=True)
    #: What was searched for, or the hand-off's reason.
    query = models.CharField(max_length=MAX_QUERY_LENGTH, blank=True)
    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.OPEN)
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    class Meta:
        verbose_name = _("missing answer")
        verbose_name_plural = _("missing answers")
        default_permissions = ("view",)
        permissions = [("handle_missinganswer", "Can answer or dismiss a missing answer")]
        constraints = [
            # A run that pauses, or is retried, stores its notes again.
            models.UniqueConstraint(
                fields=["run", "cause", "dataset", "query"], name="thena_missing_answer_once"
            )
        ]
        indexes = [models.Index(fields=["status", "id"], name="thena_missing_answer_status")]

    def __str__(self) -> str:
        return f"{capfirst(self._meta.verbose_name)} {self.pk}"
