"""Queries that the ORM compiles once.

Building and compiling a queryset takes several times as long as running a small one, and every
run needs the same twenty or so.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import update_wrapper
from typing import Any
from uuid import UUID

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models.expressions import RawSQL

from .django_internals import CompiledSQL, compile_select, compile_update
from .server_prepare import execute

_TYPES: dict[type, tuple[str, Any]] = {
    UUID: ("uuid", models.UUIDField),
    bool: ("boolean", models.BooleanField),
    int: ("bigint", models.BigIntegerField),
    str: ("text", models.TextField),
}
Rows = list[dict[str, Any]]


class Update:
    """What a compiled function returns in place of calling `rows.update(**values)`."""

    def __init__(self, rows: models.QuerySet[Any], /, **values: Any) -> None:
        self.rows = rows
        self.values = values


@dataclass(frozen=True)
class _Slot:
    name: str


class compiled_query:
    """Decorates a function that returns a `values()` queryset or an `Update`; a call runs it.

    Positional arguments shape the query, which is compiled once for each set of them. Keyword
    arguments are values: a UUID, bool, int or str, or a list of one of these for `__in`. The
    function gets expressions in their place. With an empty list, no query is made.
    """

    def __init__(self, build: Callable[..., Any]) -> None:
        update_wrapper(self, build)
        self._build = build
        self._compiled: dict[object, CompiledSQL] = {}

    def __call__(self, *shape: object, **values: Any) -> Rows:
        if [] in values.values():
            return []
        connection = connections[DEFAULT_DB_ALIAS]
        types = tuple((n, type(v[0] if isinstance(v, list) else v)) for n, v in values.items())
        if (compiled := self._compiled.get((shape, types))) is None:
            slots = {name: _slot(name, kind, values[name], connection) for name, kind in types}
            compiled = self._compiled[shape, types] = _compile(self._build(*shape, **slots))
        params = [
            _adapt(values[param.name], connection) if isinstance(param, _Slot) else param
            for param in compiled.params
        ]
        found = execute(compiled.sql, params, returns_rows=bool(compiled.columns))
        return [compiled.read_row(list(row), connection) for row in found]


def _slot(name: str, kind: type, value: object, connection: Any) -> RawSQL:
    sql_type, field = next(known for base, known in _TYPES.items() if issubclass(kind, base))
    if not isinstance(value, list):
        sql = "%s"
    elif connection.vendor == "sqlite":
        sql = "SELECT value FROM json_each(%s)"
    else:
        sql = f"SELECT unnest(%s::{sql_type}[])"
    return RawSQL(sql, [_Slot(name)], field())


def _adapt(value: Any, connection: Any) -> Any:
    if connection.vendor != "sqlite":
        return value
    if isinstance(value, list):
        return json.dumps([_adapt(item, connection) for item in value])
    return value.hex if isinstance(value, UUID) else value


def _compile(built: Any) -> CompiledSQL:
    is_update = isinstance(built, Update)
    return compile_update(built.rows, built.values) if is_update else compile_select(built)


def instance_from(model: type[Any], row: dict[str, Any]) -> Any:
    """The instance for a row of `values()`. Columns that the row lacks are deferred."""
    names = [field.attname for field in model._meta.concrete_fields if field.attname in row]
    return model.from_db(DEFAULT_DB_ALIAS, names, [row[name] for name in names])
