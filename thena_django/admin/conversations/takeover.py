"""Taking a conversation over, writing in it, and handing it back."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from django.contrib import messages
from django.core.exceptions import BadRequest, PermissionDenied
from django.db.models import Q
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed, QueryDict
from django.utils.safestring import SafeString
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...audit import actions
from ...db.transactions import writes
from ...engine.errors import InvalidInput
from ...messaging import UnknownConversation
from ...messaging.contacts.takeover import lock_conversation
from ...models import Conversation, Message
from ..generic import display
from ..generic.actions import Action, Outcome, act_on_one, button, buttons, report
from ..generic.display import translated

if TYPE_CHECKING:
    from ..generic.model_admin import ThenaAdmin

WITH_STAFF = Q(held_at__isnull=False) | Q(waiting_since__isnull=False)


def may_take_over(request: HttpRequest) -> bool:
    return request.user.has_perm("thena_django.take_over_conversation")


def locked(perform: Callable[[Conversation, Any], Outcome]) -> Callable[..., Outcome]:
    """Make an action's `perform` of a function that takes the locked conversation and the user."""

    def under_lock(row: Conversation, reason: str, user: Any) -> Outcome:
        try:
            return perform(lock_conversation(row), user)
        except UnknownConversation:
            return Outcome(False, gettext("It no longer exists."))

    return under_lock


def _take_over(conversation: Conversation, user: Any) -> Outcome:
    colleague = conversation.held_by
    if not actions.take_over(user, conversation):
        return Outcome(False, gettext("Nothing changed: you had it already."))
    if colleague:
        return Outcome(True, gettext("You took over from %s.") % colleague)
    return Outcome(True, gettext("You took over. The bot is silent until you hand back."))


def _hand_back(conversation: Conversation, user: Any) -> Outcome:
    if not actions.hand_back(user, conversation):
        return Outcome(False, gettext("Nothing changed: the bot had it already."))
    if conversation.waiting_since:
        return Outcome(True, gettext("Handed back. The contact still waits for an answer."))
    return Outcome(True, gettext("Handed back. The bot answers the next message."))


def _mark_done(conversation: Conversation, user: Any, last_seen: int | None = None) -> Outcome:
    if not conversation.waiting_since:
        return Outcome(False, gettext("Nothing changed: the contact was not waiting."))
    if not actions.mark_done(user, conversation, last_seen):
        return Outcome(False, gettext("Nothing changed: the contact has just written again."))
    return Outcome(True, gettext("Marked as done. The contact is no longer listed as waiting."))


TAKE_OVER = Action(
    name="take_over",
    permission="take_over",
    label=_("Take over"),
    list_label=_("Take over selected %(verbose_name_plural)s"),
    icon="person",
    explanation=_("The bot goes silent at once, and its replies that have not left are cancelled."),
    perform=locked(_take_over),
    look="primary",
)
HAND_BACK = Action(
    name="hand_back",
    permission="take_over",
    label=_("Hand back"),
    list_label=_("Hand back selected %(verbose_name_plural)s"),
    icon="agent",
    explanation=_("The bot answers from the contact's next message on, knowing what staff said."),
    perform=locked(_hand_back),
    applies_to=Q(held_at__isnull=False),
)
MARK_DONE = Action(
    name="mark_done",
    permission="take_over",
    label=_("Mark done"),
    list_label=_("Mark selected %(verbose_name_plural)s as done"),
    icon="tick",
    explanation=_("The contact needs no answer, and is no longer listed as waiting."),
    perform=locked(_mark_done),
    applies_to=Q(waiting_since__isnull=False),
)


def takeover_buttons(request: HttpRequest, conversation: Conversation, seen: int) -> SafeString:
    """Render the buttons of a page whose latest message from the contact has the id `seen`."""
    if not may_take_over(request):
        return SafeString()
    candidates = (
        (TAKE_OVER, conversation.held_by_id != request.user.pk),
        (HAND_BACK, conversation.is_held),
    )
    offered = [action for action, applies in candidates if applies]
    found = buttons(request, offered, conversation, str(conversation))
    if not conversation.waiting_since:
        return found
    url = display.admin_url(request, Conversation, MARK_DONE.name, conversation.pk)
    url = f"{url}?last_seen={seen}"
    return found + button(request, MARK_DONE, conversation, str(conversation), url=url)


def mark_done_view(model_admin: "ThenaAdmin", request: HttpRequest, object_id: str) -> HttpResponse:
    """Mark done only as far as the page had shown."""
    perform = locked(partial(_mark_done, last_seen=read_last_seen(request.GET)))
    return act_on_one(model_admin, replace(MARK_DONE, perform=perform), request, object_id)


def read_last_seen(values: QueryDict) -> int | None:
    if (given := values.get("last_seen")) is None:
        return None
    if not re.fullmatch(r"[0-9]{1,18}", given):
        raise BadRequest("last_seen must be the id of a message.")
    return int(given)


def read_composer(request: HttpRequest) -> tuple[str, str]:
    """Return the text of the reply box or the note box, and the key that tells a repeat.

    The form's token changes with each answer, so a repeat of both is the same submission.
    """
    text, token = request.POST.get("message", "").replace("\r\n", "\n"), request.POST.get("token")
    return text, f"{token} {text}" if token else ""


def reply_view(model_admin: "ThenaAdmin", request: HttpRequest, object_id: str) -> HttpResponse:
    if not may_take_over(request):
        raise PermissionDenied
    if request.method != "POST":
        return HttpResponseNotAllowed(["POST"])
    conversation = model_admin.get_object(request, object_id)
    page = display.admin_url(request, Conversation, "change", conversation.pk)
    try:
        outcome = _reply_once(request, conversation)
    except InvalidInput as error:
        return report(request, messages.ERROR, gettext("Not sent. %s") % translated(error), page)
    return report(request, messages.SUCCESS, outcome, page)


@writes
def _reply_once(request: HttpRequest, row: Conversation) -> str:
    """Send the form's reply unless it is a repeat, and return what to tell the user."""
    conversation, (text, key) = lock_conversation(row), read_composer(request)
    last_seen = read_last_seen(request.POST)
    return describe_reply(*actions.reply(request.user, conversation, text, key, last_seen))


def describe_reply(message: Message, is_new: bool) -> str:
    """Return what to tell the writer of a reply that has just been stored."""
    if not is_new:
        return gettext("That reply had got through already, so it was not repeated.")
    conversation = Conversation.objects.get(messages=message)
    if conversation.waiting_since and conversation.asked_number == message.exchange:
        return gettext("The contact wrote just before your reply, so they still wait.")
    if conversation.inbox:
        return gettext("Your reply is on its way.")
    return gettext("Your reply is in the chat.")
