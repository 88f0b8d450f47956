"""Chat with any workflow as a chosen contact."""

import hashlib
import json
import secrets
from functools import partial
from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django.contrib import messages
from django.db.models import QuerySet
from django.http import (
    Http404,
    HttpRequest,
    HttpResponse,
    HttpResponseNotAllowed,
    HttpResponseRedirect,
)
from django.shortcuts import get_object_or_404
from django.urls import URLPattern
from django.utils.translation import gettext

from ...db.transactions import writes
from ...engine.errors import DefinitionError, InvalidInput
from ...execution.intake.enqueue import accept
from ...execution.intake.request import RunOptions, read_request
from ...models import Approval, Conversation, Message, Run, Status
from ...models.access import visible_to
from ..approvals.cards import approval_cards
from ..conversations.takeover import HAND_BACK
from ..conversations.transcript import read_transcript
from ..generic import display
from ..generic.actions import Action, act_and_report, button, reason_button, report
from ..generic.display import translated
from ..generic.pages import PageAdmin
from ..live.changes import ChangeToken, detail_token
from .actions import ABORT, RETRY, STOP, WAKE, actions_for
from .gauges import read_gauges
from .playground_form import NewChatForm
from .timeline import read_timeline
from .waits import describe_waits
from .workers import stranded_warning

_CONTACT = ("contact_name", "phone_number", "tenant", "data")
_PREFIX = "playground:"
#: What whoever plays a chat may do to it, with no other permission. Tools are real, so not Approve.
_OWN_ACTIONS = (STOP, ABORT, WAKE, HAND_BACK)
_LISTED_CHATS = 10


