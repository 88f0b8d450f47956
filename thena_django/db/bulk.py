"""Writes many rows with one statement.

`bulk_update` builds a CASE for each value, and `bulk_create` an instance for each row; both cost
several times what the database does. PostgreSQL is sent the rows as one JSON document.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections, models
from django.db.models.expressions import Combinable, RawSQL
from django.db.models.functions import Now
from pydantic_core import to_json

from .server_prepare import execute

#: Values by column name.
Row = Mapping[str, Any]


@dataclass(frozen=True)
class Upsert:
    """An insert that updates on conflict.

    A row with the same `key` has its `changing` columns set, and `adding` added to.

    Every row of one call has the same columns.
    """

    model: type[models.Model]
    key: Sequence[str]
    changing: Sequence[str]
    adding: Sequence[str] = ()
    #: A column that must go up, or the row is left as it is. It makes adding safe to repeat.
    version: str = ""

    def __call__(self, rows: Sequence[Row]) -> None:
        if not rows:
            return
        names = list(rows[0])
        if is_postgresql():
            execute(self.from_json(names), [as_json(rows)], returns_rows=False)
        else:
            places = ", ".join(["%s"] * len(names))
            _send_each(self.model, self._sql(names, f"VALUES ({places})"), names, rows)

    def from_json(self, names: Iterable[str], where: str = "true") -> str:
        """PostgreSQL's statement, whose one parameter is `as_json(rows)`."""
        return self._sql(names, f"SELECT {_quoted(names)} FROM {given(self.model)} WHERE {where}")

    def _sql(self, names: Iterable[str], source: str) -> str:
        table = self.model._meta.db_table
        changes = [f'"{name}" = EXCLUDED."{name}"' for name in self.changing] + [
            f'"{name}" = "{table}"."{name}" + EXCLUDED."{name}"' for name in self.adding
        ]
        is_newer = f' WHERE "{table}"."{self.version}" < EXCLUDED."{self.version}"'
        return (
            f'INSERT INTO "{table}" ({_quoted(names)}) {source} '
            f"ON CONFLICT ({_quoted(self.key)}) DO UPDATE SET {', '.join(changes)}"
            f"{is_newer if self.version else ''}"
        )


def update_rows(model: type[models.Model], rows: Iterable[Row]) -> None:
    """Update by "id", with one statement for each set of columns."""
    shapes: dict[tuple[str, ...], list[Row]] = {}
    for row in rows:
        shapes.setdefault(tuple(name for name in row if name != "id"), []).append(row)
    table = model._meta.db_table
    for names, alike in shapes.items():
        if is_postgresql():
            changes = ", ".join(f'"{name}" = given."{name}"' for name in names)
            # The list of ids lets the planner use the index, whatever it guesses about the JSON.
            sql = (
                f'UPDATE "{table}" SET {changes} FROM {given(model)} '
                f'WHERE "{table}"."id" = ANY(%s) AND "{table}"."id" = given."id"'
            )
            execute(sql, [as_json(alike), [row["id"] for row in alike]], returns_rows=False)
        else:
            changes = ", ".join(f'"{name}" = %s' for name in names)
            sql = f'UPDATE "{table}" SET {changes} WHERE "id" = %s'
            _send_each(model, sql, [*names, "id"], alike)


def insert_instances(instances: Sequence[models.Model]) -> None:
    """Insert as `bulk_create` does, with less work on PostgreSQL."""
    if not instances:
        return
    model, rows = type(instances[0]), [row_of(instance) for instance in instances]
    timed = {name for row in rows for name, value in row.items() if isinstance(value, Combinable)}
    now = Now if is_postgresql() else RawSQL  # As `database_now` gives it.
    is_plain = all(isinstance(row[name], now) for row in rows for name in timed)
    if not (is_plain and (is_postgresql() or "id" in rows[0])):
        model._base_manager.bulk_create(instances)
        return
    if not is_postgresql():
        _insert_each(instances, rows)
        return
    values = ", ".join("STATEMENT_TIMESTAMP()" if n in timed else f'"{n}"' for n in rows[0])
    sql = (
        f'INSERT INTO "{model._meta.db_table}" ({_quoted(rows[0])}) '
        f'SELECT {values} FROM {given(model)} RETURNING "id"'
    )
    ids = execute(sql, [as_json([row | dict.fromkeys(timed) for row in rows])])
    for instance, (pk,) in zip(instances, ids, strict=True):
        instance.pk, instance._state.adding = pk, False


