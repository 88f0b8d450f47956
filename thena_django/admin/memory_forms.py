"""The forms that add, edit and search memory."""

from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ..conf import get_settings
from ..engine.errors import InvalidInput
from ..memory import MemoryScope
from ..models import MemoryEntry
from ..models.access import visible_to
from ..models.contact_columns import MAX_LENGTH
from .generic.choices import known_datasets, known_tenants, label_tenants, look_alike
from .generic.display import translated
from .generic.forms import LinesField, VersionedForm, WarningForm


def _optional(label: Any, help_text: Any = "") -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, required=False, max_length=MAX_LENGTH)


class ScopeForm(forms.Form):
    tenant = forms.ChoiceField(label=_("Tenant"), required=False)
    dataset = forms.ChoiceField(
        label=_("Dataset"), help_text=_("For shared knowledge."), required=False
    )
    session_id = _optional(_("Session"), _("For a contact's facts."))

    def __init__(self, data: Any, request: HttpRequest, **options: Any) -> None:
        super().__init__(data, **options)
        self.user = request.user
        self.known = {"tenant": known_tenants(request), "dataset": known_datasets(request)}
        fields: Any = self.fields
        fields["tenant"].choices = label_tenants(self.known["tenant"])
        fields["dataset"].choices = [("", "–"), *((n, n) for n in sorted(self.known["dataset"]))]
        for name in self.known:
            fields[name].error_messages["invalid_choice"] = gettext(
                "There is no “%(value)s” within your reach. Choose from the list."
            )

    def clean(self) -> None:
        values = self.cleaned_data
        if not self.errors:
            try:
                scope = {name: values[name] for name in ScopeForm.base_fields}
                values["scope"] = MemoryScope(**scope)
            except InvalidInput as error:
                raise forms.ValidationError(translated(error)) from None


class _ContentForm(WarningForm):
    text = LinesField(label=_("Text"), widget=forms.Textarea({"rows": 5, "dir": "auto"}))
    key = _optional(_("Key"), _("An agent can replace or forget the entry by it."))
    source = forms.CharField(label=_("Source"), required=False)
    expires = forms.DateTimeField(
        label=_("Expires"),
        required=False,
        help_text=_("Empty means never."),
        widget=forms.DateTimeInput({"type": "datetime-local", "step": 1}, "%Y-%m-%dT%H:%M:%S"),
    )

    def clean_expires(self) -> Any:
        if (expires := self.cleaned_data["expires"]) and expires <= timezone.now():
            self.warn(gettext("The expiry is in the past, so no search will find this entry."))
        return expires


class EntryForm(VersionedForm, _ContentForm):
    def __init__(self, data: Any, entry: MemoryEntry) -> None:
        stored = {"text": entry.text, "key": entry.key, "source": entry.source}
        super().__init__(data, initial=stored | {"expires": entry.expires_at})


class NewScopeForm(ScopeForm, WarningForm):
    """A scope that may be new."""

    new_tenant = _optional(_("New tenant"))
    new_dataset = _optional(_("New dataset"))

    def clean(self) -> None:
        for name, known in self.known.items():
            if new := self.cleaned_data.get(f"new_{name}"):
                self._take_new(name, new, known)
        super().clean()
        if (scope := self.cleaned_data.get("scope")) and scope.dataset:
            self._check_tenant(scope)

    def _take_new(self, name: str, new: str, known: set[str]) -> None:
        if self.cleaned_data.get(name):
            self.add_error(f"new_{name}", gettext("Choose one or name a new one, not both."))
        elif alike := look_alike(new, known):
            text = gettext(
                "“%(new)s” is not “%(old)s”: an agent that searches one misses the other."
            )
            self.warn(text % {"new": new, "old": alike})
        self.cleaned_data[name] = new

    def _check_tenant(self, scope: MemoryScope) -> None:
        entries = visible_to(self.user, MemoryEntry.objects.lasting().filter(dataset=scope.dataset))
        if not entries.filter(tenant=scope.tenant).exists() and entries.exists():
            text = gettext(
                "So far only other tenants have “%s”, and each finds only its own entries."
            )
            self.warn(text % scope.dataset)


class NewEntryForm(NewScopeForm, _ContentForm):
    pass


def _modes() -> list[tuple[str, str]]:
    by_keyword = [("keyword", gettext("Keywords"))]
    if get_settings().EMBEDDER is None:
        return by_keyword
    return [("combined", gettext("Combined")), *by_keyword, ("vector", gettext("Meaning"))]


class SearchForm(ScopeForm):
    q = forms.CharField(label=_("Query"))
    mode = forms.ChoiceField(label=_("By"), choices=_modes, required=False)
