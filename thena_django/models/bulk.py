"""Writes many rows with one statement.

`bulk_update` builds a CASE for each value, and `bulk_create` an instance for each row; both cost
several times what the database does. PostgreSQL is sent the rows as one JSON document.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, models
from pydantic_core import to_json

#: Values by column name. Every row of one call has the same keys.
Row = Mapping[str, Any]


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
) -> None:
    """Insert. With `key`, a row that exists already has its `changing` columns updated."""
    if not rows:
        return
    table, names = model._meta.db_table, list(rows[0])
    insert = f'INSERT INTO "{table}" ({_quoted(names)})'
    changes = ", ".join(f'"{name}" = EXCLUDED."{name}"' for name in changing)
    on_conflict = f"ON CONFLICT ({_quoted(key)}) DO UPDATE SET {changes}" if key else ""
    if connections[DEFAULT_DB_ALIAS].vendor == "postgresql":
        _send_as_json(f"{insert} SELECT {_quoted(names)} FROM {_given(table)} {on_conflict}", rows)
    else:
        places = ", ".join(["%s"] * len(names))
        _send_each(model, f"{insert} VALUES ({places}) {on_conflict}", names, rows)


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _given(table: str) -> str:
    return f'json_populate_recordset(NULL::"{table}", %s) AS given'


def _send_as_json(sql: str, rows: Sequence[Row], *params: Any) -> None:
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.execute(sql, [to_json(rows).decode(), *params])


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
