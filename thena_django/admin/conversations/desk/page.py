"""What the desk adds to a conversation's page: its addresses, context and change token."""

from functools import partial
from typing import Any

from django.http import HttpRequest
from django.urls import URLPattern

from ....models import Conversation
from ...generic import display
from ...generic.model_admin import ThenaAdmin
from ..takeover import may_take_over
from ..transcript import Transcript
from .assignment import assign_view, assignment_context
from .notes import add_note_view, delete_note_view, place_notes
from .presence import colleagues_present, presence_view
from .saved_replies import saved_replies_context

_VIEWS: dict[str, Any] = {
    "assign": ("assign/", assign_view),
    "add_note": ("notes/", add_note_view),
    "delete_note": ("notes/<int:note_id>/delete/", delete_note_view),
    "presence": ("presence/", presence_view),
}


def desk_urls(model_admin: ThenaAdmin) -> list[URLPattern]:
    return [
        model_admin.view_path(f"<str:object_id>/{route}", partial(view, model_admin), name)
        for name, (route, view) in _VIEWS.items()
    ]


def desk_context(
    request: HttpRequest, conversation: Conversation, transcript: Transcript
) -> dict[str, Any]:
    context = {
        "last_notes": place_notes(request, conversation, transcript),
        "note_url": display.admin_url(request, Conversation, "add_note", conversation.pk),
        "present": colleagues_present(request).filter(conversation=conversation),
        "presence_url": display.admin_url(request, Conversation, "presence", conversation.pk),
    }
    if may_take_over(request):
        context |= saved_replies_context(request, conversation)
    return context | assignment_context(request, conversation)


def desk_token(request: HttpRequest, conversation: Conversation) -> object:
    present = colleagues_present(request).filter(conversation=conversation)
    return (
        conversation.assigned_to_id,
        list(conversation.private_notes.order_by("pk").values_list("pk")),
        list(present.values_list("user", "is_typing")),
    )
