"""Taking a conversation over, writing in it, and handing it back."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Q
from django.http import HttpRequest, HttpResponse, HttpResponseNotAllowed
from django.utils.safestring import SafeString
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...audit import actions
from ...db.transactions import writes
from ...engine.errors import InvalidInput
from ...messaging import UnknownConversation
from ...messaging.contacts.takeover import lock_conversation
from ...models import Conversation
from ..generic import display
from ..generic.actions import Action, Outcome, buttons, report
from ..generic.display import translated

if TYPE_CHECKING:
    from ..generic.model_admin import ThenaAdmin

WITH_STAFF = Q(held_at__isnull=False) | Q(waiting_since__isnull=False)


def may_take_over(request: HttpRequest) -> bool:
    return request.user.has_perm("thena_django.take_over_conversation")


def _locked(perform: Callable[[Conversation, Any], Outcome]) -> Callable[..., Outcome]:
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


def _mark_done(conversation: Conversation, user: Any) -> Outcome:
    if not actions.mark_done(user, conversation):
        return Outcome(False, gettext("Nothing changed: the contact was not waiting."))
    return Outcome(True, gettext("Marked as done. The contact is no longer listed as waiting."))


TAKE_OVER = Action(
    name="take_over",
    permission="take_over",
    label=_("Take over"),
    list_label=_("Take over selected %(verbose_name_plural)s"),
    icon="person",
    explanation=_("The bot goes silent at once, and its replies that have not left are cancelled."),
    perform=_locked(_take_over),
    look="primary",
)
HAND_BACK = Action(
    name="hand_back",
    permission="take_over",
    label=_("Hand back"),
    list_label=_("Hand back selected %(verbose_name_plural)s"),
    icon="agent",
    explanation=_("The bot answers from the contact's next message on, knowing what staff said."),
    perform=_locked(_hand_back),
    applies_to=Q(held_at__isnull=False),
)
MARK_DONE = Action(
    name="mark_done",
    permission="take_over",
    label=_("Mark done"),
    list_label=_("Mark selected %(verbose_name_plural)s as done"),
    icon="tick",
    explanation=_("The contact needs no answer, and is no longer listed as waiting."),
    perform=_locked(_mark_done),
    applies_to=Q(waiting_since__isnull=False),
)


def takeover_buttons(request: HttpRequest, conversation: Conversation) -> SafeString:
    candidates = (
        (TAKE_OVER, conversation.held_by_id != request.user.pk),
        (HAND_BACK, conversation.is_held),
        (MARK_DONE, conversation.waiting_since),
    )
    offered = [action for action, applies in candidates if applies and may_take_over(request)]
    return buttons(request, offered, conversation, str(conversation))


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
    """Send the form's reply unless it is a repeat, and return what to tell the user.

    The form's token changes with each answer, so a repeat of both is the same submission.
    """
    conversation = lock_conversation(row)
    text, token = request.POST.get("message", "").replace("\r\n", "\n"), request.POST.get("token")
    _message, is_new = actions.reply(
        request.user, conversation, text, f"{token} {text}" if token else ""
    )
    if not is_new:
        return gettext("That reply had got through already, so it was not repeated.")
    if conversation.inbox:
        return gettext("Your reply is on its way.")
    return gettext("Your reply is in the chat.")
