"""Refuses SQL that writes, on every connection, while the calling code belongs to a replay.

It guards against mistakes. A database function that writes when it is selected gets past it.
"""

from collections.abc import Callable
from typing import Any

from django.db import connections
from django.db.backends.signals import connection_created
from django.dispatch import receiver
from sqlparse import lexer, tokens

from ...db.django_internals import add_lasting_wrapper, driver_connection
from ...engine.replaying import is_replay, refuse_in_replay

#: How a statement may begin. SET is for a RUN_SCOPE that chooses a schema or a role.
_HARMLESS = {
    *("SELECT", "WITH", "VALUES", "TABLE", "SHOW", "EXPLAIN", "DESCRIBE", "PRAGMA"),
    *("BEGIN", "START", "SAVEPOINT", "RELEASE", "COMMIT", "ROLLBACK", "SET", "RESET"),
}
#: What makes one of those write after all.
_WRITING = {"INSERT", "UPDATE", "DELETE", "MERGE", "INTO", "NEXTVAL", "SETVAL", "PG_NOTIFY"}
#: UPDATE after these only locks a row.
_LOCKING = ("FOR", "KEY")


def writing_word(sql: str) -> str:
    """Return the word by which the SQL writes, or "" if it only reads."""
    first = previous = ""
    for kind, text in lexer.tokenize(sql):  # type: ignore[no-untyped-call]
        if kind in tokens.Comment or kind in tokens.Whitespace or text == "(":
            continue
        word = text.upper().split()[0] if text.strip() else ""
        if word == ";":
            first = ""
        elif (not first and (first := word) not in _HARMLESS) or (
            word in _WRITING and previous not in (*_LOCKING, ".")
        ):
            return word
        elif first == "PRAGMA" and word == "=":
            return first
        previous = word
    return ""


def _refuse_writes(
    execute: Callable[..., Any], sql: Any, params: Any, many: bool, context: Any
) -> Any:
    if is_replay() and (word := writing_word(_as_text(sql, context["connection"]))):
        refuse_in_replay(f"A write to the database {context['connection'].alias!r} ({word:.20})")
    return execute(sql, params, many, context)


def _as_text(sql: Any, connection: Any) -> str:
    if hasattr(sql, "as_string"):  # It was composed with psycopg's `sql` module.
        return str(sql.as_string(driver_connection(connection)))
    return sql.decode(errors="replace") if isinstance(sql, bytes) else str(sql)


@receiver(connection_created)
def _guard(connection: Any, **kwargs: object) -> None:
    add_lasting_wrapper(connection, _refuse_writes)


for _opened_already in connections.all(initialized_only=True):
    _guard(_opened_already)
