"""Writes many rows with one prepared statement.

`bulk_update` builds a CASE for each value and `bulk_create` an instance for each row; in the
journal those cost several times what the database does.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, models

Row = Mapping[str, Any]


def update_rows(model: type[models.Model], rows: Sequence[Row]) -> None:
    """Update by "id". Every row has the same keys."""
    if rows:
        names = [name for name in rows[0] if name != "id"]
        changes = ", ".join(f'"{name}" = %s' for name in names)
        sql = f'UPDATE "{model._meta.db_table}" SET {changes} WHERE "id" = %s'
        _execute(model, sql, [*names, "id"], rows)


def upsert_rows(
    model: type[models.Model], rows: Sequence[Row], key: Sequence[str], changing: Sequence[str]
) -> None:
    """Insert, or update the `changing` columns of the row with the same `key`."""
    if rows:
        names = list(rows[0])
        changes = ", ".join(f'"{name}" = EXCLUDED."{name}"' for name in changing)
        sql = (
            f'INSERT INTO "{model._meta.db_table}" ({_quoted(names)}) '
            f"VALUES ({', '.join(['%s'] * len(names))}) "
            f"ON CONFLICT ({_quoted(key)}) DO UPDATE SET {changes}"
        )
        _execute(model, sql, names, rows)


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _execute(
    model: type[models.Model], sql: str, names: Sequence[str], rows: Sequence[Row]
) -> None:
    connection = connections[DEFAULT_DB_ALIAS]
    fields: list[Any] = [model._meta.get_field(name) for name in names]
    values = [
        [field.get_db_prep_save(row[field.attname], connection) for field in fields] for row in rows
    ]
    with connection.cursor() as cursor:
        cursor.executemany(sql, values)
