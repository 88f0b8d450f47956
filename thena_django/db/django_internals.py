"""Every use of Django's undocumented API. `tests/db/test_internals.py` fails if one changes."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connection, connections, models
from django.db.models.deletion import Collector
from django.db.models.sql import UpdateQuery


@dataclass(frozen=True)
class CompiledSQL:
    """A query's SQL, and what is needed to read its rows."""

    sql: str
    params: tuple[Any, ...]
    columns: Sequence[str] = ()
    converters: Mapping[int, Any] = field(default_factory=dict)

    def read_row(self, row: list[Any], connection: Any) -> dict[str, Any]:
        for index, (converters, expression) in self.converters.items():
            for convert in converters:
                row[index] = convert(row[index], expression, connection)
        return dict(zip(self.columns, row, strict=False))


def compile_select(rows: models.QuerySet[Any, Any]) -> CompiledSQL:
    compiler: Any = rows.query.get_compiler(DEFAULT_DB_ALIAS)
    sql, params = compiler.as_sql()
    selected = compiler.select[: compiler.col_count]
    columns = [alias or column.target.attname for column, _, alias in selected]
    converters = compiler.get_converters([column for column, _, _ in selected])
    return CompiledSQL(sql, tuple(params), columns, converters)


def compile_update(rows: models.QuerySet[Any], values: Mapping[str, Any]) -> CompiledSQL:
    query: Any = rows.query.chain(UpdateQuery)
    query.add_update_values(values)
    sql, params = query.get_compiler(DEFAULT_DB_ALIAS).as_sql()
    return CompiledSQL(sql, tuple(params))


class _AppCollector(Collector):
    """A collector that follows no foreign key from another app."""

    def related_objects(self, related_model: Any, related_fields: Any, objs: Any) -> Any:
        rows = super().related_objects(related_model, related_fields, objs)
        is_own = related_model._meta.app_label == related_fields[0].related_model._meta.app_label
        return rows if is_own else rows.none()


class Cascade:
    """The rows that deleting `rows` would take with it: all, or those of their own app."""

    def __init__(self, rows: models.QuerySet[Any], *, within_app: bool = False) -> None:
        self._collector = (_AppCollector if within_app else Collector)(using=rows.db, origin=rows)
        self._collector.collect(list(rows))

    def ids(self) -> Iterator[tuple[type[models.Model], Any]]:
        """Each model with its ids: a list, or a queryset that has not been run."""
        for model, loaded in self._collector.data.items():
            yield model, [row.pk for row in loaded]
        for rows in self._collector.fast_deletes:
            yield rows.model, rows.values_list("pk", flat=True)

    def delete(self) -> dict[str, int]:
        return self._collector.delete()[1]


def annotation_fields(rows: models.QuerySet[Any, Any]) -> dict[str, "models.Field[Any, Any]"]:
    """The type of each of a queryset's annotations, by its name."""
    return {name: each.output_field for name, each in rows.query.annotation_select.items()}


def as_sqlite_time(moment: Any) -> str:
    return str(connection.ops.adapt_datetimefield_value(moment))


def commit_hooks() -> list[Callable[[], object]]:
    """The functions that wait for this thread's transaction to commit."""
    return [hook[1] for hook in connection.run_on_commit]


def is_in_atomic_block(alias: str = DEFAULT_DB_ALIAS) -> bool:
    """Whether an `atomic` block is open. Unlike `get_autocommit`, this opens no connection."""
    return connections[alias].in_atomic_block


def is_outermost_block() -> bool:
    """Whether the present `atomic` block is the whole transaction."""
    return len(connection.atomic_blocks) == 1 and connection.commit_on_exit


def driver_connection(connection: Any) -> Any:
    """The database driver's own connection, or None while there is none."""
    return connection.connection


def is_reusable(connection: Any) -> bool:
    """Whether an open connection is outside a transaction, and has had no error."""
    return bool(connection.autocommit and not connection.errors_occurred)


def answers_ping(connection: Any) -> bool:
    return bool(connection.is_usable())


def add_lasting_wrapper(connection: Any, wrapper: Callable[..., Any]) -> None:
    """Do as `execute_wrapper` does, for as long as the connection's object lasts."""
    if wrapper not in connection.execute_wrappers:
        # First, as a block of `execute_wrapper` that is open now will take the last one off.
        connection.execute_wrappers.insert(0, wrapper)


def collected_ids(collector: Collector, model: type[models.Model]) -> set[Any]:
    """In an `on_delete` function, the ids of the model's rows that are to be deleted so far."""
    return {row.pk for row in collector.data.get(model, ())}
