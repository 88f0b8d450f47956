from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _


class ReplayResult(models.Model):
    """One run or test case in a replay, once."""

    class Status(models.TextChoices):
        QUEUED = "queued", _("Queued")
        RUNNING = "running", _("Running")
        DONE = "done", _("Done")
        #: It could not be replayed, or the replay ended first. `problem` says why.
        SKIPPED = "skipped", _("Not replayed")

    class Rank(models.IntegerChoices):
        """The gravest thing that changed. The comparison shows the highest first."""

        NOTHING = 0, _("No difference")
        ANSWER = 1, _("Another answer")
        CALLS = 2, _("Other tool calls")
        FAILURE = 3, _("Failure")

    class Verdict(models.TextChoices):
        BETTER = "better", _("Better")
        SAME = "same", _("Same")
        WORSE = "worse", _("Worse")

    replay = models.ForeignKey("Replay", models.CASCADE, related_name="results", db_index=False)
    # One of the two.
    run = models.ForeignKey("Run", models.CASCADE, null=True, blank=True, related_name="replays")
    case = models.ForeignKey(
        "EvalCase", models.CASCADE, null=True, blank=True, related_name="results"
    )
    #: Of the run or the case. A worker takes only those of the workflows that it serves.
    workflow = models.CharField(max_length=100, blank=True)
    #: From 1.
    repeat = models.PositiveSmallIntegerField(default=1)
    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.QUEUED)
    problem = models.TextField(blank=True)
    coded_problem = models.JSONField(null=True, blank=True, editable=False)
    # As JSON: two of `Behaviour`, and lists of `Difference`, of `Score` and of approximations.
    old = models.JSONField(null=True, blank=True)
    new = models.JSONField(null=True, blank=True)
    differences = models.JSONField(default=list, blank=True)
    scores = models.JSONField(default=list, blank=True)
    approximations = models.JSONField(default=list, blank=True)
    rank = models.PositiveSmallIntegerField(choices=Rank, default=Rank.NOTHING)
    #: None if it has no expectations.
    has_passed = models.BooleanField(null=True, blank=True)
    verdict = models.CharField(_("verdict"), max_length=8, choices=Verdict, blank=True)
    marked_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+"
    )

    #: Goes up with each claim. A write under an older epoch is refused.
    epoch = models.PositiveIntegerField(default=0, editable=False)
    lease_expires_at = models.DateTimeField(null=True, blank=True, editable=False)
    #: How often its lease ran out.
    crashes = models.PositiveSmallIntegerField(default=0, editable=False)
    #: How often its provider was down. It then goes behind the others.
    outages = models.PositiveIntegerField(default=0, editable=False)

    class Meta:
        verbose_name = _("replay result")
        verbose_name_plural = _("replay results")
        default_permissions = ()
        # For claims and for progress.
        indexes = [
            models.Index(fields=["replay", "status", "outages", "id"], name="thena_result_queue")
        ]

    def __str__(self) -> str:
        return f"{self.replay_id}/{self.pk}"
