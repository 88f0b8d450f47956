"""A tool's arguments as fields that take plain words, and not JSON."""

import json
from contextlib import suppress
from typing import Any

from django import forms
from django.utils.translation import gettext as _

from ....engine.definition.agent import tools_of
from ....engine.definition.registry import registry
from ....evals.cases.expectations import MAX_TEXT_LENGTH
from ....evals.replay.recording import Recording
from ...generic.display import compact

Schema = dict[str, Any]


def known_tools(recording: Recording) -> dict[str, dict[str, Schema]]:
    """Return each tool's parameters: the workflow's, and those that only the recording shows."""
    tools: dict[str, dict[str, Schema]] = {}
    for call in recording.original.calls:
        tools.setdefault(call.name, {}).update({name: {} for name in call.arguments})
    for offer in recording.toolsets.values():
        for offered in offer.tools:
            tools.setdefault(offered.name, {}).update(_parameters_in(offered.parameters))
    if registration := registry.get(recording.workflow):
        for agent in registration.outline.agents:
            for name, tool in tools_of(agent).items():
                tools[name] = tool.full_schema.get("properties", {})
    return dict(sorted(tools.items()))


def _parameters_in(text: str) -> dict[str, Schema]:
    # A server or an imported file wrote it, so it may be anything.
    try:
        return {name: _plain(each) for name, each in json.loads(text)["properties"].items()}
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return {}


def _plain(schema: Schema) -> Schema:
    return {key: schema[key] for key in ("type", "description") if isinstance(schema.get(key), str)}


class ArgumentField(forms.CharField):
    """One argument. It cleans to a list of its value, which is empty if any value will do."""

    def __init__(self, name: str, schema: Schema, stored: dict[str, Any]) -> None:
        variants = [schema, *schema.get("anyOf", ())]
        self._types = {str(each["type"]) for each in variants if "type" in each} - {"null"}
        self._items: Schema = next((each["items"] for each in variants if "items" in each), {})
        options = [value for each in variants for value in each.get("enum", ())]
        if self._types == {"boolean"}:
            options = [True, False]
        # By the text that shows each, so that a value which is left alone keeps its type.
        kept = [stored[name]] if name in stored else []
        self._known = {_as_text(value): value for value in [*options, *kept]}
        widget: forms.Widget = forms.TextInput({"placeholder": _("Any value"), "dir": "auto"})
        if options:
            words = {"true": _("Yes"), "false": _("No")} if self._types == {"boolean"} else {}
            choices = [(text, words.get(text, text)) for text in self._known]
            widget = forms.Select(choices=[("", _("Any value")), *choices])
        super().__init__(
            label=name,
            required=False,
            initial=_as_text(kept[0]) if kept else "",
            help_text=schema.get("description", ""),
            widget=widget,
        )

    def clean(self, value: Any) -> list[Any]:
        if not (text := super().clean(value)):
            return []
        if text in self._known:
            return [self._known[text]]
        if len(text) > MAX_TEXT_LENGTH:
            raise forms.ValidationError(_("Write at most %s characters.") % MAX_TEXT_LENGTH)
        if self._types == {"array"} and not text.startswith("["):
            types = {str(self._items["type"])} if "type" in self._items else set()
            return [[_parse(each.strip(), types) for each in text.split(",")]]
        return [_parse(text, self._types)]


def _as_text(value: Any) -> str:
    is_plain = isinstance(value, str) and value.isprintable() and value == value.strip() != ""
    return value if is_plain else compact(value)


def _parse(text: str, types: set[str]) -> Any:
    if "string" in types:
        return text
    is_number = bool(types) and types <= {"integer", "number"}
    with suppress(ValueError, RecursionError):
        value = json.loads(text)
        if not is_number or type(value) is int or (type(value) is float and "number" in types):
            return value
    if is_number:
        raise forms.ValidationError(
            _("Write a number, such as 12.5.") if "number" in types else _("Write a whole number.")
        )
    if types:
        raise forms.ValidationError(_("This has parts. Write it as JSON, or leave it empty."))
    return text
