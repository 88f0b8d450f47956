from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from ...db.clock import database_now


class WorkerQuerySet(models.QuerySet["Worker"]):
    def alive(self) -> "WorkerQuerySet":
        return self.filter(expires_at__gt=database_now())

    def dead(self) -> "WorkerQuerySet":
        return self.filter(expires_at__lte=database_now())


class Worker(models.Model):
    """A process that claims runs. This row is for people; each run's own lease decides."""

    name = models.CharField(_("name"), max_length=255, unique=True)
    is_embedded = models.BooleanField(_("embedded"), default=False)
    is_draining = models.BooleanField(_("draining"), default=False)
    workflows = models.JSONField(_("workflows"), default=list)
    capacity = models.PositiveIntegerField(_("capacity"))
    load = models.PositiveIntegerField(_("running"), default=0)
    stuck_threads = models.PositiveIntegerField(_("stuck threads"), default=0, db_default=0)
    #: False when it has run out of threads, or its event loop is blocked.
    is_healthy = models.BooleanField(_("healthy"), default=True, db_default=True)
    started_at = models.DateTimeField(_("started"), default=timezone.now)
    heartbeat_at = models.DateTimeField(_("last heartbeat"))
    #: With no heartbeat by then, it counts as dead.
    expires_at = models.DateTimeField()

    objects = WorkerQuerySet.as_manager()

    class Meta:
        verbose_name = _("worker")
        verbose_name_plural = _("workers")
        default_permissions = ("view",)

    def __str__(self) -> str:
        return self.name
