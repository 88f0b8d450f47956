"""`queryset_tools`: a search and a look-up on a queryset that the site scopes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from django.db import NotSupportedError, models

from ..engine.definition.schema_tool import schema_tool
from ..engine.definition.tool import Tool
from ..engine.definition.toolset import Toolset, call_with_context
from ..engine.definition.workflow import snake_case
from ..engine.errors import DefinitionError, ToolError, did_you_mean
from ..engine.state.context import Context
from ..engine.state.user_code import is_async
from ..engine.support.values import clean_text
from .columns import MAX_TEXT_LENGTH, Column, as_shown, find_column

MAX_LIMIT = 1_000
#: Each costs a scan of every text field.
MAX_WORDS = 10
NOT_FOUND = "Nothing was found."
MORE = "There are more rows than these. Narrow the search to find others."

Rows = models.QuerySet[Any, Any]


def queryset_tools(
    queryset: Callable[..., Any],
    *,
    fields: Sequence[str],
    name: str = "",
    description: str = "",
    search_fields: Sequence[str] | None = None,
    limit: int = 20,
    timeout: float | None = None,
) -> Toolset:
    """Return a toolset with `search_NAME` and `get_NAME`, which read only `fields`.

    `queryset` takes `ctx` or nothing, and returns the rows that this run may read. `get_NAME`
    finds a row by the first field.
    """
    if not callable(queryset) or isinstance(queryset, type) or is_async(queryset):
        raise DefinitionError(
            f"queryset_tools() got a {type(queryset).__name__}, not a plain function.",
            "Pass one that scopes the rows, as in "
            "lambda: Order.objects.filter(user=current_user(required=True)).",
        )
    for option, names in (("fields", fields), ("search_fields", search_fields or ())):
        if not (isinstance(names, list | tuple) and all(isinstance(each, str) for each in names)):
            raise DefinitionError(f"queryset_tools() got {option}={names!r}.", "List names.")
    if not fields:  # To `values()`, none means all.
        raise DefinitionError("queryset_tools() got no fields.", "Name each that it may read.")
    for each in search_fields or ():
        if each not in fields:  # What can be searched can be read, a letter at a time.
            raise DefinitionError(
                f"{each!r} is in search_fields but not in fields.", did_you_mean(each, fields)
            )
    if type(limit) is not int or not 1 <= limit <= MAX_LIMIT:
        hint = f"Give a whole number from 1 to {MAX_LIMIT:,}."
        raise DefinitionError(f"queryset_tools() got limit={limit!r}.", hint)
    searched = None if search_fields is None else tuple(search_fields)
    return QuerysetTools(queryset, tuple(fields), searched, name, description, limit, timeout)


@dataclass(eq=False, repr=False)
class QuerysetTools(Toolset):
    queryset: Callable[..., Any]
    fields: tuple[str, ...]
    search_fields: tuple[str, ...] | None
    noun: str
    description: str
    limit: int
    timeout: float | None

    def __post_init__(self) -> None:
        own = getattr(self.queryset, "__name__", "")
        self.name = self.noun or (own if own.isidentifier() else "records")

    def get_tools(self, ctx: Context) -> list[Tool[..., Any]]:
        rows = self.rows(ctx)  # Only for its model and annotations. It is not read.
        reader = _Reader(self, self.columns_of(rows))
        key, noun = reader.columns[0], self.noun or snake_case(rows.model.__name__)
        what = str(rows.model._meta.verbose_name_plural)
        about = f"Each row has: {', '.join(self.fields)}. {self.description}".strip()
        options: Any = {"timeout": self.timeout, "idempotent": True, "read_only": True}
        return [
            schema_tool(
                reader.search,
                reader.search_schema(),
                name=f"search_{noun}",
                description=f"Search or list {what}, at most {self.limit} at a time. {about}",
                **options,
            ),
            schema_tool(
                reader.get,
                _object({"key": key.schema}) | {"required": ["key"]},
                name=f"get_{noun}",
                description=f"Look up one of the {what}. The key is its {key.name}. {about}",
                **options,
            ),
        ]

    def rows(self, ctx: Context) -> Rows:
        return as_rows(call_with_context(self.queryset, ctx))

    def columns_of(self, rows: Rows) -> list[Column]:
        columns = [find_column(rows, name) for name in self.fields]
        if (key := columns[0]).schema is None:
            raise DefinitionError(
                f"{key.name!r} is the first field of queryset_tools(), and cannot find a row.",
                "Put an id, a number or a code first.",
            )
        for each in columns:
            if each.is_relation and each.name in (self.search_fields or ()):
                raise DefinitionError(
                    f"{each.name!r} in the search_fields of queryset_tools() is a relation.",
                    f"Name a field of the related row, as in '{each.name}__name'.",
                )
        return columns


def as_rows(given: object) -> Rows:
    if not isinstance(given, models.QuerySet | models.Manager):
        raise DefinitionError(
            f"The function of queryset_tools() returned a {type(given).__name__}.",
            "Return a QuerySet. For no rows, use .none().",
        )
    try:
        return given.filter(models.Q())
    except (TypeError, NotSupportedError):
        raise DefinitionError(
            "The queryset of queryset_tools() is sliced or combined, so it cannot be searched.",
            "Use limit= in place of a slice, and Q objects in place of union().",
        ) from None


class _Reader:
    """The two tools. Each call asks for the queryset anew, and only ever narrows it."""

    def __init__(self, toolset: QuerysetTools, columns: list[Column]) -> None:
        self._toolset, self.columns = toolset, columns
        usual = [each.name for each in columns if each.is_text and not each.is_relation]
        self._searched = usual if toolset.search_fields is None else toolset.search_fields
        offered = [(name, each, lookup) for each in columns for name, lookup in each.filters()]
        # A field that is really named "price_max" keeps that name.
        self._filters = {
            name: (column, lookup)
            for name, column, lookup in offered
            if lookup == "exact" or name not in toolset.fields
        }

    def search_schema(self) -> dict[str, Any]:
        sortable = [each.name for each in self.columns if each.schema]
        words = f"Words that must each be in one of: {', '.join(self._searched)}."
        query = {"type": "string", "maxLength": MAX_TEXT_LENGTH, "description": words}
        where = _object({name: column.schema for name, (column, _) in self._filters.items()})
        where["description"] = "Values that rows must have. _min and _max are inclusive."
        order = {
            "type": "string",
            "enum": [sign + name for name in sortable for sign in ("", "-")],
            "description": "With a '-', from the highest or latest down.",
        }
        return _object(
            ({"query": query} if self._searched else {}) | {"where": where, "order_by": order}
        )

    def search(
        self, ctx: Context, query: str = "", where: Any = None, order_by: str = ""
    ) -> object:
        if len(words := clean_text(query).split()) > MAX_WORDS:
            raise ToolError(f"Search for at most {MAX_WORDS} words.")
        conditions = []
        for word in words:
            anywhere = models.Q()
            for name in self._searched:
                anywhere |= models.Q((f"{name}__icontains", word))
            conditions.append(anywhere)
        for name, value in (where or {}).items():
            column, lookup = self._filters[name]
            conditions.append(column.condition(lookup, value))
        rows, limit = self._toolset.rows(ctx).filter(*conditions), self._toolset.limit
        if order_by or not rows.ordered:
            rows = rows.order_by(*filter(None, [order_by, self.columns[0].name]))
        if not (found := self._read(rows, limit + 1)):
            return NOT_FOUND
        return {"rows": found[:limit]} | ({"note": MORE} if len(found) > limit else {})

    def get(self, ctx: Context, key: Any) -> object:
        column = self.columns[0]
        found = self._read(self._toolset.rows(ctx).filter(column.condition("exact", key)), 2)
        if len(found) > 1:
            raise ToolError(f"Several rows have that {column.name}. Search for them.")
        return found[0] if found else NOT_FOUND

    def _read(self, rows: Rows, count: int) -> list[dict[str, object]]:
        values = rows.values(*self._toolset.fields)[:count]
        return [{name: as_shown(row[name]) for name in self._toolset.fields} for row in values]


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "additionalProperties": False}
