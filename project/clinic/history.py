"""What the chat page shows after a reload, and what staff add to it meanwhile."""

from datetime import datetime
from typing import Any

from django.db.models import Prefetch

from thena_django.models import Conversation, Message, Run

RUNS_SHOWN = 50
EMPTY = {"exchanges": [], "isHeld": False}
Dated = list[tuple[datetime, dict[str, Any]]]


def chat(session_id: str) -> dict[str, Any]:
    """The latest exchanges, oldest first, with only what the patient said and saw."""
    if (
        conversation := Conversation.objects.filter(tenant="", session_id=session_id).first()
    ) is None:
        return EMPTY
    dated = sorted(_runs(conversation) + _staff_replies(conversation), key=lambda each: each[0])
    exchanges = [exchange for _, exchange in dated[-RUNS_SHOWN:]]
    return {"exchanges": exchanges, "isHeld": conversation.is_held}


def _runs(conversation: Conversation) -> Dated:
    said = Prefetch("messages", Message.objects.for_contact().in_order())
    runs = Run.objects.filter(conversation=conversation).prefetch_related(said)
    columns = ("status", "created_at", "due_at", "left_at", "end_cause", "is_cut")
    latest = runs.only(*columns).order_by("-number")[:RUNS_SHOWN]
    # The outcome of a request comes after what was said while it waited.
    return [(run.due_at if run.left_at else run.created_at, _exchange(run)) for run in latest]


def _exchange(run: Run) -> dict[str, Any]:
    return {
        "id": str(run.pk),
        "status": "held" if run.end_cause == Run.EndCause.HELD else run.status,
        "message": _text(run, Message.Role.USER),
        # The page follows an unfinished run, and its events replay the text.
        "reply": _text(run, Message.Role.ASSISTANT) if run.is_finished else "",
        "isCut": run.is_cut,
        "isConfirmed": any(message.is_confirmation for message in run.messages.all()),
    }


def _text(run: Run, role: str) -> str:
    return "\n\n".join(message.content for message in run.messages.all() if message.role == role)


def _staff_replies(conversation: Conversation) -> Dated:
    replies = Message.objects.for_contact().filter(
        conversation=conversation, run=None, role=Message.Role.ASSISTANT
    )
    return [
        (
            each.created_at,
            {"id": f"staff-{each.pk}", "status": "staff", "message": "", "reply": each.content},
        )
        for each in replies.order_by("-pk")[:RUNS_SHOWN]
    ]
