from django.db import models
from django.utils.translation import gettext_lazy as _


class FailedAttempt(models.Model):
    """An attempt at a run that lost its worker, or that failed and was retried."""

    run = models.ForeignKey(
        "Run", models.CASCADE, related_name="failed_attempts", verbose_name=_("run")
    )
    is_crash = models.BooleanField(default=False)
    #: For a crash, the worker's last sign of life.
    ended_at = models.DateTimeField(_("ended"))
    #: The run's seconds of work until then, with those of earlier attempts.
    elapsed = models.FloatField(default=0)
    worker = models.CharField(_("worker"), max_length=255, blank=True)
    error = models.TextField(_("error"), blank=True)
    #: Its code, if it is ours. See `engine.wording`.
    coded_error = models.JSONField(null=True, blank=True, editable=False)
    traceback = models.TextField(_("traceback"), blank=True)

    class Meta:
        verbose_name = _("failed attempt")
        verbose_name_plural = _("failed attempts")
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self._meta.verbose_name} {self.pk}"
