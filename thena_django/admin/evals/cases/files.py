"""Importing and exporting test cases."""

from typing import Any

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ....audit import evals
from ....engine.definition.registry import registry
from ....evals.cases.files import MAX_FILE_BYTES, BadCaseFile, read_cases
from ....models import EvalCase
from ....models.access import is_restricted, visible_tenants
from ...generic.choices import known_tenants, label_tenants
from ...generic.display import page_url
from ...generic.forms import posted
from ..excerpts import with_hidden_history

#: A file holds each case's hidden data and history.
EXPORT_PERMISSIONS = tuple(
    f"thena_django.{name}" for name in ("view_evalcase", "view_run_data", "view_conversation")
)
_HIDDEN_KEYS = ("data", "conversation_state")


def export(request: HttpRequest, cases: QuerySet[EvalCase]) -> HttpResponse:
    if not cases.exists():
        raise Http404
    if hidden := with_hidden_history(request, cases).only("name").first():
        problem = gettext("Nothing was exported: “%s” holds earlier messages that you may not see.")
        messages.error(request, problem % hidden.name)
        return HttpResponseRedirect(page_url(request, EvalCase))
    lines = evals.export_cases(request.user, cases)
    response = HttpResponse(lines, content_type="application/jsonl; charset=utf-8")
    response["Content-Disposition"] = 'attachment; filename="cases.jsonl"'
    return response


class ImportForm(forms.Form):
    file = forms.FileField(
        label=_("File"),
        allow_empty_file=True,
        help_text=_("JSON Lines: a test case, or a conversation in OpenAI's format, on each line."),
    )
    workflow = forms.ChoiceField(
        label=_("Workflow"), required=False, help_text=_("For the lines that name none.")
    )
    tenant = forms.ChoiceField(
        label=_("Tenant"), required=False, help_text=_("For the lines that name none.")
    )

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(posted(request), request.FILES or None)
        self._user = user = request.user
        self._tenants = visible_tenants(user) if is_restricted(user) else known_tenants(request)
        fields: Any = self.fields
        fields["workflow"].choices = [("", "–"), *((name, name) for name in sorted(registry))]
        fields["tenant"].choices = label_tenants(self._tenants)

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if self.errors:
            return values
        content = values["file"].read(MAX_FILE_BYTES + 1)  # One more, for `read_cases` to refuse.
        # A case runs as its user, who may read more than whoever imports it.
        is_superuser = getattr(self._user, "is_superuser", False)
        try:
            cases = read_cases(content, values["workflow"], with_users=is_superuser)
        except BadCaseFile as error:
            raise forms.ValidationError(str(error)) from None
        for case in cases:
            case.tenant = case.recording["tenant"] = case.tenant or values["tenant"]
            if problem := self._find_problem(case):
                raise forms.ValidationError(f"“{case.name}”: {problem}")
        return values | {"cases": cases}

    def _find_problem(self, case: EvalCase) -> str:
        if is_restricted(self._user):
            if case.tenant not in self._tenants:
                return gettext("You cannot import into the tenant “%s”.") % case.tenant
            if case.contact_label:
                return gettext("It names a contact, so only a superuser could see it.")
        # Replayed with read-only tools, it would read whatever that contact may.
        is_someone = case.contact_label or any(map(case.recording.get, _HIDDEN_KEYS))
        if is_someone and not self._user.has_perm("thena_django.act_as"):
            return gettext("It has a contact or hidden data, and you may not act as a contact.")
        return ""
