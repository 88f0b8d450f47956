"""The editor of a test case's name and expectations."""

import json
from typing import Any

from django import forms
from django.core.exceptions import BadRequest
from django.utils.translation import gettext, pgettext_lazy
from django.utils.translation import gettext_lazy as _

from ....evals.cases import scorers
from ....evals.cases.expectations import MAX_TEXT_LENGTH, read_expectations
from ....evals.replay.recording import Recording
from ....models import EvalCase
from ....models.contact_columns import MAX_LENGTH
from ...generic.forms import LinesField, VersionedForm
from .arguments import ArgumentField, Schema, known_tools

_TITLES = {
    "calls": pgettext_lazy("expectation", "Calls"),
    "never_calls": _("Never calls"),
    "hands_off": _("Hands off to staff"),
    "never_hands_off": _("Never hands off to staff"),
    "says": _("Says"),
    "never_says": _("Never says"),
    "rubric": _("Meets a rubric (model-judged)"),
    "scorer": _("Passes a developer's scorer"),
}
_TEXT_LABELS = {
    "says": _("Words that the answer must contain"),
    "never_says": _("Words that the answer must not contain"),
    "rubric": _("What a good answer does, for a model to judge"),
}


class ExpectationForm(forms.Form):
    """One expectation. `start` is what it was stored or added as, and fixes its kind and tool."""

    remove = forms.BooleanField(label=_("Remove"), required=False)
    use_required_attribute = False

    def __init__(
        self, data: Any, index: int, start: dict[str, Any], parameters: dict[str, Schema]
    ) -> None:
        super().__init__(data, prefix=f"expectation-{index}")
        self.start, self.start_json = start, json.dumps(start)
        self.title = _TITLES[start["kind"]]
        self.subject = start.get("tool") or start.get("name")
        stored = start.get("arguments", {})
        # Sorted as the tool declares them. A field's name is a number, as a model names arguments.
        self._arguments = {f"argument-{n}": name for n, name in enumerate(parameters | stored)}
        for key, name in self._arguments.items():
            self.fields[key] = ArgumentField(name, parameters.get(name, {}), stored)
        if label := _TEXT_LABELS.get(start["kind"]):
            self.fields["text"] = LinesField(
                label=label,
                initial=start.get("text"),
                max_length=MAX_TEXT_LENGTH,
                widget=forms.Textarea({"rows": 2, "dir": "auto"}),
            )

    @property
    def value_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name != "remove"]

    @property
    def is_removed(self) -> bool:
        return bool(self["remove"].value())

    def as_json(self) -> dict[str, Any]:
        values = self.cleaned_data
        arguments = {name: each for key, name in self._arguments.items() for each in values[key]}
        edited = self.start | {"arguments": arguments, "text": values.get("text")}
        return {key: value for key, value in edited.items() if value}


class CaseForm(VersionedForm):
    """To choose something in `add` gives it a row, and saves nothing yet."""

    name = forms.CharField(label=_("Name"), max_length=MAX_LENGTH)
    add = forms.ChoiceField(label=_("Add an expectation"), required=False)

    def __init__(self, data: Any, case: EvalCase, recording: Recording) -> None:
        super().__init__(data, initial={"name": case.name, "expectations": case.expectations})
        tools = known_tools(recording)
        offered = _offered(tools)
        field: Any = self.fields["add"]
        field.choices = _as_choices(offered)
        starts = case.expectations if data is None else _read_starts(data.getlist("expectation"))
        self.rows = [
            ExpectationForm(data, index, start, tools.get(start.get("tool", ""), {}))
            for index, start in enumerate(starts)
        ]
        self.added = offered.get(self.data.get("add", ""))
        if self.added:
            self.data["add"] = ""  # type: ignore[index]
            parameters = tools.get(self.added.get("tool", ""), {})
            row = ExpectationForm(None, len(self.rows), self.added, parameters)
            for field in row.value_fields[:1]:
                field.field.widget.attrs["autofocus"] = True
            self.rows.append(row)

    def clean(self) -> dict[str, Any]:
        kept = [row for row in self.rows if not row.is_removed]
        if self.added:
            return self.cleaned_data
        if "adds" in self.data:
            self.add_error("add", gettext("Choose what to add."))
        if not all(row.is_valid() for row in kept):
            raise forms.ValidationError(gettext("Not saved. Correct the expectations below."))
        try:
            expectations = read_expectations([row.as_json() for row in kept])
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None
        return self.cleaned_data | {"expectations": [each.as_json() for each in expectations]}

    @property
    def changes(self) -> dict[str, Any]:
        values = {name: self.cleaned_data.get(name) for name in ("name", "expectations")}
        return {name: value for name, value in values.items() if value != self.initial[name]}

    def is_valid(self) -> bool:
        return super().is_valid() and not self.added


def _offered(tools: dict[str, Any]) -> dict[str, dict[str, str]]:
    """Return the expectations that can be added, by their values in the menu."""
    plain = (*_TEXT_LABELS, "hands_off", "never_hands_off")
    starts = [{"kind": kind} for kind in plain]
    starts += [{"kind": kind, "tool": name} for kind in ("calls", "never_calls") for name in tools]
    starts += [{"kind": "scorer", "name": name} for name in sorted(scorers.registered)]
    return {":".join(start.values()): start for start in starts}


def _as_choices(offered: dict[str, dict[str, str]]) -> list[tuple[str, str]]:
    labels = {
        key: f"{_TITLES[start['kind']]} {key.partition(':')[2]}".strip()
        for key, start in offered.items()
    }
    return [("", gettext("Choose…")), *labels.items()]


def _read_starts(texts: list[str]) -> list[dict[str, Any]]:
    try:
        starts = [json.loads(text) for text in texts]
        for start in starts:
            # One that was just added has no text yet.
            read_expectations([{"text": "-"} | start if start["kind"] in _TEXT_LABELS else start])
    except (ValueError, TypeError, KeyError, RecursionError):
        raise BadRequest("The form's expectations are malformed.") from None
    return starts
