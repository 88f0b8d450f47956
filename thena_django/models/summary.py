from django.db import models
from django.db.models import Q
from django.utils.translation import gettext_lazy as _


class Summary(models.Model):
    """Where a conversation's rolling summary is, and whether a new one has been asked for.

    The text is a message of the history, placed after the last exchange that it covers. So the
    query that loads a run's past brings it along, and what hides the past hides it too.
    """

    conversation = models.OneToOneField(
        "Conversation", models.CASCADE, primary_key=True, related_name="summary"
    )
    message = models.OneToOneField(
        "Message", models.SET_NULL, null=True, blank=True, related_name="+"
    )

    #: The `exchange` and `text` of those that it replaced, for replays. They go when it does.
    former = models.JSONField(null=True, blank=True, editable=False)

    #: The run that asked for a new one, which waits for that run's reply and is charged to it.
    run = models.ForeignKey("Run", models.SET_NULL, null=True, blank=True, related_name="+")
    #: The last exchange that the new one is to cover.
    through = models.PositiveIntegerField(default=0)
    #: When a worker may take it up; while one is at it, the end of its lease. None if not asked.
    due_at = models.DateTimeField(null=True, blank=True)
    #: How often a worker has taken it up since it was asked for.
    attempts = models.PositiveSmallIntegerField(default=0)
    #: Goes up whenever it changes hands or is withdrawn. A write under an older epoch is refused.
    epoch = models.PositiveIntegerField(default=0)

    class Meta:
        verbose_name = _("summary")
        verbose_name_plural = _("summaries")
        default_permissions = ()
        indexes = [
            models.Index(
                fields=["due_at"], condition=Q(due_at__isnull=False), name="thena_summary_due"
            )
        ]

    def __str__(self) -> str:
        return f"summary of conversation {self.pk}"
