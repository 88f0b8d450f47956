"""Runs the statements that every run needs, prepared on the server where that is safe.

PostgreSQL spends as long parsing and planning one of them as running it. Django prepares nothing,
because a pooler may send the next statement to another session.
"""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from django.db import DEFAULT_DB_ALIAS, NotSupportedError, connections

#: A plan made for a small table would scan it, however it grew, until the next ANALYZE.
PLAN_SECONDS = 5


class _Thread(threading.local):
    may_prepare = False
    #: The driver's connection that was last examined, and whether it is a server's own.
    examined: tuple[object, bool] = (None, False)
    planned_at = 0.0


_this_thread = _Thread()


def prepare_on_this_thread() -> None:
    """For a thread of ours, whose connection lasts and is not the site's to reset."""
    _this_thread.may_prepare = True


def execute(sql: str, params: Sequence[Any], *, returns_rows: bool = True) -> list[Any]:
    try:
        return _execute(sql, params, returns_rows)
    except NotSupportedError as error:
        if not drop_stale_plans(error):
            raise
    return _execute(sql, params, returns_rows)


def drop_stale_plans(error: BaseException) -> bool:
    """True means: try again. A migration had changed what a prepared statement returns."""
    details, connection = getattr(error.__cause__, "diag", None), connections[DEFAULT_DB_ALIAS]
    is_stale = getattr(details, "source_function", None) == "RevalidateCachedQuery"
    if may_retry := is_stale and not connection.in_atomic_block:
        connection.close()
    return may_retry


def _execute(sql: str, params: Sequence[Any], returns_rows: bool) -> list[Any]:
    connection = connections[DEFAULT_DB_ALIAS]
    if may_prepare := _may_prepare(connection):
        _forget_old_plans(connection)
    with (
        _preparing(connection.connection) if may_prepare else nullcontext(),
        connection.cursor() as cursor,
    ):
        cursor.execute(sql, params)
        rows: list[Any] = cursor.fetchall() if returns_rows else []
        return rows


def _may_prepare(connection: Any) -> bool:
    if not _this_thread.may_prepare or connection.vendor != "postgresql":
        return False
    if connection.connection is None or _this_thread.examined[0] is not connection.connection:
        is_direct = _reaches_the_server_directly(connection)
        _this_thread.examined = (connection.connection, is_direct)
        _this_thread.planned_at = time.monotonic()
    return _this_thread.examined[1]


def _forget_old_plans(connection: Any) -> None:
    if (now := time.monotonic()) - _this_thread.planned_at >= PLAN_SECONDS:
        _this_thread.planned_at = now
        with connection.cursor() as cursor:
            cursor.execute("DISCARD PLANS")


def _reaches_the_server_directly(connection: Any) -> bool:
    settings = connection.settings_dict
    is_forbidden = settings["OPTIONS"].get("prepare_threshold", 0) is None
    if is_forbidden or settings["OPTIONS"].get("pool") or connection.Database.__name__ != "psycopg":
        return False
    # A pooler cannot know at the handshake which process will serve us, so it makes up an id.
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        return bool(cursor.fetchone()[0] == connection.connection.info.backend_pid)


@contextmanager
def _preparing(driver: Any) -> Iterator[None]:
    from psycopg import Cursor  # Optional, as a site may have only SQLite.

    before = driver.cursor_factory, driver.prepare_threshold
    driver.cursor_factory, driver.prepare_threshold = Cursor, 1
    try:
        yield
    finally:
        driver.cursor_factory, driver.prepare_threshold = before
