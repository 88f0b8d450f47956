from django.db import models
from django.utils.translation import gettext_lazy as _


class Status(models.TextChoices):
    QUEUED = "queued", _("Queued")
    RUNNING = "running", _("Running")
    WAITING = "waiting", _("Waiting")
    COMPLETED = "completed", _("Completed")
    STOPPED = "stopped", _("Stopped")
    ABORTED = "aborted", _("Aborted")
    FAILED = "failed", _("Failed")


UNFINISHED = ("queued", "running", "waiting")
