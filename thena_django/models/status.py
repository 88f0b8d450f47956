from django.db import models
from django.utils.translation import gettext_lazy as _
from django.utils.translation import override


class Status(models.TextChoices):
    QUEUED = "queued", _("Queued")
    RUNNING = "running", _("Running")
    WAITING = "waiting", _("Waiting")
    COMPLETED = "completed", _("Completed")
    STOPPED = "stopped", _("Stopped")
    ABORTED = "aborted", _("Aborted")
    FAILED = "failed", _("Failed")


class EndCause(models.TextChoices):
    """Why the app itself stopped or aborted a run. A caller's reason never sets one."""

    HELD = "held", _("Staff hold the conversation.")
    TAKEN_OVER = "taken_over", _("Staff took over the conversation.")
    INTERRUPTED = "interrupted", _("A newer message interrupted it.")
    CEILING = "ceiling", _("A spending ceiling was reached.")

    @property
    def reason(self) -> str:
        """The label in English, like every reason that is stored."""
        with override(None):
            return str(self.label)


UNFINISHED = ("queued", "running", "waiting")
