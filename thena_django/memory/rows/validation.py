"""Finds the mistakes in a `SearchableModel` that show without running any of it."""

import inspect
import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple

from django.core.exceptions import FieldDoesNotExist
from django.db.models import FileField, Model

from .lookups import fields_along, is_to_many
from .searchable import SearchableModel

_KNOWN = ["model", *(name for name in vars(SearchableModel) if not name.startswith("_"))]
_LISTS = ("fields", "file_fields", "related")


class Mistake(NamedTuple):
    check_id: str
    text: str
    hint: str


def find_mistakes(options: SearchableModel) -> Iterator[Mistake]:
    model: Any = getattr(options, "model", None)
    if not (isinstance(model, type) and issubclass(model, Model)) or model is Model:
        yield Mistake("E120", f"model is {model!r}.", "Set it to the model's class.")
    elif model._meta.abstract or model._meta.app_label == "thena_django":
        yield Mistake(
            "E120", f"{model.__name__} cannot be searchable.", "Use a concrete model of your own."
        )
    elif wrong := list(_check_types(options)):
        yield from wrong
    else:
        yield from _check_lookups(options)
        yield from _check_methods(options)
        yield from _check_spelling(options)


def _check_types(options: SearchableModel) -> Iterator[Mistake]:
    for name in _LISTS:
        value = getattr(options, name)
        if not isinstance(value, list | tuple) or not all(isinstance(v, str) for v in value):
            yield Mistake("E121", f"{name} is {value!r}.", "Make it a list of fields' names.")
    if not isinstance(options.tenant_field, str):
        yield Mistake("E121", f"tenant_field is {options.tenant_field!r}.", "Name one field.")
    if not isinstance(options.name, str) or not re.fullmatch(r"[\w.-]{0,100}", options.name, re.A):
        hint = "Use up to 100 letters, digits, dots, hyphens and underscores."
        yield Mistake("E121", f"name is {options.name!r}.", hint)


def _check_lookups(options: SearchableModel) -> Iterator[Mistake]:
    lookups = [(name, lookup) for name in _LISTS for lookup in getattr(options, name)]
    if options.tenant_field:
        lookups.append(("tenant_field", options.tenant_field))
    for name, lookup in lookups:
        try:
            hint = _misuse(name, fields_along(options.model, lookup))
        except FieldDoesNotExist as error:
            hint = f"{error}. For what is no field, define get_text() or get_tenant()."
        if hint:
            yield Mistake("E121", f"{name} cannot have {lookup!r}.", hint)


def _misuse(attribute: str, fields: list[Any]) -> str:
    is_file = isinstance(fields[-1], FileField)
    if attribute == "fields" and is_file:
        return "To read the file, put it in file_fields."
    if attribute == "file_fields" and not is_file:
        return "Name a FileField."
    if attribute == "related" and not fields[-1].related_model:
        return "Name a relation."
    if attribute in ("file_fields", "tenant_field") and any(map(is_to_many, fields)):
        return "It may have several values for one row. Name a field that has one."
    return ""


def _check_methods(options: SearchableModel) -> Iterator[Mistake]:
    has_text = type(options).get_text is not SearchableModel.get_text
    if not (has_text or options.fields or options.file_fields):
        yield Mistake("E122", "It gives no text.", "Set fields or file_fields, or get_text().")
    for name in (each for each in _KNOWN if each.startswith("get_")):
        parameters = ["self"] if name == "get_queryset" else ["self", "row"]
        if not _takes(getattr(options, name), len(parameters) - 1):
            hint = f"Write it as `def {name}({', '.join(parameters)})`, and not async."
            yield Mistake("E122", f"{name} cannot be called.", hint)


def _takes(method: Any, count: int) -> bool:
    try:
        inspect.signature(method).bind(*[None] * count)
    except TypeError:
        return False
    return not inspect.iscoroutinefunction(method)


def _check_spelling(options: SearchableModel) -> Iterator[Mistake]:
    # Not a warning: with `queryset =` or `tenant =` ignored, the wrong people could read the rows.
    meant = {_stem(name): name for name in reversed(_KNOWN)}
    for name in dir(options):
        if name not in _KNOWN and not name.startswith("_"):
            for stem in get_close_matches(_stem(name), meant, 1, cutoff=0.8):
                hint = f"Did you mean {meant[stem]}? Begin a name of your own with an underscore."
                yield Mistake("E123", f"{name} has no effect.", hint)


def _stem(name: str) -> str:
    return re.sub(r"^get_|_fields?$", "", name)
