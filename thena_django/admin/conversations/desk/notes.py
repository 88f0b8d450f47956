"""Private notes, which staff read between a conversation's messages."""

from dataclasses import dataclass
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.utils.translation import gettext as _

from ....audit import teamwork
from ....engine.errors import InvalidInput
from ....models import Conversation, PrivateNote
from ...generic import display
from ...generic.actions import report
from ...generic.model_admin import ThenaAdmin
from ..takeover import may_take_over, read_composer
from ..transcript import MAX_MESSAGES, Transcript


@dataclass(frozen=True)
class ShownNote:
    note: PrivateNote
    #: "" unless the reader may delete it.
    delete_url: str


def place_notes(
    request: HttpRequest, conversation: Conversation, transcript: Transcript
) -> list[ShownNote]:
    """Give each row the notes written just before it, and return those that follow the last."""
    latest = conversation.private_notes.select_related("author").order_by("-pk")[:MAX_MESSAGES]
    left = [ShownNote(note, _delete_url(request, note)) for note in latest]
    for row in transcript.rows:
        while left and left[-1].note.created_at <= row.message.created_at:
            row.private_notes.append(left.pop())
    return left[::-1]


def _delete_url(request: HttpRequest, note: PrivateNote) -> str:
    is_own = note.author_id == request.user.pk
    if may_take_over(request) and (is_own or _may_delete_any(request)):
        return display.admin_url(
            request, Conversation, "delete_note", note.conversation_id, note.pk
        )
    return ""


def _may_delete_any(request: HttpRequest) -> bool:
    return request.user.has_perm("thena_django.delete_conversation")


def add_note_view(model_admin: ThenaAdmin, request: HttpRequest, object_id: str) -> HttpResponse:
    conversation, page = _open(model_admin, request, object_id)
    if request.method != "POST":
        return HttpResponseNotAllowed(["POST"])
    try:
        is_new = teamwork.add_private_note(request.user, conversation, *read_composer(request))
    except InvalidInput as error:
        return report(request, messages.ERROR, _("Not saved. %s") % display.translated(error), page)
    text = _("Your note was saved.") if is_new else _("This form had been sent already.")
    return report(request, messages.SUCCESS, text, page)


def delete_note_view(
    model_admin: ThenaAdmin, request: HttpRequest, object_id: str, note_id: int
) -> HttpResponse:
    conversation, page = _open(model_admin, request, object_id)
    if request.method != "POST":
        return HttpResponseNotAllowed(["POST"])
    note = conversation.private_notes.filter(pk=note_id).first()
    if note and not _delete_url(request, note):
        raise PermissionDenied
    if note and teamwork.delete_private_note(request.user, note):
        return report(request, messages.SUCCESS, _("The note was deleted."), page)
    return report(request, messages.WARNING, _("It no longer exists."), page)


def _open(model_admin: ThenaAdmin, request: HttpRequest, object_id: str) -> tuple[Any, str]:
    """Return the conversation and the address of its page."""
    if not may_take_over(request):
        raise PermissionDenied
    conversation = model_admin.get_object(request, object_id)
    return conversation, display.admin_url(request, Conversation, "change", conversation.pk)
