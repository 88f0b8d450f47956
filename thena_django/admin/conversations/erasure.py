"""The page that erases or exports one person's data, and what a deletion says of it."""

from dataclasses import replace
from typing import Any

from django import forms
from django.contrib import messages
from django.contrib.auth import get_user_model
from django.core.exceptions import ObjectDoesNotExist, PermissionDenied
from django.db.models import ProtectedError, RestrictedError
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.template.loader import render_to_string
from django.utils.text import capfirst
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...audit import actions
from ...conf import get_settings
from ...execution.retention.delete import cases_of, list_cascade
from ...execution.retention.person import Holdings, Person, find_holdings
from ...models import ChatVisitor, Conversation, EvalCase, InboundMessage, ReplayResult, Run
from ...models.access import is_restricted
from ...models.contact_columns import MAX_LENGTH, phone_key
from ..generic import display
from ..generic.choices import known_tenants, label_tenants
from ..generic.forms import posted
from ..generic.model_admin import ThenaAdmin

_LISTED = 50
_TO_ERASE = ("view_conversation", "delete_conversation", "delete_run")
#: An export shows no more than the pages would.
_TO_EXPORT = (
    *("view_conversation", "view_run", "view_run_data"),
    *("view_attachment", "view_inboundmessage", "view_memoryentry", "view_notice"),
)
#: These are needed only if the person has such rows.
_TO_EXPORT_ROWS = {EvalCase: "view_evalcase", ReplayResult: "view_replay"}
#: Begins a tenant in the form, as "" is a tenant too.
_ONLY = "="


def may_erase(request: HttpRequest) -> bool:
    return request.user.has_perms([f"thena_django.{name}" for name in _TO_ERASE])


def may_export(request: HttpRequest) -> bool:
    return request.user.has_perms([f"thena_django.{name}" for name in _TO_EXPORT])


def person_url(request: HttpRequest, conversation: Conversation | None = None) -> str:
    """Return the page of a conversation's person or the empty one, or "" if it is not allowed."""
    if not (may_erase(request) or may_export(request)):
        return ""
    if conversation is None:
        return display.admin_url(request, Conversation, "find_person")
    return display.admin_url(request, Conversation, "person", conversation.pk)


class PersonForm(forms.Form):
    phone_number = forms.CharField(
        label=_("Phone"),
        required=False,
        max_length=MAX_LENGTH,
        help_text=_("With its country code."),
    )
    session_id = forms.CharField(
        label=_("Session"), required=False, max_length=MAX_LENGTH, strip=False
    )
    user = forms.CharField(label=_("User"), required=False, max_length=MAX_LENGTH)
    person_id = forms.CharField(
        label=_("Id in the web chat"), required=False, max_length=MAX_LENGTH, strip=False
    )
    tenant = forms.ChoiceField(label=_("Tenant"), required=False)

    def __init__(self, data: Any, request: HttpRequest) -> None:
        super().__init__(data)
        if not (get_settings().CHATS or (data or {}).get("person_id")):
            del self.fields["person_id"]
        tenants = [(_ONLY + name, label) for name, label in label_tenants(known_tenants(request))]
        # The chosen one may have gone with the person's last row.
        if (chosen := (data or {}).get("tenant", "")).startswith(_ONLY):
            tenants = [*({chosen: chosen.removeprefix(_ONLY)} | dict(tenants)).items()]
        field: Any = self.fields["tenant"]
        field.choices = [("", gettext("Every tenant")), *sorted(tenants)]

    def clean_phone_number(self) -> str:
        if (phone := self.cleaned_data["phone_number"]) and not phone_key(phone):
            raise forms.ValidationError(gettext("A phone needs digits."))
        return str(phone)

    def clean_user(self) -> Any:
        if not (name := self.cleaned_data["user"]):
            return None
        try:
            return get_user_model()._default_manager.get_by_natural_key(name)
        except (ObjectDoesNotExist, ValueError):
            raise forms.ValidationError(gettext("No user has that username.")) from None

    def clean_tenant(self) -> str | None:
        chosen = self.cleaned_data["tenant"]
        return chosen.removeprefix(_ONLY) if chosen else None

    def clean(self) -> None:
        names = ("phone_number", "session_id", "user", "person_id")
        if not self.errors and not any(map(self.cleaned_data.get, names)):
            raise forms.ValidationError(gettext("Give a phone, a session or a user."))


def person_view(
    model_admin: ThenaAdmin, request: HttpRequest, object_id: str | None = None
) -> HttpResponse:
    """Show what is stored about a person, and erase or export it.

    The form is posted, so that no phone gets into an address, and from there into a server's log.
    """
    if not (may_erase(request) or may_export(request)):
        raise PermissionDenied
    data = posted(request)
    if data is None and object_id is not None:
        data = _as_form_data(_person_of(model_admin.get_object(request, object_id)))
    form = PersonForm(data, request)
    context: dict[str, Any] = {"form": form, "form_url": person_url(request)}
    if form.is_valid():
        person = Person(**form.cleaned_data)
        if "export" in request.POST and (file := _export(request, person)):
            return file
        if "erase" in request.POST and (done := _erase(request, person)):
            return done
        context |= _preview(request, person)
    template = "admin/thena_django/person.html"
    return model_admin.render_page(request, template, gettext("A person's data"), context)


