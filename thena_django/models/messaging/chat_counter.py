from django.db import models


class ChatCounter(models.Model):
    """How much of one of a web chat's limits is used, until it starts again."""

    #: A keyed digest of the limit and of whom it counts, so that no address is stored.
    key = models.CharField(max_length=64, primary_key=True)
    used = models.PositiveBigIntegerField(default=0)
    expires_at = models.DateTimeField(db_index=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.key