def _insert_each(instances: Sequence[models.Model], rows: Sequence[Row]) -> None:
    """On SQLite `bulk_create` takes 999 values at a time, which is only 16 runs."""
    model, names = type(instances[0]), list(rows[0])
    places = ", ".join(["%s"] * len(names))
    sql = f'INSERT INTO "{model._meta.db_table}" ({_quoted(names)}) VALUES ({places})'
    # Here `database_now` is one parameter.
    values = [
        [value.params[0] if isinstance(value, RawSQL) else value for value in row]
        for row in _prepared(model, names, rows)
    ]
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.executemany(sql, values)
    for instance in instances:
        instance._state.adding = False


def insert_variations(template: models.Model, rows: Sequence[Row]) -> None:
    """Insert, in order, a copy of `template` for each row, with that row's columns changed.

    No instance is built for a row, so it suits very many small ones.
    """
    if not rows:
        return
    model, own = type(template), list(rows[0])
    shared = {name: value for name, value in row_of(template).items() if name not in own}
    insert = f'INSERT INTO "{model._meta.db_table}" ({_quoted([*own, *shared])})'
    if is_postgresql():
        values = [f'given."{name}"' for name in own] + [f'shared."{name}"' for name in shared]
        sources = f"{given(model)}, {given(model, 'shared')}"
        sql = f"{insert} SELECT {', '.join(values)} FROM {sources}"
        execute(sql, [as_json(rows), as_json([shared])], returns_rows=False)
    else:
        places = ", ".join(["%s"] * (len(own) + len(shared)))
        (ending,) = _prepared(model, list(shared), [shared])
        with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
            parameters = [each + ending for each in _prepared(model, own, rows)]
            cursor.executemany(f"{insert} VALUES ({places})", parameters)


def row_of(instance: models.Model) -> dict[str, Any]:
    """The columns of a new instance, without an id that the database is to give."""
    row = {field.attname: vars(instance)[field.attname] for field in instance._meta.concrete_fields}
    if row["id"] is None:
        del row["id"]
    return row


def is_postgresql() -> bool:
    return connections[DEFAULT_DB_ALIAS].vendor == "postgresql"


def given(model: type[models.Model], alias: str = "given") -> str:
    return f'json_populate_recordset(NULL::"{model._meta.db_table}", %s) AS {alias}'


def as_json(rows: Sequence[Row]) -> str:
    return to_json(rows, fallback=str).decode()  # A site's user may have any kind of key.


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f'"{name}"' for name in names)


def _send_each(
    model: type[models.Model], sql: str, names: Sequence[str], rows: Sequence[Row]
) -> None:
    with connections[DEFAULT_DB_ALIAS].cursor() as cursor:
        cursor.executemany(sql, _prepared(model, names, rows))


def _prepared(
    model: type[models.Model], names: Sequence[str], rows: Sequence[Row]
) -> list[list[Any]]:
    connection = connections[DEFAULT_DB_ALIAS]
    fields: list[Any] = [model._meta.get_field(name) for name in names]
    is_plain = [
        isinstance(f, models.CharField | models.TextField | models.IntegerField) for f in fields
    ]
    return [
        [
            row[name] if plain else field.get_db_prep_save(row[name], connection)
            for name, field, plain in zip(names, fields, is_plain, strict=True)
        ]
        for row in rows
    ]
