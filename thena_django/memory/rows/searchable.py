"""`SearchableModel`, the class that a site writes."""

from collections.abc import Sequence
from typing import Any

from django.db.models import Model, QuerySet

from .lookups import describe, value_at


class SearchableModel:
    """Says which rows of a model are searchable, and their text, tenant, title and URL.

    Every contact of a row's tenant can be told all that this gives for the row.
    """

    model: type[Model]
    #: The fields that make the text, such as "name" or "category__name".
    fields: Sequence[str] = ()
    #: The `FileField`s whose contents are read too.
    file_fields: Sequence[str] = ()
    #: Without it, every row is the empty tenant's.
    tenant_field: str = ""
    #: The relations, besides those in `fields`, whose changes change a row.
    related: Sequence[str] = ()
    #: Tells two declarations of one dataset apart. The default is the model's label.
    name: str = ""

    def get_queryset(self) -> QuerySet[Any]:
        """Return the rows that contacts may read, of every tenant."""
        return self.model._default_manager.all()

    def get_text(self, row: Any) -> str:
        return "\n".join(filter(None, (describe(row, lookup) for lookup in self.fields)))

    def get_title(self, row: Any) -> str:
        return str(row)

    def get_url(self, row: Any) -> str:
        return row.get_absolute_url() if hasattr(row, "get_absolute_url") else ""

    def get_tenant(self, row: Any) -> Any:
        return value_at(row, self.tenant_field) if self.tenant_field else ""
