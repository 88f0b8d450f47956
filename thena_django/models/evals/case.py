from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from ..contact_columns import MAX_LENGTH, ContactColumns


class EvalCase(ContactColumns):
    """A recording that is kept as a test, with what its replay must do."""

    name = models.CharField(_("name"), max_length=MAX_LENGTH)
    workflow = models.CharField(_("workflow"), max_length=100)
    #: None for a case that was imported, or that pruning spared.
    run = models.ForeignKey("Run", models.CASCADE, null=True, blank=True, related_name="cases")
    #: A `Recording` as JSON.
    recording = models.JSONField()
    expectations = models.JSONField(default=list, blank=True)
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    class Meta:
        verbose_name = _("test case")
        verbose_name_plural = _("test cases")

    def __str__(self) -> str:
        return self.name
