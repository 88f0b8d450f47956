"""A form for a call's arguments, made from its tool's JSON Schema."""

import json
import re
from decimal import Decimal
from typing import Any

from django import forms
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from ...engine.definition.tool import Tool
from ...engine.errors import InvalidArguments
from ...engine.support.values import to_json
from ...execution.approvals.edits import editable_names
from ..generic.forms import LinesField

Schema = dict[str, Any]

_ONE_LINE = 80
_ISO_DATE = re.compile(r"(\d{4}-\d\d-\d\d)?")


class ArgumentsForm(forms.Form):
    """A field for each parameter. It checks only what it needs to; the tool has the last word."""

    def __init__(self, data: Any, tool: Tool[..., Any], arguments: dict[str, Any]) -> None:
        super().__init__(data, prefix="argument")
        whole, editable = tool.spec.parameters, editable_names(tool)
        self._empty: dict[str, Any] = {}
        for name, declared in whole["properties"].items():
            schema, is_nullable = _simplified(declared, whole)
            value = arguments.get(name, declared.get("default"))
            self.fields[name] = field = _field_for(schema, value)
            is_text = isinstance(field, LinesField)
            self._empty[name] = "" if is_text and not is_nullable else None
            # An argument that the model left out may stay so.
            field.required = value is not None and not (is_text or is_nullable)
            field.required &= not isinstance(field, JsonField)  # To Django, [] is empty.
            if isinstance(field, ChoiceField) and not field.required:
                field.choices = [("", "–"), *field.options]
            field.label = capfirst(name.replace("_", " "))
            field.help_text = declared.get("description", "")
            field.disabled = name not in editable

    @property
    def changes(self) -> dict[str, Any]:
        """The arguments that differ from those that were shown, as JSON."""
        values = {name: self.cleaned_data[name] for name in self.changed_data}
        return {n: self._empty[n] if v in (None, "") else to_json(v) for n, v in values.items()}

    def add_problems(self, error: InvalidArguments) -> None:
        for place, text in error.problems:
            name = str(place[0]) if place and place[0] in self.fields else None
            inner = ".".join(map(str, place[1:] if name else place))
            is_nested = name is None or isinstance(self.fields[name], JsonField)
            self.add_error(name, f"{inner}: {text}" if inner and is_nested else text)


class ChoiceField(forms.ChoiceField):
    """One of a few JSON values. Each is sent as its JSON, so that 1 and "1" stay apart."""

    def __init__(self, values: list[Any], initial: Any) -> None:
        labels = {"true": _("Yes"), "false": _("No")}
        # Pydantic also takes "2" for 2, and what the model wrote must be shown as it is.
        known = dict.fromkeys(map(json.dumps, values if initial is None else [*values, initial]))
        self.options = [(key, labels.get(key) or str(json.loads(key))) for key in known]
        super().__init__(
            choices=self.options, initial="" if initial is None else json.dumps(initial)
        )

    def clean(self, value: Any) -> Any:
        return json.loads(super().clean(value) or "null")


class JsonField(forms.JSONField):
    def prepare_value(self, value: Any) -> Any:
        is_as_typed = isinstance(value, forms.fields.InvalidJSONInput)
        return value if is_as_typed else json.dumps(value, indent=2, ensure_ascii=False)


class NumberField(forms.DecimalField):
    """A float, or a Decimal, which is passed on as text so that it stays exact."""

    def __init__(self, *, is_exact: bool, **options: Any) -> None:
        super().__init__(**options)
        self._is_exact = is_exact

    def clean(self, value: Any) -> Any:
        number = super().clean(value)
        return number if number is None or self._is_exact else float(number)


def _simplified(schema: Schema, whole: Schema) -> tuple[Schema, bool]:
    """Return a parameter's schema without its reference or its null, and whether it had a null."""
    if isinstance(types := schema.get("type"), list):
        schema = {"anyOf": [schema | {"type": each} for each in types]}
    options = [_resolved(each, whole) for each in schema.get("anyOf", [schema])]
    kept = [each for each in options if each.get("type") != "null"]
    if [each.get("type") for each in kept] == ["number", "string"]:  # How pydantic says Decimal.
        return kept[0] | {"type": "decimal"}, len(kept) < len(options)
    return kept[0] if len(kept) == 1 else {}, len(kept) < len(options)


def _resolved(schema: Schema, whole: Schema) -> Schema:
    name = schema.get("$ref", "").rpartition("/")[2]
    named: dict[str, Schema] = whole.get("definitions", {}) | whole.get("$defs", {})
    return named.get(name, schema)


def _field_for(schema: Schema, value: Any) -> forms.Field:
    kind = schema.get("type")
    if values := [True, False] if kind == "boolean" else schema.get("enum"):
        return ChoiceField(values, value)
    if kind in ("integer", "number", "decimal") and _is_number(value):
        bounds = {"min_value": schema.get("minimum"), "max_value": schema.get("maximum")}
        options: Any = {name: Decimal(str(at)) for name, at in bounds.items() if at is not None}
        options["initial"] = None if value is None else Decimal(str(value))
        if kind == "integer":
            return forms.IntegerField(**options)
        return NumberField(is_exact=kind == "decimal", **options)
    if kind == "string" and isinstance(value, str | None):
        return LinesField(initial=value, strip=False, widget=_text_widget(schema, value or ""))
    return JsonField(initial=value, widget=forms.Textarea({"rows": 6, "spellcheck": "false"}))


def _is_number(value: Any) -> bool:
    try:
        return value is None or Decimal(str(value)).is_finite()
    except ArithmeticError:
        return False


def _text_widget(schema: Schema, value: str) -> forms.Widget:
    if len(value) > _ONE_LINE or "\n" in value or "\r" in value:
        return forms.Textarea({"rows": 4, "dir": "auto"})
    # A browser's own fields would empty a date in another form, and drop a time's offset.
    if schema.get("format") == "date" and _ISO_DATE.fullmatch(value):
        return forms.TextInput({"type": "date"})
    return forms.TextInput({"dir": "auto", "autocomplete": "off"})
