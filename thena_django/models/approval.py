from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from ..engine.state.run import Decision
from ..engine.wording import Code
from .message import Message

#: The order of lists and cards: the pending ones, by which expires soonest.
PENDING_FIRST = (
    models.Case(models.When(status="pending", then="expires_at")).asc(nulls_last=True),
)
_WITHDRAWALS = (Code.WROTE_UNDECIDED(), Code.WITHDRAWN_UNDECIDED())


class ApprovalQuerySet(models.QuerySet["Approval"]):
    def pending(self) -> "ApprovalQuerySet":
        return self.filter(status=Approval.Status.PENDING)

    def taken_back(self) -> "ApprovalQuerySet":
        """Return those that the contact withdrew with `withdraw_request`."""
        return self.filter(status=Approval.Status.REJECTED, reason=Code.WITHDRAWN_UNDECIDED())

    def open(self) -> "ApprovalQuerySet":
        """Return those that are pending, or were approved and have no result yet."""
        results = Message.objects.filter(
            run=models.OuterRef("run"), tool_call_id=models.OuterRef("call_id"), is_injected=False
        )
        not_refused = self.filter(status__in=(Approval.Status.PENDING, Approval.Status.APPROVED))
        return not_refused.filter(~models.Exists(results))

    def with_runs(self) -> "ApprovalQuerySet":
        """Load what a list of them shows: each one's contact, and who decided."""
        bulky = ("data", "position", "output", "typed_output", "traceback", "reply")
        return self.select_related("run", "decided_by").defer(*(f"run__{name}" for name in bulky))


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
    #: The name of the agent that has the tool. The first release stored none.
    agent = models.TextField(blank=True, default="", db_default="")
    tool = models.CharField(_("tool"), max_length=255)
    arguments = models.JSONField(_("arguments"), default=dict, blank=True)
    #: All the arguments as they were approved, if staff changed any.
    edited_arguments = models.JSONField(_("edited arguments"), null=True, blank=True)
    #: Of a toolset's tool, which only its run can find: `parameters`, and which are `editable`.
    tool_schema = models.JSONField(null=True, blank=True, editable=False)
    # From the tool's `ApprovalPolicy`, as it was when the run asked.
    description = models.TextField(_("description"), blank=True, default="", db_default="")
    link = models.TextField(blank=True, default="", db_default="")
    permission = models.CharField(max_length=255, blank=True, default="", db_default="")
    #: The conversation goes on while it waits, and no new message withdraws it.
    outlives_messages = models.BooleanField(default=False, db_default=False)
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

    objects = ApprovalQuerySet.as_manager()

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

    @property
    def is_pending(self) -> bool:
        return self.status == self.Status.PENDING

    @property
    def is_withdrawn(self) -> bool:
        """Whether the contact took it back. Its status is then "rejected"."""
        return self.status == self.Status.REJECTED and self.reason in _WITHDRAWALS

    @property
    def label(self) -> str:
        return str(_("Withdrawn")) if self.is_withdrawn else self.get_status_display()

    def may_be_decided_by(self, user: Any) -> bool:
        """Whether the user has the tool's own permission, if it names one."""
        return not self.permission or bool(user.has_perm(self.permission))

    def differences(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return those of `arguments` that are not as they were asked for."""
        asked = self.arguments
        return {n: value for n, value in arguments.items() if n not in asked or asked[n] != value}

    def as_decision(self) -> Decision:
        if self.status == self.Status.APPROVED:
            return Decision(True, changes=self.differences(self.edited_arguments or {}))
        if self.is_withdrawn or self.status == self.Status.CANCELLED:
            return Decision(False, self.reason, "withdrawn")
        is_expired = self.status == self.Status.EXPIRED
        return Decision(False, self.reason, "expired" if is_expired else "rejected")
