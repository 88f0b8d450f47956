from django.db import models
from django.utils.translation import gettext_lazy as _


class ProviderOutage(models.Model):
    """A provider that is failing, or whose parked runs are being let go. It names no person."""

    #: `Provider.outage_key`'s digest, which parked runs have in `parked_on`.
    key = models.CharField(max_length=32, unique=True)
    model = models.TextField(_("model"), blank=True)
    started_at = models.DateTimeField(_("started"))
    #: When a call last failed, or runs were last seen parked.
    noticed_at = models.DateTimeField()
    #: False once a call has succeeded again.
    is_down = models.BooleanField(default=True)
    #: When the next runs are let go, and how many once it is up.
    release_at = models.DateTimeField()
    release_size = models.PositiveIntegerField(default=1)

    class Meta:
        verbose_name = _("outage")
        verbose_name_plural = _("outages")
        default_permissions = ()

    def __str__(self) -> str:
        return self.model
