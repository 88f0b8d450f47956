from typing import Any

from django.db import models
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from ...db.django_internals import collected_ids


def pass_on_or_delete(collector: Any, field: Any, setups: Any, using: str) -> None:
    """An `on_delete` that gives each setup to another run which uses it, if one is to remain."""
    runs, leaving = field.related_model, collected_ids(collector, field.related_model)
    for setup in setups:
        users = runs._base_manager.using(using).filter(setup_digest=setup.pk)
        newest = users.order_by("-pk").values_list("pk", flat=True)[: len(leaving) + 1]
        heir = next((pk for pk in newest if pk not in leaving), None)
        on_delete: Any = models.SET(heir) if heir else models.CASCADE
        on_delete(collector, field, [setup], using)


class RunSetup(models.Model):
    """Toolsets' tools and a prompt's long variables, stored once for all runs that had the same.

    It goes with the last of them, so one that tells of a person is erased with that person.
    """

    #: Of `content`. Runs name it in `setup_digest`.
    digest = models.CharField(max_length=64, primary_key=True)
    content = models.JSONField()
    #: Any one of its runs. No constraint: an erasure must not fail over one that goes at once too.
    run = models.ForeignKey("Run", pass_on_or_delete, related_name="+", db_constraint=False)

    class Meta:
        verbose_name = _("run setup")
        verbose_name_plural = _("run setups")
        default_permissions = ()

    def __str__(self) -> str:
        return f"{capfirst(self._meta.verbose_name)} {self.pk[:8]}"