class PlaygroundAdmin(PageAdmin):
    """The playground's pages.

    A chat has a session of its own, so it never joins the history of a real conversation.
    """

    permission = "thena_django.act_as"

    def get_own_urls(self) -> list[URLPattern]:
        return [
            self.view_path("<slug:chat>/", self.chat_view, "chat"),
            self.socket_path("<slug:chat>/socket/", self.chat_token, "socket"),
            *(
                self.view_path(
                    f"<slug:chat>/<uuid:run_id>/{each.name}/", partial(self._act, each), each.name
                )
                for each in _OWN_ACTIONS
            ),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        self.require_view_permission(request)
        sent = request.POST if request.method == "POST" else None
        form = NewChatForm(request.user, sent, initial=request.GET.dict())
        if form.is_valid():
            values = form.cleaned_data.copy()
            key = _submission_key(request, values.pop("token"), values)
            chat = key[:12]  # So that a repeat finds the chat that the first began.
            try:
                self._send(request, chat, key, **values)
            except (InvalidInput, DefinitionError) as error:
                form.add_error(None, translated(error))
            else:
                return HttpResponseRedirect(display.admin_url(request, self.model, "chat", chat))
        context = {"form": form, "chats": self._latest_chats(request)}
        template = "admin/thena_django/playground_new.html"
        return self.render_page(request, template, gettext("Playground"), context)

    def chat_view(self, request: HttpRequest, chat: str) -> HttpResponse:
        runs = self._runs(request, chat)
        last = runs.latest("pk")
        if request.method == "POST":
            return self._send_next(request, chat, last)
        # The one at work, if a later message is waiting for it; or else one that sleeps.
        unfinished = runs.filter(finished_at=None).order_by("pk")
        in_line = unfinished.exclude(status=Status.WAITING, exchange=None)
        run = in_line.first() or unfinished.first() or last
        said = visible_to(request.user, Message.objects.filter(conversation=run.conversation_id))
        pending = Approval.objects.filter(run=run, status=Approval.Status.PENDING)
        offered = actions_for(run)
        if not request.user.has_perm("thena_django.retry_run"):
            offered = [each for each in offered if each is not RETRY]
        buttons = [self._button(request, each, chat, run) for each in offered]
        context = {
            "run": run,
            "run_url": display.page_url(request, Run, run.pk),
            "buttons": [*buttons, reason_button(str(run))] if ABORT in offered else buttons,
            "hand_back": self._button(request, HAND_BACK, chat, run),
            "new_chat_query": urlencode({"workflow": run.workflow, "tenant": run.tenant}),
            "token": secrets.token_hex(16),
            "is_stalled": display.is_stalled(run),
            "stranded": stranded_warning(request.user, runs),
            "approvals": approval_cards(request, pending),
            "transcript": read_transcript(request, said.in_order(), run.contact_name, runs=runs),
            "timeline": read_timeline(run),
            "waits": describe_waits(run),
            "gauges": read_gauges(run),
            "socket_url": display.admin_url(request, self.model, "socket", chat),
        }
        title = f"{run.workflow} · {run.contact_name or run.phone_number or gettext('No contact')}"
        return self.render_page(request, "admin/thena_django/playground_chat.html", title, context)

    def chat_token(self, request: HttpRequest, chat: str) -> ChangeToken:
        own = Conversation.objects.filter(session_id=_PREFIX + chat)
        return detail_token(
            self._runs(request, chat), list(own.values_list("last_number", "held_at"))
        )

    def _button(self, request: HttpRequest, action: Action, chat: str, run: Run) -> str:
        url = display.admin_url(request, self.model, action.name, chat, run.pk)
        return button(request, action, run, str(run), url=url)

    def _act(self, action: Action, request: HttpRequest, chat: str, run_id: UUID) -> HttpResponse:
        run = get_object_or_404(self._runs(request, chat), pk=run_id)
        if request.method != "POST":
            return HttpResponseNotAllowed(["POST"])
        row = run.conversation if action is HAND_BACK else run
        page = display.admin_url(request, self.model, "chat", chat)
        return act_and_report(action, request, row, run.contact_name or str(run), page)

    def _send_next(self, request: HttpRequest, chat: str, last: Run) -> HttpResponse:
        contact = {name: getattr(last, name) for name in _CONTACT}
        message = request.POST.get("message", "")
        key = _submission_key(request, request.POST.get("token", ""), message)
        try:
            self._send(request, chat, key, last.workflow, message, **contact)
        except (InvalidInput, DefinitionError) as error:
            return report(request, messages.ERROR, translated(error), request.path)
        return report(request, messages.SUCCESS, "", request.path)

    @writes
    def _send(
        self, request: HttpRequest, chat: str, key: str, workflow: str, message: str, **contact: Any
    ) -> None:
        options = RunOptions(session_id=_PREFIX + chat, user=request.user, idempotency_key=key)
        options.update(contact)  # type: ignore[typeddict-item]
        if (accepted := accept(read_request(workflow, message, options))).is_repeat:
            return
        # The policy can judge only a stored row. Raising takes it back before a worker sees it.
        if not (run := visible_to(request.user, Run.objects.filter(pk=accepted.run_id)).first()):
            raise InvalidInput(gettext("You have no access to runs of that tenant or contact."))
        if not run.is_playground:  # Later runs take the mark from their conversation.
            Conversation.objects.filter(runs=run).update(is_playground=True)
            Run.objects.filter(pk=run.pk).update(is_playground=True)
        self.log_addition(request, run, gettext("Started in the playground"))

    def _runs(self, request: HttpRequest, chat: str) -> QuerySet[Run]:
        self.require_view_permission(request)
        own = Run.objects.filter(conversation__session_id=_PREFIX + chat, user=request.user.pk)
        if not (runs := visible_to(request.user, own)).exists():
            raise Http404(gettext("There is no such chat."))
        return runs

    def _latest_chats(self, request: HttpRequest) -> list[tuple[Run, str]]:
        """Return the first run and the address of each of the user's latest chats."""
        own = Run.objects.filter(user=request.user.pk, is_playground=True, number=1)
        runs = visible_to(request.user, own).only(
            "workflow", "session_id", "created_at", *_CONTACT[:3]
        )
        return [
            (run, display.admin_url(request, self.model, "chat", run.session_id[len(_PREFIX) :]))
            for run in runs.order_by("-created_at")[:_LISTED_CHATS]
        ]


def _submission_key(request: HttpRequest, token: str, sent: object) -> str:
    """Return a key that only a repeat of the same submission shares."""
    parts = [str(request.user.pk), token or secrets.token_hex(), sent]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
