from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _


class Rating(models.Model):
    """The contact's thumb up or down on a run's answer, with an optional comment."""

    class Value(models.TextChoices):
        UP = "up", _("Helpful")
        DOWN = "down", _("Not helpful")

    run = models.OneToOneField(
        "Run", models.CASCADE, primary_key=True, related_name="rating", verbose_name=_("run")
    )
    value = models.CharField(_("rating"), max_length=8, choices=Value)
    comment = models.TextField(_("comment"), blank=True)
    #: When it was last changed.
    rated_at = models.DateTimeField(_("rated"), default=timezone.now)

    class Meta:
        verbose_name = _("rating")
        verbose_name_plural = _("ratings")
        default_permissions = ()
        indexes = [
            models.Index(fields=["value", "run"], name="thena_rating_value"),
            models.Index(fields=["rated_at"], name="thena_rating_time"),
        ]

    def __str__(self) -> str:
        return str(self.get_value_display())
