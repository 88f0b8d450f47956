"""What the chat page shows after a reload."""

from typing import Any

from django.db.models import Prefetch

from thena_django.models import Message, Run

RUNS_SHOWN = 50


def exchanges(session_id: str) -> list[dict[str, Any]]:
    """The latest runs of a conversation, oldest first, with only what the patient said and saw."""
    said = Prefetch("messages", Message.objects.for_contact().in_order())
    runs = Run.objects.filter(conversation__tenant="", conversation__session_id=session_id)
    latest = runs.only("status").prefetch_related(said).order_by("-number")[:RUNS_SHOWN]
    return [
        {
            "id": str(run.pk),
            "status": run.status,
            "message": _text(run, Message.Role.USER),
            # The page follows an unfinished run, and its events replay the text.
            "reply": _text(run, Message.Role.ASSISTANT) if run.is_finished else "",
        }
        for run in reversed(latest)
    ]


def _text(run: Run, role: str) -> str:
    return "\n\n".join(message.content for message in run.messages.all() if message.role == role)
