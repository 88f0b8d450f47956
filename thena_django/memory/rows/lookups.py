"""Follows a lookup such as "category__name" through models, and through their rows."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.core.exceptions import FieldDoesNotExist, ObjectDoesNotExist
from django.db.models import ForeignObjectRel, Model
from django.utils import timezone
from django.utils.text import capfirst
from django.utils.translation import gettext


def fields_along(model: type[Model], lookup: str) -> list[Any]:
    """Return the field of each step, or raise FieldDoesNotExist."""
    fields: list[Any] = []
    for name in lookup.split("__"):
        if fields and not (model := fields[-1].related_model):
            raise FieldDoesNotExist(f"{fields[-1].name} is no relation")
        fields.append(model._meta.pk if name == "pk" else model._meta.get_field(name))
    return fields


def is_to_many(field: Any) -> bool:
    return bool(field.one_to_many or field.many_to_many)


def value_at(row: Model, lookup: str) -> Any:
    """Return the one value at a lookup. That of a relation is its key."""
    value = next(_values(row, fields_along(type(row), lookup)), None)
    return value.pk if isinstance(value, Model) else value


def describe(row: Model, lookup: str) -> str:
    """Return a line such as "Category name: Kitchen", or "" if there is no value."""
    fields = fields_along(type(row), lookup)
    text = ", ".join(filter(None, (_display(fields[-1], each) for each in _values(row, fields))))
    label = " ".join(str(getattr(each, "verbose_name", each.name)) for each in fields)
    return text and f"{capfirst(label)}: {text}"


def _values(start: Any, fields: list[Any]) -> Iterator[Any]:
    if start is None:
        return
    if not fields:
        yield start
        return
    field, *rest = fields
    name: Any = field.get_accessor_name() if isinstance(field, ForeignObjectRel) else field.name
    try:
        value = getattr(start, name)
    except ObjectDoesNotExist:
        return
    if not is_to_many(field):
        yield from _values(value, rest)
        return
    rows = value.all()
    # In one order, so that the same rows always give the same text.
    for each in rows if rows.ordered else sorted(rows, key=lambda each: each.pk):
        yield from _values(each, rest)


def _display(field: Any, value: Any) -> str:
    for choice, label in getattr(field, "flatchoices", ()):
        if choice == value:
            return str(label)
    if isinstance(value, bool):
        return gettext("Yes") if value else gettext("No")
    if isinstance(value, datetime):
        zone = timezone.get_default_timezone()
        return f"{value.astimezone(zone) if value.tzinfo else value:%Y-%m-%d %H:%M}"
    return str(value).strip()
