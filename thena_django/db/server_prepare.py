"""Runs the statements that every run needs, prepared on the server where that is safe.

PostgreSQL spends as long parsing and planning one of them as running it. Django prepares nothing,
because a pooler may send the next statement to another session.
"""

import threading
import time
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from django.db import DEFAULT_DB_ALIAS, NotSupportedError, connections

from .django_internals import driver_connection, is_in_atomic_block
from .psycopg_internals import announced_process_id, can_prepare, is_stale_plan, preparing

#: A plan made for a small table would scan it, however it grew, until the next ANALYZE.
PLAN_SECONDS = 5


class _Thread(threading.local):
    may_prepare = False
    #: The driver's connection that was last examined, and whether it is a server's own.
    examined: tuple[object, bool] = (None, False)
    planned_at = 0.0


_this_thread = _Thread()


def prepare_on_this_thread() -> None:
    """Let this thread prepare statements.

    Only for a thread of ours, whose connection lasts and is not the site's to reset.
    """
    _this_thread.may_prepare = True


def execute(sql: str, params: Sequence[Any], *, returns_rows: bool = True) -> list[Any]:
    try:
        return _execute(sql, params, returns_rows)
    except NotSupportedError as error:
        if not drop_stale_plans(error):
            raise
    return _execute(sql, params, returns_rows)


def drop_stale_plans(error: BaseException) -> bool:
    """Reconnect if a migration has outdated a prepared statement. True means: try again."""
    if may_retry := is_stale_plan(error) and not is_in_atomic_block():
        connections[DEFAULT_DB_ALIAS].close()
    return may_retry


def _execute(sql: str, params: Sequence[Any], returns_rows: bool) -> list[Any]:
    connection = connections[DEFAULT_DB_ALIAS]
    if may_prepare := _may_prepare(connection):
        _forget_old_plans(connection)
    with (
        preparing(driver_connection(connection)) if may_prepare else nullcontext(),
        connection.cursor() as cursor,
    ):
        cursor.execute(sql, params)
        rows: list[Any] = cursor.fetchall() if returns_rows else []
        return rows


def _may_prepare(connection: Any) -> bool:
    if not _this_thread.may_prepare or connection.vendor != "postgresql":
        return False
    if (driver := driver_connection(connection)) is None or _this_thread.examined[0] is not driver:
        is_direct = _reaches_the_server_directly(connection)
        _this_thread.examined = (driver_connection(connection), is_direct)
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
    if is_forbidden or settings["OPTIONS"].get("pool"):
        return False
    # A pooler cannot know at the handshake which process will serve us, so it makes up an id.
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        driver = driver_connection(connection)
        return can_prepare(driver) and cursor.fetchone()[0] == announced_process_id(driver)
