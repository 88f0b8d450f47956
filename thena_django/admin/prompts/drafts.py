"""The views that write, edit and delete a draft."""

from dataclasses import replace
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext as _

from ...audit import prompts as audit
from ...engine.definition.agent import Agent
from ...models import PromptVersion
from ...models.access import is_restricted
from ...prompts import PromptConflict
from ...prompts.placeholders import as_placeholders, known_placeholders, template_code
from ..generic.choices import allowed_providers, known_tenants
from ..generic.display import admin_url
from ..generic.forms import AlreadySubmitted, acting_once, posted
from ..generic.model_admin import ThenaAdmin
from .comparison import code_change, compare_versions
from .form import DraftForm, content_of
from .problems import has_code_changed
from .scope import Scope, has_permission, own_tenants
from .version import version_or_code


def add_draft(admin: ThenaAdmin, request: HttpRequest) -> HttpResponse:
    if not has_permission(request, "draft"):
        raise PermissionDenied
    scope, asked = Scope.asked_for(admin, request), request.GET.get("source")
    if is_restricted(request.user) and len(tenants := own_tenants(request)) == 1:
        scope = replace(scope, tenant=tenants.pop())  # To start from its version, if it has one.
    source = version_or_code(scope, asked) if asked else scope.in_use
    form = _new_form(scope, source, posted(request))
    if not form.is_valid():
        return _render(admin, scope, form, _("New draft"), source)
    try:
        with acting_once(request):
            tenant = form.cleaned_data["tenant"]
            draft = audit.create_draft(request.user, scope.name, tenant, source, **form.content)
    except AlreadySubmitted:
        messages.warning(request, _("This form had been sent already."))
        return HttpResponseRedirect(admin_url(request, PromptVersion, "changelist"))
    return _saved(scope, draft)


def _new_form(scope: Scope, source: PromptVersion | None, data: Any) -> DraftForm:
    initial = {"tenant": scope.tenant, "text": scope.text_of(source), "note": ""}
    initial["provider"] = source.provider if source else ""
    providers, tenants = allowed_providers(scope.request), _tenants_to_offer(scope)
    return DraftForm(data, _agent_of(scope), initial, providers, tenants)


def _tenants_to_offer(scope: Scope) -> set[str]:
    if not is_restricted(scope.request.user):
        with_versions = scope.visible.order_by().values_list("tenant", flat=True).distinct()
        return {*known_tenants(scope.request), *with_versions, scope.tenant}
    if not (tenants := own_tenants(scope.request)):
        raise PermissionDenied
    return tenants


def _agent_of(scope: Scope) -> type[Agent]:
    if scope.agent is None:
        raise Http404(_("There is no such %s.") % _("agent"))
    return scope.agent


def edit_draft(admin: ThenaAdmin, request: HttpRequest, object_id: str) -> HttpResponse:
    if not has_permission(request, "draft"):
        raise PermissionDenied
    try:
        scope, draft = Scope.with_version(admin, request, object_id)
    except Http404:
        if request.method != "POST":
            raise
        return _offer_as_new(admin, Scope.asked_for(admin, request))
    scope.require("draft")
    if not draft.is_draft and request.method == "POST":
        return _offer_as_new(admin, scope)
    if not draft.is_draft:
        return HttpResponseRedirect(scope.url("add", source=draft.pk))
    form = DraftForm(
        posted(request), _agent_of(scope), content_of(draft), allowed_providers(request)
    )
    if form.is_valid():
        try:
            if form.content != content_of(draft):
                audit.edit_draft(request.user, draft, **form.content)
        except PromptConflict:  # It has changed since it was read just above.
            return edit_draft(admin, request, object_id)
        return _saved(scope, draft)
    # The address names the agent and tenant, for a new draft should this one be deleted meanwhile.
    action = f"{request.path}?{scope.query()}"
    more = {"action": action, "cancel_url": scope.url_of(draft), "draft": draft}
    response = _render(admin, scope, form, _("Edit version %s") % draft.number, draft, **more)
    response.status_code = 409 if form.has_conflict else 200
    return response


def _offer_as_new(admin: ThenaAdmin, scope: Scope) -> HttpResponse:
    """Answer the edit of a draft that was published or deleted, and keep what was typed."""
    data = scope.request.POST.copy()
    data["tenant"] = scope.tenant
    data.pop("version", None)  # It is of the draft that has gone.
    form = _new_form(scope, scope.in_use, data)
    form.full_clean()
    more = {"action": scope.url("add"), "is_gone": True}
    response = _render(admin, scope, form, _("New draft"), None, **more)
    response.status_code = 409
    return response


def _saved(scope: Scope, draft: PromptVersion) -> HttpResponse:
    messages.success(scope.request, _("The draft was saved. Nobody gets it until it is published."))
    return HttpResponseRedirect(scope.url_of(draft))


def _render(
    admin: ThenaAdmin,
    scope: Scope,
    form: DraftForm,
    title: str,
    source: PromptVersion | None,
    **more: Any,
) -> HttpResponse:
    has_template = bool(form.agent.prompt_template)
    context = {
        "scope": scope,
        "form": form,
        "code_change": source and has_code_changed(scope, source) and code_change(scope, source),
        "placeholders": as_placeholders(known_placeholders(form.agent)),
        "template_code": template_code(form.initial.get("text", "")) if has_template else [],
        "cancel_url": scope.url("versions"),
    }
    template = "admin/thena_django/prompts/draft.html"
    return admin.render_page(scope.request, template, title, context | more)


def delete_draft(admin: ThenaAdmin, request: HttpRequest, object_id: str) -> HttpResponse:
    if not has_permission(request, "draft"):
        raise PermissionDenied
    scope, draft = Scope.with_version(admin, request, object_id)
    scope.require("draft")
    if not draft.is_draft:
        messages.warning(request, _("This version has been published already, and cannot change."))
        return HttpResponseRedirect(scope.url_of(draft))
    is_stale = request.method == "POST" and request.POST.get("revision") != str(draft.revision)
    if request.method == "POST" and not is_stale:
        try:
            audit.delete_draft(request.user, draft)
        except PromptConflict:
            return delete_draft(admin, request, object_id)
        messages.success(request, _("The draft was deleted."))
        return HttpResponseRedirect(admin_url(request, PromptVersion, "changelist"))
    context = {
        "scope": scope,
        "version": draft,
        "comparison": compare_versions(scope, scope.in_use, draft),
        "conflict": is_stale and _("Someone edited the draft after you opened it."),
        "cancel_url": scope.url_of(draft),
    }
    template = "admin/thena_django/prompts/delete.html"
    response = admin.render_page(request, template, _("Delete this draft?"), context)
    response.status_code = 409 if is_stale else 200
    return response
