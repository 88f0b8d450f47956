"""The form of a draft."""

from contextlib import suppress
from typing import Any

from django import forms
from django.core.exceptions import ImproperlyConfigured
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...conf import get_settings
from ...engine.definition.agent import Agent
from ...models import PromptVersion
from ...models.contact_columns import MAX_LENGTH
from ...prompts.agents import tidy
from ...prompts.placeholders import text_warnings
from ...prompts.validation import factory_notice, has_factory, provider_problem, text_problem
from ...providers.lookup import provider_named
from ..generic.forms import LinesField, VersionedForm, WarningForm

CONTENT = ("text", "provider", "note")


class DraftForm(VersionedForm, WarningForm):
    tenant = forms.ChoiceField(
        label=_("Used for"),
        help_text=_("A tenant's own version is used in place of the site's."),
    )
    # No `max_length`: a browser would cut a pasted text short, and say nothing.
    text = LinesField(
        label=_("Prompt"),
        required=False,
        widget=forms.Textarea({"rows": 20, "dir": "auto"}),
        help_text=_("Leave it empty to keep the code's prompt, and change only the provider."),
    )
    provider = forms.ChoiceField(label=_("Provider"), required=False)
    note = forms.CharField(label=_("What changed, and why"), required=False, max_length=MAX_LENGTH)

    def __init__(
        self,
        data: Any,
        agent: type[Agent],
        initial: dict[str, str],
        providers: list[str],
        tenants: set[str] | None = None,
    ) -> None:
        """`tenants` are those to choose from, where "" is the site. An edit has None."""
        if has_factory(agent):
            initial = initial | {"provider": ""}
        super().__init__(data, initial=initial)
        self.agent = agent
        fields: Any = self.fields
        self._has_new_source = False
        if tenants is None:
            del fields["tenant"]
        else:
            # A new draft overwrites nothing, so it has no conflict.
            self._has_new_source, self.is_stale = self.is_stale, False
            choices = [(name, name or gettext("Whole site")) for name in sorted(tenants)]
            fields["tenant"].choices = choices
            fields["tenant"].required = "" not in tenants  # Or "" would pass as no choice at all.
            if tenants == {""}:
                fields["tenant"].widget = forms.HiddenInput()
        fields["provider"].choices = _provider_choices(providers, initial["provider"])
        if has_factory(agent):
            fields["provider"].disabled, fields["provider"].help_text = True, factory_notice()

    @property
    def content(self) -> dict[str, str]:
        return {name: self.cleaned_data[name] for name in CONTENT}

    def clean(self) -> dict[str, Any]:
        if self._has_new_source:
            self.warn(
                gettext(
                    "The prompt that you started from changed after you opened this page. Your "
                    "text lacks that change."
                )
            )
        return self.cleaned_data

    def clean_text(self) -> str:
        text = tidy(self.cleaned_data["text"])
        if problem := text_problem(self.agent, text):
            raise forms.ValidationError(problem)
        for warning in text_warnings(self.agent, text):
            self.warn(warning)
        return text

    def clean_provider(self) -> str:
        alias: str = self.cleaned_data["provider"]
        if problem := provider_problem(self.agent, alias):
            raise forms.ValidationError(problem)
        return alias


def content_of(draft: PromptVersion) -> dict[str, str]:
    return {name: getattr(draft, name) for name in CONTENT}


def _provider_choices(providers: list[str], chosen: str) -> list[tuple[str, str]]:
    # One that has left the settings stays, so that saving does not drop it unnoticed.
    aliases = dict.fromkeys(filter(None, [*providers, chosen]))
    return [("", gettext("As in the code")), *((alias, _with_model(alias)) for alias in aliases)]


def _with_model(alias: str) -> str:
    with suppress(ImproperlyConfigured):  # Reported by the checks.
        if alias in get_settings().PROVIDERS and (model := provider_named(alias).model):
            return f"{alias} ({model})"
    return alias
