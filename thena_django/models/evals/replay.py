from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from ..contact_columns import MAX_LENGTH


class Replay(models.Model):
    """Stored runs or test cases, done again with one change."""

    class Status(models.TextChoices):
        QUEUED = "queued", _("Queued")
        RUNNING = "running", _("Running")
        COMPLETED = "completed", _("Completed")
        STOPPED = "stopped", _("Stopped")
        ABORTED = "aborted", _("Aborted")

    version = models.ForeignKey(
        "PromptVersion", models.SET_NULL, null=True, blank=True, related_name="replays"
    )
    #: A `Change` as JSON. It has the draft's text as it was, since a draft may be edited.
    change = models.JSONField(default=dict)
    label = models.CharField(_("change"), max_length=MAX_LENGTH, blank=True)
    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.QUEUED)
    #: Why it stopped or, if it is unfinished, what it waits for. It names nobody.
    stop_reason = models.TextField(_("stop reason"), blank=True)
    coded_stop_reason = models.JSONField(null=True, blank=True, editable=False)
    repeats = models.PositiveSmallIntegerField(_("repeats"), default=1)
    max_cost_usd = models.DecimalField(max_digits=20, decimal_places=10, null=True, blank=True)
    cost_usd = models.DecimalField(_("cost (USD)"), max_digits=20, decimal_places=10, default=0)
    #: `cost_usd` leaves them out.
    unpriced_calls = models.PositiveIntegerField(_("calls of unknown cost"), default=0)
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    created_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+"
    )
    finished_at = models.DateTimeField(_("finished"), null=True, blank=True)

    #: When a worker last took one of its results. The replay that has waited longest is next.
    served_at = models.DateTimeField(null=True, blank=True, editable=False)
    #: Since when its provider has been down, and when one result may try again.
    outage_since = models.DateTimeField(null=True, blank=True, editable=False)
    probe_at = models.DateTimeField(null=True, blank=True, editable=False)

    class Meta:
        verbose_name = _("replay")
        verbose_name_plural = _("replays")
        default_permissions = ("add", "view", "delete")
        permissions = [
            ("abort_replay", "Can abort replay"),
            ("mark_replay", "Can mark a replay's results"),
        ]
        indexes = [
            models.Index(
                fields=["served_at"],
                condition=models.Q(finished_at__isnull=True),
                name="thena_replay_unfinished",
            )
        ]

    def __str__(self) -> str:
        return self.label

    @property
    def is_finished(self) -> bool:
        return self.finished_at is not None