def describe_what_stays(request: HttpRequest, conversations: list[Conversation]) -> str:
    """Render what deleting these conversations leaves of their contacts."""
    context: dict[str, Any] = {"person_url": person_url(request)}
    if len(conversations) == 1:
        (own,) = conversations
        found = find_holdings(_person_of(own), request.user)
        left = replace(found, conversations=[pk for pk in found.conversations if pk != own.pk])
        going = set(cases_of([own.pk]).values_list("pk", flat=True))
        left = replace(left, cases=[pk for pk in found.cases if pk not in going])
        context = {"person_url": person_url(request, own), "is_known": True}
        context |= {"items": _items(request, left)}
    return render_to_string("admin/thena_django/parts/what_stays.html", context)


def _person_of(conversation: Conversation) -> Person:
    own = Person(session_id=conversation.session_id, tenant=conversation.tenant)
    if conversation.is_playground:  # Its phone and user are borrowed.
        return own
    phone = conversation.phone_number if phone_key(conversation.phone_number) else ""
    visits = ChatVisitor.objects.filter(conversation=conversation, user=None)
    person_id = visits.values_list("person_id", flat=True).first()
    return replace(own, phone_number=phone, user=conversation.user, person_id=person_id)


def _as_form_data(person: Person) -> dict[str, Any]:
    return {
        "session_id": person.session_id,
        "phone_number": person.phone_number,
        "user": person.user.get_username() if person.user else "",
        "person_id": person.person_id,
        "tenant": "" if person.tenant is None else _ONLY + person.tenant,
    }


def _export(request: HttpRequest, person: Person) -> HttpResponse | None:
    if not may_export(request):
        raise PermissionDenied
    held = list_cascade(find_holdings(person, request.user).by_model(), within_app=True)
    needed = [f"thena_django.{name}" for model, name in _TO_EXPORT_ROWS.items() if model in held]
    if not request.user.has_perms(needed):
        text = gettext(
            "Nothing was exported: this person is in test cases or replays that you may not view."
        )
        messages.error(request, text)
        return None
    return JsonResponse(
        actions.export(request.user, person),
        json_dumps_params={"ensure_ascii": False, "indent": 2},
        headers={"Content-Disposition": 'attachment; filename="personal-data.json"'},
    )


def _erase(request: HttpRequest, person: Person) -> HttpResponse | None:
    if not may_erase(request):
        raise PermissionDenied
    try:
        deleted = actions.erase_as_shown(request.user, person, request.POST["erase"])
    except (ProtectedError, RestrictedError):
        return None  # The preview says so.
    if deleted is None:
        text = gettext("Nothing was erased: this list has changed. Check it again.")
        messages.warning(request, text)
        return None
    done = gettext("The person's data was erased.")
    messages.success(request, done if deleted else gettext("Nothing was left to erase."))
    return HttpResponseRedirect(person_url(request))


def _preview(request: HttpRequest, person: Person) -> dict[str, Any]:
    found = find_holdings(person, request.user)
    try:
        cascade, is_protected = list_cascade(found.by_model()), False
    except (ProtectedError, RestrictedError):
        cascade, is_protected = list_cascade(found.by_model(), within_app=True), True
    totals = [(capfirst(m._meta.verbose_name_plural), len(ids)) for m, ids in cascade.items()]
    return {
        "person": person,
        # As they were searched for, whatever has been typed in the form since.
        "searched": _as_form_data(person),
        "holdings": found,
        "items": _items(request, found),
        "totals": sorted(totals),
        "former_owners": _items(request, Holdings(found.former_owners, [], [], [])),
        "elsewhere": _items(request, _in_other_tenants(request, person, found)),
        "is_protected": is_protected,
        "sends_text": any(each.INCLUDE_TEXT for each in get_settings().NOTICES.values()),
        "is_restricted": is_restricted(request.user),
        "may_erase": may_erase(request) and not is_protected,
        "may_export": may_export(request),
    }


def _in_other_tenants(request: HttpRequest, person: Person, found: Holdings) -> Holdings:
    # Not by the session id or the person's id, which may be someone else's in another tenant.
    if person.tenant is None or not (person.phone_number or person.user):
        return Holdings([], [], [], [])
    anywhere = replace(person, session_id=None, person_id=None, tenant=None)
    everywhere = find_holdings(anywhere, request.user)
    pairs = zip(everywhere.by_model().values(), found.by_model().values(), strict=True)
    conversations, runs, strays, events, cases = (sorted({*more} - {*own}) for more, own in pairs)
    return Holdings(conversations, runs, strays, [], events, cases)


def _items(request: HttpRequest, holdings: Holdings) -> dict[str, Any] | None:
    """Describe the top rows for `parts/holdings.html`. None means that there are none."""
    if not holdings:
        return None
    conversations = Conversation.objects.filter(pk__in=holdings.conversations[:_LISTED])
    runs = Run.objects.filter(pk__in=holdings.runs[-_LISTED:]).defer("data", "position", "output")
    strays = InboundMessage.objects.filter(pk__in=holdings.strays[:_LISTED]).defer("payload")
    cases = EvalCase.objects.filter(pk__in=holdings.cases[:_LISTED]).defer("recording")
    listed = (holdings.conversations, holdings.runs, holdings.strays, holdings.cases)
    return {
        "request": request,
        "conversations": conversations.order_by("pk"),
        "runs": runs.order_by("-pk"),
        "strays": strays.order_by("pk"),
        "cases": cases.order_by("pk"),
        "links_strays": not is_restricted(request.user),
        "unlisted": sum(max(0, len(ids) - _LISTED) for ids in listed),
    }
