"""The form that begins a chat in the playground."""

import secrets
from typing import Any

from django import forms
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...engine.definition.registry import registry
from ...models.contact_columns import MAX_LENGTH
from ...phones import full_number_digits
from ..generic.choices import label_tenants, tenants_in_use
from ..generic.search import clean_term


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
    phone_number = _optional(_("Phone"), _("With + and the country code."))
    tenant = forms.ChoiceField(label=_("Tenant"), required=False)
    new_tenant = _optional(_("New tenant"), _("For one that has no conversation or dataset yet."))
    data = _DataField(  # type: ignore[assignment]
        label=_("Data"),
        required=False,
        help_text=_("A JSON object for the workflow's code. The model never sees it."),
        widget=forms.Textarea({"rows": 2, "spellcheck": "false", "placeholder": "{}"}),
    )
    message = forms.CharField(label=_("Message"), widget=forms.Textarea({"rows": 3}))
    #: The same in a repeat of one submission.
    token = forms.CharField(required=False, widget=forms.HiddenInput, initial=secrets.token_hex)

    def __init__(self, user: Any, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        known = tenants_in_use(user)
        field: Any = self.fields["tenant"]
        field.choices = label_tenants(known | {""})
        field.initial = min(known, default="")

    def clean_phone_number(self) -> str:
        """Return the number as an inbox would give it, as tools compare it with those."""
        if not (typed := clean_term(self.cleaned_data["phone_number"])):
            return ""
        if not (digits := full_number_digits(typed)):
            raise forms.ValidationError(
                gettext("Write it with + and the country code, such as +5511900000001.")
            )
        return f"+{digits}"

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if new := values.pop("new_tenant", ""):
            values["tenant"] = new
        return values
