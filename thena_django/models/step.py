from collections.abc import Mapping
from dataclasses import fields
from datetime import timedelta
from typing import Any

from django.db import models
from django.utils.translation import gettext_lazy as _

from ..db.clock import as_aware, as_stored
from ..engine.events import StepRecord


class Step(models.Model):
    """One node of a run's tree of steps. `StepRecord` explains the columns."""

    class Kind(models.TextChoices):
        WORKFLOW = "workflow", _("Workflow")
        LOOP = "loop", _("Loop")
        PARALLEL = "parallel", _("Parallel")
        ROUTE = "route", _("Route")
        FUNCTION = "function", _("Function")
        AGENT = "agent", _("Agent")
        MODEL = "model", _("Model call")
        TOOL = "tool", _("Tool")
        WAIT = "wait", _("Wait")

    class Status(models.TextChoices):
        RUNNING = "running", _("Running")
        WAITING = "waiting", _("Waiting")
        COMPLETED = "completed", _("Completed")
        STOPPED = "stopped", _("Stopped")
        ABORTED = "aborted", _("Aborted")
        CANCELLED = "cancelled", _("Cancelled")
        FAILED = "failed", _("Failed")

    class Outcome(models.TextChoices):
        """Why a step gave no result of its own."""

        # It never began, so it had no effect.
        NOT_MADE = "not_made", _("Not made")
        OVER_BUDGET = "over_budget", _("Over budget")
        NO_THREAD = "no_thread", _("No free thread")
        # A tool or function may have taken effect.
        INTERRUPTED = "interrupted", _("Interrupted")
        TIMED_OUT = "timed_out", _("Timed out")
        CRASHED = "crashed", _("Worker lost")
        # A model call, which is made again when its provider is back.
        PARKED = "parked", _("Model unavailable")

    run = models.ForeignKey(
        "Run", models.CASCADE, related_name="steps", db_index=False, verbose_name=_("run")
    )
    number = models.PositiveIntegerField()
    end_number = models.PositiveIntegerField(null=True, blank=True)
    parent_number = models.PositiveIntegerField(null=True, blank=True)
    path = models.TextField(blank=True)
    kind = models.CharField(_("kind"), max_length=16, choices=Kind)
    name = models.TextField(_("name"), blank=True)
    status = models.CharField(_("status"), max_length=16, choices=Status)
    started_at = models.DateTimeField(_("started"))
    ended_at = models.DateTimeField(_("ended"), null=True, blank=True)
    input = models.JSONField(_("input"), null=True, blank=True)
    output = models.JSONField(_("output"), null=True, blank=True)
    error = models.TextField(_("error"), blank=True)
    meta = models.JSONField(_("meta"), default=dict, blank=True)
    chat_calls = models.PositiveIntegerField(_("model calls"), default=0)
    tool_calls = models.PositiveIntegerField(_("tool calls"), default=0)
    tokens = models.PositiveBigIntegerField(_("tokens"), default=0)
    cost_usd = models.DecimalField(_("cost (USD)"), max_digits=20, decimal_places=10, default=0)
    unpriced_calls = models.PositiveIntegerField(
        _("calls of unknown cost"), default=0, db_default=0
    )
    estimated_calls = models.PositiveIntegerField(_("estimated calls"), default=0, db_default=0)
    draft = models.TextField(blank=True)
    draft_version = models.PositiveIntegerField(default=0)
    message_sequence = models.TextField(blank=True)
    call_id = models.CharField(max_length=255, blank=True, default="", db_default="")
    outcome = models.CharField(
        max_length=16, choices=Outcome, blank=True, default="", db_default=""
    )
    resumed_at = models.DateTimeField(null=True, blank=True)
    halted_at = models.DateTimeField(null=True, blank=True)
    earlier_seconds = models.FloatField(default=0, db_default=0)
    failed_attempts = models.JSONField(null=True, blank=True)
    #: What a cut tool or function ended with: "text", "is_error" and "ended_at". It is no part of
    #: `StepRecord`, so the engine never reads it and the journal never overwrites it.
    late_result = models.JSONField(null=True, blank=True)

    class Meta:
        verbose_name = _("step")
        verbose_name_plural = _("steps")
        default_permissions = ("view", "delete")
        constraints = [models.UniqueConstraint(fields=["run", "number"], name="thena_step_place")]

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def duration(self) -> timedelta | None:
        """How long it worked, without its pauses and failed attempts. None while it is at work."""
        if (stopped := self.halted_at or self.ended_at) is None:
            return None
        latest = max(stopped - (self.resumed_at or self.started_at), timedelta())
        return latest + timedelta(seconds=self.earlier_seconds)

    def as_record(self) -> StepRecord:
        values = {field.name: getattr(self, field.name) for field in fields(StepRecord)}
        times = {name: as_aware(values[name]) for name in _TIMES if values[name]}
        return StepRecord(**values | times)


_TIMES = ("started_at", "ended_at", "resumed_at", "halted_at")
_FIXED = ("number", "parent_number", "kind", "started_at", "input")
CHANGING_COLUMNS = tuple(field.name for field in fields(StepRecord) if field.name not in _FIXED)


def with_stored_times(row: Mapping[str, Any]) -> dict[str, Any]:
    return dict(row) | {name: as_stored(row[name]) for name in _TIMES if row[name]}
