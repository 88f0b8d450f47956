"""A `SearchableModel` with its dataset, and the registry of them."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import Model, QuerySet

from ...engine.errors import InvalidInput
from ...engine.support.values import clean_identifier
from ...engine.wording import Code
from ...models.contact_columns import MAX_LENGTH
from .keys import key_of, pk_of
from .lookups import fields_along
from .searchable import SearchableModel
from .validation import Mistake, find_mistakes


class Unindexable(InvalidInput):
    """A declaration gave what cannot be indexed. The text quotes nothing of the row."""


class Declaration:
    def __init__(self, dataset: str, options: SearchableModel) -> None:
        self.dataset = dataset
        self.options = options

    def __str__(self) -> str:
        return f"{type(self.options).__module__}.{type(self.options).__qualname__}"

    @cached_property
    def mistakes(self) -> list[Mistake]:
        return list(find_mistakes(self.options))

    @property
    def model(self) -> type[Model]:
        return self.options.model

    @property
    def name(self) -> str:
        return self.options.name or self.model._meta.label_lower

    @property
    def columns(self) -> dict[str, str]:
        """What `IndexedRow` and `RowChange` know it by."""
        return {"dataset": self.dataset, "declaration": self.name}

    @cached_property
    def relations(self) -> dict[str, Any]:
        """By lookup, the field of each relation through which a row can change."""
        found = {}
        for lookup in (*self.options.fields, *self.options.file_fields, *self.options.related):
            fields = fields_along(self.model, lookup)
            for count, field in enumerate(fields, 1):
                if not field.related_model:  # A column, or a generic foreign key.
                    break
                found["__".join(each.name for each in fields[:count])] = field
        return found

    def queryset(self) -> QuerySet[Any]:
        rows: Any = self.options.get_queryset()
        if not isinstance(rows, QuerySet) or not issubclass(rows.model, self.model):
            raise Unindexable(Code.ROW_WRONG_TYPE(method="get_queryset", kind=type(rows).__name__))
        # The database for writes, unless the queryset names one: a replica may not have the change.
        return rows.using(rows.select_for_update().db)

    def fetch(self, keys: Iterable[str]) -> dict[str, Model]:
        """Return, by key, those of the rows that are in the queryset now."""
        pks = []
        for key in keys:
            with suppress(ValidationError, ValueError, TypeError):  # Its type has changed since.
                pks.append(pk_of(self.model, key))
        return {key_of(self.model, row.pk): row for row in self.queryset().filter(pk__in=pks)}

    def tenant_of(self, row: Model) -> str:
        tenant = self.options.get_tenant(row)
        # None is not the empty tenant, whose contacts would then read a row that is nobody's.
        if isinstance(tenant, bool) or not isinstance(tenant, str | int | UUID):
            raise Unindexable(Code.ROW_WRONG_TYPE(method="get_tenant", kind=type(tenant).__name__))
        if len(str(tenant)) > MAX_LENGTH:
            raise Unindexable(Code.ROW_TOO_LONG(method="get_tenant", limit=MAX_LENGTH))
        return clean_identifier(str(tenant))


registered: list[Declaration] = []


def declarations() -> dict[tuple[str, str], Declaration]:
    """Return the sound ones, by dataset and name. The system checks report the others."""
    sound = (each for each in reversed(registered) if not each.mistakes)
    return {(each.dataset, each.name): each for each in sound}
