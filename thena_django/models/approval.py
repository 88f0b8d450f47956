from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from ..engine.state.run import Decision


class Approval(models.Model):
    """A tool call that waits, or waited, for someone to decide."""

    class Status(models.TextChoices):
        PENDING = "pending", _("Pending")
        APPROVED = "approved", _("Approved")
        REJECTED = "rejected", _("Rejected")
        EXPIRED = "expired", _("Expired")
        #: The run was stopped, or ended, before anyone decided.
        CANCELLED = "cancelled", _("Cancelled")

    run = models.ForeignKey(
        "Run", models.CASCADE, related_name="approvals", db_index=False, verbose_name=_("run")
    )
    call_id = models.CharField(_("call"), max_length=255)
    tool = models.CharField(_("tool"), max_length=255)
    arguments = models.JSONField(_("arguments"), default=dict, blank=True)
    status = models.CharField(_("status"), max_length=16, choices=Status, default=Status.PENDING)
    #: The model reads this when the call is not made.
    reason = models.TextField(_("reason"), blank=True)
    #: Its code, if it is ours. See `engine.wording`.
    coded_reason = models.JSONField(null=True, blank=True, editable=False)
    created_at = models.DateTimeField(_("requested"), default=timezone.now)
    expires_at = models.DateTimeField(_("expires"))
    decided_at = models.DateTimeField(_("decided"), null=True, blank=True)
    decided_by = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        verbose_name=_("decided by"),
    )

    class Meta:
        verbose_name = _("approval")
        verbose_name_plural = _("approvals")
        default_permissions = ("view", "delete")
        permissions = [("decide_approval", "Can approve or reject a tool call")]
        constraints = [
            models.UniqueConstraint(fields=["run", "call_id"], name="thena_approval_call")
        ]
        indexes = [models.Index(fields=["status", "expires_at"], name="thena_approval_status")]

    def __str__(self) -> str:
        return f"{self.tool} {self.call_id}"

    def as_decision(self) -> Decision:
        return Decision(self.status == self.Status.APPROVED, self.reason)
