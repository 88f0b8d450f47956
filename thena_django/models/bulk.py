"""Writes many rows with one statement.

`bulk_update` builds a CASE for each value, and `bulk_create` an instance for each row; both cost
several times what the database does. PostgreSQL is sent the rows as one JSON document.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models.expressions import Combinable
from django.db.models.functions import Now
from pydantic_core import to_json

ModelT = TypeVar("ModelT", bound=models.Model)
#: Values by column name. Every row of one call has the same keys.
Row = Mapping[str, Any]


_held_back: ContextVar[list[tuple[str, list[Any]]] | None] = ContextVar("held_back", default=None)


@contextmanager
def in_one_trip() -> Iterator[None]:
    """Send PostgreSQL the bulk writes in the block as one statement, so none sees another."""
    held: list[tuple[str, list[Any]]] = []
    token = _held_back.set(held)
    try:
        yield
    finally:
        _held_back.reset(token)
    if held:
        parts = ", ".join(f"write_{n} AS ({sql})" for n, (sql, _) in enumerate(held))
        with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
            cursor.execute(f"WITH {parts} SELECT", [each for _, params in held for each in params])


def update_rows(model: type[models.Model], rows: Sequence[Row]) -> None:
    """Update by "id"."""
    if not rows:
        return
    table, names = model._meta.db_table, [name for name in rows[0] if name != "id"]
    if connections[DEFAULT_DB_ALIAS].vendor == "postgresql":
        changes = ", ".join(f'"{name}" = given."{name}"' for name in names)
        # The list of ids lets the planner use the index, whatever it guesses about the JSON.
        sql = (
            f'UPDATE "{table}" SET {changes} FROM {_given(table)} '
            f'WHERE "{table}"."id" = ANY(%s) AND "{table}"."id" = given."id"'
        )
        _send_as_json(sql, rows, [row["id"] for row in rows])
    else:
        changes = ", ".join(f'"{name}" = %s' for name in names)
        _send_each(model, f'UPDATE "{table}" SET {changes} WHERE "id" = %s', [*names, "id"], rows)


def insert_rows(
    model: type[models.Model],
    rows: Sequence[Row],
    *,
    key: Sequence[str] = (),
    changing: Sequence[str] = (),
    adding: Sequence[str] = (),
) -> None:
    """Insert. A row with the same `key` has its `changing` columns set, and `adding` added to."""
    if not rows:
        return
    table, names = model._meta.db_table, list(rows[0])
    insert = f'INSERT INTO "{table}" ({_quoted(names)})'
    changes = ", ".join(
        [f'"{name}" = EXCLUDED."{name}"' for name in changing]
        + [f'"{name}" = "{table}"."{name}" + EXCLUDED."{name}"' for name in adding]
    )
    on_conflict = f"ON CONFLICT ({_quoted(key)}) DO UPDATE SET {changes}" if key else ""
    if connections[DEFAULT_DB_ALIAS].vendor == "postgresql":
        _send_as_json(f"{insert} SELECT {_quoted(names)} FROM {_given(table)} {on_conflict}", rows)
    else:
        places = ", ".join(["%s"] * len(names))
        _send_each(model, f"{insert} VALUES ({places}) {on_conflict}", names, rows)


def insert_instance(instance: ModelT) -> ModelT:
    """What `save()` does for a new row, with less work on PostgreSQL."""
    connection, row = connections[DEFAULT_DB_ALIAS], row_of(instance)
    computed = {name for name, value in row.items() if isinstance(value, Combinable)}
    if connection.vendor != "postgresql" or not all(isinstance(row[n], Now) for n in computed):
        instance.save(force_insert=True)
        return instance
    table = instance._meta.db_table
    values = ", ".join("STATEMENT_TIMESTAMP()" if n in computed else f'"{n}"' for n in row)
    sql = f'INSERT INTO "{table}" ({_quoted(row)}) SELECT {values} FROM {_given(table)}'
    with connection.cursor() as cursor:
        given = {name: value for name, value in row.items() if name not in computed}
        cursor.execute(f'{sql} RETURNING "id"', [_as_json([given])])
        (instance.pk,) = cursor.fetchone()
    instance._state.adding = False
    return instance


def row_of(instance: models.Model) -> dict[str, Any]:
    """The columns of a new instance, without an id that the database is to give."""
    row = {field.attname: vars(instance)[field.attname] for field in instance._meta.concrete_fields}
    return {name: value for name, value in row.items() if name != "id" or value is not None}


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _given(table: str) -> str:
    return f'json_populate_recordset(NULL::"{table}", %s) AS given'


def _as_json(rows: Sequence[Row]) -> str:
    return to_json(rows, fallback=str).decode()  # A site's user may have any kind of key.


def _send_as_json(sql: str, rows: Sequence[Row], *params: Any) -> None:
    if (held := _held_back.get()) is not None:
        held.append((sql, [_as_json(rows), *params]))
        return
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(sql, [_as_json(rows), *params])


def _send_each(
    model: type[models.Model], sql: str, names: Sequence[str], rows: Sequence[Row]
) -> None:
    connection = connections[DEFAULT_DB_ALIAS]
    fields: list[Any] = [model._meta.get_field(name) for name in names]
    is_plain = [
        isinstance(f, models.CharField | models.TextField | models.IntegerField) for f in fields
    ]
    values = [
        [
            row[name] if plain else field.get_db_prep_save(row[name], connection)
            for name, field, plain in zip(names, fields, is_plain, strict=True)
        ]
        for row in rows
    ]
    with connection.cursor() as cursor:
        cursor.executemany(sql, values)
