"""The views that change what is in use. Each acts only on what its page had shown."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import (
    Http404,
    HttpRequest,
    HttpResponse,
    HttpResponseNotAllowed,
    HttpResponseRedirect,
)
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy

from ...audit import prompts as audit
from ...engine.errors import InvalidInput
from ...models import PromptVersion
from ...models.contact_columns import MAX_LENGTH
from ...prompts import PromptConflict, live_version
from ...prompts.versions import last_release
from ..generic.forms import posted
from ..generic.model_admin import ThenaAdmin
from .comparison import compare_versions
from .scope import Scope, find_version, has_permission
from .version import code_digest, notices_context

#: In an address, in place of the id of a version to roll back to.
NONE = "none"
_MAX_OFFERED = 8
_MAX_NAMED = 10


class ReasonForm(forms.Form):
    reason = forms.CharField(
        label=gettext_lazy("Reason (optional)"), required=False, max_length=MAX_LENGTH
    )


def publish(admin: ThenaAdmin, request: HttpRequest, object_id: str) -> HttpResponse:
    if not has_permission(request, "publish"):
        raise PermissionDenied
    scope, draft = Scope.with_version(admin, request, object_id)
    scope.require("publish")
    if not draft.is_draft:
        messages.warning(request, _("This version has been published already, and cannot change."))
        return HttpResponseRedirect(scope.url_of(draft))
    # Before what the page shows is read, so that it never vouches for something newer.
    release, conflict = last_release(scope.name, scope.tenant), ""
    if request.method == "POST" and not (conflict := _changed_since_shown(scope, release, draft)):
        try:
            audit.publish(request.user, draft, release)
        except PromptConflict:  # It has changed since it was read just above.
            return publish(admin, request, object_id)
        except InvalidInput as error:
            conflict = str(error)
        else:
            messages.success(request, _("Published. Runs that begin from now on use it."))
            return HttpResponseRedirect(scope.url_of(draft))
    title = _("Publish version %s?") % draft.number
    context = publish_context(scope, draft)
    return _render(admin, scope, "publish", title, context, release, conflict)


def publish_context(scope: Scope, draft: PromptVersion) -> dict[str, Any]:
    in_use = scope.in_use
    is_overtaken = in_use and in_use.published_at and in_use.published_at > draft.created_at
    others = scope.visible.filter(agent=scope.name, is_live=True).exclude(tenant="")
    return notices_context(scope, draft) | {
        "comparison": compare_versions(scope, in_use, draft),
        "overtaken_by": is_overtaken and scope.name_of(in_use),
        "unaffected": [] if scope.tenant else _named(others),
        "cancel_url": scope.url_of(draft),
    }


def _named(versions: QuerySet[PromptVersion]) -> list[str]:
    tenants = list(versions.order_by("tenant").values_list("tenant", flat=True)[: _MAX_NAMED + 1])
    return tenants[:_MAX_NAMED] + ["…"] * len(tenants[_MAX_NAMED:])


def _changed_since_shown(scope: Scope, release: int, draft: PromptVersion | None = None) -> str:
    sent = scope.request.POST
    if sent.get("release") != str(release):
        return _("Someone published or rolled back after you opened this page.")
    if draft and sent.get("revision") != str(draft.revision):
        return _("Someone edited the draft after you opened it.")
    if draft and sent.get("code") != code_digest(scope):
        return _("The code's prompt changed after you opened this page.")
    return ""


def roll_back(admin: ThenaAdmin, request: HttpRequest) -> HttpResponse:
    if not has_permission(request, "roll_back"):
        raise PermissionDenied
    scope = Scope.asked_for(admin, request)
    scope.require("roll_back")
    release, conflict = last_release(scope.name, scope.tenant), ""
    target = _target(scope)
    # A tenant that has no version of its own gets the site's.
    result = target or (live_version(scope.name) if scope.tenant else None)
    if target == scope.live:
        messages.warning(request, _("In use already: %s.") % scope.name_of(result))
        return HttpResponseRedirect(scope.url("versions"))
    form = ReasonForm(posted(request))
    if form.is_valid() and not (conflict := _changed_since_shown(scope, release)):
        try:
            audit.roll_back(request.user, scope.live, target, release, form.cleaned_data["reason"])
        except PromptConflict:  # It has changed since it was read just above.
            return roll_back(admin, request)
        messages.success(request, _("Rolled back. In use now: %s.") % scope.name_of(result))
        return HttpResponseRedirect(scope.url("versions"))
    context = (notices_context(scope, target) if target else {}) | {
        "form": form,
        "comparison": compare_versions(scope, scope.in_use, result),
        "targets": _targets(scope, target),
        "action": _url_to(scope, target),
        "cancel_url": scope.url("versions"),
    }
    return _render(admin, scope, "roll_back", _("Roll back?"), context, release, conflict)


def _target(scope: Scope) -> PromptVersion | None:
    if not (asked := scope.request.GET.get("to")):
        return scope.live.previous if scope.live else None
    found = find_version(scope.versions.exclude(published_at=None), asked)
    if found is None and asked != NONE:
        raise Http404(_("There is no such %s.") % PromptVersion._meta.verbose_name)
    return found


def _targets(scope: Scope, chosen: PromptVersion | None) -> list[tuple[str, str, bool]]:
    """Return the latest choices. Each older version's own page has a button."""
    earlier = scope.versions.exclude(published_at=None).filter(is_live=False)
    latest = earlier.defer("text", "base_text")[:_MAX_OFFERED]
    offered = dict.fromkeys([*latest, chosen, *([None] if scope.live else [])])
    return [(_url_to(scope, each), _label(scope, each), each == chosen) for each in offered]


def _url_to(scope: Scope, target: PromptVersion | None) -> str:
    return scope.url("roll_back", to=target.pk if target else NONE)


def _label(scope: Scope, target: PromptVersion | None) -> str:
    name = scope.name_of_target(target)
    return f"{name}: {target.note}" if target and target.note else name


def _render(
    admin: ThenaAdmin,
    scope: Scope,
    page: str,
    title: str,
    context: dict[str, Any],
    release: int,
    conflict: str,
) -> HttpResponse:
    shown = {"scope": scope, "release": str(release), "code_digest": code_digest(scope)}
    template = f"admin/thena_django/prompts/{page}.html"
    own = context | shown | {"conflict": conflict}
    response = admin.render_page(scope.request, template, title, own)
    response.status_code = 409 if conflict else 200
    return response


def review(admin: ThenaAdmin, request: HttpRequest, object_id: str) -> HttpResponse:
    """Keep a version although the code's prompt has changed, and stop saying so."""
    if not has_permission(request, "publish"):
        raise PermissionDenied
    if request.method != "POST":
        return HttpResponseNotAllowed(["POST"])
    scope, version = Scope.with_version(admin, request, object_id)
    scope.require("publish")
    if request.POST.get("code") != code_digest(scope):
        messages.warning(request, _("The code's prompt changed after you opened this page."))
    elif version.base_text != scope.base_text:
        audit.mark_reviewed(request.user, version, scope.base_text)
        messages.success(request, _("The version stays as it is."))
    return HttpResponseRedirect(scope.url_of(version))
