from django.db import models
from django.utils import timezone


class Submission(models.Model):
    """A form of the admin that has acted, so that it does not act again when it is sent again."""

    #: Of the form's random token and its values. It says nothing of either.
    digest = models.CharField(max_length=64, primary_key=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.digest
