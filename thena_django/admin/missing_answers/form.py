"""The form that turns a missing answer into an entry of a dataset."""

import re
from typing import Any

from django import forms
from django.http import HttpRequest
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ...engine.definition.registry import registry
from ...memory.tools import dataset_searched_by
from ...models import MissingAnswer, Run
from ..generic.choices import known_datasets
from ..generic.forms import LinesField, WarningForm

#: A phone is recognised by its end, as people leave out the country and area codes.
_PHONE_END = 8


class AnswerForm(WarningForm):
    question = forms.CharField(
        label=_("Question"),
        required=False,
        help_text=_("In the words that contacts would use. It helps the search find the answer."),
        widget=forms.TextInput({"dir": "auto"}),
    )
    answer = LinesField(
        label=_("Answer"),
        help_text=_("Any contact may be told this, and erasing a person does not remove it."),
        widget=forms.Textarea({"rows": 5, "dir": "auto"}),
    )
    dataset = forms.ChoiceField(label=_("Dataset"))
    source = forms.CharField(
        label=_("Source"),
        required=False,
        help_text=_("Contacts see it when an answer cites this entry."),
    )

    def __init__(self, data: Any, request: HttpRequest, missing: MissingAnswer) -> None:
        # The contact's own words are not offered: they may say who the contact is.
        initial = {"question": missing.query if missing.dataset else ""}
        super().__init__(
            data, initial=initial | {"dataset": missing.dataset or _searched_by(missing.run)}
        )
        self._run = missing.run
        names = sorted(known_datasets(request) | {missing.dataset} - {""})
        field: Any = self.fields["dataset"]
        field.choices = [("", "–"), *((name, name) for name in names)]

    @property
    def text(self) -> str:
        return "\n".join(self.cleaned_data.get(name, "") for name in ("question", "answer")).strip()

    def clean(self) -> None:
        if _names_contact(f"{self.text}\n{self.cleaned_data.get('source', '')}", self._run):
            self.warn(gettext("This text has the contact's name or phone."))


def _searched_by(run: Run) -> str:
    """Return the first dataset that the run's workflow has a search tool for, or ""."""
    agents = registry[run.workflow].outline.agents if run.workflow in registry else ()
    datasets = (dataset_searched_by(tool) for agent in agents for tool in agent.tools)
    return next(filter(None, datasets), "")


def _names_contact(text: str, run: Run) -> bool:
    names = set(re.findall(r"\w{3,}", run.contact_name.casefold()))
    phone = re.sub(r"\D", "", run.phone_number)[-_PHONE_END:]
    has_phone = bool(phone) and phone in re.sub(r"[\s().-]", "", text)
    return has_phone or not names.isdisjoint(re.findall(r"\w+", text.casefold()))
