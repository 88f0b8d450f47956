"""Chat with any workflow as a chosen contact."""

import secrets
from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...db.transactions import writes
from ...engine.definition.registry import registry
from ...engine.errors import DefinitionError, InvalidInput
from ...execution.client.start import start
from ...models import Approval, Conversation, Message, Run
from ...models.access import visible_to
from ...models.contact_columns import MAX_LENGTH
from ..conversations.transcript import read_transcript
from ..generic import display
from ..generic.actions import button, report
from ..generic.display import translated
from ..generic.pages import PageAdmin
from ..live.changes import ChangeToken, detail_token
from .actions import actions_for
from .approvals import approval_cards
from .gauges import read_gauges
from .timeline import read_timeline
from .workers import stranded_warning

_CONTACT = ("contact_name", "phone_number", "tenant", "data")


class _DataField(forms.JSONField):
    def to_python(self, value: Any) -> Any:
        try:
            return super().to_python(value)
        except (RecursionError, ValueError):  # Too deep, or a number with too many digits.
            raise forms.ValidationError(self.error_messages["invalid"], "invalid") from None

    def bound_data(self, data: Any, initial: Any) -> Any:
        return data  # As it was typed.

    def prepare_value(self, value: Any) -> Any:
        return value


def _optional(label: Any, help_text: Any = "") -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, required=False, max_length=MAX_LENGTH)


class NewChatForm(forms.Form):
    workflow = forms.ChoiceField(
        label=_("Workflow"), choices=lambda: [(name, name) for name in sorted(registry)]
    )
    contact_name = _optional(_("Name"))
    phone_number = _optional(_("Phone"))
    tenant = _optional(_("Tenant"))
    data = _DataField(  # type: ignore[assignment]
        label=_("Data"),
        required=False,
        help_text=_("A JSON object for the workflow's code. The model never sees it."),
        widget=forms.Textarea({"rows": 2, "spellcheck": "false", "placeholder": "{}"}),
    )
    message = forms.CharField(label=_("Message"), widget=forms.Textarea({"rows": 3}))


class PlaygroundAdmin(PageAdmin):
    """The playground's pages.

    A chat has a session of its own, so it never joins the history of a real conversation.
    """

    permission = "thena_django.act_as"

    def get_own_urls(self) -> list[URLPattern]:
        return [
            self.view_path("<slug:chat>/", self.chat_view, "chat"),
            self.socket_path("<slug:chat>/socket/", self.chat_token, "socket"),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        self.require_view_permission(request)
        sent = request.POST if request.method == "POST" else None
        form = NewChatForm(sent, initial=request.GET.dict())
        if form.is_valid():
            chat = secrets.token_hex(6)
            try:
                self._send(request, chat, **form.cleaned_data)
            except (InvalidInput, DefinitionError) as error:
                form.add_error(None, translated(error))
            else:
                return HttpResponseRedirect(display.admin_url(request, self.model, "chat", chat))
        template = "admin/thena_django/playground_new.html"
        return self.render_page(request, template, gettext("Playground"), {"form": form})

    def chat_view(self, request: HttpRequest, chat: str) -> HttpResponse:
        runs = self._runs(request, chat)
        last = runs.latest("pk")
        if request.method == "POST":
            return self._send_next(request, chat, last)
        # The one at work, if a later message is waiting for it.
        run = runs.filter(finished_at=None).order_by("pk").first() or last
        said = Message.objects.filter(run__in=runs).in_order()
        may = request.user.has_perm
        allowed = [each for each in actions_for(run) if may(f"thena_django.{each.name}_run")]
        pending = Approval.objects.filter(run=run, status=Approval.Status.PENDING)
        context = {
            "run": run,
            "run_url": display.page_url(request, Run, run.pk),
            "buttons": [button(request, action, run, str(run)) for action in allowed],
            "stranded": stranded_warning(request.user, runs),
            "approvals": approval_cards(request, pending),
            "transcript": read_transcript(request, said, run.contact_name, runs=runs),
            "timeline": read_timeline(run),
            "gauges": read_gauges(run),
            "socket_url": display.admin_url(request, self.model, "socket", chat),
        }
        title = f"{run.workflow} · {run.contact_name or run.phone_number or gettext('No contact')}"
        return self.render_page(request, "admin/thena_django/playground_chat.html", title, context)

    def chat_token(self, request: HttpRequest, chat: str) -> ChangeToken:
        return detail_token(self._runs(request, chat))

    def _send_next(self, request: HttpRequest, chat: str, last: Run) -> HttpResponse:
        contact = {name: getattr(last, name) for name in _CONTACT}
        try:
            self._send(request, chat, last.workflow, request.POST.get("message", ""), **contact)
        except (InvalidInput, DefinitionError) as error:
            return report(request, messages.ERROR, translated(error), request.path)
        return report(request, messages.SUCCESS, "", request.path)

    @writes
    def _send(
        self, request: HttpRequest, chat: str, workflow: str, message: str, **contact: Any
    ) -> None:
        session_id = _session_id(chat)
        handle = start(workflow, message, session_id=session_id, user=request.user, **contact)
        # The policy can judge only a stored row. Raising takes it back before a worker sees it.
        if not (run := visible_to(request.user, Run.objects.filter(pk=handle.run_id)).first()):
            raise InvalidInput(gettext("You have no access to runs of that tenant or contact."))
        if not run.is_playground:  # Later runs take the mark from their conversation.
            Conversation.objects.filter(runs=run).update(is_playground=True)
            Run.objects.filter(pk=run.pk).update(is_playground=True)
        self.log_addition(request, run, gettext("Started in the playground"))

    def _runs(self, request: HttpRequest, chat: str) -> QuerySet[Run]:
        self.require_view_permission(request)
        own = Run.objects.filter(conversation__session_id=_session_id(chat), user=request.user.pk)
        if not (runs := visible_to(request.user, own)).exists():
            raise Http404(gettext("There is no such chat."))
        return runs


def _session_id(chat: str) -> str:
    return f"playground:{chat}"
