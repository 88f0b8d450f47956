"""One line on what a run is doing, or on how it ended."""

from collections.abc import Sequence

from django.db.models import prefetch_related_objects
from django.utils.html import format_html
from django.utils.translation import gettext as _

from ...models import Approval, Run, Status, Step
from ..generic.display import (
    abort_reason,
    excerpt,
    is_scheduled,
    is_stalled,
    moment,
    stop_reason,
    translated,
    two_lines,
)
from ..generic.icons import icon
from .waits import describe_waits


def activities(runs: Sequence[Run]) -> dict[object, str]:
    """Return what each run is doing, by its id, in three queries at most."""
    running = [run.pk for run in runs if run.status == Status.RUNNING]
    waiting = [run.pk for run in runs if run.status == Status.WAITING]
    steps = Step.objects.filter(run__in=running, status=Step.Status.RUNNING).order_by("number")
    # Later rows win, and the latest open step is the innermost.
    latest = {pk: (kind, name) for pk, kind, name in steps.values_list("run", "kind", "name")}
    pending = Approval.objects.filter(run__in=waiting, status=Approval.Status.PENDING)
    asked = {
        pk: text or tool for pk, text, tool in pending.values_list("run", "description", "tool")
    }
    prefetch_related_objects([run for run in runs if run.status == Status.WAITING], "waits")
    return {run.pk: _describe(run, latest.get(run.pk), asked.get(run.pk)) for run in runs}


def _describe(run: Run, step: tuple[str, str] | None, awaited_tool: str | None) -> str:
    if run.ended_by and not run.error:
        who = _("Aborted by %(user)s") if run.abort_requested_at else _("Stopped by %(user)s")
        return two_lines(
            who % {"user": run.ended_by}, excerpt(abort_reason(run) or stop_reason(run))
        )
    if is_stalled(run):
        return _line("alert", _("Its worker has gone silent."))
    if step:
        kind, name = step
        return _line(kind, _("Asking %s") % name if kind == Step.Kind.MODEL else name)
    if awaited_tool:
        return _line("tool", _("%s needs approval") % awaited_tool)
    if waits := describe_waits(run):
        return format_html('<span class="thena-line">{} {}</span>', icon("wait"), waits[0])
    if run.is_parked:
        return _line("alert", translated(run.queue_reason, run.coded_queue_reason))
    if is_scheduled(run):
        return format_html(_("Starts at {}"), moment(run.due_at))
    text = (
        translated(run.error, run.coded_reason)
        or abort_reason(run)
        or stop_reason(run)
        or run.reply
    )
    line = format_html('<span class="thena-line thena-quiet"><bdi>{}</bdi></span>', excerpt(text))
    if run.is_cut:
        mark = '<span class="thena-line thena-caveat">{} {}</span> {}'
        return format_html(mark, icon("alert"), _("Answer cut short"), line)
    return line


def _line(kind: str, text: str) -> str:
    return format_html('<span class="thena-line">{} {}</span>', icon(kind), excerpt(text))
