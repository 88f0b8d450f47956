"""The page on which staff send files, buttons, a list or an approved template."""

import json
import secrets
from typing import TYPE_CHECKING, Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import Max
from django.http import Http404, HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.translation import gettext as _

from ...audit import actions
from ...conf.messaging import TemplateSettings
from ...engine.errors import InvalidInput
from ...models import Conversation, InboundMessage
from ...transports.inboxes import Inbox, fault_of, get_inbox
from ..generic import display
from ..generic.actions import report
from .compose_forms import ComposeForm, RichReplyForm, TemplateForm
from .takeover import describe_reply, may_take_over, read_last_seen

if TYPE_CHECKING:
    from ..generic.model_admin import ThenaAdmin


def compose_links(
    request: HttpRequest, conversation: Conversation, last_seen: int
) -> dict[str, Any]:
    """Return the links that lead here, from a page that has shown the chat up to `last_seen`."""
    if not ((inbox := _inbox_of(conversation)) and may_take_over(request)):
        return {}
    url = display.admin_url(request, Conversation, "compose", conversation.pk)
    url = f"{url}?last_seen={last_seen}"
    return {
        "compose_url": url,
        "template_url": f"{url}&template=0" if _templates_of(inbox) else "",
        "closed_after_hours": _closed_after_hours(inbox, conversation),
    }


def compose_view(model_admin: "ThenaAdmin", request: HttpRequest, object_id: str) -> HttpResponse:
    if not may_take_over(request):
        raise PermissionDenied
    conversation = model_admin.get_object(request, object_id)
    if (inbox := _inbox_of(conversation)) is None:
        raise Http404("This conversation is in no inbox.")
    templates = {str(number): each for number, each in enumerate(_templates_of(inbox))}
    if (chosen := request.GET.get("template")) is not None and chosen not in templates:
        raise Http404("The inbox has no such template.")
    given = (request.POST, request.FILES) if request.method == "POST" else ()
    template = templates.get(chosen or "")
    form = TemplateForm(template, *given) if template else RichReplyForm(inbox.transport, *given)
    if (last_seen := read_last_seen(request.GET)) is None:
        last_seen = conversation.messages.aggregate(latest=Max("pk", default=0))["latest"]
    form.initial["last_seen"] = last_seen
    page = display.admin_url(request, Conversation, "change", conversation.pk)
    if form.is_valid() and (outcome := _send(request, conversation, form)):
        return report(request, messages.SUCCESS, outcome, page)
    context = {
        "conversation": conversation,
        "conversation_url": page,
        "form": form,
        "token": request.POST.get("token") or secrets.token_hex(16),
        "templates": templates,
        "chosen": chosen,
        "template": template,
    } | compose_links(request, conversation, last_seen)
    title = _("Write to %s") % conversation
    return model_admin.render_page(request, "admin/thena_django/compose.html", title, context)


def _send(request: HttpRequest, conversation: Conversation, form: ComposeForm) -> str:
    """Send the form's message and say so, or else add an error to the form and return ""."""
    fields = [(name, request.POST.get(name)) for name in ("token", *form.fields)]
    files = [(each.name, each.size) for _field, given in request.FILES.lists() for each in given]
    # With the content, so that a page to which the user went back can send something else.
    key = json.dumps([request.GET.get("template"), fields, files])
    try:
        message = form.message() | {"last_seen": form.cleaned_data["last_seen"]}
        return describe_reply(*actions.reply(request.user, conversation, key=key, **message))
    except InvalidInput as error:
        form.add_error(None, _("Not sent. %s") % display.translated(error))
        return ""


def _inbox_of(conversation: Conversation) -> Inbox | None:
    name = conversation.inbox
    return get_inbox(name) if name and not fault_of(name) else None


def _templates_of(inbox: Inbox) -> list[TemplateSettings]:
    return inbox.settings.TEMPLATES if inbox.transport.has_templates else []


def _closed_after_hours(inbox: Inbox, conversation: Conversation) -> int:
    """Return the length of the service's window for replies if it is over, and otherwise 0."""
    window, wrote_at = inbox.transport.reply_window, conversation.contact_wrote_at
    if window is None or (wrote_at and timezone.now() - wrote_at <= window):
        return 0
    is_arriving = InboundMessage.objects.unfinished().filter(conversation=conversation).exists()
    return 0 if is_arriving else max(1, round(window.total_seconds() / 3600))
