from django.db import models

from ...conf.schedules import MAX_NAME_LENGTH


class Schedule(models.Model):
    """How far an entry of `SCHEDULES` has been served. Its lock lets one worker start each run."""

    name = models.CharField(max_length=MAX_NAME_LENGTH, primary_key=True)
    #: The cron expression and the time zone, as the last worker had them.
    terms = models.TextField()
    #: Every time up to this one has had its run, or was skipped.
    served_until = models.DateTimeField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name
