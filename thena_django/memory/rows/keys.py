"""A row's primary key as text, in one spelling whatever its type and however it was given."""

import json
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any

from django.db.models import Model


def key_of(model: type[Model], pk: Any) -> str:
    fields = model._meta.pk_fields
    if len(fields) == 1:
        return _spell(fields[0], pk)
    return json.dumps([_spell(field, part) for field, part in zip(fields, pk, strict=True)])


def pk_of(model: type[Model], key: str) -> Any:
    """Return the primary key, or raise ValidationError or ValueError if it is not this model's."""
    fields = model._meta.pk_fields
    if len(fields) == 1:
        return fields[0].to_python(key)
    return tuple(field.to_python(part) for field, part in zip(fields, json.loads(key), strict=True))


def _spell(field: Any, given: Any) -> str:
    value = field.to_python(given)
    if isinstance(value, Decimal):
        return f"{value.normalize():f}"
    return str(value.astimezone(UTC) if isinstance(value, datetime) and value.tzinfo else value)
