"""What a run's page shows."""

from typing import Any

from django.db.models import Min
from django.http import HttpRequest

from ...memory import recalled_by
from ...models import Conversation, FailedAttempt, Message, PromptVersion, Run, RunPrompt, Status
from ...models.access import visible_to
from ..approvals.cards import approval_cards
from ..conversations.deliveries import add_delivery_details
from ..conversations.transcript import Transcript, read_transcript
from ..generic.display import duration, is_scheduled, is_stalled, log_entries, page_url
from .actions import moved_on
from .gauges import read_gauges
from .timeline import read_timeline
from .waits import describe_waits
from .workers import stranded_warning

_EARLIER_MESSAGES = 4
_MAX_ENTRIES = 100
_MAX_ATTEMPTS = 50


def run_context(request: HttpRequest, run: Run) -> dict[str, Any]:
    itself = Run.objects.filter(pk=run.pk)
    conversation_url = run.conversation_id and page_url(request, Conversation, run.conversation_id)
    memory = visible_to(request.user, run.memory_entries.all())
    transcript = read_transcript(
        request, run.messages.order_by("exchange", "sequence"), run.contact_name, runs=itself
    )
    if run.conversation_id:
        add_delivery_details(request, transcript)
    return {
        "run": run,
        "is_scheduled": is_scheduled(run),
        "is_stalled": is_stalled(run),
        "stranded": "" if run.is_finished else stranded_warning(request.user, itself),
        "has_moved_on": run.status == Status.FAILED and bool(moved_on([run])),
        "rating": getattr(run, "rating", None),
        "waits": describe_waits(run),
        "gauges": read_gauges(run),
        "approvals": approval_cards(request, run.approvals.all()),
        "failed_attempts": _failed_attempts(run),
        "earlier": _earlier(request, run) if conversation_url else None,
        "transcript": transcript,
        "prompts": _prompts(request, run),
        "timeline": read_timeline(run),
        "memory": memory.defer("vector").order_by("bucket", "pk")[:_MAX_ENTRIES],
        "recalled": recalled_by(run)[-_MAX_ENTRIES:],
        "shows_output": run.output not in (None, "", run.reply),
        "may_view_data": request.user.has_perm("thena_django.view_run_data"),
        "conversation_url": conversation_url,
        "log": log_entries(run, _MAX_ENTRIES),
    }


def _prompts(request: HttpRequest, run: Run) -> list[tuple[RunPrompt, str]]:
    """Return the versions that the run began with, each with its page."""
    pins = run.prompts.select_related("version").defer("version__text", "version__base_text")
    return [
        (pin, page_url(request, PromptVersion, pin.version_id) if pin.version_id else "")
        for pin in pins.order_by("agent")
    ]


def _failed_attempts(run: Run) -> list[tuple[FailedAttempt, str]]:
    """Return the latest of them, oldest first, each with how long it worked."""
    found = list(run.failed_attempts.order_by("-pk")[: _MAX_ATTEMPTS + 1])[::-1]
    starts = [0.0, *(each.elapsed for each in found)]
    timed = [(each, duration(each.elapsed - at)) for each, at in zip(found, starts, strict=False)]
    return timed[-_MAX_ATTEMPTS:]


def _earlier(request: HttpRequest, run: Run) -> Transcript:
    """Read the last things said before this run, which its first message often depends on."""
    said = Message.objects.for_contact().filter(conversation=run.conversation_id)
    said = said.filter(exchange__isnull=False, is_partial=False)
    began_in = run.exchange
    if run.left_exchange:
        began_in = run.messages.aggregate(first=Min("exchange"))["first"]
    if began_in is not None:
        said = said.filter(exchange__lt=began_in)
    said = visible_to(request.user, said.exclude(run=run)).in_order()
    transcript = read_transcript(request, said, run.contact_name, limit=_EARLIER_MESSAGES)
    transcript.hide_calls_and_reasoning()
    add_delivery_details(request, transcript)
    return transcript
