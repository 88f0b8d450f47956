"""Forms that name a scope of memory, and what the access policy lets them reach."""

from typing import Any

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ..conf import get_settings
from ..engine.errors import InvalidInput
from ..memory import MemoryScope
from ..models.contact_columns import MAX_LENGTH
from .generic.sentences import translated


def _optional(label: Any, help_text: Any = "") -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, required=False, max_length=MAX_LENGTH)


class _Text(forms.CharField):
    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


class ScopeForm(forms.Form):
    tenant = _optional(_("Tenant"))
    dataset = _optional(_("Dataset"), _("For shared knowledge."))
    session_id = _optional(_("Session"), _("For a contact's facts."))

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if not self.errors:
            try:
                scope = {name: values[name] for name in ScopeForm.base_fields}
                values["scope"] = MemoryScope(**scope)
            except InvalidInput as error:
                raise forms.ValidationError(translated(error)) from None
        return values


class EntryForm(forms.Form):
    text = _Text(label=_("Text"), widget=forms.Textarea({"rows": 5, "dir": "auto"}))
    key = _optional(_("Key"), _("An agent can replace or forget the entry by it."))
    source = forms.CharField(label=_("Source"), required=False)
    expires = forms.DateTimeField(
        label=_("Expires"),
        required=False,
        help_text=_("Empty means never."),
        widget=forms.DateTimeInput({"type": "datetime-local", "step": 1}, "%Y-%m-%dT%H:%M:%S"),
    )


class NewEntryForm(ScopeForm, EntryForm):
    pass


def _modes() -> list[tuple[str, str]]:
    by_keyword = [("keyword", gettext("Keywords"))]
    if get_settings().EMBEDDER is None:
        return by_keyword
    return [("combined", gettext("Combined")), *by_keyword, ("vector", gettext("Meaning"))]


class SearchForm(ScopeForm):
    q = forms.CharField(label=_("Query"))
    mode = forms.ChoiceField(label=_("By"), choices=_modes, required=False)
